/* Long lattices whose states are numbered in order, as a decoder writes them. */
#include "model_case.h"

#include <float.h>

/* A dense topology whose states can all be reached from the first. */
static buffer ordered_lattice(int64_t states) {
    double *rows = allocate(24 * states, sizeof *rows), *row = rows;
    int64_t arcs = 0;
    for (int64_t target = 1; target < states; target++) {
        for (int64_t left = 1 + random_below(6); left > 0; left--, row += 4) {
            row[0] =
                (double)(target - 1 - (left > 1 ? random_below(target < 20 ? target : 20) : 0));
            row[1] = (double)target, row[2] = 0, row[3] = (double)arcs++;
        }
    }
    const buffer table = buffer_of(DIOID_I32, DIMS(arcs, 4), rows);
    free(rows);
    return table;
}

static int source_of(const buffer *table, int64_t arc) { return (int)get(table, 4 * arc); }
static int target_of(const buffer *table, int64_t arc) { return (int)get(table, 4 * arc + 1); }

static void add_in_logs(long double *sum, long double term) {
    const long double top = fmaxl(*sum, term);
    *sum = top == -INFINITY ? top : top + exact_log1p(expl(fminl(*sum, term) - top));
}

/* Blocks of states without a start score share an exponent, unless their masses drift too far. */
RANDOM_TEST(a_lattice_with_few_starts_agrees_with_its_recurrence, scaled(60, 6)) {
    const int64_t states = 2 + random_below(scaled(900, 200));
    buffer table = ordered_lattice(states), total = new_buffer(dtype, DIMS(1), DENSE);
    const int64_t count = table.count / 4;
    buffer arcs = new_buffer(dtype, DIMS(1, count), DENSE);
    buffer starts = new_buffer(dtype, DIMS(states), DENSE), ends = buffer_like(&starts);
    buffer out[] = {buffer_like(&arcs), buffer_like(&starts), buffer_like(&ends)};
    const double level = (double[]){0, -3, 9, -60}[round % 4], deviation = one_in(3) ? 40 : 2;
    for (int64_t arc = 0; arc < count; arc++) {
        const bool is_masked = target_of(&table, arc) > source_of(&table, arc) + 1 && one_in(9);
        set(&arcs, arc, is_masked ? -INFINITY : level + deviation * random_normal());
    }
    long double *alpha = allocate(2 * states, sizeof *alpha), *beta = alpha + states,
                sum = -INFINITY;
    for (int64_t state = 0; state < states; state++) {
        set(&starts, state, state == 0 || one_in(2 * states) ? random_normal() : -INFINITY);
        set(&ends, state, state == states - 1 || one_in(states) ? random_normal() : -INFINITY);
        alpha[state] = get(&starts, state), beta[state] = get(&ends, state);
    }
    for (int64_t arc = 0, back = count - 1; arc < count; arc++, back--) {
        add_in_logs(alpha + target_of(&table, arc),
                    alpha[source_of(&table, arc)] + get(&arcs, arc));
        add_in_logs(beta + source_of(&table, back),
                    beta[target_of(&table, back)] + get(&arcs, back));
    }
    for (int64_t state = 0; state < states; state++)
        add_in_logs(&sum, alpha[state] + get(&ends, state));

    const dioid_tensor scores[] = {arcs.view, starts.view, ends.view};
    const dioid_tensor marginals[] = {out[0].view, out[1].view, out[2].view};
    const dioid_model model = {sizeof model, DIOID_LATTICE, scores, 3, NULL, &table.view};
    OK(dioid_model_marginals(ctx, &model, NULL, marginals, &total.view, 0));
    expect_near("log partition", 0, get(&total, 0), sum, 4 * epsilon() * (fabsl(sum) + 100));
    /* The reference's logs round at each step of a path. */
    const long double slack =
        epsilon() + (double)states * (4 * DBL_EPSILON + fabsl(sum) * LDBL_EPSILON);
    for (int64_t arc = 0; arc < count; arc++) {
        const long double around = alpha[source_of(&table, arc)] + beta[target_of(&table, arc)];
        expect_near("arc", arc, get(out, arc), expl(around + get(&arcs, arc) - sum), slack);
    }
    for (int64_t at = 0; at < states; at++) {
        expect_near("start", at, get(out + 1, at), expl(get(&starts, at) + beta[at] - sum), slack);
        expect_near("final", at, get(out + 2, at), expl(alpha[at] + get(&ends, at) - sum), slack);
    }
    free(alpha);
    FREE(&table, &arcs, &starts, &ends, out, out + 1, out + 2, &total);
}

