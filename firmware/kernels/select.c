/* Chooses the kernels for the processor that is running. */
#include "kernels/kernels.h"

#ifdef FUZE_HAS_AVX2
#include <cpuid.h>

/* The processor must have AVX2, and the system must save the wide registers. */
static bool runs_avx2(void) {
    unsigned a, b, c, d;
    if (!__get_cpuid(1, &a, &b, &c, &d) || !(c & bit_OSXSAVE) || !(c & bit_AVX))
        return false;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    return (a & 6) == 6 && __get_cpuid_count(7, 0, &a, &b, &c, &d) && (b & bit_AVX2);
}
#endif

#if defined(FUZE_HAS_NEON) && defined(__ARM_NEON)
static bool runs_neon(void) {
    return true;
}
#elif defined(FUZE_HAS_NEON)
#include <sys/auxv.h>

static bool runs_neon(void) {
    const unsigned long neon = 1 << 12; /* HWCAP_NEON in the kernel's asm/hwcap.h */
    return getauxval(AT_HWCAP) & neon;
}
#endif

void fuze_kernels_fastest(fuze_kernels_t *kernels) {
    fuze_kernels_portable(kernels);
#ifdef FUZE_HAS_AVX2
    if (runs_avx2()) {
        kernels->name = "avx2";
        fuze_kernels_avx2_vectors(kernels);
        fuze_kernels_avx2_planes(kernels);
        fuze_kernels_avx2_gate(kernels);
    }
#endif
#ifdef FUZE_HAS_NEON
    if (runs_neon()) {
        kernels->name = "neon";
        fuze_kernels_neon_vectors(kernels);
        fuze_kernels_neon_planes(kernels);
        fuze_kernels_neon_gate(kernels);
    }
#endif
#ifdef FUZE_HAS_DSP
    kernels->name = "dsp";
    fuze_kernels_dsp_vectors(kernels);
    fuze_kernels_dsp_planes(kernels);
    if (FUZE_GATE_KERNELS)
        fuze_kernels_dsp_gate(kernels);
#endif
}

fuze_gate_kernel_t fuze_gate_kernel(void) {
    fuze_kernels_t kernels;
    fuze_kernels_fastest(&kernels);
    return kernels.gate;
}
