"""The text that follows a sampled reply: the end of its turn, new messages, and the next generation prompt."""

from __future__ import annotations

import itertools
from typing import Any, NamedTuple

from fastbpe._core import normalized_messages
from fastbpe.chat import losses, masks
from fastbpe.chat.messages import ASSISTANT_ROLES, TOOL_ROLES, Message
from fastbpe.chat.model import ChatModel
from fastbpe.chat.renderer import Rendered, Renderer
from fastbpe.chat.rendering.template import LimitError
from fastbpe.chat.samples import CALL_ID, Samples
from fastbpe.chat.turns import Turns

_MOST_CLOSING_IDS = 64


class Sequel(NamedTuple):
    rendered: Rendered
    start: int  # of the text that closes the reply
    stop_end: int  # the end of the token that stops the reply, or `start` if the turn has none of its own
    closing_end: int

    @property
    def text(self) -> str:
        return str(self.rendered.text[self.start :])


def _stand_in_reply(samples: Samples, results: list[Message], variant: int) -> Message:
    """Stands for the sampled reply. The two variants differ in all that the new messages do not tell."""
    style = samples.style
    if not results or not samples.has_calls:
        return style.message("assistant", f"Reply {variant}.")
    calls = [
        style.call(
            result.get("name", f"tool_{variant}_{number}"),
            result.get("tool_call_id", f"{variant}{number:08}"),
            f"word{variant}",
        )
        for number, result in enumerate(results)
    ]
    return style.calling(calls)


def _stand_in_history(samples: Samples, variant: int) -> list[Message]:
    """The two variants differ in all that a template may count or remember."""
    style = samples.style
    question, answer = style.exchanges(1)
    if not variant:
        return [*samples.opening, question]
    opening = [style.message("system", "Other rules.")] if samples.has_system else []
    tool_use = [style.calling([style.call(call_id=CALL_ID)]), style.result()] if samples.has_results else []
    return [*opening, question, *tool_use, answer, style.message("user", "Another question.")]


def _without_text(reply: Message, samples: Samples) -> Message:
    """The ids hold the reply's text already. Only its calls can matter to what follows."""
    calls = reply.get("tool_calls") if samples.has_calls else None
    return samples.style.calling(calls) if calls else samples.style.message(reply["role"], "Reply.")


def _sequel(renderer: Renderer, turns: Turns, earlier: list[Message], new: list[Message], tools: Any) -> Sequel:
    rendered = renderer.render(earlier + new, tools, True)
    losses.refuse_dropped(rendered, len(earlier))
    last = len(earlier) - 1
    reply_ends = [end for message, _, end in masks.found_replies(rendered, turns) if message == last]
    own_ends = [one.end for one in rendered.stretches() if one.source >= 0 and one.owner == last]
    if not reply_ends or not own_ends:
        raise ValueError("The chat template leaves out the sampled reply, so there is no place to go on from.")
    end = next(end for end in reply_ends if end >= own_ends[-1])
    closer = turns.markers.at_end(rendered.text, own_ends[-1], end)
    if closer is not None and closer[0] not in turns.closers:
        closer = None
    start = own_ends[-1]
    if "tool_calls" in earlier[-1]:  # the model has written the rest of the call
        start = end if closer is None else closer.start()
    return Sequel(rendered, start, closer.end() if closer and turns.closes_itself else start, end)


def _with_stand_in(
    renderer: Renderer, turns: Turns, history: list[Message], new: list[Message], tools: Any, variant: int
) -> Sequel:
    assert turns.samples is not None
    results = list(itertools.takewhile(lambda message: message.get("role") in TOOL_ROLES, new))
    try:
        return _sequel(renderer, turns, [*history, _stand_in_reply(turns.samples, results, variant)], new, tools)
    except ValueError as error:
        if len(results) < 2 or isinstance(error, LimitError):
            raise
    # Some templates take several results, but only one call.
    return _sequel(renderer, turns, [*history, _stand_in_reply(turns.samples, results[:1], variant)], new, tools)


def sequel_of(renderer: Renderer, turns: Turns, messages: list[Any], history: list[Any] | None, tools: Any) -> Sequel:
    """The turns must be found. `history` has the earlier messages, with or without the sampled reply."""
    samples = turns.samples
    assert samples is not None
    new = normalized_messages(messages) if messages else []
    earlier = None if history is None else normalized_messages(history)
    if earlier is not None and earlier[-1].get("role") in ASSISTANT_ROLES:
        return _sequel(renderer, turns, [*earlier[:-1], _without_text(earlier[-1], samples)], new, tools)
    first, second = (
        _with_stand_in(renderer, turns, earlier or _stand_in_history(samples, variant), new, tools, variant)
        for variant in range(2)
    )
    if first.text != second.text:
        raise ValueError(
            "This chat template writes the new messages in a way that depends on the earlier ones. Pass those as "
            "`history`, with the sampled reply as the last."
        )
    return first


def _after_plain_closing(sequel: Sequel, sampled_text: str) -> int:
    """Returns where to go on if a turn ends with ordinary text, whose tokens depend on what follows it."""
    closing = sequel.rendered.text[sequel.start : sequel.closing_end]
    lengths = range(len(closing), len(closing.rstrip()) - 1, -1)
    return sequel.start + next((length for length in lengths if sampled_text.endswith(closing[:length])), 0)


def ids_after(sampled: list[int], sequel: Sequel, model: ChatModel, sanitize: bool) -> list[int]:
    """Returns the sequel's ids, without those that close the turn if the model has sampled them already."""
    ids, spans = model.encode_with_spans(sequel.rendered, sanitize, sequel.start)
    following: list[int] = ids.tolist()
    ends = spans[:, 1] + sequel.start
    closing = following[: int((ends <= sequel.closing_end).sum())]
    if model.closing_ids.isdisjoint(closing):
        start = _after_plain_closing(sequel, model.text_of(sampled[-_MOST_CLOSING_IDS:]))
        return list(model.encode_with_spans(sequel.rendered, sanitize, start)[0].tolist())
    for count in range(min(len(closing), len(sampled)), 0, -1):
        if sampled[-count:] == closing[:count]:
            return following[count:]
    # Any stop token closes the turn, though the template would write another in its place.
    return following[int((ends <= sequel.stop_end).sum()) :] if sampled[-1] in model.closing_ids else following
