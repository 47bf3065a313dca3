/* Makes the tensors that a line of entry_points.c describes, with a fault now and then. */
#include "any_call.h"
#include "tests/movement/moving.h"
#include "tests/support/half.h"

enum { MOST_ELEMENTS = 60000 };

typedef struct letters {
    dims of[128];
    int32_t element_type, index_type, added_type;
    bool labelled, faulty, has_halves;
    int64_t specials; /* one value in this many is not finite */
} letters;

static int64_t length_of(const letters *l, int letter) { return l->of[letter].size[0]; }

static int64_t draw_length(int64_t *budget) {
    static const int64_t reaches[] = {2, 3, 3, 4, 5, 9, 20, 40, 70, 300, 5000};
    const int64_t drawn = one_in(40) ? 0 : 1 + random_below(reaches[random_below(COUNT(reaches))]);
    const int64_t length = drawn < *budget ? drawn : *budget;
    *budget /= length ? length : 1;
    return length;
}

static dims joined(dims a, dims b) {
    for (int i = 0; i < b.rank && a.rank < DIOID_MAX_RANK; i++)
        a.size[a.rank++] = b.size[i];
    return a;
}

static void draw_broadcast(dims full, dims *a, dims *b) {
    *a = *b = full;
    for (int i = 0; i < full.rank; i++) {
        if (one_in(3))
            (one_in(2) ? a : b)->size[i] = 1;
    }
    dims *shorter = one_in(2) ? a : b;
    while (shorter->rank > 0 && shorter->size[0] == 1 && one_in(2))
        *shorter = dims_without(*shorter, 0);
}

/* A graph has so many states, and m arcs. */
enum { STATES = 5 };

static void draw_structure_letters(letters *l, const any_call *a) {
    const int64_t n = length_of(l, 'n');
    l->labelled = a->kind == DIOID_BINARY_TREE && one_in(2);
    dims one = DIMS(n + 1);
    switch (a->kind) {
    case DIOID_CHAIN:
    case DIOID_CTC: one = DIMS(n); break;
    case DIOID_BINARY_TREE: one = DIMS(n ? 2 * n - 1 : 0, 2 + l->labelled); break;
    case DIOID_LATTICE: one = DIMS(STATES, 2); break;
    case DIOID_FRAME_GRAPH: one = DIMS(n + 1, 3); break;
    case DIOID_SEMI_MARKOV:
    case DIOID_SEMI_MARKOV_BY_LENGTH: one = DIMS(n, 3); break;
    default: break;
    }
    l->of['Z'] = joined(DIMS(length_of(l, 'b'), length_of(l, 'k')), one);
}

static void draw_letters(letters *l, any_call *a) {
    const char *words = a->entry->tensors;
    int64_t few = 12, budget = strchr(words, 'S') ? 40 : scaled(MOST_ELEMENTS / 12, 600);
    l->of['k'] = DIMS(draw_length(&few));
    const char order[] = "nmbPQPQPQ";
    for (int i = 0, first = (int)random_below(5); i < 5 || (i < 9 && one_in(3)); i++) {
        const int letter = (unsigned char)order[i < 5 ? (first + i) % 5 : i];
        int64_t own_budget = 40;
        if (letter > 'Z' || !one_in(3))
            l->of[letter] =
                joined(l->of[letter], DIMS(draw_length(*words == 'S' ? &own_budget : &budget)));
    }
    if (*words == 'S')
        l->of['b'].size[0] %= 5;
    else if (one_in(30)) { /* an empty tensor may be of any size */
        l->of['P'] = joined(l->of['P'], DIMS(one_in(2) ? INT64_MAX : (int64_t)1 << 40));
        l->of['Q'] = joined(l->of['Q'], DIMS(0));
    }
    static const int64_t components[] = {[DIOID_ENTROPY] = 2, 3, 3, 3};
    const int64_t n = length_of(l, 'n');
    if (a->semiring >= DIOID_KBEST && a->semiring <= DIOID_VARIANCE)
        l->of['c'] = a->semiring == DIOID_KBEST ? l->of['k'] : DIMS(components[a->semiring]);
    for (int digit = 1; digit <= 4; digit++)
        l->of['0' + digit] = DIMS(digit);
    l->of['j'] = DIMS(n + 1);
    l->of['w'] = DIMS(n * (a->count > 0 ? a->count : 0));
    l->of['I'] = one_in(2) ? l->of['m'] : joined(joined(l->of['P'], l->of['m']), l->of['Q']);
    draw_broadcast(joined(joined(l->of['P'], l->of['n']), l->of['Q']), &l->of['A'], &l->of['B']);
    draw_broadcast(l->of['P'], &l->of['C'], &l->of['D']);
    draw_structure_letters(l, a);
    a->axis = one_in(2) ? l->of['P'].rank : -1 - l->of['Q'].rank;
}

