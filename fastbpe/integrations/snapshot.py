"""A `tokenizers.Tokenizer` as it was at one time, with the Encoding that stands for it."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import tokenizers

from fastbpe._compile import assembly
from fastbpe._compile.normalizers import normalizer_for
from fastbpe._formats import fields, tokenizer_json
from fastbpe._formats.merges import missing_bytes
from fastbpe._spec import UnicodeForm
from fastbpe._util import lazy
from fastbpe.core import engine_of, from_spec

if TYPE_CHECKING:
    import numpy.typing as npt

# Unicode's white space, and the byte-level form of a space.
_SPACES = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and not "\x1c" <= c <= "\x1f") + "\u0120"

# A fork waits for it. Otherwise the child could inherit this lock, or the twin's own, held for ever.
_using_twin = lazy.fork_safe_lock()


class CallOptions(NamedTuple):
    """What one call to the backend goes by, beside the snapshot."""

    add_special_tokens: bool
    truncation: dict[str, Any] | None
    padding: dict[str, Any] | None
    post_processor: Any


class Snapshot:
    """It never changes, so copies of a tokenizer share it. Raises ValueError for an unsupported tokenizer."""

    def __init__(self, backend: tokenizers.Tokenizer) -> None:
        self._json = backend.to_str()
        data = self._json.encode()
        spec = tokenizer_json.to_spec("wrapped", fields.parse_json(data), data)
        if spec.model is not None:
            fields.unsupported(f"the {type(backend.model).__name__} model, which is not plain BPE,")
        self.encoding, self._added_tokens = from_spec(spec), spec.added_tokens
        self._vocabulary = engine_of(self.encoding).vocabulary
        added = {token.content: id for id, token in backend.get_added_tokens_decoder().items()}
        if added != {token.text: token.id for token in spec.added_tokens}:
            fields.unsupported("a tokenizer whose added tokens change their ids when it is saved")
        form, self._rewrites_pieces = spec.normalization.find(UnicodeForm), spec.source is not None
        self._normalize = normalizer_for([form]) if form else None
        # Those whose text in a result is not simply their own.
        self.rewritten_ids = frozenset(
            token.id
            for token in assembly.matched_tokens(spec.added_tokens, spec.normalization)
            if token.lstrip or token.rstrip or token.text != token.name
        )
        # Those that tokenizers decodes wrongly, which a wrapped tokenizer must go on doing.
        self.misdecoded_ids = frozenset(
            id
            for id in added.values()
            for skip in (False, True)
            if tokenizers.Tokenizer.decode(backend, [id], skip) != self.encoding.decode([id], skip_special=skip)
        )
        self.decodes = backend.decoder is not None
        self.by_character = self._vocabulary.by_character

    @lazy.cached
    def _dropped_bytes(self) -> bytes:
        return b"" if self.by_character else bytes(missing_bytes(self._vocabulary))

    def aligns_plainly(self, text: str) -> bool:
        """tokenizers has its own ways with offsets once it has changed or dropped something."""
        if self._rewrites_pieces:
            return False
        # The space stands for any that the model puts before the text.
        if self._dropped_bytes and (data := b" " + text.encode()).translate(None, self._dropped_bytes) != data:
            return False
        return self._normalize is None or self._normalize(text) == text

    @lazy.cached
    def _space_table(self) -> npt.NDArray[np.int64]:
        """By id, the spaces at each end of the token."""
        ranks = self._vocabulary.ranks()
        table = np.zeros((self.encoding.n_vocab, 2), np.int64)
        table[list(ranks.values())] = [(len(t) - len(t.lstrip(b" ")), len(t) - len(t.rstrip(b" "))) for t in ranks]
        for text, id, *_ in self._added_tokens:
            table[id] = len(text) - len(text.lstrip(_SPACES)), len(text) - len(text.rstrip(_SPACES))
        return table

    def trim(self, ids: Sequence[int], spans: npt.NDArray[np.int64], expects_prefix: bool) -> None:
        """Takes each token's outer spaces off its span, as the byte-level post-processors do."""
        leading, trailing = self._space_table[ids].T
        starts, ends = spans.T
        if expects_prefix:
            leading[(leading == 1) & ((starts == 0) | (np.arange(len(ids)) == 0))] = 0
        np.minimum(starts + leading, ends, out=starts)
        np.maximum(ends - trailing, starts, out=ends, where=ends >= trailing)

    @lazy.cached
    def _twin(self) -> tokenizers.Tokenizer:
        return tokenizers.Tokenizer.from_str(self._json)

    def encode_slowly(self, text: str, options: CallOptions) -> tokenizers.Encoding:
        """What the backend would have returned at the time, whatever has been set on it since."""
        with _using_twin:
            twin = self._twin
            twin.no_truncation()
            twin.no_padding()
            twin.post_processor = options.post_processor
            if options.truncation:
                twin.enable_truncation(**options.truncation)
            if options.padding:
                twin.enable_padding(**options.padding)
            return twin.encode(text, add_special_tokens=options.add_special_tokens)
