#include "model_case.h"

#include "tests/movement/moving.h"
#include "tests/reduce/trial.h"

static void free_topology(model_case *c) {
    if (c->topology.view.dtype)
        FREE(&c->topology);
    if (c->ends->view.dtype)
        FREE(&c->ends[SOURCE], &c->ends[TARGET], &c->ends[LABEL]);
}

void free_case(model_case *c) {
    free_topology(c);
    FREE(&c->lengths);
}

void draw_targets(model_case *c, int64_t labels) {
    free_topology(c);
    c->blank = random_below(c->choices);
    c->topology = new_buffer(index_type(), DIMS(c->batch, labels), output_layout());
    for (int64_t item = 0; item < c->batch; item++) {
        const int64_t count = c->choices == 1 ? 0 : item == 0 ? labels : random_below(labels + 1);
        for (int64_t j = 0; j < labels; j++)
            set(&c->topology, item * labels + j,
                j < count ? (double)((c->blank + 1 + random_below(c->choices - 1)) % c->choices)
                          : -1);
    }
}

/* A lattice's arcs go up a random order of its states, by short steps. */
static void draw_arcs(const model_case *c, int64_t graph) {
    int64_t *order = allocate(c->states, sizeof *order);
    for (int64_t i = 0; i < c->states; i++) {
        const int64_t j = random_below(i + 1);
        order[i] = order[j], order[j] = i;
    }
    const bool is_lattice = c->kind == DIOID_LATTICE, has_runs = one_in(2);
    for (int64_t at = graph * c->arcs; at < (graph + 1) * c->arcs; at++) {
        const int64_t from = random_below(c->states);
        const int64_t to = is_lattice ? from + 1 + random_below(3) : random_below(c->states);
        const bool is_padding = to >= c->states || one_in(10);
        set(&c->ends[SOURCE], at, is_padding ? -1 : (double)order[from]);
        set(&c->ends[TARGET], at, is_padding ? -1 : (double)order[to]);
        set(&c->ends[LABEL], at, (double)(has_runs ? to % c->choices : random_below(c->choices)));
    }
    free(order);
}

void draw_graph(model_case *c, int64_t states, int64_t arcs, bool is_shared) {
    free_topology(c);
    c->states = states, c->arcs = arcs;
    const dims shape = is_shared ? DIMS(arcs) : DIMS(c->batch, arcs);
    for (int i = 0; i < 3; i++)
        c->ends[i] = new_buffer(index_type(), shape, output_layout());
    for (int64_t graph = 0; graph < (is_shared ? 1 : c->batch); graph++)
        draw_arcs(c, graph);
    c->topology = new_buffer(DIOID_I32, dims_inserted(shape, shape.rank, 4), output_layout());
    OK(dioid_sort_arcs(ctx, states, &c->ends[SOURCE].view, &c->ends[TARGET].view,
                       c->kind == DIOID_LATTICE ? NULL : &c->ends[LABEL].view, &c->topology.view,
                       0));
}

int64_t label_of(const model_case *c, int64_t item, int64_t place) {
    const int64_t room = c->topology.view.shape[1];
    return place < room ? (int64_t)get(&c->topology, item * room + place) : -1;
}

int64_t end_of(const model_case *c, int64_t item, int64_t arc, int end) {
    const int64_t at = (c->ends->view.rank > 1 ? item * c->arcs : 0) + arc;
    return get(c->ends, at) < 0 ? -1 : (int64_t)get(&c->ends[end], at);
}

static int most_members(dioid_structure kind) {
    if (kind >= DIOID_SIBLING_TREE)
        return 2;
    return kind == DIOID_CHAIN || kind == DIOID_FRAME_GRAPH ? 4 : kind == DIOID_LATTICE ? 3 : 1;
}

