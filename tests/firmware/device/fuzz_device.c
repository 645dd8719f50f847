/* Feeds a device noise, and well-framed nonsense; then feeds a client the device's mangled replies.
 * Usage: fuzz_device IMAGE ROUNDS. The image's envelope must hold each action within -1 to 1. */
#undef NDEBUG
#include <assert.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "fuze_client.h"
#include "fuze_device.h"
#include "fuze_slots.h"

#define ROOM 2048
#define SECTOR_BYTES 4096

static uint64_t random_state = 1, clock_ns;
static uint8_t reply[ROOM];
static size_t reply_bytes;
static fuze_device_t *device;

static uint32_t below(uint32_t limit) {
    random_state = random_state * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)((random_state >> 32) * limit >> 32);
}

static void scramble(uint8_t *data, size_t bytes) {
    for (size_t i = 0; i < bytes; i++)
        data[i] = below(4) ? (uint8_t)below(256) : 0;
}

static uint64_t now_ns(void *context) {
    (void)context;
    return clock_ns += below(1000) ? below(100000) : below(2000000000);
}

static void keep_reply(void *context, const uint8_t *frame, size_t bytes) {
    (void)context;
    assert(bytes <= ROOM && frame[0] == 0 && frame[bytes - 1] == 0);
    assert(!memchr(frame + 1, 0, bytes - 2));
    memcpy(reply, frame, reply_bytes = bytes);
}

static void drive(void *context, const float *action, size_t actions, fuze_fault_t fault) {
    (void)context;
    for (size_t i = 0; i < actions; i++)
        assert(fault ? action[i] == 0 : action[i] >= -1 && action[i] <= 1);
}

static fuze_store_status_t erase(void *board, const uint8_t *sector) {
    (void)board;
    memset((uint8_t *)sector, 0xFF, SECTOR_BYTES);
    return FUZE_STORE_OK;
}

static fuze_store_status_t program(void *board, const uint8_t *at, const uint8_t *data,
                                   size_t bytes) {
    (void)board;
    memcpy((uint8_t *)at, data, bytes);
    return FUZE_STORE_OK;
}

/* In pieces, each in an allocation of its own so that reading past one is seen. */
static void deliver(const uint8_t *data, size_t bytes) {
    for (size_t piece; bytes > 0; data += piece, bytes -= piece) {
        piece = 1 + below((uint32_t)bytes);
        uint8_t *copy = memcpy(malloc(piece), data, piece);
        fuze_device_receive(device, copy, piece);
        free(copy);
    }
    assert(fuze_device_poll(device) <= 100000);
}

/* Mostly of the length that its type asks for, with small numbers where it holds any. */
static size_t make_body(fuze_header_t *header, const fuze_info_t *info, uint8_t *body) {
    scramble(body, 600);
    uint32_t words[3] = {below(3) ? 0 : below(300), below(300), below(3000)};
    if (header->type == FUZE_MESSAGE_STEP) {
        words[0] = (uint32_t)(clock_ns / 1000);
        for (size_t i = 0; i < info->observations + info->actions; i++)
            if (below(20))
                memcpy(body + 8 + 4 * i, &(float){(float)below(200) / 100 - 1}, 4);
    }
    if (below(10))
        memcpy(body, words, header->type == FUZE_MESSAGE_STEP ? 8 : sizeof words);
    if (!below(10))
        return below(600);
    switch (header->type) {
    case FUZE_MESSAGE_HELLO:
        return sizeof(fuze_hello_t);
    case FUZE_MESSAGE_STEP:
        return 8 + 4 * info->observations + (header->flags & 1) * 4 * info->actions +
               (header->flags >> 1 & 1) * info->actions;
    case FUZE_MESSAGE_DOWNLOAD:
        return sizeof(fuze_span_t);
    case FUZE_MESSAGE_UPLOAD:
        return sizeof(fuze_span_t) + words[1];
    default:
        return 4 * below(2);
    }
}

static void fuzz_device_once(const fuze_info_t *info) {
    static uint32_t sequence;
    uint8_t message[ROOM], wire[ROOM];
    fuze_header_t header = {.version = below(100) ? FUZE_PROTOCOL_VERSION : (uint8_t)below(256),
                            .type = (uint8_t)(below(2)    ? FUZE_MESSAGE_STEP
                                              : below(20) ? below(12)
                                                          : below(256)),
                            .flags = (uint8_t)below(below(10) ? 4 : 256),
                            .sequence = sequence += below(20) ? 1 : below(3) - 1,
                            .sender = below(50) ? 7 : below(3)};
    size_t bytes = sizeof header + make_body(&header, info, message + sizeof header);
    memcpy(message, &header, sizeof header);
    bytes = fuze_frame_encode(message, bytes, wire);
    if (!below(10))
        wire[below((uint32_t)bytes)] = (uint8_t)below(256);
    if (!below(30))
        scramble(wire, bytes = below(ROOM));
    deliver(wire, bytes);
}

