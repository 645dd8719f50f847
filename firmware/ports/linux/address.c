/* Link names as users type them, and the arithmetic of a serial line. */
#define _GNU_SOURCE
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "ports/linux/port.h"

#define MAX_SHM_NAME 64
#define MIN_BAUD 1200
#define MAX_BAUD 100000000
/* A start bit, eight data bits and a stop bit. */
#define BITS_A_BYTE 10

bool fuze_explain(char *error, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(error, FUZE_ERROR_BYTES, format, arguments);
    va_end(arguments);
    return false;
}

bool fuze_shm_name_is_valid(const char *name, char *error) {
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.";
    size_t length = strlen(name);
    if (length > 0 && length <= MAX_SHM_NAME && strspn(name, allowed) == length)
        return true;
    return fuze_explain(error,
                        "'%.100s' cannot name shared memory: use 1 to %d letters, digits, dots, "
                        "hyphens and underscores, as in shm:robot",
                        name, MAX_SHM_NAME);
}

static bool parse_serial(fuze_address_t *address, char *error) {
    char *at = strrchr(address->name, '@');
    if (at && !strchr(at, '/')) {
        char *end;
        unsigned long baud = strtoul(at + 1, &end, 10);
        if (*end != '\0' || baud < MIN_BAUD || baud > MAX_BAUD)
            return fuze_explain(error,
                                "'%.100s' is not a baud rate: write a whole number from %d up, as "
                                "in serial:/dev/ttyUSB0@115200",
                                at + 1, MIN_BAUD);
        address->baud = (uint32_t)baud;
        *at = '\0';
    }
    return address->name[0] != '\0' ||
           fuze_explain(error, "the serial link names no port: write serial:/dev/ttyUSB0");
}

bool fuze_address_parse(const char *text, fuze_address_t *address, char *error) {
    bool serial = strncasecmp(text, "serial:", 7) == 0;
    if (!serial && strncasecmp(text, "shm:", 4) != 0) {
        if (text[0] == '/')
            return fuze_explain(error, "'%.200s' is not a link: write serial:%.200s", text, text);
        return fuze_explain(
            error, "'%.200s' is not a link: write serial:PORT, serial:PORT@BAUD or shm:NAME", text);
    }
    const char *name = strchr(text, ':') + 1;
    *address = (fuze_address_t){.kind = serial ? FUZE_LINK_SERIAL : FUZE_LINK_SHM};
    if (strlen(name) >= sizeof address->name)
        return fuze_explain(error, "the link's name is over %zu bytes long: use a shorter one",
                            sizeof address->name - 1);
    strcpy(address->name, name);
    return serial ? parse_serial(address, error) : fuze_shm_name_is_valid(name, error);
}

uint32_t fuze_baud_byte_ns(uint32_t baud) {
    return (uint32_t)(BITS_A_BYTE * 1000000000ull / baud);
}

bool fuze_baud_carries(uint32_t baud, uint32_t tick_us, uint32_t observations, uint32_t actions,
                       char *error) {
    size_t action_bytes = actions * sizeof(float);
    size_t out = fuze_frame_wire_bytes(sizeof(fuze_header_t) + sizeof(fuze_step_t) +
                                       observations * sizeof(float) + action_bytes + actions);
    size_t back =
        fuze_frame_wire_bytes(sizeof(fuze_header_t) + sizeof(fuze_answer_t) + action_bytes);
    unsigned long long bits = (unsigned long long)(out + back) * BITS_A_BYTE;
    if (tick_us == 0 || bits * 1000000 <= (unsigned long long)baud * tick_us)
        return true;
    return fuze_explain(error,
                        "%u baud cannot carry %.4g Hz: a step is %zu bytes out and %zu back, and "
                        "%zu bytes x %d bits / %u baud = %.2f ms, but a tick is %.2f ms. Use more "
                        "than %llu baud, or at most %.4g Hz",
                        baud, 1e6 / tick_us, out, back, out + back, BITS_A_BYTE, baud,
                        1e3 * (double)bits / baud, tick_us / 1e3, bits * 1000000 / tick_us,
                        (double)(baud * 10ull / bits) / 10);
}
