"""CTC against PyTorch's own loss, and alignments against enumeration."""

import itertools
import subprocess
import sys

import numpy as np
import pytest
import torch
from structure_cases import normal
from torch.nn import functional

import dioid.torch
from dioid import structures

LENGTHS, SIZES = torch.tensor([12, 7, 3, 12]), torch.tensor([4, 0, 2, 5])
TARGETS = torch.tensor([[1, 1, 2, 4, 9], [-5, 0, 0, 9, 9], [2, 4, 0, 0, 0], [4, 4, 4, 1, 2]])


def concatenated(targets, sizes):
    return torch.cat([row[:size] for row, size in zip(targets, sizes, strict=True)])


def loss_and_gradient(loss, logits, *arguments, upstream=None, **options):
    logits = logits.clone().requires_grad_()
    result = loss(logits.log_softmax(-1), *arguments, **options)
    return result, *torch.autograd.grad(result, logits, upstream)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
@pytest.mark.parametrize("blank", [0, 3])
@pytest.mark.parametrize("form", ["padded", "concatenated", "lists", "int32", "floats"])
def test_the_loss_is_pytorchs(reduction, blank, form):
    targets, lengths, sizes = TARGETS, LENGTHS, SIZES
    if form == "lists":
        lengths, sizes = tuple(LENGTHS.tolist()), SIZES.tolist()
    elif form != "padded":
        dtype = {"int32": torch.int32, "floats": torch.float32}.get(form, torch.int64)
        targets = concatenated(TARGETS, SIZES).to(dtype)
    upstream = normal(*[4] * (reduction == "none"), seed=1)
    arguments = normal(12, 4, 5, seed=0), targets, lengths, sizes, blank, reduction
    ours, theirs = (
        loss_and_gradient(loss, *arguments, upstream=upstream)
        for loss in (dioid.torch.ctc_loss, functional.ctc_loss)
    )
    torch.testing.assert_close(ours, theirs, rtol=1e-12, atol=1e-12)
    with torch.no_grad():
        plain = dioid.torch.CTCLoss(blank, reduction)(arguments[0].log_softmax(-1), *arguments[1:4])
    torch.testing.assert_close(plain, theirs[0], rtol=1e-12, atol=1e-12)


@pytest.mark.parametrize("reduction", ["mean", "none"])
def test_one_item_needs_no_batch(reduction):
    arguments = normal(9, 4, seed=0), torch.tensor([1, 3, 3]), torch.tensor(8), torch.tensor(3)
    ours, theirs = (
        loss_and_gradient(loss, *arguments, reduction=reduction)
        for loss in (dioid.torch.ctc_loss, functional.ctc_loss)
    )
    torch.testing.assert_close(ours, theirs)


@pytest.mark.parametrize("zero_infinity", [False, True])
def test_a_target_that_does_not_fit_has_no_gradient(zero_infinity):
    scores = normal(2, 2, 3, seed=0).requires_grad_()
    targets = torch.tensor([[1, 1], [1, 2]])
    losses = dioid.torch.ctc_loss(scores, targets, [2, 2], [2, 2], 0, "none", zero_infinity)
    losses.sum().backward()
    assert losses[0] == (0 if zero_infinity else torch.inf)
    assert scores.grad[:, 0].abs().sum() == 0
    assert scores.grad[:, 1].tolist() == [[0, -1, 0], [0, 0, -1]]


def test_the_gradient_is_the_true_one_at_any_order():
    def loss(x):
        return dioid.torch.ctc_loss(x, TARGETS[[0, 2]], [6, 4], [3, 2])

    scores = normal(6, 2, 5, seed=0).requires_grad_()
    assert torch.autograd.gradcheck(loss, scores)
    assert torch.autograd.gradgradcheck(loss, scores)


def test_a_second_backward_pass_is_not_spoilt_by_the_first():
    scores = normal(12, 4, 5, seed=0).requires_grad_()
    loss = dioid.torch.ctc_loss(scores, TARGETS, LENGTHS, SIZES)
    (first,) = torch.autograd.grad(3 * loss, scores, retain_graph=True)
    kept = first.clone()
    first.zero_()
    torch.testing.assert_close(torch.autograd.grad(loss, scores)[0], kept / 3)


