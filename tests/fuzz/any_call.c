#include "any_call.h"
#include "tests/support/half.h"

static int32_t any_integer(void) {
    static const int32_t far[] = {INT32_MIN, INT32_MAX, 256, -9};
    return one_in(4) ? far[random_below(COUNT(far))] : (int32_t)random_below(40) - 3;
}

/* Mostly a valid constant from `first` to `last`, and now and then any integer. */
static int32_t constant(int32_t first, int32_t last) {
    return one_in(40) ? any_integer() : first + (int32_t)random_below(last - first + 1);
}

static void draw_scalars(any_call *a) {
    a->semiring = constant(DIOID_REAL, one_in(2) ? DIOID_MIN : DIOID_VARIANCE);
    a->binary = constant(DIOID_OP_ADD, DIOID_OP_LOGADDEXP);
    a->comparison = constant(DIOID_OP_LT, DIOID_OP_NE);
    a->unary = constant(DIOID_OP_ABS, DIOID_OP_FLOOR);
    a->kind = one_in(4) ? DIOID_CHAIN : constant(DIOID_CHAIN, DIOID_SEMI_MARKOV_BY_LENGTH);
    a->choice = !one_in(4);
    a->flags = one_in(50) ? 1U << random_below(32) : (uint32_t)random_bits() & a->entry->flags;
    a->alpha = a->flags & DIOID_ACCUMULATE || one_in(8) ? (double)(random_below(5) - 2) / 2 : 1;
    a->beta = (double)(random_below(5) - 2) / 2;
    a->count = one_in(30) ? -random_below(2) : a->kind == DIOID_CHAIN ? 4 : 1 + random_below(3);
    if (*a->entry->tensors == 'S' && a->kind != DIOID_CHAIN && !one_in(30))
        a->count = a->kind == DIOID_FRAME_GRAPH ? 4
                   : a->kind == DIOID_LATTICE   ? 3
                                                : 1 + (a->kind >= DIOID_SIBLING_TREE);
    for (int i = 0; i < COUNT(a->small); i++)
        a->small[i] = one_in(20) ? (int64_t)random_bits() : random_below(5) - one_in(8);
}

static void copy_elements(const buffer *to, const buffer *from) {
    for (int64_t i = 0; i < from->count; i++) {
        if (to->view.dtype == from->view.dtype)
            set_bits(to, i, get_bits(from, i));
        else
            set(to, i, get(from, i));
    }
}

static buffer dense_copy(const buffer *b, bool widens) {
    buffer copy = {b->view};
    copy.view.dtype = widens ? DIOID_F32 : b->view.dtype;
    if (b->count > 0)
        copy = new_buffer(copy.view.dtype, dims_of(&b->view), DENSE);
    copy_elements(&copy, b);
    return copy;
}

/* Damages a descriptor in a way that the library can detect. One that merely pointed at absent
 * memory would crash any library. */
static void misdescribe(dioid_tensor *t, int how, int32_t value) {
    const int axis = t->rank ? (int)((uint32_t)value % (uint32_t)t->rank) : 0;
    switch (how) {
    case 0: t->rank = value < 0 || value > DIOID_MAX_RANK ? value : DIOID_MAX_RANK + 1; break;
    case 1: t->dtype = dioid_dtype_size(value) ? -1 : value; break;
    case 2: t->data = NULL; break;
    case 3: t->data = t->data && t->dtype != DIOID_U8 ? (char *)t->data + 1 : t->data; break;
    case 4: t->shape[axis] = value % 2 ? -1 : INT64_MIN; break;
    default: t->strides[axis] = value % 2 ? INT64_MAX : INT64_MIN;
    }
}

static bool same_form(const buffer *a, const buffer *b) {
    return a->view.dtype == b->view.dtype && a->view.rank == b->view.rank &&
           !memcmp(a->view.shape, b->view.shape, (size_t)a->view.rank * sizeof *a->view.shape);
}

/* An output takes the place of another tensor, or writes all of an axis to one element. */
static void overlap(call_pair *p) {
    any_call *a = &p->call;
    const int out = (int)random_below(a->tensors), other = (int)random_below(a->tensors);
    if (!a->is_output[out] || a->buffers[out].count == 0)
        return;
    if (out == other && a->views[out].rank > 0) {
        a->views[out].strides[random_below(a->views[out].rank)] = 0;
    } else if (same_form(&a->buffers[out], &a->buffers[other])) {
        a->views[out] = a->views[other];
        copy_elements(&p->twin.buffers[out], &a->buffers[other]);
    }
}

/* The buffer that a view lies in. */
static int home_of(const any_call *a, int tensor) {
    for (int i = 0; i < a->tensors; i++) {
        if (a->buffers[i].count && a->buffers[i].view.data == a->views[tensor].data)
            return i;
    }
    return tensor;
}

