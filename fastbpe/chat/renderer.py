"""Rendering messages with one template and one model's tokens, with the results of transformers."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from fastbpe import _core
from fastbpe._core import REASONING_KEYS
from fastbpe.chat.messages import USUAL_WORDS, Message
from fastbpe.chat.rendering.template import FUNCTIONS, LimitError, Template

# transformers appends this very text, and a template may react to it, as by trimming its space.
_END_OF_FINAL = "CONTINUE_FINAL_MESSAGE_TAG "


class Stretch(NamedTuple):
    """Neighbouring characters with the same origin."""

    start: int
    end: int
    source: int  # the position in `Conversation.sources`, or one of the negative constants of `_core`
    owner: int  # the message in whose turn it was written, or -1
    tagged: bool  # it is inside a `generation` tag


class Group(NamedTuple):
    """Neighbouring characters that one message owns."""

    owner: int
    start: int
    end: int
    text_start: int  # the bounds of the message's own text in it; both are `end` if it has none
    text_end: int


class Rendered(NamedTuple):
    text: _core.TracedStr
    conversation: _core.Conversation
    has_unknown_origins: bool

    def stretches(self) -> list[Stretch]:
        return list(map(Stretch._make, _core.stretches(self.text)))

    def groups(self) -> list[Group]:
        return list(map(Group._make, _core.groups(self.text)))


def _mark_the_end(message: Message, key: str, template_source: str) -> str:
    """Appends the mark to the text that is to be continued, and returns that text."""
    value = message.get(key)
    if value is None:
        raise ValueError(f"`continue_final_message` is set, but the last message has no {key}.")
    keys = [name for name in REASONING_KEYS if message.get(name) == value] if key in REASONING_KEYS else [key]
    if not any(name in template_source for name in keys):
        raise ValueError(f"`continue_final_message` names {key!r}, which the chat template never reads.")
    if isinstance(value, str):
        message |= dict.fromkeys(keys, value + _END_OF_FINAL)
        return value
    parts = list(value) if isinstance(value, (list, tuple)) else []
    for position, part in reversed(list(enumerate(parts))):
        if isinstance(part, dict) and isinstance(part.get("text"), str):
            parts[position] = {**part, "text": part["text"] + _END_OF_FINAL}
            message[key] = type(value)(parts)
            return str(part["text"])
    raise ValueError("`continue_final_message` is set, but the last message has no text to continue.")


def _cut_at_mark(text: _core.TracedStr, final: str) -> _core.TracedStr:
    end = text.rfind(_END_OF_FINAL.strip())
    if end < 0 or final.strip() not in text:
        raise ValueError(
            "`continue_final_message` is set, but the chat template changes or leaves out the last message's text."
        )
    if not text.startswith(_END_OF_FINAL, end):  # the template trims its messages
        end = len(text[:end].rstrip())
    return _core.Operations().part(text, 0, end)


class Renderer:
    """`variables` are plain data, apart from the model's named tokens, which are traced as the template's text."""

    def __init__(self, template: Template, variables: Mapping[str, Any]) -> None:
        self.template = template
        self._words = USUAL_WORDS | template.words
        self._variables = FUNCTIONS | {"documents": None} | self._with_trusted_words(variables)

    def _with_trusted_words(self, variables: Mapping[str, Any]) -> dict[str, Any]:
        """A word that the template itself spells, such as "high", only chooses among the template's own tokens."""
        return {
            name: _core.traced(value, _core.TEMPLATE_SOURCE) if type(value) is str and value in self._words else value
            for name, value in variables.items()
        }

    def with_variables(self, variables: Mapping[str, Any]) -> Renderer:
        changed = {name: value for name, value in variables.items() if not self._is_set(name, value)}
        return Renderer(self.template, self._variables | changed) if changed else self

    def _is_set(self, name: str, value: Any) -> bool:
        return type(value) is str and self._variables.get(name) == value

    def render(
        self,
        messages: list[Any],
        tools: list[Any] | None = None,
        add_generation_prompt: Any = False,
        continue_final_message: bool | str = False,
    ) -> Rendered:
        """The messages and the tools are plain data. They are left as they are."""
        copies = _core.normalized_messages(messages)
        final = None
        if continue_final_message:
            key = continue_final_message if isinstance(continue_final_message, str) else "content"
            final = _mark_the_end(copies[-1], key, self.template.source)
        try:
            conversation = _core.Conversation(copies, self._words)
        except _core.RenderLimitError as error:
            raise LimitError(f"A message is too long: {error}, which is the limit.") from None
        variables = self._variables | {
            "messages": conversation.messages,
            "tools": tools,
            "add_generation_prompt": add_generation_prompt,
        }
        text, has_unknown_origins = self.template.render(variables, conversation.other_owners)
        return Rendered(text if final is None else _cut_at_mark(text, final), conversation, has_unknown_origins)
