/* Two threads stream through a pair of rings, for ThreadSanitizer. The counters start just short of
 * wrapping, and a wait that misses its wake-up takes a minute. */
#undef NDEBUG
#include <assert.h>
#include <pthread.h>
#include <stdio.h>

#include "ports/linux/ring.h"

#define TOTAL_BYTES 3000000
#define WAIT_US 60000000

static fuze_ring_t out, back;

static uint8_t byte_at(size_t index) {
    return (uint8_t)(index * 2654435761u >> 13);
}

static void put(fuze_ring_t *ring, const uint8_t *data, size_t bytes) {
    assert(fuze_ring_write(ring, data, bytes) == bytes);
    fuze_ring_wake(ring);
}

static size_t get(fuze_ring_t *ring, uint8_t *data, size_t capacity, uint32_t spin_us) {
    while (!fuze_ring_wait(ring, spin_us, WAIT_US)) {
    }
    return fuze_ring_read(ring, data, capacity);
}

static void *echo(void *unused) {
    uint8_t piece[777];
    for (size_t done = 0, bytes; done < TOTAL_BYTES; done += bytes) {
        bytes = get(&out, piece, sizeof piece, done % 3 ? 0 : 5);
        put(&back, piece, bytes);
    }
    return unused;
}

int main(void) {
    static uint8_t piece[FUZE_RING_BYTES + 1];
    assert(fuze_ring_write(&out, piece, sizeof piece) == FUZE_RING_BYTES);
    assert(fuze_ring_write(&out, piece, 1) == 0);
    out.written = out.taken = back.written = back.taken = UINT32_MAX - 100000;

    pthread_t thread;
    assert(pthread_create(&thread, NULL, echo, NULL) == 0);
    size_t sent = 0, received = 0;
    for (unsigned round = 0; received < TOTAL_BYTES; round++) {
        /* By turns a full ring, and one message at a time so that both sides sleep. */
        size_t window = round / 50 % 2 ? FUZE_RING_BYTES : 1 + round % 300;
        size_t bytes = window > sent - received ? window - (sent - received) : 0;
        bytes = bytes < TOTAL_BYTES - sent ? bytes : TOTAL_BYTES - sent;
        for (size_t i = 0; i < bytes; i++)
            piece[i] = byte_at(sent++);
        put(&out, piece, bytes);
        bytes = get(&back, piece, 1000, round % 4 ? 0 : 5);
        for (size_t i = 0; i < bytes; i++)
            assert(piece[i] == byte_at(received++));
    }
    pthread_join(thread, NULL);
    printf("%zu\n", received);
    return 0;
}
