/* The forward pass of lattice.c over a whole block of arcs, under one gauge. */
#pragma once

#include "graphs/lattice.h"

#include <string.h>

/* A row of a dense topology fills two lanes, and the high half of the first is its target. */
enum {
    ROW_LANES = 2,
    VECTOR_ROWS = LANES / ROW_LANES,
    ROWS_IN_LINE = CACHE_LINE_REALS / ROW_LANES
};

INLINE ivec targets_at(const sentence *s, int64_t arc) {
    uvec rows;
    memcpy(&rows, (const int32_t *)s->topology.at.data + arc * ARC_COLUMNS, sizeof rows);
    return (ivec)(rows >> 32);
}

INLINE mask first_lanes_of_rows(void) { return ivec_eq(ivec_iota() & 1, ivec_splat(0)); }

/* Sets m->goes_on, and returns false if a target may have a start score. */
INLINE bool find_runs(const lattice_sums *m, const sentence *s, int64_t first, int64_t count) {
    const end_list starts = m->starts;
    if (count <= VECTOR_ROWS || starts.count == 0)
        return false;
    const ivec below = ivec_splat(starts.ends->state - 1);
    const ivec above = ivec_splat(starts.ends[starts.count - 1].state + 1);
    mask may_start = mask_first(0);
    for (int64_t next = 1; next < count; next += VECTOR_ROWS) {
        const int64_t i = least(next, count - VECTOR_ROWS);
        const ivec own = targets_at(s, first + i), before = targets_at(s, first + i - 1);
        may_start = mask_or(may_start, mask_and(ivec_gt(own, below), ivec_gt(above, own)));
        vec_store(m->goes_on + ROW_LANES * i, vec_keep(ivec_eq(own, before), vec_splat(1)));
    }
    m->goes_on[0] = 0;
    vec_store(m->goes_on + ROW_LANES * count, vec_zero());
    return !mask_any(mask_and(may_start, first_lanes_of_rows())) &&
           m->states[arc_at(s, first, ARC_TARGET)].exponent == -REAL_INF;
}

/* A block's phases read in bursts, which the CPU's own prefetching does not keep up with. */
INLINE void prefetch_arc(const lattice_sums *m, const sentence *s, int64_t arc) {
    prefetch((uintptr_t)s->topology.at.data + (uintptr_t)arc * ARC_COLUMNS * sizeof(int32_t));
    prefetch((uintptr_t)m->factors + (uintptr_t)arc * sizeof(real));
}

/* Adds the block's arc `i` to `mass`, which is that of the arc before, and returns the sum. */
INLINE real add_arc(const lattice_sums *m, const sentence *s, int64_t first, int64_t i, real gauge,
                    real mass) {
    const lattice_state *from = &m->states[arc_at(s, first + i, ARC_SOURCE)];
    /* As part_of(), in vectors, which clamp without a branch. */
    const vec exponent = vec_splat(from->exponent) + vec_splat(m->exponents[i] - gauge);
    const real factor = scaled(vec_splat(m->mantissas[i]),
                               SCALES_FAR ? exponent : vec_min(exponent, vec_splat(1023)))[0];
    real sum = factor * from->mantissa;
    add_one(&sum, m->goes_on[ROW_LANES * i], mass);
    m->states[arc_at(s, first + i, ARC_TARGET)] = (lattice_state){sum, {gauge}};
    m->factors[first + i] = factor;
    return m->masses[ROW_LANES * i] = sum;
}

/* Sums a block under one gauge, without a branch for the end of each state, which would be
 * mispredicted. Returns false, with its states as they were, if one may have a start score, or has
 * a mass out of range. The topology has to be dense. */
INLINE bool sum_block(const lattice_sums *m, const sentence *s, int64_t first, int64_t count,
                      real gauge) {
    if (!find_runs(m, s, first, count))
        return false;
    real mass = 0;
    int64_t next = 0;
    for (; next + ROWS_IN_LINE <= count; next += ROWS_IN_LINE) {
        prefetch_arc(m, s, first + next + 2L * ARC_BLOCK);
        UNROLL
        for (int i = 0; i < ROWS_IN_LINE; i++)
            mass = add_arc(m, s, first, next + i, gauge, mass);
    }
    for (; next < count; next++)
        mass = add_arc(m, s, first, next, gauge, mass);
    vec_store(m->masses + ROW_LANES * count, vec_splat(1));
    /* Adding the next arc's `goes_on` exempts an unfinished mass from the lower bound. */
    mask is_astray = mask_first(0);
    for (int64_t i = 0; i < ROW_LANES * count; i += LANES) {
        const vec sums = vec_load(m->masses + i), goes_on = vec_load(m->goes_on + i + ROW_LANES);
        is_astray = mask_or(is_astray, mask_or(vec_lt(sums + goes_on, vec_splat(LEAST_MASS)),
                                               vec_not_le(sums, vec_splat(LARGEST_MASS))));
    }
    const bool fails = mask_any(mask_and(is_astray, first_lanes_of_rows()));
    for (int64_t i = 0; i < count && fails; i++)
        m->states[arc_at(s, first + i, ARC_TARGET)] = UNREACHED;
    return !fails;
}
