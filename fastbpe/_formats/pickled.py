"""The state in an Encoding's pickle. It holds the whole vocabulary, so it loads anywhere."""

from __future__ import annotations

import contextlib
import hashlib
import itertools
from collections.abc import Iterator
from typing import Any

from fastbpe._spec import AddedToken, Decoding, MergeList, PackedTokens, Shape, Spec, Split
from fastbpe._util import lazy

VERSION = 1


def to_state(spec: Spec) -> dict[str, Any]:
    with lazy.importing:
        import json
    # Few, fresh objects: pickle writes an object that it has met before differently.
    tokens = spec.tokens.packed()
    listed = tokens.merge_list
    parts = [tokens.text, tokens.lengths, tokens.ids, *((listed.merges, listed.uses) if listed else ())]
    header = {
        "name": spec.name,
        "pattern": spec.pattern if isinstance(spec.pattern, str) else [split._asdict() for split in spec.pattern],
        "special_tokens": spec.special_tokens,
        "added_tokens": [token._asdict() for token in spec.added_tokens],
        "shape": spec.shape._asdict(),
        "decoding": spec.decoding._asdict(),
        "bos_token_id": spec.bos_token_id,
        "eos_token_id": spec.eos_token_id,
        "post_processor": spec.post_processor,
        "merge_list": listed and {"by_character": listed.by_character, "whole_pieces": listed.whole_pieces},
        "sizes": list(map(len, parts)),
    }
    data = b"".join((json.dumps(header, default=str).encode(), b"\n", *parts))
    return {"fastbpe_format": VERSION, "data": data, "sha256": hashlib.sha256(data).hexdigest()}


@contextlib.contextmanager
def naming_damage() -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        raise ValueError(f"This pickled Encoding is damaged ({error!r:.200}). Pickle the Encoding again.") from None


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
    ends = itertools.accumulate(header["sizes"], initial=0)
    text, lengths, ids, *listed = (data[start:end] for start, end in itertools.pairwise(ends))
    merge_list = MergeList(listed[0], listed[1], **header["merge_list"]) if listed else None
    pattern, decoding = header["pattern"], header["decoding"]
    return Spec(
        header["name"],
        pattern if isinstance(pattern, str) else tuple(Split(**split) for split in pattern),
        PackedTokens(text, lengths, ids, merge_list),
        header["special_tokens"],
        tuple(AddedToken(**token) for token in header["added_tokens"]),
        Shape(**header["shape"]),
        Decoding(**decoding | {"keep_space": tuple(decoding["keep_space"])}),
        header["bos_token_id"],
        header["eos_token_id"],
        header["post_processor"],
    )
