/* What the C tests of storage and of the image loader share. */
#ifndef STORE_SUPPORT_H
#define STORE_SUPPORT_H

#include "fuze.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                                         \
    ((condition) ? (void)0                                                                         \
                 : (fprintf(stderr, "%s:%d: %s\n", __FILE__, __LINE__, #condition), abort()))

typedef struct {
    uint8_t *data;
    size_t bytes;
} blob_t;

static inline blob_t read_blob(const char *path) {
    FILE *file = fopen(path, "rb");
    REQUIRE(file && fseek(file, 0, SEEK_END) == 0);
    blob_t blob = {.bytes = (size_t)ftell(file)};
    rewind(file);
    blob.data = malloc(blob.bytes);
    REQUIRE(fread(blob.data, 1, blob.bytes, file) == blob.bytes);
    fclose(file);
    return blob;
}

static inline blob_t image_of(const fuze_policy_t *policy) {
    blob_t image = {malloc(fuze_image_bytes(policy)), fuze_image_bytes(policy)};
    REQUIRE(fuze_image_write(policy, &(fuze_image_cursor_t){0}, image.data, image.bytes) ==
            image.bytes);
    return image;
}

/* Tells images apart. The checksum at the end is left out, as it would make this a constant. */
static inline uint32_t digest(const fuze_policy_t *policy) {
    blob_t image = image_of(policy);
    uint32_t crc = fuze_crc32(0, image.data, image.bytes - 4);
    free(image.data);
    return crc;
}

static inline fuze_info_t info_of(const fuze_policy_t *policy) {
    fuze_info_t info;
    fuze_describe(policy, &info);
    return info;
}

static inline uint32_t next_random(uint64_t *seed) {
    *seed = *seed * 6364136223846793005u + 1442695040888963407u;
    return (uint32_t)(*seed >> 32);
}

static inline void fill_random(uint64_t *seed, float *values, size_t count, float size) {
    for (size_t i = 0; i < count; i++)
        values[i] = size * ((float)next_random(seed) / 2147483648.0f - 1);
}

/* One tick of a policy with at most 64 observations and actions. */
static inline void tick(fuze_policy_t *policy, bool with_target) {
    uint64_t seed = info_of(policy).steps;
    float observation[64], target[64], action[64];
    fill_random(&seed, observation, 64, 1);
    fill_random(&seed, target, 64, 0.5f);
    REQUIRE(fuze_step(policy, observation, with_target ? target : NULL, NULL, action) == FUZE_OK);
}

#endif
