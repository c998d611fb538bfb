"""Training a byte-level vocabulary."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from fastbpe import _core
from fastbpe._encoding.inputs import one_by_one, thread_count
from fastbpe._spec import PackedTokens, Spec, patterns
from fastbpe._util import cpus
from fastbpe._util.arguments import positive
from fastbpe._util.progress import Progress
from fastbpe.core import Encoding
from fastbpe.training.counting import count_pieces

if TYPE_CHECKING:
    from fastbpe.corpus.input.options import Reading, Source
    from fastbpe.corpus.input.sources import Path

_BYTES = [bytes([byte]) for byte in range(256)]


def _encoding(name: str, pattern: str, tokens: list[bytes], special_tokens: list[str]) -> Encoding:
    ranks = PackedTokens.from_ranks({token: rank for rank, token in enumerate(tokens)})
    specials = {text: token for token, text in enumerate(special_tokens, len(tokens))}
    return Encoding._from_spec(Spec(name, patterns.resolve(pattern), ranks, specials))


def untrained(pattern: str, special_tokens: Iterable[str]) -> Encoding:
    """The bytes alone. Making it finds what is wrong with these arguments before any text is read."""
    if isinstance(special_tokens, (set, frozenset)) or hasattr(special_tokens, "keys"):
        raise TypeError(
            "special_tokens must be a list, whose order gives the ids. For other ids, use with_special_tokens."
        )
    return _encoding("untrained", pattern, _BYTES, []).with_special_tokens(special_tokens)


class Files:
    """Documents for `train` that know their size, and whose long texts come in parts."""

    def __init__(self, sources: list[Source], reading: Reading) -> None:
        self._sources, self._reading = sources, reading
        sizes = [source.size for source in sources if source.size is not None]
        self.size = sum(sizes) if len(sizes) == len(sources) else None

    def read(self, engine: _core.Engine, progress: Progress) -> Iterator[str]:
        from fastbpe.corpus.input.documents import read_batches

        def divide(data: bytes, start: int, stop: int) -> int:
            return engine.next_division(data, start, stop, frozenset())

        for source in self._sources:
            for texts, consumed in read_batches(source, self._reading, divide if engine.splits_natively else None):
                yield from texts
                progress.advance(consumed)


def _watched(texts: Iterator[str | bytes], progress: Progress) -> Iterator[str | bytes]:
    for text in texts:
        yield text  # the taker checks its type
        progress.advance(len(text))


def _count(engine: _core.Engine, texts: Iterable[str | bytes] | Files, threads: int, shown: bool) -> _core.PieceCounts:
    with Progress("counting", texts.size if isinstance(texts, Files) else None, shown=shown) as progress:
        if isinstance(texts, Files):
            return count_pieces(engine, texts.read(engine, progress), threads)
        documents = one_by_one(texts)
        return count_pieces(engine, _watched(documents, progress) if shown else documents, threads)


def _learn(learner: _core.Learner, merges: int, shown: bool) -> list[bytes]:
    tokens = list(_BYTES)
    with Progress("merging", merges, shown=shown, counts="merges") as progress:
        while len(tokens) - 256 < merges and (merge := learner.next_merge()):
            tokens.append(tokens[merge[0]] + tokens[merge[1]])
            progress.advance(1)
    return tokens


def _merges_wanted(vocab_size: int, specials: int) -> int:
    if positive("vocab_size", vocab_size) < 256 + specials:
        also = f", and the special tokens take {specials}" * bool(specials)
        raise ValueError(
            f"The vocabulary size must be at least {256 + specials}, not {vocab_size}: the bytes take 256 ids{also}."
        )
    if vocab_size > _core.MOST_TOKENS:
        raise ValueError(f"The vocabulary size may be at most {_core.MOST_TOKENS:,}, not {vocab_size:,}.")
    return int(vocab_size) - 256 - specials


def train(
    texts: Iterable[str | bytes] | Files,
    vocab_size: int,
    *,
    pattern: str = "o200k_base",
    special_tokens: Iterable[str] = (),
    min_count: int = 1,
    max_token_bytes: int | None = None,
    name: str = "trained",
    num_threads: int | None = None,
    progress: bool = False,
) -> Encoding:
    """Learns a byte-level BPE from texts, which are read once and not kept.

    `vocab_size` counts the 256 bytes, the merges, and the special tokens, which come last. No pair that
    occurs fewer than `min_count` times is merged. If the pairs run out, it warns and returns a smaller
    vocabulary.
    """
    start = untrained(pattern, special_tokens)
    specials = list(start._special_tokens)
    merges = _merges_wanted(vocab_size, len(specials))
    longest = _core.MOST_TOKEN_BYTES if max_token_bytes is None else positive("max_token_bytes", max_token_bytes)
    learner = _core.Learner(
        256, min(positive("min_count", min_count), 2**63 - 1), min(longest, _core.MOST_TOKEN_BYTES), False
    )
    counts = _count(start._bpe_engine, texts, thread_count(num_threads) or cpus.default_threads(), progress)
    if not len(counts):
        raise ValueError("There is no text to train on: the documents are empty, or the pattern matches none of them.")
    learner.take_pieces(counts)
    tokens = _learn(learner, merges, progress)
    del learner  # its memory goes before the tables are built
    if (learned := len(tokens) - 256) < merges:
        remedies = ", lower the minimum count" * (min_count > 1) + ", allow longer tokens" * bool(max_token_bytes)
        warnings.warn(
            f"The text ran out of pairs after {learned:,} of {merges:,} merges, so the vocabulary has "
            f"{len(tokens) + len(specials):,} tokens. Give more text{remedies}, or ask for fewer.",
            stacklevel=2,
        )
    return _encoding(name, pattern, tokens, specials)


def train_from_files(inputs: Path | Iterable[Path], vocab_size: int, **options: Any) -> Encoding:
    """`train` on files, folders and globs. It takes the options of `train` and of `corpus.read_documents`."""
    from fastbpe.corpus.input.options import Reading
    from fastbpe.corpus.input.sources import find_sources

    reading = Reading(**{name: options.pop(name) for name in Reading.__dataclass_fields__ if name in options})
    return train(Files(find_sources(inputs, reading), reading), vocab_size, **options)
