/* Concatenation and padded stacking, and their inverses. */
#include "movement/masks.h"
#include "runtime/sizes.h"
#include "tensor/describe.h"
#include "tensor/floats.h"
#include "tensor/overlap.h"

#include <inttypes.h>
#include <string.h>

typedef struct joining {
    tensor_array parts;
    argument whole;
    dioid_tensor view; /* `whole`, with at least one axis */
    int axis;
    bool padded;
    transfer how;
} joining;

/* `part` with the whole's `rank`: if it lacks `axis`, that is inserted with length 1. */
static dioid_tensor lifted(const dioid_tensor *part, int rank, int axis) {
    dioid_tensor view = *part;
    if (part->rank != rank)
        insert_unit_axis(&view, axis);
    return view;
}

static dioid_status check_rank(dioid_context *ctx, const dioid_tensor *parts, int64_t i, int rank) {
    if (parts[i].rank == parts[0].rank && (parts[i].rank == rank || parts[i].rank == rank - 1))
        return DIOID_OK;
    return REFUSE(ctx, DIOID_ERROR_SHAPE,
                  "parts[%" PRId64 "] has rank %d, but all have to have rank %d, or all %d", i,
                  parts[i].rank, rank, rank - 1);
}

static dioid_status check_shapes(dioid_context *ctx, const joining *j) {
    const dioid_tensor *whole = &j->view;
    int64_t length = 0;
    for (int64_t i = 0; i < j->parts.count; i++) {
        const dioid_tensor *part = &j->parts.tensors[i];
        TRY(check_rank(ctx, j->parts.tensors, i, whole->rank));
        const bool lacks_axis = part->rank < whole->rank;
        length = saturating_add(length, lacks_axis ? 1 : part->shape[j->axis]);
        for (int own = 0; own < part->rank; own++) {
            const int axis = own + (lacks_axis && own >= j->axis);
            if (axis != j->axis && (j->padded ? part->shape[own] > whole->shape[axis]
                                              : part->shape[own] != whole->shape[axis]))
                return REFUSE(ctx, DIOID_ERROR_SHAPE,
                              "parts[%" PRId64 "] has shape %s, which does not fit %s of shape %s "
                              "on its axis %d",
                              i, dio_list_text(part->shape, part->rank).text, j->whole.name,
                              dio_list_text(whole->shape, whole->rank).text, axis);
        }
    }
    if (length != whole->shape[j->axis])
        return REFUSE(ctx, DIOID_ERROR_SHAPE,
                      "%s has length %" PRId64 " along the axis, but the parts have %" PRId64,
                      j->whole.name, whole->shape[j->axis], length);
    return DIOID_OK;
}

static dioid_status check_joining(dioid_context *ctx, int32_t axis, bool splits, uint32_t flags,
                                  joining *j) {
    TRY(dio_check_elements(ctx, &j->whole, NULL));
    TRY(dio_check_axis(ctx, &j->whole, 0, "axis", axis, &j->axis));
    TRY(dio_check_transfer(ctx, &j->whole, flags & DIOID_ACCUMULATE, 1, &j->how));
    if (!splits)
        TRY(dio_check_overlap(ctx, &j->whole, 1, NULL, 0, false));
    TRY(dio_check_array(ctx, j->parts, splits, &j->whole, &j->whole, 1));
    j->view = with_an_axis(j->whole.tensor);
    return check_shapes(ctx, j);
}

/* Narrows an axis of a view to `length` positions from `begin` on. */
static void narrow(dioid_tensor *view, int axis, int64_t begin, int64_t length) {
    if (begin > 0 && length > 0 && dio_trusted(view).count > 0)
        view->data = (char *)view->data + begin * view->strides[axis] * element_size(view->dtype);
    view->shape[axis] = length;
}

/* Crops `share`, a part's share of the whole, to the shape of `part`. Unless `value` is NULL, it
 * also adds blocks to `list` that fill what was cropped away with `value`. */
