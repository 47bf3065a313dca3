/* The best spanning trees.
 *
 * The best takes O(n^2), by Tarjan's dense form of the algorithm of Chu, Liu and Edmonds. Each
 * group chooses its best arc in, and a path of choices grows until it meets the root or itself. A
 * cycle becomes one group, in which an arc scores what it gains over the choice that it would
 * replace. For one root child, a group turns to the root only once no other arc into it is left
 * (Gabow and Tarjan).
 *
 * The k best follow kernels/ranking.h, with a position for each word and a term for each head. Each
 * candidate is a search of its own, so a rank takes O(n^3). */
#include "preconditions.h"
#include "spanning/arcs.h"

#if REAL_BITS == 64
#include <string.h>

tree_search EXPORTED(allot_search)(allotment *a, int64_t words, unsigned uses) {
    const int64_t pitch = pitch_for_words(words);
    tree_search s = {.pitch = pitch};
    s.rows = reals(a, true, (words + 1) * pitch);
    s.dependents = take(a, true, (words + 1) * pitch, sizeof(lane_int));
    s.owners = take(a, true, pitch, sizeof(lane_int));
    s.groups = take(a, true, 2 * words + 1, sizeof(word_group));
    s.duals = take(a, uses & FOR_HUGE_SCORES, 2 * words + 1, sizeof(group_dual));
    s.path = take(a, true, words + 1, sizeof(int64_t));
    return s;
}

/* Chooses the best arc into a group from outside it. Ties go to the first head. */
static void choose_arc(const tree_search *s, int64_t group) {
    word_group *own = &s->groups[group];
    const real *row = s->rows + own->row * s->pitch;
    vec best = vec_splat(-REAL_INF);
    ivec heads = ivec_splat(0);
    mask is_barred = mask_first(s->has_one_root);
    for (int64_t i = 0; i <= s->words; i += LANES, is_barred = mask_first(0)) {
        is_barred = mask_or(is_barred, ivec_eq(ivec_load(s->owners + i), ivec_splat(group)));
        const vec score = vec_select(is_barred, vec_splat(-REAL_INF), vec_load(row + i));
        heads = ivec_select(vec_lt(best, score), ivec_iota() + i, heads);
        best = vec_max(score, best);
    }
    const real top = vec_max_lanes(best);
    const vec firsts = -__builtin_convertvector(heads, vec);
    own->head = -(int64_t)vec_max_lanes(
        vec_select(vec_eq(best, vec_splat(top)), firsts, vec_splat(-REAL_INF)));
    own->score = row[own->head];
    own->dependent = group <= s->words ? group : s->dependents[own->row * s->pitch + own->head];
}

/* Makes a `member` part of the `cycle`, whose row is that of its first member. */
static void absorb(const tree_search *s, int64_t cycle, int64_t member) {
    word_group *own = &s->groups[member];
    const int64_t from = own->row * s->pitch, to = s->groups[cycle].row * s->pitch;
    own->parent = cycle;
    for (int64_t i = 0; i <= s->words; i += LANES) {
        const ivec owners = ivec_load(s->owners + i);
        ivec_store(s->owners + i,
                   ivec_select(ivec_eq(owners, ivec_splat(member)), ivec_splat(cycle), owners));
        if (s->duals)
            continue;
        const vec gain = vec_load(s->rows + from + i) - own->score,
                  old = vec_load(s->rows + to + i);
        const ivec dependents =
            member <= s->words ? ivec_splat(member) : ivec_load(s->dependents + from + i);
        const mask wins = from == to ? mask_first(LANES) : vec_lt(old, gain);
        vec_store(s->rows + to + i, vec_select(wins, gain, old));
        ivec_store(s->dependents + to + i,
                   ivec_select(wins, dependents, ivec_load(s->dependents + to + i)));
    }
}

/* Returns the number of groups, counting the root, or 0 if there is no tree. */
static int64_t contract(const tree_search *s) {
    int64_t groups = s->words + 1, root_children = 0;
    for (int64_t word = 1; word <= s->words; word++) {
        int64_t depth = 0;
        for (int64_t group = s->owners[word]; s->groups[group].state != ROOTED;) {
            if (s->groups[group].state == ON_PATH) {
                const int64_t first = group;
                s->groups[group = groups++] = (word_group){s->groups[s->path[depth - 1]].row};
                do
                    absorb(s, group, s->path[--depth]);
                while (s->path[depth] != first);
            }
            word_group *own = &s->groups[s->path[depth++] = group];
            own->state = ON_PATH;
            (s->duals ? EXPORTED(choose_arc_exactly) : choose_arc)(s, group);
            root_children += own->head == 0;
            if (!(own->score > -REAL_INF) || (s->has_one_root && root_children > 1))
                return 0;
            group = s->owners[own->head];
        }
        while (depth > 0)
            s->groups[s->path[--depth]].state = ROOTED;
    }
    return groups;
}

/* Sets `heads` to the best tree under s->rows, and returns whether there is one. */
static bool search(tree_search *s, int64_t *heads) {
    for (int64_t i = 0; i < in_whole_vectors(s->words + 1); i++)
        s->owners[i] = i <= s->words ? i : 0;
    for (int64_t word = 0; word <= s->words; word++)
        s->groups[word] = (word_group){word, .state = word ? UNSEEN : ROOTED};
    const int64_t groups = s->group_count = contract(s);
    /* The arc into a cycle replaces the choice of each group within it that holds its dependent. */
    for (int64_t group = groups - 1; group > 0; group--) {
        const word_group *own = &s->groups[group];
        if (own->state == ENTERED)
            continue;
        heads[own->dependent] = own->head;
        for (int64_t inner = own->dependent; inner != group; inner = s->groups[inner].parent)
            s->groups[inner].state = ENTERED;
    }
    return groups > 0;
}

