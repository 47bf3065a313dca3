"""A call of every function of dioid.torch, and of every method of the semiring classes.

Each takes the function and a float tensor of two or more dimensions, of any sizes from 3 on. It
makes the other arguments in ways that torch.jit.trace follows, and names no device.
"""

from functools import partial

import torch

import dioid.torch as dt
from dioid._rules.elementwise import OPERATORS
from dioid.torch import semirings


def sample(*shape, dtype=torch.float32):
    generator = torch.Generator().manual_seed(sum(shape))
    return torch.randn(shape, generator=generator, device="cpu").to(dtype).requires_grad_()


def ranks(x):
    return x.detach().argsort(-1)


def line(x):
    """Each position of the last dimension once."""
    return ranks(x).flatten(0, -2)[0]


def ordered(x):
    return x.sort(-1, descending=True).values


def rows(x):
    matrix = x.clone().flatten(0, -2)
    return [matrix, matrix[:2]]


def blank(x):
    return x.detach().clone()


PAIRS = [(1, 1), (0, 2), (-1, -1)]

_FUNCTIONS = {
    "logsumexp": lambda f, x: f(x, -1),
    "logsumexp of all": lambda f, x: f(x, None, keepdim=True),
    "softmax": lambda f, x: f(x, (0, -1)),
    "log_softmax": lambda f, x: f(x, -1, torch.float64),
    "entropy": lambda f, x: f(x, keepdim=True),
    "cross_entropy": lambda f, x: f(x, x[:3].sin().mean(0)),
    "kl_divergence": lambda f, x: f(x[:1], x.sin()),
    "sparsemax": lambda f, x: f(x),
    "entmax15": lambda f, x: f(x, (0, -1)),
    "logcumsumexp": lambda f, x: f(x, -1),
    "semiring_scan": lambda f, x: f(x, "min", 0, reverse=True),
    "semiring_scan of reals": lambda f, x: f(x, "real", exclusive=True),
    "semiring_sum": lambda f, x: f(x, "log"),
    "semiring_sum of the best": lambda f, x: f(x, "kbest", return_indices=True),
    "semiring_add": lambda f, x: f(x, x.sin(), "max", return_indices=True),
    "semiring_mul": lambda f, x: f(x, x.sin(), "kbest"),
    "semiring_dot": lambda f, x: f(x, x[0], "log"),
    "semiring_prod": lambda f, x: f(x, "kbest", k=x.size(0) + 1),
    "matmul": lambda f, x: f(x[0], x.mT, "log"),
    "topk": lambda f, x: f(x, x.size(-1) - 1),
    "topk of integers": lambda f, x: f(ranks(x), 2),
    "topk_merge": lambda f, x: f(ordered(x)),
    "topk_merge with ids": lambda f, x: f([ordered(x), ordered(-x)], [ranks(x), ranks(-x)]),
    "token_log_prob": lambda f, x: f(x, ranks(x).select(-1, 0), ignore_index=1),
    "token_log_prob with entropy": lambda f, x: f(
        x.mT, ranks(x).select(-1, 0), -2, temperature=0.7, label_smoothing=0.1, return_entropy=True
    ),
    "sample": lambda f, x: f(x, top_k=x.size(-1) - 1, seed=2**64 - 1),
    "sample by line": lambda f, x: f(
        x.detach(),
        temperature=x.detach().select(-1, 0).abs(),
        top_p=0.9,
        seed=x.size(0),
        return_log_prob=True,
    ),
    "beam_step": lambda f, x: f(x, x.select(-1, 0).sin()),
    "beam_step past the candidates": lambda f, x: f(
        x, x.select(-1, 2), x.size(-1) * x.size(-2) + 1
    ),
    "ctc_loss": lambda f, x: f(
        x.clone().flatten(0, -2), line(x)[:1].clamp(max=1), x.size(0), 1, 2, "sum"
    ),
    "forced_align": lambda f, x: f(x.flatten(0, -2), line(x)[:1].clamp(min=1)),
    "greedy_decode": lambda f, x: f(x, blank=1),
    "mst": lambda f, x: f(
        (x.flatten(0, -2).mT @ x.flatten(0, -2).sin())[None], line(x).sort().values[None] > 0
    ),
    "mask_positions": lambda f, x: f(x.relu()),
    "masked_select": lambda f, x: f(x, x[0] > 0),
    "masked_scatter": lambda f, x: f(x, x[0] > 0, x.sin()),
    "masked_fill": lambda f, x: f(x, x[0] > 0, x.sum()),
    "masked_fill with a number": lambda f, x: f(x, x > 0, -torch.inf),
    "take": lambda f, x: f(x, ranks(x[0]), -1),
    "take with a fill": lambda f, x: f(x, [x.size(0) - 1, -1], fill=x.detach().sum()),
    "take_along_dim": lambda f, x: f(x[:1], ranks(x)),
    "take_along_dim without broadcasting": lambda f, x: f(x, ranks(x)),
    "scatter of each element": lambda f, x: f(x, ranks(x), x * 2, -1),
    "scatter_add of each element": lambda f, x: f(x, ranks(x), x * 2, -1, alpha=0.5),
    "scatter": lambda f, x: f(x, line(x), x[0], -1),
    "scatter to out": lambda f, x: f(x, ranks(x), x, -1, out=blank(x)),
    "scatter_add": lambda f, x: f(x, 1, x[0], alpha=x.size(0)),
    "scatter_add of integers": lambda f, x: f(ranks(x), line(x), ranks(x), -1),
    "segment_sum": lambda f, x: f(x, line(x).sort().values * 2 // 3, "log", -1),
    "segment_sum of the best": lambda f, x: f(x, [0, 1, x.size(0)], "max", return_indices=True),
    "take_rows": lambda f, x: f(rows(x), [(0, x.size(0) - 1), *PAIRS]),
    "take_rows with offsets": lambda f, x: f(rows(x), PAIRS, [0, 2, 3]),
    "concatenate": lambda f, x: f([x[3:], x], 0),
    "split": lambda f, x: f(x, [2, x.size(-1) - 2], -1),
    "split in one": lambda f, x: f(x, [x.size(0)]),
    "stack_padded": lambda f, x: f([x[:3], x], -1, x.detach().sum(), masks=[x[0] > 0, None]),
    "stack_padded with a number": lambda f, x: f([x[:2], x], 1, -1),
    "unstack_padded": lambda f, x: f(rows(x)[1], [(x.size(-1),), (1,)]),
    "exp to out": lambda f, x: f(x, out=blank(x), accumulate=True),
    "multiply by a size": lambda f, x: f(x, x.size(0)),
    "less of integers": lambda f, x: f(ranks(x), 1.5),
}
for _name, _operator in OPERATORS.items():
    _FUNCTIONS[_name] = (
        (lambda f, x: f(x.abs()))
        if len(_operator.example) == 1
        else (lambda f, x: f(x.abs(), x[0].sin()))
    )

CALLS = {name: (getattr(dt, name.split()[0]), call) for name, call in _FUNCTIONS.items()}


def _elements(semiring, x):
    if semiring is semirings.ExpectationSemiring:
        return torch.stack([x, x.sin()], -1)
    is_pair = getattr(semiring, "_given_components", 1) == 2
    return semiring.convert((x, x.sin()) if is_pair else x)


_METHODS = {
    "sum": lambda f, of, x: f(of(x)),
    "prod": lambda f, of, x: f(of(x)),
    "add": lambda f, of, x: f(of(x), of(x[0].sin())),
    "mul": lambda f, of, x: f(of(x), of(x.sin())),
    "times": lambda f, of, x: f(of(x), of(x), of(x.sin())),
    "dot": lambda f, of, x: f(of(x), of(x.sin())),
    "matmul": lambda f, of, x: f(of(x), of(x.mT)),
    "zero_": lambda f, of, x: f(of(x).clone()),
    "one_": lambda f, of, x: f(of(x).clone()),
    "zeros_like": lambda f, of, x: f(of(x)),
    "ones_like": lambda f, of, x: f(of(x)),
    "zero_mask": lambda f, of, x: f(of(x), x > 0),
    "one_mask": lambda f, of, x: f(of(x), x > 0),
    "zero_mask_": lambda f, of, x: f(of(x).clone(), x > 0),
    "one_mask_": lambda f, of, x: f(of(x).clone(), x > 0),
    "convert": lambda f, of, x: of(x),
    "unconvert": lambda f, of, x: f(of(x)),
}


class OwnSum(semirings.EntropySemiring):
    @classmethod
    def sum(cls, x, dim=-1):
        return super().sum(x, dim)


_CLASSES = {
    "log": semirings.LogSemiring,
    "kbest": semirings.KMaxSemiring(2),
    "own": OwnSum,
    "sparsemax": semirings.SparsemaxSemiring,
    "expectation": semirings.ExpectationSemiring,
    "kl first": semirings.ComponentsFirst(semirings.KLDivergenceSemiring),
    "checkpoint": semirings.CheckpointSemiring(semirings.VarianceSemiring),
    "torch-struct": semirings.TorchStructSemiring(semirings.EntropySemiring),
}


def _call_method(semiring, call, f, x):
    return call(f, partial(_elements, semiring), x)


for _name, _class in _CLASSES.items():
    for _method, _call in _METHODS.items():
        CALLS[f"{_name}.{_method}"] = getattr(_class, _method), partial(_call_method, _class, _call)