static void crop(block_list *list, transfer how, const void *value, dioid_tensor *share,
                 const dioid_tensor *part) {
    for (int axis = 0; axis < share->rank; axis++) {
        const int64_t used = part->shape[axis];
        if (used >= share->shape[axis])
            continue;
        if (value) {
            dioid_tensor end = *share;
            narrow(&end, axis, used, share->shape[axis] - used);
            const dioid_tensor padding = dio_repeated(value, &end);
            dio_add_block(list, how, &end, &padding);
        }
        share->shape[axis] = used;
    }
}

/* Returns the share of part i in `whole`, which is j->view or the validity mask. The share
 * begins at `*position`, which is advanced past it. `part` receives the lifted part. Along the
 * axes that it fills, it takes the length of `whole`, which in a mask may be 1. */
static dioid_tensor next_share(const joining *j, const dioid_tensor *whole, int64_t i,
                               int64_t *position, dioid_tensor *part) {
    *part = lifted(&j->parts.tensors[i], whole->rank, j->axis);
    for (int axis = 0; whole != &j->view && axis < whole->rank; axis++) {
        if (part->shape[axis] == j->view.shape[axis])
            part->shape[axis] = whole->shape[axis];
    }
    dioid_tensor share = *whole;
    narrow(&share, j->axis, *position, part->shape[j->axis]);
    *position += part->shape[j->axis];
    return share;
}

/* Whether the parts alternate in the whole's memory: some other axis has a longer stride. */
static bool is_interleaved(const joining *j) {
    const dioid_tensor *t = &j->view;
    for (int i = 0; j->whole.count > 0 && t->shape[j->axis] > 1 && i < t->rank; i++) {
        if (t->shape[i] > 1 && abs64(t->strides[i]) > abs64(t->strides[j->axis]))
            return true;
    }
    return false;
}

static dioid_status begin_blocks(dioid_context *ctx, const joining *j, block_list *list) {
    return dio_begin_blocks(ctx, saturating_mul(j->parts.count, j->padded ? j->view.rank : 1),
                            list);
}

/* Moves the parts into the whole, and pads them with `padding`. If that is NULL, it moves the
 * whole into the parts instead. */
static dioid_status move_parts(dioid_context *ctx, const joining *j, const uint64_t *padding) {
    block_list list;
    TRY(begin_blocks(ctx, j, &list));
    for (int64_t i = 0, position = 0; i < j->parts.count; i++) {
        dioid_tensor part, share = next_share(j, &j->view, i, &position, &part);
        crop(&list, j->how, padding, &share, &part);
        dio_add_block(&list, j->how, padding ? &share : &part, padding ? &part : &share);
    }
    dio_move_blocks(&list, is_interleaved(j));
    return DIOID_OK;
}

static bool is_row_major(const dioid_tensor *t) {
    int64_t stride = 1;
    for (int i = t->rank - 1; i >= 0; stride *= t->shape[i--]) {
        if (t->shape[i] == 0 || (t->strides[i] != stride && t->shape[i] > 1))
            return false;
    }
    return true;
}

/* Copies a small whole whose parts lie end to end in it, or returns false. Planning a part's move
 * takes as long as copying several kilobytes. */
static bool copy_end_to_end(const joining *j) {
    enum { SMALL = 4096 };
    bool is_plain = j->axis == 0 && !j->how.adds && j->whole.count > 0 && j->whole.count <= SMALL &&
                    is_row_major(&j->view);
    for (int64_t i = 0; is_plain && i < j->parts.count; i++)
        is_plain = is_row_major(&j->parts.tensors[i]);
    char *to = j->view.data;
    for (int64_t i = 0; is_plain && i < j->parts.count; i++) {
        const dioid_tensor *part = &j->parts.tensors[i];
        const size_t bytes = (size_t)(dio_trusted(part).count * j->how.size);
        to = (char *)memcpy(to, part->data, bytes) + bytes;
    }
    return is_plain;
}

