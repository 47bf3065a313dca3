#include "moving.h"

#include <inttypes.h>

int32_t element_type(bool added) {
    const int32_t types[] = {DIOID_U8, DIOID_U16, DIOID_I32, DIOID_I64, dtype};
    return added ? dtype : types[random_below(COUNT(types))];
}

int64_t random_budget(int64_t small) {
    const bool large = !slow_machine && one_in(25);
    OK(dioid_set_num_threads(ctx, !large ? 1 : one_in(2) ? 2 : 7));
    return large ? 400000 : one_in(scaled(4, 8)) ? 10 * small : small;
}

buffer random_elements(int32_t type, dims d, layout l, bool added) {
    const buffer b = new_buffer(type, d, l);
    for (int64_t i = 0; i < b.count; i++) {
        if (added)
            set(&b, i, random_normal());
        else
            set_bits(&b, i, random_bits());
    }
    return b;
}

buffer random_mask(dims *shape) {
    for (int i = 0; i < shape->rank; i++)
        shape->size[i] = one_in(5) ? 1 : shape->size[i];
    while (shape->rank > 0 && shape->size[0] == 1 && one_in(2))
        *shape = dims_without(*shape, 0);
    const int32_t type = one_in(2) ? DIOID_U8 : one_in(2) ? DIOID_F32 : DIOID_F64;
    const double floats[] = {0, -0.0, NAN, 1e-42}, bytes[] = {0, 0, 1, 128};
    const double densities[] = {0, 0.01, 0.1, 0.5, 0.5, 0.99, 1};
    const double density = densities[random_below(COUNT(densities))];
    const buffer mask = new_buffer(type, *shape, any_layout());
    for (int64_t i = 0; i < mask.count; i++)
        set(&mask, i,
            (type == DIOID_U8 ? bytes : floats)[2 * (random_uniform(0, 1) < density) + i % 2]);
    return mask;
}

uint64_t *zero_bits(const buffer *b) { return allocate(b->count, sizeof(uint64_t)); }

uint64_t *bits_of(const buffer *b) {
    uint64_t *bits = zero_bits(b);
    for (int64_t i = 0; i < b->count; i++)
        bits[i] = get_bits(b, i);
    return bits;
}

void expect_bits(const char *what, const buffer *b, uint64_t *wanted) {
    for (int64_t i = 0; i < b->count; i++) {
        if (get_bits(b, i) != wanted[i])
            fail_case("%s[%" PRId64 "] has the bits %" PRIx64 ", not %" PRIx64, what, i,
                      get_bits(b, i), wanted[i]);
    }
    free(wanted);
}

uint64_t moved(bool added, uint64_t to, double alpha, uint64_t from) {
    if (!added)
        return from;
    union {
        uint64_t bits;
        float f32;
        double f64;
    } sum = {to}, term = {from};
    /* Volatile, or the product could be fused into the sum. */
    volatile const float narrow = (float)alpha * term.f32;
    volatile const double wide = alpha * term.f64;
    if (dtype == DIOID_F32)
        sum.f32 += narrow;
    else
        sum.f64 += wide;
    return sum.bits;
}
