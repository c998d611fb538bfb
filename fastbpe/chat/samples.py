"""Made-up conversations in a form that a template accepts, for learning how it writes a turn."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from typing import Any, NamedTuple

from fastbpe.chat import losses
from fastbpe.chat.messages import Message
from fastbpe.chat.renderer import Rendered, Renderer
from fastbpe.chat.rendering.template import LimitError

TOOL_NAME = "look_up"
CALL_ID = "a1b2c3d4e"  # some templates insist on nine letters or digits
_PARAMETERS = {"type": "object", "properties": {"word": {"type": "string", "description": "A word."}}}
TOOLS = [{"type": "function", "function": {"name": TOOL_NAME, "description": "Looks up.", "parameters": _PARAMETERS}}]


class Style(NamedTuple):
    typed_parts: bool = False  # content is a list of parts, and not a str
    arguments_as_text: bool = False
    calls_have_content: bool = True  # it is empty, and not left out

    def message(self, role: str, text: str, **others: Any) -> Message:
        return {"role": role, "content": [{"type": "text", "text": text}] if self.typed_parts else text, **others}

    def call(self, name: str = TOOL_NAME, call_id: str = CALL_ID, word: str = "one") -> dict[str, Any]:
        arguments = f'{{"word": "{word}"}}' if self.arguments_as_text else {"word": word}
        return {"id": call_id, "type": "function", "function": {"name": name, "arguments": arguments}}

    def calling(self, calls: list[Any], **others: Any) -> Message:
        message = self.message("assistant", "") if self.calls_have_content else {"role": "assistant"}
        return {**message, "tool_calls": calls, **others}

    def result(self) -> Message:
        return self.message("tool", "Result.", name=TOOL_NAME, tool_call_id=CALL_ID)

    def exchanges(self, count: int) -> list[Message]:
        texts = (("user", "Question"), ("assistant", "Answer"))
        return [self.message(role, f"{text} {number}.") for number in range(count) for role, text in texts]


def try_render(renderer: Renderer, messages: list[Message], tools: Any = None, prompt: bool = False) -> Rendered | None:
    try:
        return renderer.render(messages, tools, prompt)
    except LimitError:
        raise
    except ValueError:
        return None


def _is_whole(rendered: Rendered | None) -> bool:
    return rendered is not None and losses.is_whole(rendered)


class Samples(NamedTuple):
    style: Style
    opening: list[Message]  # a system message, if the template needs one
    tools: list[Any] | None  # for the plain conversation, if the template needs some
    plain: list[Message]  # it ends with a user's message and an assistant's
    # Whether the template writes these
    has_system: bool = False
    has_calls: bool = False
    has_results: bool = False


def _plain_candidates() -> Iterator[Samples]:
    for count, tools, has_system, typed_parts in itertools.product((2, 1), (None, TOOLS), (False, True), (False, True)):
        style = Style(typed_parts)
        opening = [style.message("system", "Rules.")] if has_system else []
        yield Samples(style, opening, tools, opening + style.exchanges(count))


def find_samples(renderer: Renderer) -> Samples | None:
    """Returns None if the template writes no plain conversation whole."""
    candidates = (one for one in _plain_candidates() if _is_whole(try_render(renderer, one.plain, one.tools)))
    samples = next(candidates, None)
    if samples is None:
        return None
    with_system = [samples.style.message("system", "Rules."), *samples.style.exchanges(1)[:1]]
    samples = samples._replace(has_system=_is_whole(try_render(renderer, with_system, samples.tools)))
    asking = samples.plain[:-1]
    for as_text, has_content in itertools.product((False, True), (True, False)):
        style = samples.style._replace(arguments_as_text=as_text, calls_have_content=has_content)
        calling = [*asking, style.calling([style.call()])]
        if _is_whole(try_render(renderer, calling, TOOLS)):
            has_results = _is_whole(try_render(renderer, [*calling, style.result()], TOOLS))
            return samples._replace(style=style, has_calls=True, has_results=has_results)
    return samples


def render_all(renderer: Renderer, samples: Samples) -> dict[str, Rendered]:
    """Returns each conversation that the template accepts, by a name that says how it ends."""
    style = samples.style
    asking = samples.plain[:-1]
    calling = [*asking, style.calling([style.call()], reasoning_content="Thought.")]
    reasoning = [*asking, style.message("assistant", "Answer.", reasoning_content="Thought.")]
    results = {
        "plain": try_render(renderer, samples.plain, samples.tools),
        "asked": try_render(renderer, asking, samples.tools),
        "prompted": try_render(renderer, asking, samples.tools, prompt=True),
        "system": try_render(renderer, [style.message("system", "Rules."), *style.exchanges(1)[:1]]),
        "reasoning": try_render(renderer.with_variables({"enable_thinking": True}), reasoning, samples.tools),
    }
    if samples.has_calls:
        results["call"] = try_render(renderer, calling, TOOLS)
    if samples.has_results:
        results["result"] = try_render(renderer, [*calling, style.result()], TOOLS)
        results["result prompted"] = try_render(renderer, [*calling, style.result()], TOOLS, prompt=True)
    return {name: rendered for name, rendered in results.items() if rendered is not None}
