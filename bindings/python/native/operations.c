/* The library's operations as methods of a Host. Each takes the C function's arguments in their
 * order, without the context, the length of a list, a count to fill in, and the flags if none are
 * needed. A model is its kind, scores and layout: see model.h. A selection also takes k, for its
 * results' shape.
 */
#include "operations.h"

#include "call.h"
#include "elementwise.h"
#include "model.h"
#include "results.h"
#include "selection.h"

/* The converted arguments */

#define T(position) c->tensor[position]
#define N(position) c->number[position]
#define I(position) (int32_t) N(position)
#define D(position) c->real[position]
#define LIST(position) T(position), N(position)
#define MODEL unpack_model(&(unpacked_model){0}, I(0), LIST(1), T(2))
#define COUNT &c->result
#define FLAGS(position) (uint32_t) N(position)

/* The rules for new outputs. Each describes `out`, which is the argument at `position`. */

#define IS_NUMPY (!c->host->to_dlpack)
#define NO_RULE DIOID_ERROR_ARGUMENT /* the caller gives the output, or its shape */
#define ROW_MAJOR(x) row_major(T(x), out)
#define LIKE(x) laid_out_like(T(x), out)
/* For softmaxes, scans, fills and scatters: the input's order in NumPy, row-major in PyTorch. */
#define HOST_ORDER(x) (IS_NUMPY ? LIKE(x) : ROW_MAJOR(x))
#define REDUCED(x, axis) dioid_sum_shape(NULL, DIOID_LOG, T(x), I(axis), out)
#define SUMMED                                                                                     \
    (lacks_axes(c, T(1)) ? DIOID_ERROR_AXIS : dioid_sum_shape(NULL, I(0), T(1), I(2), out))
#define PAIRED(product) dioid_##product##_shape(NULL, I(0), T(1), T(2), out)

/* Whether `x` is float32 or float64. Token log-probabilities and scattered sums of 16-bit floats
 * need a float32 output, which only the general path makes. */
static bool is_computed_type(const dioid_tensor *x) {
    return x && (x->dtype == DIOID_F32 || x->dtype == DIOID_F64);
}

/* The library takes a single element as a line of length 1, and the front ends refuse it. */
static bool lacks_axes(const call *c, const dioid_tensor *x) {
    return x && x->rank <= (I(0) >= DIOID_KBEST);
}

static dioid_status dotted(const call *c, dioid_tensor *out) {
    return lacks_axes(c, T(1)) && lacks_axes(c, T(2))
               ? DIOID_ERROR_AXIS
               : dioid_dot_shape(NULL, I(0), T(1), T(2), I(3), out);
}

static dioid_status segmented(const call *c, dioid_tensor *out) {
    return T(3) && T(3)->rank == 2 ? resized(T(1), I(2), T(3)->shape[0], NULL, out)
                                   : DIOID_ERROR_SHAPE;
}

static dioid_status merged(const call *c, int position, dioid_tensor *out) {
    enum { IDS = 6 };
    const dioid_status status = resized(T(0), I(4), N(2), &(int32_t){I(3)}, out);
    out->dtype = position == IDS && T(1) ? T(1)->dtype : out->dtype;
    return status;
}

static dioid_status stacked(const call *c, int position, dioid_tensor *out) {
    enum { WHOLE = 4 };
    if (N(0) == 0)
        return DIOID_ERROR_ARGUMENT;
    return position == WHOLE ? dioid_join_shape(NULL, LIST(0), T(0)->rank + 1, I(2), out)
                             : validity_mask(T(WHOLE), T(0), T(1), N(0), I(2), out);
}

static dioid_status per_item(const call *c, dioid_tensor *out) {
    return N(1) > 0 && T(1)->rank > 0
               ? dioid_tensor_dense(NULL, NULL, T(1)->dtype, 1, T(1)->shape, out)
               : DIOID_ERROR_SHAPE;
}

