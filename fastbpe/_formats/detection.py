"""From a model's file to a Spec, telling the format by content."""

from __future__ import annotations

import itertools
import os
import re
from typing import Any

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._formats import (
    fields,
    folder_rules,
    limits,
    rank_file,
    sentencepiece_model,
    tekken,
    tokenizer_json,
    vocab_merges,
)
from fastbpe._formats.settings import Settings
from fastbpe._loading import published
from fastbpe._spec import DeferredTokens, PackedTokens, Spec, Split, patterns
from fastbpe._util.text_files import as_utf8, decode_text

_PARTNERS = {"vocab.json": "merges.txt", "encoder.json": "vocab.bpe"}
_RANK_LINE = re.compile(rb"\s*[A-Za-z0-9+/=]+[ \t]+[0-9]+[ \t]*(?:[\r\n]|\Z)")


def _read(path: str) -> bytes:
    return as_utf8(limits.read_file(path), os.path.basename(path))


def _partner(path: str, partners: dict[str, str]) -> str:
    for own, other in partners.items():
        if path.lower().endswith(own) and limits.is_file(partner := path[: -len(own)] + other):
            return partner
    usual = os.path.join(os.path.dirname(path), next(iter(partners.values())))
    if not limits.is_file(usual):
        raise ValueError(f"it is half of a tokenizer, and {usual} is missing. Put that file beside it.")
    return usual


class Reader:
    """Reads one file. Errors name the fault, and the caller adds the file."""

    def __init__(
        self,
        path: str,
        pattern: str | tuple[Split, ...] | None,
        specials: dict[str, int] | None,
        settings: Settings,
        whole_folder: bool,
    ) -> None:
        self.path, self.pattern, self.specials, self.settings = path, pattern, specials, settings
        self.folder, self.name = os.path.split(path)
        self.whole_folder = whole_folder
        # A file that has added tokens of its own takes only BOS and EOS from the settings, when it is loaded alone.
        self.applied = settings if whole_folder else Settings(None)
        self.vocab: dict[str, int] = {}  # if the file is one of strings
        self._vocabulary: _core.Vocabulary | None = None

    def spec(self) -> Spec:
        self.applied.refuse_unsupported()
        spec = self._read()
        return self.settings.with_markers(spec, self.vocab)

    def _compiled(self, spec: Spec) -> _core.Vocabulary:
        self._vocabulary = table_cache.vocabulary_for(spec.tokens)  # held, so that the engine finds it in memory
        return self._vocabulary

    def _read(self) -> Spec:
        data = _read(self.path)
        start = data[:4096].lstrip()
        fields.check_not_a_pointer(data)
        if sentencepiece_model.is_model(data):
            self._refuse_arguments("a SentencePiece model")
            return sentencepiece_model.to_spec(self.name, data, self.applied)
        if start.startswith(b"{"):
            return self._from_json(data)
        if _RANK_LINE.match(start) and not self.name.endswith(tuple(_PARTNERS.values())):
            return self._from_ranks(data)
        if start.startswith(b"#version") or self.name.endswith(tuple(_PARTNERS.values())):
            vocab = _partner(self.path, {merges: vocab for vocab, merges in _PARTNERS.items()})
            return self._from_pair(fields.parse_json(_read(vocab)), data)
        what = f"it starts with {data[:24]!r}" if data else "it is empty"
        raise ValueError(
            f"{what}. Expected a tokenizer.json, a SentencePiece model, a tekken.json, a vocab.json or a rank file."
        )

    def _refuse_arguments(self, kind: str) -> None:
        if self.pattern is not None or self.specials is not None:
            raise ValueError(f"it is {kind}, which has its own pattern and special tokens. Leave those arguments out.")

    def _from_json(self, data: bytes) -> Spec:
        content = fields.parse_json(data)
        is_vocab = bool(content) and all(type(token) is int for token in itertools.islice(content.values(), 200))
        if is_vocab and (len(content) >= 200 or self.name.lower().endswith(tuple(_PARTNERS))):
            return self._from_pair(content, _read(_partner(self.path, _PARTNERS)))
        if isinstance(content.get("model"), dict) or "added_tokens" in content or "pre_tokenizer" in content:
            self._refuse_arguments("a tokenizer.json")
            spec = tokenizer_json.to_spec(self.name, content, data, self.applied)
            self.vocab = content["model"]["vocab"]
            return self._tekken_instead(spec) or folder_rules.with_step_options(spec, self.applied)
        if isinstance(content.get("config"), dict):
            self._refuse_arguments("a tekken.json")
            return self._from_tekken(content, data)
        raise ValueError("it is JSON, but holds no vocabulary. Is there a tokenizer.json beside it?")

    def _tekken_instead(self, spec: Spec) -> Spec | None:
        """Some of Mistral's folders have a tokenizer.json that was converted with the wrong pattern."""
        path = os.path.join(self.folder, "tekken.json")
        if not self.whole_folder or not limits.is_file(path) or not folder_rules.may_be_mistral(self.settings):
            return None
        if spec.pattern == patterns.TEKKEN:
            return None
        self.path, self.name, self.vocab = path, "tekken.json", {}
        data = _read(path)
        return self._from_tekken(fields.parse_json(data), data)

    def _from_tekken(self, content: dict[str, Any], data: bytes) -> Spec:
        spec = tekken.to_spec(self.name, content, data)
        return folder_rules.with_tekken_tokens(spec, self._compiled(spec), self.applied)

    def _from_pair(self, vocab: dict[str, Any], merges: bytes) -> Spec:
        limits.check_lines(merges)
        lines = [line for line in re.split("[\r\n]", decode_text(merges, "the merges")) if line]
        self.vocab, self.settings = vocab, Settings(self.folder)
        try:
            return vocab_merges.to_spec(
                self.name, vocab, lines, self.settings, self.pattern, self.specials, self.whole_folder
            )
        except ValueError as error:
            raise ValueError(f"in vocab.json and merges.txt, {error}") from None

    def _from_ranks(self, data: bytes) -> Spec:
        limits.check_lines(data)
        file = rank_file.RankFile(self.name, data)
        if file.digest.hex() not in published.BY_DIGEST:
            # A published file is still that file with other line ends.
            lines = filter(None, map(bytes.strip, data.splitlines()))
            file = rank_file.RankFile(self.name, b"\n".join([*lines, b""]))
        if known := published.BY_DIGEST.get(file.digest.hex()):
            spec = known(file)
        elif self.pattern is None:
            rank_file.parse_strictly(data)
            raise ValueError(
                "it is a rank file, which holds no split pattern, and it is not one of the published files (or is one "
                "cut short). Pass pattern= to fastbpe.from_file, or --pattern to a command: a regex, or a name such as "
                "'o200k_base'."
            )
        else:
            tokens = DeferredTokens([data], lambda: PackedTokens.from_ranks(rank_file.parse_strictly(data)))
            spec = Spec(self.name, self.pattern, tokens, {})
        if self.specials is not None:
            spec = spec._replace(special_tokens=self.specials, added_tokens=(), bos_token_id=None, eos_token_id=None)
        else:
            spec = folder_rules.with_rank_file_tokens(spec, self._compiled(spec), self.settings)
        return spec._replace(pattern=self.pattern or spec.pattern)
