/* The loops that run the elementwise operators over a tile. math/formulas.h has the formulas, and
 * the macros at the end compile a loop for each. */
#include "exported.h"
#include "math/formulas.h"
#include "preconditions.h"
#include "simd/bit_lanes.h"
#include "simd/reader.h"

/* Each loop is compiled with one of these functions as a constant, and NULL for the others. */
typedef struct formula {
    vec (*unary)(vec x);
    vec (*slope)(vec x);
    vec (*binary)(vec a, vec b);
    slopes (*slopes)(vec a, vec b, bool needs_b);
    mask (*holds)(vec a, vec b);
    bool is_cheap;
} formula;

/* A batch's vectors are all loaded before any is stored. That lets the compiler interleave their
 * formulas, and spares most loads a wait for a store whose address has the same low bits. */
enum { BATCH = 4, SPAN = BATCH * LANES };

/* From this length on, it pays to begin a line with a partial vector that aligns the stores. */
enum { LONG_LINE = 32 * LANES };

typedef struct writer {
    real *at; /* NULL if the output is absent */
    writing how;
} writer;

/* Writes the next `vectors` of `v`. `width` is LANES unless there is only one vector. */
INLINE void write_on(writer *w, int vectors, int64_t width, vec *v) {
    if (UNLIKELY(w->how == STREAM) && width == LANES) {
        UNROLL
        for (int64_t i = 0; i < vectors; i++)
            vec_stream(w->at + i * LANES, v[i]);
    } else {
        UNROLL
        for (int64_t i = 0; i < vectors; i++)
            v[i] = UNLIKELY(w->how == ADD_TO)
                       ? v[i] + vec_load_upto(w->at + i * LANES, width, vec_zero())
                       : v[i];
        UNROLL
        for (int64_t i = 0; i < vectors; i++) {
            vec_store_upto(w->at + i * LANES, width, v[i]);
            if (CACHE_LINE_VECTORS == 1) /* an eighth faster on Ice Lake, for data in L2 */
                prefetch((uintptr_t)(w->at + i * LANES) + 512);
        }
    }
    w->at += vectors * width;
}

typedef struct line {
    reader a, b, upstream;
    writer out[2];
    int64_t head; /* the elements before the first aligned store, in a long line */
} line;

/* The chain rule, upstream * slope, where 0 times anything is 0. */
INLINE vec chained(vec upstream, vec slope) {
    return vec_keep(mask_and(vec_nonzero(upstream), vec_nonzero(slope)), upstream * slope);
}

/* Tests a whole batch for pow's usual case. A branch for each vector would keep the compiler from
 * interleaving their long dependency chains. */
INLINE bool has_plain_powers(int vectors, const vec *a, const vec *b) {
    mask plain = is_plain_power(a[0], b[0]);
    UNROLL
    for (int i = 1; i < vectors; i++)
        plain = mask_and(plain, is_plain_power(a[i], b[i]));
    return mask_all(plain);
}

INLINE bool has_ordinary_exps(int vectors, const vec *x) {
    ivec largest = (ivec)vec_abs(x[0]); /* as an integer, a NaN is larger than any number */
    UNROLL
    for (int i = 1; i < vectors; i++)
        largest = ivec_max(largest, (ivec)vec_abs(x[i]));
    return !mask_any(ivec_gt(largest, (ivec)vec_splat(ORDINARY_EXP_REACH)));
}

INLINE void advance(formula f, line *l, int vectors, int64_t width) {
    vec a[BATCH], b[BATCH], outputs[2][BATCH];
    UNROLL
    for (int i = 0; i < vectors; i++) {
        a[i] = read_on(&l->a, width);
        b[i] = f.unary || f.slope ? a[i] : read_on(&l->b, width);
    }
    if (vectors > 1 && (f.binary == pow_value ? has_plain_powers(vectors, a, b)
                                              : f.unary == exp_value && !SCALES_FAR &&
                                                    has_ordinary_exps(vectors, a))) {
        UNROLL
        for (int i = 0; i < vectors; i++)
            outputs[0][i] = f.binary ? plain_power(a[i], b[i]) : exp_of_ordinary(a[i]);
        write_on(l->out, vectors, width, outputs[0]);
        return;
    }
    UNROLL
    for (int i = 0; i < vectors; i++) {
        if (f.slopes) {
            const slopes s = f.slopes(a[i], b[i], l->out[1].at != NULL);
            const vec upstream = read_on(&l->upstream, width);
            outputs[0][i] = chained(upstream, s.a);
            outputs[1][i] = chained(upstream, s.b);
        } else if (f.slope) {
            const vec slope = f.slope(a[i]);
            outputs[0][i] = chained(read_on(&l->upstream, width), slope);
        } else {
            outputs[0][i] = f.unary    ? f.unary(a[i])
                            : f.binary ? f.binary(a[i], b[i])
                                       : vec_keep(f.holds(a[i], b[i]), vec_splat(1));
        }
    }
    if (!f.slopes || l->out[0].at)
        write_on(&l->out[0], vectors, width, outputs[0]);
    if (f.slopes && l->out[1].at)
        write_on(&l->out[1], vectors, width, outputs[1]);
}

