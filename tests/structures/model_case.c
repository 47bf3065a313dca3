#include "model_case.h"

#include "tests/movement/moving.h"
#include "tests/reduce/trial.h"

model_case new_case(int variant, int64_t batch, int64_t full_length, int64_t choices) {
    model_case c = {variant == LABELLED_TREE ? DIOID_BINARY_TREE : variant,
                    variant == LABELLED_TREE,
                    batch,
                    full_length,
                    variant == DIOID_CHAIN || variant == LABELLED_TREE ? choices : 1,
                    variant == DIOID_CHAIN ? (one_in(4) ? 1 + (int)random_below(4) : 4) : 1,
                    new_buffer(index_type(), DIMS(batch), output_layout())};
    for (int64_t i = 0; i < batch; i++)
        set(&c.lengths, i, (double)(i == 0 ? full_length : random_below(full_length + 1)));
    describe("variant %d, %d items of length %d, %d choices", variant, (int)batch, (int)full_length,
             (int)c.choices);
    return c;
}

int64_t length_of(const model_case *c, int64_t item) { return (int64_t)get(&c->lengths, item); }

dioid_model model_of(const model_case *c, const score_set *s) {
    return (dioid_model){sizeof(dioid_model), c->kind, s->views, c->members, &c->lengths.view};
}

static dims member_dims(const model_case *c, int member) {
    const int64_t b = c->batch, n = c->full_length, tags = c->choices;
    if (c->kind != DIOID_CHAIN)
        return c->labelled ? DIMS(b, n + 1, n + 1, tags) : DIMS(b, n + 1, n + 1);
    if (member == 0)
        return DIMS(b, n, tags);
    if (member > 1)
        return one_in(4) ? DIMS(b, tags) : DIMS(tags);
    return one_in(6)   ? DIMS(b, n ? n - 1 : 0, tags, tags)
           : one_in(5) ? DIMS(b, tags, tags)
                       : DIMS(tags, tags);
}

static score_set new_set(const model_case *c, bool needs_first) {
    score_set s = {0};
    for (int m = 0; m < c->members; m++) {
        if ((m == 0 && needs_first) || !one_in(8)) {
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

static bool is_padding(const model_case *c, int member, const dioid_tensor *t, int64_t index) {
    if (member > 1 || (member == 1 && t->rank < 4))
        return false;
    int64_t at[4] = {0};
    for (int axis = t->rank - 1; axis >= 0; index /= t->shape[axis--])
        at[axis] = index % t->shape[axis];
    const int64_t length = length_of(c, at[0]);
    if (c->kind == DIOID_CHAIN)
        return at[1] + member >= length;
    if (at[1] > length || at[2] > length)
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
    const int own = p.member == 0 ? t->rank - 1 : p.member > 1 ? 1 : t->rank == 4 ? 3 : 2;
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
    return DIMS(n + (c->kind != DIOID_CHAIN));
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
    } else if (c->kind == DIOID_BINARY_TREE) {
        for (const int *span = structure; count < 2 * length - 1; span += 2 + c->labelled)
            parts[count++] = (model_part){0, {span[0], span[1], c->labelled ? span[2] : 0}};
    } else {
        for (int word = 1; word <= length; word++)
            parts[count++] = (model_part){0, {word, structure[word]}};
    }
    return count;
}

score_set dense_scores(const model_case *c) {
    const int64_t b = c->batch, n = c->full_length, tags = c->choices;
    const dims chain[] = {DIMS(b, n, tags), DIMS(tags, tags), DIMS(tags), DIMS(tags)};
    const dims tree = c->labelled ? DIMS(b, n + 1, n + 1, tags) : DIMS(b, n + 1, n + 1);
    score_set s = {0};
    for (int m = 0; m < c->members; m++) {
        s.of[m] = random_buffer(c->kind == DIOID_CHAIN ? chain[m] : tree, DENSE);
        s.views[m] = s.of[m].view;
    }
    return s;
}

model_case full_case(int variant, int64_t batch, int64_t length, int64_t choices) {
    model_case c = new_case(variant, batch, length, choices);
    c.members = variant == DIOID_CHAIN ? 4 : 1;
    return c;
}

buffer per_item_of(const model_case *c) { return new_buffer(dtype, DIMS(c->batch), DENSE); }
