/* Checkpoints in a state folder. A thread of its own does all file I/O and unpacks images into a
 * spare arena, so the control thread only copies memory and swaps a pointer.
 *
 *   ROOT/real-1a2b3c4d-retain-0123456789abcdef/    world, source hash, rule, starting image
 *       original.fuze
 *       000007-saved-steps52000-lessons300.fuze
 */
#ifndef FUZE_LINUX_STATE_H
#define FUZE_LINUX_STATE_H

#include "fuze_store.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Most checkpoints kept, besides the original. */
#define FUZE_STATE_HISTORY 32
#define FUZE_STATE_NAME_BYTES 128

typedef struct {
    const char *root;     /* made if absent; NULL keeps nothing, though uploads still work */
    const uint8_t *image; /* the policy that was asked for; copied */
    size_t image_bytes;
    bool simulated; /* the simulator's state is kept apart from a real link's */
    bool fresh;     /* start from `image`, and keep the old state aside */
    bool frozen;    /* resume, but lock, make and write nothing */
    bool exact;     /* `root` is itself one policy's folder, and `image` its original */
} fuze_state_options_t;

typedef struct fuze_state fuze_state_t;

/* Fails only for a bad image, no memory, or another writer (FUZE_STORE_LOCKED). A folder that
 * cannot be written shows in the store's `health`, and is tried again at each save. Call it before
 * raising the thread's priority or pinning it, as the I/O thread inherits both. */
fuze_store_status_t fuze_state_open(const fuze_state_options_t *options, fuze_state_t **state);

fuze_store_t *fuze_state_store(fuze_state_t *state);

/* This policy's folder, and lines for the user on what was resumed, passed over or set aside. */
const char *fuze_state_folder(const fuze_state_t *state);
const char *fuze_state_notice(const fuze_state_t *state);

/* Waits until the store is idle or wants a piece of an upload, and gives its `result`. Not for a
 * control loop. */
fuze_store_status_t fuze_state_wait(fuze_state_t *state);

/* For the end of a run: saves what is unsaved, waits, and gives the store's health. */
fuze_store_status_t fuze_state_flush(fuze_state_t *state);

/* Flushes, then frees everything, the policy too. */
fuze_store_status_t fuze_state_close(fuze_state_t *state);

/* Reads a folder that may be in use: up to `capacity` checkpoints, newest first, without the
 * original. Returns how many. */
uint32_t fuze_state_list(const char *folder, fuze_checkpoint_t *checkpoints, uint32_t capacity);
void fuze_state_file_name(const fuze_checkpoint_t *checkpoint, char *name);

#ifdef __cplusplus
}
#endif

#endif
