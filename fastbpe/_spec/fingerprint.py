"""The fingerprint that a corpus's manifest stores: a hash of everything that decides a tokenizer's ids."""

from __future__ import annotations

import hashlib
import json

from fastbpe._spec import Spec


def version_1(spec: Spec) -> str:
    """Finished corpora hold this value, so the bytes that are hashed must never change.

    Every key is written out here, in its order, so that a new field in Spec changes nothing. If such a field
    affects ids, hash it only when it differs from its default.
    """
    tokens, shape, decoding = spec.tokens.packed(), spec.shape, spec.decoding
    merges = tokens.merge_list
    parts = [tokens.text, tokens.lengths, tokens.ids, *((merges.merges, merges.uses) if merges else ())]
    header = {
        "name": "",
        "pattern": spec.pattern
        if isinstance(spec.pattern, str)
        else [{"pattern": split.pattern, "behavior": split.behavior, "invert": split.invert} for split in spec.pattern],
        "special_tokens": dict(sorted(spec.special_tokens.items())),
        "added_tokens": [
            {
                "text": token.text,
                "id": token.id,
                "special": token.special,
                "normalized": token.normalized,
                "single_word": token.single_word,
                "lstrip": token.lstrip,
                "rstrip": token.rstrip,
            }
            for token in spec.added_tokens
        ],
        "shape": {
            "normal_form": shape.normal_form,
            "python_unicode": shape.python_unicode,
            "prepend": shape.prepend,
            "bare_tokens": shape.bare_tokens,
            "space_mark": shape.space_mark,
            "prefix": shape.prefix,
        },
        "decoding": {
            "strips_space": decoding.strips_space,
            "keep_space": decoding.keep_space,
            "skips_end_characters": decoding.skips_end_characters,
        },
        "bos_token_id": None,
        "eos_token_id": None,
        "post_processor": None,
        "merge_list": merges and {"by_character": merges.by_character, "whole_pieces": merges.whole_pieces},
        "sizes": list(map(len, parts)),
    }
    return hashlib.sha256(b"".join((json.dumps(header, default=str).encode(), b"\n", *parts))).hexdigest()
