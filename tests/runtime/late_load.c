/* usage: late_load LIBRARY
 *
 * A host that uses OpenMP, forks, and only then loads the library, as a Python worker does.
 */
#include <dioid/dioid.h>

#include <dlfcn.h>
#include <math.h>
#include <stdio.h>
#include <sys/wait.h>
#include <unistd.h>

enum { LENGTH = 1 << 20 };

static int run_child(const char *path) {
    float zero = 0, result = 0;
    alarm(30);
    void *library = dlopen(path, RTLD_NOW);
    __typeof__(dioid_logsumexp) *logsumexp = NULL;
    *(void **)&logsumexp = library ? dlsym(library, "dioid_logsumexp") : NULL;
    return !logsumexp ||
           logsumexp(NULL, &(dioid_tensor){&zero, DIOID_F32, 1, {LENGTH}, {0}}, 0,
                     &(dioid_tensor){&result, DIOID_F32}, 0) ||
           !(fabsf(result - logf(LENGTH)) < 1e-5F);
}

int main(int argc, char **argv) {
    int threads = 0, status = -1;
#pragma omp parallel num_threads(2) reduction(+ : threads)
    threads++;
    if (argc == 2 && fork() == 0)
        _exit(run_child(argv[1]));
    wait(&status);
    printf("%d threads before the fork; the child's status is %d\n", threads, status);
    return status != 0;
}
