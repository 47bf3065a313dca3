/* Copying and adding rows. A loop over rows is compiled for each class of their length, so that a
 * short row costs two loads and two stores. */
#include "exported.h"
#include "kernels/half_scalars.h"
#include "preconditions.h"
#include "simd/element_sizes.h"
#include "simd/simd.h"
#if REAL_BITS == 32
#include "simd/half.h"
#endif

/* From this many bytes on, libc's memcpy and memset are worth a call: they can write a cache line
 * without reading it first. */
enum { LONG_ROW = 4096 };

/* Where the rows lie:
 *
 *     SPACED      at equal distances on both sides
 *     STRIPED     the same, in several strips
 *     LISTED      at the addresses of a row_list
 *     GATHERED    the sources at indices
 *     SCATTERED   the targets at indices
 */
typedef enum addressing { SPACED, STRIPED, LISTED, GATHERED, SCATTERED } addressing;

typedef struct rows {
    const row_list *list;
    char *to;
    const char *from;
    int64_t to_pitch, from_pitch; /* in bytes */
    int64_t count, length, to_step, from_step;
    real alpha;
    half_format format;
    const row_picks *picks;
    const strip_list *strips;
    int64_t lead;                   /* how many rows ahead to prefetch */
    uintptr_t to_ahead, from_ahead; /* the same distance in bytes */
} rows;

/* Moves one row. `unit` is a constant number of bytes: those of an element, or of one load and
 * store. */
typedef void row_mover(int unit, const rows *r, char *to, const char *from);

INLINE row_mover copy_unit;

/* How many rows ahead to prefetch: about 2 KiB. The hardware cannot foresee where the next row
 * begins. */
INLINE int64_t lead_for(int64_t row_bytes) {
    return row_bytes <= 64 ? 32 : 2048 >> (63 - __builtin_clzll((uint64_t)least(row_bytes, 2048)));
}

INLINE void each_picked_row(int unit, row_mover *move, bool scatters, rows r) {
    const row_picks picks = *r.picks;
    const int32_t *at = picks.indices;
    r.to_ahead = (uintptr_t)r.lead * (uintptr_t)r.to_pitch;
    r.from_ahead = (uintptr_t)r.lead * (uintptr_t)r.from_pitch;
    for (int64_t i = 0; i < r.count; i++, at += picks.step) {
        int64_t index = *at;
        if (UNLIKELY(index < 0) && (index += picks.wrap) < 0) {
            *picks.any_none = true;
            continue;
        }
        const uintptr_t jump =
            (uintptr_t)(i + r.lead < r.count ? at[r.lead * picks.step] - index : 0);
        if (scatters)
            r.to_ahead = jump * (uintptr_t)r.to_pitch;
        else
            r.from_ahead = jump * (uintptr_t)r.from_pitch;
        move(unit, &r, r.to + (scatters ? index : i) * r.to_pitch,
             r.from + (scatters ? i : index) * r.from_pitch);
    }
}

INLINE void each_spaced_row(int unit, row_mover *move, rows r) {
    r.to_ahead = (uintptr_t)r.lead * (uintptr_t)r.to_pitch;
    r.from_ahead = (uintptr_t)r.lead * (uintptr_t)r.from_pitch;
    /* For such rows, the loop's overhead would be most of the work. */
    if (move == copy_unit && unit <= 8) {
        UNROLL_BY(4)
        for (int64_t i = 0; i < r.count; i++)
            move(unit, &r, r.to + i * r.to_pitch, r.from + i * r.from_pitch);
        return;
    }
    for (int64_t i = 0; i < r.count; i++)
        move(unit, &r, r.to + i * r.to_pitch, r.from + i * r.from_pitch);
}

INLINE void each_striped_row(int unit, row_mover *move, rows r) {
    const strip_list l = *r.strips;
    r.lead = least(r.lead, l.band);
    for (int64_t row = l.begin; row < l.end; row += l.band) {
        r.count = least(l.band, l.end - row);
        for (const row_strip *s = l.strips; s < l.strips + l.count; s++) {
            r.to = s->to + row * (r.to_pitch = s->to_pitch);
            r.from = s->from + row * (r.from_pitch = s->from_pitch);
            each_spaced_row(unit, move, r);
        }
    }
}

