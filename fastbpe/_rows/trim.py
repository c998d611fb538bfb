"""The spaces at the ends of tokens, which the byte-level post-processors take off their offsets."""

from __future__ import annotations

import array
from collections.abc import Iterable, Mapping

from fastbpe._spec import AddedToken

# Unicode's white space, and the byte-level form of a space.
_SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and not "\x1c" <= c <= "\x1f") + "\u0120"
_IN_THE_TEXT = 0xFFFF  # as in columns.pxi
_MAX_IDS = 1 << 26


def spaces_around(string_form: str) -> tuple[int, int]:
    length = len(string_form)
    return length - len(string_form.lstrip(_SPACES)), length - len(string_form.rstrip(_SPACES))


def space_table(string_forms: Mapping[int, str], added: Iterable[AddedToken]) -> bytes:
    """Returns two uint16 for each id: the spaces at the start of its token, and at the end."""
    size = max(string_forms) + 1
    if size > _MAX_IDS:
        raise ValueError(f"Trimmed offsets need ids below {_MAX_IDS:,}. Use encode_with_offsets for this model.")
    table = array.array("H", bytes(4 * size))
    for token_id, form in string_forms.items():
        table[2 * token_id], table[2 * token_id + 1] = spaces_around(form)
    for token in added:
        if token.lstrip or token.rstrip:
            table[2 * token.id] = _IN_THE_TEXT
    return table.tobytes()