def test_an_item_without_upstream_gradient_may_have_a_nan():
    scores = normal(12, 4, 5, seed=0)
    scores[0, 0, 0] = torch.nan
    losses = dioid.torch.ctc_loss(scores.requires_grad_(), TARGETS, LENGTHS, SIZES, 0, "none", True)
    losses[1:].sum().backward()
    assert losses[0].isnan()
    assert scores.grad[:, 0].abs().sum() == 0


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_16_bit_scores_give_the_float32_loss_and_its_rounded_gradient(dtype):
    def step(x):
        loss = dioid.torch.ctc_loss(x.requires_grad_(), TARGETS, LENGTHS, SIZES)
        return loss, *torch.autograd.grad(loss, x)

    scores = normal(12, 4, 5, seed=0).to(dtype)
    (loss, gradient), (wide_loss, wide_gradient) = step(scores), step(scores.detach().float())
    torch.testing.assert_close(
        (loss, gradient), (wide_loss, wide_gradient.to(dtype)), rtol=0, atol=0
    )


def test_an_infinite_upstream_gradient_leaves_a_target_that_does_not_fit_without_one():
    scores = normal(6, 2, 4, seed=0).requires_grad_()
    targets = torch.tensor([[1, 2], [3, 3]])
    dioid.torch.ctc_loss(
        scores, targets, [6, 2], [2, 2], reduction="none"
    ).square().sum().backward()
    assert (scores.grad[:, 1] == 0).all() and scores.grad[:, 0].isfinite().all()


@pytest.mark.parametrize("create_graph", [False, True])
def test_zero_infinity_drops_the_gradient_of_a_loss_that_overflows(create_graph):
    scores = normal(6, 2, 4, seed=0).float()
    scores[:, 0, 1:3] = torch.finfo(torch.float32).min
    arguments = scores.requires_grad_(), torch.tensor([[1, 2], [3, 3]]), [6, 6], [2, 2]
    losses = dioid.torch.ctc_loss(*arguments, reduction="none", zero_infinity=True)
    (gradient,) = torch.autograd.grad(losses.sum(), scores, create_graph=create_graph)
    assert losses[0] == 0 and (gradient[:, 0] == 0).all()
    assert gradient[:, 1].sum().item() == pytest.approx(-6)


def test_the_mean_of_the_lowest_scores_does_not_overflow():
    lowest = np.finfo(np.float64).min
    assert structures.merge_tokens([1, 1], [lowest, lowest])[0].score == lowest


@pytest.mark.parametrize("targets", [TARGETS, concatenated(TARGETS, SIZES)])
def test_the_loss_compiles_into_one_graph(targets):
    compiled = torch.compile(dioid.torch.ctc_loss, fullgraph=True, backend="aot_eager")
    arguments = normal(12, 4, 5, seed=0), targets, LENGTHS, SIZES
    wanted = loss_and_gradient(functional.ctc_loss, *arguments)
    torch.testing.assert_close(loss_and_gradient(compiled, *arguments), wanted)
    with pytest.raises(IndexError, match="lengths"):
        compiled(*arguments[:3], SIZES + torch.tensor([0, 0, 0, 1]))


def test_a_long_sharp_utterance_keeps_its_digits():
    """The model hears every label in the first third, but the last frames fit only the start."""
    frames, labels = 3000, 500
    target = torch.arange(labels) % 7 + 1
    heard = torch.cat([target.repeat_interleave(2), torch.zeros(frames - 2 * labels).long()])
    logits = 3 * normal(frames, 1, 9, seed=0) + 40 * functional.one_hot(heard, 9)[:, None]
    logits[-1200:, 0, 0] -= 90
    arguments = target[None], [frames], [labels]
    log_probs = logits.log_softmax(-1).float()
    wanted = loss_and_gradient(functional.ctc_loss, log_probs.double(), *arguments, reduction="sum")
    loss = dioid.torch.ctc_loss(log_probs.requires_grad_(), *arguments, reduction="sum")
    loss.backward()
    torch.testing.assert_close(loss.double(), wanted[0], rtol=2e-7, atol=0)
    gradient = log_probs.grad.double() + log_probs.detach().double().softmax(-1)
    torch.testing.assert_close(gradient, wanted[1], rtol=0, atol=2e-7)


