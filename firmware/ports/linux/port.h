/* What the files of the Linux port share. */
#ifndef FUZE_PORTS_LINUX_PORT_H
#define FUZE_PORTS_LINUX_PORT_H

#include <time.h>

#include "fuze_linux.h"

/* Writes a message of at most FUZE_ERROR_BYTES, and returns false. */
bool fuze_explain(char *error, const char *format, ...) __attribute__((format(printf, 2, 3)));

struct timespec fuze_timespec(uint32_t microseconds);
void fuze_sleep_us(uint32_t microseconds);

bool fuze_shm_name_is_valid(const char *name, char *error);

/* Each gives a raw, non-blocking descriptor, or -1. */
int fuze_tty_open(const char *path, uint32_t baud, char *error);
/* `far_end` stays open so that the terminal outlives each host. */
int fuze_pty_open(int *far_end, char *path, size_t path_bytes, char *error);

#endif
