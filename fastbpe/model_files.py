"""From a model's file to a Spec, telling the format by content."""

from __future__ import annotations

import os
import re
from collections.abc import Callable
from typing import Any

from fastbpe import limits, published
from fastbpe.formats import fields, rank_file, sentencepiece_model, tekken, tokenizer_json, vocab_merges
from fastbpe.formats.settings import TOKENIZER, Settings
from fastbpe.spec import DeferredTokens, PackedTokens, Spec, Split
from fastbpe.text_files import as_utf8, decode_text

_PARTNERS = {"vocab.json": "merges.txt", "encoder.json": "vocab.bpe"}
_RANK_LINE = re.compile(rb"\s*[A-Za-z0-9+/=]+[ \t]+[0-9]+[ \t]*(?:[\r\n]|\Z)")


def _read(path: str) -> bytes:
    return as_utf8(limits.read_file(path), os.path.basename(path))


def _partner(path: str, partners: dict[str, str]) -> str:
    for own, other in partners.items():
        if path.lower().endswith(own) and os.path.isfile(partner := path[: -len(own)] + other):
            return partner
    usual = os.path.join(os.path.dirname(path), next(iter(partners.values())))
    if not os.path.isfile(usual):
        raise ValueError(f"it is half of a tokenizer, and {usual} is missing. Put that file beside it.")
    return usual


class Reader:
    """Reads one file. Errors name the fault, and the caller adds the file."""

    def __init__(
        self, path: str, pattern: str | tuple[Split, ...] | None, specials: dict[str, int] | None, settings: Settings
    ) -> None:
        self.path, self.pattern, self.specials, self.settings = path, pattern, specials, settings
        self.folder, self.name = os.path.split(path)
        self.vocab: dict[str, int] = {}  # if the file is one of strings

    def spec(self, whole_folder: bool) -> Spec:
        spec = self._file_alone()
        return self.settings.with_markers(self._with_added(spec) if whole_folder else spec, self.vocab)

    def _with_added(self, spec: Spec) -> Spec:
        """transformers also applies the tokens that only the settings have."""
        known = {*spec.special_tokens, *(token.text for token in spec.added_tokens)}
        added = [token for token in self.settings.added_tokens() if token.text not in known]
        if self.vocab:
            taken = {*self.vocab.values(), *(token.id for token in spec.added_tokens)}
            added = [token for token in added if token.text not in self.vocab and token.id not in taken]
            return spec._replace(added_tokens=(*spec.added_tokens, *added))
        size = max([*spec.all_special_tokens().values(), *spec.tokens.packed().by_id()]) + 1 if added else 0
        prefix = self.settings[TOKENIZER].get("add_prefix_space")
        if any(token.id >= size for token in added) or prefix not in (None, spec.shape.prepend):
            raise ValueError(
                "the settings beside it add tokens or change the prefix space, which only transformers defines for "
                "this format. Load it there, and call save_pretrained to write a tokenizer.json."
            )
        return spec

    def _file_alone(self) -> Spec:
        data = _read(self.path)
        start = data[:4096].lstrip()
        if start.startswith(b"version https://git-lfs"):
            raise ValueError("it is a Git LFS pointer, not the file itself. Run `git lfs pull`.")
        if sentencepiece_model.is_model(data):
            return self._complete("a SentencePiece model", lambda: sentencepiece_model.to_spec(self.name, data))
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

    def _complete(self, kind: str, read: Callable[[], Spec]) -> Spec:
        if self.pattern is not None or self.specials is not None:
            raise ValueError(f"it is {kind}, which has its own pattern and special tokens. Leave those arguments out.")
        return read()

    def _from_json(self, data: bytes) -> Spec:
        content = fields.parse_json(data)
        if isinstance(content.get("model"), dict) or "added_tokens" in content or "pre_tokenizer" in content:
            spec = self._complete("a tokenizer.json", lambda: tokenizer_json.to_spec(self.name, content, data))
            self.vocab = content["model"]["vocab"]
            return spec
        if isinstance(content.get("config"), dict):
            return self._complete("a tekken.json", lambda: tekken.to_spec(self.name, content, data))
        if not content or not isinstance(next(iter(content.values())), int) or len(content) < 200:
            raise ValueError("it is JSON, but holds no vocabulary. Is there a tokenizer.json beside it?")
        return self._from_pair(content, _read(_partner(self.path, _PARTNERS)))

    def _from_pair(self, vocab: dict[str, Any], merges: bytes) -> Spec:
        limits.check_lines(merges)
        lines = [line for line in re.split("[\r\n]", decode_text(merges, "the merges")) if line]
        self.vocab, self.settings = vocab, Settings(self.folder)
        try:
            return vocab_merges.to_spec(self.name, vocab, lines, self.settings, self.pattern, self.specials)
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
        return spec._replace(pattern=self.pattern or spec.pattern)