INLINE void each_listed_row(int unit, row_mover *move, rows r) {
    for (int64_t i = 0; i < r.count; i++) {
        const int64_t later = least(i + r.lead, r.count - 1);
        r.to_ahead = (uintptr_t)r.list->to[later] - (uintptr_t)r.list->to[i];
        r.from_ahead = (uintptr_t)r.list->from[later] - (uintptr_t)r.list->from[i];
        move(unit, &r, r.list->to[i], r.list->from[i]);
    }
}

INLINE void each_row(int unit, row_mover *move, addressing a, rows r) {
    if (a == SPACED)
        each_spaced_row(unit, move, r);
    else if (a == STRIPED)
        each_striped_row(unit, move, r);
    else if (a == LISTED)
        each_listed_row(unit, move, r);
    else
        each_picked_row(unit, move, a == SCATTERED, r);
}

INLINE void prefetch_target(const rows *r, const char *to) {
    prefetch((uintptr_t)to + r->to_ahead);
}

INLINE void prefetch_both(const rows *r, const char *to, const char *from) {
    prefetch_target(r, to);
    prefetch((uintptr_t)from + r->from_ahead);
}

/* Copies `unit` bytes as one vector where it can: gcc would cut a memcpy into narrower pieces. */
INLINE void copy_piece(int unit, char *to, const char *from) {
    typedef char whole __attribute__((vector_size(sizeof(vec)), aligned(1)));
    typedef char half __attribute__((vector_size(sizeof(vec) / 2), aligned(1)));
    if (unit == sizeof(whole))
        *(whole *)to = *(const whole *)from;
    else if (unit == sizeof(half))
        *(half *)to = *(const half *)from;
    else
        memcpy(to, from, (size_t)unit);
}

/* In the next five movers, r->length is in bytes. copy_unit() takes a row of exactly one unit, and
 * copy_ends() a row of up to two, as two pieces that may overlap. */

INLINE void copy_unit(int unit, const rows *r, char *to, const char *from) {
    if (unit >= 16)
        prefetch_both(r, to, from);
    copy_piece(unit, to, from);
}

INLINE void copy_ends(int unit, const rows *r, char *to, const char *from) {
    copy_unit(unit, r, to, from);
    copy_piece(unit, to + r->length - unit, from + r->length - unit);
}

/* For a row of more than one vector. The stores between the first and the last are aligned. */
INLINE void copy_vectors(int unit, const rows *r, char *to, const char *from) {
    const int64_t last = r->length - unit;
    prefetch_both(r, to, from);
    copy_piece(unit, to, from);
    int64_t i = unit - (int64_t)((uintptr_t)to % sizeof(vec));
    for (; i + 64 - unit < last; i += 64) {
        prefetch_both(r, to + i, from + i);
        UNROLL
        for (int j = 0; j < 64; j += unit)
            copy_piece(unit, to + i + j, from + i + j);
    }
    for (; unit < 64 && i < last; i += unit)
        copy_piece(unit, to + i, from + i);
    prefetch_both(r, to + r->length - 1, from + r->length - 1);
    copy_piece(unit, to + last, from + last);
}

/* As copy_vectors(), for rows that continue one another in memory. The hardware foresees the reads,
 * and prefetching them only slows it. But a store stalls until its cache line has come, so the
 * target is prefetched. */
INLINE void copy_onward(int unit, const rows *r, char *to, const char *from) {
    enum { AHEAD = 512 };
    const int64_t last = r->length - unit;
    copy_piece(unit, to, from);
    int64_t i = unit - (int64_t)((uintptr_t)to % sizeof(vec));
    UNROLL_BY(4)
    for (; i + 64 - unit < last; i += 64) {
        prefetch((uintptr_t)(to + i) + AHEAD);
        UNROLL
        for (int j = 0; j < 64; j += unit)
            copy_piece(unit, to + i + j, from + i + j);
    }
    for (; unit < 64 && i < last; i += unit)
        copy_piece(unit, to + i, from + i);
    copy_piece(unit, to + last, from + last);
}

/* As copy_onward(), in a loop of one load and one store. With a `unit` of 32 bytes, that is up to a
 * tenth quicker on Zen 5. */
