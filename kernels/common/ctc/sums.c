/* CTC's log partition and marginals. Each state has an exponent of its own (see
 * structures/weights.h), since on a long, sharp utterance the states that matter later are far
 * below a frame's best.
 *
 * Every sum has two terms. The forward pass notes their *odds*, and the backward pass only splits
 * each marginal by them, which needs neither scores nor exponents. */
#include "ctc/target.h"
#include "preconditions.h"

#if REAL_BITS == 64
#include "math/log.h"
#include "structures/weights.h"

/* A mantissa changes by under three bits in a frame, so it needs normalising only this often. */
enum { NORMALISED_FRAMES = 64 };

typedef struct weights_line {
    real *mantissas, *exponents;
} weights_line;

typedef struct ctc_sums {
    ctc_target target;
    weights_line frame, blanks, labels; /* the labels start one pair early, with the weight 0 */
    vec *odds, *odds_end;               /* two for each vector of each frame's band */
    real last_odds;                     /* of the total */
} ctc_sums;

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    assert(is_vector_aligned(memory) && !(uses & ~(unsigned)(FOR_WEIGHTS | FOR_MARGINALS)));
    const sentence *s = &largest->sentence;
    const int64_t pairs = pairs_for(s->entries);
    allotment a = {memory, 0};
    ctc_sums *placed = take(&a, true, 1, sizeof *placed), m = {allot_target(&a, s, pairs)};
    weights_line *const lines[] = {&m.frame, &m.blanks, &m.labels};
    for (int i = 0; i < 3; i++) {
        lines[i]->mantissas = reals(&a, true, pairs + (int64_t)HELD_VECTORS * LANES);
        lines[i]->exponents = reals(&a, true, pairs + (int64_t)HELD_VECTORS * LANES);
    }
    m.odds = take(&a, uses & FOR_MARGINALS, 2 * s->length * (pairs / LANES), sizeof(vec));
    if (placed) {
        m.labels = (weights_line){m.labels.mantissas + LANES, m.labels.exponents + LANES};
        *placed = m;
    }
    return a.used;
}

INLINE wide load_weights(weights_line line, int64_t i) {
    return (wide){vec_load(line.mantissas + i), vec_load(line.exponents + i)};
}

INLINE void store_weights(weights_line line, int64_t i, vec mantissa, vec exponent) {
    vec_store(line.mantissas + i, mantissa);
    vec_store(line.exponents + i, exponent);
}

/* Returns a + b. The `odds` are the smaller term's share, with the sign of a - b. One number so
 * gives both shares all their digits. */
INLINE wide add(wide a, wide b, vec *odds) {
    const vec exponent = vec_max(a.exponent, b.exponent),
              top = vec_max(exponent, vec_splat(-REAL_MAX));
    const vec x = scaled(a.mantissa, a.exponent - top), y = scaled(b.mantissa, b.exponent - top);
    if (odds)
        *odds = vec_with_sign(vec_min(x, y) / vec_max(x + y, vec_splat(REAL_MIN)), x - y);
    return (wide){x + y, exponent};
}

typedef struct two_shares {
    vec of_a, of_b;
} two_shares;

INLINE two_shares split_by(vec odds, vec marginal) {
    const vec smaller = marginal * vec_abs(odds), larger = marginal - smaller;
    const mask b_is_larger = ivec_gt(ivec_splat(0), (ivec)odds);
    return (two_shares){vec_select(b_is_larger, smaller, larger),
                        vec_select(b_is_larger, larger, smaller)};
}

/* Goes down the pairs, so that each reads the label before it while that is still the old one. */
INLINE vec *advance(bool keeps_odds, bool holds_classes, const ctc_sums *sums, band b, vec *odds) {
    const ctc_sums m = *sums;
    const class_table mantissas = class_table_of(holds_classes, m.frame.mantissas),
                      exponents = class_table_of(holds_classes, m.frame.exponents);
    const wide of_blank = {vec_splat(*m.frame.mantissas), vec_splat(*m.frame.exponents)};
    for (int64_t j = b.end - LANES; j >= b.begin; j -= LANES) {
        const wide blank = load_weights(m.blanks, j);
        const wide entering = add(blank, load_weights(m.labels, j - 1), keeps_odds ? odds++ : NULL);
        const mask skips = skips_at(&m.target, j);
        const wide moved = {vec_select(skips, entering.mantissa, blank.mantissa),
                            vec_select(skips, entering.exponent, blank.exponent)};
        const wide label = add(load_weights(m.labels, j), moved, keeps_odds ? odds++ : NULL);
        store_weights(m.blanks, j, entering.mantissa * of_blank.mantissa,
                      entering.exponent + of_blank.exponent);
        store_weights(m.labels, j, label.mantissa * of_labels(&mantissas, &m.target, j),
                      label.exponent + of_labels(&exponents, &m.target, j));
    }
    return odds;
}