model_case new_case(int variant, int64_t batch, int64_t full_length, int64_t choices) {
    const dioid_structure kind =
        variant == LABELLED_TREE ? DIOID_BINARY_TREE : variant - (variant > LABELLED_TREE);
    model_case c = {kind,
                    variant == LABELLED_TREE,
                    batch,
                    full_length,
                    variant == DIOID_CHAIN || variant == LABELLED_TREE ? choices : 1,
                    most_members(kind),
                    new_buffer(index_type(), DIMS(batch), output_layout())};
    if (kind == DIOID_CHAIN && one_in(4))
        c.members = 1 + (int)random_below(4);
    if ((kind == DIOID_CTC || kind == DIOID_FRAME_GRAPH) && choices > 0)
        c.choices = choices;
    if (has_segments(&c))
        c.choices = choices;
    c.longest_segment = kind == DIOID_SEMI_MARKOV_BY_LENGTH ? 1 + random_below(9) : full_length;
    if (kind == DIOID_CTC)
        draw_targets(&c, random_below(full_length / 2 + 2));
    else if (kind == DIOID_LATTICE)
        draw_graph(&c, full_length + 1, random_below(3 * full_length + 2), one_in(2));
    else if (kind == DIOID_FRAME_GRAPH)
        draw_graph(&c, 1 + random_below(4), random_below(7), !one_in(3));
    for (int64_t i = 0; i < batch; i++)
        set(&c.lengths, i, (double)(i == 0 ? full_length : random_below(full_length + 1)));
    describe("variant %d, %d items of length %d, %d choices", variant, (int)batch, (int)full_length,
             (int)c.choices);
    return c;
}

int64_t length_of(const model_case *c, int64_t item) { return (int64_t)get(&c->lengths, item); }

dioid_model model_of(const model_case *c, const score_set *s) {
    return (dioid_model){sizeof(dioid_model),
                         c->kind,
                         s->views,
                         c->members,
                         c->kind == DIOID_LATTICE ? NULL : &c->lengths.view,
                         c->topology.view.dtype ? &c->topology.view : NULL,
                         c->blank};
}

/* Without the axis of the batch, unless it is the first member. */
static dims plain_dims(const model_case *c, int member) {
    const int64_t b = c->batch, n = c->full_length, tags = c->choices;
    if (has_segments(c))
        return member == 0 ? DIMS(b, n, c->longest_segment, tags) : DIMS(tags, tags);
    if (has_siblings(c) && member == 1)
        return DIMS(b, n + 1, n + 1, n + 1);
    if (c->kind == DIOID_LATTICE)
        return member == 0 ? DIMS(b, c->arcs) : DIMS(c->states);
    if (c->kind == DIOID_FRAME_GRAPH && member > 0)
        return DIMS(member == 1 ? c->arcs : c->states);
    if (c->kind == DIOID_CHAIN || c->kind == DIOID_CTC || c->kind == DIOID_FRAME_GRAPH)
        return member == 0 ? DIMS(b, n, tags) : member == 1 ? DIMS(tags, tags) : DIMS(tags);
    return c->labelled ? DIMS(b, n + 1, n + 1, tags) : DIMS(b, n + 1, n + 1);
}

static dims member_dims(const model_case *c, int member) {
    const int64_t b = c->batch, n = c->full_length, tags = c->choices;
    if (c->kind == DIOID_CHAIN && member == 1 && one_in(6))
        return DIMS(b, n ? n - 1 : 0, tags, tags);
    const dims plain = plain_dims(c, member);
    return member > 0 && !has_siblings(c) && one_in(4) ? dims_inserted(plain, 0, b) : plain;
}

static score_set new_set(const model_case *c, bool needs_first) {
    score_set s = {0};
    for (int m = 0; m < c->members; m++) {
        const bool is_start = is_graph(c) && m == c->members - 2;
        if (((m == 0 || is_start) && needs_first) || !one_in(8)) {
            s.of[m] = new_buffer(dtype, member_dims(c, m), output_layout());
            s.views[m] = s.of[m].view;
        }
    }
    return s;
}

score_set random_outputs(const model_case *c) { return new_set(c, false); }

score_set scores_shaped_like(const score_set *s) {
    score_set like = {0};
    for (int m = 0; m < 4; m++) {
        if (s->views[m].dtype) {
            like.of[m] = new_buffer(dtype, dims_of(&s->views[m]), DENSE);
            like.views[m] = like.of[m].view;
        }
    }
    return like;
}

