/* Gathers and scatters, along an axis and among the rows of several matrices. Both come down to a
 * list of links between elements, from which the results follow one link at a time. */
#include "moving.h"

enum { MOST_TABLES = 4 };

typedef struct link {
    int64_t dense, table, element; /* the table is -1 for none */
} link;

typedef enum direction { GATHER, GATHER_BACKWARD, SCATTER, SCATTER_BACKWARD } direction;

typedef struct wiring {
    direction direction;
    bool accumulate, adds, overwrote;
    double alpha;
    int32_t type;
    buffer dense, tables[MOST_TABLES], fill;
    int count;
    link *links;
    int64_t link_count;
    uint64_t *wanted[MOST_TABLES];
} wiring;

static bool scatters(const wiring *w) {
    return w->direction == SCATTER || w->direction == GATHER_BACKWARD;
}

static wiring begin_wiring(bool ragged) {
    wiring w = {(direction)random_below(4), one_in(2)};
    w.adds = w.accumulate || w.direction == GATHER_BACKWARD || (ragged && !scatters(&w));
    w.alpha = random_alpha(w.adds || (w.direction == SCATTER_BACKWARD && one_in(2)));
    w.adds |= w.alpha != 1;
    w.overwrote = w.direction == SCATTER_BACKWARD && one_in(2);
    w.type = element_type(w.adds);
    w.fill = random_elements(w.type, (dims){0}, DENSE, false);
    return w;
}

static buffer side(const wiring *w, dims shape, bool is_output) {
    return random_elements(w->type, shape, is_output ? output_layout() : any_layout(), w->adds);
}

static uint32_t flags_of(const wiring *w) {
    return accumulating(w->accumulate) | (w->overwrote ? DIOID_OVERWROTE : 0);
}

static void predict(wiring *w) {
    const bool clears = !w->accumulate && w->direction != SCATTER;
    uint64_t *last[MOST_TABLES];
    for (int i = 0; i < w->count; i++) {
        last[i] = zero_bits(&w->tables[i]);
        if (scatters(w))
            w->wanted[i] = (clears ? zero_bits : bits_of)(&w->tables[i]);
    }
    if (!scatters(w))
        w->wanted[0] = (clears ? zero_bits : bits_of)(&w->dense);
    for (int64_t i = 0; i < w->link_count; i++) {
        if (w->links[i].table >= 0)
            last[w->links[i].table][w->links[i].element] = (uint64_t)i;
    }
    for (const link *l = w->links; l < w->links + w->link_count; l++) {
        if (l->table < 0) {
            if (w->direction == GATHER && !w->adds)
                w->wanted[0][l->dense] = get_bits(&w->fill, 0);
        } else if (scatters(w)) {
            uint64_t *to = &w->wanted[l->table][l->element];
            *to = moved(w->adds, *to, w->alpha, get_bits(&w->dense, l->dense));
        } else if (!w->overwrote || &w->links[last[l->table][l->element]] == l) {
            uint64_t *to = &w->wanted[0][l->dense];
            *to = moved(w->adds, *to, w->alpha, get_bits(&w->tables[l->table], l->element));
        }
    }
    for (int i = 0; i < w->count; i++)
        free(last[i]);
}

static void end_wiring(wiring *w) {
    if (!scatters(w))
        expect_bits("the gathered", &w->dense, w->wanted[0]);
    for (int i = 0; i < w->count; i++) {
        if (scatters(w))
            expect_bits("the target", &w->tables[i], w->wanted[i]);
        FREE(&w->tables[i]);
    }
    free(w->links);
    FREE(&w->dense, &w->fill);
}

static dioid_status run_along(const wiring *w, int axis, const dioid_tensor *at, uint32_t flags) {
    const dioid_tensor *dense = &w->dense.view, *table = &w->tables[0].view;
    switch (w->direction) {
    case GATHER: return dioid_gather(ctx, w->alpha, table, axis, at, &w->fill.view, dense, flags);
    case GATHER_BACKWARD:
        return dioid_gather_backward(ctx, w->alpha, axis, at, dense, table, flags);
    case SCATTER: return dioid_scatter(ctx, w->alpha, dense, axis, at, table, flags);
    default: return dioid_scatter_backward(ctx, w->alpha, axis, at, table, dense, flags);
    }
}

