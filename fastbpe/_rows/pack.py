"""Rows that hold several sequences each, and batches of them. The names are those that transformers and TRL use."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any, Literal, TypeAlias

import numpy as np
import numpy.typing as npt

from fastbpe._util import lazy
from fastbpe._util.arguments import check_choice, positive

IGNORED = -100  # the label that PyTorch's loss leaves out
Numbers: TypeAlias = "npt.NDArray[np.int64]"
Row: TypeAlias = "dict[str, Numbers]"
Tensors = Literal["np", "pt"]


def _positions(lengths: Numbers) -> Numbers:
    return np.arange(lengths.sum(), dtype=np.int64) - np.repeat(np.cumsum(lengths) - lengths, lengths)


def row_of(ids: Numbers, mask: npt.NDArray[np.bool_] | None, lengths: Numbers) -> Row:
    """The first id of a sequence has no label, or the last id of the one before would learn to predict it."""
    labels = ids.copy() if mask is None else np.where(mask, ids, IGNORED)
    labels[np.cumsum(lengths) - lengths] = IGNORED
    return {"input_ids": ids, "labels": labels, "position_ids": _positions(lengths), "seq_lengths": lengths}


def _check_batch(rows: Sequence[Mapping[str, Any]], return_tensors: Tensors) -> None:
    check_choice("return_tensors", return_tensors, ("np", "pt"))
    if isinstance(rows, Mapping) or not len(rows):
        raise ValueError("Expected a list of one or more rows, such as rows[:8].")


def _as_tensors(batch: dict[str, Any], return_tensors: Tensors) -> dict[str, Any]:
    if return_tensors == "np":
        return batch
    from_numpy = lazy.load("torch").from_numpy
    return {name: from_numpy(value) if isinstance(value, np.ndarray) else value for name, value in batch.items()}


def collate_padded(
    rows: Sequence[Mapping[str, Any]],
    *,
    pad_id: int = 0,
    pad_to_multiple_of: int = 1,
    return_tensors: Tensors = "np",
) -> dict[str, Any]:
    """Returns `input_ids`, `labels` and `position_ids` for some packed rows, padded on the right to the longest.

    The padding is a sequence of its own with no labels, so any `pad_id` does. There is no attention mask, because
    transformers finds the sequences by their positions only if there is none.

    Args:
        return_tensors: "np" for NumPy's arrays, or "pt" for PyTorch's tensors.

    Example:
        >>> _ = fastbpe.corpus.tokenize_texts(["hello world", "again"], "tokens", enc)
        >>> rows = fastbpe.open_corpus("tokens").packed(3)
        >>> fastbpe.corpus.collate_padded(rows[:2])["input_ids"].shape
        (2, 3)
    """
    _check_batch(rows, return_tensors)
    multiple = positive("pad_to_multiple_of", pad_to_multiple_of)
    width = -(-max(len(row["input_ids"]) for row in rows) // multiple) * multiple
    ids = np.full((len(rows), width), pad_id, np.int64)
    labels = np.full_like(ids, IGNORED)
    positions = np.empty_like(ids)
    for number, row in enumerate(rows):
        count = len(row["input_ids"])
        ids[number, :count] = row["input_ids"]
        labels[number, :count] = row["labels"]
        positions[number] = _positions(np.append(row["seq_lengths"], width - count))
    return _as_tensors({"input_ids": ids, "labels": labels, "position_ids": positions}, return_tensors)


def collate_flat(rows: Sequence[Mapping[str, Any]], *, return_tensors: Tensors = "np") -> dict[str, Any]:
    """Returns some packed rows as a batch of one row with no padding, as FlashAttention takes it.

    It has the keys of `collate_padded`, the int32 `cu_seq_lens_q` and `cu_seq_lens_k`, and the ints `max_length_q`
    and `max_length_k`.

    Example:
        >>> _ = fastbpe.corpus.tokenize_texts(["hello world", "again"], "tokens", enc)
        >>> rows = fastbpe.open_corpus("tokens").packed(8)
        >>> fastbpe.corpus.collate_flat(rows[:1])["cu_seq_lens_q"].tolist()
        [0, 3, 5]
    """
    _check_batch(rows, return_tensors)
    ids, labels, lengths = (
        np.concatenate([row[name] for row in rows], dtype=np.int64) for name in ("input_ids", "labels", "seq_lengths")
    )
    bounds = np.append(0, np.cumsum(lengths)).astype(np.int32)
    batch: dict[str, Any] = {"input_ids": ids[None], "labels": labels[None], "position_ids": _positions(lengths)[None]}
    batch["cu_seq_lens_q"] = batch["cu_seq_lens_k"] = bounds
    batch["max_length_q"] = batch["max_length_k"] = int(lengths.max())
    return _as_tensors(batch, return_tensors)
