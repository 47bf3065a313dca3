/* The context from inside: starting a call, refusing its arguments, and scratch memory. */
#pragma once

#include "dispatch/isa.h"

#include <dioid/dioid.h>

enum { MESSAGE_SIZE = 400, CACHE_LINE = 64 };

struct dioid_context {
    const isa *isa;  /* NULL while a bad DIOID_ISA is in force */
    int32_t threads; /* 0 follows OpenMP; -1 while a bad DIOID_NUM_THREADS is in force */
    bool initialised;
    const char *function; /* the name of the current call, for messages */
    char *scratch, *held;
    size_t scratch_size, held_size;
    int64_t scratch_limit;
    bool has_grown; /* the scratch has grown since dio_trim_scratch() last ran */
    char bad_isa[32], bad_threads[32];
    char message[MESSAGE_SIZE];
};

/* Returns from the calling function if `call` fails. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        const dioid_status status_ = (call);                                                       \
        if (__builtin_expect(status_ != DIOID_OK, 0))                                              \
            return status_;                                                                        \
    } while (0)

/* Sets the context's error message from a printf format, and evaluates to `status`. */
#define REFUSE(ctx, status, ...) (dio_set_message(ctx, __VA_ARGS__), (dioid_status)(status))

__attribute__((cold, format(printf, 2, 3))) void dio_set_message(dioid_context *ctx,
                                                                 const char *format, ...);

/* Returns `ctx`, or the thread's default context for NULL, with `function` noted for messages. */
dioid_context *dio_enter(dioid_context *ctx, const char *function);

/* dio_enter() for an operation. It also refuses bad settings, and `flags` outside `allowed`. */
dioid_status dio_begin(dioid_context **ctx, const char *function, uint32_t flags, uint32_t allowed);

/* Frees the scratch if it is past the context's limit. */
void dio_trim_scratch(dioid_context *ctx);

static inline void end_call(dioid_context *const *ctx) {
    if (__builtin_expect((*ctx)->has_grown, 0))
        dio_trim_scratch(*ctx);
}

/* The first statement of an operation: dio_begin(), and end_call() however the function returns. */
#define BEGIN_CALL(ctx, function, flags, allowed)                                                  \
    const dioid_status begun_ = dio_begin(&(ctx), function, flags, allowed);                       \
    __attribute__((cleanup(end_call), unused)) dioid_context *const caller_ = (ctx);               \
    TRY(begun_)

/* Makes ctx->scratch at least `parts` * `bytes` long, and aligned to a cache line. The old
 * contents may be lost. */
dioid_status dio_reserve(dioid_context *ctx, size_t parts, size_t bytes);

/* As dio_reserve(), for ctx->held. That second buffer carries a result from one stage of a call
 * to the next, while each stage reserves its own scratch. */
dioid_status dio_hold(dioid_context *ctx, size_t parts, size_t bytes);

static inline const kernels *kernels_for(const dioid_context *ctx, int32_t dtype) {
    return dtype == DIOID_F32 ? ctx->isa->f32 : ctx->isa->f64;
}

/* The tables whose movement kernels take elements of `size` bytes. */
static inline const kernels *kernels_for_size(const dioid_context *ctx, int size) {
    return size <= 4 ? ctx->isa->f32 : ctx->isa->f64;
}
