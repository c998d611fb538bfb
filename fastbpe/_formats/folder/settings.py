"""The settings that transformers keeps beside a tokenizer's file, combined as transformers 5 combines them."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

from fastbpe._formats.common import limits
from fastbpe._formats.common.added_tokens import IdOf, add, from_json, in_order
from fastbpe._formats.common.fields import field, parse_json
from fastbpe._spec import AddedToken, Side, Spec
from fastbpe._util import lazy, storage

if TYPE_CHECKING:
    from fastbpe._formats.folder import model_types
    from fastbpe._formats.folder.classes import TokenizerClass
else:
    model_types = lazy.Module("fastbpe._formats.folder.model_types")

TOKENIZER, SPECIAL_MAP, MODEL, ADDED = FILE_NAMES = (
    "tokenizer_config.json", "special_tokens_map.json", "config.json", "added_tokens.json",
)  # fmt: skip
GENERATION, CHAT_JSON, CHAT_TEMPLATE = CHAT_FILE_NAMES = (
    "generation_config.json", "chat_template.json", "chat_template.jinja",
)  # fmt: skip
MORE_TEMPLATES = "additional_chat_templates"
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


def length_limit(setting: Any) -> int | None:
    """Reads `model_max_length`. For no limit, transformers writes a huge number, such as 1e30."""
    is_number = type(setting) in (int, float)
    return int(setting) if is_number and 1 <= setting < 10**15 else None


def more_template_files(folder: str) -> list[str]:
    """Returns the paths, within the folder, of the chat templates that have a name."""
    inner = os.path.join(folder, MORE_TEMPLATES)
    names = sorted(os.listdir(inner)) if os.path.isdir(inner) else []
    return [f"{MORE_TEMPLATES}/{name}" for name in names if name.endswith(".jinja")]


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

    def option(self, name: str, kind: type, default: Any = None) -> Any:
        """Returns a value of tokenizer_config.json. A null counts as missing."""
        value = self[TOKENIZER].get(name)
        if value is not None and type(value) is not kind:
            raise _invalid(name, value, f"a {kind.__name__}")
        return default if value is None else value

    def tokenizer_class(self, *, is_byte_level: bool = False) -> TokenizerClass:
        name = self.option("tokenizer_class", str) or field(self[MODEL], "tokenizer_class", str, "")
        model_type = field(self[MODEL], "model_type", str, "")
        has_own_code = bool(self[TOKENIZER].get("auto_map"))
        return model_types.choose_class(name, model_type, has_own_code=has_own_code, is_byte_level=is_byte_level)

    def refuse_unsupported(self) -> None:
        for name in ("split_special_tokens", "fast_tokenizer_files"):
            if self._merged.get(name):
                raise ValueError(
                    f"the setting {name} in {TOKENIZER} is not supported. To load the tokenizer without its "
                    "settings, pass the path of its file to fastbpe.from_file."
                )
        self.refuse_unsupported_class()

    def refuse_unsupported_class(self) -> None:
        tokenizer_class = self.tokenizer_class()
        if tokenizer_class.is_refused:
            raise ValueError(
                f"its class, {tokenizer_class.name}, is not supported, because it has steps that its files do not "
                "describe. Use transformers for this model. If you trust a tokenizer.json or a SentencePiece model "
                "alone, pass the path of that file to fastbpe.from_file."
            )

    def default_tokens(self, tokenizer_class: TokenizerClass) -> dict[str, Any]:
        """Returns the class's token for each role, as its text or as JSON."""
        tokens: dict[str, Any] = dict(tokenizer_class.tokens)
        if tokenizer_class.mask_strips_left:
            tokens["mask_token"] = {"content": tokens["mask_token"], "lstrip": True, "special": True}
        return tokens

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
        special_map = {} if _LISTED in merged else self[SPECIAL_MAP]
        for key, value in special_map.items():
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

    def tokens_by_role(self, defaults: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the tokens that have a role, such as `eos_token` or `image_token`, each as its text or as JSON."""
        listed = {text_of(entry): entry for entry in self.listed_tokens().values()}
        merged = {**defaults, **self._merged}
        for role, default in defaults.items():
            if isinstance(default, dict) and isinstance(merged[role], str):  # the class's flags apply to any text
                merged[role] = default | {"content": merged[role]}
        merged |= {role: listed[text] for role in _ROLES if (text := text_of(self._merged.get(role))) in listed}
        others = {key: token for key, token in merged.items() if key.endswith("_token") and text_of(token)}
        named = {role: merged.get(role) for role in _ROLES} | others | merged[_CUSTOM]
        return {role: _checked(role, token) for role, token in named.items() if token is not None}

    def token_for(self, role: str, default: str) -> Any:
        """Returns the token that has a role, as its text or as JSON."""
        return _checked(role, self._merged.get(role) or default)

    def extra_tokens(self, *, older_name: bool = True) -> list[Any]:
        """Returns the special tokens that have no role.

        Without `older_name`, special_tokens_map.json's old key is skipped.
        """
        return self._token_list(self._merged, _OLD_EXTRA if older_name and _EXTRA not in self._merged else _EXTRA)

    def has_extra_tokens(self) -> bool:
        """Tells whether the settings give a list of extra tokens, even an empty one."""
        return _EXTRA in self._merged

    def listed_tokens(self) -> dict[int, Entry]:
        """Returns the tokens that the settings list with an id."""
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
        defaults: Mapping[str, Any] | None = None,
        listed: dict[int, Entry] | None = None,
        older_extras: bool = True,
    ) -> tuple[AddedToken, ...]:
        """Returns a tokenizer's `own` added tokens, with those that the settings add or change.

        `defaults` names the tokens for roles that the settings leave out. `listed` replaces `listed_tokens()`.
        """
        listed = self.listed_tokens() if listed is None else listed
        entries = [entry for _, entry in sorted(listed.items())]
        present = {*(token.text for token in own), *map(text_of, entries)}
        named = list(self.tokens_by_role(defaults or {}).values())
        new = {
            repr(token): token
            for token in named + self.extra_tokens(older_name=older_extras)
            if text_of(token) not in present
        }
        entries += [token if isinstance(token, dict) else {"content": token, "special": True} for token in new.values()]
        limits.check_count(len(entries), "added tokens")
        with_role = set(map(text_of, named))
        entries = [_as_special(entry) if text_of(entry) in with_role else entry for entry in entries]
        tokens = self._without_ordinary_padding(add(own, map(from_json, entries), id_of, size), named, id_of)
        # Corpus fingerprints depend on the order: a file's own tokens, and then the others as they are listed.
        return in_order(tokens, [*(token.text for token in own), *map(text_of, listed.values())])

    def _without_ordinary_padding(
        self, tokens: Sequence[AddedToken], named: list[Any], id_of: IdOf
    ) -> list[AddedToken]:
        """Some models pad with a character of their vocabulary, such as "!". In a text, it is still that character."""
        pad = text_of(self._merged.get("pad_token"))
        has_other_role = list(map(text_of, named)).count(pad) > 1
        is_ordinary = len(pad) == 1 and id_of(pad) is not None and not has_other_role
        return [token for token in tokens if not (is_ordinary and token.text == pad)]

    def listed_over(self, own: Sequence[AddedToken]) -> dict[int, Entry]:
        """`listed_tokens` beside a tokenizer.json. In the older layout, that file's entries come before them."""
        listed = self.listed_tokens()
        if _LISTED in self[TOKENIZER]:
            return listed
        return listed | {token.id: {"content": token.text, **token.flags} for token in own}

    def mentioned_texts(self) -> list[str]:
        """Returns every special token that either file names, in the order of the files."""
        tokens = []
        for key, value in [*self[TOKENIZER].items(), *self[SPECIAL_MAP].items()]:
            if key.endswith(("_token", "_special_tokens")):
                tokens += value if isinstance(value, list) else [value]
        return list(filter(None, map(text_of, tokens)))

    def _marker(
        self, role: str, own: int | None, default: str, ids: Mapping[str, int], added: Mapping[str, int]
    ) -> int | None:
        key = f"{role}_token"
        if key in self._merged and (text_of(self._merged[key]) or None) not in ids:
            return None
        # Where transformers ignores special_tokens_map.json, it is still better than a guess.
        sources = [self._merged, self[SPECIAL_MAP], self[MODEL]] if own is None else [self._merged, self[MODEL]]
        # A model's own BOS and EOS are better than its class's, but config.json often has a stale id for padding.
        sources.insert(1 if role == "pad" else len(sources), {key: default})
        for source in sources:
            text = text_of(source.get(key))
            token = source.get(f"{key}_id")
            if text and text in ids:
                return ids[text]
            if type(token) is int and token in ids.values():
                return token
        if own is not None:
            return own
        return next((added[text] for text in _USUAL_NAMES[role] if text in added), None)

    def _side(self, name: str, default: Side) -> Side:
        side: Side = self.option(name, str, default)
        if side not in ("left", "right"):
            raise _invalid(name, side, '"left" or "right"')
        return side

    def with_roles(
        self,
        spec: Spec,
        vocab: Mapping[str, int],
        tokenizer_class: TokenizerClass,
        file_padding_side: Side | None = None,
    ) -> Spec:
        """Returns the Spec with its BOS, EOS, padding token, sides and longest input.

        Each is what the settings say, or else the class or the file. For a token, the usual names are the last resort.
        """
        added = {token.text: token.id for token in spec.added_tokens}
        ids = {**vocab, **added}
        defaults = {} if tokenizer_class.is_overruled else tokenizer_class.tokens
        return spec._replace(
            bos_token_id=self._marker("bos", spec.bos_token_id, defaults.get("bos_token", ""), ids, added),
            eos_token_id=self._marker("eos", spec.eos_token_id, defaults.get("eos_token", ""), ids, added),
            pad_token_id=self._marker("pad", spec.pad_token_id, defaults.get("pad_token", ""), ids, added),
            padding_side=self._side("padding_side", file_padding_side or tokenizer_class.padding_side),
            truncation_side=self._side("truncation_side", spec.truncation_side),
            model_max_length=length_limit(self[TOKENIZER].get("model_max_length", self[TOKENIZER].get("max_len"))),
        )
