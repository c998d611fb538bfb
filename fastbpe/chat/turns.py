"""How a template opens and ends the assistant's turn, learned by rendering a few made-up conversations."""

from __future__ import annotations

import itertools
import re
from collections.abc import Collection

from fastbpe import _core
from fastbpe.chat import samples as sampling
from fastbpe.chat.markers import Markers
from fastbpe.chat.openings import Openings
from fastbpe.chat.renderer import Group, Rendered, Renderer

_ROLE_NAME = re.compile(r"assistant|model|bot\b|gpt|\bai\b", re.IGNORECASE)
_THINK_MARKERS = ("<think>", "</think>", "[THINK]", "[/THINK]")  # a model writes these under any template


def _own_group(rendered: Rendered | None, message: int) -> Group | None:
    """Returns the last group that has the message's own text."""
    groups = [] if rendered is None else rendered.groups()
    return next((one for one in reversed(groups) if one.owner == message and one.text_start < one.end), None)


def _template_text(rendered: Rendered, owners: Collection[int] | None = None) -> str:
    stretches = (one for one in rendered.stretches() if owners is None or one.owner in owners)
    return "\n".join(rendered.text[one.start : one.end] for one in stretches if one.source == _core.TEMPLATE_SOURCE)


def _has_turns(rendered: Rendered) -> bool:
    """Tells whether the rounds of a loop over the messages wrote everything from the first reply to the last."""
    groups = rendered.groups()
    assistants = rendered.conversation.assistants
    replies = [at for at, group in enumerate(groups) if group.owner in assistants and group.text_start < group.end]
    if not replies or any(group.owner < 0 for group in groups[max(replies[0] - 1, 0) : replies[-1]]):
        return False
    # If an earlier message's turn goes on after a reply, that turn has written the reply.
    return not any(0 <= groups[at + 1].owner < groups[at].owner for at in replies if at + 1 < len(groups))