INLINE int64_t until_aligned(const void *address) {
    return (int64_t)(-(uintptr_t)address % sizeof(vec) / sizeof(real));
}

/* The writer of output `which` in line `number`. Streaming needs aligned stores, so it is only for
 * a long line that is aligned like `aligned`. */
INLINE writer writer_of(const elementwise_tile *t, int which, int64_t number, const real *aligned) {
    const plane out = t->out[which];
    real *first = out.data ? (real *)out.data + number * out.line_stride : NULL;
    const bool stays = UNLIKELY(t->how[which] == STREAM) &&
                       (t->length < LONG_LINE || until_aligned(first) != until_aligned(aligned));
    return (writer){first, stays ? OVERWRITE : t->how[which]};
}

/* Which operands a formula has, besides `a` and out[0]. */
enum { READS_B = 1, READS_UPSTREAM = 2, WRITES_BOTH = 4 };

INLINE unsigned operands_of(formula f) {
    return f.slopes  ? READS_B | READS_UPSTREAM | WRITES_BOTH
           : f.slope ? READS_UPSTREAM
           : f.unary ? 0
                     : READS_B;
}

/* `repeated` has room for the three readers. */
INLINE line line_of(unsigned operands, const elementwise_tile *t, int64_t number, vec *repeated) {
    const plane guide = operands & WRITES_BOTH && !t->out[0].data ? t->out[1] : t->out[0];
    ASSUME(guide.data);
    const real *aligned = (const real *)guide.data + number * guide.line_stride;
    line l = {reader_of(t->a, number, &repeated[0]), .out = {writer_of(t, 0, number, aligned)},
              .head = t->length < LONG_LINE ? 0 : until_aligned(aligned)};
    if (operands & READS_B)
        l.b = reader_of(t->b, number, &repeated[1]);
    if (operands & READS_UPSTREAM)
        l.upstream = reader_of(t->upstream, number, &repeated[2]);
    if (operands & WRITES_BOTH)
        l.out[1] = writer_of(t, 1, number, aligned);
    return l;
}

/* line_of() as a call, for costly formulas and the generic ISA. Inlined, it is up to half of a
 * kernel's code. */
static __attribute__((noinline)) void find_line(unsigned operands, const elementwise_tile *t,
                                                int64_t number, vec *repeated, line *found) {
    *found = line_of(operands, t, number, repeated);
}

/* For lines of a few vectors, such as a matrix plus a column, where a partial vector would take as
 * long as the rest. The last vector overlaps the others instead. It is computed before any is
 * stored, as the output may be an input. */
INLINE void walk_short_lines(formula f, const elementwise_tile *t) {
    const int64_t last = t->length - LANES;
    for (int64_t number = 0; number < t->lines; number++) {
        vec repeated[2];
        reader a = reader_of(t->a, number, &repeated[0]), b = reader_of(t->b, number, &repeated[1]);
        real *out = (real *)t->out[0].data + number * t->out[0].line_stride;
        const vec end = f.binary(vec_load(a.at + last * a.step), vec_load(b.at + last * b.step));
        for (int64_t i = 0; i < last; i += LANES)
            vec_store(out + i, f.binary(read_on(&a, LANES), read_on(&b, LANES)));
        vec_store(out + last, end);
    }
}

