"""The CRF layer's constraints, masks and queries, and per-step transitions, against enumeration."""

import itertools
import re

import pytest
import torch
from tagging_cases import LABELS, batch, laid_out, layer, log_probabilities, with_gradients
from torch.autograd import gradcheck, gradgradcheck
from torch.testing import assert_close

import dioid.torch as dt

every_layer = pytest.mark.parametrize(
    ("batch_first", "constrained"), list(itertools.product([False, True], repeat=2))
)


def enumerated(batch_first, constrained):
    crf, (emissions, tags, mask) = layer(batch_first, constrained), batch()
    emissions.requires_grad_()
    tables = [log_probabilities(crf, x[kept]) for x, kept in zip(emissions, mask, strict=True)]
    return crf, emissions, tags, mask, tables


@every_layer
@pytest.mark.parametrize("ignore_index", [None, -100, -1, 3])
def test_the_likelihood_sums_over_the_unknown_tags(batch_first, constrained, ignore_index):
    crf, emissions, tags, mask, tables = enumerated(batch_first, constrained)
    if ignore_index is not None:
        tags[0, 1:3] = tags[1, :2] = tags[3, 1] = ignore_index
    expected = []
    for table, row, kept in zip(tables, tags, mask, strict=True):
        gold = row[kept].tolist()
        matching = [
            value
            for path, value in table.items()
            if all(known in (tag, ignore_index) for tag, known in zip(path, gold, strict=True))
        ]
        expected.append(torch.stack(matching).logsumexp(0))
    expected, inputs = torch.stack(expected), [emissions, *crf.parameters()]
    reduced = {"none": expected, "mean": expected.mean(), "token_mean": expected.sum() / 11}
    for reduction, total in reduced.items():
        actual = crf(*laid_out(crf, emissions, tags, mask), reduction, ignore_index)
        assert_close(with_gradients(actual, inputs), with_gradients(total, inputs))


@every_layer
def test_marginals(batch_first, constrained):
    crf, emissions, _, mask, tables = enumerated(batch_first, constrained)
    expected, inputs = torch.zeros_like(emissions), [emissions, *crf.parameters()]
    for item, table in enumerate(tables):
        for path, value in table.items():
            for place, tag in zip(mask[item].nonzero().flatten(), path, strict=True):
                expected[item, place, tag] += value.exp()
    (actual,) = laid_out(crf, crf.marginals(*laid_out(crf, emissions, mask)))
    assert_close(with_gradients(actual**2, inputs), with_gradients(expected**2, inputs))


@every_layer
@pytest.mark.parametrize("n", [0, 1, 4])
def test_decodings(batch_first, constrained, n):
    crf, emissions, _, mask, tables = enumerated(batch_first, constrained)
    ranked = [sorted(table, key=table.get, reverse=True) for table in tables]
    tags, logs = torch.full((6, 4, 4), -1), emissions.new_full((6, 4), -torch.inf)
    for item, paths in enumerate(ranked):
        for rank, path in enumerate(paths[:4]):
            tags[item, mask[item], rank] = torch.tensor(path, dtype=torch.long)
            logs[item, rank] = tables[item][path]
    x, kept, tags = laid_out(crf, emissions, mask, tags)
    assert crf.decode(x, kept) == [list(paths[0]) for paths in ranked]
    assert_close(crf.decode_padded(x, kept), tags[..., 0])
    assert_close(crf.decode_padded(x, kept.byte(), -100), tags[..., 0].where(kept, -100))
    best, logs = crf.nbest(x, n, kept), logs[:, :n]
    counts = torch.tensor([min(len(paths), n) for paths in ranked])
    assert_close(best, (tags[..., :n], logs.exp(), logs, counts))
    best.tags.zero_()
    inputs = [emissions, *crf.parameters()]
    assert_close(with_gradients(best.probabilities, inputs), with_gradients(logs.exp(), inputs))


def test_second_derivatives():
    crf, (emissions, tags, mask) = layer(), batch()
    tags[0, 1] = -100

    def results(x):
        partial = crf(x, tags, mask, "none", -100)
        return partial, crf.marginals(x, mask), crf.nbest(x, 3, mask).probabilities

    assert gradgradcheck(results, emissions.nan_to_num().requires_grad_(), fast_mode=True)