void draw_call(call_pair *p, const entry_point *entry) {
    any_call *a = &p->call, *twin = &p->twin;
    *a = (any_call){entry, .number = -7};
    draw_scalars(a);
    draw_tensors(a);
    a->axis = one_in(30) ? any_integer() / 2 : a->axis;
    *twin = *a;
    for (int i = 0; i < a->tensors; i++) {
        twin->buffers[i] = dense_copy(&a->buffers[i], a->is_widened[i]);
        a->views[i] = a->buffers[i].view;
        twin->views[i] = twin->buffers[i].view;
    }
    if (a->tensors && one_in(10)) {
        const int victim = (int)random_below(a->tensors), how = (int)random_below(6);
        const int32_t value = any_integer();
        misdescribe(&a->views[victim], how, value);
        misdescribe(&twin->views[victim], how, value);
    } else if (a->tensors && one_in(2)) {
        overlap(p);
    }
    for (int i = 0; i < a->tensors; i++) {
        const buffer *b = &a->buffers[i];
        p->before[i] = allocate((int64_t)b->bytes, 1);
        if (b->bytes)
            memcpy(p->before[i], b->memory, b->bytes);
    }
    describe("%s on %s, semiring %d, kind %d, operators %d and %d, axis %d, flags %u", entry->name,
             dims_text(dims_of(&a->buffers[0].view)), a->semiring, a->kind, a->unary, a->binary,
             a->axis, a->flags);
}

static void expect_unchanged(const call_pair *p, int tensor) {
    const buffer *b = &p->call.buffers[tensor];
    if (b->bytes && memcmp(p->before[tensor], b->memory, b->bytes) != 0)
        fail_case("tensor %d was written", tensor);
}

void expect_clean_refusal(const call_pair *p, const dioid_context *with) {
    const any_call *a = &p->call;
    for (int i = 0; i < a->tensors; i++)
        expect_unchanged(p, i);
    if (a->number != -7 || a->described.dtype)
        fail_case("a result was written");
    if (strncmp(dioid_last_error(with), a->entry->name, strlen(a->entry->name)) != 0)
        fail_case("the message is \"%s\"", dioid_last_error(with));
}

/* Compares a call's output with that of its dense twin. The tolerance is wide because the two sum
 * in different orders; the tests against the references check the real error bounds. */
static void expect_alike(const buffer *got, const buffer *wanted) {
    const int32_t type = wanted->view.dtype;
    double scale = 16;
    for (int64_t i = 0; type <= DIOID_F64 && i < got->count; i++)
        scale = isfinite(get(wanted, i)) ? fmax(scale, fabs(get(wanted, i))) : scale;
    for (int64_t i = 0; i < got->count; i++) {
        if (got->view.dtype != type)
            expect_rounded("an output", i, got->view.dtype, get(got, i), get(wanted, i),
                           scale * 0x1p-14);
        else if (get_bits(got, i) != get_bits(wanted, i))
            expect_near("an output", i, get(got, i), get(wanted, i),
                        type > DIOID_F64 ? 0 : scale * (type == DIOID_F32 ? 0x1p-14 : 0x1p-43));
    }
}

static void expect_twins_results(const call_pair *p) {
    const any_call *a = &p->call, *twin = &p->twin;
    bool written[MOST_TENSORS] = {false};
    for (int i = 0; i < a->tensors; i++) {
        if (a->is_output[i]) {
            written[home_of(a, i)] = true;
            expect_alike(&a->buffers[home_of(a, i)], &twin->buffers[i]);
        }
    }
    for (int i = 0; i < a->tensors; i++) {
        if (!written[i])
            expect_unchanged(p, i);
    }
    buffer described = {a->described};
    if (a->is_widened[0] && described.view.dtype == a->views[0].dtype)
        described.view.dtype = DIOID_F32;
    if (a->number != twin->number || !same_form(&described, &(buffer){twin->described}))
        fail_case("the count or the shape differs");
}

void finish_call(call_pair *p, const dioid_context *with) {
    any_call *a = &p->call, *twin = &p->twin;
    if (a->status != DIOID_OK)
        expect_clean_refusal(p, with);
    assert_int_equal(dioid_set_isa(NULL, dioid_isa_name(with)), DIOID_OK);
    assert_int_equal(dioid_set_num_threads(NULL, 1), DIOID_OK);
    if (a->status != DIOID_ERROR_OVERLAP && make_call(NULL, twin) != a->status)
        fail_case("it gave %s \"%s\", and on dense tensors %s \"%s\"", dioid_status_name(a->status),
                  dioid_last_error(with), dioid_status_name(twin->status), dioid_last_error(NULL));
    if (a->status == DIOID_OK)
        expect_twins_results(p);
    free_call(p);
}

void free_call(call_pair *p) {
    for (int i = 0; i < p->call.tensors; i++) {
        FREE(&p->call.buffers[i], &p->twin.buffers[i]);
        free(p->before[i]);
    }
}
