"""The state in an Encoding's pickle. It holds the whole vocabulary, so it loads anywhere."""

from __future__ import annotations

import hashlib
from typing import Any

from fastbpe import lazy
from fastbpe.spec import PackedTokens, Spec

VERSION = 1


def to_state(spec: Spec) -> dict[str, Any]:
    with lazy.importing:
        import json
    # Few, fresh objects: pickle writes an object that it has met before differently.
    tokens = spec.tokens.packed()
    header = {
        "name": spec.name,
        "pattern": spec.pattern,
        "special_tokens": spec.special_tokens,
        "token_count": len(tokens.ids) // 4,
    }
    data = b"".join((json.dumps(header, default=str).encode(), b"\n", tokens.ids, tokens.lengths, tokens.text))
    return {"fastbpe_format": VERSION, "data": data, "sha256": hashlib.sha256(data).hexdigest()}


def from_state(state: dict[str, Any]) -> Spec:
    with lazy.importing:
        import json
    if state["fastbpe_format"] != VERSION:
        raise ValueError(
            f"This Encoding was pickled in format {state['fastbpe_format']!r}, and this release reads format "
            f"{VERSION}. Upgrade fastbpe."
        )
    if hashlib.sha256(state["data"]).hexdigest() != state["sha256"]:
        raise ValueError("This pickled Encoding is damaged: its checksum is wrong. Pickle the Encoding again.")
    line, _, data = state["data"].partition(b"\n")
    header = json.loads(line)
    size = 4 * header["token_count"]
    tokens = PackedTokens(text=data[2 * size :], lengths=data[size : 2 * size], ids=data[:size])
    return Spec(header["name"], header["pattern"], tokens, header["special_tokens"])