RANDOM_TEST(indices_along_an_axis_are_followed_in_order, scaled(1500, 60)) {
    wiring w = begin_wiring(false);
    const dims shape = random_dims(DIOID_MAX_RANK, random_budget(300));
    const int axis = (int)random_below(shape.rank);
    const int64_t length = random_below(2 * shape.size[axis] + 2);
    const bool from_end = length > 0 && one_in(3), per_slice = one_in(2);
    dims own = shape;
    for (int i = 0; i < own.rank; i++)
        own.size[i] = i != axis && (per_slice || one_in(5)) ? 1 : own.size[i];
    describe("direction %d, %s along %d of %ld", w.direction, dims_text(shape), axis, (long)length);
    buffer indices =
        new_buffer(index_type(), per_slice ? DIMS(shape.size[axis]) : own, any_layout());
    for (int64_t i = 0; i < indices.count; i++)
        set(&indices, i,
            (double)(from_end ? random_below(2 * length) - length : random_below(length + 1) - 1));
    w.dense = side(&w, shape, !scatters(&w));
    w.tables[w.count++] = side(&w, dims_resized(shape, axis, length), scatters(&w));

    w.links = allocate(w.link_count = w.dense.count, sizeof *w.links);
    const int64_t inner = dims_product(shape, axis + 1, shape.rank);
    for (int64_t i = 0; i < w.link_count; i++) {
        int64_t index = (int64_t)get(&indices, broadcast_index(own, shape, i));
        index += from_end && index < 0 ? length : 0;
        w.links[i] = (link){i, index < 0 ? -1 : 0,
                            (i / inner / shape.size[axis] * length + index) * inner + i % inner};
    }
    predict(&w);
    OK(run_along(&w, one_in(2) ? axis : axis - shape.rank, &indices.view,
                 flags_of(&w) | (from_end ? DIOID_FROM_END : 0)));
    dioid_tensor model;
    OK(dioid_gather_shape(ctx, &w.tables[0].view, axis, &indices.view, &model));
    assert_memory_equal(model.shape, shape.size, (size_t)shape.rank * sizeof *shape.size);
    FREE(&indices);
    end_wiring(&w);
}

/* Threads share out the destinations of one line only if those do not fit in cache. */
TEST(one_long_line_is_scattered_in_order) {
    const int64_t length = scaled(4300000, 300000), count = scaled(200000, 30000);
    wiring w = {SCATTER, true, true, .alpha = 0.3, dtype, .count = 1, .link_count = count};
    buffer indices = new_buffer(DIOID_I32, DIMS(count), DENSE);
    w.dense = side(&w, DIMS(count), false);
    w.tables[0] = new_buffer(dtype, DIMS(length), DENSE);
    memset(w.tables[0].view.data, 0, (size_t)(length * dioid_dtype_size(dtype)));
    w.links = allocate(count, sizeof *w.links);
    for (int64_t i = 0; i < count; i++) {
        w.links[i] = (link){i, 0, random_below(1000) * (length / 1000)};
        set(&indices, i, (double)w.links[i].element);
    }
    predict(&w);
    OK(dioid_set_num_threads(ctx, 7));
    OK(run_along(&w, 0, &indices.view, DIOID_ACCUMULATE));
    FREE(&indices);
    end_wiring(&w);
}

static dioid_status run_rows(const wiring *w, const dioid_tensor *offsets,
                             const dioid_tensor *pairs) {
    const dioid_tensor *dense = &w->dense.view, *fill = offsets ? NULL : &w->fill.view;
    const uint32_t flags = flags_of(w);
    dioid_tensor all[MOST_TABLES];
    for (int i = 0; i < w->count; i++)
        all[i] = w->tables[i].view;
    switch (w->direction) {
    case GATHER:
        return dioid_gather_rows(ctx, w->alpha, all, w->count, offsets, pairs, fill, dense, flags);
    case GATHER_BACKWARD:
        return dioid_gather_rows_backward(ctx, w->alpha, offsets, pairs, dense, all, w->count,
                                          flags);
    case SCATTER:
        return dioid_scatter_rows(ctx, w->alpha, dense, offsets, pairs, all, w->count, flags);
    default:
        return dioid_scatter_rows_backward(ctx, w->alpha, offsets, pairs, all, w->count, dense,
                                           flags);
    }
}

