"""Making a tokenizer of transformers or of tokenizers fast, with its behavior unchanged.

The backend stays the real `tokenizers.Tokenizer`, which grammar engines and `DecodeStream` need.
Only a few of its methods are replaced, on the instance.
"""

from __future__ import annotations

import copy
import itertools
import re
import warnings
from collections.abc import Sequence
from typing import Any, TypeVar

import tokenizers
from tokenizers import Tokenizer

from fastbpe._rows import truncate
from fastbpe._util import lazy
from fastbpe.integrations import changes, chat_templates, encoded
from fastbpe.integrations.changes import Watcher, state_of
from fastbpe.integrations.encoded import Encoded
from fastbpe.integrations.row_layouts import layouts_of
from fastbpe.integrations.snapshot import Call, Snapshot

T = TypeVar("T")

# Below these sizes, the backend's own method takes less time than checking whether the backend has changed.
SHORT_TEXT = 40
FEW_IDS = 40
_REPLACED = ("encode_batch", "decode")
# transformers does not call these, and a program that does may need the real class of their results.
_REPLACED_IF_BARE = ("encode", "encode_batch_fast", "decode_batch", "post_process")


def wrap(tokenizer: T) -> T:
    """Speeds up a transformers tokenizer or a bare `tokenizers.Tokenizer` in place, and returns it.

    Raises:
        ValueError: fastbpe cannot run this tokenizer, or this release of tokenizers, exactly. Nothing is changed.
        TypeError: The tokenizer is not backed by the tokenizers library.

    Example:
        >>> from transformers import PreTrainedTokenizerFast
        >>> from fastbpe.integrations.transformers import wrap
        >>> enc.save("tokenizer.json")
        >>> wrap(PreTrainedTokenizerFast(tokenizer_file="tokenizer.json"))("hello world")["input_ids"]
        [31373, 995]
    """
    backend = getattr(tokenizer, "_tokenizer", tokenizer)
    if not isinstance(backend, Tokenizer):
        raise TypeError(
            "Expected a `tokenizers.Tokenizer`, or a transformers tokenizer that is backed by one, not "
            f"{type(tokenizer).__name__}. {_advice_for(tokenizer)}"
        )
    earlier = accelerator_of(backend)
    is_bare = not hasattr(tokenizer, "backend_tokenizer") or (earlier is not None and earlier.is_bare)
    try:
        Accelerator(backend, _snapshot_of(backend), is_bare)
    except ValueError as error:
        raise ValueError(f"Cannot wrap this {type(tokenizer).__name__}: {error}") from None
    return tokenizer


def _advice_for(value: Any) -> str:
    if hasattr(value, "tokenizer"):
        return "Pass its `.tokenizer`."
    if hasattr(value, "get_vocab"):
        return "This class tokenizes without that library, so it cannot be wrapped."
    return "Load one with AutoTokenizer.from_pretrained, or use fastbpe.from_pretrained."


def _snapshot_of(backend: Tokenizer) -> Snapshot:
    if not re.match(r"0\.2[1-3]\.", tokenizers.__version__):
        raise ValueError(
            f"wrap takes tokenizers 0.21 to 0.23, and this is {tokenizers.__version__}. Install one of those, or load "
            "the model with fastbpe.from_pretrained."
        )
    return Snapshot(backend)


def _owner_of(method: Any) -> Accelerator | None:
    found = getattr(method, "__self__", None)
    return found if isinstance(found, Accelerator) else None


def accelerator_of(backend: Any) -> Accelerator | None:
    return _owner_of(getattr(backend, changes.ON_CHANGE, None))


def _is_wrapped(tokenizer: Any) -> bool:
    return accelerator_of(getattr(tokenizer, "_tokenizer", None)) is not None


def unpickle_backend(saved: str, is_bare: bool = False) -> Tokenizer:
    """Pickles name this function, so it must stay."""
    backend = Tokenizer.from_str(saved)
    Accelerator(backend, _snapshot_of(backend), is_bare)
    return backend


def _is_text(text: Any) -> bool:
    try:
        return isinstance(text, str) and (text.isascii() or bool(text.encode()))
    except UnicodeEncodeError:
        return False