INLINE void walk(formula f, const elementwise_tile *given) {
    const elementwise_tile own = *given, *t = &own; /* a local copy, which no store can alias */
    if (f.binary && f.is_cheap && t->how[0] == OVERWRITE && t->length >= LANES &&
        t->length < LONG_LINE) {
        walk_short_lines(f, t);
        return;
    }
    for (int64_t number = 0; number < t->lines; number++) {
        vec repeated[3];
        line found;
        const bool is_inlined = !FAVOURS_SIZE && f.is_cheap;
        if (!is_inlined)
            find_line(operands_of(f), given, number, repeated, &found);
        line l = is_inlined ? line_of(operands_of(f), t, number, repeated) : found;
        /* The partial vector at the head takes the path of the tail, so that the formula is not
         * compiled a third time. */
        int64_t left = t->length, head = l.head;
        for (;;) {
            for (; (!FAVOURS_SIZE || f.is_cheap) && head == 0 && left >= SPAN; left -= SPAN)
                advance(f, &l, BATCH, LANES);
            if (left == 0)
                break;
            const int64_t width = head ? head : least(left, LANES);
            advance(f, &l, 1, width);
            left -= width;
            head = 0;
        }
    }
    if (t->how[0] == STREAM || t->how[1] == STREAM)
        end_streaming();
}

INLINE void compare_on(formula f, bool is_far, reader *a, reader *b, int64_t count, uint8_t *to) {
    mask truths[BATCH] = {0};
    UNROLL
    for (int64_t i = 0; i < BATCH; i++) {
        const int64_t width = least(count - i * LANES, LANES);
        /* Without these, Zen 4 reads memory a tenth slower. */
        if (CACHE_LINE_VECTORS == 1 && is_far) {
            prefetch((uintptr_t)a->at + 128);
            prefetch((uintptr_t)b->at + 128);
        }
        if (width > 0)
            truths[i] = f.holds(read_on(a, width), read_on(b, width));
    }
    store_truths(to, truths);
}

INLINE void walk_to_bytes(formula f, const elementwise_tile *t) {
    assert(t->out[0].data && t->how[0] != ADD_TO);
    const bool is_far = t->how[0] == STREAM; /* the operands are too large for the caches */
    for (int64_t number = 0; number < t->lines; number++) {
        vec repeated[2];
        reader a = reader_of(t->a, number, &repeated[0]), b = reader_of(t->b, number, &repeated[1]);
        uint8_t *to = (uint8_t *)t->out[0].data + number * t->out[0].line_stride, last[SPAN];
        const int64_t length = t->length, head = length < LONG_LINE ? 0 : until_aligned(a.at);
        for (int64_t done = 0, end = head; done < length; done = end, end = length) {
            for (; done + SPAN <= end; done += SPAN)
                compare_on(f, is_far, &a, &b, SPAN, to + done);
            if (done < end) {
                compare_on(f, false, &a, &b, end - done, last);
                memcpy(to + done, last, (size_t)(end - done));
            }
        }
    }
}

#define KERNEL(name, loop, ...)                                                                    \
    static void name(const elementwise_tile *t) {                                                  \
        assert(has_elementwise_steps(t));                                                          \
        loop((formula){__VA_ARGS__}, t);                                                           \
    }

#define STEPPED_KERNELS(name, cost)                                                                \
    KERNEL(name##_forward, walk, .unary = name##_value, .is_cheap = (cost) != COSTLY)
#define UNARY_KERNELS(name, cost)                                                                  \
    STEPPED_KERNELS(name, cost)                                                                    \
    KERNEL(name##_backward, walk, .slope = name##_slope, .is_cheap = (cost) != COSTLY)
#define BINARY_KERNELS(name, cost)                                                                 \
    KERNEL(name##_forward, walk, .binary = name##_value, .is_cheap = (cost) != COSTLY)             \
    KERNEL(name##_backward, walk, .slopes = name##_slopes, .is_cheap = (cost) != COSTLY)
#define COMPARISON_KERNELS(name, cost)                                                             \
    KERNEL(name##_forward, walk, .holds = name##_holds, .is_cheap = true)                          \
    KERNEL(name##_to_bytes, walk_to_bytes, .holds = name##_holds)
#define KERNELS(constant, name, kind, cost) kind##_KERNELS(name, cost)
OPERATORS(KERNELS)

#define STEPPED_ENTRY(name) name##_forward
#define UNARY_ENTRY(name) name##_forward, name##_backward
#define BINARY_ENTRY UNARY_ENTRY
#define COMPARISON_ENTRY(name) name##_forward, .to_bytes = name##_to_bytes
#define ENTRY(constant, name, kind, cost) [constant] = {cost, kind##_ENTRY(name)},
const operator_kernels EXPORTED(operators)[] = {OPERATORS(ENTRY)};
