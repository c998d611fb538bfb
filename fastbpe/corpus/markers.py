"""The ids that go before and after each document."""

from __future__ import annotations

import operator

from fastbpe.core import Encoding, engine_of


def _marker(encoding: Encoding, name: str, token: int | str | None) -> int | None:
    """The id that `bos` or `eos` asks for: None or "none", an id, a token's text, "eot", or "model" for its own."""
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
        raise ValueError(f"{encoding.name} has no {wanted}. Give --{name} one of its ids or tokens, or none.")
    return found


def choose_markers(
    encoding: Encoding, format: str, bos: int | str | None, eos: int | str | None
) -> tuple[int | None, int | None]:
    """Returns the ids of the BOS and the EOS that a job writes."""
    usual_bos, usual_eos = ("eot", None) if format == "llmc" else (None, "eot")
    return (
        _marker(encoding, "bos", usual_bos if bos == "default" else bos),
        _marker(encoding, "eos", usual_eos if eos == "default" else eos),
    )
