"""The layouts of a shard's files, by the name that `format` takes. docs/contributing.md says how to add one."""

from __future__ import annotations

from fastbpe._util.arguments import check_choice, positive
from fastbpe.corpus.shards.layouts.base import Layout
from fastbpe.corpus.shards.layouts.datatrove import Datatrove
from fastbpe.corpus.shards.layouts.llmc import Llmc
from fastbpe.corpus.shards.layouts.megatron import Megatron
from fastbpe.corpus.shards.layouts.plain import Bin, Npy

SHARD_SIZE = 100_000_000
LAYOUTS: dict[str, type[Layout]] = {layout.format: layout for layout in (Npy, Bin, Megatron, Llmc, Datatrove)}


def narrowest_layout(format: str, n_vocab: int, tokenizer: str, has_masks: bool = False) -> Layout:
    """Returns the format's layout with the smallest type of id that holds the vocabulary."""
    if has_masks and not LAYOUTS[format].holds_masks:
        raise ValueError(
            f"The {format} format cannot hold the masks of conversations, so its trainer would train on the prompts. "
            'Give `format="npy"`, and export the result with `fastbpe pack`.'
        )
    for dtype_name, most in LAYOUTS[format].dtypes.items():
        if n_vocab <= most:
            return LAYOUTS[format](dtype_name, tokenizer, has_masks)
    raise ValueError(f"The {format} format cannot hold this encoding's ids, which go up to {n_vocab - 1}. Use npy.")


def check_shard_size(format: str, shard_size: int) -> int:
    check_choice("format", format, LAYOUTS)
    shard_size = positive("shard_size", shard_size)
    most = LAYOUTS[format].most_tokens
    if shard_size > most:
        raise ValueError(f"A shard of {format} holds at most {most:,} tokens. Give a smaller shard size.")
    return shard_size
