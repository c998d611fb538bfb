"""The algorithm as Sennrich, Haddow and Birch gave it in 2016: characters, and a mark that ends each word."""

from __future__ import annotations

import heapq
import operator
import sys
from collections.abc import Iterable, Mapping

from fastbpe import _core
from fastbpe.training.merging import MOST_FREQUENT_FIRST_MET


def _symbols(word: str, end_of_word: str) -> list[str]:
    if not isinstance(word, str):
        raise TypeError(f"A word must be str, not {type(word).__name__}.")
    if end_of_word in word:
        raise ValueError(
            f"The word {word!r:.60} contains the end-of-word mark {end_of_word!r}. Choose another, "
            "such as end_of_word='</w>'."
        )
    return [*word, end_of_word]


class WordMerges:
    """The result of `train_on_words`. `merges` lists each merge in order, as its two symbols and its count."""

    def __init__(self, merges: Iterable[tuple[str, str, int]], end_of_word: str = "_") -> None:
        self.merges = list(merges)
        self.end_of_word = end_of_word
        self._ranks = {(left, right): rank for rank, (left, right, _) in enumerate(self.merges)}

    def __repr__(self) -> str:
        return f"<WordMerges of {len(self.merges):,} merges>"

    def segment(self, word: str) -> list[str]:
        """Applies the merges to a word, and returns its symbols. An unseen character stays a symbol of its own.

        Example:
            >>> fastbpe.training.train_on_words({"low": 5, "lower": 2}, 2).segment("slow")
            ['s', 'low', '_']
        """
        # Both lists go by a symbol's first position, and have a place past the end. A symbol that is gone is "".
        symbols = [*_symbols(word, self.end_of_word), ""]
        end = len(symbols) - 1
        before = list(range(-1, end))
        after = [*range(1, end + 1), end]

        def rank_at(at: int) -> int | None:
            return self._ranks.get((symbols[at], symbols[after[at]]))

        queue = sorted((rank, at) for at in range(end) if (rank := rank_at(at)) is not None)
        while queue:
            rank, at = heapq.heappop(queue)
            if rank == rank_at(at):
                right = after[at]
                symbols[at] = symbols[at] + symbols[right]
                symbols[right] = ""
                after[at] = after[right]
                before[after[right]] = at
                for place in (before[at], at):
                    new_rank = rank_at(place)
                    if new_rank is not None:
                        heapq.heappush(queue, (new_rank, place))
        return list(filter(None, symbols))


def train_on_words(word_counts: Mapping[str, int], num_merges: int, *, end_of_word: str = "_") -> WordMerges:
    """Runs the original BPE algorithm on counted words, and returns up to `num_merges` merges.

    It stops early if every word has become one symbol. A tie goes to the pair that occurs first.

    Args:
        end_of_word: The symbol to append to each word.

    Raises:
        ValueError: There are no words, or a word contains `end_of_word`.

    Example:
        >>> fastbpe.training.train_on_words({"low": 5, "lower": 2}, 2).merges
        [('l', 'o', 7), ('lo', 'w', 7)]
    """
    if not isinstance(word_counts, Mapping):
        raise TypeError(
            f"word_counts must map each word to its count, not be {type(word_counts).__name__}. Try Counter(words)."
        )
    if not isinstance(end_of_word, str) or not end_of_word:
        raise ValueError(f"end_of_word must be a text that no word contains, not {end_of_word!r}.")
    if operator.index(num_merges) < 0:
        raise ValueError(f"num_merges must be 0 or more, not {num_merges}.")
    numbers: dict[str, int] = {}
    words = []
    for word, count in word_counts.items():
        if not hasattr(count, "__index__") or count < 0:
            raise ValueError(f"The count of {word!r:.60} must be a whole number, 0 or more, not {count!r}.")
        word_symbols = [numbers.setdefault(symbol, len(numbers)) for symbol in _symbols(word, end_of_word)]
        words.append((word_symbols, operator.index(count)))
    total = sum((len(word_symbols) - 1) * count for word_symbols, count in words)
    if not total:
        raise ValueError("There are no words to train on.")
    if total >= 2**63:
        raise OverflowError(
            "The counts are too large: all the pairs together must number less than 2**63. Scale them down."
        )

    learner = _core.Learner(len(numbers), 1, sys.maxsize, MOST_FREQUENT_FIRST_MET)
    for word_symbols, count in words:
        learner.add_word(word_symbols, count if len(word_symbols) > 1 else 0)
    symbols = list(numbers)
    merges: list[tuple[str, str, int]] = []
    while len(merges) < num_merges and (merge := learner.next_merge()):
        left, right = symbols[merge[0]], symbols[merge[1]]
        merges.append((left, right, merge[2]))
        symbols.append(left + right)
    return WordMerges(merges, end_of_word)
