#include "ports/cortex_m/processor.h"

#include <string.h>

#include "ports/cortex_m/board.h"

#define SYST_CSR REGISTER(0xE000E010)
#define SYST_RVR REGISTER(0xE000E014)
#define SYST_CVR REGISTER(0xE000E018)
#define NVIC_ISER(word) REGISTER(0xE000E100 + 4 * (word))
#define VTOR REGISTER(0xE000ED08)
#define AIRCR REGISTER(0xE000ED0C)
#define CPACR REGISTER(0xE000ED88)
#define SYSTICK_ON_PROCESSOR_CLOCK 7u
#define REQUEST_RESET 0x05FA0004u
#define MOST_INTERRUPTS 240
#define MILLISECOND_NS 1000000u

extern uint8_t link_stack_top[], link_data_start[], link_data_end[], link_data_in_flash[];
extern uint8_t link_zeroed_start[], link_zeroed_end[];

static volatile uint64_t milliseconds;
static uint32_t cycle_ns_q16;

static void count_millisecond(void) {
    milliseconds++;
}

void fuze_processor_start(uint32_t clock_hz, uint32_t uart_interrupt) {
    cycle_ns_q16 = (uint32_t)(((uint64_t)1000 * MILLISECOND_NS << 16) / clock_hz);
    SYST_RVR = clock_hz / 1000 - 1;
    SYST_CVR = 0;
    SYST_CSR = SYSTICK_ON_PROCESSOR_CLOCK;
    NVIC_ISER(uart_interrupt / 32) = 1u << uart_interrupt % 32;
}

uint64_t fuze_processor_now_ns(void *unused) {
    static uint64_t latest;
    uint64_t whole;
    uint32_t left;
    (void)unused;
    do {
        whole = milliseconds;
        left = SYST_CVR;
    } while (whole != milliseconds);
    /* The interrupt comes as the counter reaches 0, one cycle before it reloads. */
    uint32_t cycles = left ? SYST_RVR + 1 - left : 0;
    uint64_t now = whole * MILLISECOND_NS + ((uint64_t)cycles * cycle_ns_q16 >> 16);
    /* The counter may have wrapped with its interrupt still to be taken. */
    return latest = now > latest ? now : latest;
}

void fuze_processor_restart(void) {
    __asm__ volatile("dsb" ::: "memory");
    AIRCR = REQUEST_RESET;
    for (;;)
        continue;
}

_Noreturn void fuze_processor_reset(void);

/* Any fault restarts the firmware, which begins by giving the motors the safe action. */
__extension__ static const struct {
    uint8_t *stack;
    void (*reset)(void), (*faults[13])(void), (*timer)(void), (*interrupts[MOST_INTERRUPTS])(void);
} vectors __attribute__((section(".vectors"), used)) = {
    link_stack_top,
    fuze_processor_reset,
    {[0 ... 12] = fuze_processor_restart},
    count_millisecond,
    {[0 ... MOST_INTERRUPTS - 1] = fuze_firmware_interrupt},
};

void fuze_processor_reset(void) {
    VTOR = (uintptr_t)&vectors; /* a boot loader may have left its own table in charge */
#ifdef __ARM_FP
    CPACR |= 0xF << 20; /* built for a floating-point unit, any code may use its registers */
    __asm__ volatile("dsb\nisb" ::: "memory");
#endif
    memcpy(link_data_start, link_data_in_flash,
           (uintptr_t)link_data_end - (uintptr_t)link_data_start);
    memset(link_zeroed_start, 0, (uintptr_t)link_zeroed_end - (uintptr_t)link_zeroed_start);
    fuze_firmware_run();
}
