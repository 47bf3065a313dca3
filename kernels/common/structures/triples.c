/* Staging for rules of the form TRIPLES, whose b is multiplied by their matrix. chart.h defines it.
 */
#include "preconditions.h"
#include "structures/means.h"

INLINE void blend_as(blending how, const chart *c, const rule *r, real *field) {
    const int64_t count = r->count, pitch = c->pitch, step = cell_step(c, r->b.step);
    real *cells = field + cell_at(c, r->b.first);
    for (real *staged = field, *end = field + r->terms * pitch; staged < end;
         staged += pitch, cells += step) {
        for (int64_t i = 0; i < count; i += LANES) {
            const vec x = vec_load(staged + i), y = vec_load(cells + i);
            vec_store((how == INTO_CELLS ? cells : staged) + i, how == TIMES_CELLS ? x * y : x + y);
        }
    }
}

void EXPORTED(blend_cells)(const chart *c, const rule *r, blending how, real *field) {
    assert(r->form == TRIPLES);
    if (how == TIMES_CELLS)
        blend_as(TIMES_CELLS, c, r, field);
    else if (how == PLUS_CELLS)
        blend_as(PLUS_CELLS, c, r, field);
    else
        blend_as(INTO_CELLS, c, r, field);
}

/* Without means, one loop can exponentiate the scores and multiply them by b. */
static checksum stage_products(const chart *c, const inside_weights *w, plane from, const rule *r) {
    real *const mantissas = w->mantissas, *const exponents = w->exponents;
    const int64_t pitch = c->pitch, end = r->terms * pitch, step = cell_step(c, r->b.step);
    EXPORTED(copy).copy(&(plane){exponents, pitch, 1}, &from, r->terms, r->count);
    checksum seen = {0};
    for (int64_t i = 0; i < r->count; i += LANES) {
        const mask has_score =
            mask_and(lanes_below(r->count, i), mask_not(mask_first(i == 0 && r->forbids_first)));
        for (int64_t at = i, b = cell_at(c, r->b.first) + i; at < end; at += pitch, b += step) {
            const vec scores = vec_keep(has_score, vec_load(exponents + at));
            const exp_split s = split(scores);
            wide own = {1 + s.rest, s.n};
            if (UNLIKELY(!mask_all(vec_le(vec_abs(scores), vec_splat(HARMLESS_SCORE))))) {
                own = wide_exp(scores);
                add_to_checksum(&seen, own.exponent);
            }
            vec_store(mantissas + at, own.mantissa * vec_load(mantissas + b));
            vec_store(exponents + at, own.exponent + vec_load(exponents + b));
        }
    }
    return seen;
}

checksum EXPORTED(stage_triples)(const averaging *s, const score_view *views, const rule *r) {
    const plane from = plane_of(views, &r->matrix);
    if (s->of == NO_MEAN && from.data)
        return stage_products(s->c, s->p, from, r);
    const checksum seen = EXPORTED(stage_weights)(s->c, s->p, s->item, views, r);
    if (s->of != NO_MEAN) {
        stage_means(s, r);
        EXPORTED(blend_cells)(s->c, r, PLUS_CELLS, s->c->means);
    }
    if (s->of > ENTROPY)
        EXPORTED(blend_cells)(s->c, r, PLUS_CELLS, s->q->exponents);
    EXPORTED(blend_cells)(s->c, r, TIMES_CELLS, s->p->mantissas);
    EXPORTED(blend_cells)(s->c, r, PLUS_CELLS, s->p->exponents);
    return seen;
}
