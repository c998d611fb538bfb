"""A simulated corpus of any size whose words, like those of a real one, keep being new.

Real documents are the templates. Each of their rare words is replaced from a long tail of made-up words, which are
spelled from the syllables of real ones. A gigabyte has about 1.3 million distinct words.
"""

from __future__ import annotations

import collections
import re
from collections.abc import Iterator

import corpora
import numpy as np

RARE_COUNT = 6  # a word that occurs at most so often in the templates is replaced
TAIL_WORDS = 1_500_000
TAIL_EXPONENT = 0.9
BATCH_BYTES = 50_000_000
_WORD = re.compile(r"([A-Za-z]+)")


def _tail(rare: list[str], rng: np.random.Generator) -> list[str]:
    """The real rare words, and then the start of one joined to the end of another."""
    words = dict.fromkeys(rare)
    while len(words) < TAIL_WORDS:
        for first, second in rng.integers(len(rare), size=(TAIL_WORDS - len(words), 2)).tolist():
            words[rare[first][: (len(rare[first]) + 1) // 2] + rare[second][len(rare[second]) // 2 :].lower()] = None
    return list(words)


def batches(size: int, batch_bytes: int = BATCH_BYTES) -> Iterator[list[str]]:
    """Yields the same documents for every call, about `size` bytes in all."""
    texts = corpora.read(corpora.build("english"))
    counts = collections.Counter(word for text in texts for word in _WORD.findall(text))
    rare = [word for word, count in counts.items() if count <= RARE_COUNT]
    is_rare = set(rare).__contains__
    templates = [
        _WORD.sub(lambda word: "%s" if is_rare(word[0]) else word[0], text.replace("%", "%\0")).replace("%\0", "%%")
        for text in texts
    ]
    slots = [template.replace("%%", "").count("%s") for template in templates]
    rng = np.random.default_rng(0)
    tail = _tail(rare, rng)
    shares = np.cumsum(np.arange(1000, len(tail) + 1000.0) ** -TAIL_EXPONENT)
    while size > 0:
        batch: list[str] = []
        left = min(batch_bytes, size)
        size -= left
        while left > 0:
            index = int(rng.integers(len(templates)))
            chosen = shares.searchsorted(rng.random(slots[index]) * shares[-1]).tolist()
            batch.append(templates[index] % tuple(map(tail.__getitem__, chosen)))
            left -= len(batch[-1])
        yield batch
