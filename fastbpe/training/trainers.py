"""Training a new tokenizer: checking the arguments, reading the corpus, and running the trainer for its model."""

from __future__ import annotations

import os
import warnings
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, Literal

from fastbpe import _core
from fastbpe._loading.lookup import EncodingOrName, as_encoding
from fastbpe._spec import Spec
from fastbpe._spec.models import NO_TOKENS, Bpe
from fastbpe._util import lazy
from fastbpe._util.arguments import positive
from fastbpe.core import Encoding, from_spec, spec_of
from fastbpe.training import corpus, likeness, merging, pipelines
from fastbpe.training.assembling import Learned, assembled
from fastbpe.training.counting import Files
from fastbpe.training.settings import Settings
from fastbpe.training.spelling import Spelling

if TYPE_CHECKING:
    from fastbpe._documents import options as read_options
    from fastbpe._documents import sources as input_files
    from fastbpe._documents.sources import Path
    from fastbpe._encoding.hints import Allowed
    from fastbpe.training import unigram
else:
    read_options = lazy.Module("fastbpe._documents.options")
    input_files = lazy.Module("fastbpe._documents.sources")
    unigram = lazy.Module("fastbpe.training.unigram")


class Training:
    """Making one checks all that can be checked before the text is read. The arguments are those of `train`."""

    def __init__(
        self,
        vocab_size: int,
        settings: Settings,
        *,
        model: str | None,
        like: EncodingOrName | None,
        pattern: str | None,
        normalizer: str | Iterable[str] | None,
        special_tokens: Iterable[str],
        roles: Mapping[str, str | None],
        name: str,
        needs_eos: bool = False,
    ) -> None:
        given = {role: text for role, text in roles.items() if text is not None}
        if like is None:
            spec = pipelines.with_specials(pipelines.default(model or "bpe", pattern, normalizer), special_tokens)
            spec = pipelines.with_default_roles(spec, given, needs_eos)
            self._leading = 0
            counted_pattern = spec.pattern
        else:
            original = spec_of(as_encoding(like))
            _check_like(original, model, pattern, normalizer)
            spec, self._leading = likeness.pipeline_of(original)
            spec = pipelines.with_roles(pipelines.with_specials(spec, special_tokens), given)
            if "bos" in given:
                spec = pipelines.starting_with_bos(spec)
            counted_pattern = corpus.pattern_for_counting(original._replace(pattern=spec.pattern))
        self._pipeline = spec._replace(name=name)
        self._spelling = Spelling.of(spec)
        self._settings = settings
        self._has_own_pattern = pattern is not None
        self._allowed: Allowed = frozenset() if like is None else "all"
        # In a rank file, a special token may also be learned.
        is_ranks = spec.model == Bpe(NO_TOKENS)
        self._reserved = self._spelling.forms_of_added(() if is_ranks else (one.text for one in spec.added_tokens))
        self._size = self._tokens_to_learn(vocab_size)
        self._engine = corpus.engine_for_counting(spec, counted_pattern)
        self._check_added_tokens()

    def _alphabet(self) -> list[bytes]:
        return list(map(self._spelling.form_of_unit, self._spelling.required_units()))

    def _tokens_to_learn(self, vocab_size: int) -> int:
        added = len(self._pipeline.added_tokens)
        fallback = 256 * self._spelling.has_fallback
        alphabet = fallback + max(len(self._alphabet()), 1)
        if positive("vocab_size", vocab_size) < alphabet + added:
            also = f", and the special tokens need {added}" if added else ""
            raise ValueError(
                f"The vocabulary size must be at least {alphabet + added}, not {vocab_size}: the alphabet needs "
                f"{alphabet} ids{also}."
            )
        if vocab_size > _core.TOKENS_LIMIT:
            raise ValueError(f"The vocabulary size may be at most {_core.TOKENS_LIMIT:,}, not {vocab_size:,}.")
        return int(vocab_size) - added - fallback

    def _check_added_tokens(self) -> None:
        alphabet = set(self._alphabet())
        for token in self._pipeline.added_tokens:
            if not self._spelling.is_plain and token.text.encode() in alphabet:
                raise ValueError(
                    f"The token {token.text!r} is in the alphabet already. Write it as '<|{token.text}|>'."
                )

    def untrained(self) -> Encoding:
        """Returns the tokenizer with its alphabet alone. What cannot be saved of that cannot be of the result."""
        alphabet = self._alphabet() or [b"a"]
        return from_spec(self._assembled(Learned(alphabet, scores=[-1.0] * len(alphabet))))

    def _assembled(self, learned: Learned) -> Spec:
        return assembled(self._pipeline, self._leading, learned)

    def read(self, texts: Iterable[str | bytes] | Files) -> corpus.Corpus:
        counted = corpus.read(self._engine, texts, self._allowed, self._settings)
        if counted.unmatched_bytes and self._has_own_pattern:
            warnings.warn(
                f"The pattern did not match {counted.unmatched_bytes:,} bytes of the text, and the tokenizer will drop "
                "such text. To keep it, end the pattern with |[\\s\\S]",
                stacklevel=3,
            )
        return counted

    def learn(self, counted: corpus.Corpus) -> tuple[Encoding, range]:
        """Returns the tokenizer, and the ids that it has learned."""
        kind = pipelines.kind_of(self._pipeline.model)
        arguments = counted.pieces, self._size, self._spelling, self._reserved, self._settings
        if kind == "unigram":
            learned = unigram.learn(*arguments)
        else:
            learned = merging.learn(merging.MOST_FREQUENT if kind == "bpe" else merging.MOST_LIKELY, *arguments)
        encoding = from_spec(self._assembled(learned))
        if missing := self._size - len(learned.forms):
            merges = len(learned.merges)
            cause = f"pairs after {merges:,} of {merges + missing:,} merges"
            warnings.warn(
                f"The text ran out of {'repeated substrings' if kind == 'unigram' else cause}, so the vocabulary has "
                f"{encoding.n_vocab:,} tokens. {self._settings.remedy()}",
                stacklevel=3,
            )
        first_id = self._leading + 256 * self._spelling.has_fallback
        return encoding, range(first_id, first_id + len(learned.forms))