dioid_status dioid_join_shape(dioid_context *ctx, const dioid_tensor *parts, int64_t count,
                              int32_t rank, int32_t axis, dioid_tensor *out) {
    ctx = dio_enter(ctx, __func__);
    if (!parts || count < 1)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "parts is %s, and count is %" PRId64,
                      parts ? "given" : "NULL", count);
    if (rank < 1 || rank > DIOID_MAX_RANK)
        return REFUSE(ctx, DIOID_ERROR_SHAPE, "rank is %d, not 1 to %d", rank, DIOID_MAX_RANK);
    if (axis < -rank || axis >= rank)
        return REFUSE(ctx, DIOID_ERROR_AXIS, "axis is %d, but rank %d allows %d to %d", axis, rank,
                      -rank, rank - 1);
    axis += axis < 0 ? rank : 0;
    extents shape = {rank};
    for (int64_t i = 0; i < count; i++) {
        TRY(dio_for_member(ctx, dio_check_descriptor(ctx, &(argument){"parts", &parts[i]}), "parts",
                           i));
        TRY(check_rank(ctx, parts, i, rank));
        const dioid_tensor part = lifted(&parts[i], rank, axis);
        for (int k = 0; k < rank; k++)
            shape.sizes[k] = (k == axis ? saturating_add : max64)(shape.sizes[k], part.shape[k]);
    }
    return dio_dense_view(ctx, NULL, parts->dtype, &shape, out);
}

dioid_status dioid_concatenate(dioid_context *ctx, const dioid_tensor *parts, int64_t count,
                               int32_t axis, const dioid_tensor *out, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    joining j = {{"parts", parts, count}, {"out", out}};
    TRY(check_joining(ctx, axis, false, flags, &j));
    return copy_end_to_end(&j) ? DIOID_OK : move_parts(ctx, &j, &(uint64_t){0});
}

dioid_status dioid_split(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                         const dioid_tensor *parts, int64_t count, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    joining j = {{"parts", parts, count}, {"x", x}};
    TRY(check_joining(ctx, axis, true, flags, &j));
    return move_parts(ctx, &j, NULL);
}

dioid_status dioid_unstack_padded(dioid_context *ctx, const dioid_tensor *x, int32_t axis,
                                  const dioid_tensor *parts, int64_t count, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    joining j = {{"parts", parts, count}, {"x", x}, .padded = true};
    TRY(check_joining(ctx, axis, true, flags, &j));
    return move_parts(ctx, &j, NULL);
}

/* The validity mask of a padded stack, which is true where an element came from a part */

/* Checks the `mask` that comes with one part. `share` is that part's cropped share of out_mask. */
static dioid_status check_own_mask(dioid_context *ctx, const joining *j, const dioid_tensor *mask,
                                   const argument *outputs, const dioid_tensor *share) {
    argument given = {"masks", mask};
    const bool lacks_axis = j->parts.tensors->rank < share->rank;
    const extents shape = shape_without(share, lacks_axis ? j->axis : NO_AXIS);
    TRY(dio_check_mask(ctx, &given));
    TRY(dio_check_broadcasts(ctx, &given, &shape));
    return dio_check_overlap(ctx, outputs, 2, &given, 1, false);
}

