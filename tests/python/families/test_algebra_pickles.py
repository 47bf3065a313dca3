"""The semiring classes that functions make can be pickled."""

import abc
import copy
import pickle
import subprocess
import sys

import pytest
import torch
from supar.structs import semiring as supar

from dioid.torch import semirings as ours


class OwnBest(ours.KMaxSemiring(2), abc.ABC):
    class Nested(ours.CheckpointSemiring(ours.TorchStructSemiring(ours.LogSemiring))):
        pass


MADE = [
    "ours.KMaxSemiring(3)",
    "ours.KMaxSemiring(k=12)",
    "ours.ComponentsFirst(ours.EntropySemiring)",
    "ours.CheckpointSemiring(supar.LogSemiring)",
    "ours.TorchStructSemiring(ours.KMaxSemiring(2))",
    "ours.CheckpointSemiring(ours.ComponentsFirst(ours.KMaxSemiring(4)))",
]


def test_made_classes_unpickle_in_a_fresh_process(tmp_path):
    model = torch.nn.Module()
    model.semirings = [eval(call) for call in MADE]
    torch.save(model, tmp_path / "model.pt")
    program = f"""
import sys, torch
loaded = torch.load(sys.argv[1], weights_only=False).semirings
from dioid.torch import semirings as ours
from supar.structs import semiring as supar
assert loaded == [{", ".join(MADE)}], loaded
"""
    subprocess.run([sys.executable, "-c", program, tmp_path / "model.pt"], check=True)
    assert copy.deepcopy(model).semirings == model.semirings


@pytest.mark.parametrize("protocol", [2, pickle.HIGHEST_PROTOCOL])
def test_subclasses_and_their_wrappers_pickle(protocol):
    for own in OwnBest, OwnBest.Nested:
        assert b"dioid" not in pickle.dumps(own, protocol)
        wrapped = ours.CheckpointSemiring(ours.ComponentsFirst(own))
        for value in own, wrapped, wrapped.sum:
            assert pickle.loads(pickle.dumps(value, protocol)) == value


def test_saved_names_stay_valid():
    name = b"CheckpointSemiring(supar/structs/semiring:LogSemiring)"
    loaded = pickle.loads(b"cdioid.torch.semirings\n" + name + b"\n.")
    assert loaded is ours.CheckpointSemiring(supar.LogSemiring)
    assert not hasattr(ours, "LogSemiring(3)") and not hasattr(ours, "BestSemiring")


def test_a_wrapper_of_a_local_class_does_not_pickle():
    with pytest.raises((pickle.PicklingError, AttributeError), match="KMaxSemiring"):
        pickle.dumps(ours.CheckpointSemiring(supar.KMaxSemiring(2)))