class Turns:
    """`added` has the texts of the model's added tokens, and `stops` those of the tokens that its files stop at."""

    def __init__(self, renderer: Renderer, added: Collection[str], stops: Collection[str]) -> None:
        self.samples = sampling.find_samples(renderer)
        self._rendered = {} if self.samples is None else sampling.render_all(renderer, self.samples)
        self._last = 0 if self.samples is None else len(self.samples.plain) - 1  # the position of the last reply
        self.written = "\n".join(map(_template_text, self._rendered.values()))
        known = f"{self.written}\n{renderer.template.literal_text}"
        self.markers = Markers(text for text in added if text in known and not text.isspace())
        self.stops = list(stops)  # the tokens after which a model stops
        self.closers = set(stops)  # and those that end a turn in the middle of a conversation
        self.closes_itself = False  # the turn has an end of its own, and does not end at the next turn's marker
        self.by_model = set(_THINK_MARKERS)  # the tokens that a model writes within its turn
        self.are_found = "plain" in self._rendered and _has_turns(self._rendered["plain"])
        after_user = []
        if self.are_found:
            self._learn_endings()
            after_user = self._prompts_after_user()
            self._learn_tokens_by_model(after_user, renderer.template.sought_text)
        self._closer_texts = tuple(self.closers)
        after_tool = self._prompts("result", "result prompted")
        self.start_of_reply = Openings(self.markers, after_user, after_tool, self.by_model).start_of_reply

    # The start of a turn

    def _prompts(self, without: str, prompted: str) -> list[str]:
        """Returns what `add_generation_prompt` adds, and all that follows the last turn. The two often agree."""
        if without not in self._rendered or prompted not in self._rendered:
            return []
        text = self._rendered[prompted].text
        last_owned = max((group.end for group in self._rendered[prompted].groups() if group.owner >= 0), default=0)
        starts = self.markers.common_length(text, self._rendered[without].text), last_owned
        return list(dict.fromkeys(text[start:] for start in starts if start < len(text)))

    def _is_header(self, text: str, reply: Group, question: Group | None) -> bool:
        """Tells whether the text before a reply is a header, in a template that has no generation prompt."""
        lead = text[reply.start : reply.text_start].strip()
        if not lead or question is None:
            return bool(lead)
        question_ending = text[question.text_end : question.end].strip()
        question_has_opener = question_ending not in ("", text[reply.text_end : reply.end].strip())
        starts_alike = self.markers.common_length(lead, text[question.start : question.text_start].strip()) > 0
        return not question_has_opener or starts_alike or _ROLE_NAME.search(lead) is not None

    def _prompts_after_user(self) -> list[str]:
        prompts = self._prompts("asked", "prompted")
        plain = self._rendered["plain"]
        reply = _own_group(plain, self._last)
        assert reply is not None
        openings = Openings(self.markers, prompts, [], ())
        start = openings.start_of_reply(plain.text, reply.start, reply.text_start, reply.end, False)
        is_given = bool(plain.text[reply.start : start].strip())
        if is_given or not self._is_header(plain.text, reply, _own_group(plain, self._last - 1)):
            return prompts
        # An earlier reply has the header without what only the last one gets, such as an empty think block.
        earlier = _own_group(plain, self._last - 2) or reply
        lead = plain.text[reply.start : reply.text_start].lstrip()
        common = self.markers.common_length(lead, plain.text[earlier.start : earlier.text_start].lstrip())
        return [*prompts, lead[:common] or lead]

    # The end of a turn

    def _add_closer(self, marker: re.Match[str] | None, *, stops: bool) -> None:
        if marker is not None:
            self.closers.add(marker[0])
            if stops and marker[0] not in self.stops:
                self.stops.append(marker[0])

    def _learn_endings(self) -> None:
        plain = self._rendered["plain"]
        reply = _own_group(plain, self._last - 2) or _own_group(plain, self._last)
        assert reply is not None
        self.closes_itself = bool(plain.text[reply.text_end : reply.end].strip())
        if self.closes_itself:
            self._add_closer(self.markers.at_end(plain.text, reply.text_end, reply.end), stops=False)
        else:
            self._add_closer(self.markers.after(plain.text, reply.end), stops=True)
        for name in ("plain", "call" if self.closes_itself else "result"):
            last = _own_group(self._rendered.get(name), self._last)
            if last is not None and name == "result":
                self._add_closer(self.markers.after(self._rendered[name].text, last.end), stops=True)
            elif last is not None:
                self._add_closer(self.markers.at_end(self._rendered[name].text, last.text_end, last.end), stops=True)

    def end_of_reply(self, text: str, start: int, end: int) -> int:
        """A turn that has no end of its own takes the next marker. The last also takes an EOS that follows it."""
        if not text[end : end + 64].lstrip().startswith(self._closer_texts):
            return end
        following = self.markers.after(text, end)
        if following is None or following[0] not in self.closers:
            return end
        own = self.markers.at_end(text, start, end) if self.closes_itself else None
        is_last = len(text) - following.end() < 16 and not text[following.end() :].strip()
        return following.end() if own is None or own[0] not in self.closers or is_last else end

    # What a model writes

    def _markers_in(self, name: str, *owners: int) -> list[str]:
        rendered = self._rendered.get(name)
        return [] if rendered is None else self.markers.texts_in(_template_text(rendered, owners or None))

    def _learn_tokens_by_model(self, prompts: list[str], sought_text: str) -> None:
        """These are the tokens in a reply, and those that the template looks for, unless they open or end a turn."""
        in_replies = [self._markers_in(name, self._last) for name in ("plain", "reasoning", "call")]
        around_results = self._markers_in("result", self._last + 1)
        sought = set(self.markers.texts_in(sought_text)) - set(around_results)
        in_prompts = [self.markers.texts_in(prompt) for prompt in prompts]
        openers = {markers[0] for markers in in_prompts if markers}
        boundaries = {*self.closers, *openers, *around_results[:1], *around_results[-1:]}
        boundaries.update(self._markers_in("system"), self._markers_in("asked", *range(self._last - 1, -2, -2)))
        boundaries.update(set(itertools.chain(*in_prompts)) - sought)
        # Some formats write a reply as several turns, and end all but the last in another way.
        boundaries.update(first for one in in_replies for first, second in itertools.pairwise(one) if second in openers)
        self.by_model |= sought.union(*in_replies) - boundaries