INLINE void copy_plainly(int unit, const rows *r, char *to, const char *from) {
    const int64_t last = r->length - unit;
    UNROLL_BY(1)
    for (int64_t i = 0; i < last; i += unit)
        copy_piece(unit, to + i, from + i);
    copy_piece(unit, to + last, from + last);
}

/* glibc's memcpy uses `rep movsb`, which on Zen 3 is 15 times slower if the target lies 1 to 31
 * bytes past the source, modulo the page size. Two large allocations often do. */
INLINE void copy_long(int unit, const rows *r, char *to, const char *from) {
    const uintptr_t past = ((uintptr_t)to - (uintptr_t)from) % 4096;
    if (past > 0 && past < 32)
        copy_onward(unit, r, to, from);
    else
        memcpy(to, from, (size_t)r->length);
}

INLINE void copy_strided(int unit, const rows *r, char *to, const char *from) {
    for (int64_t i = 0; i < r->length; i++)
        memcpy(to + i * r->to_step * unit, from + i * r->from_step * unit, (size_t)unit);
}

INLINE void repeat_value(int unit, const rows *r, char *to, const char *from) {
    const lane_int value = load_element(from, unit);
    if (unit == 1 || (value == 0 && r->length * unit >= LONG_ROW)) {
        memset(to, (int)value, (size_t)(r->length * unit));
        return;
    }
    int64_t i = 0;
    for (; unit == sizeof(real) && i + LANES <= r->length; i += LANES)
        ivec_store((lane_int *)to + i, ivec_splat(value));
    for (; i < r->length; i++)
        memcpy(to + i * unit, &value, (size_t)unit);
}

INLINE void add_strided(int unit, const rows *r, char *to, const char *from) {
    for (int64_t i = 0; i < r->length; i++)
        ((real *)to)[i * r->to_step] += r->alpha * ((const real *)from)[i * r->from_step];
}

/* to += alpha * from, over `bytes`. The tail goes by narrower vectors and not by a masked store,
 * which could not be forwarded to the next addition to the same row. */
INLINE void add_piece(int64_t bytes, const rows *r, char *to, const char *from) {
    typedef real of_32_bytes __attribute__((vector_size(32), aligned(sizeof(real))));
    typedef real of_16_bytes __attribute__((vector_size(16), aligned(sizeof(real))));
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
    for (int j = 0; j < 16 - (int)sizeof(real); j += (int)sizeof(real)) {
        if (j >= (bytes & 15))
            break;
        *(real *)(to + i + j) += r->alpha * *(const real *)(from + i + j);
    }
}

INLINE void add_short(int unit, const rows *r, char *to, const char *from) {
    prefetch_target(r, to);
    add_piece(unit, r, to, from);
}

INLINE void add_any(int unit, const rows *r, char *to, const char *from) {
    int64_t i = 0;
    for (; i + 64 <= r->length; i += 64) {
        prefetch_both(r, to + i, from + i);
        add_piece(64, r, to + i, from + i);
    }
    if (i < r->length) {
        prefetch_both(r, to + i, from + i);
        add_piece(r->length - i, r, to + i, from + i);
    }
}

static __attribute__((noinline)) void add_half_row(half_format format, float alpha, series to,
                                                   series from, int64_t length) {
    uint16_t *sums = to.data;
    const uint16_t *terms = from.data;
    int64_t i = 0;
#if REAL_BITS == 32
    for (; to.stride == 1 && from.stride == 1 && i + LANES <= length; i += LANES)
        store_half_floats(format, sums + i,
                          load_half_floats(format, sums + i) +
                              alpha * load_half_floats(format, terms + i));
#endif
    for (; i < length; i++)
        add_half(format, alpha, sums + i * to.stride, terms + i * from.stride);
}

INLINE void add_halves(int unit, const rows *r, char *to, const char *from) {
    add_half_row(r->format, (float)r->alpha, (series){to, r->to_step},
                 (series){(char *)from, r->from_step}, r->length);
}

INLINE bool adds_halves(const transfer *how) {
    return REAL_BITS == 32 && how->adds && how->size == 2;
}