def test_a_second_backward_pass_leaves_the_first_gradients_alone():
    crf, emissions = layer(), torch.randn(2, 4, 3, dtype=torch.float64, requires_grad=True)
    inputs, tags = [emissions, *crf.parameters()], crf.decode_padded(-emissions)
    total = crf(emissions, tags, reduction="mean")
    first = torch.autograd.grad(2 * total, inputs, retain_graph=True)
    second = torch.autograd.grad(-6 * total, inputs)
    wanted = torch.autograd.grad(crf(emissions, tags, reduction="none").sum(), inputs)
    assert_close(first, wanted)
    assert_close(second, tuple(-3 * x for x in wanted))
    assert gradcheck(lambda x: crf(x, tags, reduction="token_mean"), emissions)  # the same bits too


def test_a_large_constant_changes_no_probability():
    crf, emissions = layer(dtype=torch.float32), torch.zeros(1, 3, 3)
    assert_close(crf.nbest(emissions - 1e9, 3), crf.nbest(emissions, 3))


@pytest.mark.parametrize("shape", [(0, 4), (2, 0), (2, 3)])
def test_batches_without_tokens(shape):
    crf, emissions = layer(), torch.zeros(*shape, 3, dtype=torch.float64, requires_grad=True)
    mask = torch.zeros(shape, dtype=torch.bool)
    for ignore_index in None, -100:
        likelihood = crf(emissions, mask.long(), mask, "token_mean", ignore_index)
        assert likelihood == 0 and not torch.autograd.grad(likelihood, crf.transitions)[0].any()
    assert crf.decode(emissions, mask) == [[]] * shape[0]
    assert_close(crf.decode_padded(emissions, mask), torch.full(shape, -1))
    assert_close(crf.marginals(emissions, mask), torch.zeros_like(emissions))
    assert crf.nbest(emissions, 2, mask).probabilities.tolist() == [[1, 0]] * shape[0]


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_16_bit_results_are_rounded_once(dtype):
    narrow, (emissions, tags, mask) = layer(dtype=dtype), batch(dtype)
    wide = layer(dtype=torch.float32)
    wide.load_state_dict(narrow.state_dict())
    for query in [
        lambda crf, x: crf(x, tags.short(), mask, "none", 0),
        lambda crf, x: crf.marginals(x, mask),
        lambda crf, x: crf.nbest(x, 2, mask).probabilities,
    ]:
        expected = query(wide, emissions.float()).to(dtype)
        assert_close(query(narrow, emissions), expected, rtol=0, atol=0)


def test_an_item_without_a_sequence_has_no_tags():
    crf, (emissions, _, mask) = layer(), batch()
    emissions[1, 0] = -torch.inf
    assert crf.decode_padded(emissions, mask, 0)[1].tolist() == [-1, -1, 0, 0]
    best = crf.nbest(emissions, 2, mask)
    assert best.counts[1] == 0 and not best.probabilities[1].any()


def test_constraints_survive_weight_decay_and_stay_out_of_the_state():
    crf, inputs = layer(), batch()
    optimizer, losses = torch.optim.SGD(crf.parameters(), 0.05, weight_decay=0.1), []
    for _ in range(3):
        optimizer.zero_grad()
        losses.append(-crf(*inputs))
        losses[-1].backward()
        optimizer.step()
    assert losses[0] > losses[1] > losses[2] and crf.transitions.grad[0, 2] == 0
    assert list(crf.state_dict()) == ["start_transitions", "end_transitions", "transitions"]


def test_constraints_survive_building_on_meta():
    with torch.device("meta"):
        crf = dt.CRF(3, True, **dt.label_constraints(LABELS, "BIO"))
    crf.to_empty(device="cpu").load_state_dict(dt.CRF(3).state_dict())
    assert crf.decode(torch.tensor([[[0.0, 5, 9], [0, 0, 9]]])) == [[1, 2]]


