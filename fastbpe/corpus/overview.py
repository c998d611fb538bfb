"""What `fastbpe peek` shows of a corpus, in any store."""

from __future__ import annotations

import bisect
import itertools
import operator
import warnings
from typing import Any

import numpy as np

from fastbpe._documents import stores
from fastbpe._loading.lookup import load_encoding
from fastbpe.core import Encoding
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.origins import OriginReader
from fastbpe.corpus.shards.stored_shards import StoredShard, shards_of
from fastbpe.corpus.verification import require_tokenizer

_BOUNDS = np.array([0, *(1 << power for power in range(62))])


def _count_lengths(shard: StoredShard) -> tuple[Any, int, int]:
    counts = np.zeros(len(_BOUNDS), np.int64)
    least = shard.entry["tokens"]
    most = 0
    for lengths in map(np.diff, shard.all_offsets()):
        counts += np.bincount(_BOUNDS.searchsorted(lengths, "right") - 1, minlength=len(counts))
        least = min(least, int(lengths.min()))
        most = max(most, int(lengths.max()))
    return counts, least, most


class Overview:
    def __init__(self, folder: str) -> None:
        self._folder = stores.locate(folder)
        self.manifest = manifest.load(self._folder)
        if faults := manifest.size_faults(
            self._folder, [f for shard in self.manifest["shards"] for f in shard["files"]]
        ):
            raise ValueError(f"In {self._folder}, {faults[0]}. Restore it, or tokenize again into an empty folder.")
        self.has_masks = manifest.has_masks(self.manifest)
        self.counts = manifest.all_counts(self.manifest.get("counts", {}), self.manifest["tokens"], self.has_masks)
        self._shards = shards_of(self._folder, self.manifest)
        self._origins = OriginReader(self._folder, self.manifest)
        self._firsts = list(itertools.accumulate((shard.entry["documents"] for shard in self._shards), initial=0))

    def lengths(self) -> dict[str, Any]:
        """Sums up the lengths of all the documents. Each bin of the histogram is twice as wide as the last."""
        found = stores.each(self._folder, _count_lengths, self._shards)
        counts = sum((one[0] for one in found), np.zeros(len(_BOUNDS), np.int64)).tolist()
        used = [place for place, count in enumerate(counts) if count] or [0]
        histogram = [
            {"from": int(_BOUNDS[place]), "to": int(_BOUNDS[place + 1]) - 1, "documents": counts[place]}
            for place in range(used[0], used[-1] + 1)
        ]
        least = min((one[1] for one in found), default=0)
        most = max((one[2] for one in found), default=0)
        mean = self.manifest["tokens"] / (self.manifest["documents"] or 1)
        return {"min": least, "mean": mean, "max": most, "histogram": histogram}

    def encoding(self, given: Encoding | None) -> Encoding | None:
        """Returns the given tokenizer, or else the one that the manifest names, if it can be loaded and has not
        changed.
        """
        if given is not None:
            require_tokenizer(self._folder, self.manifest, given)
            return given
        name = self.manifest["tokenizer"]["name"]
        try:
            found = load_encoding(name)
            require_tokenizer(self._folder, self.manifest, found)
        except (ValueError, OSError, ImportError) as error:
            cause = f"the tokenizer {name!r} is not available. Give it with `encoding`. The cause: {error}"
            warnings.warn(f"Showing ids, because {cause}", stacklevel=1)
            return None
        return found

    def document(self, index: int, most: int, encoding: Encoding | None) -> dict[str, Any]:
        """A document over `most` tokens keeps its start and its end, where its markers are."""
        if not 0 <= index < self._firsts[-1]:
            raise ValueError(f"There is no document {index}. They are numbered from 0 to {self._firsts[-1] - 1}.")
        number = bisect.bisect_right(self._firsts, index) - 1
        shard = self._shards[number]
        within = index - self._firsts[number]
        start, end = shard.offsets(within, within + 1).tolist()
        spans = [(start, end)] if end - start <= most else [(start, start + most - most // 4), (end - most // 4, end)]
        parts = [np.empty(stop - first, np.int64) for first, stop in spans]
        for (first, _), part in zip(spans, parts, strict=True):
            shard.read_ids(first, part)
        ids = [part.tolist() for part in parts]
        origin = self._origins.find(index)
        masks = [shard.read_mask(first, stop - first).tolist() for first, stop in spans]
        marks = {"mask": masks, "runs": _runs(encoding, ids, masks)} if shard.layout.has_masks else {}
        return marks | {
            "index": index,
            "tokens": end - start,
            "origin": origin and {"file": origin[0], "line": origin[1]},
            "ids": ids,
            "text": None if encoding is None else " [...] ".join(_shown(encoding, part) for part in ids),
        }


def _runs(encoding: Encoding | None, ids: list[list[int]], masks: list[list[bool]]) -> list[list[dict[str, Any]]]:
    """Divides each part of a document into the runs of ids that are trained on, and those that are not."""
    parts: list[list[dict[str, Any]]] = []
    for part, mask in zip(ids, masks, strict=True):
        parts.append([])
        for is_trained, pairs in itertools.groupby(zip(part, mask, strict=True), operator.itemgetter(1)):
            run = [token for token, _ in pairs]
            text = " ".join(map(str, run)) if encoding is None else _shown(encoding, run)
            parts[-1].append({"trained": is_trained, "text": text})
    return parts


def _shown(encoding: Encoding, ids: list[int]) -> str:
    """SentencePiece decodes its markers to nothing, so special tokens are written by name."""
    names = {encoding.encode_single_token(name): name for name in encoding.special_tokens_set}
    runs = itertools.groupby(ids, names.__contains__)
    return "".join(
        "".join(map(names.__getitem__, run)) if special else encoding.decode(list(run)) for special, run in runs
    )
