/* Serial ports and pseudo-terminals. */
#define _GNU_SOURCE
#include <errno.h>
#include <fcntl.h>
#include <linux/serial.h>
#include <poll.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include "ports/linux/port.h"

/* ---- A link on any descriptor ---- */

/* 1 if ready, 0 after the timeout or a signal, -1 if the other end has gone. */
static int await(int descriptor, short event, uint32_t timeout_us) {
    struct pollfd watched = {.fd = descriptor, .events = event};
    struct timespec timeout = fuze_timespec(timeout_us);
    int ready = ppoll(&watched, 1, &timeout, NULL);
    if (ready <= 0)
        return ready == 0 || errno == EINTR ? 0 : -1;
    return watched.revents & event ? 1 : -1;
}

static bool write_descriptor(void *context, const uint8_t *data, size_t bytes,
                             uint32_t timeout_us) {
    int descriptor = (int)(intptr_t)context;
    uint64_t deadline_ns = fuze_linux_now_ns(NULL) + timeout_us * 1000ull;
    for (;;) {
        ssize_t written = write(descriptor, data, bytes);
        if (written < 0 && errno != EAGAIN && errno != EINTR)
            return false;
        if (written > 0) {
            data += written;
            bytes -= (size_t)written;
        }
        if (bytes == 0)
            return true;
        uint64_t now_ns = fuze_linux_now_ns(NULL);
        if (now_ns >= deadline_ns) {
            /* What a stalled peer has not taken would be stale by the time it did. */
            tcflush(descriptor, TCOFLUSH);
            return true;
        }
        if (await(descriptor, POLLOUT, (uint32_t)((deadline_ns - now_ns) / 1000)) < 0)
            return false;
    }
}

static int32_t read_descriptor(void *context, uint8_t *data, size_t capacity, uint32_t timeout_us) {
    int descriptor = (int)(intptr_t)context;
    int ready = await(descriptor, POLLIN, timeout_us);
    if (ready <= 0)
        return ready;
    ssize_t bytes = read(descriptor, data, capacity);
    if (bytes > 0)
        return (int32_t)bytes;
    return bytes < 0 && (errno == EAGAIN || errno == EINTR) ? 0 : -1;
}

fuze_link_t fuze_descriptor_link(int descriptor) {
    return (fuze_link_t){(void *)(intptr_t)descriptor, fuze_linux_now_ns, write_descriptor,
                         read_descriptor};
}

/* ---- Opening ---- */

static speed_t speed_of(uint32_t baud) {
#define RATE(baud)                                                                                 \
    {                                                                                              \
        baud, B##baud                                                                              \
    }
    static const struct {
        uint32_t baud;
        speed_t speed;
    } rates[] = {RATE(1200),    RATE(2400),    RATE(4800),    RATE(9600),    RATE(19200),
                 RATE(38400),   RATE(57600),   RATE(115200),  RATE(230400),  RATE(460800),
                 RATE(500000),  RATE(576000),  RATE(921600),  RATE(1000000), RATE(1152000),
                 RATE(1500000), RATE(2000000), RATE(2500000), RATE(3000000), RATE(3500000),
                 RATE(4000000)};
    for (size_t i = 0; i < sizeof rates / sizeof *rates; i++)
        if (rates[i].baud == baud)
            return rates[i].speed;
    return B0;
}

/* 8N1 with no flow control, no echo and no special bytes. */
static bool make_raw(int descriptor, speed_t speed) {
    struct termios mode;
    if (tcgetattr(descriptor, &mode) != 0)
        return false;
    cfmakeraw(&mode);
    mode.c_cflag = (mode.c_cflag | CLOCAL | CREAD) & ~(tcflag_t)(CRTSCTS | CSTOPB);
    mode.c_iflag &= ~(tcflag_t)(IXOFF | IXANY);
    cfsetspeed(&mode, speed);
    return tcsetattr(descriptor, TCSANOW, &mode) == 0 && tcflush(descriptor, TCIFLUSH) == 0;
}

void fuze_tty_lower_latency(int descriptor) {
    struct serial_struct port;
    if (ioctl(descriptor, TIOCGSERIAL, &port) != 0)
        return;
    port.flags |= (int)ASYNC_LOW_LATENCY;
    ioctl(descriptor, TIOCSSERIAL, &port);
}

void fuze_tty_explain(const char *path, int number, char *error) {
    const char *cause = strerror(number), *way_out = "check the cable, or plug it in again";
    if (number == ENOENT) {
        way_out = "check the cable and the name (ls /dev/serial/by-id lists what is plugged in)";
    } else if (number == EACCES) {
        way_out = "join its group (sudo usermod -aG dialout $USER), then log in again";
    } else if (number == EWOULDBLOCK || number == EBUSY) {
        cause = "another host or program is using it";
        way_out = "stop that one first";
    } else if (number == ENOTTY || number == EISDIR) {
        cause = "it is not a serial port";
        way_out = "name one such as /dev/ttyUSB0";
    }
    fuze_explain(error, "cannot open %s: %s: %s", path, cause, way_out);
}

int fuze_tty_open(const char *path, uint32_t baud, char *error) {
    if (speed_of(baud) == B0) {
        fuze_explain(error,
                     "%u is not a standard baud rate: use one such as 115200, 460800, 921600, "
                     "1000000 or 2000000",
                     baud);
        return -1;
    }
    int descriptor = open(path, O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor >= 0 && flock(descriptor, LOCK_EX | LOCK_NB) == 0 &&
        make_raw(descriptor, speed_of(baud))) {
        fuze_tty_lower_latency(descriptor);
        return descriptor;
    }
    fuze_tty_explain(path, errno, error);
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}

int fuze_pty_open(int *far_end, char *path, size_t path_bytes, char *error) {
    int descriptor = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK | O_CLOEXEC);
    if (descriptor >= 0 && grantpt(descriptor) == 0 && unlockpt(descriptor) == 0 &&
        ptsname_r(descriptor, path, path_bytes) == 0 &&
        (*far_end = open(path, O_RDWR | O_NOCTTY | O_CLOEXEC)) >= 0 && make_raw(*far_end, B921600))
        return descriptor;
    fuze_explain(error, "cannot make a pseudo-terminal: %s: use shm:NAME instead", strerror(errno));
    if (descriptor >= 0)
        close(descriptor);
    return -1;
}
