"""Noticing that a backend has changed. Its steps can be changed in place, so each call compares their states."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer, models, normalizers

_MODEL_OPTIONS: dict[type, Callable[[Any], Any]] = {
    models.BPE: operator.attrgetter(
        "dropout", "ignore_merges", "byte_fallback", "fuse_unk", "unk_token", "continuing_subword_prefix",
        "end_of_word_suffix",
    ),
    models.WordPiece: operator.attrgetter("unk_token", "continuing_subword_prefix", "max_input_chars_per_word"),
    models.Unigram: lambda model: (getattr(model, "alpha", None), getattr(model, "nbest_size", None)),
}  # fmt: skip
# SentencePiece's rules all treat this differently.
_PROBE = "A\x01\uff5e\u2460\xe9"


def state_of(step: Any) -> Any:
    try:
        return None if step is None else step.__getstate__()
    except Exception:  # a step written in Python; tokenizers raises nothing narrower
        return "custom"


def _rules_state(step: Any) -> Any:
    """The state of compiled rules takes 200 microseconds to read. They cannot be changed, but only replaced."""
    if type(step) is normalizers.Precompiled:
        return step.normalize_str(_PROBE)
    if type(step) is normalizers.Sequence:
        return [_rules_state(step[number]) for number in range(len(step))]
    return state_of(step)


class Watcher:
    """Reads the states in the way that is quickest for this backend's normalizer."""

    def __init__(self, backend: Tokenizer) -> None:
        state = state_of(backend.normalizer)
        self._normalizer = _rules_state if isinstance(state, bytes) and b"Precompiled" in state else state_of
        self.for_encoding, self.for_decoding = self.encoding_state(backend), self.decoding_state(backend)

    def encoding_state(self, backend: Tokenizer) -> Any:
        model = backend.model
        options = _MODEL_OPTIONS.get(type(model), type)(model)
        # With the added tokens, the size would take time in proportion to their number.
        return (
            self._normalizer(backend.normalizer),
            state_of(backend.pre_tokenizer),
            backend.get_vocab_size(False),
            options,
        )

    def decoding_state(self, backend: Tokenizer) -> Any:
        return self._normalizer(backend.normalizer), state_of(backend.decoder), backend.get_vocab_size(False)
