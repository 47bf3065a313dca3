#include "algebra_reference.h"

#include "tests/support/harness.h"

double identity_of(dioid_semiring semiring, dioid_identity which, int64_t index) {
    const double none = -INFINITY;
    const double zeros[][3] = {{0},       {none},          {none},          {INFINITY},  {none},
                               {none, 0}, {none, none, 0}, {none, none, 0}, {none, 0, 0}};
    if (semiring == DIOID_KBEST)
        return which == DIOID_ONE && index == 0 ? 0 : none;
    return which == DIOID_ONE ? semiring == DIOID_REAL : zeros[semiring][index];
}

/* Added in double, because a sum in long double would be rounded twice on its way to float64. */
static wide rounded_sum(wide a, wide b) { return rounded((double)a + (double)b); }

/* K-best */

typedef struct candidate {
    wide value;
    int64_t number;
} candidate;

static int by_rank(const void *left, const void *right) {
    const candidate *a = left, *b = right;
    if (!isnan(a->value) != !isnan(b->value))
        return isnan(a->value) ? -1 : 1;
    if (a->value != b->value && !isnan(a->value))
        return a->value > b->value ? -1 : 1;
    return a->number < b->number ? -1 : 1;
}

/* Writes the values and numbers of the k best candidates, padded with -inf and -1. Frees `all`. */
static void keep_best(candidate *all, int64_t count, int64_t k, bounded *out, int64_t *where) {
    qsort(all, (size_t)count, sizeof *all, by_rank);
    for (int64_t i = 0; i < k; i++) {
        out[i].value = i < count ? all[i].value : -INFINITY;
        where[i] = out[i].value == -INFINITY ? -1 : all[i].number;
    }
    free(all);
}

static void send(bounded *to, wide gradient) {
    to->value += gradient;
    to->tolerance += 16 * epsilon() * fabsl(gradient);
}

static void kbest_add(const algebra_line *l) {
    const int64_t ka = l->components[0], count = ka + l->components[1];
    candidate *all = allocate(count, sizeof *all);
    for (int64_t i = 0; i < count; i++)
        all[i] = (candidate){i < ka ? l->x[0][i] : l->x[1][i - ka], i};
    keep_best(all, count, l->results, l->out, l->where);
    for (int64_t i = 0; i < l->results && l->where[i] >= 0; i++)
        send(l->where[i] < ka ? &l->gradient[0][l->where[i]] : &l->gradient[1][l->where[i] - ka],
             l->upstream[i]);
}

static void kbest_dot(const algebra_line *l) {
    const int64_t n = l->length, ka = l->components[0], kb = l->components[1];
    candidate *all = allocate(n * ka * kb, sizeof *all);
    for (int64_t i = 0; i < n * ka * kb; i++) {
        const int64_t position = i / kb / ka;
        all[i] = (candidate){
            rounded_sum(l->x[0][i / kb % ka * n + position], l->x[1][i % kb * n + position]), i};
    }
    keep_best(all, n * ka * kb, l->results, l->out, l->where);
    for (int64_t i = 0; i < l->results && l->where[i] >= 0; i++) {
        const int64_t number = l->where[i], position = number / kb / ka;
        send(&l->gradient[0][number / kb % ka * n + position], l->upstream[i]);
        send(&l->gradient[1][number % kb * n + position], l->upstream[i]);
    }
}

static void kbest_prod(const algebra_line *l) {
    const int64_t n = l->length, ranks = l->components[0], k = l->results;
    int64_t *pointers = allocate(n * k, sizeof *pointers);
    for (int64_t i = 0; i < k; i++)
        l->out[i].value = i ? -INFINITY : 0;
    for (int64_t position = 0; position < n && k > 0; position++) {
        const int64_t count = (position ? k : 1) * ranks;
        candidate *all = allocate(count, sizeof *all);
        for (int64_t i = 0; i < count; i++)
            all[i] = (candidate){
                rounded_sum(l->out[i / ranks].value, l->x[0][i % ranks * n + position]), i};
        keep_best(all, count, k, l->out, pointers + position * k);
    }
    for (int64_t i = 0; i < k; i++) {
        int64_t rank = i;
        for (int64_t position = n - 1; position >= 0 && pointers[position * k + rank] >= 0;
             position--) {
            send(&l->gradient[0][pointers[position * k + rank] % ranks * n + position],
                 l->upstream[i]);
            rank = pointers[position * k + rank] / ranks;
        }
    }
    free(pointers);
}

