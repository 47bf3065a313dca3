"""The public names and their arguments are those of signatures.txt, which may only grow.

Run as a script, this prints the list.
"""

import inspect
from pathlib import Path

import dioid
import dioid.torch

MODULES = dioid, dioid.plans, dioid.structures, dioid.torch, dioid.torch.semirings


def arguments(function):
    signature = inspect.signature(function)
    bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
    return signature.replace(parameters=bare, return_annotation=signature.empty)


def members(cls):
    own = [base for base in cls.__mro__ if base.__module__.startswith("dioid")]
    for name in sorted({name for base in own for name in vars(base)}):
        if name == "__init__" or not name.startswith("_"):
            member = getattr(cls, name)
            is_method = inspect.isfunction(member) or inspect.ismethod(member)
            yield f"{name}{arguments(member) if is_method else ''}"


def signatures():
    for module in MODULES:
        for name in module.__all__:
            value, path = getattr(module, name), f"{module.__name__}.{name}"
            if hasattr(value, "_fields"):
                yield f"{path}({', '.join(value._fields)})"
            elif inspect.isclass(value):
                yield path
                yield from (f"{path}.{member}" for member in members(value))
            elif not inspect.ismodule(value):
                yield f"{path}{arguments(value)}"


def test_the_signatures_are_those_on_record():
    recorded = Path(__file__).with_name("signatures.txt").read_text(encoding="utf-8")
    assert list(signatures()) == recorded.splitlines()


if __name__ == "__main__":
    print(*signatures(), sep="\n")
