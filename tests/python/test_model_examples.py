"""The examples that take real models. They install transformers, and download the models."""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from scipy.io import wavfile
from scipy.signal import resample_poly

ROOT = Path(__file__).parents[2]

pytestmark = pytest.mark.skipif(not os.environ.get("DIOID_TEST_ALL"), reason="needs --all")


@pytest.fixture(scope="module")
def environment():
    """transformers gets a folder of its own, so that no other test meets its dependencies."""
    folder = ROOT / "build" / f"transformers-{sys.implementation.cache_tag}"
    if not (folder / "soxr").is_dir():
        install = [
            sys.executable,
            "-m",
            "pip",
            "install",
            "--quiet",
            "--upgrade",
            "--target",
            folder,
        ]
        subprocess.run(
            [*install, "transformers>=5.27", "soundfile", "soxr", "matplotlib"],
            check=True,
            timeout=600,
        )
    paths = filter(None, [os.environ.get("PYTHONPATH"), str(folder)])
    return {**os.environ, "PYTHONPATH": os.pathsep.join(paths)}


# Beams of the second prompt reach the end of the text at different steps.
@pytest.mark.parametrize(
    "arguments",
    [["The meaning of life is"], ["Thanks for reading, and see you next week", "--beams", "6"]],
)
def test_the_beams_equal_those_of_transformers(environment, arguments):
    command = [sys.executable, ROOT / "examples" / "decode.py", "--check", *arguments]
    output = subprocess.check_output(command, env=environment, text=True, timeout=600)
    assert output.count("log-probability  entropy") == 2
    assert "The beams equal those of transformers." in output


def align(environment, *arguments):
    command = [sys.executable, ROOT / "examples" / "align.py", *arguments]
    return subprocess.run(command, env=environment, text=True, capture_output=True, timeout=600)


def test_words_are_found_at_any_rate_and_after_any_pause(environment, tmp_path):
    words = "Quick brown foxes, it’s over!"
    subprocess.run(["espeak-ng", "-s", "140", "-w", tmp_path / "plain.wav", words], check=True)
    rate, samples = wavfile.read(tmp_path / "plain.wav")
    late = np.concatenate([np.zeros(2 * 19 * rate), resample_poly(samples / 2**15, 2, 1)])
    wavfile.write(tmp_path / "late.wav", 2 * rate, np.stack([late, late / 2], 1))
    tables = []
    for name in "plain", "late":  # in the second, the words straddle two windows
        done = align(environment, tmp_path / f"{name}.wav", words, "--picture", tmp_path / "a.png")
        rows = [line.split() for line in done.stdout.splitlines()[1:]]
        assert [row[3] for row in rows] == words.split(), done.stderr
        tables.append(np.array([row[:2] for row in rows], float))
    np.testing.assert_allclose(tables[1] - 19, tables[0], atol=0.1)
    assert (tmp_path / "a.png").read_bytes().startswith(b"\x89PNG")
    assert "spell out '42'" in align(environment, tmp_path / "plain.wav", "42 foxes").stderr
    assert "has no alignment" in align(environment, tmp_path / "plain.wav", "word " * 99).stderr
