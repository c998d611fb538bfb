"""Encoding text whose end may be unfinished, with the results that tiktoken defines."""

from __future__ import annotations

import bisect
from collections.abc import Callable, Iterator

from fastbpe._core import Engine


def encode_piece(engine: Engine, piece: bytes) -> list[int]:
    token = engine.vocabulary.find(piece)
    return [token] if token is not None and engine.vocabulary.whole_pieces else engine.vocabulary.merge(piece)


def require_plain(engine: Engine, name: str, call: str) -> None:
    """tiktoken defines these results only for what it can load."""
    if engine.vocabulary.listed or engine.prepares_text:
        raise ValueError(f"{call} is defined only for tiktoken's kind of encoding, which {name} is not.")


def split_off_unstable(engine: Engine, tokens: list[int], last_segment: str) -> tuple[list[int], bytes]:
    """Returns the tokens that more text cannot change, and the bytes of the rest.

    The rest is the last piece. If that starts with a blank token, the blank tokens before it go too.
    """
    pieces = engine.pieces(last_segment)
    if not pieces:
        return tokens, b""

    def is_blank(token: int) -> bool:
        text = engine.token_bytes(token)
        return not text.strip(b" \n\t") and engine.vocabulary.find(text) == token

    stable = len(tokens) - len(encode_piece(engine, pieces[-1]))
    if is_blank(tokens[stable]):
        while stable and is_blank(tokens[stable - 1]):
            stable -= 1
    return tokens[:stable], b"".join(map(engine.token_bytes, tokens[stable:]))


def _starting_with(sorted_tokens: list[bytes], prefix: bytes) -> Iterator[bytes]:
    index = bisect.bisect_left(sorted_tokens, prefix)
    while index < len(sorted_tokens) and sorted_tokens[index].startswith(prefix):
        yield sorted_tokens[index]
        index += 1


def _covering(engine: Engine, encode: Callable[[str], list[int]], data: bytes, size: int) -> tuple[int, ...]:
    """Returns the fewest leading tokens of `data` that hold its first `size` bytes."""
    try:
        tokens = encode(data.decode())
    except UnicodeDecodeError:
        tokens = engine.vocabulary.merge(data)
    for count, token in enumerate(tokens, 1):
        size -= len(engine.token_bytes(token))
        if size <= 0:
            return tuple(tokens[:count])
    return tuple(tokens)


def completions(
    engine: Engine, encode: Callable[[str], list[int]], tokens: list[bytes], rest: bytes
) -> list[list[int]]:
    """Returns the token sequences that `rest` can turn into as text is added. `tokens` is the vocabulary, sorted."""
    vocabulary = engine.vocabulary
    found = {tuple(encode_piece(engine, token)) for token in _starting_with(tokens, rest)}
    # A token may start inside the rest and run past its end.
    for start in range(max(1, len(rest) - vocabulary.longest_token), len(rest)):
        for token in _starting_with(tokens, rest[start:]):
            found.add(_covering(engine, encode, rest[:start] + token, len(rest)))
    # The last white-space character is split off when a word follows.
    last = rest.decode(errors="replace")[-1]
    size = len(last.encode())
    if last.isspace() and last not in "\x1c\x1d\x1e\x1f" and size < len(rest):
        found.add((*vocabulary.merge(rest[:-size]), *vocabulary.merge(rest[-size:])))
    return [list(sequence) for sequence in sorted(found)]
