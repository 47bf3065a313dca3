#include "dispatch/isa.h"

#include "dispatch/cpu.h"

#include <pthread.h>
#include <string.h>

extern const kernels dio_kernels_generic_f32, dio_kernels_generic_f64;
extern const kernels dio_kernels_avx2_f32, dio_kernels_avx2_f64;
extern const kernels dio_kernels_avx512_f32, dio_kernels_avx512_f64;
extern const kernels dio_kernels_neon_f32, dio_kernels_neon_f64;

static const isa built[] = {
    {"generic", 0, &dio_kernels_generic_f32, &dio_kernels_generic_f64},
#if defined(__x86_64__)
    {"avx2", CPU_AVX2, &dio_kernels_avx2_f32, &dio_kernels_avx2_f64},
    {"avx512", CPU_AVX512, &dio_kernels_avx512_f32, &dio_kernels_avx512_f64},
#elif defined(__aarch64__)
    {"neon", CPU_NEON, &dio_kernels_neon_f32, &dio_kernels_neon_f64},
#endif
};

/* Read once: in a virtual machine, each cpuid is a trap to the hypervisor. */
static unsigned detected;
static void detect_features(void) { detected = dio_cpu_features(); }

static unsigned features(void) {
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, detect_features);
    return detected;
}

bool dio_has_separate_fmas(void) { return features() & CPU_AMD; }

const isa *dio_available_isa(int index) {
    int seen = 0;
    for (size_t i = 0; i < sizeof built / sizeof *built; i++) {
        if ((built[i].needs & ~features()) == 0 && seen++ == index)
            return &built[i];
    }
    return NULL;
}

const isa *dio_find_isa(const char *name) {
    const isa *found = NULL, *candidate;
    for (int i = 0; (candidate = dio_available_isa(i)); i++) {
        if (!name || strcmp(name, candidate->name) == 0)
            found = candidate;
    }
    return found;
}
