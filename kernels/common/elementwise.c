/* The loops that carry the formulas of the elementwise operators over a tile. */
#include "bit_lanes.h"
#include "exported.h"
#include "formulas.h"
#include "reader.h"

/* A loop gets one of these, as a constant, and NULL for the others. */
typedef struct formula {
    vec (*unary)(vec x);
    vec (*slope)(vec x);
    vec (*binary)(vec a, vec b);
    slopes (*slopes)(vec a, vec b, bool needs_b);
    mask (*holds)(vec a, vec b);
} formula;

/* From this length on, a line is worth a first partial vector that aligns the stores. */
enum { LONG_LINE = 32 * LANES };

typedef struct writer {
    real *at; /* NULL if the output is absent */
    writing how;
} writer;

INLINE void write_on(writer *w, int64_t count, vec v) {
    if (w->how == OVERWRITE)
        vec_store_upto(w->at, count, v);
    else if (w->how == ADD_TO)
        vec_store_upto(w->at, count, v + vec_load_upto(w->at, count, vec_zero()));
    else if (count == LANES)
        vec_stream(w->at, v);
    else
        vec_store_first(w->at, (int)count, v);
    w->at += count;
}

typedef struct line {
    reader a, b, upstream;
    writer out[2];
} line;

INLINE vec chained(vec upstream, vec slope) {
    return vec_keep(mask_and(vec_nonzero(upstream), vec_nonzero(slope)), upstream * slope);
}

INLINE void advance(formula f, line *l, int64_t count) {
    const vec a = read_on(&l->a, count);
    if (f.unary) {
        write_on(l->out, count, f.unary(a));
    } else if (f.binary) {
        write_on(l->out, count, f.binary(a, read_on(&l->b, count)));
    } else if (f.holds) {
        write_on(l->out, count, vec_keep(f.holds(a, read_on(&l->b, count)), vec_splat(1)));
    } else if (f.slope) {
        const vec slope = f.slope(a);
        write_on(l->out, count, chained(read_on(&l->upstream, count), slope));
    } else {
        const slopes s = f.slopes(a, read_on(&l->b, count), l->out[1].at != NULL);
        const vec upstream = read_on(&l->upstream, count);
        if (l->out[0].at)
            write_on(&l->out[0], count, chained(upstream, s.a));
        if (l->out[1].at)
            write_on(&l->out[1], count, chained(upstream, s.b));
    }
}

INLINE int64_t until_aligned(const void *address) {
    return (int64_t)(-(uintptr_t)address % sizeof(vec) / sizeof(real));
}

/* Only a long line whose vectors are going to be aligned can be streamed. */
INLINE writer writer_of(const elementwise_tile *t, int which, int64_t number, int64_t head) {
    real *first =
        t->out[which].data ? (real *)t->out[which].data + number * t->out[which].line_stride : NULL;
    const bool stays =
        t->how[which] == STREAM && (t->length < LONG_LINE || until_aligned(first) != head);
    return (writer){first, stays ? OVERWRITE : t->how[which]};
}

INLINE void walk(formula f, const elementwise_tile *t) {
    const int64_t length = t->length;
    for (int64_t number = 0; number < t->lines; number++) {
        const plane guide = t->out[f.slopes && !t->out[0].data];
        const int64_t head =
            length < LONG_LINE ? 0 : until_aligned((real *)guide.data + number * guide.line_stride);
        vec repeated[3];
        line l = {reader_of(t->a, number, &repeated[0]), .out = {writer_of(t, 0, number, head)}};
        if (!f.unary && !f.slope)
            l.b = reader_of(t->b, number, &repeated[1]);
        if (f.slope || f.slopes)
            l.upstream = reader_of(t->upstream, number, &repeated[2]);
        if (f.slopes)
            l.out[1] = writer_of(t, 1, number, head);
        /* Twice: for the head, and for the rest. */
        for (int64_t done = 0, end = head; done < length; done = end, end = length) {
            int64_t left = end - done;
            for (; left >= LANES; left -= LANES)
                advance(f, &l, LANES);
            if (left > 0)
                advance(f, &l, left % LANES);
        }
    }
    if (t->how[0] == STREAM || t->how[1] == STREAM)
        end_streaming();
}

enum { TRUTHS = 4 * LANES };

INLINE void compare_on(formula f, reader *a, reader *b, int64_t count, uint8_t *to) {
    mask truths[4] = {0};
    UNROLL
    for (int64_t i = 0; i < 4; i++) {
        const int64_t width = least(count - i * LANES, LANES);
        if (width > 0)
            truths[i] = f.holds(read_on(a, width), read_on(b, width));
    }
    store_truths(to, truths);
}

INLINE void walk_to_bytes(formula f, const elementwise_tile *t) {
    for (int64_t number = 0; number < t->lines; number++) {
        vec repeated[2];
        reader a = reader_of(t->a, number, &repeated[0]), b = reader_of(t->b, number, &repeated[1]);
        uint8_t *to = (uint8_t *)t->out[0].data + number * t->out[0].line_stride, last[TRUTHS];
        const int64_t length = t->length, head = length < LONG_LINE ? 0 : until_aligned(a.at);
        for (int64_t done = 0, end = head; done < length; done = end, end = length) {
            for (; done + TRUTHS <= end; done += TRUTHS)
                compare_on(f, &a, &b, TRUTHS, to + done);
            if (done < end) {
                compare_on(f, &a, &b, end - done, last);
                memcpy(to + done, last, (size_t)(end - done));
            }
        }
    }
}

#define KERNEL(name, loop, ...)                                                                    \
    static void name(const elementwise_tile *t) { loop((formula){__VA_ARGS__}, t); }

#define STEPPED_KERNELS(name) KERNEL(name##_forward, walk, .unary = name##_value)
#define UNARY_KERNELS(name)                                                                        \
    STEPPED_KERNELS(name) KERNEL(name##_backward, walk, .slope = name##_slope)
#define BINARY_KERNELS(name)                                                                       \
    KERNEL(name##_forward, walk, .binary = name##_value)                                           \
    KERNEL(name##_backward, walk, .slopes = name##_slopes)
#define COMPARISON_KERNELS(name)                                                                   \
    KERNEL(name##_forward, walk, .holds = name##_holds)                                            \
    KERNEL(name##_to_bytes, walk_to_bytes, .holds = name##_holds)
#define KERNELS(constant, name, kind) kind##_KERNELS(name)
OPERATORS(KERNELS)

#define STEPPED_ENTRY(name) name##_forward
#define UNARY_ENTRY(name) name##_forward, name##_backward
#define BINARY_ENTRY UNARY_ENTRY
#define COMPARISON_ENTRY(name) name##_forward, .to_bytes = name##_to_bytes
#define ENTRY(constant, name, kind) [constant] = {kind##_ENTRY(name)},
const operator_kernels EXPORTED(operators)[] = {OPERATORS(ENTRY)};
