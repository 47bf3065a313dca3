/* Both searches ask whether this equation has a solution in integers:
 *
 *     sum over i of stride[i] * x[i] = target,   with 0 <= x[i] <= most[i]
 *
 * Each axis of a view gives one term, with the absolute value of its stride.
 */
#include "tensor/intersection.h"

/* `reach` is the largest sum of this term and those before it, and `divisor` their strides' gcd. */
typedef struct term {
    uint64_t stride, most;
    uint64_t reach, divisor;
} term;

/* The terms are sorted by stride, smallest first. */
typedef struct equation {
    term terms[2 * DIOID_MAX_RANK + 1];
    int count;
} equation;

static void add_term(equation *e, uint64_t stride, uint64_t most) {
    if (stride == 0 || most == 0)
        return;
    int i = e->count++;
    for (; i > 0 && e->terms[i - 1].stride > stride; i--)
        e->terms[i] = e->terms[i - 1];
    e->terms[i] = (term){stride, most};
}

static uint64_t gcd(uint64_t a, uint64_t b) {
    while (b > 1 && a != 0) {
        const uint64_t rest = b % a;
        b = a, a = rest;
    }
    return b;
}

/* Sets each term's `reach` and `divisor`, and merges neighbours whose sums leave no gap: 1 * (0
 * ... 3) + 4 * (0 ... 2) is just 1 * (0 ... 11). */
static void simplify(equation *e) {
    int kept = 0;
    for (int i = 0; i < e->count; i++) {
        const term next = e->terms[i];
        term *last = kept ? &e->terms[kept - 1] : NULL;
        const uint64_t reach = (last ? last->reach : 0) + next.stride * next.most;
        if (last && next.stride - last->stride <= last->stride * last->most &&
            next.stride % last->stride == 0) {
            last->most += next.stride / last->stride * next.most;
            last->reach = reach;
        } else {
            const uint64_t divisor = last ? gcd(next.stride, last->divisor) : next.stride;
            e->terms[kept++] = (term){next.stride, next.most, reach, divisor};
        }
    }
    e->count = kept;
}

/* Tries each value of the last term that leaves a target within the reach of the others. */
// NOLINTNEXTLINE(misc-no-recursion): one level for each term
static sharing search(const term *terms, int count, uint64_t target, int64_t *budget) {
    if (--*budget < 0)
        return UNDECIDED;
    if (count == 0)
        return target == 0 ? SHARED : DISJOINT;
    const term *last = &terms[count - 1];
    if (target > last->reach || (last->divisor > 1 && target % last->divisor != 0))
        return DISJOINT;
    if (count == 1)
        return SHARED;
    const uint64_t fits = target / last->stride, highest = fits < last->most ? fits : last->most;
    uint64_t rest = target - highest * last->stride;
    for (uint64_t left = highest + 1; left > 0 && rest <= last[-1].reach;
         left--, rest += last->stride) {
        const sharing found = search(terms, count - 1, rest, budget);
        if (found != DISJOINT)
            return found;
    }
    return DISJOINT;
}

static sharing solve(equation *e, uint64_t target, int64_t *budget) {
    simplify(e);
    return search(e->terms, e->count, target, budget);
}

static uint64_t distance_along(const dioid_tensor *t, int axis) {
    return t->shape[axis] > 1 ? (uint64_t)abs64(t->strides[axis]) : 0;
}

/* A byte is shared if steps up from a's first byte and steps down from b's last byte add up to
 * the distance between those two. All is counted in the smaller element size, to which both
 * views are aligned. The term of stride 1 moves within the larger element. */
sharing dio_search_shared(const argument *a, const argument *b, int64_t *budget) {
    const dioid_tensor *views[] = {a->tensor, b->tensor};
    const int sizes[] = {element_size(views[0]->dtype), element_size(views[1]->dtype)};
    const int shift = __builtin_ctz((unsigned)(sizes[0] | sizes[1]));
    if (!spans_meet(a, b))
        return DISJOINT;
    equation e;
    e.count = 0;
    add_term(&e, 1, (uint64_t)((sizes[0] + sizes[1]) >> shift) - 2);
    for (int i = 0; i < 2; i++) {
        for (int axis = 0; axis < views[i]->rank; axis++)
            add_term(&e, distance_along(views[i], axis) * (uint64_t)(sizes[i] >> shift),
                     (uint64_t)views[i]->shape[axis] - 1);
    }
    return solve(&e, ((end_of(b) - a->low) >> shift) - 1, budget);
}

/* The quick case, true of any slice of a dense array: each axis's stride exceeds the whole reach
 * of the axes with shorter strides, so no two elements coincide. */
static bool is_nested(const dioid_tensor *t) {
    for (int i = 0; i < t->rank; i++) {
        uint64_t inner_reach = 0;
        for (int j = 0; j < t->rank; j++) {
            if (j != i && distance_along(t, j) <= distance_along(t, i))
                inner_reach += distance_along(t, j) * (uint64_t)(t->shape[j] - 1);
        }
        if (t->shape[i] > 1 && inner_reach >= distance_along(t, i))
            return false;
    }
    return true;
}

/* Looks for a difference of two indices that moves the address by 0. Along the `first` axis
 * where they differ it is 1 ... n - 1, and along each later axis -(n - 1) ... n - 1, for that
 * axis's length n. Both ranges are offset to start at 0. */
sharing dio_search_repeated(const argument *a, int64_t *budget) {
    const dioid_tensor *t = a->tensor;
    if (is_nested(t))
        return DISJOINT;
    for (int first = 0; first < t->rank; first++) {
        if (t->shape[first] == 1)
            continue;
        equation e;
        e.count = 0;
        uint64_t later_reach = 0;
        for (int axis = first + 1; axis < t->rank; axis++) {
            add_term(&e, distance_along(t, axis), 2 * (uint64_t)(t->shape[axis] - 1));
            later_reach += distance_along(t, axis) * (uint64_t)(t->shape[axis] - 1);
        }
        const uint64_t stride = distance_along(t, first);
        add_term(&e, stride, (uint64_t)t->shape[first] - 2);
        const sharing found =
            stride <= later_reach ? solve(&e, later_reach - stride, budget) : DISJOINT;
        if (found != DISJOINT)
            return found;
    }
    return DISJOINT;
}
