/* Copying and adding rows. A loop over rows is compiled for each class of their length, so that a
 * short row costs two loads and two stores. */
#include "element_sizes.h"
#include "exported.h"
#include "simd.h"

/* From this many bytes on, libc's loops are worth a call: they can write without reading first. */
enum { LONG_ROW = 4096 };

/* The rows of a list, or evenly spaced ones. */
typedef struct rows {
    const row_list *list;
    char *to;
    const char *from;
    int64_t to_pitch, from_pitch; /* in bytes */
    int64_t count, length, to_step, from_step;
    real alpha;
} rows;

/* `unit` is a constant: the size of an element, or of a piece. */
typedef void row_mover(int unit, const rows *r, char *to, const char *from);

INLINE void each_row(int unit, row_mover *move, bool listed, rows r) {
    for (int64_t i = 0; i < r.count; i++)
        move(unit, &r, listed ? r.list->to[i] : r.to + i * r.to_pitch,
             listed ? r.list->from[i] : r.from + i * r.from_pitch);
}

/* In these three, the length is in bytes. The first takes from one to two units. */

INLINE void copy_ends(int unit, const rows *r, char *to, const char *from) {
    memcpy(to, from, (size_t)unit);
    memcpy(to + r->length - unit, from + r->length - unit, (size_t)unit);
}

INLINE void copy_vector(char *to, const char *from) {
    typedef char bytes __attribute__((vector_size(sizeof(vec)), aligned(1)));
    *(bytes *)to = *(const bytes *)from;
}

/* Between its two ends, the stores are aligned. */
INLINE void copy_vectors(int unit, const rows *r, char *to, const char *from) {
    const int64_t last = r->length - unit;
    copy_vector(to, from);
    UNROLL_BY(4)
    for (int64_t i = unit - (int64_t)((uintptr_t)to % sizeof(vec)); i < last; i += unit)
        copy_vector(to + i, from + i);
    copy_vector(to + last, from + last);
}

INLINE void copy_long(int unit, const rows *r, char *to, const char *from) {
    memcpy(to, from, (size_t)r->length);
}

INLINE void copy_strided(int unit, const rows *r, char *to, const char *from) {
    for (int64_t i = 0; i < r->length; i++)
        memcpy(to + i * r->to_step * unit, from + i * r->from_step * unit, (size_t)unit);
}

INLINE void repeat_value(int unit, const rows *r, char *to, const char *from) {
    const lane_int value = load_element(from, unit);
    if (value == 0 && r->length * unit >= LONG_ROW) {
        memset(to, 0, (size_t)(r->length * unit));
        return;
    }
    for (int64_t i = 0; i < r->length; i++)
        memcpy(to + i * unit, &value, (size_t)unit);
}

INLINE void add_strided(int unit, const rows *r, char *to, const char *from) {
    for (int64_t i = 0; i < r->length; i++)
        ((real *)to)[i * r->to_step] += r->alpha * ((const real *)from)[i * r->from_step];
}

/* It ends in narrower vectors: a masked store cannot forward to the next addition to its row. */
INLINE void add_vectors(int unit, const rows *r, char *to, const char *from) {
    typedef real of_32_bytes __attribute__((vector_size(32), aligned(sizeof(real))));
    typedef real of_16_bytes __attribute__((vector_size(16), aligned(sizeof(real))));
    const int64_t bytes = r->length * unit;
    int64_t i = 0;
    for (; i + (int)sizeof(vec) <= bytes; i += (int)sizeof(vec))
        *(unaligned_vec *)(to + i) += r->alpha * *(const unaligned_vec *)(from + i);
    if (sizeof(vec) > 32 && bytes & 32) {
        *(of_32_bytes *)(to + i) += r->alpha * *(const of_32_bytes *)(from + i);
        i += 32;
    }
    if (sizeof(vec) > 16 && bytes & 16) {
        *(of_16_bytes *)(to + i) += r->alpha * *(const of_16_bytes *)(from + i);
        i += 16;
    }
    UNROLL
    for (int j = 0; j < 16 - unit; j += unit) {
        if (j >= (bytes & 15))
            break;
        *(real *)(to + i + j) += r->alpha * *(const real *)(from + i + j);
    }
}

INLINE void copy_contiguous(bool listed, rows r) {
    if (r.length >= LONG_ROW)
        each_row(1, copy_long, listed, r);
    else if (r.length > 64 || (r.length > 32 && sizeof(vec) < 32))
        each_row(sizeof(vec), copy_vectors, listed, r);
    else if (r.length > 32)
        each_row(32, copy_ends, listed, r);
    else if (r.length > 16)
        each_row(16, copy_ends, listed, r);
    else if (r.length > 8)
        each_row(8, copy_ends, listed, r);
    else if (r.length >= 4)
        each_row(4, copy_ends, listed, r);
    else if (r.length >= 2)
        each_row(2, copy_ends, listed, r);
    else
        each_row(1, copy_ends, listed, r);
}

INLINE void move_rows(const transfer *how, bool listed, rows r) {
    const bool contiguous = r.length == 1 || (r.to_step == 1 && r.from_step == 1);
    r.alpha = (real)how->alpha;
    if (how->adds && contiguous) {
        each_row(sizeof(real), add_vectors, listed, r);
    } else if (how->adds) {
        each_row(sizeof(real), add_strided, listed, r);
    } else if (contiguous) {
        r.length *= how->size;
        copy_contiguous(listed, r);
    } else if (r.to_step == 1 && r.from_step == 0) {
        WITH_CONSTANT_SIZE(each_row, how->size, repeat_value, listed, r);
    } else {
        WITH_CONSTANT_SIZE(each_row, how->size, copy_strided, listed, r);
    }
}

static void move_list(const transfer *how, const row_list *l) {
    move_rows(how, true,
              (rows){l, .count = l->count, .length = l->length, .to_step = l->to_step,
                     .from_step = l->from_step});
}

static void move_plane(const transfer *how, const plane *to, const plane *from, int64_t lines,
                       int64_t length) {
    if (lines == 0 || length == 0)
        return;
    const bool rowwise = length == 1 || (to->step == 1 && (from->step == 1 || from->step == 0));
    if (!rowwise && !how->adds && how->size == sizeof(real)) {
        EXPORTED(copy).copy(to, from, lines, length); /* which can transpose */
        return;
    }
    move_rows(how, false,
              (rows){NULL, to->data, from->data, to->line_stride * how->size,
                     from->line_stride * how->size, lines, length, to->step, from->step});
}

const move_kernels EXPORTED(move) = {move_plane, move_list};