static bool is_padding_of_path(const model_case *c, int member, const dioid_tensor *t,
                               int64_t index) {
    if (is_graph(c) && member == c->members - 3) {
        const bool is_any_items = t->rank == 1 && c->ends->view.rank > 1;
        return !is_any_items && end_of(c, index / c->arcs, index % c->arcs, SOURCE) < 0;
    }
    if (member > 0)
        return false;
    const int64_t label = index % c->choices, line = index / c->choices,
                  item = line / c->full_length;
    bool is_used = c->kind == DIOID_CTC && label == c->blank;
    for (int64_t i = 0; i < (is_graph(c) ? c->arcs : c->topology.view.shape[1]) && !is_used; i++)
        is_used = label == (is_graph(c) ? end_of(c, item, i, LABEL) : label_of(c, item, i));
    return !is_used || line % c->full_length >= length_of(c, item);
}

static bool is_padding(const model_case *c, int member, const dioid_tensor *t, int64_t index) {
    if (c->topology.view.dtype)
        return is_padding_of_path(c, member, t, index);
    if (member > 1 || (member == 1 && t->rank < 4))
        return false;
    int64_t at[4] = {0};
    for (int axis = t->rank - 1; axis >= 0; index /= t->shape[axis--])
        at[axis] = index % t->shape[axis];
    const int64_t length = length_of(c, at[0]);
    if (c->kind == DIOID_CHAIN)
        return at[1] + member >= length;
    if (has_segments(c))
        return c->kind == DIOID_SEMI_MARKOV ? at[2] < at[1] || at[2] >= length
                                            : at[1] + at[2] >= length;
    if (at[1] > length || at[2] > length)
        return true;
    if (member == 1 && ((at[3] - at[1]) * (at[3] - at[2]) >= 0 || (at[2] == 0 && has_one_root(c))))
        return true;
    return c->kind == DIOID_BINARY_TREE ? at[1] >= at[2] : at[1] == 0 || at[1] == at[2];
}

score_set random_scores(const model_case *c, texture t) {
    score_set s = new_set(c, true);
    const double masks[] = {-INFINITY, -INFINITY, -1e4, -1e32}, mask = masks[random_below(4)];
    const int64_t rarity = 2 + random_below(8);
    for (int m = 0; m < 4; m++) {
        for (int64_t i = 0; s.views[m].dtype && i < s.of[m].count; i++) {
            const double x = t == WHOLE_NUMBERS                  ? (double)random_below(3)
                             : t == STEEP                        ? 40 * random_normal()
                             : t == RAISED                       ? 300 + random_normal()
                             : t == WITH_MASKS && one_in(rarity) ? mask
                                                                 : random_normal();
            set(&s.of[m], i, is_padding(c, m, &s.views[m], i) ? NAN : x);
        }
    }
    return s;
}

void free_scores(score_set *s) {
    for (int m = 0; m < 4; m++) {
        if (s->views[m].dtype)
            FREE(&s->of[m]);
    }
}

int64_t index_of(const score_set *s, int64_t item, model_part p) {
    const dioid_tensor *t = &s->views[p.member];
    if (!t->dtype)
        return -1;
    const int own = p.member == 0                 ? t->rank - 1
                    : p.member > 1 || p.is_single ? 1
                    : t->rank == 4                ? 3
                                                  : 2;
    const int64_t *at = p.at + (p.member == 1 && own == 2);
    int64_t index = t->rank > own ? item : 0;
    for (int axis = 0; axis < own; axis++)
        index = index * t->shape[t->rank - own + axis] + at[axis];
    return index;
}

long double score_at(const score_set *s, int64_t item, model_part p) {
    const int64_t index = index_of(s, item, p);
    return index < 0 ? 0 : get(&s->of[p.member], index);
}

static dims structure_dims(const model_case *c) {
    const int64_t n = c->full_length;
    if (c->kind == DIOID_BINARY_TREE)
        return DIMS(n ? 2 * n - 1 : 0, 2 + c->labelled);
    if (has_segments(c))
        return DIMS(n, 3);
    if (is_graph(c))
        return c->kind == DIOID_LATTICE ? DIMS(c->states, 2) : DIMS(n + 1, 3);
    return DIMS(n + (c->kind != DIOID_CHAIN && c->kind != DIOID_CTC));
}

