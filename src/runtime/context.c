#include "runtime/context.h"

#include "runtime/sizes.h"
#include "runtime/threads.h"

#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

/* Without a limit, one huge call would leave its scratch resident for good. The default holds
 * what ordinary calls need, with a matrix product's share for each thread. */
enum { DEFAULT_LIMIT = -1, KEPT_BYTES = 32 << 20, KEPT_BYTES_PER_THREAD = 8 << 20 };

/* Settings */

static void read_environment(dioid_context *ctx) {
    const char *name = getenv("DIOID_ISA"), *threads = getenv("DIOID_NUM_THREADS");
    ctx->isa = dio_find_isa(name && *name ? name : NULL);
    if (!ctx->isa)
        (void)snprintf(ctx->bad_isa, sizeof ctx->bad_isa, "%s", name);
    if (threads && *threads) {
        char *end;
        const long count = strtol(threads, &end, 10);
        ctx->threads = *end || count < 0 || count > DIOID_MAX_THREADS ? -1 : (int32_t)count;
        (void)snprintf(ctx->bad_threads, sizeof ctx->bad_threads, "%s", threads);
    }
    ctx->scratch_limit = DEFAULT_LIMIT;
    ctx->initialised = true;
}

static dioid_status refuse_isa(dioid_context *ctx, const char *source, const char *name) {
    char list[64];
    int used = 0;
    for (int i = 0; dio_available_isa(i); i++)
        used += snprintf(list + used, sizeof list - (size_t)used, "%s%s", i ? ", " : "",
                         dio_available_isa(i)->name);
    return REFUSE(ctx, DIOID_ERROR_ISA, "%s \"%.31s\" is not available here; choose from %s",
                  source, name, list);
}

static dioid_status check_settings(const dioid_context *checked, dioid_context *reporter) {
    if (!checked->isa)
        return refuse_isa(reporter, "DIOID_ISA", checked->bad_isa);
    if (checked->threads < 0)
        return REFUSE(reporter, DIOID_ERROR_ARGUMENT,
                      "DIOID_NUM_THREADS is \"%s\", not a number from 0 to %d",
                      checked->bad_threads, DIOID_MAX_THREADS);
    return DIOID_OK;
}

/* The default contexts */

static pthread_key_t thread_exit;
static bool have_thread_exit;

static void release_at_exit(void *ctx) { dioid_release_scratch(ctx); }
static void create_key(void) {
    have_thread_exit = !pthread_key_create(&thread_exit, release_at_exit);
}

static dioid_context *default_context(void) {
    static _Thread_local dioid_context own;
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    dioid_context *ctx = &own;
    if (!ctx->initialised) {
        read_environment(ctx);
        pthread_once(&once, create_key);
        if (have_thread_exit)
            pthread_setspecific(thread_exit, ctx);
    }
    return ctx;
}

static const dioid_context *resolved(const dioid_context *ctx) {
    return ctx ? ctx : default_context();
}

/* For the rest of the library */

void dio_set_message(dioid_context *ctx, const char *format, ...) {
    const int used = snprintf(ctx->message, MESSAGE_SIZE, "%s: ", ctx->function);
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(ctx->message + used, MESSAGE_SIZE - (size_t)used, format, arguments);
    va_end(arguments);
}

dioid_context *dio_enter(dioid_context *ctx, const char *function) {
    ctx = ctx ? ctx : default_context();
    ctx->function = function;
    return ctx;
}

dioid_status dio_begin(dioid_context **ctx, const char *function, uint32_t flags,
                       uint32_t allowed) {
    *ctx = dio_enter(*ctx, function);
    if (flags & ~allowed)
        return REFUSE(*ctx, DIOID_ERROR_ARGUMENT, "flags has the bits 0x%x, which it does not take",
                      flags & ~allowed);
    return check_settings(*ctx, *ctx);
}