RANDOM_TEST(pairs_are_followed_in_order, scaled(800, 40)) {
    const bool ragged = one_in(2);
    wiring w = begin_wiring(ragged);
    const int64_t budget = random_budget(300);
    const int64_t width = random_below(one_in(8) && budget > 2000 ? 1500 : 40);
    const int64_t rows = random_below(budget / (width + 1) + 2);
    describe("direction %d, %ld rows of %ld", w.direction, (long)rows, (long)width);
    w.dense = side(&w, DIMS(rows, width), !scatters(&w));
    for (const int64_t count = random_below(MOST_TABLES + 1); w.count < count; w.count++)
        w.tables[w.count] = side(&w, DIMS(random_below(rows + 2), width), scatters(&w));
    buffer offsets = new_buffer(index_type(), DIMS(rows + 1), output_layout());
    int64_t total = 0;
    for (int64_t row = 0; row <= rows; total += row++ == rows ? 0 : ragged ? random_below(4) : 1)
        set(&offsets, row, (double)total);
    buffer pairs = new_buffer(index_type(), DIMS(total, 2), output_layout());

    w.links = allocate(total * width, sizeof *w.links);
    for (int64_t i = 0, row = 0; i < total; i++) {
        while (get(&offsets, row + 1) <= (double)i)
            row++;
        int64_t table = random_below(w.count + 1) - 1;
        table = table >= 0 && w.tables[table].view.shape[0] == 0 ? -1 : table;
        const int64_t number = table < 0 ? -1 : random_below(w.tables[table].view.shape[0]);
        set(&pairs, 2 * i, (double)table);
        set(&pairs, 2 * i + 1, (double)number);
        for (int64_t j = 0; j < width; j++)
            w.links[w.link_count++] = (link){row * width + j, table, number * width + j};
    }
    predict(&w);
    OK(run_rows(&w, ragged ? &offsets.view : NULL, &pairs.view));
    FREE(&offsets, &pairs);
    end_wiring(&w);
}

TEST(bad_indices_are_refused) {
    buffer x = random_elements(dtype, DIMS(3, 2), DENSE, true), out = buffer_like(&x);
    buffer high = buffer_of(DIOID_I64, DIMS(3), (double[]){0, 1, 3});
    buffer low = buffer_of(DIOID_I32, DIMS(3), (double[]){0, -4, 1});
    buffer good = buffer_of(DIOID_I32, DIMS(3), (double[]){0, 1, 1});
    const dioid_tensor *z = &out.view, *at = &good.view;
    REFUSED(dioid_gather(ctx, 1, &x.view, 0, &high.view, NULL, z, 0), INDEX,
            "holds 3, which is not from -1 to 2");
    REFUSED(dioid_scatter(ctx, 1, &x.view, 0, &low.view, z, DIOID_FROM_END), INDEX,
            "holds -4, which is not from -3 to 2");
    REFUSED(dioid_gather_backward(ctx, 1, 0, &low.view, &x.view, z, 0), INDEX, "holds -4");
    REFUSED(dioid_gather(ctx, 2, &x.view, 0, at, NULL, z, 0), ARGUMENT, "alpha is 2");
    REFUSED(dioid_gather(ctx, 1, &x.view, 1, at, NULL, z, 0), SHAPE, "should have [3, 3]");
    REFUSED(dioid_gather(ctx, 1, &x.view, 2, at, NULL, z, 0), AXIS, "axis is 2");
    REFUSED(dioid_gather(ctx, 1, &x.view, 0, &x.view, NULL, z, 0), DTYPE, "indices is float");
    REFUSED(dioid_gather(ctx, 1, z, 0, at, NULL, z, 0), OVERLAP, "out");
    REFUSED(dioid_scatter(ctx, 1, at, 0, at, &low.view, DIOID_ACCUMULATE), DTYPE, "not float32");
    const dioid_tensor wide = {good.view.data, DIOID_I32, 2, {3, 3}, {1, 0}};
    REFUSED(dioid_gather(ctx, 1, &x.view, 0, &wide, NULL, z, 0), SHAPE, "does not suit axis 0");

    /* Each place of a vector, and of the tail. */
    buffer many = new_buffer(index_type(), DIMS(37), DENSE),
           flat = new_buffer(dtype, DIMS(37), DENSE);
    for (int64_t bad = 0; bad < many.count; bad++) {
        for (int64_t i = 0; i < many.count; i++)
            set(&many, i, i != bad ? 0 : bad % 2 ? -2 : 1);
        REFUSED(dioid_gather(ctx, 1, &(dioid_tensor){x.view.data, dtype}, 0, &many.view, NULL,
                             &flat.view, 0),
                INDEX, "not from -1 to 0");
    }
    expect_untouched(&out);
    expect_untouched(&flat);
    FREE(&x, &out, &high, &low, &good, &many, &flat);
}

