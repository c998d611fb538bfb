"""The settings that transformers keeps beside a tokenizer's file, combined as transformers 5 combines them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import Any

from fastbpe._formats import limits
from fastbpe._formats.added_tokens import IdOf, add_tokens, in_order
from fastbpe._formats.fields import field, parse_json
from fastbpe._spec import AddedToken, Spec
from fastbpe._util import lazy, storage

TOKENIZER, SPECIAL_MAP, MODEL, ADDED = FILE_NAMES = (
    "tokenizer_config.json", "special_tokens_map.json", "config.json", "added_tokens.json",
)  # fmt: skip
GENERIC_CLASSES = ("pretrained", "tokenizersbackend")  # as `model_kind` gives them; these follow the file
# In the order in which new tokens get their ids.
_ROLES = tuple(f"{role}_token" for role in ("bos", "eos", "unk", "sep", "pad", "cls", "mask"))
_LISTED, _EXTRA, _OLD_EXTRA = "added_tokens_decoder", "extra_special_tokens", "additional_special_tokens"
_CUSTOM = "model_specific_special_tokens"
_USUAL_NAMES = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>", "<\uff5cbegin\u2581of\u2581sentence\uff5c>"),
    "eos": ("</s>", "<eos>", "<|end_of_text|>", "<\uff5cend\u2581of\u2581sentence\uff5c>", "<|endoftext|>"),
    "pad": ("[PAD]", "<pad>"),
}
Entry = dict[str, Any]  # an added token as JSON


def text_of(token: Any) -> str:
    text = token.get("content") if isinstance(token, dict) else token
    return text if isinstance(text, str) else ""


def _as_special(token: Any) -> Any:
    return token | {"special": True} if isinstance(token, dict) else token


def _invalid(name: str, value: Any, expected: str) -> ValueError:
    return ValueError(f"in the model's settings, {name} is {value!r:.60}, but it must be {expected}. Fix that setting.")


def _checked(name: str, token: Any) -> Any:
    if not isinstance(token, (str, dict)):
        raise _invalid(name, token, "a token's text")
    return token


class Settings(dict[str, dict[str, Any]]):
    """Each file's content by its name, read on first use. A missing file is empty, as all are with no folder."""

    def __init__(self, folder: str | None) -> None:
        self.folder = folder

    def __missing__(self, name: str) -> dict[str, Any]:
        if self.folder is None or not storage.is_file(path := os.path.join(self.folder, name)):
            return self.setdefault(name, {})
        try:
            return self.setdefault(name, parse_json(limits.read_file(path)))
        except ValueError as error:
            raise ValueError(f"in {name} beside it, {error}") from None

    def option(self, name: str, kind: type) -> Any:
        """A value of tokenizer_config.json, or None."""
        value = self[TOKENIZER].get(name)
        if value is not None and type(value) is not kind:
            raise _invalid(name, value, f"a {kind.__name__}")
        return value

    def model_kind(self) -> str | None:
        """The tokenizer's class or else the model's type, in lower case, as "gpt2" or "qwen2"."""
        named = (self.option("tokenizer_class", str) or "").removesuffix("Fast").removesuffix("Tokenizer")
        return str(named or field(self[MODEL], "model_type", str, "")).lower() or None

    def refuse_unsupported(self) -> None:
        for name in ("split_special_tokens", "fast_tokenizer_files"):
            if self._merged.get(name):
                raise ValueError(
                    f"the setting {name} in {TOKENIZER} is not supported. To load the tokenizer without its "
                    "settings, pass the path of its file to fastbpe.from_file."
                )

    @lazy.cached
    def _merged(self) -> dict[str, Any]:
        """tokenizer_config.json, with special_tokens_map.json laid over it if the folder has the older layout."""
        merged = dict(self[TOKENIZER])
        if _OLD_EXTRA in merged and not merged.get(_EXTRA):
            merged[_EXTRA] = merged.pop(_OLD_EXTRA)
        names = [key for key in merged if key.endswith("_token") and key not in _ROLES and type(merged[key]) is str]
        custom = {name: merged.pop(name) for name in names}
        if isinstance(merged.get(_EXTRA), dict):
            custom |= merged.pop(_EXTRA)
        merged[_CUSTOM] = custom or dict(self.option(_CUSTOM, dict) or {})
        for key, value in () if _LISTED in merged else self[SPECIAL_MAP].items():
            if key == _EXTRA and isinstance(value, dict):
                merged[_CUSTOM] |= value
                merged.pop(_EXTRA, None)
            elif key == _EXTRA and isinstance(value, list):
                merged[key] = [*self._token_list(merged, key), *map(_as_special, value)]
            elif key != _CUSTOM:
                merged[key] = _as_special(value)
        return merged

    @staticmethod
    def _token_list(merged: dict[str, Any], name: str) -> list[Any]:
        tokens = merged.get(name) or []
        if not isinstance(tokens, list):
            raise _invalid(name, tokens, "a list of tokens")
        return [_checked(f"an item of {name}", token) for token in tokens]

    def named_tokens(self, defaults: Mapping[str, str]) -> list[Any]:
        """The tokens that have a role, such as `eos_token` or `image_token`, each as its text or as JSON."""
        listed = {text_of(entry): entry for entry in self.listed_tokens().values()}
        merged = {**defaults, **self._merged}
        merged |= {role: listed[text] for role in _ROLES if (text := text_of(self._merged.get(role))) in listed}
        others = {key: token for key, token in merged.items() if key.endswith("_token") and text_of(token)}
        named = {role: merged.get(role) for role in _ROLES} | others | merged[_CUSTOM]
        return [_checked(role, token) for role, token in named.items() if token is not None]

    def token_for(self, role: str, default: str) -> Any:
        """Its text, or its JSON."""
        return _checked(role, self._merged.get(role) or default)

    def extra_tokens(self, *, older_name: bool = True) -> list[Any]:
        """The special tokens that have no role. Without `older_name`, special_tokens_map.json's old key is skipped."""
        return self._token_list(self._merged, _OLD_EXTRA if older_name and _EXTRA not in self._merged else _EXTRA)

    def has_extra_tokens(self) -> bool:
        """Whether the settings give a list of extra tokens, even an empty one."""
        return _EXTRA in self._merged

    def listed_tokens(self) -> dict[int, Entry]:
        """The tokens that the settings list with an id."""
        if _LISTED in self[TOKENIZER]:
            listed = self.option(_LISTED, dict) or {}
            for number, entry in listed.items():
                if not (number.isdecimal() and len(number) <= 10 and isinstance(entry, dict)):
                    raise _invalid(f"an item of {_LISTED}", {number: entry}, "an id and a token")
            return {int(number): entry for number, entry in listed.items()}
        named = [*map(self._merged.get, _ROLES), *self.extra_tokens(older_name=False)]
        # At this point, transformers has not yet read the tokens that tokenizer_config.json gives as JSON.
        special = {text_of(token) for token in named if not (isinstance(token, dict) and "__type" in token)}
        return {
            field(self[ADDED], text, int): {
                "content": text,
                "special": text in special,
                "normalized": text not in special,
            }
            for text in self[ADDED]
        }

    def add_tokens(
        self,
        own: Sequence[AddedToken],
        id_of: IdOf,
        size: int,
        *,
        defaults: Mapping[str, str] | None = None,
        listed: dict[int, Entry] | None = None,
        older_extras: bool = True,
    ) -> tuple[AddedToken, ...]:
        """A tokenizer's `own` added tokens, with those that the settings add or change.

        `defaults` names the tokens for roles that the settings leave out. `listed` replaces `listed_tokens()`.
        """
        listed = self.listed_tokens() if listed is None else listed
        entries = [entry for _, entry in sorted(listed.items())]
        present = {*(token.text for token in own), *map(text_of, entries)}
        named = self.named_tokens(defaults or {})
        new = {
            repr(token): token
            for token in named + self.extra_tokens(older_name=older_extras)
            if text_of(token) not in present
        }
        entries += [token if isinstance(token, dict) else {"content": token, "special": True} for token in new.values()]
        limits.check_count(len(entries), "added tokens")
        with_role = set(map(text_of, named))
        entries = [_as_special(entry) if text_of(entry) in with_role else entry for entry in entries]
        tokens = add_tokens(own, entries, id_of, size)
        # Corpus fingerprints depend on the order: a file's own tokens, and then the others as they are listed.
        return in_order(tokens, [*(token.text for token in own), *map(text_of, listed.values())])

    def listed_over(self, own: Sequence[AddedToken]) -> dict[int, Entry]:
        """`listed_tokens` beside a tokenizer.json. In the older layout, that file's entries come before them."""
        listed = self.listed_tokens()
        if _LISTED in self[TOKENIZER]:
            return listed
        flags = AddedToken._fields[2:]
        return listed | {t.id: {"content": t.text, **{flag: getattr(t, flag) for flag in flags}} for t in own}

    def mentioned_texts(self) -> list[str]:
        """Every special token that either file names, in the order of the files."""
        tokens = []
        for key, value in [*self[TOKENIZER].items(), *self[SPECIAL_MAP].items()]:
            if key.endswith(("_token", "_special_tokens")):
                tokens += value if isinstance(value, list) else [value]
        return list(filter(None, map(text_of, tokens)))

    def _marker(self, role: str, own: int | None, added: dict[str, int], vocab: dict[str, int]) -> int | None:
        # Where transformers ignores special_tokens_map.json, it is still better than a guess.
        for name in (TOKENIZER, SPECIAL_MAP, MODEL) if own is None else (TOKENIZER, MODEL):
            source = self._merged if name == TOKENIZER else self[name]
            text = text_of(source.get(f"{role}_token"))
            if text and (text in added or text in vocab):
                return added.get(text, vocab.get(text))
            if f"{role}_token" in source and name == TOKENIZER:
                return None
            token = source.get(f"{role}_token_id")
            if type(token) is int and (token in added.values() or token in vocab.values()):
                return token
        return next((added[text] for text in _USUAL_NAMES[role] if text in added), None) if own is None else own

    def with_markers(self, spec: Spec, vocab: dict[str, int]) -> Spec:
        """BOS, EOS and padding are what the settings say, or else the file, or else the usual names."""
        added = {token.text: token.id for token in spec.added_tokens} | spec.special_tokens
        sides = dict.fromkeys(spec.left_sides, "left") | self[TOKENIZER]
        return spec._replace(
            bos_token_id=self._marker("bos", spec.bos_token_id, added, vocab),
            eos_token_id=self._marker("eos", spec.eos_token_id, added, vocab),
            pad_token_id=self._marker("pad", spec.pad_token_id, added, vocab),
            left_sides=tuple(name for name in ("padding_side", "truncation_side") if sides.get(name) == "left"),
        )
