/* The two passes that every log-domain fold makes over a block: one for the peaks, and one over the
 * weights. The notation is that of log_domain.h. */
#pragma once

#include "reduce/log_domain.h"

INLINE void peak_step(cursor at, const vec *state, begun_exp begun, vec *peak) {
    *peak = vec_max(*peak, fetch_input(at, 0, -REAL_INF));
}

/* Sets each line's PEAK, and returns whether any is +inf. A peak may miss a NaN, but the mass will
 * not. */
static bool find_column_peaks(const tile *shared, vec *state, int fields) {
    const tile t = *shared;
    const pass p = {peak_step, .maxima = 1, .fields = fields, .target = PEAK,
                    .reads_one_input = true};
    clear_totals(p, t.lines, state);
    fold_columns(p, &t, state);
    mask infinite = mask_first(0);
    for (int64_t line = 0; line < t.lines; line += LANES, state += fields)
        infinite = mask_or(infinite, vec_eq(state[PEAK], vec_splat(REAL_INF)));
    return mask_any(infinite);
}

/* AVX-512 has the registers to find the next row's peak in the loop over this row's exps. */
enum { FINDS_NEXT_PEAK = sizeof(vec) > 32 };

/* Finds the peaks, runs the pass `p` that needs them, and returns whether any peak was +inf. Each
 * row's peak is found one row early: the row is then in L1 for its exps, which need not wait for
 * the peak. */
INLINE bool fold_weights(pass p, const tile *shared, vec *state) {
    const tile t = *shared;
    const bool given = p.infinite;
    clear_totals(p, t.lines, state);
    if (t.form == COLUMNS) {
        p.infinite |= find_column_peaks(shared, state, p.fields);
        fold_columns(p, &t, state);
        return p.infinite;
    }
    fill_field(state, p.fields, t.lines, PEAK, 0);
    bool any = given;
    for (int64_t line = -1; line < t.lines; line++) {
        const real *next = line_of(t.in[0], least(line + 1, t.lines - 1)).data;
        ASSUME(next || t.length == 0);
        if (line + 1 < t.lines && (line < 0 || !FINDS_NEXT_PEAK))
            *state_lane(state, p.fields, line + 1, PEAK) = find_row_peak(next, t.length);
        if (line < 0)
            continue;
        p.infinite = given || *state_lane(state, p.fields, line, PEAK) == REAL_INF;
        any |= p.infinite;
        // NOLINTNEXTLINE(clang-analyzer-deadcode.DeadStores): read if FINDS_NEXT_PEAK
        const real peak = fold_row(p, &t, line, state, FINDS_NEXT_PEAK, next);
        if (FINDS_NEXT_PEAK && line + 1 < t.lines)
            *state_lane(state, p.fields, line + 1, PEAK) = peak;
    }
    return any;
}

INLINE begun_exp begin_rounded(cursor at, const vec *state) {
    return fetch_weight(ROUNDED_SHIFT, at, 0, shift_of(state[PEAK]));
}

INLINE void mass_step(cursor at, const vec *state, begun_exp begun, vec *mass) {
    *mass = vec_fma(exp_polynomial(begun.exp.r), begun.exp.scale, *mass);
}

INLINE bool fold_mass(fold_step *step, fold_begin *begin_exp, const tile *t, vec *state,
                      int fields) {
    const pass p = {step,
                    begin_exp,
                    .sums = 1,
                    .fields = fields,
                    .reads = PEAK + 1,
                    .target = MASS,
                    .reads_one_input = step == mass_step};
    return fold_weights(p, t, state);
}