static bool write_to_device(void *context, const uint8_t *data, size_t bytes, uint32_t timeout_us) {
    (void)context, (void)timeout_us;
    deliver(data, bytes);
    return true;
}

/* The device's reply, often with another length or other bytes under a sound checksum. */
static int32_t read_mangled(void *context, uint8_t *data, size_t capacity, uint32_t timeout_us) {
    (void)context;
    uint8_t message[ROOM] = {0}, wire[ROOM];
    fuze_decoder_t decoder = {.message = message, .capacity = ROOM};
    const uint8_t *next = reply;
    if (fuze_frame_decode(&decoder, &next, &reply_bytes) != FUZE_FRAME_WHOLE) {
        clock_ns += timeout_us * 1000ull;
        return 0;
    }
    size_t bytes = below(4) ? decoder.length : below(600);
    if (!below(4))
        message[below((uint32_t)decoder.length)] = (uint8_t)below(256);
    bytes = fuze_frame_encode(message, bytes, wire);
    memcpy(data, wire, bytes = bytes < capacity ? bytes : capacity);
    return (int32_t)bytes;
}

static unsigned fuzz_client(const fuze_info_t *info, unsigned rounds) {
    size_t bytes = fuze_client_bytes(info->observations, info->actions, 0);
    uint8_t *memory = malloc(bytes);
    fuze_link_t link = {NULL, now_ns, write_to_device, read_mangled};
    fuze_client_t client;
    fuze_client_init(&client, &link, 9, memory, bytes);
    float *row = calloc(info->observations + info->actions, sizeof(float));
    float *action = malloc(info->actions * sizeof(float));
    unsigned answered = 0;
    for (unsigned round = 0; round < rounds; round++) {
        if (fuze_client_hello(&client, (uint8_t)(below(2) * FUZE_HELLO_NAMES), 0) ||
            client.device.observations != info->observations ||
            client.device.actions != info->actions)
            continue;
        answered += !fuze_client_step(&client, row, below(2) ? row : NULL, NULL, false, 0, action);
    }
    free(memory), free(row), free(action);
    return answered;
}

int main(int argument_count, char **arguments) {
    assert(argument_count == 3);
    static uint8_t image[1 << 16], slots[2][1 << 18];
    FILE *file = fopen(arguments[1], "rb");
    size_t image_bytes = fread(image, 1, sizeof image, file), arena_bytes;
    fclose(file);
    assert(fuze_image_measure(image, image_bytes, &arena_bytes) == FUZE_OK);

    void *arena = malloc(arena_bytes);
    fuze_flash_t flash = {.original = image,
                          .original_bytes = image_bytes,
                          .slots = {slots[0], slots[1]},
                          .slot_bytes = sizeof slots[0],
                          .sector_bytes = SECTOR_BYTES,
                          .erase_cycles = 1000000000,
                          .erase = erase,
                          .program = program};
    fuze_store_t store;
    fuze_slots_t medium;
    assert(fuze_slots_open(&store, &medium, &flash, arena, arena_bytes) == FUZE_STORE_OK);

    fuze_device_config_t config = {
        .port = {NULL, now_ns, keep_reply}, .store = &store, .actuator = {NULL, drive}};
    size_t bytes = fuze_device_bytes(&config);
    void *memory = malloc(bytes);
    assert(fuze_device_init(&config, memory, bytes - 1, &device) == FUZE_RESULT_MEMORY_TOO_SMALL);
    assert(fuze_device_init(&config, memory, bytes, &device) == FUZE_RESULT_OK);

    fuze_info_t info;
    fuze_describe(store.policy, &info);
    unsigned rounds = (unsigned)atoi(arguments[2]);
    for (unsigned round = 0; round < rounds; round++)
        fuzz_device_once(&info);
    fuze_stats_t stats;
    fuze_device_stats(device, &stats);
    fuze_device_hang_up(device);
    printf("learned=%u faults=%u damaged=%u repeated=%u swaps=%u client_steps=%u\n",
           (unsigned)stats.learn.count, (unsigned)stats.faults, (unsigned)stats.damaged_frames,
           (unsigned)stats.repeated_frames, (unsigned)stats.swaps, fuzz_client(&info, rounds / 10));
    free(memory), free(arena);
    return 0;
}