/* Quarters add up exactly, so that ties fall the same way in any order. */
static double draw_float(const letters *l) {
    static const double specials[] = {-INFINITY, -INFINITY, -INFINITY, INFINITY, NAN};
    return one_in(l->specials) ? specials[random_below(COUNT(specials))]
                               : (double)(random_below(17) - 8) / 4;
}

static int64_t draw_below(int64_t limit) { return limit > 0 ? random_below(limit) : -1; }

/* Entry `i` of CTC's targets, or of a table of m arcs in topological order. */
static int64_t topology_entry(const letters *l, const any_call *a, int64_t i) {
    const int64_t m = length_of(l, 'm');
    if (a->kind == DIOID_CTC || m == 0)
        return 1 + draw_below(m - 1);
    const int64_t arc = i / 4 % m, target = 1 + arc * (STATES - 1) / m;
    const bool is_lattice = a->kind == DIOID_LATTICE;
    const int64_t row[] = {draw_below(is_lattice ? target : STATES), target,
                           is_lattice ? 0 : draw_below(m), m - 1 - arc};
    return row[i % 4];
}

static void fill(const letters *l, const any_call *a, char type, const buffer *b) {
    const int64_t n = length_of(l, 'n'), m = length_of(l, 'm');
    const int64_t columns = b->view.rank ? b->view.shape[b->view.rank - 1] : 1;
    int64_t last = 0;
    for (int64_t i = 0; i < b->count; i++) {
        double value = 0;
        switch (type) {
        case 'f':
        case 'g': value = draw_float(l); break;
        case 's':
            value = (double)((last += random_below(2)) * (a->flags & DIOID_SMALLEST ? 1 : -1));
            break;
        case 't': value = (double)random_below(5) / 4; break;
        case 'u': value = (double)random_below(2); break;
        case 'i': value = (double)(one_in(12) ? -1 : draw_below(n)); break;
        case 'o':
            value = (double)(last = i == 0 ? 0
                                    : i == m
                                        ? m
                                        : last + draw_below(last < m ? (m - last > 1 ? 3 : 2) : 1));
            break;
        case 'p':
            value = (double)(last = i % 2             ? (last < 0 ? -1 : draw_below(n))
                                    : one_in(9) || !n ? -1
                                                      : draw_below(a->count));
            break;
        case 'r':
            value = (double)(last = i % 2 ? last + draw_below(n + 1 - last) : draw_below(n + 1));
            break;
        case 'l': value = (double)draw_below(n + 1); break;
        case 'a': value = (double)random_below(4); break;
        case 'y': value = (double)topology_entry(l, a, i); break;
        case 'z':
            value = a->kind == DIOID_BINARY_TREE ? i % columns == 1 : (double)random_below(2);
            break;
        default: break;
        }
        const bool is_float = b->view.dtype <= DIOID_F64 || is_half_type(b->view.dtype);
        if (is_float)
            set(b, i, type == 'e' ? draw_float(l) : value);
        else
            set_bits(b, i,
                     strchr("ew", type) || !isfinite(value) ? random_bits()
                                                            : (uint64_t)(int64_t)value);
    }
    static const int64_t wild[] = {-1, -2, INT32_MAX, INT32_MIN, INT64_MAX, INT64_MIN};
    if (l->faulty && b->count && strchr("ioprlzay", type) && b->view.dtype > DIOID_F64 && one_in(3))
        set_bits(b, random_below(b->count),
                 (uint64_t)(one_in(2) ? n + random_below(2) : wild[random_below(COUNT(wild))]));
}

