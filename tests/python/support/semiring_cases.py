"""What the tests of the semiring classes share."""

import torch

LENGTHS = torch.tensor([5, 3, 4])
NAMES = ["Log", "Max", "KMax", "Entropy", "CrossEntropy", "KLDivergence"]
PAIRED = ("CrossEntropy", "KLDivergence", "Variance")
ELEMENTS = {
    "": (0, 1),
    "Log": (-torch.inf, 0),
    "Min": (torch.inf, 0),
    "KMax": ([-torch.inf] * 3, [0, -torch.inf, -torch.inf]),
    "Entropy": ([-torch.inf, 0], [0, 0]),
    "KLDivergence": ([-torch.inf, -torch.inf, 0], [0, 0, 0]),
    "Variance": ([-torch.inf, 0, 0], [0, 0, 0]),
}


def semiring_of(module, name):
    found = getattr(module, f"{name}Semiring")
    return found(3) if name == "KMax" else found


def normal(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)