static dioid_status check_validity(dioid_context *ctx, const joining *j, const dioid_tensor *masks,
                                   argument *out_mask) {
    TRY(dio_check_mask(ctx, out_mask));
    const dioid_tensor view = with_an_axis(out_mask->tensor);
    extents shape = shape_without(&j->view, NO_AXIS);
    for (int axis = 0; view.rank == shape.rank && axis < shape.rank; axis++) {
        bool unpadded = axis != j->axis && view.shape[axis] == 1;
        for (int64_t i = 0; unpadded && i < j->parts.count; i++)
            unpadded =
                lifted(&j->parts.tensors[i], shape.rank, j->axis).shape[axis] == shape.sizes[axis];
        shape.sizes[axis] = unpadded ? 1 : shape.sizes[axis];
    }
    TRY(dio_check_extents(ctx, &(argument){out_mask->name, &view}, &shape));
    const argument outputs[] = {j->whole, *out_mask};
    TRY(dio_check_overlap(ctx, outputs, 2, NULL, 0, false));
    TRY(dio_check_array(ctx, j->parts, false, NULL, out_mask, 1));
    for (int64_t i = 0, position = 0; masks && i < j->parts.count; i++) {
        dioid_tensor part, share = next_share(j, &view, i, &position, &part);
        crop(NULL, j->how, NULL, &share, &part);
        if (masks[i].dtype != 0)
            TRY(dio_for_member(ctx, check_own_mask(ctx, j, &masks[i], outputs, &share), "masks",
                               i));
    }
    return masks ? dio_reserve_for_fills(ctx, out_mask->count) : DIOID_OK;
}

static dioid_status write_validity(dioid_context *ctx, const joining *j, const dioid_tensor *masks,
                                   const dioid_tensor *view) {
    const uint64_t zero = 0;
    union {
        uint64_t bytes;
        uint16_t half;
        float f32;
        double f64;
    } one = {view->dtype == DIOID_U8};
    if (is_float(view->dtype))
        store_real(&one, view->dtype, 1);
    const transfer how = copy_of(view->dtype);
    block_list list;
    TRY(begin_blocks(ctx, j, &list));
    for (int64_t i = 0, position = 0; i < j->parts.count; i++) {
        dioid_tensor part, share = next_share(j, view, i, &position, &part);
        crop(&list, how, &zero, &share, &part);
        const dioid_tensor ones = dio_repeated(&one, &share);
        dio_add_block(&list, how, &share, &ones);
    }
    dio_move_blocks(&list, false);

    for (int64_t i = 0, position = 0; masks && i < j->parts.count; i++) {
        dioid_tensor part, share = next_share(j, view, i, &position, &part);
        if (masks[i].dtype == 0)
            continue;
        crop(NULL, how, NULL, &share, &part);
        const bool lacks_axis = j->parts.tensors->rank < share.rank;
        const extents shape = shape_without(&share, lacks_axis ? j->axis : NO_AXIS);
        const dioid_tensor stretched = dio_stretched(&masks[i], &shape);
        const dioid_tensor truth = lifted(&stretched, share.rank, j->axis);
        TRY(dio_mask(ctx, &(masking){FILL, how, &truth, NULL, &share, .value = one.bytes}, NULL));
    }
    return DIOID_OK;
}

dioid_status dioid_stack_padded(dioid_context *ctx, const dioid_tensor *parts,
                                const dioid_tensor *masks, int64_t count, int32_t axis,
                                const dioid_tensor *value, const dioid_tensor *out,
                                const dioid_tensor *out_mask, uint32_t flags) {
    BEGIN_CALL(ctx, __func__, flags, DIOID_ACCUMULATE);
    joining j = {{"parts", parts, count}, {"out", out}, .padded = true};
    uint64_t padding;
    TRY(check_joining(ctx, axis, false, flags, &j));
    TRY(dio_check_value(ctx, (argument){"value", value}, &j.whole, &padding));
    if ((masks || out_mask) && j.how.adds)
        return REFUSE(ctx, DIOID_ERROR_ARGUMENT, "masks cannot be combined with DIOID_ACCUMULATE");
    if (masks || out_mask)
        TRY(check_validity(ctx, &j, masks, &(argument){"out_mask", out_mask}));
    TRY(move_parts(ctx, &j, &padding));
    if (!out_mask)
        return DIOID_OK;
    const dioid_tensor view = with_an_axis(out_mask);
    return write_validity(ctx, &j, masks, &view);
}
