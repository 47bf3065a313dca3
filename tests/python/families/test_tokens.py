"""Token log-probabilities, sampling and the beam step, from NumPy and PyTorch."""

import numpy as np
import pytest
import scipy.stats
import torch
from torch.autograd import grad, gradcheck, gradgradcheck
from torch.nn.functional import cross_entropy
from torch.testing import assert_close

import dioid
import dioid.torch as dt

INF, NAN = torch.inf, torch.nan
LABELS = torch.tensor([[0, 3], [-100, 2], [3, 0]])


def logits(*shape, dtype=torch.float64):
    return torch.randn(shape, generator=torch.Generator().manual_seed(0)).to(dtype).requires_grad_()


@pytest.mark.parametrize("smoothing", [0, 0.2, 1])
def test_log_probabilities_are_minus_cross_entropy(smoothing):
    x, options = logits(3, 5, 2), {"temperature": 0.7, "label_smoothing": smoothing}
    ours, entropy = dt.token_log_prob(x, LABELS, 1, return_entropy=True, **options)
    theirs = -cross_entropy(x / 0.7, LABELS, reduction="none", label_smoothing=smoothing)
    expected = torch.distributions.Categorical(logits=x.mT / 0.7).entropy() * (LABELS >= 0)
    assert_close((ours, entropy), (theirs, expected))
    assert_close(grad((ours * entropy).sum(), x), grad((theirs * expected).sum(), x))
    from_numpy = dioid.token_log_prob(x.detach().numpy(), LABELS.numpy(), 1, **options)
    assert_close(torch.from_numpy(from_numpy), theirs)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_logits_give_float32_and_a_gradient_of_their_own_type(dtype):
    x = logits(3, 2, 300, dtype=dtype)
    for function in (
        lambda x: dt.token_log_prob(x, LABELS),
        lambda x: dt.beam_step(x, torch.zeros(3, 2, dtype=dtype), 3).scores,
    ):
        narrow, wide = function(x), function(x.float())
        assert_close((narrow, grad(narrow.sum(), x)), (wide, grad(wide.sum(), x)), rtol=0, atol=0)
        assert narrow.dtype == torch.float32
    draws = [dt.sample(y, top_p=0.9, seed=1, return_log_prob=True) for y in (x, x.float())]
    assert_close(*draws, rtol=0, atol=0)


def test_numpy_types():
    near_certain = dioid.token_log_prob(np.float16([0, -20]), 0)
    assert type(near_certain) is np.float32 and near_certain == pytest.approx(-2.0611537e-9, 1e-6)
    assert dioid.beam_step(np.float16([[0, 1]]), [0]).scores.dtype == np.float32
    assert dioid.sample([1, 5, 2], temperature=0, return_log_prob=True) == (1, 0)
    assert dioid.sample(np.zeros((2, 0))).tolist() == [-1, -1]


def with_masks(x):
    """A masked token in every line, a line without tokens, and NaN where nothing is read."""
    x = x.clone()
    x[..., 1], x[2, 1], x[1, 0] = -INF, -INF, NAN
    return x


def log_prob_and_entropy(x, **options):
    return torch.stack(dt.token_log_prob(x, LABELS, return_entropy=True, **options))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: dt.token_log_prob(x, LABELS),
        lambda x: log_prob_and_entropy(x.mT, dim=1, temperature=1.7, label_smoothing=0.3),
        lambda x: log_prob_and_entropy(with_masks(x), temperature=0.6).exp(),
        lambda x: log_prob_and_entropy(with_masks(x), label_smoothing=0.1).exp(),
        lambda x: dt.beam_step(x, x[..., 0].sin(), 3).scores,
        lambda x: dt.beam_step(x.detach().new_ones(3, 2, 1), x[..., 0]).scores,
        lambda x: dt.beam_step(with_masks(x), x[..., 0].where(LABELS >= 0, -INF), 9).scores.exp(),
    ],
)
def test_derivatives_match_finite_differences(function):
    x = logits(3, 2, 4)
    assert gradcheck(function, x)
    assert gradgradcheck(function, x)
    first = lambda x: grad(function(x).sin().sum(), x, create_graph=True)[0]  # noqa: E731
    assert gradgradcheck(first, x, fast_mode=True)


def test_draws_follow_each_lines_own_settings():
    p, draws = np.array([0.05, 0.4, 0.0, 0.3, 0.15, 0.1]), 20_000
    with np.errstate(divide="ignore"):
        x = np.broadcast_to(np.log(p), (draws, 4, 6))
    settings = {
        "temperature": [0.5, 1, 1, 1],
        "top_k": [0, 3, 0, 0],
        "top_p": [1, 0.8, 0.8, 1],
        "min_p": [0, 0, 0, 0.2],
    }
    tokens, log_prob = dioid.sample(x, seed=7, return_log_prob=True, **settings)
    for i, weights in enumerate([p**2, p * (p > 0.2), p * (p > 0.12), p * (p > 0.08)]):
        exact, counts = weights / weights.sum(), np.bincount(tokens[:, i], minlength=6)
        assert not counts[exact == 0].any()
        assert scipy.stats.chisquare(counts[exact > 0], draws * exact[exact > 0]).pvalue > 1e-4
        np.testing.assert_allclose(np.exp(log_prob[:, i]), exact[tokens[:, i]])
    assert dt.sample(torch.tensor(x[:50]), seed=7, **settings).tolist() == tokens[:50].tolist()


