/* usage: beside_openblas LIBRARY LIBRARY
 *
 * A host that loads dioid and OpenBLAS in the given order, each for all to see. It has to keep its
 * BLAS, its floating-point mode and its OpenMP settings, and both products have to be right.
 */
#include "dispatch/float_mode.h"

#include <dioid/dioid.h>

#include <dlfcn.h>
#include <omp.h>
#include <stdio.h>
#include <string.h>

enum { SIDE = 600 }; /* large enough for BLIS on every ISA */

typedef void sgemm(const char *, const char *, const int *, const int *, const int *, const float *,
                   const float *, const int *, const float *, const int *, const float *, float *,
                   const int *);

static float a[SIDE * SIDE], ours[SIDE * SIDE], theirs[SIDE * SIDE];

static int fail(const char *what) {
    puts(what);
    return 1;
}

int main(int argc, char **argv) {
    omp_set_num_threads(3);
    const uint64_t mode = read_float_mode() | MODE_FLAGS;
    const int dynamic = omp_get_dynamic(), levels = omp_get_max_active_levels();
    for (int i = 1; i < argc; i++) {
        if (!dlopen(argv[i], RTLD_NOW | RTLD_GLOBAL))
            return fail(dlerror());
    }
    const char *const names[] = {"sgemm_", "dgemm_", "cblas_sgemm", "xerbla_", "lsame_"};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        Dl_info owner;
        if (!dladdr(dlsym(RTLD_DEFAULT, names[i]), &owner) ||
            !strstr(owner.dli_fname, "libopenblas"))
            return fail(names[i]);
    }

    sgemm *blas;
    __typeof__(dioid_gemm) *gemm;
    *(void **)&blas = dlsym(RTLD_DEFAULT, "sgemm_");
    *(void **)&gemm = dlsym(RTLD_DEFAULT, "dioid_gemm");
    for (int i = 0; i < SIDE * SIDE; i++)
        a[i] = (float)(i % 7 + i % 11); /* whole numbers, whose sums are exact */
    const dioid_tensor x = {a, DIOID_F32, 2, {SIDE, SIDE}, {SIDE, 1}};
    const dioid_tensor out = {ours, DIOID_F32, 2, {SIDE, SIDE}, {SIDE, 1}};
    if (!gemm || gemm(NULL, 1, &x, &x, 0, &out, 0) != DIOID_OK)
        return fail("dioid_gemm failed");
    const int n = SIDE;
    blas("N", "N", &n, &n, &n, &(float){1}, a, &n, a, &n, &(float){0}, theirs, &n);
    for (int i = 0; i < SIDE * SIDE; i++) {
        if (ours[i] != theirs[i] || ours[i] == 0)
            return fail("the products differ");
    }
    if ((read_float_mode() | MODE_FLAGS) != mode)
        return fail("the floating-point mode has changed");
    if (omp_get_max_threads() != 3 || omp_get_dynamic() != dynamic ||
        omp_get_max_active_levels() != levels)
        return fail("OpenMP's settings have changed");
    return 0;
}
