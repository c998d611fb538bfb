"""The trainer for byte-level BPE. It takes the counts that counting.py makes."""

from __future__ import annotations

import warnings
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

from fastbpe import _core
from fastbpe._encoding.inputs import thread_count
from fastbpe._spec import Spec, patterns, reserved_tokens
from fastbpe._spec.models import Bpe, PackedTokens
from fastbpe._util import cpus, lazy
from fastbpe._util.arguments import positive
from fastbpe._util.progress import Progress
from fastbpe.core import Encoding, engine_of, from_spec, spec_of
from fastbpe.training.counting import Files, count_pieces

if TYPE_CHECKING:
    from fastbpe._documents import options as read_options
    from fastbpe._documents import sources as input_files
    from fastbpe._documents.sources import Path
else:
    read_options = lazy.Module("fastbpe._documents.options")
    input_files = lazy.Module("fastbpe._documents.sources")

_BYTES = [bytes([byte]) for byte in range(256)]


def _encoding(name: str, pattern: str, tokens: list[bytes], special_tokens: list[str]) -> Encoding:
    ranks = PackedTokens.from_ranks({token: rank for rank, token in enumerate(tokens)})
    specials = {text: token for token, text in enumerate(special_tokens, len(tokens))}
    return from_spec(Spec(name, patterns.resolve(pattern), Bpe(ranks), reserved_tokens(specials)))


def untrained(pattern: str, special_tokens: Iterable[str]) -> Encoding:
    """Returns an Encoding of the bytes alone. Making it checks these arguments before any text is read."""
    if isinstance(special_tokens, (set, frozenset)) or hasattr(special_tokens, "keys"):
        raise TypeError(
            "special_tokens must be a list, whose order gives the ids. For other ids, use with_special_tokens."
        )
    return _encoding("untrained", pattern, _BYTES, []).with_special_tokens(special_tokens)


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
    specials = list(spec_of(start).special_tokens())
    merges = _merges_wanted(vocab_size, len(specials))
    longest = _core.TOKEN_BYTES_LIMIT if max_token_bytes is None else positive("max_token_bytes", max_token_bytes)
    learner = _core.Learner(
        256, min(positive("min_count", min_count), 2**63 - 1), min(longest, _core.TOKEN_BYTES_LIMIT), False
    )
    threads = thread_count(num_threads) or cpus.default_threads()
    counts = count_pieces(engine_of(start), texts, threads, progress)
    if not len(counts):
        raise ValueError("There is no text to train on: the documents are empty, or the pattern matches none of them.")
    learner.take_pieces(counts)
    tokens = _learn(learner, merges, progress)
    del learner  # its memory goes before the tables are built
    learned = len(tokens) - 256
    if learned < merges:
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
