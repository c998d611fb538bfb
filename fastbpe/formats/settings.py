"""The settings that transformers keeps beside a tokenizer's file."""

from __future__ import annotations

import os
from typing import Any

from fastbpe import limits
from fastbpe.formats.fields import damaged, field, parse_json
from fastbpe.formats.tokenizer_json import read_added_token
from fastbpe.spec import AddedToken, Spec

TOKENIZER, SPECIAL_MAP, MODEL, ADDED = FILE_NAMES = (
    "tokenizer_config.json", "special_tokens_map.json", "config.json", "added_tokens.json",
)  # fmt: skip
_USUAL_NAMES = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>", "<\uff5cbegin\u2581of\u2581sentence\uff5c>"),
    "eos": ("</s>", "<eos>", "<|end_of_text|>", "<\uff5cend\u2581of\u2581sentence\uff5c>", "<|endoftext|>"),
}


def _text_of(token: Any) -> str | None:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else None


class Settings(dict[str, dict[str, Any]]):
    """Each file's content by its name, read on first use. A missing file is empty, as all are with no folder."""

    def __init__(self, folder: str | None) -> None:
        self._folder = folder

    def __missing__(self, name: str) -> dict[str, Any]:
        path = os.devnull if self._folder is None else os.path.join(self._folder, name)
        try:
            return self.setdefault(name, parse_json(limits.read_file(path)) if os.path.isfile(path) else {})
        except ValueError as error:
            raise ValueError(f"in {name} beside it, {error}") from None

    def model_kind(self) -> str | None:
        """In lower case, as "gpt2" or "qwen2"."""
        named = field(self[TOKENIZER], "tokenizer_class", str, "").removesuffix("Fast").removesuffix("Tokenizer")
        return str(named or field(self[MODEL], "model_type", str, "")).lower() or None

    def special_texts(self) -> list[str]:
        tokens = []
        for key, value in [*self[TOKENIZER].items(), *self[SPECIAL_MAP].items()]:
            if key.endswith(("_token", "_special_tokens")):
                tokens += value if isinstance(value, list) else [value]
        return list(filter(None, map(_text_of, tokens)))

    def added_tokens(self) -> list[AddedToken]:
        tokens = {}
        for text in self[ADDED]:
            special = text in self.special_texts()
            tokens[text] = AddedToken(text, field(self[ADDED], text, int), special, normalized=not special)
        for number, entry in field(self[TOKENIZER], "added_tokens_decoder", dict, {}).items():
            if not number.isdecimal():
                damaged(f"in {TOKENIZER} beside it, an added token has the id {number!r:.60}")
            token = read_added_token(entry, int(number))
            tokens[token.text] = token
        return list(tokens.values())

    def _marker(self, role: str, own: int | None, added: dict[str, int], vocab: dict[str, int]) -> int | None:
        for name in (TOKENIZER, SPECIAL_MAP, MODEL):
            if f"{role}_token" in self[name]:
                text = _text_of(self[name][f"{role}_token"]) or ""
                return added.get(text, vocab.get(text)) if text else None
            token = self[name].get(f"{role}_token_id")
            if type(token) is int and (token in added.values() or token in vocab.values()):
                return token
        return next((added[text] for text in _USUAL_NAMES[role] if text in added), None) if own is None else own

    def with_markers(self, spec: Spec, vocab: dict[str, int]) -> Spec:
        """BOS and EOS are what the settings say, or else the file, or else the usual names."""
        added = {token.text: token.id for token in spec.added_tokens} | spec.special_tokens
        return spec._replace(
            bos_token_id=self._marker("bos", spec.bos_token_id, added, vocab),
            eos_token_id=self._marker("eos", spec.eos_token_id, added, vocab),
        )
