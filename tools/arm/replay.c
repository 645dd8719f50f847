/* replay IMAGE ROWS OUT [portable]: runs a tick for each row, and writes the image that results.
 *
 * A row is an observation and a target, as float32; a target's NaN elements are masked. It prints
 * the kernels' name and a CRC of all the actions.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuze.h"

/* counter.c reports the instructions between one call of this and the next. */
__attribute__((noinline)) void counter_mark(void) {
    __asm__ volatile("" ::: "memory");
}

static void require(bool condition, const char *what) {
    if (!condition) {
        printf("replay: %s\n", what);
        exit(1);
    }
}

static void require_ok(fuze_status_t status) {
    require(status == FUZE_OK, fuze_status_text(status));
}

static void *allocate(size_t bytes) {
    void *memory = malloc(bytes);
    require(memory != NULL, "out of memory");
    return memory;
}

static void *read_file(const char *path, size_t *bytes) {
    FILE *file = fopen(path, "rb");
    require(file && fseek(file, 0, SEEK_END) == 0, path);
    *bytes = (size_t)ftell(file);
    rewind(file);
    void *content = allocate(*bytes);
    require(fread(content, 1, *bytes, file) == *bytes && fclose(file) == 0, path);
    return content;
}

static void write_image(const fuze_policy_t *policy, const char *path) {
    size_t bytes = fuze_image_bytes(policy);
    uint8_t *image = allocate(bytes);
    fuze_image_write(policy, &(fuze_image_cursor_t){0}, image, bytes);
    FILE *file = fopen(path, "wb");
    require(file && fwrite(image, 1, bytes, file) == bytes && fclose(file) == 0, path);
}

static uint32_t replay(fuze_policy_t *policy, const float *rows, const float *end) {
    fuze_info_t info;
    fuze_describe(policy, &info);
    float *action = allocate(info.actions * sizeof *action);
    uint8_t *mask = allocate(info.actions);
    uint32_t crc = 0;
    for (; rows < end; rows += info.observations + info.actions) {
        const float *target = rows + info.observations;
        for (uint32_t i = 0; i < info.actions; i++)
            mask[i] = target[i] == target[i];
        const uint8_t *partial = memchr(mask, 0, info.actions) ? mask : NULL;
        counter_mark();
        fuze_status_t acted = fuze_act(policy, rows, action);
        counter_mark();
        fuze_status_t updated = fuze_update(policy, target, partial);
        counter_mark();
        require_ok(acted);
        require_ok(updated);
        crc = fuze_crc32(crc, (const uint8_t *)action, info.actions * sizeof *action);
    }
    return crc;
}

int main(int count, char **arguments) {
    require(count == 4 || count == 5, "give IMAGE ROWS OUT [portable]");
    size_t image_bytes, rows_bytes, arena_bytes;
    const uint8_t *image = read_file(arguments[1], &image_bytes);
    const float *rows = read_file(arguments[2], &rows_bytes);
    fuze_policy_t *policy;
    require_ok(fuze_image_measure(image, image_bytes, &arena_bytes));
    require_ok(fuze_image_load(image, image_bytes, allocate(arena_bytes), arena_bytes, &policy));
    if (count == 5)
        fuze_use_portable_kernels(policy);
    uint32_t crc = replay(policy, rows, rows + rows_bytes / sizeof *rows);
    write_image(policy, arguments[3]);
    printf("%s %lu\n", fuze_kernels_name(policy), (unsigned long)crc);
    return 0;
}
