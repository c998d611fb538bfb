"""Noticing that a backend has changed.

Most steps have a small state, which each call reads and compares. A model, the added tokens and compiled rules are too
large for that, so the few methods of tokenizers that can change them are hooked, once for the process.
"""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable
from typing import Any

from tokenizers import Tokenizer, normalizers

_MODEL_OPTIONS: dict[str, Callable[[Any], Any]] = {
    "BPE": operator.attrgetter(
        "dropout", "ignore_merges", "byte_fallback", "fuse_unk", "unk_token", "continuing_subword_prefix",
        "end_of_word_suffix",
    ),
    "WordPiece": operator.attrgetter("unk_token", "continuing_subword_prefix", "max_input_chars_per_word"),
    "Unigram": lambda model: (getattr(model, "alpha", None), getattr(model, "nbest_size", None)),
}  # fmt: skip
_CHANGING_METHODS = ("add_tokens", "add_special_tokens", "train", "train_from_iterator", "__setstate__")
ON_CHANGE = "_fastbpe_on_change"  # a wrapped backend has a function of this name, which the hooks call

_normalizers_replaced = 0  # in the whole process, since one normalizer can belong to several backends


def _reporting(change: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(change)
    def hooked(backend: Tokenizer, /, *arguments: Any, **options: Any) -> Any:
        result = None
        try:
            result = change(backend, *arguments, **options)
            return result
        finally:
            if result != 0 and ON_CHANGE in vars(backend):  # 0 tokens were added
                vars(backend)[ON_CHANGE]()

    return hooked


def _counting(replace: Callable[..., None]) -> Callable[..., None]:
    def hooked(*arguments: Any) -> None:
        global _normalizers_replaced
        replace(*arguments)
        _normalizers_replaced += 1

    return hooked


@functools.cache
def install_hooks() -> None:
    """The hooks go on the classes, so that a call such as `Tokenizer.add_tokens(backend, ...)` reaches them too."""
    hooks: dict[str, Any] = {name: _reporting(getattr(Tokenizer, name)) for name in _CHANGING_METHODS}
    model = vars(Tokenizer)["model"]
    normalizer = vars(Tokenizer)["normalizer"]
    hooks["model"] = property(model.__get__, _reporting(model.__set__), doc=model.__doc__)
    hooks["normalizer"] = property(normalizer.__get__, _counting(normalizer.__set__), doc=normalizer.__doc__)
    for name, hook in hooks.items():
        setattr(Tokenizer, name, hook)
    sequence: Any = normalizers.Sequence
    if hasattr(sequence, "__setitem__"):
        sequence.__setitem__ = _counting(sequence.__setitem__)


def state_of(step: Any) -> Any:
    try:
        return None if step is None else step.__getstate__()
    except Exception:  # a step written in Python; tokenizers raises nothing narrower
        return "custom"


def _state_without_rules(step: Any) -> Any:
    """The state of compiled rules takes 200 microseconds to read. They cannot be changed, but only replaced."""
    if type(step) is normalizers.Precompiled:
        return "rules"
    if type(step) is normalizers.Sequence:
        return [_state_without_rules(step[number]) for number in range(len(step))]
    return state_of(step)


class Watcher:
    """Remembers the steps of a backend, and tells whether a backend still has them."""

    def __init__(self, backend: Tokenizer) -> None:
        self._checked_at = _normalizers_replaced
        self._whole_normalizer = state_of(backend.normalizer)
        self._has_rules = isinstance(self._whole_normalizer, bytes) and b"Precompiled" in self._whole_normalizer
        self._read_normalizer = _state_without_rules if self._has_rules else state_of
        self._for_encoding = self._encoding_state(backend)
        self._for_decoding = self._decoding_state(backend)

    def _encoding_state(self, backend: Tokenizer) -> Any:
        model = backend.model
        options = _MODEL_OPTIONS.get(type(model).__name__, type)(model)
        return self._read_normalizer(backend.normalizer), state_of(backend.pre_tokenizer), options

    def _decoding_state(self, backend: Tokenizer) -> Any:
        return self._read_normalizer(backend.normalizer), state_of(backend.decoder)

    def _has_the_same_rules(self, backend: Tokenizer) -> bool:
        replaced = _normalizers_replaced
        if self._has_rules and self._checked_at != replaced:
            if state_of(backend.normalizer) != self._whole_normalizer:
                return False
            self._checked_at = replaced
        return True

    def encodes_the_same(self, backend: Tokenizer) -> bool:
        return self._for_encoding == self._encoding_state(backend) and self._has_the_same_rules(backend)

    def decodes_the_same(self, backend: Tokenizer) -> bool:
        return self._for_decoding == self._decoding_state(backend) and self._has_the_same_rules(backend)
