"""Align an English recording to its transcript, and print each word's times and confidence.

    pip install transformers soundfile soxr matplotlib
    espeak-ng -w speech.wav "The quick brown fox"
    python examples/align.py speech.wav "The quick brown fox" --picture alignment.png

wav2vec 2.0 scores each letter for every 20 ms, and dioid finds the best alignment. A word's
confidence is the mean probability that the model gives its letters there.
"""

import argparse
import sys
import unicodedata
from typing import Any, NamedTuple

import soundfile
import soxr
import torch
from torch import Tensor
from transformers import AutoModelForCTC, AutoTokenizer

import dioid.torch as dt

MODEL = "facebook/wav2vec2-base-960h"
RATE, HOP, FIELD = 16_000, 320, 400  # samples in a second, between frames, and under one frame
WINDOW, CONTEXT = 1000, 100  # frames that the model scores at a time, and sees on either side
PICTURED = 500  # frames


class Word(NamedTuple):
    text: str
    letters: list[int]


def read_audio(path: str) -> Tensor:
    with open(path, "rb") as file:
        channels, rate = soundfile.read(file, dtype="float32", always_2d=True)
    samples = torch.from_numpy(soxr.resample(channels.mean(1), rate, RATE))
    if len(samples) < FIELD:
        raise ValueError("the recording is shorter than one frame")
    return (samples - samples.mean()) / (samples.var() + 1e-7).sqrt()


def read_words(transcript: str, vocabulary: dict[str, int]) -> list[Word]:
    """Drop accents and punctuation, since the model knows only A to Z and the apostrophe."""
    words = []
    for text in transcript.split():
        plain = unicodedata.normalize("NFKD", text.replace("’", "'").upper())
        if any(x.isalnum() and x not in vocabulary for x in plain):
            raise ValueError(f"spell out {text!r} in English letters")
        if any(x.isalpha() for x in plain):
            words.append(Word(text, [vocabulary[x] for x in plain if x.isalpha() or x == "'"]))
    if not words:
        raise ValueError("the transcript has no words")
    return words


def score_frames(model: Any, samples: Tensor) -> Tensor:
    """Attention is quadratic in the length, so a long recording goes in windows."""
    pieces = []
    for start in range(0, (len(samples) - FIELD) // HOP + 1, WINDOW):
        first = max(start - CONTEXT, 0)
        heard = samples[first * HOP : (start + WINDOW + CONTEXT) * HOP]
        pieces.append(model(heard[None]).logits[0, start - first :][:WINDOW])
    return dt.log_softmax(torch.cat(pieces), -1)


def draw(
    path: str, log_probs: Tensor, spans: list[dt.TokenSpan], letters: list[str], blank: int
) -> None:
    """Draw the probability of being in each letter at each frame, over all alignments."""
    from matplotlib.figure import Figure

    spans = [span for span in spans if span.end <= spans[0].end + PICTURED]
    frames = log_probs[: spans[-1].end + 1]
    # Marginals are by class, so each letter gets a class of its own. Double letters share one,
    # which keeps the blank that has to part them.
    classes, rows = torch.tensor([span.token for span in spans]).unique_consecutive(
        return_inverse=True
    )
    own = frames[:, [blank, *classes.tolist()]]
    posterior = dt.CTC(own, rows + 1).marginals[:, 1:]

    figure = Figure(figsize=(9, 1.5 + len(classes) / 8), layout="constrained")
    axes = figure.subplots()
    extent = 0, len(frames) * HOP / RATE, -0.5, len(classes) - 0.5
    logs = posterior.clamp(min=1e-12).log10().T
    image = axes.imshow(logs, cmap="Blues", origin="lower", aspect="auto", extent=extent)
    times = [frame * HOP / RATE for span in spans for frame in (span.start, span.end)]
    axes.plot(times, rows.repeat_interleave(2), color="darkorange", label="Best alignment")
    axes.set_yticks(range(len(classes)), [letters[x] for x in classes.tolist()], fontsize=7)
    axes.set_xlabel("Seconds")
    axes.legend(loc="upper left")
    figure.colorbar(image, label="log₁₀ of the posterior")
    figure.savefig(path, dpi=90)


@torch.no_grad()
def align(audio: str, transcript: str, picture: str | None) -> None:
    samples, tokenizer = read_audio(audio), AutoTokenizer.from_pretrained(MODEL)
    vocabulary, blank = tokenizer.get_vocab(), tokenizer.pad_token_id
    words = read_words(transcript, vocabulary)
    target = [x for word in words for x in (vocabulary["|"], *word.letters)][1:]
    log_probs = score_frames(AutoModelForCTC.from_pretrained(MODEL), samples)

    classes, scores = dt.forced_align(log_probs[None], torch.tensor([target]), blank=blank)
    spans = dt.merge_tokens(classes[0], scores[0].exp(), blank)

    print("   start      end  confidence  word")
    first = 0
    for word in words:
        own = spans[first : first + len(word.letters)]
        first += len(own) + 1
        confidence = sum(span.score * len(span) for span in own) / sum(map(len, own))
        start, end = own[0].start * HOP / RATE, own[-1].end * HOP / RATE
        print(f"{start:8.2f} {end:8.2f} {confidence:11.2f}  {word.text}")
    if picture:
        draw(picture, log_probs, spans, sorted(vocabulary, key=vocabulary.__getitem__), blank)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("audio", help="a file that libsndfile reads, such as WAV, FLAC or MP3")
    parser.add_argument("transcript", help="the words, or - to read them from standard input")
    parser.add_argument("--picture", help="where to draw the posterior of the first ten seconds")
    given = parser.parse_args()
    try:
        transcript = sys.stdin.read() if given.transcript == "-" else given.transcript
        align(given.audio, transcript, given.picture)
    except (OSError, RuntimeError, ValueError) as error:
        sys.exit(f"{given.audio}: {error}")


if __name__ == "__main__":
    main()
