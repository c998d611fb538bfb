"""Adding special tokens to a tokenizer, leaving its ids as they are."""

from __future__ import annotations

import operator
from collections.abc import Callable, Iterable, Mapping

from fastbpe._spec import AddedToken, Spec


def with_special_tokens(
    spec: Spec, tokens: Iterable[str] | Mapping[str, int], n_vocab: int, has_id: Callable[[int], bool]
) -> Spec:
    if isinstance(tokens, (str, bytes)):
        raise TypeError("Expected a list of special tokens, not one token. Put it in a list: [token].")
    present = spec.special_tokens()
    plain = {token.text for token in spec.added_tokens if not token.special}
    new: dict[str, int] = {}
    # A set has no order that another process would share.
    for text in sorted(tokens) if isinstance(tokens, (set, frozenset)) else tokens:
        if not isinstance(text, str):
            raise TypeError(f"A special token must be str, not {type(text).__name__}.")
        if text in plain:
            raise ValueError(f"{text!r} is already an added token that is not special. Choose other text.")
        if not isinstance(tokens, Mapping):
            if text not in present:
                new.setdefault(text, n_vocab + len(new))
        elif present.get(text) != (token := operator.index(tokens[text])):
            if text in present:
                raise ValueError(f"{text!r} already has the id {present[text]}, so it cannot have {token}.")
            if has_id(token):
                raise ValueError(
                    f"The id {token} is taken, so {text!r} cannot have it. Ids from {n_vocab} up are free."
                )
            new[text] = token
    if len(set(new.values())) < len(new):
        raise ValueError("Two of the new special tokens have the same id. Give each a different id.")
    return spec.with_added_tokens([*spec.added_tokens, *(AddedToken(text, token, True) for text, token in new.items())])
