#include "algebra_trial.h"

#include "algebra_reference.h"
#include "tests/reduce/trial.h"

#include <stdio.h>

dims with_component_axis(dims d, dioid_semiring semiring, int64_t k) {
    return semiring < DIOID_KBEST ? d : dims_inserted(d, 0, component_count(semiring, k));
}

int64_t broadcast_index(dims own, dims full, int64_t index) {
    int64_t found = 0, stride = 1;
    for (int from_end = 1; from_end <= own.rank; from_end++) {
        const int64_t size = own.size[own.rank - from_end], all = full.size[full.rank - from_end];
        found += size == 1 ? 0 : index % all * stride;
        index /= all;
        stride *= size;
    }
    return found;
}

static bool has_axis(algebra_trial t) { return t.kind != ADD && t.kind != MUL; }

static int64_t components_of(algebra_trial t, int which) {
    return t.semiring < DIOID_KBEST ? 1 : component_count(t.semiring, t.k[which]);
}

/* An operation without an axis gets a last one, of length 1. */
static dims shape_of(algebra_trial t, int side) {
    const dims d = t.shapes[t.kind == PROD ? 0 : side];
    return has_axis(t) ? d : dims_inserted(d, d.rank, 1);
}

static dims full_shape(algebra_trial t) {
    const dims a = shape_of(t, 0), b = shape_of(t, 1), shorter = a.rank < b.rank ? a : b;
    dims full = a.rank < b.rank ? b : a;
    for (int64_t *size = full.size + full.rank - shorter.rank, i = 0; i < shorter.rank; i++)
        size[i] = size[i] == 1 ? shorter.size[i] : size[i];
    return full;
}

static int axis_of(algebra_trial t) { return has_axis(t) ? t.axis : full_shape(t).rank - 1; }

dims algebra_result_dims(algebra_trial t) {
    return with_component_axis(dims_without(full_shape(t), axis_of(t)), t.semiring, t.k[2]);
}

static double random_score(algebra_trial t) {
    const double specials[] = {NAN, INFINITY, -INFINITY};
    if (t.kind == PROD && t.semiring == DIOID_REAL && t.values != WITH_TIES)
        return t.values == IRREGULAR && one_in(40)
                   ? specials[random_below(3)]
                   : copysign(exp(random_normal() * (t.values == WIDE_APART ? 9 : 0.1)),
                              random_normal());
    switch (t.values) {
    case WITH_TIES: return (double)random_below(3) - 1;
    case WIDE_APART: return random_uniform(-100, 100);
    case IRREGULAR: return one_in(40) ? specials[random_below(3)] : random_normal();
    default: return 2 * random_normal();
    }
}

static int descending(const void *a, const void *b) {
    return (*(const double *)a < *(const double *)b) - (*(const double *)a > *(const double *)b);
}

static void random_element(algebra_trial t, double *x, int64_t count) {
    const double masks[] = {-INFINITY, -INFINITY, -1e32, lowest()}, garbage[] = {NAN, INFINITY, 1};
    const double mask = masks[random_below(4)];
    bool masked = t.values == WITH_ZEROS && one_in(3);
    for (int64_t c = 0; c < count; c++) {
        const double zero = identity_of(t.semiring, DIOID_ZERO, c);
        if (zero != 0 || t.semiring == DIOID_REAL)
            x[c] = !masked ? random_score(t) : zero == 0 ? 0 : copysign(mask, zero);
        else
            x[c] = masked && isinf(mask) ? garbage[random_below(3)] : random_normal();
        if (t.semiring == DIOID_KBEST)
            masked = t.values == WITH_ZEROS && one_in(3);
    }
    if (t.semiring == DIOID_KBEST && t.values != IRREGULAR)
        qsort(x, (size_t)count, sizeof *x, descending);
}

static dims operand_dims(algebra_trial t, int side) {
    dims d = t.shapes[t.kind == PROD ? 0 : side];
    if (t.kind == MATMUL)
        d = dims_without(d, d.rank - (side ? 3 : 1));
    return with_component_axis(d, t.semiring, t.k[side]);
}

