"""Making a transformers tokenizer fast, with its behaviour unchanged.

The backend stays the real `tokenizers.Tokenizer`, which grammar engines and `DecodeStream` need.
Only a few of its methods are replaced, on the instance.
"""

from __future__ import annotations

import functools
import json
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

from tokenizers import Tokenizer

from fastbpe._formats import templates
from fastbpe._spec import Template
from fastbpe._util import lazy
from fastbpe.integrations.encoded import Call, Encoded
from fastbpe.integrations.snapshot import CallOptions, Snapshot

T = TypeVar("T")

_REPLACED = ("encode_batch", "decode", "add_tokens", "add_special_tokens")
_MODEL_OPTIONS = (
    "dropout", "ignore_merges", "byte_fallback", "unk_token", "continuing_subword_prefix", "end_of_word_suffix",
)  # fmt: skip


def wrap(tokenizer: T) -> T:
    """Speeds up a transformers tokenizer in place, and returns it.

    Raises:
        ValueError: fastbpe cannot run this tokenizer exactly. The tokenizer is left unchanged.
        TypeError: The tokenizer is not backed by the tokenizers library.

    Example:
        >>> from transformers import PreTrainedTokenizerFast
        >>> from fastbpe.integrations.transformers import wrap
        >>> enc.save("tokenizer.json")
        >>> wrap(PreTrainedTokenizerFast(tokenizer_file="tokenizer.json"))("hello world")["input_ids"]
        [31373, 995]
    """
    backend = getattr(tokenizer, "_tokenizer", None)
    if not isinstance(backend, Tokenizer):
        raise TypeError(
            f"Expected a transformers tokenizer backed by `tokenizers`, not {type(tokenizer).__name__}. "
            "Load it with AutoTokenizer.from_pretrained."
        )
    try:
        Accelerator(backend, Snapshot(backend))
    except ValueError as error:
        raise ValueError(f"Cannot wrap this {type(tokenizer).__name__}: {error}") from None
    return tokenizer


def accelerator_of(backend: Any) -> Accelerator | None:
    found = getattr(getattr(backend, "encode_batch", None), "__self__", None)
    return found if isinstance(found, Accelerator) else None


def unpickle_backend(saved: str) -> Tokenizer:
    """Pickles name this function, so it must stay."""
    backend = Tokenizer.from_str(saved)
    Accelerator(backend, Snapshot(backend))
    return backend


def _state_of(step: Any) -> Any:
    try:
        return None if step is None else step.__getstate__()
    except Exception:  # a step written in Python; tokenizers raises nothing narrower
        return "custom"


@functools.lru_cache(maxsize=64)
def _template(post_processor: bytes | None, add_special_tokens: bool) -> Template:
    template = templates.read(json.loads(post_processor or "null"))
    return template if add_special_tokens else template._replace(before=(), after=())


def _is_plain_text(text: Any) -> bool:
    try:
        return isinstance(text, str) and (text.isascii() or bool(text.encode()))
    except UnicodeEncodeError:
        return False


