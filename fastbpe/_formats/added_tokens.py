"""Added tokens: reading one from JSON, and giving them ids as `tokenizers` does."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import Any

from fastbpe import _core
from fastbpe._formats.fields import field, unsupported
from fastbpe._spec import AddedToken, Spec, byte_level

IdOf = Callable[[str], "int | None"]  # a token's id in the model's vocabulary, if it is there


def read_added_token(entry: Any, token_id: int) -> AddedToken:
    text, special = field(entry, "content", str), field(entry, "special", bool, False)
    flags = (field(entry, flag, bool, False) for flag in ("single_word", "lstrip", "rstrip"))
    return AddedToken(text, token_id, special, field(entry, "normalized", bool, not special), *flags)


def add_tokens(present: Iterable[AddedToken], entries: Iterable[Any], id_of: IdOf, size: int) -> tuple[AddedToken, ...]:
    """One call of tokenizers' `add_tokens`, on a vocabulary of `size` tokens.

    A token keeps the id that it has, and a new one takes the next id, whatever id its entry states.
    A later entry replaces a token's flags, except that a special token stays special.
    """
    tokens = {token.text: token for token in present}
    next_id = max([size, *(token.id + 1 for token in tokens.values())])
    for entry in entries:
        token = read_added_token(entry, next_id)
        if earlier := tokens.get(token.text):
            tokens[token.text] = token._replace(id=earlier.id, special=token.special or earlier.special)
        elif token.text:
            known = id_of(token.text)
            tokens[token.text] = token if known is None else token._replace(id=known)
            next_id += known is None
    return tuple(tokens.values())


def in_order(tokens: Iterable[AddedToken], texts: Iterable[str]) -> tuple[AddedToken, ...]:
    """Those whose text is in `texts` come first, in that order."""
    by_text = {token.text: token for token in tokens}
    return tuple(({text: by_text[text] for text in texts if text in by_text} | by_text).values())


def check_ids_are_free(tokens: Iterable[AddedToken], vocab: dict[str, int]) -> None:
    """Where a vocabulary's ids have gaps, the next id may belong to another token."""
    new = {token.id: token.text for token in tokens if token.text not in vocab}
    for taken in sorted(new.keys() & vocab.values()):
        unsupported(f"the added token {new[taken]!r:.60}, which gets the id {taken} that another token has,")


def tokens_of(spec: Spec) -> list[AddedToken]:
    return [*(AddedToken(text, token, True) for text, token in spec.special_tokens.items()), *spec.added_tokens]


def with_tokens(spec: Spec, tokens: Iterable[AddedToken]) -> Spec:
    """The reverse of `tokens_of`. Plain special tokens stay in tiktoken's form wherever the Spec used that form."""
    specials: dict[str, int] = {}
    added = []
    for token in tokens:
        is_plain = token == AddedToken(token.text, token.id, True)
        if is_plain and (token.text in spec.special_tokens or not spec.added_tokens):
            specials[token.text] = token.id
        else:
            added.append(token)
    return spec._replace(special_tokens=specials, added_tokens=tuple(added))


def finder_in(vocabulary: _core.Vocabulary) -> IdOf:
    """transformers writes a rank file's tokens as GPT-2's are written."""

    def id_of(text: str) -> int | None:
        try:
            return vocabulary.find(byte_level.to_bytes(text))
        except KeyError:
            return None

    return id_of
