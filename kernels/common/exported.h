/* The tables that the files of kernels/common export. EXPORTED() puts the ISA and the precision
 * being compiled into a name, so that all versions link into one library. */
#pragma once

#include "kernels/algebra.h"
#include "kernels/elementwise.h"
#include "kernels/matmul.h"
#include "kernels/movement.h"
#include "kernels/reduce.h"
#include "kernels/tokens.h"
#include "kernels/topk.h"
#include "simd/real.h"

#define EXPORTED(name) EXPORTED_EXPANDED(name, ISA, REAL_BITS)
#define EXPORTED_EXPANDED(name, isa, bits) EXPORTED_PASTED(name, isa, bits)
#define EXPORTED_PASTED(name, isa, bits) dio_##name##_##isa##_f##bits
/* For what is compiled only in float64, and takes scores of either precision. */
#define IN_FLOAT64(name) EXPORTED_EXPANDED(name, ISA, 64)

/* A quicker absorb() for rows of logits, which passes the rows that it cannot handle to `general`.
 * It is NULL where the ISA or the precision has none. `peaks` has those of each input's first row,
 * or NaN where that is not known. */
typedef void logit_row_kernel(const tile *t, const real *peaks, absorb_kernel *general,
                              void *state);
typedef struct logit_row_kernels {
    logit_row_kernel *entropy, *cross_entropy, *kl;
} logit_row_kernels;

/* A quicker absorb() for the log fold, or NULL likewise. It returns how many lines it has absorbed:
 * all, or whole vectors of them. It also stops at a row whose |peak| is under `smallest_peak`. */
typedef struct one_pass_kernels {
    int64_t (*absorb)(const tile *t, real smallest_peak, void *state);
} one_pass_kernels;

extern const one_pass_kernels EXPORTED(one_pass);
extern const logit_row_kernels EXPORTED(logit_rows);
extern const copy_kernels EXPORTED(copy);
extern const half_kernels EXPORTED(halves);
extern const real_max_min_kernels EXPORTED(real_max_min);
extern const logsumexp_kernels EXPORTED(logsumexp);
extern const log_domain_kernels EXPORTED(log_domain);
extern const log_domain_backward_kernels EXPORTED(log_domain_backward);
extern const softmax_kernels EXPORTED(softmax);
extern const struct scan_kernels EXPORTED(scan);
extern const struct sparsemax_kernels EXPORTED(sparsemax);
extern const topk_kernels EXPORTED(topk);
extern const merge_kernels EXPORTED(merge);
extern const token_log_prob_kernels EXPORTED(token_log_prob);
extern const token_choice_kernels EXPORTED(token_choice);
extern const pointwise_kernels EXPORTED(pointwise);
extern const axis_product_kernels EXPORTED(axis_product);
extern const kbest_kernels EXPORTED(kbest);
extern const real_product_kernels EXPORTED(real_product);
extern const max_product_kernels EXPORTED(max_product);
extern const log_product_kernels EXPORTED(log_product);
extern const operator_kernels EXPORTED(operators)[];
extern const move_kernels EXPORTED(move);
extern const index_kernels EXPORTED(indexed);
extern const mask_kernels EXPORTED(masks);
extern const struct centring_kernels EXPORTED(centring);
extern const struct model_passes EXPORTED(chart), IN_FLOAT64(ctc_sums), IN_FLOAT64(ctc_viterbi),
    IN_FLOAT64(lattice_sums), IN_FLOAT64(spanning_sums), IN_FLOAT64(spanning_best),
    IN_FLOAT64(segment_viterbi);
extern const struct shortcut_kernels EXPORTED(chains), EXPORTED(trees), EXPORTED(graphs),
    IN_FLOAT64(spanning_trees), EXPORTED(segments);
extern const log_dot_kernels EXPORTED(log_dot);
bool EXPORTED(find_disorder)(const merge_tile *t, disorder *found);