/* Semirings other than k-best */

static wide scaled_by(wide upstream, wide factor) { return upstream == 0 ? 0 : upstream * factor; }

/* The upstream gradient of component c, or 0 where the result's score is the semiring's zero. */
static wide live_upstream(const algebra_line *l, int64_t c) {
    const int64_t score = identity_of(l->semiring, DIOID_ZERO, c) == 0 ? 0 : c;
    const bool is_zero =
        rounded((double)l->out[score].value) == identity_of(l->semiring, DIOID_ZERO, 0);
    return is_zero ? 0 : l->upstream[c];
}

static void multiply(const algebra_line *l) {
    const bool real = l->semiring == DIOID_REAL;
    for (int64_t c = 0; c < l->results; c++)
        l->out[c].value = real ? rounded((double)l->x[0][0] * (double)l->x[1][0])
                               : rounded_sum(l->x[0][c], l->x[1][c]);
    for (int64_t c = 0; c < l->results; c++) {
        for (int side = 0; side < 2; side++)
            send(&l->gradient[side][c],
                 real ? scaled_by(l->upstream[0], l->x[!side][0]) : live_upstream(l, c));
    }
}

static bounded bounded_product(wide value, int64_t factors) {
    return (bounded){value, (double)(factors + 1) * epsilon() * (fabsl(value) + smallest_normal())};
}

static void real_prod(const algebra_line *l) {
    const int64_t n = l->length;
    wide before = 1, after = 1;
    for (int64_t i = 0; i < n; i++) {
        l->gradient[0][i].value = before;
        before *= l->x[0][i];
    }
    for (int64_t i = n - 1; i >= 0; i--) {
        l->gradient[0][i] =
            bounded_product(scaled_by(l->upstream[0], l->gradient[0][i].value * after), n);
        after *= l->x[0][i];
    }
    *l->out = bounded_product(before, n);
}

static void log_prod(const algebra_line *l) {
    const int64_t n = l->length;
    for (int64_t c = 0; c < l->results; c++)
        reference_forward(find_operation(SUM_REAL), l->x[0] + c * n, n, &l->out[c]);
    for (int64_t i = 0; i < l->results * n; i++)
        l->gradient[0][i].value = live_upstream(l, i / n);
}

/* A dot, or the sum of a pair. */
static void sum_terms(const algebra_line *l) {
    const operation *op = find_operation((operation_id)l->semiring);
    const bool pair = l->kind == ADD, multiplies = !pair && l->semiring == DIOID_REAL;
    const int64_t n = pair ? 2 : l->length, count = n * l->results;
    wide *terms = allocate(count, sizeof *terms);
    bounded *of_terms = allocate(count, sizeof *of_terms);
    for (int64_t i = 0; i < count; i++)
        terms[i] = pair         ? l->x[i % 2][i / 2]
                   : multiplies ? l->x[0][i] * l->x[1][i]
                                : rounded_sum(l->x[0][i], l->x[1][i]);
    *l->where = reference_forward(op, terms, n, l->out);
    reference_backward(op, terms, n, l->upstream, of_terms);
    for (int64_t i = 0; i < count; i++) {
        for (int side = pair ? (int)(i % 2) : 0; side < (pair ? i % 2 + 1 : 2); side++) {
            bounded *to = &l->gradient[side][pair ? i / 2 : i];
            send(to, multiplies ? scaled_by(of_terms[i].value, l->x[!side][i]) : of_terms[i].value);
            to->tolerance += of_terms[i].tolerance;
        }
    }
    free(terms);
    free(of_terms);
}

void algebra_reference(const algebra_line *l) {
    if (l->semiring == DIOID_KBEST)
        (l->kind == ADD ? kbest_add : l->kind == PROD ? kbest_prod : kbest_dot)(l);
    else if (l->kind == PROD)
        (l->semiring == DIOID_REAL ? real_prod : log_prod)(l);
    else
        (l->kind == MUL ? multiply : sum_terms)(l);
}
