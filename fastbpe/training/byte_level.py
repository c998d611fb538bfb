"""Training a byte-level vocabulary."""

from __future__ import annotations

import warnings
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from fastbpe import _core
from fastbpe._encoding.inputs import one_by_one, thread_count
from fastbpe._spec import PackedTokens, Spec, patterns
from fastbpe._util import cpus, lazy
from fastbpe._util.arguments import positive
from fastbpe._util.progress import Progress
from fastbpe.core import Encoding, engine_of, from_spec, spec_of
from fastbpe.training.counting import count_pieces

if TYPE_CHECKING:
    from fastbpe._documents import documents as input_documents
    from fastbpe._documents import options as read_options
    from fastbpe._documents import sources as input_files
    from fastbpe._documents.options import InputFile, ReadOptions
    from fastbpe._documents.sources import Path
else:
    read_options = lazy.Module("fastbpe._documents.options")
    input_files = lazy.Module("fastbpe._documents.sources")
    input_documents = lazy.Module("fastbpe._documents.documents")

_BYTES = [bytes([byte]) for byte in range(256)]


def _encoding(name: str, pattern: str, tokens: list[bytes], special_tokens: list[str]) -> Encoding:
    ranks = PackedTokens.from_ranks({token: rank for rank, token in enumerate(tokens)})
    specials = {text: token for token, text in enumerate(special_tokens, len(tokens))}
    return from_spec(Spec(name, patterns.resolve(pattern), ranks, specials))


def untrained(pattern: str, special_tokens: Iterable[str]) -> Encoding:
    """The bytes alone. Making it finds what is wrong with these arguments before any text is read."""
    if isinstance(special_tokens, (set, frozenset)) or hasattr(special_tokens, "keys"):
        raise TypeError(
            "special_tokens must be a list, whose order gives the ids. For other ids, use with_special_tokens."
        )
    return _encoding("untrained", pattern, _BYTES, []).with_special_tokens(special_tokens)


class Files:
    """Documents for `train` that know their size, and whose long texts come in parts."""

    def __init__(self, sources: list[InputFile], reading: ReadOptions) -> None:
        self._sources, self._reading = sources, reading
        sizes = [source.size for source in sources if source.size is not None]
        self.size = sum(sizes) if len(sizes) == len(sources) else None

    def read(self, engine: _core.Engine, progress: Progress) -> Iterator[str]:

        def divide(data: bytes, start: int, stop: int) -> int:
            return engine.next_division(data, start, stop, frozenset())

        for source in self._sources:
            for texts, block in input_documents.read_batches(source, self._reading, divide):
                yield from texts.decoded()
                progress.advance(block.consumed)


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
        also = f", and the special tokens need {specials}" if specials else ""
        raise ValueError(
            f"The vocabulary size must be at least {256 + specials}, not {vocab_size}: the bytes need 256 ids{also}."
        )
    if vocab_size > _core.TOKENS_LIMIT:
        raise ValueError(f"The vocabulary size may be at most {_core.TOKENS_LIMIT:,}, not {vocab_size:,}.")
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
    """Learns a byte-level BPE vocabulary, and returns its Encoding. The texts are read once and not kept.

    Args:
        vocab_size: The number of tokens, including the 256 bytes and the special tokens.
        pattern: The split pattern, as a regex or the name of a built-in pattern.
        special_tokens: These get the last ids, in order.
        min_count: A pair that occurs fewer times is not merged.
        max_token_bytes: The length limit of a token.

    If no more pairs can be merged, it warns and returns a smaller vocabulary.

    Raises:
        ValueError: There is no text, or `vocab_size` is too small.

    Example:
        >>> fastbpe.train(["low lower lowest"], 258).encode("low")
        [257]
    """
    start = untrained(pattern, special_tokens)
    specials = list(spec_of(start).special_tokens)
    merges = _merges_wanted(vocab_size, len(specials))
    longest = _core.TOKEN_BYTES_LIMIT if max_token_bytes is None else positive("max_token_bytes", max_token_bytes)
    learner = _core.Learner(
        256, min(positive("min_count", min_count), 2**63 - 1), min(longest, _core.TOKEN_BYTES_LIMIT), False
    )
    counts = _count(engine_of(start), texts, thread_count(num_threads) or cpus.default_threads(), progress)
    if not len(counts):
        raise ValueError("There is no text to train on: the documents are empty, or the pattern matches none of them.")
    learner.take_pieces(counts)
    tokens = _learn(learner, merges, progress)
    del learner  # its memory goes before the tables are built
    if (learned := len(tokens) - 256) < merges:
        remedies = ", lower the minimum count" if min_count > 1 else ""
        if max_token_bytes:
            remedies += ", allow longer tokens"
        warnings.warn(
            f"The text ran out of pairs after {learned:,} of {merges:,} merges, so the vocabulary has "
            f"{len(tokens) + len(specials):,} tokens. Give more text{remedies}, or ask for fewer.",
            stacklevel=2,
        )
    return _encoding(name, pattern, tokens, specials)


def train_from_files(inputs: Path | Iterable[Path], vocab_size: int, **options: Any) -> Encoding:
    """Like `train`, for files, folders and globs. It takes the options of `train` and of `corpus.read_documents`.

    Example:
        >>> _ = Path("in.txt").write_text("low lower lowest")
        >>> fastbpe.training.train_from_files("in.txt", 258).n_vocab
        258
    """

    reading = read_options.ReadOptions.of(
        **{name: options.pop(name) for name in read_options.ReadOptions.__dataclass_fields__ if name in options}
    )
    sources = input_files.find_sources(inputs, reading, exclude=options.pop("exclude", ()))
    return train(Files(sources, reading), vocab_size, **options)
