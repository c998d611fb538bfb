"""Training a byte-level vocabulary."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from fastbpe import _core, cpus, inputs
from fastbpe.arguments import positive
from fastbpe.core import Encoding
from fastbpe.progress import Progress
from fastbpe.spec import PackedTokens, Spec
from fastbpe.splitting import patterns
from fastbpe.training.counting import count_pieces

if TYPE_CHECKING:
    from fastbpe.corpus.sources import Path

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


class _Trainer:
    def __init__(
        self,
        vocab_size: int,
        *,
        pattern: str = "o200k_base",
        special_tokens: Iterable[str] = (),
        min_count: int = 1,
        max_token_bytes: int | None = None,
        name: str = "trained",
        num_threads: int | None = None,
        progress: bool = False,
    ) -> None:
        start = untrained(pattern, special_tokens)
        self.engine, self.specials = start._bpe_engine, list(start._special_tokens)
        if positive("vocab_size", vocab_size) < start.n_vocab:
            also = f", and the special tokens take {len(self.specials)}" * bool(self.specials)
            raise ValueError(
                f"The vocabulary size must be at least {start.n_vocab}, not {vocab_size}: the bytes take 256 ids{also}."
            )
        if vocab_size > _core.MOST_TOKENS:
            raise ValueError(f"The vocabulary size may be at most {_core.MOST_TOKENS:,}, not {vocab_size:,}.")
        self.merges = int(vocab_size) - start.n_vocab
        self.min_count = min(positive("min_count", min_count), 2**63 - 1)
        self.longest = _core.MOST_TOKEN_BYTES
        if max_token_bytes is not None:
            self.longest = min(positive("max_token_bytes", max_token_bytes), self.longest)
        self.threads = inputs.thread_count(num_threads) or cpus.default_threads()
        self.name, self.pattern, self.shown = name, pattern, progress

    def run(self, texts: Iterable[str | bytes], reading: Progress) -> Encoding:
        with reading:
            counts = count_pieces(self.engine, texts, self.threads)
        if not len(counts):
            raise ValueError(
                "There is no text to train on: the documents are empty, or the pattern matches none of them."
            )
        tokens = self._learn(counts)
        if (learned := len(tokens) - 256) < self.merges:
            limits = ", lower the minimum count" * (self.min_count > 1) + ", allow longer tokens" * (
                self.longest < _core.MOST_TOKEN_BYTES
            )
            warnings.warn(
                f"The text ran out of pairs after {learned:,} of {self.merges:,} merges, so the vocabulary has "
                f"{len(tokens) + len(self.specials):,} tokens. Give more text{limits}, or ask for fewer.",
                stacklevel=3,
            )
        return _encoding(self.name, self.pattern, tokens, self.specials)

    def _learn(self, counts: _core.PieceCounts) -> list[bytes]:
        learner = _core.Learner(256, self.min_count, self.longest, False)
        learner.take_pieces(counts)
        tokens = list(_BYTES)
        with Progress("merging", self.merges, shown=self.shown, counts="merges") as progress:
            while len(tokens) - 256 < self.merges and (merge := learner.next_merge()):
                tokens.append(tokens[merge[0]] + tokens[merge[1]])
                progress.advance(1)
        return tokens


def train(
    texts: Iterable[str | bytes],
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
    trainer = _Trainer(
        vocab_size, pattern=pattern, special_tokens=special_tokens, min_count=min_count,
        max_token_bytes=max_token_bytes, name=name, num_threads=num_threads, progress=progress,
    )  # fmt: skip
    documents, reading = inputs.one_by_one(texts), Progress("counting", None, shown=progress)

    def watched() -> Iterator[str | bytes]:
        for text in documents:
            yield text  # the taker checks its type
            reading.advance(len(text))

    return trainer.run(watched() if progress else documents, reading)


def train_from_files(inputs: Path | Iterable[Path], vocab_size: int, **options: Any) -> Encoding:
    """`train` on files, folders and globs. It takes the options of `train` and of `corpus.read_documents`."""
    from fastbpe.corpus.documents import read_batches
    from fastbpe.corpus.reading import Reading
    from fastbpe.corpus.sources import find_sources

    given = {name: options.pop(name) for name in Reading.__dataclass_fields__ if name in options}
    reading, trainer = Reading(**given), _Trainer(vocab_size, **options)
    sources = find_sources(inputs, reading)
    sizes = [source.size for source in sources if source.size is not None]
    progress = Progress("counting", sum(sizes) if len(sizes) == len(sources) else None, shown=trainer.shown)

    def divide(data: bytes, start: int, stop: int) -> int:
        return trainer.engine.next_division(data, start, stop, frozenset())

    def documents() -> Iterator[str]:
        for source in sources:
            for texts, consumed in read_batches(source, reading, divide if trainer.engine.splits_natively else None):
                yield from texts
                progress.advance(consumed)

    return trainer.run(documents(), progress)