@pytest.mark.parametrize("batch_first", [False, True])
@pytest.mark.parametrize(
    ("gold", "message"),
    [
        ([2, 2], "allowed_start forbids the tag 2 at position 1"),
        (
            [0, 2],
            "allowed_transitions forbids the tag 2 at position 3 after the tag 0 at position 1",
        ),
        ([1, 0], "allowed_end forbids the tag 0 at position 3"),
    ],
)
def test_gold_tags_that_break_a_constraint(batch_first, gold, message):
    crf, (emissions, tags, mask) = layer(batch_first), batch()
    tags[3, mask[3]] = torch.tensor(gold)
    for ignore_index in None, -100:
        with pytest.raises(ValueError, match=f"item 3 .*{message}$"):
            crf(*laid_out(crf, emissions, tags, mask), ignore_index=ignore_index)


def test_known_tags_that_no_unknown_ones_can_join():
    labels = ["O", "B-X", "E-X", "B-Y", "E-Y"]
    crf = dt.CRF(5, True, **dt.label_constraints(labels, "BIOES"))
    with pytest.raises(ValueError, match="item 0 .*the tag 4 at position 2"):
        crf(torch.zeros(1, 3, 5), torch.tensor([[1, -1, 4]]), ignore_index=-1)


def test_one_constraint_alone_and_a_forbidding_emission():
    crf, emissions = dt.CRF(2, True), torch.tensor([[[9.0, 0], [9, -torch.inf]]])
    crf.allowed_start = torch.tensor([False, True])
    assert crf.decode(emissions) == [[1, 0]]
    assert crf(emissions, torch.tensor([[1, 1]])) == -torch.inf
    with pytest.raises(ValueError, match="allowed_start"):
        crf(emissions, torch.tensor([[0, 0]]))


@pytest.mark.parametrize(("tag", "ignore_index"), [(-100, None), (-1, -100), (3, -100)])
def test_a_bad_tag_is_named_at_its_own_position(tag, ignore_index):
    emissions, tags, mask = batch()
    tags[2, 3] = tag
    with pytest.raises(IndexError, match=rf"\[{tag}\] at place 3 of item 2"):
        layer()(emissions, tags, mask, ignore_index=ignore_index)


@pytest.mark.parametrize(
    ("scheme", "grammar"),
    [
        ("BIO", r"(O|B(\d)(I\2)*)*"),
        ("BIOES", r"(O|S\d|B(\d)(I\2)*E\2)*"),
        ("BILOU", r"(O|U\d|B(\d)(I\2)*L\2)*"),
    ],
)
def test_a_scheme_allows_just_its_grammar(scheme, grammar):
    types = ["-WORK-OF-ART", "-WORK-OF", ""]
    codes = {p + t: f"{p}{i}" for i, t in enumerate(types) for p in scheme if p != "O"} | {"O": "O"}
    steps, start, end = dt.label_constraints(codes.keys(), scheme).values()
    assert_close(dt.label_constraints(dict(enumerate(codes)), scheme)["allowed_transitions"], steps)
    spelled = list(codes.values())
    for length in 1, 2, 3:
        for path in itertools.product(range(len(codes)), repeat=length):
            allowed = start[path[0]] and end[path[-1]] and steps[path[:-1], path[1:]].all()
            assert allowed == bool(re.fullmatch(grammar, "".join(spelled[i] for i in path))), path


