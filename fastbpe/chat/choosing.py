"""Finding the chat templates that a caller means, and the tokens that a model gives to them."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Mapping
from typing import NamedTuple

from fastbpe._formats.common import fields, limits
from fastbpe._formats.folder.chat_settings import templates_in
from fastbpe._spec import Spec
from fastbpe._util.text_files import decode_text
from fastbpe.chat.rendering import template as templates


class Choice(NamedTuple):
    sources: dict[str, str]  # by name
    description: str  # for messages

    def name_for(self, has_tools: bool) -> str:
        if has_tools and "tool_use" in self.sources:
            return "tool_use"
        if "default" not in self.sources:
            raise ValueError(
                f"There is no default among the chat templates {sorted(self.sources)}. Pass one of those names to "
                "enc.chat."
            )
        return "default"


def _from_path(path: str) -> Choice:
    try:
        data = limits.read_file(path)
        if path.lower().endswith(".json"):
            sources = templates_in(fields.parse_json(data).get("chat_template"))
        else:
            fields.check_not_a_pointer(data)
            sources = templates_in(decode_text(data, "the file"))
        if not any(map(_has_tags, sources.values())):
            raise ValueError("it holds no chat template. Name a file of Jinja text, such as chat_template.jinja.")
    except ValueError as error:
        raise ValueError(f"Cannot read {path}: {error}") from None
    return Choice(sources, f"the chat template in {path}")


def _has_tags(text: str) -> bool:
    return "{{" in text or "{%" in text


def require_settings(spec: Spec) -> None:
    if spec.chat.problem:
        raise ValueError(f"Cannot read the chat settings of {spec.name}: {spec.chat.problem}")


def choose(spec: Spec, template: str | os.PathLike[str] | None) -> Choice:
    require_settings(spec)
    own = dict(spec.chat.templates)
    if template is None:
        if not own:
            raise ValueError(
                f"{spec.name} has no chat template. Load the folder or the repository of an instruction-tuned model, "
                "or give `template` a file of Jinja text. In Python, that is a Path, or the text itself."
            )
        return Choice(own, f"the chat template of {spec.name}")
    if isinstance(template, os.PathLike):
        return _from_path(os.fsdecode(template))
    if not isinstance(template, str):
        raise TypeError(f"template must be Jinja text, a Path or a name, not {type(template).__name__}.")
    if template in own:
        return Choice({"default": own[template]}, f"the chat template {template!r} of {spec.name}")
    if not _has_tags(template):
        raise ValueError(
            f"{template!r:.80} is neither Jinja text nor one of this model's chat templates, which are {sorted(own)}. "
            "To read a file, pass a pathlib.Path."
        )
    return Choice({"default": template}, f"the chat template that was passed for {spec.name}")


def own_template_text(spec: Spec) -> str:
    """Returns the literal text of the model's own templates. For one that is not valid, its source has to do."""
    require_settings(spec)
    texts = dict(spec.chat.templates)
    for name, source in texts.items():
        with contextlib.suppress(ValueError):
            texts[name] = templates.compiled(source).literal_text
    return "\0".join(texts.values())


def named_tokens(spec: Spec, texts_by_id: Mapping[int, str]) -> dict[str, str]:
    """Returns `bos_token` and the like. With no settings, they are the tokens that the Encoding has for those roles."""
    if spec.chat.named_tokens is not None:
        return dict(spec.chat.named_tokens)
    ids = {"bos_token": spec.bos_token_id, "eos_token": spec.eos_token_id, "pad_token": spec.pad_token_id}
    return {name: texts_by_id[token] for name, token in ids.items() if token is not None and token in texts_by_id}