INLINE void move_contiguous(const transfer *how, addressing a, rows r) {
    r.alpha = (real)how->alpha;
    if (adds_halves(how)) {
        r.format = how->format;
        r.to_step = r.from_step = 1;
        each_row(2, add_halves, a, r);
        return;
    }
    r.length *= how->size;
    r.lead = lead_for(r.length);
    if (how->adds && r.length == 32)
        each_row(32, add_short, a, r);
    else if (how->adds && r.length == 16)
        each_row(16, add_short, a, r);
    else if (how->adds)
        each_row(1, add_any, a, r);
    else if (r.length >= LONG_ROW)
        each_row(sizeof(vec), copy_long, a, r);
    else if (a == STRIPED && r.strips->band == 1 && sizeof(vec) == 64)
        each_row(32, copy_plainly, a, r);
    else if (a == STRIPED && r.strips->band == 1)
        each_row(sizeof(vec), copy_onward, a, r);
    else if (r.length > 64 || (r.length > 32 && sizeof(vec) < 32))
        each_row(sizeof(vec), copy_vectors, a, r);
    else if (r.length > 32)
        each_row(32, copy_ends, a, r);
    else if (r.length == 32)
        each_row(32, copy_unit, a, r);
    else if (r.length > 16)
        each_row(16, copy_ends, a, r);
    else if (r.length == 16)
        each_row(16, copy_unit, a, r);
    else if (r.length > 8)
        each_row(8, copy_ends, a, r);
    else if (r.length == 8)
        each_row(8, copy_unit, a, r);
    else if (r.length == 4)
        each_row(4, copy_unit, a, r);
    else if (r.length > 4)
        each_row(4, copy_ends, a, r);
    else if (r.length >= 2)
        each_row(2, copy_ends, a, r);
    else
        each_row(1, copy_unit, a, r);
}

INLINE void move_rows(const transfer *how, addressing a, rows r) {
    r.alpha = (real)how->alpha;
    r.format = how->format;
    if (r.length == 1 || (r.to_step == 1 && r.from_step == 1))
        move_contiguous(how, a, r);
    else if (adds_halves(how))
        each_row(2, add_halves, a, r);
    else if (how->adds)
        each_row(sizeof(real), add_strided, a, r);
    else if (r.to_step == 1 && r.from_step == 0)
        WITH_CONSTANT_SIZE(each_row, how->size, repeat_value, a, r);
    else
        WITH_CONSTANT_SIZE(each_row, how->size, copy_strided, a, r);
}

static void move_list(const transfer *how, const row_list *l) {
    assert(is_transfer(how));
    assert(l->count <= ROW_BATCH && (l->length >= 1 || l->count == 0));
    move_rows(how, LISTED,
              (rows){l, .count = l->count, .length = l->length, .to_step = l->to_step,
                     .from_step = l->from_step});
}

static void move_plane(const transfer *how, const plane *to, const plane *from, int64_t lines,
                       int64_t length) {
    assert(is_transfer(how));
    assert(lines >= 0 && length >= 0);
    if (lines == 0 || length == 0)
        return;
    const bool rowwise = length == 1 || (to->step == 1 && (from->step == 1 || from->step == 0));
    if (!rowwise && !how->adds && how->size == sizeof(real)) {
        EXPORTED(copy).copy(to, from, lines, length); /* which can transpose */
        return;
    }
    move_rows(how, SPACED,
              (rows){NULL, to->data, from->data, to->line_stride * how->size,
                     from->line_stride * how->size, lines, length, to->step, from->step});
}

static void move_picked(const transfer *how, const plane *to, const plane *from, int64_t lines,
                        int64_t length, const row_picks *picks) {
    assert(is_transfer(how));
    assert(length >= 1 && is_contiguous(to->step, length) && is_contiguous(from->step, length));
    const rows r = {
        NULL,  to->data, from->data,    to->line_stride * how->size, from->line_stride * how->size,
        lines, length,   .picks = picks};
    if (picks->scatters)
        move_contiguous(how, SCATTERED, r);
    else
        move_contiguous(how, GATHERED, r);
}

static void move_strips(const transfer *how, const strip_list *l) {
    assert(is_transfer(how));
    assert(l->length >= 1 && l->band >= 1);
    assert(l->band > 1 || l->length * how->size >= (int64_t)sizeof(vec));
    move_contiguous(how, STRIPED, (rows){.length = l->length, .strips = l});
}

const move_kernels EXPORTED(move) = {move_plane, move_list, move_picked, move_strips};