/* An empty tensor keeps its shape, however large. Any other has its longest axes cut until it is
 * small enough. */
static buffer new_tensor(int32_t type, dims d, layout how) {
    double elements = 1;
    int longest = 0;
    for (int i = 0; i < d.rank; i++) {
        elements *= (double)d.size[i];
        longest = d.size[i] > d.size[longest] ? i : longest;
    }
    if (elements == 0) {
        buffer empty = {{NULL, type, d.rank}};
        for (int i = 0; i < d.rank; i++) {
            empty.view.shape[i] = d.size[i];
            empty.view.strides[i] = (int64_t)random_bits();
        }
        return empty;
    }
    if (elements > 4 * MOST_ELEMENTS)
        d.size[longest] = 1;
    for (int i = 0; elements > 4 * MOST_ELEMENTS && i < d.rank; i++)
        d.size[i] = d.size[i] > 4 ? 4 : d.size[i];
    return new_buffer(type, d, how);
}

static dims misshapen(dims d) {
    const int axis = (int)random_below(d.rank + 1);
    if (axis == d.rank || one_in(4))
        return d.rank < DIOID_MAX_RANK ? dims_inserted(d, axis, random_below(3)) : d;
    return one_in(3) ? dims_without(d, axis)
                     : dims_resized(d, axis, one_in(2) ? random_below(3) : d.size[axis] % 9999 + 1);
}

static int32_t any_float(const letters *l) {
    return l->has_halves && !one_in(4) ? DIOID_BF16 + (int32_t)random_below(2) : dtype;
}

static void add_tensor(const letters *l, any_call *a, char type, dims d, bool is_output) {
    if (type == 'u' && a->flags & DIOID_PACKED_MASK)
        type = 'w';
    int32_t held = strchr("fst", type) ? any_float(l)
                   : type == 'w'       ? DIOID_I64
                   : type == 'g'       ? l->added_type
                   : type == 'e'       ? l->element_type
                                       : l->index_type;
    if (type == 'y' && (a->kind != DIOID_CTC || is_output))
        held = DIOID_I32;
    if (type == 'u')
        held = one_in(2) ? DIOID_U8 : any_float(l);
    if (l->faulty && one_in(12))
        held = (int32_t)(DIOID_F32 + random_below(DIOID_F16));
    if (l->faulty && one_in(6))
        d = misshapen(d);
    /* Outputs, and inputs whose values obey a rule such as being sorted, need memory of their own
     * for each element. */
    const layout how = is_output || strchr("soprzy", type) ? output_layout() : any_layout();
    const buffer b = new_tensor(held, d, how);
    fill(l, a, type, &b);
    a->buffers[a->tensors] = b;
    a->is_widened[a->tensors] = strchr("fs", type) && is_half_type(held);
    a->is_output[a->tensors++] = is_output;
}