def _is_words(words: Any) -> bool:
    return isinstance(words, (list, tuple)) and all(map(_is_text, words))


def _texts_of(row: Any, is_pretokenized: bool) -> tuple[Any, ...] | None:
    """Returns one text or two, each a str or a tuple of words, or None for any other input."""
    is_one = _is_words if is_pretokenized else _is_text
    if isinstance(row, (list, tuple)) and len(row) == 2 and is_one(row[0]) and is_one(row[1]):
        return tuple(map(tuple, row) if is_pretokenized else row)
    return (tuple(row) if is_pretokenized else row,) if is_one(row) else None


class Accelerator:
    """Installs itself on a backend. Whatever it cannot do exactly goes to the backend's own method."""

    def __init__(self, backend: Tokenizer, snapshot: Snapshot | None, is_bare: bool = False) -> None:
        changes.install_hooks()
        chat_templates.install_hooks(_is_wrapped)
        self._backend = backend
        self.is_bare = is_bare
        self._taken: tuple[Watcher | None, Snapshot | None] = Watcher(backend), snapshot
        hooks = {name: getattr(self, name) for name in _REPLACED + _REPLACED_IF_BARE * is_bare}
        hooks |= {changes.ON_CHANGE: self._forget, "__deepcopy__": self._copy, "__reduce_ex__": self._reduce}
        for name, hook in hooks.items():
            # A class may have put a method of its own here, as CLIP's does for decoding.
            if name not in vars(backend) or _owner_of(vars(backend)[name]):
                vars(backend)[name] = hook

    def _forget(self) -> None:
        self._taken = None, None

    def _retake(self, stale: Any) -> Snapshot | None:
        # One thread does it, and under the lock that a fork waits for.
        with lazy.import_lock:
            if self._taken is stale or self._taken[0] is None:
                watcher = Watcher(self._backend)
                snapshot = None
                try:
                    snapshot = Snapshot(self._backend)
                except Exception as error:  # a custom step cannot be saved, and tokenizers raises nothing narrower
                    warnings.warn(f"This tokenizer has changed, and now runs without fastbpe: {error}", stacklevel=4)
                self._taken = watcher, snapshot
            return self._taken[1]

    def _has_new_token(self, snapshot: Snapshot | None) -> bool:
        """A method that was bound before the hooks were installed can still add a token."""
        return snapshot is not None and self._backend.id_to_token(snapshot.next_id) is not None

    def for_encoding(self) -> Snapshot | None:
        watcher, snapshot = taken = self._taken
        if watcher and watcher.encodes_the_same(self._backend) and not self._has_new_token(snapshot):
            return snapshot
        return self._retake(taken)

    def for_decoding(self) -> Snapshot | None:
        watcher, snapshot = taken = self._taken
        if not watcher or not watcher.decodes_the_same(self._backend) or self._has_new_token(snapshot):
            snapshot = self._retake(taken)
        return snapshot if snapshot and snapshot.decodes else None

    def _rows(self, input: Any, is_pretokenized: bool, add_special_tokens: bool, fast: bool) -> list[Encoded] | None:
        if (
            not isinstance(input, (list, tuple))
            or type(is_pretokenized) is not bool
            or type(add_special_tokens) is not bool
        ):
            return None
        backend = self._backend
        rows: list[Any] = [_texts_of(row, is_pretokenized) for row in input]
        if not rows or None in rows or backend.encode_special_tokens or (snapshot := self.for_encoding()) is None:
            return None
        cut, padding = backend.truncation, backend.padding
        call = Call(snapshot, add_special_tokens, fast, cut, padding, backend.id_to_token)
        texts = [text for row in rows for text in row]
        state = state_of(backend.post_processor)
        try:
            found = iter(snapshot.encode([word for words in texts for word in words] if is_pretokenized else texts))
        except ValueError:  # as for a word that the model cannot encode, where tokenizers has its own error
            return None
        if is_pretokenized:
            found = iter([[id for ids in itertools.islice(found, len(words)) for id in ids] for words in texts])
        results = []
        for row in rows:
            layouts = layouts_of(state, len(row), add_special_tokens, fast)
            if layouts is None:
                return None
            ids = [next(found)] if len(row) == 1 else [next(found), next(found)]
            windows = None
            if cut:
                room = cut["max_length"] - layouts.added
                lengths = [*map(len, ids)]
                if room <= 0:
                    return None
                if sum(lengths) > room:
                    windows = truncate.first_windows(lengths, room, cut)
                    if windows is None:
                        return None
            results.append(Encoded(call, layouts, row, ids, windows))
        if padding:
            encoded.pad_rows(results, padding)
        return results

    def encode(
        self, sequence: Any, pair: Any = None, is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> Any:
        if pair is not None or type(sequence) is not str or len(sequence) >= SHORT_TEXT:
            row = sequence if pair is None else (sequence, pair)
            # A list of two strings is no pair here.
            fits = _is_words(sequence) if is_pretokenized else isinstance(sequence, str)
            if fits and (rows := self._rows([row], is_pretokenized, add_special_tokens, False)):
                return rows[0]
        return Tokenizer.encode(self._backend, sequence, pair, is_pretokenized, add_special_tokens)

    def encode_batch(self, input: Any, is_pretokenized: bool = False, add_special_tokens: bool = True) -> list[Any]:
        if (
            type(input) is list
            and len(input) == 1
            and type(text := input[0]) is str
            and len(text) < SHORT_TEXT
            and is_pretokenized is False
        ):
            return [Tokenizer.encode(self._backend, text, None, False, add_special_tokens)]
        rows = self._rows(input, is_pretokenized, add_special_tokens, False)
        return rows or Tokenizer.encode_batch(self._backend, input, is_pretokenized, add_special_tokens)

    def encode_batch_fast(
        self, input: Any, is_pretokenized: bool = False, add_special_tokens: bool = True
    ) -> list[Any]:
        is_short = type(input) is list and len(input) == 1 and type(input[0]) is str and len(input[0]) < SHORT_TEXT
        rows = None if is_short else self._rows(input, is_pretokenized, add_special_tokens, True)
        return rows or Tokenizer.encode_batch_fast(self._backend, input, is_pretokenized, add_special_tokens)

    def post_process(self, encoding: Any, pair: Any = None, add_special_tokens: bool = True) -> Any:
        real = encoded.as_real(encoding), encoded.as_real(pair)
        return Tokenizer.post_process(self._backend, *real, add_special_tokens)

    def decode(self, ids: Sequence[int], skip_special_tokens: bool = True) -> str:
        if (
            type(ids) is list
            and len(ids) >= FEW_IDS
            and type(skip_special_tokens) is bool
            and (snapshot := self.for_decoding())
        ):
            # With byte fallback, tokenizers replaces a whole run of bytes if any is invalid.
            errors, wrong = "strict" if snapshot.by_character else "replace", snapshot.misdecoded_ids(self._backend)
            try:
                if not wrong or wrong.isdisjoint(ids):
                    return snapshot.encoding.decode(ids, errors, skip_special=skip_special_tokens)
            except (KeyError, TypeError, OverflowError, UnicodeDecodeError):
                pass  # tokenizers skips an unknown id, and has its own errors
        return Tokenizer.decode(self._backend, ids, skip_special_tokens)

    def decode_batch(self, sequences: Any, skip_special_tokens: bool = True) -> list[str]:
        if type(sequences) is list and all(type(ids) is list and len(ids) >= FEW_IDS for ids in sequences):
            return [self.decode(ids, skip_special_tokens) for ids in sequences]
        return Tokenizer.decode_batch(self._backend, sequences, skip_special_tokens)

    def _copy(self, memo: Any) -> Tokenizer:
        snapshot = self.for_encoding()  # so that the copies do not each make their own
        twin = Tokenizer.from_str(self._backend.to_str())
        Accelerator(twin, None, self.is_bare)._taken = copy.copy(self._taken[0]), snapshot and snapshot.for_copy(twin)
        return twin

    def _reduce(self, protocol: int) -> tuple[Any, ...]:
        if self.for_encoding() is None:
            return tuple(Tokenizer.__reduce_ex__(self._backend, protocol))
        return unpickle_backend, (self._backend.to_str(), *[True] * self.is_bare)
