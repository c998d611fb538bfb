"""The trainer for Unigram (Kudo, 2018): frequent substrings, and then rounds of EM and pruning.

The loops over the text are in engine/train/lattice.pxi.
"""

from __future__ import annotations

import itertools
import math
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import numpy.typing as npt

from fastbpe import _core
from fastbpe._util.arrays import as_array
from fastbpe._util.progress import Progress
from fastbpe.training.assembling import Learned
from fastbpe.training.merging import check_alphabet
from fastbpe.training.settings import Settings
from fastbpe.training.spelling import FLAG_BITS, Spelling

Floats = npt.NDArray[np.float64]
SEEDS_PER_TOKEN = 6
KEPT_SHARE = 0.75  # of the tokens, in each round
EM_STEPS = 2  # in each round
LEAST_COUNT = 0.01  # no token's probability falls to 0
LEFT_TO_BYTES = 1e-4  # the share of the text whose characters, the rarest, get no token if there are bytes for them
SCORE_STEP = 2.0**-12  # such a score is exact as a float, and in JSON
_AT_ONCE = 1 << 13  # words in one task


def _characters(pieces: _core.Pieces, size: int, spelling: Spelling, reserved: set[bytes]) -> list[int]:
    """Returns the characters that get a token, in order."""
    counts = {unit >> FLAG_BITS: count for unit, count in pieces.units(False, False, False).items()}
    counts = {point: count for point, count in counts.items() if spelling.form_of(chr(point).encode()) not in reserved}
    required = {unit >> FLAG_BITS for unit in spelling.required_units()} & {*range(0x80)}
    if not (spelling.by_byte or spelling.has_fallback):
        return sorted(counts)
    rarest = sorted(counts.keys() - required, key=lambda point: (counts[point], point))
    allowed = LEFT_TO_BYTES * sum(counts.values())
    dropped = sum(total <= allowed for total in itertools.accumulate(counts[point] for point in rarest))
    room = size - len(spelling.required_units())
    return sorted(counts.keys() - set(rarest[: max(dropped, len(rarest) - room // 2)]))


class _Trainer:
    def __init__(self, lattice: _core.Lattice, pool: ThreadPoolExecutor, settings: Settings) -> None:
        self._lattice = lattice
        self._pool = pool
        self._settings = settings
        self._counts: Floats = np.empty(0)
        self._is_character = np.empty(0, np.bool_)

    @property
    def longer_tokens(self) -> int:
        return int((~self._is_character).sum())

    def keep_best(self, count: int, unwanted: list[bool]) -> None:
        """Keeps the characters, and the `count` most frequent of the others. A tie goes by lexicographic order.

        Kudo drops those whose loss would least lower the likelihood, which gives a vocabulary that needs more tokens.
        """
        values = self._counts.copy()
        values[np.flatnonzero(unwanted)] = 0
        kept = self._is_character.copy()
        longer = np.flatnonzero(~kept)
        kept[longer[np.argsort(-values[longer], kind="stable")[:count]]] = True
        self._lattice.keep(kept)
        self._counts = self._counts[kept]
        self._is_character = self._is_character[kept]

    def find_seeds(self, characters: int, count: int) -> None:
        least, longest = max(self._settings.min_count, 2), self._settings.max_token_bytes
        found = self._pool.map(lambda one: self._lattice.find_substrings(one, least, longest), range(characters))
        self._lattice.set_tokens(list(found))
        counts, lengths = (as_array(block, "int64") for block in self._lattice.counts_and_lengths())
        self._counts = counts.astype(np.float64) * lengths
        self._is_character = lengths == 1
        self.keep_best(count, [])

    def probabilities(self) -> Floats:
        return np.maximum(self._counts / math.fsum(self._counts.tolist()), 1e-12)

    def estimate(self) -> None:
        """Takes one step of EM."""
        self._lattice.set_probabilities(self.probabilities())
        sums = [np.zeros(len(self._counts), np.int64) for _ in range(self._settings.threads)]
        idle = list(sums)

        def add(start: int) -> None:
            counts = idle.pop()
            try:
                self._lattice.add_expected_counts(start, start + _AT_ONCE, counts)
            finally:
                idle.append(counts)

        list(self._pool.map(add, range(0, self._lattice.word_count, _AT_ONCE)))
        self._counts = np.maximum(sum(sums) / _core.EXPECTED_COUNT_SCALE, LEAST_COUNT)


def _prune(trainer: _Trainer, wanted: int, is_reserved: Callable[[], list[bool]], shows_progress: bool) -> None:
    rounds = math.ceil(math.log(max(trainer.longer_tokens, 1) / max(wanted, 1), 1 / KEPT_SHARE))
    with Progress("pruning", max(rounds, 1), shown=shows_progress, counts="rounds") as progress:
        while True:
            for _ in range(EM_STEPS):
                trainer.estimate()
            if trainer.longer_tokens <= wanted:
                return
            count = max(int(trainer.longer_tokens * KEPT_SHARE), wanted)
            trainer.keep_best(count, is_reserved() if count == wanted else [])
            progress.advance(1)


def learn(pieces: _core.Pieces, size: int, spelling: Spelling, reserved: set[bytes], settings: Settings) -> Learned:
    """Returns up to `size` tokens, the most likely first."""
    required = list(map(spelling.form_of_unit, spelling.required_units()))
    characters = _characters(pieces, size, spelling, reserved)
    alphabet = {*required, *(spelling.form_of(chr(point).encode()) for point in characters)}
    check_alphabet(len(alphabet), size)
    scores: dict[bytes, float] = {}
    if characters:
        lattice = _core.Lattice(pieces, characters)

        def forms() -> list[bytes]:
            return list(map(spelling.form_of, lattice.texts()))

        pool = ThreadPoolExecutor(settings.threads)
        try:
            trainer = _Trainer(lattice, pool, settings)
            trainer.find_seeds(len(characters), SEEDS_PER_TOKEN * size)
            wanted = size - len(alphabet)
            _prune(trainer, wanted, lambda: [form in reserved for form in forms()], settings.shows_progress)
        finally:
            pool.shutdown(cancel_futures=True)
        rounded = np.round(np.log(trainer.probabilities()) / SCORE_STEP) * SCORE_STEP
        scores = {form: score for form, score in zip(forms(), rounded.tolist(), strict=True) if form not in reserved}
    scores = dict.fromkeys(required, min(scores.values(), default=0.0)) | scores
    order = sorted(scores, key=lambda form: (-scores[form], form))
    return Learned(order, scores=[scores[form] for form in order])
