"""Encoding: tiktoken's class and fastbpe's additions to it.

`encode`, `encode_ordinary`, `count`, `decode` and `decode_bytes` are native; see _core.pyi.
"""

from __future__ import annotations

import copyreg
import functools
import operator
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, Literal

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._core import raise_disallowed_special_token as raise_disallowed_special_token
from fastbpe._formats.tiktoken import names
from fastbpe._spec import Side, Spec, reserved_tokens
from fastbpe._spec.models import NO_TOKENS, Bpe, PackedTokens
from fastbpe._util import cpus, lazy

if TYPE_CHECKING:
    import inspect

    import numpy as np
    import numpy.typing as npt

    from fastbpe._compile import assembly
    from fastbpe._encoding import budget, controls, extending, inputs, outputs, unstable
    from fastbpe._encoding.hints import Allowed, Disallowed, Ids
    from fastbpe._formats import pickled, saved_folder, saving
    from fastbpe._rows import model_inputs as rows
    from fastbpe._rows import options as row_options
    from fastbpe._rows import template as row_templates
    from fastbpe._rows import trim
    from fastbpe._spec import string_forms
    from fastbpe._util import arrays
    from fastbpe.batch import TokenBatch
    from fastbpe.chat import chat as chats
    from fastbpe.chat import choosing
else:
    inspect = lazy.Module("inspect")
    assembly = lazy.Module("fastbpe._compile.assembly")
    budget = lazy.Module("fastbpe._encoding.budget")
    chats = lazy.Module("fastbpe.chat.chat")
    choosing = lazy.Module("fastbpe.chat.choosing")
    controls = lazy.Module("fastbpe._encoding.controls")
    extending = lazy.Module("fastbpe._encoding.extending")
    inputs = lazy.Module("fastbpe._encoding.inputs")
    outputs = lazy.Module("fastbpe._encoding.outputs")
    unstable = lazy.Module("fastbpe._encoding.unstable")
    rows = lazy.Module("fastbpe._rows.model_inputs")
    row_options = lazy.Module("fastbpe._rows.options")
    row_templates = lazy.Module("fastbpe._rows.template")
    trim = lazy.Module("fastbpe._rows.trim")
    string_forms = lazy.Module("fastbpe._spec.string_forms")
    saved_folder = lazy.Module("fastbpe._formats.saved_folder")
    arrays = lazy.Module("fastbpe._util.arrays")
    pickled = lazy.Module("fastbpe._formats.pickled")
    saving = lazy.Module("fastbpe._formats.saving")

_CONTINUATION_BYTES = bytes(range(0x80, 0xC0))


