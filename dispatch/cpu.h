/* What the CPU offers and the operating system has switched on. */
#pragma once

enum { CPU_AVX2 = 1 << 0, CPU_AVX512 = 1 << 1, CPU_NEON = 1 << 2, CPU_AMD = 1 << 3 };

unsigned dio_cpu_features(void);
