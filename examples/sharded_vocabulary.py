"""Shard a language model's vocabulary over the ranks of torch.distributed.

No rank sees all the logits. Each sends a logsumexp, an entropy and its top k for each position, and
those merge into what one process would find. Start it with, for example:

    torchrun --nproc-per-node 2 examples/sharded_vocabulary.py
"""

import argparse
import os
from typing import NamedTuple

import torch
import torch.distributed as dist
from torch import Tensor

import dioid.torch

POSITIONS, WIDTH = 4, 64


class Summary(NamedTuple):
    logsumexp: Tensor
    entropy: Tensor
    best: Tensor
    tokens: Tensor


def summarise(logits: Tensor, k: int, first_token: int = 0) -> Summary:
    best, indices = dioid.torch.topk(logits, k)
    tokens = (indices + first_token).where(indices >= 0, -1)  # a shard may have fewer than k
    return Summary(dioid.torch.logsumexp(logits, -1), dioid.torch.entropy(logits), best, tokens)


def from_all_ranks(own: Tensor) -> list[Tensor]:
    parts = [torch.empty_like(own) for _ in range(dist.get_world_size())]
    dist.all_gather(parts, own)
    return parts


def merge(shards: Summary) -> Summary:
    # A logsumexp with its entropy is an element of the entropy semiring, so shards simply add up.
    pairs = torch.stack([shards.logsumexp, shards.entropy])
    total, entropy = dioid.torch.semiring_sum(pairs, "entropy", 0)
    return Summary(total, entropy, *dioid.torch.topk_merge(shards.best, shards.tokens))


def logits_of(tokens: range) -> Tensor:
    """A stand-in for an output layer, whose weights for a token are the same on any rank.

    The logits have many ties. The first position allows few tokens, and the second none.
    """
    ids = torch.arange(tokens.start, tokens.stop)
    weights = (ids[:, None] * torch.arange(1, WIDTH + 1) ** 2 % 1009 % 7 - 3) / 4
    hidden = torch.randint(-2, 3, (POSITIONS, WIDTH), generator=torch.Generator().manual_seed(0))
    logits = hidden.float() @ weights.T
    logits[0, ids >= 3] = logits[1] = -torch.inf
    return logits


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--vocabulary", type=int, default=50257)
    parser.add_argument("-k", type=int, default=5)
    parser.add_argument("--init-method", default="env://", help="how the ranks find one another")
    options = parser.parse_args()
    if "RANK" not in os.environ or "WORLD_SIZE" not in os.environ:
        parser.error("RANK and WORLD_SIZE are not set; start it with torchrun")
    rank, ranks, size = int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"]), options.vocabulary
    dist.init_process_group("gloo", options.init_method, rank=rank, world_size=ranks)
    shard = range(size * rank // ranks, size * (rank + 1) // ranks)
    # The tensors that were sent and received outlive the group. If gloo's thread frees one, it
    # needs the GIL, which PyTorch 2.5 holds while it waits for that thread to end.
    own = summarise(logits_of(shard), options.k, shard.start)
    gathered = [from_all_ranks(field) for field in own]
    dist.destroy_process_group()
    merged = merge(Summary(*map(torch.stack, gathered)))

    whole = summarise(logits_of(range(size)), options.k)
    torch.testing.assert_close(merged, whole)
    if rank == 0:
        for total, entropy, _, tokens in zip(*merged, strict=True):
            print(f"logsumexp {total:.4f}, entropy {entropy:.4f}, best tokens {tokens.tolist()}")
        print(f"{ranks} shards give the result of one process")


if __name__ == "__main__":
    main()
