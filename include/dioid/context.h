/* A context holds the ISA, the thread limit, reusable scratch memory and the last error's message.
 *
 * One call at a time may use a context. Wherever a context is expected, NULL stands for the calling
 * thread's own default context, which is freed when the thread ends.
 *
 * A new context takes its settings from the environment variables DIOID_ISA and DIOID_NUM_THREADS.
 * If either holds a bad value, dioid_context_create() fails, and so do operations on a default
 * context until dioid_set_isa() or dioid_set_num_threads() replaces that value.
 */
#ifndef DIOID_CONTEXT_H
#define DIOID_CONTEXT_H

#include <dioid/base.h>

#define DIOID_MAX_THREADS 1024

#ifdef __cplusplus
extern "C" {
#endif

typedef struct dioid_context dioid_context;

/* On failure *created is unchanged, and the message is in dioid_last_error(NULL). */
DIOID_API dioid_status dioid_context_create(dioid_context **created);

/* Does nothing for NULL. */
DIOID_API void dioid_context_destroy(dioid_context *ctx);

/* The message of the context's latest refusal, or "". The next refusal overwrites it. */
DIOID_API const char *dioid_last_error(const dioid_context *ctx);

/* The ISAs that this CPU and this build can run, from "generic" at index 0 to the fastest. NULL
 * past the last one. */
DIOID_API const char *dioid_available_isa(int32_t index);

/* "generic", "avx2", "avx512" or "neon"; "none" while a bad DIOID_ISA is in force. */
DIOID_API const char *dioid_isa_name(const dioid_context *ctx);

/* Chooses an ISA by name, or the fastest for NULL. An ISA that is not available is refused, with a
 * message that lists the available ones. */
DIOID_API dioid_status dioid_set_isa(dioid_context *ctx, const char *name);

/* The most threads that a call made now, from this thread, would use. It is 1 inside an active
 * OpenMP region and in the child of a fork. */
DIOID_API int32_t dioid_num_threads(const dioid_context *ctx);

/* Sets the thread limit to 1 ... DIOID_MAX_THREADS. 0 follows OpenMP's setting at the time of each
 * call. Unless OMP_NUM_THREADS is set, the container's CPU quota caps OpenMP's setting, and so does
 * the affinity mask if the program has not changed that setting. */
DIOID_API dioid_status dioid_set_num_threads(dioid_context *ctx, int32_t threads);

/* The bytes of scratch that the context holds. It keeps what its largest call needed, so that a
 * repeated call allocates nothing, unless that exceeds the limit of dioid_set_scratch_limit(). */
DIOID_API int64_t dioid_scratch_bytes(const dioid_context *ctx);

/* A call that has needed more than `bytes` of scratch frees the scratch before it returns. -1
 * stands for the default, which is 32 MiB plus 8 MiB for each thread that the context may use. */
DIOID_API dioid_status dioid_set_scratch_limit(dioid_context *ctx, int64_t bytes);

/* Frees the scratch. The context stays usable. */
DIOID_API void dioid_release_scratch(dioid_context *ctx);

#ifdef __cplusplus
}
#endif
#endif