static long_sum score_of(const tree_search *s, const real *scores, const int64_t *heads) {
    long_sum total = {0};
    for (int64_t word = 1; word <= s->words; word++)
        add_to_limbs(total.limbs, scores[word * s->pitch + heads[word]]);
    return total;
}

static void copy_rows(const tree_search *s, const real *scores) {
    memcpy(s->rows + s->pitch, scores + s->pitch, (size_t)(s->words * s->pitch) * sizeof(real));
}

real EXPORTED(find_best_tree)(tree_search *s, const model_item *item, const real *scores,
                              int64_t *heads) {
    s->words = item->sentence.length;
    s->has_one_root = item->grammar->has_one_root;
    copy_rows(s, scores);
    if (!search(s, heads))
        return -REAL_INF;
    const long_sum total = score_of(s, scores, heads);
    return long_value(&total);
}

/* The passes */

typedef struct best_trees {
    tree_search search;
    real *scores;
    int64_t *trees;  /* the heads of each rank so far, and of one candidate */
    int64_t *agreed; /* for each earlier rank: up to which word it has the heads of the last */
    ranking ranking;
} best_trees;

static size_t lay_out(void *memory, const model_item *largest, unsigned uses, int64_t k) {
    assert(is_vector_aligned(memory) && uses & FOR_MAXIMA);
    const int64_t words = largest->sentence.length;
    allotment a = {memory, 0};
    best_trees *placed = take(&a, true, 1, sizeof *placed),
               m = {EXPORTED(allot_search)(&a, words, uses)};
    m.scores = reals(&a, true, (words + 1) * m.search.pitch);
    m.trees = take(&a, true, (k + 1) * (words + 1), sizeof(int64_t));
    m.agreed = take(&a, true, k, sizeof(int64_t));
    m.ranking = allot_ranking(&a, true, k, words + 1);
    if (placed)
        *placed = m;
    return a.used;
}

static void maximise(void *memory, const model_item *item, int count, totals *best) {
    assert(count == 1);
    best_trees *m = memory;
    const checksum seen = EXPORTED(load_arcs)(item, item->scores, m->search.pitch, m->scores);
    *best = checked((totals){0}, seen);
    if (has_distribution(seen))
        best->log_partition = EXPORTED(find_best_tree)(&m->search, item, m->scores, m->trees);
}

INLINE int64_t *tree_of(const best_trees *m, int64_t rank) {
    return m->trees + rank * (m->search.words + 1);
}

/* Starts a search among the trees that have these `heads` for the words up to `last`. */
static void fix_heads(const best_trees *m, const int64_t *heads, int64_t last) {
    const tree_search *s = &m->search;
    copy_rows(s, m->scores);
    for (int64_t word = 1; word <= last; word++) {
        real *row = s->rows + word * s->pitch;
        for (int64_t i = 0; i <= s->words; i += LANES)
            vec_store(row + i,
                      vec_select(is_lane(i, heads[word]), vec_zero(), vec_splat(-REAL_INF)));
    }
}

/* Adds, for each word, the best tree that first differs there from the last, and from the earlier
 * ones that have agreed with that so far. */
static void add_candidates(best_trees *m) {
    tree_search *s = &m->search;
    const long_sum best = score_of(s, m->scores, m->trees);
    const int64_t rank = m->ranking.count - 1, *heads = tree_of(m, rank);
    for (int64_t other = 0; other <= rank; other++) {
        int64_t word = 1;
        while (word <= s->words && tree_of(m, other)[word] == heads[word])
            word++;
        m->agreed[other] = word - 1;
    }
    for (int64_t word = 1; word <= s->words; word++) {
        if (!branches_at(&m->ranking, word))
            continue;
        fix_heads(m, heads, word - 1);
        for (int64_t other = 0; other <= rank; other++) {
            if (m->agreed[other] >= word - 1)
                s->rows[word * s->pitch + tree_of(m, other)[word]] = -REAL_INF;
        }
        int64_t *const found = tree_of(m, rank + 1);
        if (!search(s, found))
            continue;
        const long_sum score = score_of(s, m->scores, found);
        add_scored_candidate(&m->ranking, long_value(&score), long_difference(&best, &score), word,
                             found[word]);
    }
}

static int64_t rank(void *memory, const model_item *item, int member, double best, double offset,
                    int64_t k, series scores, index_plane structures, int64_t stride) {
    assert(isfinite(best) && k >= 1);
    best_trees *m = memory;
    ranking *r = &m->ranking;
    for (begin_ranking(r, best, k, item->holds_floats); next_rank(r);) {
        const deviation *d = &r->found[r->count - 1];
        int64_t *heads = tree_of(m, r->count - 1);
        if (d->parent >= 0) {
            memcpy(heads, tree_of(m, d->parent), (size_t)d->position * sizeof *heads);
            heads[d->position] = d->term;
            fix_heads(m, heads, d->position);
            search(&m->search, heads);
        }
        const index_plane to = write_rank(r, offset, scores, structures, stride);
        for (int64_t word = 1; word <= m->search.words && to.at.data; word++)
            set_index(to, word, 0, heads[word]);
        if (wants_more(r))
            add_candidates(m);
    }
    return r->count;
}

const model_passes EXPORTED(spanning_best) = {
    .lay_out = lay_out, .maximise = maximise, .rank = rank, .in_float64 = true};
#endif