int64_t structure_size(const model_case *c) {
    const dims d = structure_dims(c);
    return dims_product(d, 0, d.rank);
}

buffer new_structures(const model_case *c, int64_t k) {
    const dims one = structure_dims(c);
    return new_buffer(index_type(),
                      dims_inserted(k < 0 ? one : dims_inserted(one, 0, k), 0, c->batch),
                      output_layout());
}

int parts_of(const model_case *c, int64_t length, const int *structure, model_part *parts) {
    int count = 0;
    if (c->kind == DIOID_CHAIN) {
        for (int t = 0; t < length; t++) {
            parts[count++] = (model_part){0, {t, structure[t]}};
            parts[count++] = t ? (model_part){1, {t - 1, structure[t - 1], structure[t]}}
                               : (model_part){2, {structure[0]}};
        }
        if (length)
            parts[count++] = (model_part){3, {structure[length - 1]}};
    } else if (has_segments(c)) {
        for (const int *own = structure; own < structure + 3 * length && own[0] >= 0; own += 3) {
            const int second = c->kind == DIOID_SEMI_MARKOV ? own[1] : own[1] - own[0];
            parts[count++] = (model_part){0, {own[0], second, own[2]}};
            if (own > structure)
                parts[count++] = (model_part){1, {0, own[-1], own[2]}};
        }
    } else if (c->kind == DIOID_CTC) {
        for (int t = 0; t < length; t++)
            parts[count++] = (model_part){0, {t, structure[t]}};
    } else if (is_graph(c)) {
        const int arcs = c->members - 3, columns = 2 + arcs, *step = structure;
        parts[count++] = (model_part){arcs + 1, {step[0]}, true};
        for (int t = 0; step[1] >= 0; t++, step += columns) {
            parts[count++] = (model_part){arcs, {step[1]}, true};
            if (c->kind == DIOID_FRAME_GRAPH)
                parts[count++] = (model_part){0, {t, step[2]}};
        }
        parts[count++] = (model_part){arcs + 2, {step[0]}, true};
    } else if (c->kind == DIOID_BINARY_TREE) {
        for (const int *span = structure; count < 2 * length - 1; span += 2 + c->labelled)
            parts[count++] = (model_part){0, {span[0], span[1], c->labelled ? span[2] : 0}};
    } else {
        for (int word = 1; word <= length; word++)
            parts[count++] = (model_part){0, {word, structure[word]}};
        for (int a = 1; a <= length && has_siblings(c); a++) {
            int b = a + 1;
            while (b <= length && structure[b] != structure[a])
                b++;
            if (b <= length && (structure[a] < a || structure[a] > b))
                parts[count++] = structure[a] < a ? (model_part){1, {b, structure[a], a}}
                                                  : (model_part){1, {a, structure[a], b}};
        }
    }
    return count;
}

score_set dense_scores(const model_case *c) {
    score_set s = {0};
    for (int m = 0; m < c->members; m++) {
        s.of[m] = random_buffer(plain_dims(c, m), DENSE);
        s.views[m] = s.of[m].view;
    }
    return s;
}

model_case full_case(int variant, int64_t batch, int64_t length, int64_t choices) {
    model_case c = new_case(variant, batch, length, choices);
    c.members = most_members(c.kind);
    return c;
}

buffer per_item_of(const model_case *c) { return new_buffer(dtype, DIMS(c->batch), DENSE); }

void expect_first_of_two(const model_case *c, const score_set *s) {
    const dioid_model model = model_of(c, s);
    const int64_t size = structure_size(c);
    buffer one = new_structures(c, 1), two = new_structures(c, 2);
    OK(dioid_model_best(ctx, &model, NULL, &one.view, NULL, 0));
    OK(dioid_model_best(ctx, &model, NULL, &two.view, NULL, 0));
    for (int64_t i = 0; i < one.count; i++)
        assert_true(get(&one, i) == get(&two, i + i / size * size));
    FREE(&one, &two);
}
