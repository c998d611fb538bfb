"""What a template has left out of a conversation."""

from __future__ import annotations

from collections.abc import Iterator

from fastbpe.chat.renderer import Rendered

_THINK, _END_OF_THINK = "<think>", "</think>"

Source = tuple[int, str, str]  # as in `Conversation.sources`


def _reasoning_and_answer(content: str) -> tuple[str, str]:
    reasoning, _, answer = content.rpartition(_END_OF_THINK)
    return reasoning.replace(_THINK, "").strip(), answer.strip()


def _losses(rendered: Rendered) -> Iterator[tuple[Source, bool]]:
    """Yields each text that is lost, and whether it is only reasoning, or the text that came with a tool call."""
    conversation = rendered.conversation
    lengths = conversation.written_lengths(rendered.text)
    if lengths is None:
        return
    # Reasoning is there under several names, of which a template reads one.
    shown = {source[:2] for source, length in zip(conversation.sources, lengths, strict=True) if length}
    for source, length in zip(conversation.sources, lengths, strict=True):
        message, kind, text = source
        if length >= len(text.strip()):
            continue
        if kind == "reasoning":
            if (message, kind) not in shown:
                yield source, True
        elif kind == "content" and message in conversation.assistants:
            reasoning, answer = _reasoning_and_answer(text)
            if not length:
                yield source, not answer or (message, "tool call") in shown
            elif reasoning and length < len(answer) + len(reasoning):
                yield source, True
        elif not length:
            yield source, False


def is_whole(rendered: Rendered) -> bool:
    return all(is_reasoning for _, is_reasoning in _losses(rendered))


def refuse_dropped(rendered: Rendered, first_message: int = 0) -> bool:
    """Raises ValueError if a message or a tool call is lost. Otherwise it returns whether reasoning is."""
    lost_reasoning = False
    for (message, kind, text), is_reasoning in _losses(rendered):
        if message < first_message:
            continue
        if not is_reasoning:
            what = f"the tool call {text!r:.60} in" if kind == "tool call" else "the text of"
            raise ValueError(
                f"The chat template leaves out {what} message {message - first_message}, whose role is "
                f"{rendered.conversation.roles[message]!r:.40}. Use a template that supports it, or change the message."
            )
        lost_reasoning = True
    return lost_reasoning
