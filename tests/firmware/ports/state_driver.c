/* Drives a state folder, with the calls that change the disk wrapped by the linker so that they can
 * be traced, failed or stalled. Usage: state_driver CASE ROOT IMAGE [ERRNO] */
#define _GNU_SOURCE
#include "fuze_linux_state.h"

#include "../store_support.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <sys/stat.h>
#include <unistd.h>

static bool tracing;
static atomic_int calls, first_failing_call, failure;
static atomic_bool stalled, controlling;
static pthread_t control_thread;

static bool fails(void) {
    REQUIRE(!controlling || !pthread_equal(pthread_self(), control_thread));
    for (calls++; stalled;)
        usleep(200);
    errno = failure;
    return first_failing_call && calls >= first_failing_call;
}

static void trace(const char *call, int descriptor, const char *name, const char *other) {
    char link[64], path[4096] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", descriptor);
    if (tracing && (descriptor < 0 || readlink(link, path, sizeof path - 1) > 0))
        printf("%s\t%s%s%s\t%s\n", call, path, *path && *name ? "/" : "", name, other);
}

int __real_openat64(int, const char *, int, mode_t), __real_fsync(int);
int __real_mkdir(const char *, mode_t), __real_rename(const char *, const char *);
int __real_renameat(int, const char *, int, const char *), __real_unlinkat(int, const char *, int);
ssize_t __real_write(int, const void *, size_t);

int __wrap_openat64(int folder, const char *name, int flags, mode_t mode) {
    trace("create", folder, name, "");
    return fails() ? -1 : __real_openat64(folder, name, flags, mode);
}

ssize_t __wrap_write(int file, const void *data, size_t bytes) {
    char hex[2 * 400 + 1];
    bytes = bytes < 400 ? bytes : 400; /* a short write is legal, and gives more places to cut */
    for (size_t i = 0; i < bytes; i++)
        sprintf(hex + 2 * i, "%02x", ((const uint8_t *)data)[i]);
    trace("write", file, "", hex);
    return fails() ? -1 : __real_write(file, data, bytes);
}

int __wrap_fsync(int file) {
    trace("sync", file, "", "");
    return fails() ? -1 : __real_fsync(file);
}

int __wrap_mkdir(const char *path, mode_t mode) {
    int result = __real_mkdir(path, mode);
    if (result == 0)
        trace("mkdir", -1, path, "");
    return result;
}

int __wrap_rename(const char *from, const char *to) {
    trace("rename", -1, from, strrchr(to, '/') + 1);
    return __real_rename(from, to);
}

int __wrap_renameat(int folder, const char *from, int same_folder, const char *to) {
    trace("rename", folder, from, to);
    return fails() ? -1 : __real_renameat(folder, from, same_folder, to);
}

int __wrap_unlinkat(int folder, const char *name, int flags) {
    trace("unlink", folder, name, "");
    return __real_unlinkat(folder, name, flags);
}

static fuze_state_options_t options;
static fuze_state_t *state;
static fuze_store_t *store;

static void open_state(void) {
    controlling = false;
    REQUIRE(fuze_state_open(&options, &state) == FUZE_STORE_OK);
    store = fuze_state_store(state);
    controlling = true;
}

static void say(const char *what, uint32_t image) {
    printf("%s\t%u\t\n", what, image);
    fflush(stdout);
}

static uint32_t teach_and_save(void) {
    tick(store->policy, true);
    say("saving", digest(store->policy));
    REQUIRE(fuze_state_flush(state) == FUZE_STORE_OK);
    say("saved", digest(store->policy));
    return digest(store->policy);
}

