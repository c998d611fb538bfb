"""Saving a tokenizer as a folder, which transformers and `from_pretrained` load with the same ids and settings."""

from __future__ import annotations

import json
import os
import re
from typing import Any

from fastbpe import _core
from fastbpe._formats import saving
from fastbpe._formats.folder import chat_settings, settings
from fastbpe._spec import Spec
from fastbpe._spec.models import Bpe
from fastbpe._spec.string_forms import string_forms
from fastbpe._util import storage


def _role_texts(spec: Spec) -> dict[str, str | None]:
    """Returns each role's token. None is written too, so that no loader guesses."""
    added = {token.id: token.text for token in reversed(spec.added_tokens)}
    roles: dict[str, str | None] = dict(spec.chat.named_tokens or ())
    ids = {"bos_token": spec.bos_token_id, "eos_token": spec.eos_token_id, "pad_token": spec.pad_token_id}
    for role, token in ids.items():
        if token is not None and token not in added:
            form = string_forms(spec).get(token)
            what = "no token's id" if form is None else f"the id of the ordinary token {form!r}"
            raise ValueError(
                f"its {role}_id, {token}, is {what}, and transformers needs a special token for that role. Set "
                f"{role}_id to None or to a special token's id"
            )
        is_in_template = any(role in text for _, text in spec.chat.templates)
        # The template saw no such token, and must write the same text after saving.
        stays_unnamed = spec.chat.named_tokens is not None and role not in roles and is_in_template
        if not stays_unnamed:
            roles[role] = None if token is None else added[token]
    unknown = getattr(spec.model, "unknown", None)
    if unknown in added:
        roles.setdefault("unk_token", added[unknown])
    texts = set(added.values())
    return {role: text for role, text in roles.items() if text is None or text in texts}


def _input_names(spec: Spec) -> list[str]:
    """Encoders such as BERT tell the two texts of a pair apart by their type ids. Language models refuse those."""
    has_types = any(slot.type_id for slot in spec.template.row(2) or () if slot.id >= 0)
    if has_types and not isinstance(spec.model, Bpe):
        return ["input_ids", "token_type_ids", "attention_mask"]
    return ["input_ids", "attention_mask"]


def _settings(spec: Spec) -> dict[str, Any]:
    added = sorted(spec.added_tokens, key=lambda token: token.id)
    roles = _role_texts(spec)
    written: dict[str, Any] = {
        # The generic class follows tokenizer.json. Only CLIP's has a way to decode that the file cannot describe.
        "tokenizer_class": "CLIPTokenizer" if spec.decoding.end_of_word else "PreTrainedTokenizerFast",
        **roles,
        "padding_side": spec.padding_side,
        "truncation_side": spec.truncation_side,
        "model_input_names": _input_names(spec),
        "clean_up_tokenization_spaces": False,
    }
    optional = {
        "additional_special_tokens": [one.text for one in added if one.special and one.text not in roles.values()],
        "model_max_length": spec.model_max_length,
        "chat_control_tokens": spec.chat.control_tokens,
        chat_settings.STOP_IDS: spec.chat.stop_ids,
    }
    written |= {name: value for name, value in optional.items() if value}
    written["added_tokens_decoder"] = {str(token.id): {"content": token.text, **token.flags} for token in added}
    return written


def _template_files(spec: Spec) -> dict[str, bytes]:
    if spec.chat.problem:
        raise ValueError(f"its chat settings could not be read: {spec.chat.problem}")
    files = {}
    for name, text in spec.chat.templates:
        if not re.fullmatch(r"\w[\w .-]*", name):
            raise ValueError(f"its chat template {name!r:.60} has a name that a file cannot have")
        path = settings.CHAT_TEMPLATE if name == "default" else f"{settings.MORE_TEMPLATES}/{name}.jinja"
        files[path] = text.encode()
    return files


def files_of(spec: Spec, vocabulary: _core.Vocabulary) -> dict[str, bytes]:
    """Returns the content of each file, by its path within the folder."""
    try:
        config = json.dumps(_settings(spec), ensure_ascii=False, indent=2) + "\n"
        return {
            "tokenizer.json": saving.as_json(spec, vocabulary),
            settings.TOKENIZER: config.encode(),
            **_template_files(spec),
        }
    except ValueError as error:
        raise ValueError(
            f"Cannot save {spec.name} as a folder with the same ids and settings: {str(error).rstrip('.')}. "
            "A pickle can hold any Encoding."
        ) from None


def check_folder(folder: str, spec: Spec) -> None:
    """Raises if the Spec cannot be saved there. Another tokenizer's chat template would be loaded as this one's."""
    storage.refuse_url(folder)
    if os.path.lexists(folder) and not os.path.isdir(folder):
        raise NotADirectoryError(f"{folder} is a file. Name a folder, or use `save` for one file.")
    own = _template_files(spec)
    others = [settings.CHAT_TEMPLATE, *settings.more_template_files(folder)]
    if not own:
        others.append(settings.CHAT_JSON)
    for path in others:
        if path not in own and os.path.exists(os.path.join(folder, path)):
            raise FileExistsError(
                f"{os.path.join(folder, path)} is not a chat template of {spec.name}, but would be loaded as one. "
                "Remove it, or choose another folder."
            )


def save(spec: Spec, vocabulary: _core.Vocabulary, folder: str) -> None:
    files = files_of(spec, vocabulary)
    check_folder(folder, spec)
    storage.write_together({os.path.join(folder, path): data for path, data in files.items()})