buffer algebra_operand(algebra_trial t, int side) {
    const buffer x = new_buffer(dtype, operand_dims(t, side), t.layout);
    const int64_t components = components_of(t, side),
                  count = components ? x.count / components : 0;
    double *element = allocate(components, sizeof *element);
    for (int64_t i = 0; i < count; i++) {
        random_element(t, element, components);
        for (int64_t c = 0; c < components; c++)
            set(&x, c * count + i, element[c]);
    }
    free(element);
    return x;
}

/* The expected results and gradients, each in the row-major order of its tensor. */
typedef struct truth {
    bounded *out, *gradient[2];
    int64_t *where;
} truth;

static truth find_truth(algebra_trial t, const buffer x[2], const buffer *upstream) {
    const dims full = full_shape(t), shapes[] = {shape_of(t, 0), shape_of(t, 1)};
    const lines all = lines_along(full, axis_of(t));
    const int64_t n = all.length, results = components_of(t, 2);
    const truth found = {
        allocate(upstream->count, sizeof(bounded)),
        {allocate(x[0].count, sizeof(bounded)), allocate(x[1].count, sizeof(bounded))},
        allocate(upstream->count, sizeof(int64_t))};
    algebra_line l = {t.kind, t.semiring, n, {components_of(t, 0), components_of(t, 1)}, results};
    int64_t *places[2];
    for (int side = 0; side < 2; side++) {
        places[side] = allocate(n * l.components[side], sizeof(int64_t));
        l.x[side] = allocate(n * l.components[side], sizeof(wide));
        l.gradient[side] = allocate(n * l.components[side], sizeof(bounded));
    }
    l.upstream = allocate(results, sizeof(wide));
    l.out = allocate(results, sizeof(bounded));
    l.where = allocate(results, sizeof(int64_t));

    for (int64_t line = 0; line < all.count; line++) {
        for (int side = 0; side < 2; side++) {
            const int64_t plane = dims_product(shapes[side], 0, shapes[side].rank);
            for (int64_t i = 0; i < n * l.components[side]; i++) {
                places[side][i] =
                    i < n ? broadcast_index(shapes[side], full, flat_index(all, line, i))
                          : places[side][i - n] + plane;
                l.x[side][i] = get(&x[side], places[side][i]);
                l.gradient[side][i] = (bounded){0, 0};
            }
        }
        for (int64_t c = 0; c < results; c++)
            l.upstream[c] = get(upstream, c * all.count + line);
        algebra_reference(&l);
        for (int64_t c = 0; c < results; c++) {
            found.out[c * all.count + line] = l.out[c];
            found.where[c * all.count + line] = l.where[c];
        }
        for (int side = 0; side < 2; side++) {
            for (int64_t i = 0; i < n * l.components[side]; i++) {
                found.gradient[side][places[side][i]].value += l.gradient[side][i].value;
                found.gradient[side][places[side][i]].tolerance += l.gradient[side][i].tolerance;
            }
        }
    }
    void *used[] = {places[0],     places[1],  l.x[0], l.x[1], l.gradient[0],
                    l.gradient[1], l.upstream, l.out,  l.where};
    for (int i = 0; i < COUNT(used); i++)
        free(used[i]);
    return found;
}

/* DIOID_ACCUMULATE has to equal a plain call followed by dioid_add(), which other trials check. */
static void check_accumulation(algebra_trial t, algebra_call c) {
    buffer sum = random_buffer(algebra_result_dims(t), STRIDED), wanted = buffer_like(&sum);
    buffer result = new_buffer(dtype, algebra_result_dims(t), DENSE);
    c.out = &result.view, c.where = NULL;
    OK(algebra_forward(ctx, c));
    OK(dioid_add(ctx, t.semiring, &sum.view, &result.view, &wanted.view, NULL, 0));
    c.out = &sum.view, c.flags = DIOID_ACCUMULATE;
    OK(algebra_forward(ctx, c));
    for (int64_t i = 0; i < sum.count; i++)
        expect_near("accumulated", i, get(&sum, i), get(&wanted, i), 0);
    FREE(&sum, &wanted, &result);
}

