/* A queue of bytes from one writer to one reader, who may be in different processes. Neither holds
 * a lock, so either may die at any instruction. All zeros is an empty ring. */
#ifndef FUZE_PORTS_LINUX_RING_H
#define FUZE_PORTS_LINUX_RING_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define FUZE_RING_BYTES 32768

typedef struct {
    /* Both count bytes and wrap. Each side writes to a cache line of its own. */
    _Alignas(64) _Atomic uint32_t written;
    _Atomic uint32_t writer; /* 1 + the processor that the writer last ran on */
    _Alignas(64) _Atomic uint32_t taken;
    _Atomic uint32_t sleeper; /* the futex: 1 while the reader sleeps */
    _Alignas(64) uint8_t bytes[FUZE_RING_BYTES];
} fuze_ring_t;

/* Each moves what it can without waiting, and returns how much. */
size_t fuze_ring_write(fuze_ring_t *ring, const uint8_t *data, size_t bytes);
size_t fuze_ring_read(fuze_ring_t *ring, uint8_t *data, size_t capacity);

/* For the reader: whether there are bytes, after waiting for them. It may give up early. */
bool fuze_ring_wait(fuze_ring_t *ring, uint32_t spin_us, uint32_t timeout_us);

/* For the reader: whether the writer last ran on this same processor. */
bool fuze_ring_writer_is_here(fuze_ring_t *ring);

/* For the writer, after writing. */
void fuze_ring_wake(fuze_ring_t *ring);

#endif