class Accelerator:
    """Installs itself on a backend. Whatever it cannot do exactly goes to the backend's own method."""

    def __init__(self, backend: Tokenizer, snapshot: Snapshot | None) -> None:
        self._backend = backend
        self._taken: tuple[Any, Any, Snapshot | None] = (self._encoding_state(), self._decoding_state(), snapshot)
        hooks = {name: getattr(self, name) for name in _REPLACED}
        vars(backend).update(hooks, __deepcopy__=self._copy_backend, __reduce_ex__=self._reduce_backend)

    # A step can be changed in place, unseen, so each call compares their states.

    def _encoding_state(self) -> Any:
        backend, model = self._backend, self._backend.model
        options = [getattr(model, name, None) for name in _MODEL_OPTIONS]
        return _state_of(backend.normalizer), _state_of(backend.pre_tokenizer), backend.get_vocab_size(), options

    def _decoding_state(self) -> Any:
        return _state_of(self._backend.decoder), _state_of(self._backend.normalizer)

    def forget(self) -> None:
        self._taken = (None, None, None)

    def _retake(self) -> Snapshot | None:
        # One thread does it, and under the lock that a fork waits for.
        with lazy.import_lock:
            states, snapshot = (self._encoding_state(), self._decoding_state()), None
            if states != self._taken[:2]:
                try:
                    snapshot = Snapshot(self._backend)
                except Exception as error:  # a custom step cannot be saved, and tokenizers raises nothing narrower
                    warnings.warn(f"This tokenizer has changed, and now runs without fastbpe: {error}", stacklevel=4)
                self._taken = (*states, snapshot)
            return self._taken[2]

    def for_encoding(self) -> Snapshot | None:
        state, _, snapshot = self._taken
        return snapshot if state == self._encoding_state() else self._retake()

    def for_decoding(self) -> Snapshot | None:
        _, state, snapshot = self._taken
        snapshot = snapshot if state == self._decoding_state() else self._retake()
        return snapshot if snapshot and snapshot.decodes else None

    def _plan(self, add_special_tokens: bool) -> tuple[Call, int | None] | None:
        """The call, and the most ids that it keeps of each text."""
        backend = self._backend
        options = CallOptions(add_special_tokens, backend.truncation, backend.padding, backend.post_processor)
        template = _template(_state_of(options.post_processor), add_special_tokens)
        snapshot, limit = self.for_encoding(), None
        if snapshot is None or backend.encode_special_tokens or not template.complete:
            return None
        if truncation := options.truncation:
            limit = truncation["max_length"] - len(template.before) - len(template.after)
            if limit <= truncation["stride"] or truncation["strategy"] == "only_second":
                return None
        return Call(snapshot, options, template, backend.id_to_token), limit

    def encode_batch(self, input: Any, is_pretokenized: bool = False, add_special_tokens: bool = True) -> list[Any]:
        plain = isinstance(input, (list, tuple)) and not is_pretokenized and all(map(_is_plain_text, input))
        plan = self._plan(add_special_tokens) if plain and type(add_special_tokens) is bool else None
        if plan is None:
            return Tokenizer.encode_batch(self._backend, input, is_pretokenized, add_special_tokens)
        call, limit = plan
        encoding, truncation, padding = call.snapshot.encoding, call.options.truncation, call.options.padding
        if len(input) == 1:
            lists = [encoding.encode(input[0], allowed_special="all")]
        else:
            lists = encoding.encode_batch(input, allowed_special="all", num_threads=256)
        kept = slice(-limit, None) if limit and truncation and truncation["direction"] == "left" else slice(limit)
        results = [
            Encoded(call, text, ids, kept if limit and len(ids) > limit else None)
            for text, ids in zip(input, lists, strict=True)
        ]
        if padding and results:
            length = max(map(len, results)) if padding["length"] is None else padding["length"]
            length += -length % (padding["pad_to_multiple_of"] or 1)
            for result in results:
                result._pad_to(length)
        return results

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = True) -> str:
        snapshot = self.for_decoding()
        if snapshot is not None and type(ids) is list and type(skip_special_tokens) is bool:
            # With byte fallback, tokenizers replaces a whole run of bytes if any is invalid.
            errors = "strict" if snapshot.by_character else "replace"
            try:
                if not snapshot.misdecoded_ids or snapshot.misdecoded_ids.isdisjoint(ids):
                    return snapshot.encoding.decode(ids, errors, skip_special=skip_special_tokens)
            except (KeyError, TypeError, OverflowError, UnicodeDecodeError):
                pass  # tokenizers skips an unknown id, and has its own errors
        return Tokenizer.decode(self._backend, ids, skip_special_tokens)

    def add_tokens(self, tokens: list[Any]) -> int:
        return self._add(Tokenizer.add_tokens, tokens)

    def add_special_tokens(self, tokens: list[Any]) -> int:
        return self._add(Tokenizer.add_special_tokens, tokens)

    def _add(self, add: Any, tokens: list[Any]) -> int:
        count: int = add(self._backend, tokens)
        if count:
            self.forget()
        return count

    def _copy_backend(self, memo: Any) -> Tokenizer:
        self.for_encoding()  # so that the copies do not each make their own
        twin = Tokenizer.from_str(self._backend.to_str())
        Accelerator(twin, None)._taken = self._taken
        return twin

    def _reduce_backend(self, protocol: int) -> tuple[Any, ...]:
        if self.for_encoding() is None:
            return tuple(Tokenizer.__reduce_ex__(self._backend, protocol))
        return unpickle_backend, (self._backend.to_str(),)