TEST(bad_pairs_are_refused) {
    buffer x = random_elements(dtype, DIMS(2, 3), DENSE, true), out = buffer_like(&x);
    buffer pairs = new_buffer(DIOID_I32, DIMS(2, 2), DENSE);
    buffer offsets = buffer_of(DIOID_I64, DIMS(3), (double[]){0, 3, 2});
    const dioid_tensor *z = &out.view, *p = &pairs.view, twice[] = {*z, *z};
    const struct {
        double table, row;
        const char *words;
    } cases[] = {{1, 0, "sources has 1 matrices"},
                 {0, 2, "that one of sources has 2 rows"},
                 {-1, 0, "pair 1 is (-1, 0)"},
                 {0, -1, "pair 1 is (0, -1)"}};
    set(&pairs, 0, 0), set(&pairs, 1, 0);
    for (int i = 0; i < COUNT(cases); i++) {
        set(&pairs, 2, cases[i].table), set(&pairs, 3, cases[i].row);
        REFUSED(dioid_gather_rows(ctx, 1, &x.view, 1, NULL, p, NULL, z, 0), INDEX, cases[i].words);
    }
    set(&pairs, 3, 1);
    REFUSED(dioid_gather_rows(ctx, 1, &x.view, 1, &offsets.view, p, NULL, z, 0), ORDER, "3 to 2");
    set(&offsets, 2, 3);
    REFUSED(dioid_gather_rows(ctx, 1, &x.view, 1, &offsets.view, p, NULL, z, 0), INDEX, "0 to 2");
    REFUSED(dioid_gather_rows(ctx, 1, NULL, 1, NULL, p, NULL, z, 0), ARGUMENT, "sources is NULL");
    REFUSED(dioid_gather_rows(ctx, 1, p, 1, NULL, p, NULL, z, 0), DTYPE, "at sources[0]");
    REFUSED(dioid_gather_rows(ctx, 1, z, 1, NULL, p, NULL, z, 0), OVERLAP, "at sources[0]");
    REFUSED(dioid_scatter_rows(ctx, 1, &x.view, NULL, p, twice, 2, 0), OVERLAP,
            "targets[1] shares elements with targets[0]");
    dioid_tensor turned;
    OK(dioid_tensor_transpose(ctx, &x.view, 0, 1, &turned));
    REFUSED(dioid_gather_rows(ctx, 1, &turned, 1, NULL, p, NULL, z, 0), SHAPE, "not [n, 3]");
    REFUSED(dioid_scatter_rows(ctx, 1, &turned, NULL, p, z, 1, 0), SHAPE, "describe 2 rows");
    expect_untouched(&out);
    FREE(&x, &out, &pairs, &offsets);
}

GROUP_OF(gather, IN_BOTH_PRECISIONS(indices_along_an_axis_are_followed_in_order),
         ONCE(one_long_line_is_scattered_in_order), IN_BOTH_PRECISIONS(pairs_are_followed_in_order),
         IN_BOTH_PRECISIONS(bad_indices_are_refused), ONCE(bad_pairs_are_refused));
