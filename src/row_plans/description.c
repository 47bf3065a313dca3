#include "row_plans/description.h"

#include "loop/indices.h"
#include "loop/move.h"
#include "row_plans/labels.h"

#include <inttypes.h>
#include <string.h>

dioid_status dio_check_row_pair(dioid_context *ctx, index_plane pairs, int64_t position) {
    const int64_t source = index_at(pairs, position, 0), id = index_at(pairs, position, 1);
    if ((source | id) >= 0 || (source & id) == -1)
        return DIOID_OK;
    return REFUSE(ctx, DIOID_ERROR_INDEX,
                  "pair %" PRId64 " is (%" PRId64 ", %" PRId64
                  "), but only (-1, -1) may be negative",
                  position, source, id);
}

/* A lower bound of all ids, and upper bounds of the sources and rows, nones aside. The two
 * readers that find them also copy the ids' low 32 bits to `source` and `key`, as provisional
 * labels. */
typedef struct id_bounds {
    int64_t lowest, source, row;
} id_bounds;

/* Reads contiguous int32 pairs, in a loop that compilers vectorise. A bitwise or stands in for
 * the maximum, so the upper bounds hold only if `lowest` is not negative. */
static id_bounds read_dense(const int32_t *restrict pairs, int64_t count, int32_t *restrict source,
                            int32_t *restrict key) {
    int32_t sources = 0, rows = 0;
    for (int64_t i = 0; i < count; i++) {
        sources |= source[i] = pairs[2 * i];
        rows |= key[i] = pairs[2 * i + 1];
    }
    return (id_bounds){min64(sources | rows, 0), sources, rows};
}

static id_bounds read_any(index_plane table, bool of_pairs, description d) {
    id_bounds b = {0};
    for (int64_t i = 0; i < d.count; i++) {
        const int64_t row = index_at(table, i, 1);
        const int64_t source = of_pairs ? index_at(table, i, 0) : -(int64_t)(row == -1);
        b.lowest = (source & row) == -1 ? b.lowest : min64(b.lowest, min64(source, row));
        b.source = max64(b.source, source);
        b.row = max64(b.row, row);
        d.source[i] = (int32_t)source;
        d.key[i] = (int32_t)row;
    }
    return b;
}

/* Labels the sources by their rank, if the ids are too large to be their own labels. `scratch`
 * is for dio_find_distinct(). */

static void rank_sources(index_plane table, description *d, int64_t *scratch) {
    const distinct_keys found = dio_find_distinct(table, false, d->count, scratch);
    const int32_t first = found.keys[0].first == -1 ? NONE : 0;
    for (int32_t i = 0; i < found.count; i++)
        found.by_label[found.labels[found.keys[i].begin]] = first + i;
    for (int32_t i = 0; i < d->count; i++)
        d->source[i] = (int32_t)found.by_label[found.labels[i]];
    d->sources = first + (int32_t)found.count;
}

static void label_keys(index_plane table, description *d, int64_t *scratch) {
    const distinct_keys found = dio_label_table(table, true, d->count, scratch);
    for (int32_t i = 0; i < d->count; i++)
        d->key[i] = (int32_t)found.labels[i];
    d->keys = (int32_t)found.limit;
}

static void find_keys(index_plane table, id_bounds b, description *d) {
    const int shift = 64 - __builtin_clzll((uint64_t)b.row | 1);
    if (b.lowest < 0 || b.source >= label_limit(d->count) >> shift) {
        label_keys(table, d, (int64_t *)d->spare);
        return;
    }
    const description own = *d;
    for (int32_t i = 0; i < own.count; i++)
        own.key[i] |= (int32_t)((uint32_t)own.source[i] << shift);
    d->keys = (int32_t)(b.source + 1) << shift;
}

/* Returns the offsets as contiguous int32: in place if they are so, and otherwise in `buffer`. */
static const int32_t *read_offsets(const dioid_tensor *offsets, int32_t *buffer, int32_t rows) {
    const index_plane table = offsets ? index_table(offsets) : (index_plane){0};
    if (!table.wide && table.at.line_stride == 1)
        return table.at.data;
    for (int32_t i = 0; i <= rows; i++)
        buffer[i] = offsets ? (int32_t)index_at(table, i, 0) : i;
    return buffer;
}

dioid_status dio_read_description(dioid_context *ctx, const dioid_tensor *table,
                                  const dioid_tensor *offsets, bool needs_keys, description *d) {
    const int64_t count = table->shape[0], rows = offsets ? offsets->shape[0] - 1 : count;
    const int64_t own = round_up(3 * count + rows + 1, 2);
    TRY(dio_reserve(ctx, (size_t)(own / 2 + distinct_scratch(count)), sizeof(int64_t)));
    int32_t *scratch = (int32_t *)ctx->scratch;
    *d = (description){(int32_t)rows,
                       (int32_t)count,
                       read_offsets(offsets, scratch + 3 * count, (int32_t)rows),
                       .source = scratch,
                       .key = scratch + count,
                       .list = scratch + 2 * count,
                       .spare = scratch + own};

    const index_plane entries = index_table(table);
    const bool of_pairs = table->rank == 2;
    const bool dense = !entries.wide && entries.at.line_stride == 2 && entries.at.step == 1;
    id_bounds b = dense ? read_dense(table->data, count, d->source, d->key) : (id_bounds){-1};
    if (b.lowest < 0)
        b = read_any(entries, of_pairs, *d);
    for (int64_t i = 0; of_pairs && b.lowest < 0 && i < count; i++)
        TRY(dio_check_row_pair(ctx, entries, i));
    d->lowest = b.lowest;
    d->highest = max64(b.source, b.row);
    if (needs_keys)
        find_keys(entries, b, d);
    if (b.source < label_limit(count))
        d->sources = (int32_t)b.source + 1;
    else
        rank_sources(entries, d, (int64_t *)d->spare);
    return DIOID_OK;
}

/* `bytes` is the size of a pair if pairs are contiguous and of one dtype on both sides, or else
 * 0. It is a constant at each call, so the memcpy() becomes one move. */
static inline __attribute__((always_inline)) void write_entries(int bytes, description d,
                                                                index_plane from, dioid_tensor to) {
    const bool wide = to.dtype == DIOID_I64;
    for (int64_t row = 0, i = 0; row < d.rows; row++) {
        for (const int64_t end = d.offsets[row + 1]; i < end; i++) {
            if (__builtin_expect(d.list[i] == NONE, 0))
                continue;
            const int64_t offset = d.list[i] * to.strides[0] + row * to.strides[1];
            if (bytes)
                memcpy((char *)to.data + offset * (bytes / 2), (char *)from.at.data + i * bytes,
                       (size_t)bytes);
            for (int j = 0; !bytes && j < to.rank - 1; j++)
                store_index(to.data, wide, offset + j * to.strides[2], index_at(from, i, j));
        }
    }
}

void dio_write_lists(const dioid_context *ctx, const description *d, const dioid_tensor *table,
                     const dioid_tensor *out) {
    dioid_tensor used = *out;
    used.shape[0] = d->lists;
    dio_clear_indices(ctx, &used);
    const index_plane from = index_table(table);
    if (from.at.line_stride != 2 || from.at.step != 1 || out->strides[2] != 1 ||
        out->dtype != table->dtype)
        write_entries(0, *d, from, used);
    else if (from.wide)
        write_entries(16, *d, from, used);
    else
        write_entries(8, *d, from, used);
}
