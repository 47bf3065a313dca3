"""Top-k and the merge against their definitions, from NumPy and PyTorch."""

import numpy as np
import reference
import torch
from hosts import assert_ranking, call, either_host
from hypothesis import given
from hypothesis import strategies as st
from reference import float_types, scores, shapes

import dioid
import dioid.torch


@either_host
@given(data=st.data(), shape=shapes(1), dtype=float_types, k=st.integers(0, 11))
def test_topk(host, data, shape, dtype, k):
    x = data.draw(scores(shape, dtype, reversible=host == "numpy"))
    axis, largest = data.draw(st.integers(-len(shape), len(shape) - 1)), data.draw(st.booleans())
    expected = reference.topk(x, k, axis, largest)
    assert_ranking(call(host, "topk", x, k, axis, largest), expected)


@either_host
@given(data=st.data(), shape=shapes(2), dtype=float_types, k=st.integers(0, 11))
def test_merged_shards_equal_the_whole(host, data, shape, dtype, k):
    x, largest = data.draw(scores(shape, dtype)), data.draw(st.booleans())
    *batch, shards, width = shape
    values, indices = reference.topk(x, k, -1, largest)
    ids = np.where(indices < 0, -1, indices + width * np.arange(shards)[:, None])
    expected = reference.topk(x.reshape(*batch, shards * width), k, -1, largest)
    assert_ranking(call(host, "topk_merge", values, ids, list_axis=-2, largest=largest), expected)


@either_host
def test_merge_without_ids_gives_positions(host):
    values = np.array([[[9.0, 4.0], [3.0, 2.0]], [[7.0, 4.0], [8.0, 1.0]]])
    expected = np.array([[9.0, 7, 4], [8, 3, 2]]), np.array([[0, 2, 1], [2, 0, 1]])
    assert_ranking(call(host, "topk_merge", values, k=3), expected)


def test_merge_takes_a_list_of_shards():
    values, ids = np.array([[[9.0, 4.0]], [[7.0, 5.0]]]), np.array([[[1, 2]], [[3, 4]]], np.int32)
    expected = np.array([[9.0, 7.0]]), np.array([[1, 3]], np.int32)
    assert_ranking(dioid.topk_merge(list(values), list(ids)), expected)
    result = dioid.torch.topk_merge(list(torch.tensor(values)), list(torch.tensor(ids)))
    assert_ranking([x.numpy() for x in result], expected)