@pytest.mark.parametrize(
    ("changes", "error", "words"),
    [
        ({"targets": torch.tensor([[1, 0]])}, IndexError, "has 0 at place 1, which is the blank"),
        ({"targets": torch.tensor([[1, 3]])}, IndexError, "has 3 at place 1"),
        ({"targets": torch.tensor([[1, -1]])}, ValueError, "item 0 has the label -1"),
        ({"targets": torch.tensor([1, 2, 1])}, ValueError, "add up to 2"),
        ({"target_lengths": [3]}, ValueError, "the length 3, not 0 to 2"),
        ({"input_lengths": [5]}, IndexError, "lengths holds 5"),
        ({"input_lengths": [4, 4]}, ValueError, "input_lengths has shape"),
        ({"blank": 3}, IndexError, "blank is 3"),
        ({"reduction": "max"}, ValueError, "reduction"),
    ],
)
def test_bad_input_is_refused(changes, error, words):
    good = {"targets": torch.tensor([[1, 2]]), "input_lengths": [4], "target_lengths": [2]}
    with pytest.raises(error, match=words):
        dioid.torch.ctc_loss(torch.zeros(4, 1, 3), **good | changes)


def spelling(classes, blank):
    return [x for x, _ in itertools.groupby(classes) if x != blank]


@pytest.mark.parametrize("package", [dioid.torch, structures])
def test_forced_alignment_finds_the_best_of_all_paths(package):
    log_probs, targets = normal(3, 6, 3, seed=0), torch.tensor([[0, 0, 1], [1, 9, 9], [0, 1, 9]])
    lengths, sizes = torch.tensor([6, 2, 5]), torch.tensor([3, 1, 2])
    classes, scores = map(np.asarray, package.forced_align(log_probs, targets, lengths, sizes, 2))
    for item, (frames, size) in enumerate(zip(lengths.tolist(), sizes.tolist(), strict=True)):
        target, own = targets[item, :size].tolist(), log_probs[item, :frames].numpy()
        paths = [x for x in itertools.product(range(3), repeat=frames) if spelling(x, 2) == target]
        best = max(paths, key=lambda x, own=own: own[range(len(x)), x].sum())
        assert classes[item].tolist() == [*best, *[2] * (6 - frames)]
        assert scores[item].tolist() == [*own[range(frames), best], *[0] * (6 - frames)]
        spans = package.merge_tokens(classes[item], scores[item], blank=2)
        assert [span.token for span in spans] == target
        for span in spans:
            assert span.score == pytest.approx(own[span.start : span.end, span.token].mean())
        assert sum(map(len, spans)) == sum(x != 2 for x in best)
    with pytest.raises(RuntimeError, match="item 1 has no alignment: its target needs"):
        package.forced_align(log_probs, targets, torch.tensor([6, 0, 5]), sizes, 2)


@pytest.mark.parametrize("package", [dioid.torch, structures])
def test_greedy_decoding_merges_repeats_and_drops_blanks(package):
    log_probs, lengths = normal(4, 30, 3, seed=0), [30, 0, 7, 1]
    log_probs[2, 7:] = torch.nan
    labels = package.greedy_decode(log_probs, lengths, blank=1).tolist()
    for own, frames, length in zip(labels, log_probs, lengths, strict=True):
        wanted = spelling(frames[:length].argmax(1).tolist(), 1)
        assert own == wanted + [-1] * (30 - len(wanted))
    with pytest.raises(IndexError, match="input_lengths holds 31"):
        package.greedy_decode(log_probs, [31, 0, 0, 0])


AN_HOUR = """
import resource, sys
import numpy as np
from dioid.structures import forced_align

frames, labels = map(int, sys.argv[1:])
random = np.random.default_rng(0)
target, heard = random.integers(1, 32, labels), np.zeros(frames, int)
heard[2 * np.sort(random.choice(frames // 2, labels, replace=False))] = target
scores = random.random((frames, 32), np.float32) + 2 * np.eye(32, dtype=np.float32)[heard]
assert np.array_equal(forced_align(scores, target)[0], heard)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_an_hour_of_speech_aligns_exactly_in_little_memory():
    """Each frame's best class is planted, so no other alignment can be better."""
    command = [sys.executable, "-c", AN_HOUR, "180000", "50000"]
    assert int(subprocess.check_output(command, timeout=600)) < 2 * 2**20  # KiB
