"""The table of elementwise operators, by NumPy's names, and the docstrings made from it."""

from collections.abc import Callable
from typing import Any, NamedTuple

from .. import _native


class Operator(NamedTuple):
    in_c: str  # the name in the C library
    result: str  # completes "Return ..." in the docstring
    example: tuple[Any, ...]  # the arguments of the docstring's example
    answer: str  # what the example prints

    @property
    def number(self) -> int:
        return _native.OPERATORS.index(self.in_c)


OPERATORS = {
    "add": Operator("add", "a + b", ([1.0, 2.0], 3.0), "[4.0, 5.0]"),
    "subtract": Operator("sub", "a - b", ([1.0, 2.0], 3.0), "[-2.0, -1.0]"),
    "multiply": Operator("mul", "a * b", ([1.0, 2.0], 3.0), "[3.0, 6.0]"),
    "divide": Operator("div", "a / b", ([1.0, 2.0], 4.0), "[0.25, 0.5]"),
    "power": Operator("pow", "a ** b", ([2.0, -3.0], 5.0), "[32.0, -243.0]"),
    "minimum": Operator(
        "minimum", "the smaller of each pair, or NaN", ([1.0, 4.0], 3.0), "[1.0, 3.0]"
    ),
    "maximum": Operator(
        "maximum", "the larger of each pair, or NaN", ([1.0, 4.0], 3.0), "[3.0, 4.0]"
    ),
    "logaddexp": Operator("logaddexp", "log(exp(a) + exp(b))", ([1000.0], 0.0), "[1000.0]"),
    "less": Operator("lt", "a < b", ([1.0, 2.0], 2.0), "[True, False]"),
    "less_equal": Operator("le", "a <= b", ([2.0, 3.0], 2.0), "[True, False]"),
    "greater": Operator("gt", "a > b", ([2.0, 3.0], 2.0), "[False, True]"),
    "greater_equal": Operator("ge", "a >= b", ([1.0, 2.0], 2.0), "[False, True]"),
    "equal": Operator("eq", "a == b", ([1.0, 2.0], 2.0), "[False, True]"),
    "not_equal": Operator("ne", "a != b", ([1.0, 2.0], 2.0), "[True, False]"),
    "absolute": Operator("abs", "|x|", ([-2.0, 3.0],), "[2.0, 3.0]"),
    "negative": Operator("neg", "-x", ([-2.0, 3.0],), "[2.0, -3.0]"),
    "square": Operator("square", "x ** 2", ([-2.0, 3.0],), "[4.0, 9.0]"),
    "cube": Operator("cube", "x ** 3", ([-2.0, 3.0],), "[-8.0, 27.0]"),
    "sqrt": Operator("sqrt", "the square root", ([4.0],), "[2.0]"),
    "rsqrt": Operator("rsqrt", "1 / sqrt(x)", ([4.0, 0.0],), "[0.5, inf]"),
    "reciprocal": Operator("reciprocal", "1 / x", ([4.0],), "[0.25]"),
    "exp": Operator("exp", "e ** x", ([0.0, -1000.0],), "[1.0, 0.0]"),
    "expm1": Operator(
        "expm1", "exp(x) - 1, with all its digits near 0", ([0.0, -1000.0],), "[0.0, -1.0]"
    ),
    "log": Operator("log", "the natural logarithm", ([1.0, 0.0],), "[0.0, -inf]"),
    "log2": Operator("log2", "the logarithm to the base 2", ([8.0],), "[3.0]"),
    "log1p": Operator(
        "log1p", "log(1 + x), with all its digits near 0", ([0.0, -1.0],), "[0.0, -inf]"
    ),
    "sin": Operator("sin", "the sine", ([0.0],), "[0.0]"),
    "cos": Operator("cos", "the cosine", ([0.0],), "[1.0]"),
    "tanh": Operator("tanh", "the hyperbolic tangent", ([-100.0, 0.0],), "[-1.0, 0.0]"),
    "sigmoid": Operator("sigmoid", "1 / (1 + exp(-x))", ([-1000.0, 0.0],), "[0.0, 0.5]"),
    "softplus": Operator("softplus", "log(1 + exp(x))", ([-1000.0, 1000.0],), "[0.0, 1000.0]"),
    "sign": Operator("sign", "-1, 0, 1 or NaN", ([-2.0, 0.0],), "[-1.0, 0.0]"),
    "ceil": Operator("ceil", "x rounded up", ([1.5, -1.5],), "[2.0, -1.0]"),
    "floor": Operator("floor", "x rounded down", ([1.5, -1.5],), "[1.0, -2.0]"),
}


_NOTES = "`out` may overlap the operands. With `accumulate`, the result is added to it."


def describe(function: Callable[..., Any], name: str, package: str, first: str) -> str:
    """Name and document a function. `first` formats the first argument of its example."""
    _, result, (given, *others), answer = OPERATORS[name]
    call = ", ".join([first.format(given), *map(str, others)])
    function.__name__ = function.__qualname__ = name
    function.__module__ = package
    function.__doc__ = (
        f"Return {result}.\n\n{_NOTES}\n\n>>> {package}.{name}({call}).tolist()\n{answer}\n"
    )
    return function.__doc__