/* Two arcs lead from each state to the next. The sums sink or rise through the whole range of a
 * double, where the lighter arc is the first to underflow. */
TEST(a_long_lattice_keeps_its_lighter_arcs) {
    enum { STEPS = 1500 };
    buffer table = new_buffer(DIOID_I32, DIMS(2 * STEPS, 4), DENSE);
    buffer arcs = new_buffer(dtype, DIMS(1, 2 * STEPS), DENSE), out = buffer_like(&arcs);
    buffer starts = new_buffer(dtype, DIMS(STEPS + 1), DENSE), ends = buffer_like(&starts);
    buffer total = new_buffer(dtype, DIMS(1), DENSE);
    for (int state = 0; state <= STEPS; state++) {
        set(&starts, state, state == 0 ? 0 : -INFINITY);
        set(&ends, state, state == STEPS ? 0 : -INFINITY);
    }
    const double levels[] = {-707, -1, 1, 700};
    for (int turn = 0; turn < COUNT(levels); turn++) {
        for (int arc = 0; arc < 2 * STEPS; arc++) {
            const int row[] = {arc / 2, arc / 2 + 1, 0, arc};
            for (int column = 0; column < 4; column++)
                set(&table, 4 * arc + column, row[column]);
            set(&arcs, arc, levels[turn] - 3 * (arc % 2));
        }
        const dioid_tensor scores[] = {arcs.view, starts.view, ends.view};
        const dioid_model model = {sizeof model, DIOID_LATTICE, scores, 3, NULL, &table.view};
        OK(dioid_model_marginals(ctx, &model, NULL, (dioid_tensor[3]){out.view}, &total.view, 0));
        const long double light = expl(-3), wanted = STEPS * (levels[turn] + exact_log1p(light));
        expect_near("log partition", turn, get(&total, 0), wanted, 8 * epsilon() * fabsl(wanted));
        for (int arc = 0; arc < 2 * STEPS; arc++)
            expect_near("marginal", arc, get(&out, arc), (arc % 2 ? light : 1) / (1 + light),
                        2 * STEPS * DBL_EPSILON + epsilon());
    }
    FREE(&table, &arcs, &out, &starts, &ends, &total);
}

/* Such a lattice has a check of its own. */
TEST(one_bad_entry_of_an_ordered_lattice_is_refused) {
    enum { STATES = 200 };
    buffer table = ordered_lattice(STATES), total = new_buffer(dtype, DIMS(1), DENSE);
    const int64_t arcs = table.count / 4, last = 4 * (arcs - 1);
    const dioid_tensor ends = {(double[]){0}, dtype, 1, {STATES}};
    const dioid_tensor scores[] = {{ends.data, dtype, 2, {1, arcs}}, ends, ends};
    const dioid_model model = {sizeof model, DIOID_LATTICE, scores, 3, NULL, &table.view};
    const struct {
        int column;
        int64_t value;
    } faults[] = {{0, -2}, {0, INT32_MIN}, {1, STATES}, {2, 1}, {2, -1}, {3, arcs}, {3, -1}};
    for (int i = 0; i < COUNT(faults); i++) {
        const double right = get(&table, last + faults[i].column);
        set(&table, last + faults[i].column, (double)faults[i].value);
        REFUSED(dioid_model_log_partition(ctx, &model, &total.view, 0), INDEX, "but there are");
        set(&table, last + faults[i].column, right);
    }
    set(&table, last, STATES - 1); /* a loop */
    REFUSED(dioid_model_log_partition(ctx, &model, &total.view, 0), INDEX, "out of the order");
    set(&table, last, 0), set(&table, last + 1, 1); /* into a state that arcs have left */
    REFUSED(dioid_model_log_partition(ctx, &model, &total.view, 0), INDEX, "out of the order");
    expect_untouched(&total);
    FREE(&table, &total);
}

GROUP_OF(lattices, IN_BOTH_PRECISIONS(a_lattice_with_few_starts_agrees_with_its_recurrence),
         IN_BOTH_PRECISIONS(a_long_lattice_keeps_its_lighter_arcs),
         ONCE(one_bad_entry_of_an_ordered_lattice_is_refused));
