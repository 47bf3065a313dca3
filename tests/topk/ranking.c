#include "ranking.h"

#include <inttypes.h>

entry entry_at(const buffer *x, int64_t slot, int64_t index) {
    return (entry){get(x, slot), get_bits(x, slot), index, slot};
}

static int larger(double a, double b) {
    return isnan(a) || isnan(b) ? !!isnan(a) - !!isnan(b) : (a > b) - (a < b);
}

static int compare(const entry *a, const entry *b, int direction) {
    const int by_value = direction * larger(a->value, b->value);
    return by_value ? by_value : (a->index > b->index) - (a->index < b->index);
}

static int ascending(const void *a, const void *b) { return compare(a, b, 1); }
static int descending(const void *a, const void *b) { return compare(a, b, -1); }

void sort_entries(entry *entries, int64_t count, bool smallest) {
    qsort(entries, (size_t)count, sizeof *entries, smallest ? ascending : descending);
}

void expect_ranking(const entry *sorted, int64_t count, bool smallest, const buffer *values,
                    const buffer *indices, lines l, int64_t line) {
    for (int64_t place = 0; place < l.length; place++) {
        const int64_t i = flat_index(l, line, place);
        if (indices)
            expect_near("indices", i, get(indices, i), place < count ? sorted[place].index : -1, 0);
        if (place >= count)
            expect_near("values", i, get(values, i), smallest ? INFINITY : -INFINITY, 0);
        else if (get_bits(values, i) != sorted[place].bits)
            fail_case("values[%" PRId64 "] is %a, not %a", i, get(values, i), sorted[place].value);
    }
}

void route_gradient(const entry *sorted, int64_t count, const buffer *upstream, lines l,
                    int64_t line, double *gradient) {
    for (int64_t place = 0; place < l.length && place < count; place++) {
        if (sorted[place].index >= 0)
            gradient[sorted[place].slot] += get(upstream, flat_index(l, line, place));
    }
}

void expect_gradient(const buffer *got, const double *wanted) {
    for (int64_t i = 0; i < got->count; i++)
        expect_near("gradient", i, get(got, i), rounded(wanted[i]), 0);
}

void set_ranked_value(const buffer *x, int64_t slot, int order, int64_t i, int64_t n) {
    const double specials[] = {NAN, -NAN, INFINITY, -INFINITY,
                               0.0, -0.0, 1,        -smallest_normal() / 4};
    switch (order) {
    case 0: set(x, slot, (double)i); break;
    case 1: set(x, slot, (double)-i); break;
    case 2: set(x, slot, 7); break;
    case 3: set(x, slot, (double)(random_below(5) - 2)); break;
    case 4: set(x, slot, specials[random_below(COUNT(specials))]); break;
    case 5: set(x, slot, one_in(n / 4 + 1) ? random_normal() : specials[n % 4]); break;
    /* All the best entries fall into one of the kernel's interleaved groups. */
    case 6:
        set(x, slot,
            i % 16 == 3   ? (double)(i + 9)
            : i % 16 == 5 ? (double)(-i - 9)
                          : random_normal());
        break;
    case 7: set_bits(x, slot, random_bits()); break;
    case 8: set(x, slot, (double)(i < n / 2 ? i : n - i)); break;
    default: set(x, slot, random_normal());
    }
}
