"""A `tokenizers.Tokenizer` as it was at one time, with the Encoding that stands for it."""

from __future__ import annotations

import itertools
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tokenizers

from fastbpe import _core
from fastbpe._compile import assembly
from fastbpe._compile.normalizers import normalizer_for
from fastbpe._formats.tokenizer_json.merges import missing_bytes
from fastbpe._rows import trim
from fastbpe._spec.models import Bpe, Unigram
from fastbpe._spec.steps import PrefixSpace, UnicodeForm
from fastbpe._util import lazy
from fastbpe._util.arrays import as_array
from fastbpe.core import engine_of, from_spec
from fastbpe.integrations.loading import spec_of_backend

if TYPE_CHECKING:
    import numpy.typing as npt

# A fork waits for it. Otherwise the child could inherit this lock, or the twin's own, held for ever.
_using_twin = lazy.fork_safe_lock()


class Call(NamedTuple):
    """What one call to the backend goes by."""

    snapshot: Snapshot
    add_special_tokens: bool
    fast: bool  # it is `encode_batch_fast`, which leaves out tokens, offsets and word ids
    truncation: dict[str, Any] | None
    padding: dict[str, Any] | None
    id_to_token: Callable[[int], Any]


class Alignment(NamedTuple):
    spans: npt.NDArray[np.int64]
    words: npt.NDArray[Any]


class Snapshot:
    """It never changes, so copies of a tokenizer share it. Raises ValueError for an unsupported tokenizer."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._json = backend.to_str()
        spec = spec_of_backend("wrapped", backend, self._json)
        self.encoding = from_spec(spec)
        self._engine = engine_of(self.encoding)
        self._added = [token.id for token in spec.added_tokens]
        self.next_id = max([backend.get_vocab_size(False) - 1, *self._added]) + 1
        # Those whose text in a result is not simply their own.
        changed = [token for token in spec.added_tokens if token.lstrip or token.rstrip or token.normalized]
        self.rewritten_ids = frozenset(
            token.id
            for token in assembly.matched_tokens(changed, spec.normalization)
            if token.lstrip or token.rstrip or token.text != token.name
        )
        self._scored_model: Any = None
        self._for_copies: Snapshot | None = None
        if isinstance(spec.model, Unigram):
            self._scored_model = backend.model
            self.rewritten_ids |= {-1 if spec.model.unknown is None else spec.model.unknown}
        self._is_plain_bpe = isinstance(spec.model, Bpe)
        self._normalization = spec.normalization
        self.decodes = backend.decoder is not None or not self._is_plain_bpe
        self.by_character = self._is_plain_bpe and self._engine.vocabulary.by_character
        self._misdecoded: frozenset[int] | None = None

    def for_copy(self, twin: tokenizers.Tokenizer) -> Snapshot:
        """tokenizers rounds a Unigram model's scores again whenever it is copied."""
        if self._scored_model is not None:
            self._for_copies = self._for_copies or Snapshot(twin)
        return self._for_copies or self

    def misdecoded_ids(self, backend: tokenizers.Tokenizer) -> frozenset[int]:
        """Returns the added tokens that tokenizers decodes wrongly, which a wrapped tokenizer must go on doing."""
        if self._misdecoded is None:
            self._misdecoded = frozenset(
                id
                for id, skip in itertools.product(self._added, (False, True))
                if tokenizers.Tokenizer.decode(backend, [id], skip) != self.encoding.decode([id], skip_special=skip)
            )
        return self._misdecoded

    def encode(self, texts: Sequence[str]) -> list[list[int]]:
        if len(texts) == 1:
            return [self.encoding.encode(texts[0], allowed_special="all")]
        documents = _core.ObjectDocuments(tuple(texts))
        return _core.to_lists(*_core.encode_documents(self._engine, documents, "all", (), None, 4))

    @lazy.cached
    def _dropped_bytes(self) -> bytes:
        return bytes(missing_bytes(self._engine.vocabulary)) if self._is_plain_bpe and not self.by_character else b""

    def _may_drop_a_byte(self, text: str) -> bool:
        data = b" " + text.encode()  # the space stands for any that the model puts before the text
        steps = [step for step in self._normalization.steps + self._normalization.late_steps if step != PrefixSpace()]
        if not all(isinstance(step, UnicodeForm) for step in steps) or (steps and normalizer_for(steps)(text) != text):
            return True
        return data.translate(None, self._dropped_bytes) != data

    def align(self, text: str | tuple[str, ...]) -> Alignment | None:
        """Aligns a text, or a text that is split into words. It returns None where tokenizers must be asked."""
        parts = [text] if isinstance(text, str) else text
        if self._dropped_bytes and any(map(self._may_drop_a_byte, parts)):
            return None  # tokenizers then shifts the offsets of the rest of the piece
        blocks = [_core.align(self._engine, part) for part in parts]
        spans = np.frombuffer(b"".join([spans for spans, _ in blocks]), np.int64).reshape(-1, 2)
        if isinstance(text, str):
            return Alignment(spans, as_array(blocks[0][1], np.uint32))
        counts = np.array([memoryview(words).nbytes // 4 for _, words in blocks], np.int64)
        return Alignment(spans, np.repeat(np.arange(len(parts)), counts))

    @lazy.cached
    def _space_table(self) -> npt.NDArray[np.int64]:
        """By id, the spaces at each end of the token, or -1 until it is first needed."""
        return np.full((self.encoding.n_vocab, 2), -1, np.int64)

    def trimmed(
        self, ids: list[int], spans: npt.NDArray[np.int64], expects_prefix: bool, call: Call
    ) -> npt.NDArray[np.int64]:
        """Takes each token's outer spaces off its span, as the byte-level post-processors do."""
        table = self._space_table
        rows = np.array(ids, np.intp)
        for id in set(rows[(table[rows] < 0).any(axis=1)].tolist()):
            table[id] = trim.spaces_around(call.id_to_token(id))
        (leading, trailing) = table[rows].T
        (starts, ends) = spans.T
        if expects_prefix:
            leading[(leading == 1) & ((starts == 0) | (np.arange(len(ids)) == 0))] = 0
        starts = np.where(leading > 0, np.minimum(starts + leading, ends), starts)
        return np.column_stack(
            [starts, np.where((trailing > 0) & (ends >= trailing), np.maximum(ends - trailing, starts), ends)]
        )

    @lazy.cached
    def _twin(self) -> tokenizers.Tokenizer:
        twin = tokenizers.Tokenizer.from_str(self._json)
        if self._scored_model is not None:
            twin.model = self._scored_model
        return twin

    def encode_slowly(self, texts: Sequence[Any], call: Call, post_processor: Any, padded: int) -> Any:
        """Returns what the backend would have returned at the time, whatever has been set on it since."""
        with _using_twin:
            twin = self._twin
            twin.no_truncation()
            twin.no_padding()
            twin.post_processor = post_processor
            if call.truncation:
                twin.enable_truncation(**call.truncation)
            if call.padding:  # the other texts of the batch, which may have set the length, are gone
                twin.enable_padding(**call.padding | {"length": padded, "pad_to_multiple_of": None})
            row = tuple(texts) if len(texts) > 1 else texts[0]
            encode = twin.encode_batch_fast if call.fast else twin.encode_batch
            return encode([row], not isinstance(texts[0], str), call.add_special_tokens)[0]
