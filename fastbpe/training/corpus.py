"""A corpus as the trainers take it: the distinct pieces that a pipeline makes of it, with their counts."""

from __future__ import annotations

import re
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from fastbpe import _core
from fastbpe._compile import assembly
from fastbpe._spec import Pattern, Spec
from fastbpe._spec.models import Bpe, PackedTokens
from fastbpe._spec.steps import SPACE_MARK, Split
from fastbpe._util.arrays import as_array
from fastbpe.core import Encoding, engine_of
from fastbpe.training.counting import Files, count_pieces
from fastbpe.training.settings import Settings
from fastbpe.training.spelling import Spelling

if TYPE_CHECKING:
    from fastbpe._encoding.hints import Allowed


class Usage(NamedTuple):
    """How a trained tokenizer does on its training text."""

    bytes_per_token: float
    unused_tokens: int  # among those that were learned


class Corpus(NamedTuple):
    pieces: _core.Pieces
    text_bytes: int
    added_tokens: int  # their occurrences
    unmatched_bytes: int

    def usage(self, encoding: Encoding, learned_ids: range) -> Usage:
        counts = as_array(self.pieces.id_counts(engine_of(encoding), encoding.n_vocab), "int64")
        tokens = max(int(counts.sum()) + self.added_tokens, 1)
        return Usage(self.text_bytes / tokens, int((counts[learned_ids.start : learned_ids.stop] == 0).sum()))


def pattern_for_counting(spec: Spec) -> Pattern:
    """A model with no pattern takes a whole text as one piece, but is trained on words, as by sentencepiece.

    Digits stay apart unless the model's own vocabulary joins them.
    """
    spelling = Spelling.of(spec)
    if spec.pattern or spelling.prefix or spelling.suffix:
        return spec.pattern
    space = f"[ {SPACE_MARK}]"
    joins_digits = any(re.fullmatch(rb"[0-9]{2}", form) for form in spec.model.tokens.packed().by_id().values())
    digits = rf"{space}?\p{{N}}+" if joins_digits else r"\p{N}"
    words = rf"{space}?[\p{{L}}\p{{M}}]+|{digits}|{space}?[^\s{SPACE_MARK}\p{{L}}\p{{M}}\p{{N}}]+"
    return (Split(rf"{words}|{space}+(?![^ {SPACE_MARK}])|{space}|[^\S ]+"),)


def engine_for_counting(spec: Spec, pattern: Pattern) -> _core.Engine:
    """It has the Spec's steps up to the model, which counting never runs."""
    any_model = Bpe(PackedTokens.from_ranks({bytes([byte]): byte for byte in range(256)}))
    return assembly.build_engine(Spec(spec.name, pattern, any_model, spec.added_tokens, spec.normalization))


def read(engine: _core.Engine, texts: Iterable[str | bytes] | Files, allowed: Allowed, settings: Settings) -> Corpus:
    counts = count_pieces(engine, texts, settings.threads, settings.shows_progress, allowed)
    if not len(counts):
        raise ValueError("There is no text to train on: the documents are empty, or the pattern matches none of them.")
    return Corpus(_core.Pieces(counts), counts.text_bytes, counts.added, counts.unmatched)