/* Adds a model's four score tensors. The call may pass fewer of them. */
static void add_scores(const letters *l, any_call *a, bool is_output) {
    const int64_t b = length_of(l, 'b'), n = length_of(l, 'n'), m = length_of(l, 'm');
    const dims trees = l->labelled ? DIMS(b, n + 1, n + 1, m % 6) : DIMS(b, n + 1, n + 1);
    const dims transitions[] = {DIMS(m, m), DIMS(m, m), DIMS(b, m, m),
                                DIMS(b, n ? n - 1 : 0, m, m)};
    dims shapes[4] = {DIMS(b, n, m)};
    if (a->kind == DIOID_CHAIN)
        shapes[2] = shapes[3] = DIMS(m);
    else if (a->kind == DIOID_FRAME_GRAPH)
        shapes[1] = DIMS(m), shapes[2] = shapes[3] = DIMS(STATES);
    else if (a->kind == DIOID_LATTICE)
        shapes[0] = DIMS(b, m), shapes[1] = shapes[2] = DIMS(STATES);
    else if (a->kind >= DIOID_SEMI_MARKOV)
        shapes[0] = DIMS(b, n, a->kind == DIOID_SEMI_MARKOV ? n : 3, m % 12),
        shapes[1] = DIMS(m % 12, m % 12);
    else if (a->kind != DIOID_CTC)
        shapes[0] = trees;
    for (int i = 1; i < 4; i++)
        shapes[i] = shapes[i].rank && one_in(2) ? dims_inserted(shapes[i], 0, b) : shapes[i];
    if (a->kind == DIOID_SIBLING_TREE || a->kind == DIOID_SIBLING_FOREST)
        shapes[1] = DIMS(b, n + 1, n + 1, n + 1);
    if (a->kind == DIOID_CHAIN)
        shapes[1] = transitions[random_below(COUNT(transitions))];
    for (int i = 0; i < 4; i++) {
        if (shapes[i].rank == 0 || (i > 0 && one_in(4)))
            a->tensors++; /* absent */
        else
            add_tensor(l, a, 'f', shapes[i], is_output);
    }
}

static void add_topology(const letters *l, any_call *a) {
    const bool has_one = a->kind >= DIOID_CTC && a->kind <= DIOID_FRAME_GRAPH;
    if (has_one == (l->faulty && one_in(8)))
        return;
    const dims one = a->kind == DIOID_CTC ? DIMS(length_of(l, 'k')) : DIMS(length_of(l, 'm'), 4);
    a->arguments[TOPOLOGY_ARGUMENT] = a->tensors;
    add_tensor(l, a, 'y', one_in(2) ? one : dims_inserted(one, 0, length_of(l, 'b')), false);
}

static dims shape_of(const letters *l, const char *word) {
    dims d = {0};
    for (; *word && *word != ' '; word++)
        d = joined(d, *word == 'v' ? DIMS(random_below(4)) : l->of[(unsigned char)*word]);
    return d;
}

void draw_tensors(any_call *a) {
    static const int64_t rarities[] = {4, 30, 1000, INT64_MAX};
    letters l = {.element_type = element_type(a->flags & DIOID_ACCUMULATE || one_in(2)),
                 .index_type = index_type(),
                 .faulty = one_in(4),
                 .specials = rarities[random_below(COUNT(rarities))]};
    l.has_halves = dtype == DIOID_F32 && one_in(2);
    l.added_type = any_float(&l);
    l.element_type = l.element_type == dtype ? l.added_type : l.element_type;
    draw_letters(&l, a);
    const char *word = a->entry->tensors;
    const bool has_model = *word == 'S';
    for (int *argument = a->arguments; word; argument++, word = strchr(word + 1, ' ')) {
        const char *colon = strchr(word, ':'), type = colon[-1];
        const size_t marks = (size_t)(colon - word);
        const bool is_output = memchr(word, '>', marks);
        *argument =
            (memchr(word, '?', marks) && one_in(3)) || (l.faulty && one_in(30)) ? -1 : a->tensors;
        dims d = shape_of(&l, colon + 1);
        d.size[0] += type == 'o';
        if (*argument < 0)
            continue;
        if (type == 'S')
            add_scores(&l, a, is_output);
        for (int64_t i = memchr(word, '*', marks) ? a->count : type != 'S'; i > 0;
             i--, d = shape_of(&l, colon + 1))
            add_tensor(&l, a, type, d, is_output);
    }
    a->arguments[TOPOLOGY_ARGUMENT] = -1;
    if (has_model)
        add_topology(&l, a);
}