/* X(name, signature for begin_call, rule for new outputs, the C function's arguments) */
#define OPERATIONS(X)                                                                              \
    X(logsumexp, "raw", REDUCED(0, 1), T(0), I(1), T(2), 0)                                        \
    X(logsumexp_backward, "rarw", LIKE(0), T(0), I(1), T(2), T(3), 0)                              \
    X(softmax, "raw", HOST_ORDER(0), T(0), I(1), T(2), 0)                                          \
    X(softmax_backward, "rarw", LIKE(0), T(0), I(1), T(2), T(3), 0)                                \
    X(log_softmax, "raw", HOST_ORDER(0), T(0), I(1), T(2), 0)                                      \
    X(log_softmax_backward, "rarw", LIKE(0), T(0), I(1), T(2), T(3), 0)                            \
    X(entropy, "raw", REDUCED(0, 1), T(0), I(1), T(2), 0)                                          \
    X(entropy_backward, "rarw", LIKE(0), T(0), I(1), T(2), T(3), 0)                                \
    X(cross_entropy, "rraw", REDUCED(0, 2), T(0), T(1), I(2), T(3), 0)                             \
    X(cross_entropy_backward, "rrarww", LIKE(position - 4), T(0), T(1), I(2), T(3), T(4), T(5), 0) \
    X(kl_divergence, "rraw", REDUCED(0, 2), T(0), T(1), I(2), T(3), 0)                             \
    X(kl_divergence_backward, "rrarww", LIKE(position - 4), T(0), T(1), I(2), T(3), T(4), T(5), 0) \
    X(sum, "irawx", SUMMED, I(0), T(1), I(2), T(3), T(4), 0)                                       \
    X(sum_backward, "irarrw", LIKE(1), I(0), T(1), I(2), T(3), T(4), T(5), 0)                      \
    X(scan, "irawi", HOST_ORDER(1), I(0), T(1), I(2), T(3), FLAGS(4))                              \
    X(scan_backward, "irarwi", LIKE(1), I(0), T(1), I(2), T(3), T(4), FLAGS(5))                    \
    X(sparsemax, "raw", HOST_ORDER(0), T(0), I(1), T(2), 0)                                        \
    X(sparsemax_backward, "rarw", LIKE(0), T(0), I(1), T(2), T(3), 0)                              \
    X(entmax15, "raw", HOST_ORDER(0), T(0), I(1), T(2), 0)                                         \
    X(entmax15_backward, "rarw", LIKE(0), T(0), I(1), T(2), T(3), 0)                               \
    X(topk, "rnawxi", resized(T(0), I(2), N(1), NULL, out), T(0), I(2), T(3), T(4), FLAGS(5))      \
    X(topk_backward, "irrw", NO_RULE, I(0), T(1), T(2), T(3), 0)                                   \
    X(topk_merge, "rrnaawwxi", merged(c, position, out), T(0), T(1), I(3), I(4), T(5), T(6), T(7), \
      FLAGS(8))                                                                                    \
    X(token_log_prob, "ddrarnww", is_computed_type(T(2)) ? REDUCED(2, 3) : DIOID_ERROR_DTYPE,      \
      D(0), D(1), T(2), I(3), T(4), N(5), T(6), T(7), 0)                                           \
    X(token_log_prob_backward, "ddrarnrrw", NO_RULE, D(0), D(1), T(2), I(3), T(4), N(5), T(6),     \
      T(7), T(8), 0)                                                                               \
    X(sample, "rrrrrauxw", NO_RULE, T(0), T(1), T(2), T(3), T(4), I(5), c->seed, T(7), T(8), 0)    \
    X(beam_step, "rrwxx", NO_RULE, T(0), T(1), T(2), T(3), T(4), 0)                                \
    X(beam_step_backward, "rrrrrww", NO_RULE, T(0), T(1), T(2), T(3), T(4), T(5), T(6), 0)         \
    X(add, "irrwx", PAIRED(mul), I(0), T(1), T(2), T(3), T(4), 0)                                  \
    X(add_backward, "irrrrww", LIKE(position - 4), I(0), T(1), T(2), T(3), T(4), T(5), T(6), 0)    \
    X(mul, "irrwx", PAIRED(mul), I(0), T(1), T(2), T(3), T(4), 0)                                  \
    X(mul_backward, "irrrrww", LIKE(position - 4), I(0), T(1), T(2), T(3), T(4), T(5), T(6), 0)    \
    X(dot, "irrawx", dotted(c, out), I(0), T(1), T(2), I(3), T(4), T(5), 0)                        \
    X(dot_backward, "irrarrww", LIKE(position - 5), I(0), T(1), T(2), I(3), T(4), T(5), T(6),      \
      T(7), 0)                                                                                     \
    X(prod, "iraw", SUMMED, I(0), T(1), I(2), T(3), 0)                                             \
    X(prod_backward, "irarw", LIKE(1), I(0), T(1), I(2), T(3), T(4), 0)                            \
    X(fill, "iirrw", NO_RULE, I(0), I(1), T(2), T(3), T(4), 0)                                     \
    X(convert, "irw", NO_RULE, I(0), T(1), T(2), 0)                                                \
    X(matmul, "irrwx", PAIRED(matmul), I(0), T(1), T(2), T(3), T(4), 0)                            \
    X(matmul_backward, "irrrrww", LIKE(position - 4), I(0), T(1), T(2), T(3), T(4), T(5), T(6), 0) \
    X(unary_backward, "irrw", LIKE(1), I(0), T(1), T(2), T(3), 0)                                  \
    X(binary_backward, "irrrww", LIKE(position - 3), I(0), T(1), T(2), T(3), T(4), T(5), 0)        \
    X(mask_count, "k", NO_RULE, T(0), COUNT, 0)                                                    \
    X(mask_positions, "kx", NO_RULE, T(0), T(1), NULL, 0)                                          \
    X(masked_scatter, "mkmM", ROW_MAJOR(0), T(0), T(1), T(2), T(3), 0)                             \
    X(masked_scatter_backward, "kmMM", NO_RULE, T(0), T(1), T(2), T(3), 0)                         \
    X(masked_fill, "mkvM", HOST_ORDER(0), T(0), T(1), T(2), T(3), 0)                               \
    X(gather, "marmMi", dioid_gather_shape(NULL, T(0), I(1), T(2), out), 1, T(0), I(1), T(2),      \
      T(3), T(4), FLAGS(5))                                                                        \
    X(gather_backward, "irrwi", NO_RULE, 1, I(0), T(1), T(2), T(3), FLAGS(4))                      \
    X(scatter, "dmirMi", NO_RULE, D(0), T(1), I(2), T(3), T(4), FLAGS(5))                          \
    X(scatter_backward, "irmMi", NO_RULE, 1, I(0), T(1), T(2), T(3), FLAGS(4))                     \
    X(gather_rows, "lrrmM", NO_RULE, 1, LIST(0), T(1), T(2), T(3), T(4), 0)                        \
    X(scatter_rows, "dmrrLi", NO_RULE, D(0), T(1), T(2), T(3), LIST(4), FLAGS(5))                  \
    X(segment_sum, "irarwx", segmented(c, out), I(0), T(1), I(2), T(3), T(4), T(5), 0)             \
    X(segment_sum_backward, "irarrw", LIKE(1), I(0), T(1), I(2), T(3), T(4), T(5), 0)              \
    X(concatenate, "laM", joined(LIST(0), I(1), IS_NUMPY, out), LIST(0), I(1), T(2), 0)            \
    X(stack_padded, "llivMb", stacked(c, position, out), T(0), T(1), I(0), I(2), T(3), T(4), T(5), \
      0)                                                                                           \
    X(unstack_padded, "miL", NO_RULE, T(0), I(1), LIST(2), 0)                                      \
    X(plan_split, "rrw", NO_RULE, T(0), T(1), T(2), COUNT, 0)                                      \
    X(plan_split_for_backward, "rrw", NO_RULE, T(0), T(1), T(2), COUNT, 0)                         \
    X(plan_split_repeats, "rw", NO_RULE, T(0), T(1), COUNT, 0)                                     \
    X(plan_to_indices, "rw", NO_RULE, T(0), T(1), COUNT, 0)                                        \
    X(plan_contiguous_runs, "rw", NO_RULE, T(0), T(1), COUNT, 0)                                   \
    X(plan_make_contiguous, "rw", NO_RULE, T(0), T(1), COUNT, 0)                                   \
    X(plan_distinct, "rrw", NO_RULE, T(0), T(1), T(2), COUNT, 0)                                   \
    X(sort_arcs, "nrrrw", NO_RULE, N(0), T(1), T(2), T(3), T(4), 0)                                \
    X(model_log_partition, "isrw", per_item(c, out), MODEL, T(3), 0)                               \
    X(model_marginals, "isrrLwi", NO_RULE, MODEL, T(3), T(4), T(5), FLAGS(6))                      \
    X(model_moments, "isrlww", NO_RULE, MODEL, T(3), T(4), T(5), 0)                                \
    X(model_covariance, "isrlrL", NO_RULE, MODEL, T(3), T(4), T(5), 0)                             \
    X(model_entropy, "isrw", per_item(c, out), MODEL, T(3), 0)                                     \
    X(model_cross_entropy, "isrlw", NO_RULE, MODEL, T(3), T(4), 0)                                 \
    X(model_kl_divergence, "isrlw", NO_RULE, MODEL, T(3), T(4), 0)                                 \
    X(model_entropy_backward, "isrrL", NO_RULE, MODEL, T(3), T(4), 0)                              \
    X(model_cross_entropy_backward, "isrlrLL", NO_RULE, MODEL, T(3), T(4), T(5), T(6), 0)          \
    X(model_kl_divergence_backward, "isrlrLL", NO_RULE, MODEL, T(3), T(4), T(5), T(6), 0)          \
    X(model_best, "isrwxx", NO_RULE, MODEL, T(3), T(4), T(5), 0)                                   \
    X(model_sample, "isruw", NO_RULE, MODEL, c->seed, T(4), 0)                                     \
    X(model_log_ratio, "isrlw", NO_RULE, MODEL, T(3), T(4), 0)                                     \
    X(model_log_probability, "isrrwi", NO_RULE, MODEL, T(3), T(4), FLAGS(5))                       \
    X(model_log_probability_backward, "isrrrLwi", NO_RULE, MODEL, T(3), T(4), T(5), T(6),          \
      FLAGS(7))                                                                                    \
    X(model_score, "isrrwi", NO_RULE, MODEL, T(3), T(4), FLAGS(5))                                 \
    X(model_score_backward, "isrrrLi", NO_RULE, MODEL, T(3), T(4), T(5), FLAGS(6))

