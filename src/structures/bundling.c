#include "structures/bundling.h"

int64_t dio_bundling_bytes(const model_query *q, int most_bundled) {
    const int64_t entries = most_bundled > 1 ? saturating_mul(saturating_add(q->batch, 1), 2) : 0;
    return round_up(min64(saturating_mul(entries, sizeof(int64_t)), INT64_MAX / 2), CACHE_LINE);
}

/* A stable radix sort, from the lowest digit up. Returns whichever of the two arrays has the items.
 */
static int64_t *sort_by_length(const model_query *q, int64_t *items, int64_t *spare) {
    enum { BITS = 6, DIGITS = 1 << BITS };
    for (int64_t i = 0; i < q->batch; i++)
        items[i] = i;
    for (int shift = 0; shift < 63 && q->largest.length >> shift; shift += BITS) {
        int64_t places[DIGITS + 1] = {0};
        for (int64_t i = 0; i < q->batch; i++)
            places[(~item_length(q, i) >> shift & (DIGITS - 1)) + 1]++;
        for (int digit = 1; digit < DIGITS; digit++)
            places[digit] += places[digit - 1];
        for (int64_t i = 0; i < q->batch; i++)
            spare[places[~item_length(q, items[i]) >> shift & (DIGITS - 1)]++] = items[i];
        int64_t *const sorted = spare;
        spare = items;
        items = sorted;
    }
    return items;
}

bundling dio_bundle(const model_query *q, const kernels *k, const model_algorithm *algorithm,
                    int most_bundled, void *memory) {
    if (most_bundled <= 1)
        return (bundling){q->batch};
    ASSUME(memory);
    int64_t *const first = memory, *const second = first + q->batch + 1;
    bundling b = {.order = q->lengths ? sort_by_length(q, second, first) : NULL};
    int64_t *const starts = b.order == first ? second : first;
    b.starts = starts;
    for (int64_t place = 0; place < q->batch;) {
        sentence next[MOST_BUNDLED];
        const int available = (int)min64(q->batch - place, most_bundled);
        for (int i = 0; i < available; i++)
            read_sentence(q, item_at(&b, place + i), &next[i]);
        starts[b.count++] = place;
        place += algorithm->bundle_size(q, k, next, available);
    }
    starts[b.count] = q->batch;
    return b;
}
