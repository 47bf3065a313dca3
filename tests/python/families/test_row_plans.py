"""The row plans against their definitions, written with lists and dictionaries."""

from collections import Counter
from itertools import groupby

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import dioid
from dioid import plans

NONE = (-1, -1)
ids = st.shared(st.sampled_from([[], [99], [2**31, 2**63 - 1]])).flatmap(
    lambda large: st.sampled_from([0, 1, 2, *large])
)
pairs = st.tuples(ids, ids)
same_sources = st.lists(ids, max_size=4).flatmap(
    lambda sources: st.lists(st.tuples(*[st.tuples(st.just(s), ids) for s in sources]), max_size=5)
)
descriptions = st.lists(st.lists(pairs | st.just(NONE), max_size=6), max_size=12) | same_sources
pair_lists = st.lists(pairs | st.just(NONE), max_size=30)
value_lists = st.lists(ids | st.sampled_from([-1, -7]), max_size=20)


def as_lists(array):
    return [[tuple(pair) for pair in each] for each in array.tolist()]


def split(rows):
    rows, lists = [[pair for pair in row if pair != NONE] for row in rows], []
    while True:
        counts = Counter(source for row in rows for source, _ in row)
        frequent = sorted(source for source, count in counts.items() if 2 * count > len(rows))
        if not frequent:
            break
        for source in frequent:
            lists.append([next((p for p in row if p[0] == source), NONE) for row in rows])
            for row, pair in zip(rows, lists[-1], strict=True):
                if pair != NONE:
                    row.remove(pair)
    longest = max(map(len, rows), default=0)
    return lists + [[row[j] if j < len(row) else NONE for row in rows] for j in range(longest)]


def deal(entries, none, by_runs):
    """The j-th run or occurrence of each entry goes to list j."""
    seen, lists = Counter(), []
    for i, entry in enumerate(entries):
        if entry != none:
            seen[entry] += not (by_runs and i > 0 and entries[i - 1] == entry)
            if seen[entry] > len(lists):
                lists.append([none] * len(entries))
            lists[seen[entry] - 1][i] = entry
    return lists


def sources_of(pairs):
    return {source for source, _ in pairs} - {-1}


def in_each_type(rows):
    pairs, offsets = plans.flatten(rows)
    yield pairs, offsets
    if pairs.max(initial=0) < 2**31:
        yield pairs.astype(np.int32), offsets.astype(np.int32)


@given(descriptions)
def test_split(rows):
    for description in in_each_type(rows):
        assert as_lists(plans.split(*description)) == split(rows)


@given(descriptions)
def test_split_for_backward(rows):
    expected = [
        part for each in split(rows) for part in deal(each, NONE, len(sources_of(each)) == 1)
    ]
    for description in in_each_type(rows):
        assert as_lists(plans.split_for_backward(*description)) == expected


@given(pair_lists)
def test_one_list_of_pairs(pairs):
    assert as_lists(plans.split_repeats(pairs)) == deal(pairs, NONE, by_runs=False)
    distinct = plans.distinct(np.reshape(pairs, (-1, 2)), skip=-1)
    assert as_lists(distinct[None]) == [sorted(set(pairs) - {NONE})]
    found, sources = plans.to_indices(pairs), sources_of(pairs)
    if len(sources) > 1:
        assert found is None
    else:
        assert (found[0], found[1].tolist()) == (max(sources, default=-1), [i for _, i in pairs])


@given(value_lists)
def test_one_list_of_values(values):
    assert plans.make_contiguous(values).tolist() == deal(values, -1, by_runs=True)
    assert plans.distinct(values).tolist() == sorted(set(values))
    assert plans.distinct(values, skip=2).tolist() == sorted(set(values) - {2})
    runs = [
        [value, *[i for i, _ in run]] for value, run in groupby(enumerate(values), lambda x: x[1])
    ]
    runs = sorted([run[0], run[1], run[-1] + 1] for run in runs if run[0] != -1)
    found = plans.contiguous_runs(values)
    if len({run[0] for run in runs}) < len(runs):
        assert found is None
    else:
        assert found.tolist() == runs


@given(st.lists(st.lists(st.tuples(st.integers(0, 2), st.integers(0, 3)), max_size=5), max_size=9))
def test_running_a_plan_gives_the_direct_sum(rows):
    sources = list(np.arange(24.0).reshape(3, 4, 2) ** 2)
    pairs, offsets = plans.flatten(rows)
    direct = np.reshape(
        [sum((sources[s][i] for s, i in row), np.zeros(2)) for row in rows], (-1, 2)
    )
    np.testing.assert_array_equal(dioid.take_rows(sources, pairs, offsets), direct)
    parts = [dioid.take_rows(sources, each) for each in plans.split(pairs, offsets)]
    np.testing.assert_array_equal(sum(parts, 0 * direct), direct)

    expected, at_once, by_lists = np.zeros((3, 3, 4, 2))
    np.add.at(expected, tuple(pairs.T), direct.repeat(np.diff(offsets), 0))
    dioid.scatter_rows(list(at_once), pairs, direct, offsets=offsets, accumulate=True)
    for each in plans.split_for_backward(pairs, offsets):
        dioid.scatter_rows(list(by_lists), each, direct, accumulate=True)
    np.testing.assert_array_equal([at_once, by_lists], [expected, expected])


@pytest.mark.parametrize(
    ("use", "error", "message"),
    [
        (lambda: plans.split([(0, -1)], [0, 1]), IndexError, r"pair 0 is \(0, -1\)"),
        (lambda: plans.split([(0, 1)], [0, 2]), IndexError, "not from 0 to 1"),
        (lambda: plans.split([(0, 1)], [0, 2, 1]), ValueError, "fall from 2 to 1"),
        (lambda: plans.split([(0, 1)], []), ValueError, "offsets is empty"),
        (lambda: plans.split([0, 1], [0, 2]), ValueError, r"not \[n, 2\]"),
        (lambda: plans.distinct(np.broadcast_to(1, 2**40)), ValueError, "268435456 at most"),
        (lambda: plans.distinct([0.5]), TypeError, "float64"),
    ],
)
def test_refusals(use, error, message):
    with pytest.raises(error, match=message):
        use()