def test_bad_arguments():
    crf, (x, tags, mask) = layer(), batch()
    chain, steps = dt.LinearChainCRF, torch.zeros(6, 4, 3, 3)
    for error, message, call in [
        (
            ValueError,
            "'S-X' is not in the scheme BIO",
            lambda: dt.label_constraints(["S-X"], "BIO"),
        ),
        (ValueError, "'BI-X' is not in", lambda: dt.label_constraints(["BI-X"], "BIO")),
        (ValueError, "scheme is 'IO'", lambda: dt.label_constraints(LABELS, "IO")),
        (ValueError, "keys of labels", lambda: dt.label_constraints({"O": 0}, "BIO")),
        (ValueError, "labels is empty", lambda: dt.label_constraints([], "BIO")),
        (TypeError, "labels is a set", lambda: dt.label_constraints({"O"}, "BIO")),
        (TypeError, "label 0 is a int", lambda: dt.label_constraints([0], "BIO")),
        (ValueError, "allowed_end is torch.float32", lambda: dt.CRF(3, allowed_end=torch.ones(3))),
        (ValueError, r"not torch.bool \[3, 3\]", lambda: dt.CRF(3, allowed_transitions=mask)),
        (TypeError, "allowed_start is a list", lambda: dt.CRF(1, allowed_start=[True])),
        (TypeError, "ignore_index is a float", lambda: crf(x, tags, mask, ignore_index=0.5)),
        (TypeError, "n is a Tensor", lambda: crf.nbest(x, mask)),
        (ValueError, "n is -1", lambda: crf.nbest(x, -1)),
        (
            ValueError,
            r"transitions has shape .*\[6, 3, 3, 3\]",
            lambda: chain(x, transitions=steps),
        ),
        (ValueError, "start has shape", lambda: chain(x, start=torch.zeros(4))),
        (ValueError, "give it or those", lambda: chain(x, torch.zeros(4, 4), end=torch.zeros(3))),
        (AttributeError, "in place of trans", lambda: chain(x, end=torch.zeros(3)).trans),
    ]:
        with pytest.raises(error, match=message):
            call()


LENGTHS = [3, 2, 1]
FORMS = {"shared": [(2, 2), (2,)], "item": [(3, 2, 2), (3, 2)], "step": [(3, 2, 2, 2), (2,)]}


def chain_scores(form, seed):
    generator, (matrix, vector) = torch.Generator().manual_seed(seed), FORMS[form]
    shapes = (3, 3, 2), matrix, vector, vector
    scores = [torch.randn(shape, generator=generator, dtype=torch.float64) for shape in shapes]
    if form == "step":
        scores[1][1, 1:] = scores[1][2] = torch.nan  # padding
    return [x.requires_grad_() for x in scores]


def chain(emissions, transitions, start, end):
    return dt.LinearChainCRF(emissions, lens=LENGTHS, transitions=transitions, start=start, end=end)


def path_scores(emissions, transitions, start, end):
    """Yield the scores of all paths of each item, with the path of zeros first."""
    steps = (transitions[:, None] if transitions.ndim == 3 else transitions).expand(3, 2, 2, 2)
    for b, length in enumerate(LENGTHS):
        yield torch.stack(
            [
                start.expand(3, 2)[b, path[0]]
                + sum(emissions[b, t, tag] for t, tag in enumerate(path))
                + sum(steps[b, t, i, j] for t, (i, j) in enumerate(itertools.pairwise(path)))
                + end.expand(3, 2)[b, path[-1]]
                for path in itertools.product(range(2), repeat=length)
            ]
        )


@pytest.mark.parametrize(("form", "other_form"), list(itertools.product(FORMS, repeat=2)))
def test_transitions_of_each_item_or_step(form, other_form):
    ours, theirs = chain_scores(form, 0), chain_scores(other_form, 1)
    p, q, expected = chain(*ours), chain(*theirs), []
    for x, y in zip(path_scores(*ours), path_scores(*theirs), strict=True):
        a, b = x.log_softmax(0), y.log_softmax(0)
        row = x.logsumexp(0), x.max(), x[0], a[0], -a.exp() @ a, -a.exp() @ b, a.exp() @ (a - b)
        expected.append(torch.stack(row))
    zeros = torch.zeros(3, 3, dtype=torch.long)
    actual = [p.log_partition, p.max, p.score(zeros), p.log_prob(zeros), p.entropy]
    actual = torch.stack([*actual, p.cross_entropy(q), p.kl(q)], 1)
    inputs, derivatives = ours + theirs, []
    for result in actual, torch.stack(expected):
        derivatives.append([with_gradients(result, inputs)])
        for _ in range(3):
            slopes = torch.autograd.grad(result.sin().sum(), inputs, create_graph=True)
            result = torch.cat([x.flatten() for x in slopes])
            derivatives[-1].append(result)
    assert_close(*derivatives)


def test_assigned_steps_count():
    scores = chain_scores("step", 0)
    p = chain(scores[0], None, *scores[2:])
    before, p.transitions = p.marginals, scores[1]
    assert_close(p.marginals, chain(*scores).marginals)
    assert not torch.allclose(before, p.marginals)
    assert gradcheck(lambda *x: chain(*x).marginals, scores)
