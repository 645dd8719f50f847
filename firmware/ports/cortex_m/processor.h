/* What every Cortex-M has: start-up, a timer, interrupts and a reset. */
#ifndef FUZE_PROCESSOR_H
#define FUZE_PROCESSOR_H

#include <stdint.h>

/* Starts the timer, which also wakes the processor each millisecond, and the UART's interrupt. */
void fuze_processor_start(uint32_t clock_hz, uint32_t uart_interrupt);

uint64_t fuze_processor_now_ns(void *unused);

_Noreturn void fuze_processor_restart(void);

/* main.c provides these. */
_Noreturn void fuze_firmware_run(void);
void fuze_firmware_interrupt(void);

#endif
