"""Where a model's own output starts in its turn: after what the generation prompt gives it."""

from __future__ import annotations

from collections.abc import Collection
from typing import NamedTuple

from fastbpe.chat.markers import Markers

_KEPT_LEADS = 256
_LONGEST_KEPT_LEAD = 256  # characters


class _Prompt(NamedTuple):
    whole: str
    header: str  # without the start of a reply that the prompt may have, such as `<think>`
    first_atom: str


class Openings:
    """Takes the generation prompts after a user's turn and after a result, and the tokens that a model writes."""

    def __init__(
        self, markers: Markers, after_user: list[str], after_tool: list[str], by_model: Collection[str]
    ) -> None:
        def parsed(text: str) -> _Prompt:
            whole = text.lstrip() or text
            starts = (marker.start() for marker in markers.all_in(whole) if marker[0] in by_model)
            return _Prompt(whole, whole[: next(starts, len(whole))], markers.first_atom(whole))

        self._markers = markers
        self._after_user = list(map(parsed, after_user))
        self._after_tool = list(map(parsed, after_tool))
        self._reach = max(map(len, after_user + after_tool), default=0)
        self._known: dict[tuple[str, bool], tuple[int, tuple[str, ...]]] = {}

    def _end_of(self, prompt: _Prompt, turn: str, start: int, lead_length: int) -> int:
        """Returns how far the turn follows a prompt from `start`. Only a whole prompt may reach into the message."""
        if not turn.startswith(prompt.whole, start):
            return min(start + self._markers.common_length(prompt.header, turn[:lead_length], start), lead_length)
        end = start + len(prompt.whole)
        # More line breaks would be one token with the last of `<think>\n`, and a model never samples part of a token.
        while prompt.header != prompt.whole and end < lead_length and turn[end - 1 : end + 1] == "\n\n":
            end += 1
        return end

    def _best_match(self, prompts: list[_Prompt], turn: str, lead_length: int, last_start: int) -> int:
        """Looks for each prompt up to `last_start`, since a turn may begin by closing the one before."""
        longest = 0
        best_end = 0
        for prompt in prompts:
            start = turn.find(prompt.first_atom, 0, last_start + len(prompt.first_atom))
            while start >= 0 and longest < len(prompt.whole):
                end = self._end_of(prompt, turn, start, lead_length)
                if end - start > longest:
                    longest = end - start
                    best_end = end
                start = turn.find(prompt.first_atom, start + 1, last_start)
        return best_end

    def _given_length(self, turn: str, lead_length: int, follows_tool: bool) -> int:
        indentation = lead_length - len(turn[:lead_length].lstrip())
        after_tool = follows_tool and self._best_match(self._after_tool, turn, lead_length, indentation)
        return after_tool or self._best_match(self._after_user, turn, lead_length, lead_length)

    def _rests(self, lead: str) -> tuple[str, ...]:
        """Returns the texts with which a message would complete a prompt that begins in the lead, or at its end."""
        prompts = [prompt.whole for prompt in self._after_user + self._after_tool]
        return tuple(whole[cut:] for whole in prompts for cut in range(len(whole)) if lead.endswith(whole[:cut]))

    def start_of_reply(self, text: str, start: int, text_start: int, end: int, follows_tool: bool) -> int:
        """Takes the bounds of a Group. Nearly all have one of a few leads: the template's text before their own."""
        lead = text[start:text_start]
        known = self._known.get((lead, follows_tool))
        if known is None and len(lead) <= _LONGEST_KEPT_LEAD:
            if len(self._known) >= _KEPT_LEADS:
                self._known.clear()
            known = self._given_length(lead, len(lead), follows_tool), self._rests(lead)
            self._known[lead, follows_tool] = known
        if known is not None and not text.startswith(known[1], text_start, end):
            return start + known[0]
        turn = text[start : min(text_start + self._reach, end)]
        return start + self._given_length(turn, len(lead), follows_tool)
