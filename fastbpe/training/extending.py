"""Extending a BPE model: its merges go on, on new text, and every old id stays as it is."""

from __future__ import annotations

import struct
import warnings
from collections.abc import Iterable

from fastbpe import _core
from fastbpe._compile import assembly
from fastbpe._formats.saving import with_listed_merges
from fastbpe._loading.lookup import EncodingOrName, as_encoding
from fastbpe._spec import Spec
from fastbpe._spec.byte_level import FALLBACK_BYTES
from fastbpe._spec.models import ORDINARY, Bpe, SymbolBpe
from fastbpe._util.arguments import positive
from fastbpe.core import Encoding, engine_of, from_spec, spec_of
from fastbpe.training import corpus, merging
from fastbpe.training.assembling import Learned, with_learned
from fastbpe.training.counting import Files
from fastbpe.training.settings import Settings
from fastbpe.training.spelling import Spelling


def _mergeable_forms(spec: Spec) -> dict[int, bytes]:
    """Leaves out the unknown token, the bytes to fall back to, and what only decoding knows."""
    model = spec.model
    tokens = model.tokens.packed()
    forms = tokens.by_id()
    if isinstance(model, SymbolBpe):
        others = {model.unknown, *model.unused, *(token.id for token in spec.added_tokens if token.special)}
        fallback = set(map(str.encode, FALLBACK_BYTES)) if model.byte_fallback else set()
        return {token: form for token, form in forms.items() if token not in others and form not in fallback}
    assert tokens.merge_list is not None
    uses = zip(forms.items(), tokens.merge_list.uses, strict=True)
    return {token: form for (token, form), use in uses if use == ORDINARY}


class Extension:
    """Making one checks all that can be checked before the text is read."""

    def __init__(self, encoding: Encoding, count: int, settings: Settings, name: str | None) -> None:
        self._old = encoding
        try:
            # Among ranks, any two halves of a token merge, so a new token could change what the old ones become.
            listed = with_listed_merges(spec_of(encoding), engine_of(encoding).vocabulary)
        except ValueError as error:
            raise ValueError(f"Cannot extend {encoding.name}: {error}. Give every byte a rank first.") from None
        self._listed = listed._replace(name=encoding.name if name is None else name)
        if not isinstance(self._listed.model, (Bpe, SymbolBpe)):
            raise ValueError(
                f"Only BPE can be extended, and {encoding.name} is {type(self._listed.model).__name__}. To train a new "
                "vocabulary for it, use `like`."
            )
        self._count = positive("count", count)
        if encoding.n_vocab + self._count > _core.TOKENS_LIMIT:
            raise ValueError(f"The result would have ids over {_core.TOKENS_LIMIT:,}, which is the limit. Add fewer.")
        self._settings = settings
        self._spelling = Spelling.of(self._listed)
        self._engine = corpus.engine_for_counting(self._listed, corpus.pattern_for_counting(self._listed))

    def untrained(self) -> Encoding:
        return self._old

    def read(self, texts: Iterable[str | bytes] | Files) -> corpus.Corpus:
        return corpus.read(self._engine, texts, "all", self._settings)

    def _with(self, learned: Learned) -> Spec:
        return self._listed._replace(model=with_learned(self._listed, self._old.n_vocab, learned))

    def _missing_characters(self, pieces: _core.Pieces, known: set[bytes]) -> list[tuple[int, bytes]]:
        """A character of one byte gains nothing from a token, if it can fall back to that byte."""
        spelling = self._spelling
        counts = {} if spelling.by_byte else pieces.units(*spelling.unit_rules)
        missing = {
            unit: count
            for unit, count in counts.items()
            if spelling.form_of_unit(unit) not in known and len(spelling.text_of_unit(unit)) > spelling.has_fallback
        }
        return merging.by_savings(missing, spelling)

    def learn(self, counted: corpus.Corpus) -> tuple[Encoding, range]:
        """Returns the larger tokenizer, and its new ids."""
        spec, first_id = self._listed, self._old.n_vocab
        mergeable = _mergeable_forms(spec)
        reserved = self._spelling.forms_of_added(token.text for token in spec.added_tokens)
        reserved.update(spec.model.tokens.packed().by_id().values())
        characters = self._missing_characters(counted.pieces, reserved)
        forms = [*(mergeable.get(token, b"") for token in range(first_id)), *(form for _, form in characters)]
        # For now, each missing character has an id, so that the pieces keep it whole.
        engine = assembly.build_engine(self._with(Learned(forms[first_id:]))) if characters else engine_of(self._old)
        learner = _core.Learner(len(forms), self._settings.min_count, _core.TOKEN_BYTES_LIMIT, merging.MOST_FREQUENT)
        learner.add_encoded(counted.pieces, engine, bytes(map(bool, forms)))
        learned = merging.learn_merges(
            learner, forms, characters, self._count, self._spelling, reserved, self._settings
        )
        del learner  # its memory goes before the tables are built
        if len(learned.forms) < self._count:
            warnings.warn(
                f"The text ran out of pairs after {len(learned.forms):,} of {self._count:,} new tokens. "
                f"{self._settings.remedy()}",
                stacklevel=3,
            )
        return from_spec(self._with(learned)), range(first_id, first_id + len(learned.forms))