class Encoding(_core.EncodingBase):
    """A tokenizer. It is safe to share among threads, to pickle, and to use after `fork`."""

    def __init__(
        self,
        name: str,
        *,
        pat_str: str,
        mergeable_ranks: dict[bytes, int],
        special_tokens: dict[str, int],
        explicit_n_vocab: int | None = None,
    ) -> None:
        """Builds a tokenizer from a pattern and a vocabulary, as in tiktoken.

        Args:
            pat_str: The regex that splits text into pieces.
            mergeable_ranks: Each token's rank, which is both its id and its merge priority.
            explicit_n_vocab: If given, the ids must be exactly `range(explicit_n_vocab)`.

        Raises:
            ValueError: The pattern or the vocabulary is invalid.
            AssertionError: The ids do not match `explicit_n_vocab`.

        Example:
            >>> ranks = {b"a": 0, b"b": 1, b"ab": 2}
            >>> fastbpe.Encoding("ab", pat_str="[ab]+", mergeable_ranks=ranks, special_tokens={}).encode("aab")
            [0, 2]
        """
        if not isinstance(pat_str, str):
            raise TypeError(f"pat_str must be str, not {type(pat_str).__name__}.")
        model = Bpe(PackedTokens.from_ranks(mergeable_ranks))
        if not isinstance(special_tokens, Mapping):
            raise TypeError(f"special_tokens must be a dict of str to int, not {type(special_tokens).__name__}.")
        self._load_spec(Spec(name, pat_str, model, reserved_tokens(special_tokens)))
        self._mergeable_ranks = mergeable_ranks
        self._special_tokens = special_tokens
        count = len(mergeable_ranks) + len(special_tokens)
        if explicit_n_vocab and not explicit_n_vocab == count == self.max_token_value + 1:
            raise AssertionError(
                f"explicit_n_vocab is {explicit_n_vocab}, but there are {count} tokens, "
                f"with ids up to {self.max_token_value}."
            )

    def _load_spec(self, spec: Spec) -> None:
        self._set_engine(assembly.build_engine(spec))
        # BPE's tokens can be read back from the engine, which has them in less memory.
        self._spec = spec._replace(model=Bpe(NO_TOKENS)) if isinstance(spec.model, Bpe) else spec
        self.name = spec.name
        self._pat_str = spec.pattern if isinstance(spec.pattern, str) else None
        self._special_tokens = spec.special_tokens()
        self._special_token_values = set(map(operator.index, self._special_tokens.values()))
        added = (operator.index(token.id) for token in spec.added_tokens)
        self.max_token_value = max((self._bpe_engine.vocabulary.max_id, *added))
        self.bos_token_id = spec.bos_token_id
        self.eos_token_id = spec.eos_token_id
        self.pad_token_id = spec.pad_token_id
        self.model_max_length = spec.model_max_length
        if spec.eos_token_id is None and spec.has_only_reserved_tokens():
            self.eos_token_id = self._special_tokens.get("<|endoftext|>")

    def _to_spec(self) -> Spec:
        """Users may have changed the attributes that tiktoken has, so those are read again."""
        model = self._spec.model
        if isinstance(model, Bpe):
            model = Bpe(table_cache.tokens_of(self._bpe_engine.vocabulary))
        others = {token.text: token for token in self._spec.added_tokens if not token.reserved}
        reserved = {text: operator.index(token) for text, token in self._special_tokens.items() if text not in others}
        return self._spec._replace(
            name=self.name,
            pattern=self._spec.pattern if self._pat_str is None else self._pat_str,
            model=model,
            added_tokens=(*reserved_tokens(reserved), *others.values()),
            **self._settings(),
        )

    def _settings(self) -> dict[str, Any]:
        names = "bos_token_id", "eos_token_id", "pad_token_id", "model_max_length"
        values = {name: getattr(self, name) for name in names}
        for name, value in values.items():
            if isinstance(value, str):
                raise TypeError(f"{name} must be an int or None, not {value!r:.60}.")
        return {name: None if value is None else operator.index(value) for name, value in values.items()}

    def __repr__(self) -> str:
        return f"<Encoding {self.name!r}>"

    # Encoding, as in tiktoken

    def encode_to_numpy(
        self, text: str, *, allowed_special: Allowed = frozenset(), disallowed_special: Disallowed = "all"
    ) -> npt.NDArray[np.uint32]:
        """Like `encode`, but returns a NumPy array.

        Example:
            >>> enc.encode_to_numpy("hello world")
            array([31373,   995], dtype=uint32)
        """
        return arrays.as_array(self._encode_to_block(text, allowed_special, disallowed_special), "uint32")

    def encode_ordinary_batch(self, text: Iterable[str], *, num_threads: int = 8) -> list[list[int]]:
        """Returns the result of `encode_ordinary` for each text, using up to `num_threads` threads.

        Example:
            >>> enc.encode_ordinary_batch(["hello", "hello world"])
            [[31373], [31373, 995]]
        """
        if self._overrides("encode_ordinary"):
            return inputs.map_documents(self.encode_ordinary, text, num_threads)
        return self._encode_to_lists(text, frozenset(), (), num_threads)

    def encode_batch(
        self,
        text: Iterable[str],
        *,
        num_threads: int = 8,
        allowed_special: Allowed = frozenset(),
        disallowed_special: Disallowed = "all",
    ) -> list[list[int]]:
        """Returns the result of `encode` for each text, using up to `num_threads` threads.

        Example:
            >>> enc.encode_batch(["hello", "<|endoftext|>"], allowed_special="all")
            [[31373], [50256]]
        """
        if self._overrides("encode"):
            # As in tiktoken, the replacement is given sets, never "all".
            allowed = self.special_tokens_set if allowed_special == "all" else allowed_special
            refused = frozenset(
                self.special_tokens_set - allowed if disallowed_special == "all" else disallowed_special or ()
            )
            encode = functools.partial(self.encode, allowed_special=allowed, disallowed_special=refused)
            return inputs.map_documents(encode, text, num_threads)
        return self._encode_to_lists(text, allowed_special, disallowed_special, num_threads)

    def encode_with_unstable(
        self, text: str, *, allowed_special: Allowed = frozenset(), disallowed_special: Disallowed = "all"
    ) -> tuple[list[int], list[list[int]]]:
        """Returns the ids that appending more text cannot change, and the possible ids of the rest.

        It raises ValueError for a model that tiktoken's format cannot describe, such as one that normalizes.

        Example:
            >>> stable, completions = enc.encode_with_unstable("hello wor")
            >>> stable, [995] in completions
            ([31373], True)
        """
        unstable.require_plain(self._bpe_engine, self.name, "encode_with_unstable")
        encode = _core.EncodingBase.encode
        tokens = encode(self, text, allowed_special=allowed_special, disallowed_special=disallowed_special)
        text = inputs.replace_surrogates(text)
        stable, rest = unstable.split_off_unstable(
            self._bpe_engine, tokens, self._bpe_engine.after_last_special(text, allowed_special)
        )
        if not rest:
            return stable, []
        return stable, unstable.completions(self._bpe_engine, self.encode_ordinary, self._sorted_tokens, rest)

    def encode_single_token(self, text_or_bytes: str | bytes) -> int:
        """Returns the id of one token, which may be special. A text that is not one token raises KeyError.

        Example:
            >>> enc.encode_single_token(" world")
            995
        """
        data = inputs.as_bytes(text_or_bytes)
        token = self._bpe_engine.vocabulary.find(data)
        if token is None:
            token = self._special_tokens.get(data.decode(errors="surrogateescape"))
        if token is None:
            token = self._other_tokens.get(data)
        if token is None:
            raise KeyError(data)
        return token

    # Encoding into arrays. Text that spells a special token is plain text unless it is allowed.

    def encode_batch_to_numpy(
        self,
        texts: Iterable[str | bytes],
        *,
        dtype: npt.DTypeLike | None = None,
        bos: int | None = None,
        eos: int | None = None,
        allowed_special: Allowed = frozenset(),
        num_threads: int | None = None,
        out: npt.NDArray[Any] | None = None,
        spans: bool = False,
    ) -> TokenBatch:
        """Encodes many texts in parallel, and returns their ids in one flat array.

        Args:
            dtype: The type of the ids. The default is uint32, or the type of `out`.
            bos, eos: Ids to add before and after each text.
            allowed_special: The special tokens to recognize, or "all". Others are encoded as plain text.
            num_threads: The number of threads. The default is one for each core.
            out: An array to write the ids into.
            spans: Whether the batch also gets `spans`: the start and end of each id in the characters of its text.

        Raises:
            ValueError: A text is not valid UTF-8, or the ids do not fit `dtype` or `out`.

        Example:
            >>> enc.encode_batch_to_numpy(["hello", "hello world"], eos=enc.eot_token).tolist()
            [[31373, 50256], [31373, 995, 50256]]
            >>> enc.encode_batch_to_numpy(["hello", "hello world"], spans=True).spans.tolist()
            [[0, 5], [0, 5], [5, 11]]
        """
        documents = inputs.from_texts(texts)
        threads = inputs.thread_count(num_threads)
        return outputs.encode_to_batch(
            self._bpe_engine, self.max_token_value, documents, dtype, bos, eos, allowed_special, threads, out, spans
        )

    def encode_buffer(
        self,
        data: Any,
        offsets: npt.ArrayLike,
        *,
        dtype: npt.DTypeLike | None = None,
        bos: int | None = None,
        eos: int | None = None,
        allowed_special: Allowed = frozenset(),
        num_threads: int | None = None,
        out: npt.NDArray[Any] | None = None,
        spans: bool = False,
    ) -> TokenBatch:
        """Like `encode_batch_to_numpy`, where text i is the UTF-8 in `data[offsets[i]:offsets[i + 1]]`.

        Example:
            >>> enc.encode_buffer(b"hello world", [0, 5, 11]).tolist()
            [[31373], [995]]
        """
        documents = inputs.from_buffer(data, offsets)
        threads = inputs.thread_count(num_threads)
        return outputs.encode_to_batch(
            self._bpe_engine, self.max_token_value, documents, dtype, bos, eos, allowed_special, threads, out, spans
        )

    def count_batch(
        self, texts: Iterable[str | bytes], *, allowed_special: Allowed = frozenset(), num_threads: int | None = None
    ) -> npt.NDArray[np.int64]:
        """Returns the number of ids in each text. The arguments are as in `encode_batch_to_numpy`.

        Example:
            >>> enc.count_batch(["hello", "hello world"])
            array([1, 2])
        """
        threads = inputs.thread_count(num_threads)
        return outputs.count_each(self._bpe_engine, inputs.from_texts(texts), allowed_special, threads)

    def model_inputs(
        self,
        texts: str | Iterable[str | bytes],
        pairs: Iterable[str | bytes] | None = None,
        *,
        max_length: int | None = None,
        truncation: row_options.Truncation = "longest_first",
        padding: row_options.Padding = "longest",
        pad_to_multiple_of: int | None = None,
        pad_id: int | None = None,
        padding_side: Side | None = None,
        truncation_side: Side | None = None,
        stride: int = 0,
        dtype: npt.DTypeLike = "int64",
        return_token_type_ids: bool = True,
        return_overflowing_tokens: bool = False,
        return_offsets_mapping: bool = False,
        return_word_ids: bool = False,
        return_sequence_ids: bool = False,
        allowed_special: Allowed = frozenset(),
        num_threads: int | None = None,
    ) -> dict[str, npt.NDArray[Any]]:
        """Returns `input_ids`, `attention_mask` and `token_type_ids`, with a row for each text, ready for a model.

        Each row has the model's template, such as `[CLS] a [SEP] b [SEP]`. The results equal those of tokenizers.

        Args:
            pairs: A second text for each row. With them, `texts` may be one str, which is the first text of every row.
            max_length: The most ids in a row, including the template's. With None, nothing is truncated.
            truncation: Which text loses ids: "longest_first", "only_first" or "only_second". False turns it off.
            padding: "longest" pads to the longest row, and "max_length" to a fixed shape.
            pad_to_multiple_of: The length of the rows is rounded up to a multiple of this.
            pad_id: The id to pad with. The default is `pad_token_id`.
            padding_side, truncation_side: "left" or "right". The defaults are the model's own.
            stride: The number of ids that an overflowing row repeats from the one before.
            dtype: int64 or int32.
            return_overflowing_tokens: Whether what does not fit goes into further rows. `overflow_to_sample_mapping`
                then has the index of each row's text.
            return_offsets_mapping: Whether to add `offset_mapping`: the start and end of each id in its text.
            return_word_ids: Whether to add `word_ids`: the index of each id's word in its text, or -1.
            return_sequence_ids: Whether to add `sequence_ids`: 0 in the first text, 1 in the second, or -1.

        Raises:
            ValueError: An option cannot apply, or the rows need padding and there is no id for it.

        Example:
            >>> enc.model_inputs(["hello", "hello world"], pad_id=0)["attention_mask"].tolist()
            [[1, 0], [1, 1]]
            >>> rows = enc.model_inputs(["a b c"], max_length=2, stride=1, return_overflowing_tokens=True)
            >>> rows["input_ids"].tolist()
            [[64, 275], [275, 269]]
        """
        wanted = {
            "token_type_ids": return_token_type_ids,
            "offset_mapping": return_offsets_mapping,
            "word_ids": return_word_ids,
            "sequence_ids": return_sequence_ids,
        }
        options = row_options.Options(
            max_length=max_length,
            truncation=truncation,
            padding=padding,
            pad_to_multiple_of=pad_to_multiple_of,
            pad_id=self.pad_token_id if pad_id is None else pad_id,
            padding_side=padding_side or self._spec.padding_side,
            truncation_side=truncation_side or self._spec.truncation_side,
            stride=stride,
            dtype=dtype,
            overflows=bool(return_overflowing_tokens),
            extra_results=tuple(name for name, is_wanted in wanted.items() if is_wanted),
        )
        first, second = inputs.from_pairs(texts, pairs)
        model = rows.Model(self._bpe_engine, self._spec.template, self.max_token_value, lambda: self._space_table)
        documents = rows.Texts(first, second, allowed_special, inputs.thread_count(num_threads))
        return rows.model_inputs(model, documents, options)

    def template_size(self, pair: bool = False) -> int:
        """Returns the number of ids that `model_inputs` adds to one text, or to a pair of texts.

        Example:
            >>> enc.template_size()
            0
        """
        return row_templates.added_by(row_templates.row_for(self._spec.template, 2 if pair else 1))

    # Conversations

    def chat(self, template: str | os.PathLike[str] | None = None, **variables: Any) -> chats.Chat:
        """Returns a Chat, which turns conversations into text, ids and loss masks.

        Args:
            template: Jinja text, a Path, or the name of one of the model's templates. The default is the model's own.
            variables: The template's variables for every call, such as `enable_thinking` or `tools`.

        Raises:
            ValueError: The model has no chat template and none is given, or the template is not valid.

        Example:
            >>> chat = enc.chat("{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}")
            >>> chat.encode([{"role": "user", "content": "hello"}])
            [31373, 50256]
        """
        return self._chat_with(choosing.choose(self._spec_with_roles(), template), variables)

    def _chat_with(self, choice: choosing.Choice, variables: Mapping[str, Any]) -> chats.Chat:
        return chats.Chat(self, self._bpe_engine, self._spec_with_roles(), choice, variables)

    def _spec_with_roles(self) -> Spec:
        """Returns the Spec without BPE's tokens, and with the name and the roles that a user may have set."""
        return self._spec._replace(name=self.name, **self._settings())

    def encode_segments(self, segments: Iterable[tuple[str, bool]], *, continues: bool = False) -> list[int]:
        """Returns the ids of the joined texts. A control token matches only within the segments marked True.

        Args:
            segments: Pairs of a text and a bool, which is True for your own markup and False for anyone else's text.
            continues: Whether the text follows other text, so that the model puts no space before it.

        Example:
            >>> enc.encode_segments([("<|endoftext|>", True), ("<|endoftext|>", False)])
            [50256, 27, 91, 437, 1659, 5239, 91, 29]
        """
        return controls.encode_segments(self._segment_controls, self._spec, segments, continues)

    @lazy.cached
    def _segment_controls(self) -> controls.Controls:
        return controls.for_segments(self._bpe_engine, self._spec, self._template_text())

    def _template_text(self) -> str:
        has_settings = self._spec.chat.templates or self._spec.chat.problem
        return choosing.own_template_text(self._spec) if has_settings else ""

    @lazy.cached
    def control_tokens(self) -> frozenset[str]:
        """The texts of the special tokens, and of the other added tokens that the chat template writes."""
        return frozenset(controls.control_tokens(self._spec, self._template_text()))

    @property
    def added_tokens(self) -> dict[str, int]:
        """The id of each added token, special or not, by its text."""
        return {token.text: token.id for token in self._spec.added_tokens}

    # Token budgets. Here too, special tokens are plain text unless allowed.

    def encode_with_offsets(
        self, text: str, *, allowed_special: Allowed = frozenset()
    ) -> tuple[list[int], npt.NDArray[np.int64]]:
        """Returns the ids of a text, and an array with the start and end of each id's characters.

        Example:
            >>> ids, spans = enc.encode_with_offsets("hello world")
            >>> ids, spans.tolist()
            ([31373, 995], [[0, 5], [5, 11]])
        """
        ids, spans = _core.encode_with_spans(self._bpe_engine, text, allowed_special)
        return _core.block_to_list(ids), arrays.as_spans(spans)

    def truncate(
        self,
        text: str,
        max_tokens: int,
        *,
        keep: Literal["start", "end"] = "start",
        allowed_special: Allowed = frozenset(),
    ) -> str:
        """Returns the start or the end of a text, shortened at a token boundary to at most `max_tokens` ids.

        Example:
            >>> enc.truncate("one two three", 2), enc.truncate("one two three", 2, keep="end")
            ('one two', ' two three')
        """
        return budget.Budget(self._bpe_engine, text, max_tokens, allowed_special).truncate(keep)

    def chunks(
        self,
        text: str,
        max_tokens: int,
        *,
        overlap: int = 0,
        boundary: Literal["token", "word"] = "token",
        allowed_special: Allowed = frozenset(),
    ) -> Iterator[str]:
        """Yields consecutive chunks of a text, each of which encodes to at most `max_tokens` ids.

        Args:
            overlap: An upper bound on the tokens that a chunk repeats from the previous one.
            boundary: With "word", chunks start and end at white space, except in a word that is longer than a chunk.

        Raises:
            ValueError: A single character needs more than `max_tokens` ids.

        Example:
            >>> list(enc.chunks("one two three", 2))
            ['one two', ' three']
        """
        spans = budget.Budget(self._bpe_engine, text, max_tokens, allowed_special).chunk_spans(overlap, boundary)
        return (text[start:end] for start, end in spans)

    def chunk_spans(
        self,
        text: str,
        max_tokens: int,
        *,
        overlap: int = 0,
        boundary: Literal["token", "word"] = "token",
        allowed_special: Allowed = frozenset(),
    ) -> list[tuple[int, int]]:
        """Returns the start and end, in characters, of each chunk that `chunks` gives.

        Example:
            >>> enc.chunk_spans("one two three", 2)
            [(0, 7), (7, 13)]
        """
        return list(budget.Budget(self._bpe_engine, text, max_tokens, allowed_special).chunk_spans(overlap, boundary))

    # Decoding

    def stream_decoder(
        self,
        prompt: Ids = (),
        *,
        stop: str | Iterable[str] | None = None,
        stop_ids: Iterable[int] | None = None,
        skip_special: bool = False,
        skip_unknown: bool = False,
    ) -> _core.StreamDecoder:
        """Returns a decoder for ids that arrive one at a time.

        Args:
            prompt: The ids that come before the stream. Their text is never returned, and never stops it.
            stop, stop_ids: The strings and the ids that end the stream. They are not returned.
            skip_special: Whether to leave out special tokens.
            skip_unknown: Whether to leave out unknown ids, instead of raising KeyError.

        Example:
            >>> enc.stream_decoder([31373]).step(995)
            ' world'
            >>> stream = enc.stream_decoder(stop=["o w"])
            >>> stream.step(31373), stream.step(995), stream.stopped
            ('hell', '', 'o w')
        """
        stream = _core.StreamDecoder(self._bpe_engine, skip_special, skip_unknown)
        stream.step(prompt)
        if stop is not None or stop_ids is not None:
            strings = inputs.stop_strings(stop)
            # A special token that is left out has no text for a stop string to match.
            skipped = self._special_tokens if skip_special else {}
            ids = {skipped[text] for text in strings if isinstance(text, str) and text in skipped}
            stream._stop_at(strings, inputs.stop_ids(stop_ids) | ids)
        return stream

    def decode_single_token_bytes(self, token: int, *, skip_unknown: bool = False) -> bytes:
        """Returns the bytes of one token, which may be special. An unknown id raises KeyError, or is skipped as b"".

        Example:
            >>> enc.decode_single_token_bytes(995)
            b' world'
        """
        if skip_unknown and not self._bpe_engine.has_id(operator.index(token)):
            return b""
        return self._bpe_engine.token_bytes(token)

    def decode_tokens_bytes(self, tokens: Iterable[int], *, skip_unknown: bool = False) -> list[bytes]:
        """Returns the result of `decode_single_token_bytes` for each token.

        Example:
            >>> enc.decode_tokens_bytes([31373, 995])
            [b'hello', b' world']
        """
        options = _only_set(skip_unknown=skip_unknown)
        return [self.decode_single_token_bytes(token, **options) for token in inputs.as_list(tokens)]

    def decode_with_offsets(self, tokens: Iterable[int], *, skip_unknown: bool = False) -> tuple[str, list[int]]:
        """Returns the text, and the index of each token's first character. Invalid UTF-8 raises UnicodeDecodeError.

        Example:
            >>> enc.decode_with_offsets([31373, 995])
            ('hello world', [0, 5])
        """
        tokens = inputs.as_list(tokens)
        pieces = self.decode_tokens_bytes(tokens, **_only_set(skip_unknown=skip_unknown))
        if self._spec.decoding.strips_space or not isinstance(self._spec.model, Bpe):
            text = _core.EncodingBase.decode_bytes(self, tokens, skip_unknown=skip_unknown)
            pieces = outputs.as_in_text(pieces, text)
        offsets, characters = [], 0
        for piece in pieces:
            continues_character = b"\x80" <= piece < b"\xc0"
            offsets.append(characters - 1 if continues_character else characters)
            characters += len(piece.translate(None, _CONTINUATION_BYTES))
        return b"".join(pieces).decode(), offsets

    def decode_batch(
        self,
        batch: Iterable[Ids],
        *,
        errors: str = "replace",
        num_threads: int = 8,
        skip_special: bool = False,
        skip_unknown: bool = False,
    ) -> list[str]:
        """Returns the result of `decode` for each sequence of ids, or for each document of a TokenBatch.

        Example:
            >>> enc.decode_batch([[31373], [995]])
            ['hello', ' world']
        """
        options = _only_set(skip_special=skip_special, skip_unknown=skip_unknown)
        return inputs.map_documents(functools.partial(self.decode, errors=errors, **options), batch, num_threads)

    def decode_bytes_batch(
        self, batch: Iterable[Ids], *, num_threads: int = 8, skip_unknown: bool = False
    ) -> list[bytes]:
        """Returns the result of `decode_bytes` for each sequence of ids.

        Example:
            >>> enc.decode_bytes_batch([[31373], [995]])
            [b'hello', b' world']
        """
        decode = functools.partial(self.decode_bytes, **_only_set(skip_unknown=skip_unknown))
        return inputs.map_documents(decode, batch, num_threads)

    # The vocabulary

    def token_byte_values(self) -> list[bytes]:
        """Returns the bytes of every token that is not special, sorted.

        Example:
            >>> len(enc.token_byte_values())
            50256
        """
        return list(self._sorted_tokens)

    def vocab_bytes(self, size: int | None = None) -> list[bytes]:
        """Returns the bytes of each id in the middle of a text, as grammar engines want them. An unused id has b"".

        Args:
            size: The length of the list, such as the number of the model's logits. The default is `n_vocab`.

        Example:
            >>> enc.vocab_bytes()[995], enc.vocab_bytes(50304)[-1]
            (b' world', b'')
        """
        return outputs.bytes_by_id(self._bpe_engine, self.n_vocab if size is None else size)

    def token_string(self, token: int) -> str:
        """Returns a token as its model's file writes it, such as "##ble". An unknown id raises KeyError.

        Example:
            >>> enc.token_string(995)
            'Ġworld'
        """
        if operator.index(token) not in self._string_forms:
            raise KeyError(f"This encoding has no token with the id {token}. Was it made by another encoding?")
        return self._string_forms[operator.index(token)]

    @property
    def eot_token(self) -> int:
        """The id of `<|endoftext|>`, or the EOS id in a model that has no such token."""
        if "<|endoftext|>" in self._special_tokens or self.eos_token_id is None:
            return self._special_tokens["<|endoftext|>"]
        return self.eos_token_id

    @lazy.cached
    def special_tokens_set(self) -> set[str]:
        """The texts of the special tokens."""
        return set(self._special_tokens)

    def is_special_token(self, token: int) -> bool:
        """Returns whether an id belongs to a special token.

        Example:
            >>> enc.is_special_token(50256)
            True
        """
        if not hasattr(token, "__index__"):
            raise AssertionError(f"A token id must be an integer, not {type(token).__name__}.")
        return operator.index(token) in self._special_token_values

    @property
    def n_vocab(self) -> int:
        """The highest id plus one. Some lower ids may be unused."""
        return self.max_token_value + 1

    def with_special_tokens(self, tokens: Iterable[str] | Mapping[str, int], *, name: str | None = None) -> Encoding:
        """Returns a new Encoding with more special tokens. Existing tokens keep their ids.

        Args:
            tokens: The new tokens, which get the next free ids, or a mapping from each token to its id.

        Raises:
            ValueError: An id is taken, or a token already has a different id.

        Example:
            >>> enc.with_special_tokens(["<|user|>"]).encode("<|user|>", allowed_special="all")
            [50257]
        """
        spec = extending.with_special_tokens(self._to_spec(), tokens, self.n_vocab, self._bpe_engine.has_id)
        return from_spec(spec._replace(name=self.name if name is None else name))

    @property
    def piece_cache_bytes(self) -> int:
        """The size limit of each thread's piece cache. It can be set."""
        return self._bpe_engine.cache_bytes

    @piece_cache_bytes.setter
    def piece_cache_bytes(self, size: int) -> None:
        self._bpe_engine.cache_bytes = size

    # Private in tiktoken, but used by its dependants

    @lazy.cached
    def _mergeable_ranks(self) -> dict[bytes, int]:
        return self._bpe_engine.vocabulary.ranks()

    def _encode_single_piece(self, text_or_bytes: str | bytes) -> list[int]:
        """Encodes without splitting or special tokens."""
        return unstable.encode_piece(self._bpe_engine, inputs.as_bytes(text_or_bytes))

    def _encode_bytes(self, text: bytes) -> list[int]:
        """Encodes bytes. From the first that is not UTF-8, all join the last piece."""
        if not isinstance(text, bytes):
            raise TypeError(f"The text must be bytes, not {type(text).__name__}.")
        try:
            return _core.EncodingBase.encode_ordinary(self, text.decode())
        except UnicodeDecodeError as error:
            valid = text[: error.start].decode()
            invalid = text[error.start :]
        unstable.require_plain(self._bpe_engine, self.name, "Encoding invalid UTF-8")
        stable, rest = unstable.split_off_unstable(
            self._bpe_engine, _core.EncodingBase.encode_ordinary(self, valid), valid
        )
        return stable + self._encode_single_piece(rest + invalid)

    # Saving and pickling

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a tokenizer.json for tokenizers (`.json`), or a rank file for tiktoken (`.tiktoken`).

        It raises ValueError if that format would give different ids.

        Example:
            >>> enc.save("tokenizer.json")
        """
        saving.save(self._to_spec(), self._bpe_engine.vocabulary, os.fsdecode(path))

    def save_pretrained(self, folder: str | os.PathLike[str]) -> None:
        """Writes a folder that `from_pretrained` and transformers' AutoTokenizer load, with the same ids.

        It has the roles of the tokens, the sides for padding and truncation, and the chat templates.

        Raises:
            ValueError: A tokenizer.json would give different ids. Nothing is written.
            FileExistsError: The folder has another tokenizer's chat template.

        Example:
            >>> enc.save_pretrained("model")
            >>> fastbpe.from_pretrained("model").eos_token_id
            50256
        """
        saved_folder.save(self._to_spec(), self._bpe_engine.vocabulary, os.fsdecode(folder))

    def __reduce__(self) -> tuple[Any, ...]:
        return copyreg.__newobj__, (type(self),), self.__getstate__()  # type: ignore[attr-defined]

    def __getstate__(self) -> dict[str, Any]:
        return pickled.to_state(self._to_spec())

    def __setstate__(self, value: str | dict[str, Any]) -> None:
        """It also takes tiktoken's two forms: a registered name, or the constructor's arguments."""
        if isinstance(value, str):
            value = _state_for_name(value)
        if "fastbpe_format" in value:
            with pickled.naming_damage():
                self._load_spec(pickled.from_state(value))
            if type(self).__init__ is Encoding.__init__:
                return
            ranks, specials = self._mergeable_ranks, self._special_tokens
            value = {"name": self.name, "pat_str": self._pat_str, "mergeable_ranks": ranks, "special_tokens": specials}
        # As in tiktoken, a subclass's constructor runs again, if it takes these arguments.
        initialize = type(self).__init__ if _accepts(type(self).__init__, self, **value) else Encoding.__init__
        initialize(self, **value)

    # Helpers

    @lazy.cached
    def _sorted_tokens(self) -> list[bytes]:
        return sorted(self._bpe_engine.vocabulary.ranks())

    @lazy.cached
    def _string_forms(self) -> dict[int, str]:
        return string_forms.string_forms(self._to_spec())

    @lazy.cached
    def _space_table(self) -> bytes:
        return trim.space_table(string_forms.string_forms(self._to_spec()), self._spec.added_tokens)

    @lazy.cached
    def _other_tokens(self) -> dict[bytes, int]:
        """Merging does not know these: added tokens, bytes to fall back to, and other models' string forms."""
        vocabulary = self._bpe_engine.vocabulary
        others = {}
        if not isinstance(self._spec.model, Bpe):
            others = {text: token for token, text in self._spec.model.tokens.by_id().items()}
        elif vocabulary.by_character:
            others = {
                text: token for token, text in table_cache.tokens_of(vocabulary).by_id().items() if len(text) == 1
            }
        return others | {token.text.encode(): token.id for token in self._spec.added_tokens}

    def _overrides(self, method: str) -> bool:
        """tiktoken's batch calls go through a method that a subclass or an instance has replaced."""
        return method in self.__dict__ or getattr(type(self), method) is not getattr(_core.EncodingBase, method)

    def _encode_to_lists(
        self, texts: Iterable[str], allowed: Allowed, disallowed: Disallowed, num_threads: int | None
    ) -> list[list[int]]:
        texts = tuple(texts)
        if not all(issubclass(kind, str) for kind in set(map(type, texts))):
            index = next(index for index, text in enumerate(texts) if not isinstance(text, str))
            raise TypeError(f"Document {index} must be str, not {type(texts[index]).__name__}.")
        threads = min(inputs.thread_ceiling(num_threads), cpus.default_threads())
        documents = _core.ObjectDocuments(texts)
        return _core.to_lists(*_core.encode_documents(self._bpe_engine, documents, allowed, disallowed, threads, 4))


