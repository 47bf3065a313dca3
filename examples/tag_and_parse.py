"""Train a small part-of-speech tagger and a dependency parser on a CoNLL-U file.

Every tenth sentence is held out, and one that lacks a head is passed over. The network is the same
with either library, and so are the seed and the order of the batches, so the losses should agree.
"""

import argparse
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import conllu
import torch
from conllu.exceptions import ParseException
from torch import Tensor, nn
from torch.nn.utils.rnn import pad_sequence
from tqdm import tqdm

WIDTH, BATCH_SIZE, FARTHEST = 64, 32, 10


@dataclass
class Sentence:
    forms: list[str]
    tags: list[str]
    heads: list[Any]  # None where a word has none


class Batch(NamedTuple):
    features: Tensor
    tags: Tensor
    heads: Tensor  # with the root's at position 0
    mask: Tensor


def read_sentences(path: Path) -> Iterator[Sentence]:
    with path.open(encoding="utf-8-sig") as file:
        for number, tokens in enumerate(conllu.parse_incr(file), 1):
            words = [x for x in tokens if isinstance(x["id"], int)]  # no ranges or empty nodes
            if [x["id"] for x in words] != list(range(1, len(words) + 1)):
                raise ValueError(f"the words of sentence {number} are not numbered 1, 2, ...")
            for x in words:
                where = f"word {x['id']} of sentence {number}"
                if x.get("upos") in (None, "_"):
                    raise ValueError(f"{where} lacks a tag")
                if x.get("head") is not None and not 0 <= x["head"] <= len(words):
                    raise ValueError(f"{where} has the head {x['head']}, which is no word")
            if words:
                yield Sentence(*([x.get(name) for x in words] for name in ("form", "upos", "head")))


def is_tree(heads: list[int], may_cross: bool) -> bool:
    """Only such a tree has a probability under the parser's distribution."""
    arcs = [sorted(arc) for arc in enumerate(heads, 1)]
    ancestors = heads
    for _ in heads:
        ancestors = [head and heads[head - 1] for head in ancestors]
    crosses = not may_cross and any(a < c < b < d for a, b in arcs for c, d in arcs)
    return heads.count(0) == 1 and not crosses and not any(ancestors)


def features_of(form: str) -> list[str]:
    lower, shape = form.lower(), (form[:1].isupper(), form[:1].isdigit())
    return [f"word {lower}", f"end {lower[-2:]}", f"ending {lower[-3:]}", f"shape {shape}"]


def make_batches(sentences: list[Sentence], features: list[str], tags: list[str]) -> list[Batch]:
    feature_ids = {name: i for i, name in enumerate(features, 1)}

    def padded(rows: list[Any]) -> Tensor:
        return pad_sequence([torch.tensor(row) for row in rows], batch_first=True)

    def encode(form: str) -> list[int]:
        return [feature_ids.get(name, 0) for name in features_of(form)]

    ordered = sorted(sentences, key=lambda x: len(x.forms))
    return [
        Batch(
            padded([[encode(form) for form in x.forms] for x in group]),
            padded([[tags.index(tag) for tag in x.tags] for x in group]),
            padded([[0, *x.heads] for x in group]),
            padded([[True] * len(x.forms) for x in group]),
        )
        for group in (ordered[i : i + BATCH_SIZE] for i in range(0, len(ordered), BATCH_SIZE))
    ]


def structured_layers(library: str, decoder: str) -> tuple[Any, Any]:
    """All that differs is where these two classes come from."""
    trees = "MatrixTree" if decoder == "mst" else "DependencyCRF"
    if library == "dioid":
        import dioid.torch

        return dioid.torch.CRF, getattr(dioid.torch, trees)
    import supar.structs
    import torchcrf

    return torchcrf.CRF, getattr(supar.structs, trees)


