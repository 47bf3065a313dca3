/* Scores, and their sums along paths: as plain doubles, or in exact passes as long sums. */
#include "structures/paths/paths.h"

void dio_load_slots(const path_memory *m, const score_view *views, double *to) {
    const int32_t dtype = dtype_of(m->graph.item);
    to[0] = 0;
    for (int64_t slot = 1; slot < m->size.slots; slot++) {
        const part p = m->grammar->locate(&m->graph, slot);
        to[slot] = p.tensor == PADDING ? 0 : load_score(views, dtype, p);
    }
}

totals dio_begin_path_pass(path_memory *m, const model_item *item, const score_view *views,
                           path_logs *logs) {
    m->graph.item = item, m->graph.sentence = &item->sentence;
    m->size = m->grammar->measure(item);
    if (m->grammar->prepare)
        m->grammar->prepare(&m->graph);
    dio_load_slots(m, views, logs->scores);
    double checksum = 0, top = 0, size = 0; /* the last is the largest finite magnitude */
    for (const double *score = logs->scores; score < logs->scores + m->size.slots; score++) {
        checksum += *score * 0x1p-64;
        top = *score > top ? *score : top;
        size = isfinite(*score) && fabs(*score) > size ? fabs(*score) : size;
    }
    logs->limbs = m->is_exact ? limbs_for(size) : 1;
    if (logs->nodes)
        memset(logs->nodes, 0, (size_t)logs->limbs * sizeof(double));
    return checksum <= DBL_MAX ? (totals){.peak = top} : (totals){checksum, NAN};
}

/* A small score needs no splitting, as dio_set_node() moves whole numbers out of limb 0. */
static inline void add_score(double *sum, double score) {
    if (fabs(score) < 1024)
        *sum += score;
    else
        add_to_limbs(sum, score);
}

static inline __attribute__((always_inline)) int64_t
add_up_exactly(int limbs, const path_memory *m, const path_logs *logs, int64_t count) {
    const double *const nodes = logs->nodes, *const scores = logs->scores, *top = NULL;
    double *sum = m->term_logs;
    for (const path_term *t = m->terms, *end = t + count; t < end; t++, sum += limbs) {
        const double *first = nodes + t->from * limbs, *second = nodes + t->second_from * limbs;
#pragma GCC unroll 6
        for (int j = 0; j < limbs; j++)
            sum[j] = first[j] + second[j];
        add_score(sum, scores[t->slot]);
        add_score(sum, scores[t->second_slot]);
        if (*sum > -INFINITY && (!top || limb_difference(sum, top, limbs) > 0))
            top = sum;
    }
    return top ? (top - m->term_logs) / limbs : -1;
}

int64_t dio_add_up_terms(const path_memory *m, const path_logs *logs, int64_t count) {
    if (m->is_exact)
        return logs->limbs == FLOAT_LIMBS ? add_up_exactly(FLOAT_LIMBS, m, logs, count)
                                          : add_up_exactly(logs->limbs, m, logs, count);
    int64_t best = -1;
    double top = -INFINITY;
    for (int64_t i = 0; i < count; i++) {
        const double sum = m->term_logs[i] =
            logs->nodes[m->terms[i].from] + logs->scores[m->terms[i].slot];
        best = sum > top ? i : best;
        top = sum > top ? sum : top;
    }
    return best;
}

/* The fractions are split anew, or their limb would grow along a path and lose digits. */
void dio_set_node(const path_memory *m, const path_logs *logs, int64_t node, int64_t best,
                  double more) {
    const double *term = logs_at(logs, m->term_logs, best < 0 ? 0 : best);
    const double fractions = best < 0 ? -INFINITY : *term + more;
    double *own = logs_at(logs, logs->nodes, node);
    for (int j = 1; j < logs->limbs; j++)
        own[j] = best < 0 ? 0 : term[j];
    *own = m->is_exact ? 0 : fractions;
    if (m->is_exact)
        add_to_limbs(own, fractions);
}
