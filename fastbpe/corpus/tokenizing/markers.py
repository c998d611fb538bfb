"""The ids that go before and after each document."""

from __future__ import annotations

import operator

from fastbpe.core import Encoding, engine_of, spec_of
from fastbpe.corpus.shards.layouts.base import Layout


def _marker(encoding: Encoding, name: str, token: int | str | None) -> int | None:
    """Returns the id that `bos` or `eos` asks for. That is None or "none", an id, a token's text, "eot" or "model"."""
    if token is None or (isinstance(token, str) and token.lower() == "none"):
        return None
    if isinstance(token, str) and token.isascii() and token.isdecimal():
        token = int(token)  # as on the command line
    found: int | None
    try:
        if token == "eot":
            found = encoding.eot_token
        elif token == "model":
            found = getattr(encoding, f"{name}_token_id")
        elif isinstance(token, str):
            found = encoding.encode_single_token(token)
        elif isinstance(token, bool) or not hasattr(token, "__index__"):
            raise TypeError(f"{name} must be an id, a token's text or None, not {token!r}.")
        else:
            found = operator.index(token) if engine_of(encoding).has_id(operator.index(token)) else None
    except KeyError:
        found = None
    if found is None:
        wanted = {"eot": "end-of-text token", "model": name.upper()}.get(str(token), f"token {token!r}")
        raise ValueError(f"{encoding.name} has no {wanted}. Give `{name}` one of its ids or tokens, or `{name}=None`.")
    return found


def _default_bos(encoding: Encoding, layout: Layout) -> int | str | None:
    """Returns the token that the model puts before every text."""
    before = spec_of(encoding).template.before
    if len(before) > 1:
        raise ValueError(
            f"{encoding.name} starts a text with the ids {list(before)}, and a corpus has room for one. Choose it "
            "with `bos`, or give `bos=None`."
        )
    if before:
        return before[0]
    return "eot" if layout.separator_goes_first else None


def _default_eos(encoding: Encoding, layout: Layout) -> int | str | None:
    if layout.separator_goes_first:
        return None
    return "model" if layout.wants_model_eos and encoding.eos_token_id is not None else "eot"


def choose_markers(
    encoding: Encoding, layout: Layout, bos: int | str | None, eos: int | str | None
) -> tuple[int | None, int | None]:
    """Returns the ids of the BOS and the EOS that a job writes."""
    return (
        _marker(encoding, "bos", _default_bos(encoding, layout) if bos == "default" else bos),
        _marker(encoding, "eos", _default_eos(encoding, layout) if eos == "default" else eos),
    )
