"""The parts of a rendered conversation that a model is trained on."""

from __future__ import annotations

from collections.abc import Collection
from typing import Literal, get_args

from fastbpe import _core
from fastbpe.chat.renderer import Rendered
from fastbpe.chat.turns import Turns

TrainOn = Literal["assistant", "last", "all"]
TRAIN_ON: tuple[str, ...] = get_args(TrainOn)


def check_train_on(train_on: str) -> None:
    if train_on not in TRAIN_ON:
        raise ValueError(f'`train_on` must be "assistant", "last" or "all", not {train_on!r:.40}.')


# A message's position, and the start and the end of characters that the model writes for it. It may have several.
Reply = tuple[int, int, int]


def _tagged_replies(rendered: Rendered) -> list[Reply]:
    """Tagged text outside the assistant's turns, such as a final EOS, belongs to the reply before it."""
    assistants = rendered.conversation.assistants
    replies = []
    message = -1
    for start, end, _, owner, tagged in _core.stretches(rendered.text):
        if owner in assistants:
            message = owner
        if tagged:
            replies.append((message, start, end))
    return replies


def found_replies(rendered: Rendered, turns: Turns) -> list[Reply]:
    """Returns the replies by the structure of the template, without regard to its tags."""
    text = rendered.text
    assistants = rendered.conversation.assistants
    tools = rendered.conversation.tools
    replies: list[Reply] = []
    latest = -1
    has_text = False  # the latest reply has some of its message's own
    for owner, start, end, text_start, _ in _core.groups(text):
        if owner in assistants:
            if owner != latest:
                start = turns.start_of_reply(text, start, text_start, end, owner - 1 in tools)
                has_text = False
            replies.append((owner, start, turns.end_of_reply(text, start, end)))
            latest = owner
            has_text |= text_start < end
        elif owner == latest - 1 >= 0 and text_start < end and not has_text:
            # Some templates write a question only when they come to its reply.
            while replies and replies[-1][0] == latest:
                replies.pop()
            latest = -1
    return replies


def _untrained_messages(conversation: _core.Conversation) -> set[int]:
    untrained = set()
    for number, message in enumerate(conversation.messages):
        weight = message.get("weight", 1)
        if weight == 0:
            untrained.add(number)
        elif weight != 1:
            raise ValueError(f"The weight of message {number} is {weight!r:.40}. A mask can hold only 0 or 1.")
    return untrained


def _require_turns(turns: Turns, template_name: str) -> None:
    if not turns.are_found:
        raise ValueError(
            f"Cannot find the assistant's turns in {template_name}, because it does not write each message in a round "
            "of a loop over the messages. Pass a template with {% generation %} tags around the assistant's text, or "
            'give `train_on="all"`.'
        )


def trained_ranges(
    rendered: Rendered,
    turns: Turns,
    train_on: TrainOn,
    *,
    has_tags: bool,
    template_name: str,
    prompt: Collection[int] = (),
) -> list[tuple[int, int]]:
    """`prompt` has the messages of a record's prompt, which are trained on only with "all"."""
    conversation = rendered.conversation
    untrained = _untrained_messages(conversation) if conversation.has_weights else set()
    if train_on == "all":
        if not untrained:
            return [(0, len(rendered.text))]
        _require_turns(turns, template_name)
        return [(group.start, group.end) for group in rendered.groups() if group.owner not in untrained]
    untrained.update(prompt, sorted(conversation.assistants)[:-1] if train_on == "last" else ())
    if not has_tags or untrained & conversation.assistants:
        _require_turns(turns, template_name)
    replies = _tagged_replies(rendered) if has_tags else found_replies(rendered, turns)
    return [(start, end) for message, start, end in replies if message not in untrained and start < end]