class as_tiktoken:
    """After `install_as_tiktoken`, pickles name the class by this path."""

    Encoding = Encoding


# For fastbpe's other modules, which never touch an Encoding's private attributes.


def from_spec(spec: Spec) -> Encoding:
    encoding = Encoding.__new__(Encoding)
    encoding._load_spec(spec)
    return encoding


def spec_of(encoding: Encoding) -> Spec:
    """Returns the Spec, for which it copies the whole vocabulary out of the engine."""
    return encoding._to_spec()


def engine_of(encoding: Encoding) -> _core.Engine:
    return encoding._bpe_engine


def _state_for_name(name: str) -> dict[str, Any]:
    if name in names.loaded:
        return dict(names.loaded[name].__getstate__())
    found = names.definition(name, names.latest_constructors or names.find_constructors())
    return (from_spec(found) if isinstance(found, Spec) else Encoding(**found)).__getstate__()


def _only_set(**flags: bool) -> dict[str, Any]:
    """Leaves out the flags that are off, because a subclass's method with tiktoken's signature does not take them."""
    return {name: True for name, is_set in flags.items() if is_set}


def _accepts(function: Callable[..., Any], *arguments: Any, **options: Any) -> bool:
    try:
        inspect.signature(function).bind(*arguments, **options)
    except TypeError:
        return False
    return True
