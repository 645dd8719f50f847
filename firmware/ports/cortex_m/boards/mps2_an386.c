/* Arm's MPS2 with the AN386 image, a Cortex-M4, as QEMU emulates it. It has no flash, so RAM that a
 * reset leaves alone stands in. The arena is divided as on an STM32F405. */
#include <string.h>

#define BOARD_PROGRAM_START 0x00000000
#define BOARD_PROGRAM_BYTES (4096 * 1024)
#define BOARD_SLOTS_START 0x21000000
#define BOARD_SLOT_BYTES (5120 * 1024)
#define BOARD_RAM_START 0x20000000
#define BOARD_RAM_BYTES (128 * 1024)
#define BOARD_MORE_RAM_START 0x21A00000
#define BOARD_MORE_RAM_BYTES (64 * 1024)
#include "ports/cortex_m/board.h"

#define CLOCK_HZ 25000000
#define BAUD 921600
#define SECTOR_BYTES (16 * 1024)
/* Long, because the emulator's host may be busy. */
#define WATCHDOG_SECONDS 5

#define UART_DATA REGISTER(0x40004000)
#define UART_STATE REGISTER(0x40004004)
#define UART_CTRL REGISTER(0x40004008)
#define UART_INTCLEAR REGISTER(0x4000400C)
#define UART_BAUDDIV REGISTER(0x40004010)
#define UART_TX (1u << 0)
#define UART_RX (1u << 1)
#define UART_RX_INTERRUPT (1u << 3)

#define WDOG_LOAD REGISTER(0x40008000)
#define WDOG_CONTROL REGISTER(0x40008008)
#define WDOG_INTCLR REGISTER(0x4000800C)
#define WDOG_LOCK REGISTER(0x40008C00)
#define WDOG_UNLOCK 0x1ACCE551u
#define WDOG_INTERRUPT_AND_RESET 3u

static void start(void) {
    UART_BAUDDIV = CLOCK_HZ / BAUD;
    UART_CTRL = UART_TX | UART_RX | UART_RX_INTERRUPT;
    (void)UART_DATA;
}

static int receive(void) {
    UART_INTCLEAR = UART_RX;
    return UART_STATE & UART_RX ? (uint8_t)UART_DATA : -1;
}

static void send(uint8_t byte) {
    while (UART_STATE & UART_TX)
        continue;
    UART_DATA = byte;
}

static void start_watchdog(void) {
    WDOG_LOCK = WDOG_UNLOCK;
    WDOG_LOAD = WATCHDOG_SECONDS * CLOCK_HZ;
    WDOG_CONTROL = WDOG_INTERRUPT_AND_RESET;
}

static void feed_watchdog(void) {
    WDOG_INTCLR = 1;
}

static fuze_store_status_t erase(void *unused, const uint8_t *sector) {
    (void)unused;
    memset((uint8_t *)sector, 0xFF, SECTOR_BYTES);
    return FUZE_STORE_OK;
}

/* Like flash, it can only clear bits. */
static fuze_store_status_t program(void *unused, const uint8_t *at, const uint8_t *data,
                                   size_t bytes) {
    (void)unused;
    for (size_t i = 0; i < bytes; i++)
        ((uint8_t *)at)[i] &= data[i];
    return FUZE_STORE_OK;
}

const fuze_board_t fuze_board = {
    .clock_hz = CLOCK_HZ,
    .uart_interrupt = 0,
    .sector_bytes = SECTOR_BYTES,
    .erase_cycles = 10000,
    .start = start,
    .receive = receive,
    .send = send,
    .start_watchdog = start_watchdog,
    .feed_watchdog = feed_watchdog,
    .erase = erase,
    .program = program,
};
