"""Reading a folder's chat templates, with the tokens that they use and the ids that end a reply."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any

from fastbpe._formats.common import limits
from fastbpe._formats.folder import settings as names
from fastbpe._formats.folder.settings import Settings, text_of
from fastbpe._spec import Spec
from fastbpe._spec.chat import ChatSettings
from fastbpe._spec.steps import MarkSpaces
from fastbpe._util import storage

# `save_pretrained` keeps the stop ids in this setting, because generation_config.json belongs to the model.
STOP_IDS = "stop_token_ids"


def templates_in(setting: Any) -> dict[str, str]:
    """Reads the setting `chat_template`: one text, a list of names with texts, or a dict of them."""
    if not setting:
        return {}
    if isinstance(setting, str):
        return {"default": setting}
    if isinstance(setting, list) and all(isinstance(entry, dict) for entry in setting):
        setting = {str(entry.get("name")): entry.get("template") for entry in setting}
    if not isinstance(setting, Mapping) or not all(isinstance(text, str) for text in setting.values()):
        raise ValueError(f"chat_template is {setting!r:.60}, but it must be a text or a list of named templates")
    return dict(setting)


def _template_files(folder: str) -> dict[str, str]:
    paths = {"default": names.CHAT_TEMPLATE}
    paths |= {os.path.basename(path).removesuffix(".jinja"): path for path in names.more_template_files(folder)}
    templates = {}
    for name, path in paths.items():
        if storage.is_file(os.path.join(folder, path)):
            try:
                templates[name] = limits.read_file(os.path.join(folder, path)).decode()
            except ValueError as error:
                raise ValueError(f"in {path}, {error}") from None
    return templates


def _stop_ids(settings: Settings) -> tuple[int, ...]:
    """As in transformers, config.json counts only if there is no generation_config.json."""
    stated = (settings[names.GENERATION] or settings[names.MODEL]).get("eos_token_id")
    ids = stated if isinstance(stated, list) else [] if stated is None else [stated]
    if not all(type(token) is int for token in ids):
        raise ValueError(f"eos_token_id is {stated!r:.60}, but it must be an id or a list of ids")
    saved = settings.option(STOP_IDS, list, [])
    if not all(type(token) is int for token in saved):
        raise ValueError(f"{STOP_IDS} is {saved!r:.60}, but it must be a list of ids")
    return tuple(dict.fromkeys([*ids, *saved]))


def _named_tokens(spec: Spec, settings: Settings) -> tuple[tuple[str, str], ...] | None:
    if not settings[names.TOKENIZER] and not settings[names.SPECIAL_MAP]:
        return None
    tokenizer_class = settings.tokenizer_class(is_byte_level=spec.normalization.find(MarkSpaces) is None)
    defaults = {} if tokenizer_class.is_overruled else tokenizer_class.tokens
    return tuple((role, text_of(token)) for role, token in settings.tokens_by_role(defaults).items())


def _read(spec: Spec, settings: Settings, folder: str) -> ChatSettings:
    templates = (
        _template_files(folder)
        or templates_in(settings[names.TOKENIZER].get("chat_template"))
        or templates_in(settings[names.CHAT_JSON].get("chat_template"))
    )
    listed = tuple(map(text_of, settings.option("chat_control_tokens", list, [])))
    return ChatSettings(tuple(templates.items()), _named_tokens(spec, settings), _stop_ids(settings), listed)


def with_chat(spec: Spec, settings: Settings) -> Spec:
    if settings.folder is None:
        return spec
    try:
        return spec._replace(chat=_read(spec, settings, settings.folder))
    except (ValueError, OSError) as error:
        return spec._replace(chat=ChatSettings(problem=str(error)))
