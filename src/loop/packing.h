/* Moving a block between an operand and scratch.
 *
 * An operand has the size of its stored type, and the kernels that of the type which they compute
 * in. Addresses in an operand go by the first, and everything in scratch by the second. Every block
 * that a fold or a sweep cannot use where it lies crosses between the two here.
 */
#pragma once

#include "loop/loop_nest.h"

static inline bool is_computed_type(const kernels *k, const operand *o) {
    return o->size == k->real_size;
}

/* Whether kernels of that form can use a block of the operand where it lies. */
static inline bool is_usable(const kernels *k, const operand *o, plane block, form f, int64_t lines,
                             int64_t length) {
    return is_computed_type(k, o) &&
           (f == ROWS ? block.step == 1 || length <= 1 : block.line_stride == 1 || lines <= 1);
}

/* A plane of scratch that kernels of that form can use. */
static inline plane packed_plane(void *data, form f, int64_t pitch) {
    return f == ROWS ? (plane){data, pitch, 1} : (plane){data, 1, pitch};
}

/* The only stored types so far are the computed ones, so both of these are strided copies. */

static inline void pack_block(const kernels *k, const operand *o, plane scratch, plane block,
                              int64_t lines, int64_t length) {
    ASSUME(is_computed_type(k, o));
    k->copy->copy(&scratch, &block, lines, length);
}

static inline void unpack_block(const kernels *k, const operand *o, plane block, plane scratch,
                                int64_t lines, int64_t length) {
    ASSUME(is_computed_type(k, o));
    k->copy->copy(&block, &scratch, lines, length);
}