class TaggerAndParser(nn.Module):
    def __init__(self, library: str, decoder: str, features: int, tags: int) -> None:
        super().__init__()
        chain, self.trees = structured_layers(library, decoder)
        self.embedding = nn.Embedding(features + 1, WIDTH, padding_idx=0)
        with torch.no_grad():
            self.embedding.weight *= 0.1
        self.context = nn.Conv1d(WIDTH, WIDTH, 5, padding=2)
        self.emissions, self.chain = nn.Linear(WIDTH, tags), chain(tags, batch_first=True)
        self.as_dependent, self.as_head = nn.Linear(WIDTH, WIDTH), nn.Linear(WIDTH, WIDTH)
        self.by_distance = nn.Linear(WIDTH, 2 * FARTHEST + 1)

    def forward(self, batch: Batch) -> tuple[Tensor, Any]:
        """Return the tags' scores, and the distribution over trees."""
        words = self.embedding(batch.features).sum(2)
        words = (words + self.context(words.mT).mT).tanh()
        rooted = nn.functional.pad(words, (0, 0, 1, 0))
        positions = torch.arange(rooted.shape[1])
        distances = (positions - positions[:, None]).clamp(-FARTHEST, FARTHEST) + FARTHEST
        arcs = self.as_dependent(rooted) @ self.as_head(rooted).mT / WIDTH**0.5
        arcs = arcs + self.by_distance(rooted).gather(2, distances.expand_as(arcs))
        return self.emissions(words), self.trees(arcs, batch.mask.sum(1))

    def losses(self, batch: Batch) -> Tensor:
        """Of the tagger and of the parser, for each word."""
        emissions, trees = self(batch)
        both = [self.chain(emissions, batch.tags, batch.mask), trees.log_prob(batch.heads).sum()]
        return -torch.stack(both) / batch.mask.sum()

    def hits(self, batch: Batch) -> Tensor:
        """The words with the right tag, and those with the right head."""
        emissions, trees = self(batch)
        tags = torch.tensor(
            [tag for row in self.chain.decode(emissions, batch.mask) for tag in row]
        )
        heads = (trees.argmax == batch.heads)[:, 1:][batch.mask]
        return torch.stack([(tags == batch.tags[batch.mask]).sum(), heads.sum()])


def train(model: TaggerAndParser, batches: list[Batch], epochs: int) -> float:
    """Return the seconds that it took."""
    optimiser = torch.optim.Adam(model.parameters(), 5e-3, fused=True)
    # On sentences of one word, pytorch-crf gives the transitions no gradient, and Adam would skip
    # them where it counts a step for dioid's zeros.
    for parameter in model.parameters():
        parameter.grad = torch.zeros_like(parameter)
    start = time.perf_counter()
    for epoch in range(1, epochs + 1):
        total = torch.zeros(2)
        for i in tqdm(torch.randperm(len(batches)).tolist(), f"epoch {epoch}", leave=False):
            losses = model.losses(batches[i])
            optimiser.zero_grad(set_to_none=False)
            losses.sum().backward()
            optimiser.step()
            total += losses.detach()
        tagger, parser = (total / len(batches)).tolist()
        print(f"epoch {epoch}: tagger's loss {tagger:.4f}, parser's loss {parser:.4f}")
    return time.perf_counter() - start


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", type=Path, help="a treebank in CoNLL-U, as UTF-8")
    parser.add_argument(
        "--library",
        choices=["dioid", "peers"],
        default="dioid",
        help="peers are pytorch-crf and SuPar",
    )
    parser.add_argument(
        "--decoder",
        choices=["eisner", "mst"],
        default="eisner",
        help="eisner trains only on projective trees, and mst on all",
    )
    parser.add_argument("--epochs", type=int, default=5)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    try:
        sentences = list(read_sentences(options.file))
    except (OSError, ValueError, ParseException) as error:
        parser.exit(1, f"cannot read {options.file}: {error}\n")
    total, sentences = len(sentences), [x for x in sentences if None not in x.heads]
    held_out, may_cross = sentences[::10], options.decoder == "mst"
    kept = [x for i, x in enumerate(sentences) if i % 10 and is_tree(x.heads, may_cross)]
    if not kept:
        parser.exit(1, f"{options.file} has {total} sentences, and none to train on\n")
    skipped = len(sentences) - len(held_out) - len(kept)
    unfit = f"{skipped} not {'trees' if may_cross else 'projective'}"
    print(f"{len(kept)} sentences to train on, {len(held_out)} held out, {unfit}")
    print(f"{total - len(sentences)} without heads")

    counts = Counter(name for x in kept for form in x.forms for name in features_of(form))
    features = [name for name, count in counts.items() if count > 1]
    tags = sorted({tag for x in sentences for tag in x.tags})
    training, testing = make_batches(kept, features, tags), make_batches(held_out, features, tags)
    torch.manual_seed(options.seed)
    model = TaggerAndParser(options.library, options.decoder, len(features), len(tags))
    seconds = train(model, training, options.epochs)
    trained = time.perf_counter()
    with torch.no_grad():
        hits = torch.stack([model.hits(batch) for batch in testing]).sum(0)
    right_tags, right_heads = (hits / sum(len(x.forms) for x in held_out)).tolist()
    print(f"held out: {right_tags:.1%} of tags and {right_heads:.1%} of heads are right")
    print(f"training took {seconds:.2f} s, and decoding {time.perf_counter() - trained:.3f} s")


if __name__ == "__main__":
    main()