static void traced_life(void) {
    tracing = true;
    open_state();
    uint32_t first = digest(store->policy), recent = 0;
    for (int i = 0; i < FUZE_STATE_HISTORY + 2; i++)
        recent = teach_and_save();
    uint32_t number = store->current.number;

    tick(store->policy, true);
    say("saving", digest(store->policy));
    say("saving", recent);
    REQUIRE(fuze_store_rollback(store, number) == FUZE_STORE_OK);
    REQUIRE(fuze_state_wait(state) == FUZE_STORE_OK);
    say("saved", recent);

    say("saving", first);
    REQUIRE(fuze_store_upload(store, (uint32_t)options.image_bytes) == FUZE_STORE_OK);
    REQUIRE(fuze_state_wait(state) == FUZE_STORE_BUSY);
    REQUIRE(fuze_store_upload_piece(store, 0, options.image, options.image_bytes) == FUZE_STORE_OK);
    REQUIRE(fuze_state_wait(state) == FUZE_STORE_OK);
    say("saved", first);
    teach_and_save();

    fuze_state_close(state);
    say("saving", first);
    options.fresh = true;
    open_state();
    say("saved", first);
    teach_and_save();
}

static void save_until_killed(void) {
    open_state();
    say("resumed", digest(store->policy));
    for (alarm(60);;)
        teach_and_save();
}

/* Fails each call of a save in turn, and every call after it. */
static void failing_disk(void) {
    open_state();
    teach_and_save();
    calls = 0;
    teach_and_save();
    uint64_t now = 0;
    fuze_store_work(store, now, 1);
    for (int failing = 1, all = calls; failing <= all; failing++) {
        calls = 0;
        first_failing_call = failing;
        tick(store->policy, true);
        fuze_store_work(store, now += 3600000, 1);
        fuze_state_wait(state);
        printf("failed\t%s\t\n", fuze_store_status_text(store->health));
        REQUIRE(!fuze_store_copying(store));
        first_failing_call = 0;
        fuze_store_work(store, now += 3600000, 1);
        fuze_state_wait(state);
        REQUIRE(store->health == FUZE_STORE_OK);
    }
    fuze_state_close(state);

    first_failing_call = 1;
    options.simulated = true;
    open_state();
    printf("notice\t%s\n", fuze_state_notice(state));
    first_failing_call = 0;
    teach_and_save();
}

static void control_tick(uint64_t *now) {
    float observation[64] = {1}, action[64];
    REQUIRE(fuze_act(store->policy, observation, action) == FUZE_OK);
    if (!fuze_store_copying(store))
        REQUIRE(fuze_update(store->policy, NULL, NULL) == FUZE_OK);
    fuze_store_work(store, ++*now, 256);
    sched_yield();
}

static void stalled_disk(void) {
    alarm(120);
    open_state();
    uint64_t now = 0, lessons = (teach_and_save(), info_of(store->policy).lessons);
    tick(store->policy, true);
    stalled = true;
    calls = 0;
    REQUIRE(fuze_store_rollback(store, FUZE_CHECKPOINT_PREVIOUS) == FUZE_STORE_OK);
    while (calls == 0)
        control_tick(&now);
    uint64_t steps = info_of(store->policy).steps;
    for (int i = 0; i < 200; i++)
        control_tick(&now);
    REQUIRE(info_of(store->policy).steps == steps + 200 && fuze_store_busy(store));
    stalled = false;
    while (store->result == FUZE_STORE_BUSY)
        control_tick(&now);
    REQUIRE(store->result == FUZE_STORE_OK && info_of(store->policy).lessons == lessons);
}

int main(int count, char **arguments) {
    REQUIRE(count >= 4);
    blob_t image = read_blob(arguments[3]);
    options = (fuze_state_options_t){
        .root = arguments[2], .image = image.data, .image_bytes = image.bytes};
    failure = count > 4 ? atoi(arguments[4]) : 0;
    control_thread = pthread_self();
    if (strcmp(arguments[1], "trace") == 0)
        traced_life();
    else if (strcmp(arguments[1], "save") == 0)
        save_until_killed();
    else if (strcmp(arguments[1], "fail") == 0)
        failing_disk();
    else
        stalled_disk();
    REQUIRE(fuze_state_close(state) == FUZE_STORE_OK);
    free(image.data);
    return 0;
}