static dioid_status grow(dioid_context *ctx, char **memory, size_t *size, size_t parts,
                         size_t bytes) {
    size_t total;
    const bool overflows = __builtin_mul_overflow(parts, bytes, &total) || total > PTRDIFF_MAX / 2;
    if (!overflows && total <= *size)
        return DIOID_OK;
    ctx->has_grown = true;
    free(*memory);
    *memory =
        overflows ? NULL : aligned_alloc(CACHE_LINE, (size_t)round_up((int64_t)total, CACHE_LINE));
    *size = *memory ? total : 0;
    if (!*memory)
        return REFUSE(ctx, DIOID_ERROR_MEMORY, "cannot allocate %zu x %zu bytes of scratch", parts,
                      bytes);
    return DIOID_OK;
}

dioid_status dio_reserve(dioid_context *ctx, size_t parts, size_t bytes) {
    return grow(ctx, &ctx->scratch, &ctx->scratch_size, parts, bytes);
}

dioid_status dio_hold(dioid_context *ctx, size_t parts, size_t bytes) {
    return grow(ctx, &ctx->held, &ctx->held_size, parts, bytes);
}

void dio_trim_scratch(dioid_context *ctx) {
    const int64_t bytes = dioid_scratch_bytes(ctx);
    if (ctx->scratch_limit == DEFAULT_LIMIT
            ? bytes > KEPT_BYTES &&
                  bytes > KEPT_BYTES + (int64_t)KEPT_BYTES_PER_THREAD * dioid_num_threads(ctx)
            : bytes > ctx->scratch_limit)
        dioid_release_scratch(ctx);
    ctx->has_grown = false;
}

/* Public */

dioid_status dioid_context_create(dioid_context **created) {
    dioid_context *reporter = dio_enter(NULL, __func__), fresh = {0};
    if (!created)
        return REFUSE(reporter, DIOID_ERROR_ARGUMENT, "created is NULL");
    read_environment(&fresh);
    TRY(check_settings(&fresh, reporter));
    dioid_context *ctx = malloc(sizeof *ctx);
    if (!ctx)
        return REFUSE(reporter, DIOID_ERROR_MEMORY, "cannot allocate a context");
    *ctx = fresh;
    *created = ctx;
    return DIOID_OK;
}

void dioid_context_destroy(dioid_context *ctx) {
    if (ctx)
        dioid_release_scratch(ctx);
    free(ctx);
}

const char *dioid_last_error(const dioid_context *ctx) { return resolved(ctx)->message; }

const char *dioid_available_isa(int32_t index) {
    const isa *found = dio_available_isa(index);
    return found ? found->name : NULL;
}

const char *dioid_isa_name(const dioid_context *ctx) {
    const isa *chosen = resolved(ctx)->isa;
    return chosen ? chosen->name : "none";
}

dioid_status dioid_set_isa(dioid_context *ctx, const char *name) {
    ctx = dio_enter(ctx, __func__);
    const isa *found = dio_find_isa(name);
    if (!found)
        return refuse_isa(ctx, "the ISA", name);
    ctx->isa = found;
    return DIOID_OK;
}

int32_t dioid_num_threads(const dioid_context *ctx) {
    return dio_thread_limit(resolved(ctx)->threads);
}

dioid_status dioid_set_num_threads(dioid_context *ctx, int32_t threads) {
    ctx = dio_enter(ctx, __func__);
    if (threads < 0 || threads > DIOID_MAX_THREADS)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "threads is %d, not from 0 to %d", threads,
                      DIOID_MAX_THREADS);
    ctx->threads = threads;
    return DIOID_OK;
}

int64_t dioid_scratch_bytes(const dioid_context *ctx) {
    ctx = resolved(ctx);
    return (int64_t)(ctx->scratch_size + ctx->held_size);
}

dioid_status dioid_set_scratch_limit(dioid_context *ctx, int64_t bytes) {
    ctx = dio_enter(ctx, __func__);
    if (bytes < DEFAULT_LIMIT)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "bytes is %" PRId64 ", not -1 or more", bytes);
    ctx->scratch_limit = bytes;
    dio_trim_scratch(ctx);
    return DIOID_OK;
}

void dioid_release_scratch(dioid_context *ctx) {
    ctx = ctx ? ctx : default_context();
    free(ctx->scratch);
    free(ctx->held);
    ctx->scratch = ctx->held = NULL;
    ctx->scratch_size = ctx->held_size = 0;
}