#define WRAPPER(name, signature, rule, ...)                                                        \
    static dioid_status rule_of_##name(const call *c, int position, dioid_tensor *out) {           \
        (void)c, (void)position, (void)out;                                                        \
        return rule;                                                                               \
    }                                                                                              \
    static PyObject *call_##name(PyObject *self, PyObject *const *args, Py_ssize_t count) {        \
        call state, *c = &state;                                                                   \
        return begin_call(c, self, signature, rule_of_##name, args, count)                         \
                   ? end_call(c, dioid_##name(NULL, __VA_ARGS__))                                  \
                   : failed_call(c);                                                               \
    }
OPERATIONS(WRAPPER)

/* total(semiring, x): the sum of all of a dense array, as a float. */
static PyObject *call_total(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    call state, *c = &state;
    if (!begin_call(c, self, "ir", NULL, args, count))
        return failed_call(c);
    union {
        float f32;
        double f64;
    } total = {0};
    const dioid_tensor x = T(1) ? *T(1) : (dioid_tensor){0};
    const dioid_tensor line = {x.data, x.dtype, 1, {dense_count(&x)}, {1}},
                       out = {&total, x.dtype == DIOID_F64 ? DIOID_F64 : DIOID_F32};
    PyObject *done = end_call(c, dioid_sum(NULL, I(0), &line, 0, &out, NULL, 0));
    Py_XDECREF(done);
    return done ? PyFloat_FromDouble(out.dtype == DIOID_F32 ? total.f32 : total.f64) : NULL;
}

/* Declines a source that has to be broadcast, and sums that need a wider type, before
 * scatter_to_copy() has copied its array in vain. */
static dioid_status rule_of_scattered(const call *c, int position, dioid_tensor *out) {
    (void)position;
    const bool is_plain = dioid_gather_shape(NULL, T(1), I(3), T(4), out) == DIOID_OK &&
                          T(4)->rank > 0 && T(2) && has_shape_of(T(2), out) &&
                          (!(FLAGS(6) & DIOID_ACCUMULATE) || is_computed_type(T(1)));
    return is_plain ? HOST_ORDER(1) : DIOID_ERROR_ARGUMENT;
}

/* scatter_to_copy(alpha, x, source, axis, indices, out, flags): copies `x` to `out`, and scatters
 * `source` there. */
static PyObject *call_scatter_to_copy(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    call state, *c = &state;
    if (!begin_call(c, self, "dmmarMi", rule_of_scattered, args, count))
        return failed_call(c);
    const dioid_status status = dioid_concatenate(NULL, T(1), 1, I(3), T(5), 0);
    return end_call(c, status == DIOID_OK
                           ? dioid_scatter(NULL, D(0), T(2), I(3), T(4), T(5), FLAGS(6))
                           : status);
}

static dioid_tensor or_absent(const dioid_tensor *t) { return t ? *t : (dioid_tensor){0}; }

static dioid_status rule_of_first_marginals(const call *c, int position, dioid_tensor *out) {
    (void)position;
    return row_major(N(1) > 0 ? T(1) : NULL, out);
}

/* first_marginals(kind, scores, layout, out): the marginals of the first scores alone. */
static PyObject *call_first_marginals(PyObject *self, PyObject *const *args, Py_ssize_t count) {
    call state, *c = &state;
    if (!begin_call(c, self, "isrw", rule_of_first_marginals, args, count))
        return failed_call(c);
    const dioid_tensor outs[MOST_SCORES] = {or_absent(T(3))};
    return end_call(c, dioid_model_marginals(NULL, MODEL, NULL, outs, NULL, 0));
}

enum { FIRST_GRADIENT = 6 };

static dioid_status rule_of_gradient(const call *c, int position, dioid_tensor *out) {
    const int tensor = position - FIRST_GRADIENT;
    return tensor >= 0 && tensor < N(1) ? laid_out_like(&T(1)[tensor], out) : DIOID_ERROR_ARGUMENT;
}

/* likelihood_gradients(kind, scores, layout, structures, weights, out, *gradients): a training
 * step, with an argument for each gradient so that it can allocate them. */
static PyObject *call_likelihood_gradients(PyObject *self, PyObject *const *args,
                                           Py_ssize_t count) {
    call state, *c = &state;
    if (!begin_call(c, self, "isrrrwwwww", rule_of_gradient, args, count))
        return failed_call(c);
    dioid_tensor gradients[MOST_SCORES];
    for (int i = 0; i < MOST_SCORES; i++)
        gradients[i] = or_absent(T(FIRST_GRADIENT + i));
    return end_call(c, dioid_model_log_probability_backward(NULL, MODEL, T(3), T(4), gradients,
                                                            T(5), DIOID_COMPLETE));
}

static PyObject *num_threads(PyObject *self, PyObject *Py_UNUSED(nothing)) {
    return follow_thread_limit((host *)self) ? PyLong_FromLong(dioid_num_threads(NULL)) : NULL;
}

static PyObject *isa_name(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
    return PyUnicode_FromString(dioid_isa_name(NULL));
}

static PyObject *blis_configuration(PyObject *Py_UNUSED(self), PyObject *Py_UNUSED(nothing)) {
    return PyUnicode_FromString(dioid_blis_configuration());
}

#define METHOD(name, ...) {#name, (PyCFunction)(void (*)(void))call_##name, METH_FASTCALL},
PyMethodDef host_methods[] = {{"plain", new_plain_host, METH_NOARGS},
                              {"are_plain", call_are_plain, METH_O},
                              {"num_threads", num_threads, METH_NOARGS},
                              {"isa_name", isa_name, METH_NOARGS},
                              {"blis_configuration", blis_configuration, METH_NOARGS},
                              {"shortcut", new_shortcut, METH_VARARGS},
                              METHOD(apply, ) METHOD(total, ) METHOD(masked_select, )
                                  METHOD(scatter_to_copy, ) METHOD(first_marginals, )
                                      METHOD(likelihood_gradients, ) OPERATIONS(METHOD){NULL}};
