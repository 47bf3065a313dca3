#include "algebra_calls.h"

const char *const kind_names[KIND_COUNT] = {"add", "mul", "dot", "matmul", "prod"};

dioid_status algebra_forward(dioid_context *ctx, algebra_call c) {
    switch (c.kind) {
    case ADD: return dioid_add(ctx, c.semiring, c.a, c.b, c.out, c.where, c.flags);
    case MUL: return dioid_mul(ctx, c.semiring, c.a, c.b, c.out, c.where, c.flags);
    case DOT: return dioid_dot(ctx, c.semiring, c.a, c.b, c.axis, c.out, c.where, c.flags);
    case MATMUL: return dioid_matmul(ctx, c.semiring, c.a, c.b, c.out, c.where, c.flags);
    default: return dioid_prod(ctx, c.semiring, c.a, c.axis, c.out, c.flags);
    }
}

dioid_status algebra_backward(dioid_context *ctx, algebra_call c) {
    if (c.kind == PROD)
        return dioid_prod_backward(ctx, c.semiring, c.a, c.axis, c.out, c.grad_a, c.flags);
    if (c.kind == DOT)
        return dioid_dot_backward(ctx, c.semiring, c.a, c.b, c.axis, c.where, c.out, c.grad_a,
                                  c.grad_b, c.flags);
    return (c.kind == ADD   ? dioid_add_backward
            : c.kind == MUL ? dioid_mul_backward
                            : dioid_matmul_backward)(ctx, c.semiring, c.a, c.b, c.where, c.out,
                                                     c.grad_a, c.grad_b, c.flags);
}

int64_t component_count(dioid_semiring semiring, int64_t k) {
    if (semiring < DIOID_KBEST)
        return 0;
    return semiring == DIOID_KBEST ? k : semiring == DIOID_ENTROPY ? 2 : 3;
}

bool has_winners(algebra_kind kind, dioid_semiring semiring) {
    const bool scalar = semiring == DIOID_MAX || semiring == DIOID_MIN;
    return kind != PROD && (semiring == DIOID_KBEST || (scalar && kind != MUL));
}