def extend(
    enc: EncodingOrName,
    texts: Iterable[str | bytes] | Files,
    count: int,
    *,
    min_count: int = 1,
    max_token_bytes: int | None = None,
    name: str | None = None,
    num_threads: int | None = None,
    progress: bool = False,
) -> Encoding:
    """Returns a BPE tokenizer with `count` more tokens, which it learns from the texts.

    Every old id keeps its meaning, and the new ids start at `enc.n_vocab`. The options are those of `train`.

    Raises:
        ValueError: The model is not BPE, or there is no text.

    Example:
        >>> bigger = fastbpe.training.extend(enc, ["tokenizers and tokenizers"], 1)
        >>> enc.encode(" tokenizers"), bigger.encode(" tokenizers")
        ([11241, 11341], [50257])
    """
    extension = Extension(as_encoding(enc), count, Settings.of(min_count, max_token_bytes, num_threads, progress), name)
    return extension.learn(extension.read(texts))[0]


def _old_ids_by_merges(old: Encoding, spec: Spec, model: SymbolBpe) -> dict[int, list[int]]:
    forms = model.tokens.by_id()
    ids = {form.decode(): token for token, form in forms.items()}
    byte_ids = [ids.get(name, model.unknown) for name in FALLBACK_BYTES]
    halves = {merged: (left, right) for left, right, merged, _ in struct.iter_unpack("<4I", model.merges)}
    found: dict[int, list[int]] = {}
    for token in sorted(forms.keys() - {token.id for token in spec.added_tokens}):
        if token >= old.n_vocab and token in halves:
            found[token] = [one for half in halves[token] for one in found.get(half, [half])]
        elif token >= old.n_vocab:  # a character that the old model lacks
            parts = [byte_ids[byte] for byte in forms[token]] if model.byte_fallback else [model.unknown]
            found[token] = [part for part in parts if part is not None]
    return found


def old_ids(enc: Encoding, bigger: Encoding) -> dict[int, list[int]]:
    """Returns the ids in `enc` of each token that `extend` has added, to start that token's embedding from.

    Raises:
        ValueError: `bigger` is not an extension of `enc`.

    Example:
        >>> bigger = fastbpe.training.extend(enc, ["tokenizers and tokenizers"], 1)
        >>> fastbpe.training.old_ids(enc, bigger)
        {50257: [11241, 11341]}
    """
    spec = spec_of(bigger)
    forms = spec.model.tokens.packed().by_id()
    keeps_ids = bigger.n_vocab >= enc.n_vocab and bigger.vocab_bytes(enc.n_vocab) == enc.vocab_bytes()
    if not isinstance(spec.model, (Bpe, SymbolBpe)) or not keeps_ids:
        raise ValueError("The second tokenizer is not an extension of the first. Pass the old tokenizer first.")
    if isinstance(spec.model, SymbolBpe):
        return _old_ids_by_merges(enc, spec, spec.model)
    vocabulary = engine_of(enc).vocabulary
    return {token: vocabulary.merge(form) for token, form in forms.items() if token >= enc.n_vocab}