static void normalise(weights_line line, band b) {
    for (int64_t j = b.begin; j < b.end; j += LANES) {
        const log_parts parts = log_reduce(vec_load(line.mantissas + j));
        store_weights(line, j, parts.mantissa, vec_load(line.exponents + j) + parts.n);
    }
}

static void inside(void *memory, const model_item *item, int count, bool others, expectation of,
                   totals *found) {
    assert(count == 1 && !others && of == NO_MEAN);
    ctc_sums *m = memory;
    const ctc_target *t = &m->target;
    read_target(&m->target, &item->sentence);
    for (int64_t j = -LANES; j < pairs_for(t->labels); j += LANES) {
        store_weights(m->labels, j, vec_splat(1), vec_splat(-REAL_INF));
        store_weights(m->blanks, j + LANES, vec_splat(1), vec_splat(-REAL_INF));
    }
    m->blanks.exponents[0] = 0;
    checksum seen = {0};
    vec *odds = m->odds;
    for (int64_t frame = 0; frame < t->frames; frame++) {
        read_frame(t, item, item->scores, frame, m->frame.exponents);
        for (int64_t i = 0; i < t->distinct; i += LANES) {
            const wide own = wide_exp(vec_load(m->frame.exponents + i));
            store_weights(m->frame, i, own.mantissa, own.exponent);
            add_to_checksum(&seen, own.exponent);
        }
        const band b = band_at(t, frame);
        if (can_hold_classes(t))
            odds = odds ? advance(true, true, m, b, odds) : advance(false, true, m, b, NULL);
        else
            odds = odds ? advance(true, false, m, b, odds) : advance(false, false, m, b, NULL);
        if (frame % NORMALISED_FRAMES == NORMALISED_FRAMES - 1)
            normalise(m->blanks, b), normalise(m->labels, b);
    }
    vec last_odds;
    const wide total =
        add(load_weights(m->blanks, t->labels), load_weights(m->labels, t->labels - 1), &last_odds);
    m->odds_end = odds;
    m->last_odds = last_odds[0];
    const wide_scalar z = wide_of(total.mantissa[0], total.exponent[0]);
    *found = checked(log_of_weight(z.exponent, z.mantissa), seen);
}

/* The marginals of a frame's states. That of label j is stayed[j] + handed_back[j + 1]. */
typedef struct flows {
    real *blanks, *stayed, *handed_back;
} flows;

/* Sums the frame's marginals into `line`, by distinct class, and passes them on to the frame
 * before.
 */
INLINE const vec *go_back(const ctc_target *target, flows f, band b, const vec *odds, real *line) {
    const ctc_target t = *target;
    for (int64_t i = 0; i < t.distinct; i += LANES)
        vec_store(line + i, vec_zero());
    vec of_blanks = vec_zero();
    for (int64_t j = b.begin; j < b.end; j += LANES) {
        const vec blank = vec_load(f.blanks + j);
        const vec label = vec_load(f.stayed + j) + vec_load(f.handed_back + j + 1);
        of_blanks += blank;
        UNROLL
        for (int lane = 0; lane < LANES; lane++)
            line[t.places[j + lane]] += label[lane];
        const two_shares of_label = split_by(*--odds, label);
        const mask skips = skips_at(&t, j);
        const two_shares entering = split_by(*--odds, blank + vec_keep(skips, of_label.of_b));
        vec_store(f.stayed + j, of_label.of_a);
        vec_store(f.blanks + j, entering.of_a + vec_drop(skips, of_label.of_b));
        vec_store(f.handed_back + j, entering.of_b);
    }
    f.handed_back[b.end] = 0;
    line[0] = vec_sum_lanes(of_blanks);
    return odds;
}

static void outside(void *memory, const model_item *item, const double *weight, expectation of,
                    double *variances) {
    const ctc_sums *m = memory;
    const ctc_target *t = &m->target;
    assert(m->odds && of == NO_MEAN);
    const flows f = {m->blanks.mantissas, m->labels.mantissas - LANES, m->blanks.exponents};
    for (int64_t j = 0; j <= pairs_for(t->labels); j++)
        f.blanks[j] = f.stayed[j] = f.handed_back[j] = 0;
    const two_shares last = split_by(vec_splat(m->last_odds), vec_splat(1));
    f.blanks[t->labels] = last.of_a[0];
    f.handed_back[t->labels] = last.of_b[0];
    const vec *odds = m->odds_end;
    real *const line = m->frame.mantissas;
    for (int64_t frame = t->frames - 1; frame >= 0; frame--) {
        odds = go_back(t, f, band_at(t, frame), odds, line);
        for (int64_t i = 0; i < t->distinct; i++)
            add_to_output(item, EMISSIONS, frame, t->classes[i],
                          *weight * (line[i] > 1 ? 1 : line[i]));
    }
}

const model_passes EXPORTED(ctc_sums) = {
    .lay_out = lay_out, .inside = inside, .outside = outside, .in_float64 = true};
#endif
