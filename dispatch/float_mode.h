/* The floating-point mode that kernels run in: round to nearest, no traps, and subnormals either
 * exact or flushed to zero. Flushing spares Intel cores an assist of over 100 cycles for each tiny
 * weight. Every thread enters the mode for its share of a call and leaves it again, so results do
 * not depend on the host's mode, and the host never sees ours.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#if defined(__x86_64__)
/* In MXCSR: the sticky exception flags; all traps masked; and that with FTZ and DAZ set. */
enum { MODE_FLAGS = 0x3f, MODE_EXACT = 0x1f80, MODE_FLUSHED = MODE_EXACT | 0x8040 };

static inline uint64_t read_float_mode(void) {
    uint32_t mxcsr;
    __asm__ volatile("stmxcsr %0" : "=m"(mxcsr));
    return mxcsr;
}

static inline void write_float_mode(uint64_t mode) {
    const uint32_t mxcsr = (uint32_t)mode;
    __asm__ volatile("ldmxcsr %0" : : "m"(mxcsr) : "memory");
}

#elif defined(__aarch64__)
/* Bit 24 of FPCR is FZ. The exception flags are in another register. */
enum { MODE_FLAGS = 0, MODE_EXACT = 0, MODE_FLUSHED = 1 << 24 };

static inline uint64_t read_float_mode(void) {
    uint64_t fpcr;
    __asm__ volatile("mrs %0, fpcr" : "=r"(fpcr));
    return fpcr;
}

static inline void write_float_mode(uint64_t mode) {
    __asm__ volatile("msr fpcr, %0" : : "r"(mode) : "memory");
}

#else /* other architectures run in the caller's mode */
enum { MODE_FLAGS = 0, MODE_EXACT = 0, MODE_FLUSHED = 0 };
static inline uint64_t read_float_mode(void) { return 0; }
static inline void write_float_mode(uint64_t mode) { (void)mode; }
#endif

typedef struct float_mode {
    uint64_t host, ours;
} float_mode;

static inline float_mode enter_float_mode(bool flush) {
    const uint64_t host = read_float_mode();
    const float_mode mode = {host, (host & MODE_FLAGS) | (flush ? MODE_FLUSHED : MODE_EXACT)};
    if (mode.ours != mode.host)
        write_float_mode(mode.ours);
    return mode;
}

static inline void leave_float_mode(float_mode mode) {
    if (mode.ours != mode.host)
        write_float_mode(mode.host);
}
