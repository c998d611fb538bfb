"""Every random choice of a mix. Each is a hash, so it depends on no library, thread or earlier choice.

A change here would change the corpus that a seed gives.
"""

from __future__ import annotations

import hashlib
from fractions import Fraction
from typing import Any, TypeAlias

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._util.arrays import as_array

KEYS = 1 << 62  # every random number is below this, so it fits an int64
Numbers: TypeAlias = "npt.NDArray[np.int64]"


def _salt(*parts: object) -> np.uint64:
    return np.uint64(int.from_bytes(hashlib.sha256(" ".join(map(str, parts)).encode()).digest()[:8], "little"))


def _scramble(words: npt.NDArray[Any]) -> npt.NDArray[np.uint64]:
    """Applies SplitMix64's output function."""
    words = words * np.uint64(0x9E3779B97F4A7C15)
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        words = (words ^ words >> np.uint64(shift)) * np.uint64(factor)
    scrambled: npt.NDArray[np.uint64] = words ^ words >> np.uint64(31)
    return scrambled


def _draw(words: npt.NDArray[Any], *salt: object) -> Numbers:
    return (_scramble(_scramble(words.astype(np.uint64)) ^ _salt(*salt)) >> np.uint64(2)).astype(np.int64)


def order_keys(seed: int, source: int, documents: Numbers, copies: Numbers) -> Numbers:
    """Returns the keys that the output is sorted by."""
    words = _scramble(documents.astype(np.uint64) + _salt("document", seed, source)) + copies.astype(np.uint64)
    return _draw(words, "order", seed, source)


def holdout_keys(seed: int, ids: npt.NDArray[Any], offsets: Numbers, markers: tuple[bool, bool]) -> Numbers:
    """Equal texts get equal keys, whether or not they have a BOS and an EOS. Those with the lowest are held out."""
    starts = np.minimum(offsets[:-1] + markers[0], offsets[1:])
    bounds = np.column_stack([starts, np.maximum(offsets[1:] - markers[1], starts)]).reshape(-1)
    return _draw(as_array(_core.hash_documents(ids, ids.itemsize, bounds), "u8")[::2], "holdout", seed)


def document_digests(ids: npt.NDArray[Any], offsets: Numbers, first: int) -> npt.NDArray[np.uint64]:
    """Returns a hash of each document and its number. Their sum shows whether any of them has changed or moved."""
    hashes = as_array(_core.hash_documents(ids, ids.itemsize, offsets), "u8")
    return _scramble(hashes + _scramble(np.arange(first, first + len(hashes), dtype=np.uint64)))


def sample(seed: int, source: int, documents: Numbers, lengths: Numbers, share: Fraction) -> Numbers:
    """Returns the places of a random subset that has this share of the tokens, to within one document."""
    order = np.argsort(_draw(documents, "sample", seed, source), kind="stable")
    ends = np.cumsum(lengths[order])
    wanted = share * int(lengths.sum())
    count = int(ends.searchsorted(int(wanted), "right"))
    if count < len(order):  # the document that fits in part is taken with that probability
        length = int(lengths[order[count]])
        draw = int(_draw(documents[order[count : count + 1]], "round", seed, source)[0])
        if draw * length < (wanted - int(ends[count]) + length) * KEYS:
            count += 1
    return np.sort(order[:count])