def _check_like(original: Spec, model: str | None, pattern: object, normalizer: object) -> None:
    kind = pipelines.kind_of(original.model)
    if model not in (None, kind):
        raise ValueError(f"`like` gives the model of {original.name}, which is {kind}. Leave `model` out.")
    for name, value in (("pattern", pattern), ("normalizer", normalizer)):
        if value is not None:
            raise ValueError(f"`like` gives the {name} of {original.name}. Leave `{name}` out.")


def train(
    texts: Iterable[str | bytes] | Files,
    vocab_size: int,
    *,
    model: Literal["bpe", "wordpiece", "unigram"] | None = None,
    like: EncodingOrName | None = None,
    pattern: str | None = None,
    normalizer: str | Iterable[str] | None = None,
    special_tokens: Iterable[str] = (),
    bos_token: str | None = None,
    eos_token: str | None = None,
    pad_token: str | None = None,
    unk_token: str | None = None,
    min_count: int = 1,
    max_token_bytes: int | None = None,
    name: str = "trained",
    num_threads: int | None = None,
    progress: bool = False,
) -> Encoding:
    """Learns a vocabulary, and returns its Encoding. The texts are read once and not kept.

    Args:
        vocab_size: The number of tokens, including the alphabet and the special tokens.
        model: "bpe", which is the default, "wordpiece" or "unigram". Each works on bytes, and loses no text.
        like: An Encoding, or the name of one. The result has all of it but its vocabulary.
        pattern: The split pattern, as a regex or the name of a built-in pattern. For BPE, the default is "o200k_base".
        normalizer: "NFC", "NFKC", "lowercase", or a list of those.
        special_tokens: These get the last ids, in order.
        bos_token, eos_token, pad_token, unk_token: The special tokens for these roles, which are added if they are new.
        min_count: A pair or a substring that occurs fewer times does not become a token.
        max_token_bytes: The length limit of a token that is longer than a character.

    If the text gives too few tokens, it warns and returns a smaller vocabulary.

    Raises:
        ValueError: There is no text, or `vocab_size` cannot hold the alphabet.

    Example:
        >>> fastbpe.train(["low lower lowest"], 258).encode("low")
        [257]
        >>> trained = fastbpe.train(["low lower lowest"], 259, model="unigram")
        >>> trained.decode_tokens_bytes(trained.encode(" lower"))
        [b' lowe', b'r']
    """
    if isinstance(texts, (str, os.PathLike)):
        raise TypeError("Expected a list of texts. Put it in a list, or for a file, use training.train_from_files.")
    training = Training(
        vocab_size,
        Settings.of(min_count, max_token_bytes, num_threads, progress),
        model=model,
        like=like,
        pattern=pattern,
        normalizer=normalizer,
        special_tokens=special_tokens,
        roles={"bos": bos_token, "eos": eos_token, "pad": pad_token, "unk": unk_token},
        name=name,
    )
    return training.learn(training.read(texts))[0]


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