@pytest.mark.parametrize(
    "wrap",
    [
        lambda f, x: f,
        lambda f, x: torch.compile(f, backend="aot_eager", fullgraph=True),
        lambda f, x: torch.jit.trace(f, x, check_trace=False),
    ],
)
def test_an_absent_seed_comes_from_pytorchs_generator(wrap):
    x = torch.zeros(8, 1000)
    draw = wrap(lambda x: dt.sample(x, top_p=0.9), x)
    torch.manual_seed(3)
    first, second = draw(x), draw(x)
    own = dt.sample(x, top_p=0.9, generator=torch.Generator().manual_seed(3))
    assert first.tolist() == own.tolist() != second.tolist()


def test_a_beam_step_is_the_topk_of_all_candidates():
    x, scores = logits(2, 3, 50), logits(2, 3)
    step = dt.beam_step(x, scores, 7)
    best, places = (scores[..., None] + x.log_softmax(-1)).flatten(1).topk(7)
    assert_close(tuple(step), (best, places // 50, places % 50))
    assert_close(*[grad(y.sin().sum(), (x, scores)) for y in (step.scores, best)])
    from_numpy = dioid.beam_step(x.detach().numpy(), scores.detach().numpy(), 7)
    assert_close(tuple(map(torch.from_numpy, from_numpy)), tuple(step), rtol=0, atol=0)


class Decoder(torch.nn.Module):
    def forward(self, x):
        tokens = dt.sample(x, temperature=0, top_k=3, seed=5)
        step = dt.beam_step(x, dt.token_log_prob(x, tokens, temperature=2), 3)
        return step.scores, step.tokens, *dt.token_log_prob(x, tokens, return_entropy=True)


@pytest.mark.parametrize(
    "wrap",
    [
        lambda x: torch.compile(Decoder(), backend="aot_eager", dynamic=True, fullgraph=True),
        lambda x: torch.export.export(Decoder(), (torch.zeros_like(x),)).module(),
        lambda x: torch.vmap(Decoder()),
    ],
)
def test_compilers_and_transforms(wrap):
    x = logits(3, 2, 5)
    found = [f(x) for f in (wrap(x), Decoder())]
    assert_close(*[(ys, grad(sum(y.sin().sum() for y in ys), x)) for ys in found])


X = torch.zeros(2, 3)


@pytest.mark.parametrize("front", [dioid, dt])
@pytest.mark.parametrize(
    ("use", "message"),
    [
        (lambda f, x: f.token_log_prob(x, [0, -1]), "indices holds -1"),
        (lambda f, x: f.token_log_prob(x, [0]), r"indices has shape \[1\]"),
        (lambda f, x: f.token_log_prob(x, [0.0, 1.0]), "not an integer type"),
        (lambda f, x: f.token_log_prob(x, [0, 1], temperature=0), "temperature is 0"),
        (lambda f, x: f.sample(x, temperature=[1, -2]), "temperature is -2"),
        (lambda f, x: f.sample(x, top_k=0.5), "top_k is"),
        (lambda f, x: f.sample(x, min_p=[0.1] * 3), "min_p has shape"),
        (lambda f, x: f.sample(x, seed=-1), "seed is -1"),
        (lambda f, x: f.beam_step(x[0], x[0]), "beams, vocabulary"),
        (lambda f, x: f.beam_step(x, x[0]), "scores has shape"),
        (lambda f, x: f.beam_step(x, x[:, 0], -1), "k is -1"),
    ],
)
def test_refusals(front, use, message):
    with pytest.raises((ValueError, TypeError, IndexError, RuntimeError), match=message):
        use(front, X if front is dt else X.numpy())


def test_the_lowest_float_under_a_low_temperature():
    def derivatives(line, token):
        x = torch.tensor([line], requires_grad=True)
        value = dioid.torch.token_log_prob(x, [token], temperature=0.5)
        (first,) = torch.autograd.grad(value.sum(), x, create_graph=True)
        return value, first, *torch.autograd.grad(first[0, 0], x)

    lowest = torch.finfo(torch.float32).min
    torch.testing.assert_close(derivatives([lowest] * 3, 0), derivatives([0.0] * 3, 0))
    torch.testing.assert_close(derivatives([0, 1, lowest], 2), derivatives([0, 1, -torch.inf], 2))
