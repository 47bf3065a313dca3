/* The driver of this family. It hands whole lines of logits to threads, one call for each line.
 *
 * A line takes several passes, each of which needs the result of the one before, and each line has
 * settings of its own. So this is no fold: a line stays on one thread, and in that core's cache. A
 * line that the kernels cannot read in place is packed, once if it fits in a *window*.
 */
#pragma once

#include "kernels/tokens.h"
#include "loop/loop_nest.h"

/* The most positions of a line that are in scratch at once. It holds the largest vocabularies. */
enum { LINE_WINDOW = 1 << 18 };

typedef struct token_line token_line;

/* A caller makes this the first member of its own struct, so that `run` can cast back to that. */
typedef struct line_job {
    void (*run)(token_line *line);
    const kernels *kernels;
    const half_kernels *halves;
    const operand *logits, *gradient, *numbers; /* the last two may be NULL */
    int64_t length;
    int64_t spare_bytes; /* of token_line.spare */
    bool flush, accumulate;
    loop_nest loops;
    /* Set by dio_run_lines(): */
    char *scratch;
    int64_t pitch, packed_bytes, staged_bytes, worker_bytes;
} line_job;

struct token_line {
    const line_job *job;
    int64_t length;
    const char *in_place; /* the scores, or NULL if they have to be packed */
    uintptr_t next;       /* the address of the next line, or 0 if it is not worth prefetching */
    tile_origin at;
    int64_t member;        /* the line's place in its tile */
    int64_t window;        /* the first position in `packed`, or -1 */
    char *packed, *staged; /* scratch for the tile's scores, and for its gradients */
    char *spare;           /* scratch for the caller */
};

void dio_lines_begin(line_job *j, const dioid_context *ctx, void (*run)(token_line *line),
                     const argument *logits, int axis);

/* Adds a tensor with one element for each line. Returns NULL if it is absent. */
static inline const operand *add_per_line(line_job *j, const argument *a) {
    return dio_loops_add(&j->loops, a, NO_AXIS, NO_AXIS);
}

/* Lets line_number() count the lines, which have this `shape`, in row-major order. */
void dio_number_lines(line_job *j, const extents *shape);

/* There must be at least one line. */
dioid_status dio_run_lines(dioid_context *ctx, line_job *j);

/* The offset in `o` of the line's element at `position`, which is 0 if `o` has one for each line.
 */
static inline int64_t line_offset(const token_line *l, const operand *o, int64_t position) {
    const loop_nest *nest = &l->job->loops;
    int64_t offset = l->member * o->strides[nest->tile_axis] + position * o->step;
    for (int i = 0; i < nest->rank; i++)
        offset += l->at.index[i] * o->strides[i];
    return offset;
}

static inline int64_t line_number(const token_line *l) {
    return line_offset(l, l->job->numbers, 0);
}

static inline int64_t line_integer(const token_line *l, const operand *o, int64_t position) {
    return load_index(o->data, is_wide(o), line_offset(l, o, position));
}

static inline void set_line_integer(const token_line *l, const operand *o, int64_t position,
                                    int64_t value) {
    store_index(o->data, is_wide(o), line_offset(l, o, position), value);
}

double dio_stored_float(const half_kernels *halves, int32_t dtype, const void *address);

/* An element of a float operand of any type. An absent operand holds `absent`, and is not set. */
double dio_line_float(const token_line *l, const operand *o, int64_t position, double absent);
void dio_set_line_float(const token_line *l, const operand *o, int64_t position, double value);

/* Elements of an array of the kernels' reals. */
static inline double real_in(const line_job *j, const void *reals, int64_t i) {
    return j->kernels->real_size == sizeof(float) ? ((const float *)reals)[i]
                                                  : ((const double *)reals)[i];
}

static inline void set_real_in(const line_job *j, void *reals, int64_t i, double value) {
    if (j->kernels->real_size == sizeof(float))
        ((float *)reals)[i] = (float)value;
    else
        ((double *)reals)[i] = value;
}

/* The line's scores as reals, from `position` to the end of its window. */
const void *dio_line_scores(token_line *l, int64_t position);

/* Up to `most` scores from `position` on, which must lie in one window. */
token_block dio_line_block(token_line *l, int64_t position, int64_t most, double peak,
                           double scale);

/* A job with a gradient opens and closes each window of each line, in order. In between, it writes
 * reals to the address that it was given. That holds the old gradient if the job accumulates. */
void *dio_open_gradient(const token_line *l, int64_t start);
void dio_close_gradient(const token_line *l, int64_t start);

/* A line's first maximum. The peak is NaN if any score is, and -inf for an empty line. The position
 * is -1 if the peak is either. */
typedef struct line_top {
    double peak;
    int64_t position;
} line_top;

/* The top of the line up to the end of the block at `start`, given that before the block. */
line_top dio_top_after_block(token_line *l, int64_t start, line_top before);
line_top dio_line_top(token_line *l);

/* score - peak, where inf - inf is 0: scores of +inf share the weight. */
static inline double below_peak(double score, double peak) {
    return score == peak ? 0 : score - peak;
}
