"""Added tokens: reading one from JSON, and giving them ids as `tokenizers` does."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from fastbpe import _core
from fastbpe._formats.common.fields import field, unsupported
from fastbpe._spec import AddedToken, byte_level

IdOf = Callable[[str], "int | None"]  # a token's id in the model's vocabulary, if it is there


def from_json(entry: Any) -> AddedToken:
    """Reads a token's text and flags. It gets its id from `add`."""
    special = field(entry, "special", bool, False)
    flags = {name: field(entry, name, bool, False) for name in ("single_word", "lstrip", "rstrip")}
    return AddedToken(field(entry, "content", str), 0, special, field(entry, "normalized", bool, not special), **flags)


def special(texts: Iterable[str]) -> list[AddedToken]:
    """Returns special tokens with no other flag, for `add`."""
    return [AddedToken(text, 0, special=True) for text in texts]


def add(present: Iterable[AddedToken], new: Iterable[AddedToken], id_of: IdOf, size: int) -> tuple[AddedToken, ...]:
    """Does what one call of tokenizers' `add_tokens` does, on a vocabulary of `size` tokens.

    A token keeps the id that it has, and a new one takes the next id, whatever id it states.
    A later one replaces a token's flags, except that a special token stays special.
    """
    tokens = {token.text: token for token in present}
    next_id = max([size, *(token.id + 1 for token in tokens.values())])
    for token in new:
        if earlier := tokens.get(token.text):
            tokens[token.text] = token._replace(id=earlier.id, special=token.special or earlier.special)
        elif (known := id_of(token.text)) is not None and token.text:
            tokens[token.text] = token._replace(id=known)
        elif token.text:
            tokens[token.text] = token._replace(id=next_id)
            next_id += 1
    return tuple(tokens.values())


def in_order(tokens: Iterable[AddedToken], texts: Iterable[str]) -> tuple[AddedToken, ...]:
    """Returns the tokens with those whose text is in `texts` first, in that order."""
    by_text = {token.text: token for token in tokens}
    return tuple(({text: by_text[text] for text in texts if text in by_text} | by_text).values())


def check_ids_are_free(tokens: Iterable[AddedToken], vocab: dict[str, int]) -> None:
    """Where a vocabulary's ids have gaps, the next id may belong to another token."""
    new = {token.id: token.text for token in tokens if token.text not in vocab}
    for taken in sorted(new.keys() & vocab.values()):
        unsupported(f"the added token {new[taken]!r:.60}, which gets the id {taken} that another token has,")


def finder_in(vocabulary: _core.Vocabulary) -> IdOf:
    """transformers writes a rank file's tokens as GPT-2's are written."""

    def id_of(text: str) -> int | None:
        try:
            return vocabulary.find(byte_level.to_bytes(text))
        except KeyError:
            return None

    return id_of