static void check_backward(algebra_trial t, algebra_call c, const truth *wanted) {
    const layout how = t.layout == DENSE ? DENSE : STRIDED;
    const int64_t left_out = t.kind == PROD ? 1 : random_below(6);
    buffer gradient[2];
    double *old[2];
    for (int side = 0; side < 2; side++) {
        const dims d = operand_dims(t, side);
        gradient[side] = t.accumulate ? random_buffer(d, how) : new_buffer(dtype, d, how);
        old[side] = get_all(&gradient[side]);
    }
    c.grad_a = left_out == 0 ? NULL : &gradient[0].view;
    c.grad_b = left_out == 1 ? NULL : &gradient[1].view;
    c.where = one_in(3) ? NULL : c.where;
    c.a = c.where && c.grad_a && one_in(2) ? NULL : c.a;
    c.b = c.where && c.grad_b && one_in(2) ? NULL : c.b;
    c.flags = t.accumulate ? DIOID_ACCUMULATE : 0;
    OK(algebra_backward(ctx, c));
    for (int side = 0; side < 2; side++) {
        for (int64_t i = 0; side != left_out && i < gradient[side].count; i++) {
            const bounded g = wanted->gradient[side][i];
            const wide value = g.value + (t.accumulate ? old[side][i] : 0);
            expect_near(side ? "grad_b" : "grad_a", i, get(&gradient[side], i), value,
                        g.tolerance + (t.accumulate ? epsilon() * fabsl(value) : 0));
        }
        free(old[side]);
    }
    FREE(&gradient[0], &gradient[1]);
}

void run_algebra_trial(algebra_trial t) {
    char first[200];
    (void)snprintf(first, sizeof first, "%s", dims_text(operand_dims(t, 0)));
    describe("%s %s of %s and %s along %d, k %d, values %d, layout %d, accumulate %d",
             dioid_semiring_name(t.semiring), kind_names[t.kind], first,
             dims_text(operand_dims(t, 1)), t.axis, (int)t.k[2], t.values, t.layout, t.accumulate);
    const dims result = algebra_result_dims(t);
    const layout how = t.layout == DENSE ? DENSE : STRIDED;
    const bool locates = has_winners(t.kind, t.semiring) && !one_in(3);
    buffer x[] = {algebra_operand(t, 0), algebra_operand(t, 1)};
    buffer out = new_buffer(dtype, result, how), upstream = random_buffer(result, t.layout);
    buffer where = new_buffer(one_in(2) ? DIOID_I32 : DIOID_I64, locates ? result : DIMS(0), how);
    for (int64_t i = 3; i < upstream.count; i += 5)
        set(&upstream, i, 0);
    make_read_only(&x[0]);
    make_read_only(&x[1]);
    make_read_only(&upstream);
    const truth wanted = find_truth(t, x, &upstream);

    algebra_call c = {t.kind,
                      t.semiring,
                      one_in(2) ? t.axis : t.axis - full_shape(t).rank,
                      &x[0].view,
                      &x[1].view,
                      &out.view,
                      locates ? &where.view : NULL};
    OK(algebra_forward(ctx, c));
    for (int64_t i = 0; i < out.count; i++) {
        expect_near("out", i, get(&out, i), wanted.out[i].value, wanted.out[i].tolerance);
        if (locates)
            expect_near("where", i, get(&where, i), wanted.where[i], 0);
    }
    if (t.accumulate)
        check_accumulation(t, c);
    c.out = &upstream.view;
    check_backward(t, c, &wanted);

    void *used[] = {wanted.out, wanted.gradient[0], wanted.gradient[1], wanted.where};
    for (int i = 0; i < COUNT(used); i++)
        free(used[i]);
    FREE(&x[0], &x[1], &out, &upstream, &where);
}
