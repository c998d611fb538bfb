"""Encoding a text in which control tokens may come only from the parts that are trusted."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterable, Mapping
from typing import TYPE_CHECKING

from fastbpe import _core
from fastbpe._spec import Spec
from fastbpe._spec.steps import PrefixSpace, Presplit
from fastbpe._util import lazy
from fastbpe._util.arrays import as_array, as_spans

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt

    IdsAndSpans = tuple[npt.NDArray[np.uint32], npt.NDArray[np.int64]]
else:
    np = lazy.Module("numpy")

UNTRUSTED, BY_MODEL, TRUSTED = _core.TRUST_LEVELS

BRACKETED = re.compile(r"<[^<>\s]{1,60}>|\[[^\[\]\s]{1,60}\]")


def control_tokens(spec: Spec, template_text: str) -> dict[str, int]:
    """Returns the special tokens, those that the settings list, and the other added tokens in a template's text."""
    listed = set(spec.chat.control_tokens)
    return {
        token.text: token.id
        for token in spec.added_tokens
        if token.special or token.text in listed or (token.text in template_text and not token.text.isspace())
    }


class Controls:
    """`tokens` are the control tokens. Those that are also in `by_model` may come from an assistant's text too."""

    def __init__(
        self, engine: _core.Engine, spec: Spec, tokens: Mapping[str, int], by_model: Collection[str] = ()
    ) -> None:
        self._needed = {token: BY_MODEL if text in by_model else TRUSTED for text, token in tokens.items()}
        self._native = _core.ControlTokens(engine, self._needed)
        # A vocabulary may hold a control token as an ordinary token too, which plain text then leads to.
        self._ordinary = {token: text for text, token in tokens.items() if token in self._plain_ids(text)}
        self._ordinary.pop(getattr(spec.model, "unknown", -1), None)

    def _plain_ids(self, text: str) -> list[int]:
        try:
            return _core.block_to_list(self._native.encode(text, bytes(len(text)), True))
        except ValueError:  # the vocabulary does not cover the text
            return []

    def encode(self, text: str, levels: bytes | None, continues: bool = False) -> list[int]:
        """`levels` has the trust of each character, or is None if all are trusted."""
        if self._ordinary and levels is not None:
            ids: list[int] = self.encode_with_spans(text, levels, continues)[0].tolist()
            return ids
        return _core.block_to_list(self._native.encode(text, levels, continues))

    def encode_with_spans(self, text: str, levels: bytes | None, continues: bool = False) -> IdsAndSpans:
        ids, spans = self._native.encode_with_spans(text, levels, continues)
        arrays = as_array(ids, "uint32"), as_spans(spans)
        return self._spelled_out(*arrays, text, levels) if self._ordinary and levels is not None else arrays

    def _in_parts(self, token: int) -> list[int]:
        text = self._ordinary[token]
        ids = self._plain_ids(text[:1]) + self._plain_ids(text[1:])
        if not ids or not self._needed.keys().isdisjoint(ids):
            raise ValueError(
                f"The text contains the control token {text!r}, and this vocabulary has no other way to write it. "
                "Remove it from the text."
            )
        return ids

    def _spelled_out(
        self, ids: npt.NDArray[np.uint32], spans: npt.NDArray[np.int64], text: str, levels: bytes
    ) -> IdsAndSpans:
        """Replaces each control token that the model made of untrusted text by the tokens of its parts."""
        parts = {}
        for position in np.flatnonzero(np.isin(ids, list(self._ordinary))).tolist():
            token = int(ids[position])
            trust = [levels[at] for at in range(*spans[position]) if not text[at].isspace()]
            if min(trust, default=TRUSTED) < self._needed[token]:
                parts[position] = self._in_parts(token)
        counts = np.ones(len(ids), np.int64)
        counts[list(parts)] = list(map(len, parts.values()))
        new_ids = np.repeat(ids, counts)
        ends = counts.cumsum()
        for position, replacement in parts.items():
            new_ids[ends[position] - len(replacement) : ends[position]] = replacement
        return new_ids, np.repeat(spans, counts, axis=0)


def for_segments(engine: _core.Engine, spec: Spec, template_text: str) -> Controls:
    """With no template to tell which added tokens are markup, all those in brackets count."""
    tokens = control_tokens(spec, template_text)
    if not spec.chat.templates:
        tokens |= {token.text: token.id for token in spec.added_tokens if BRACKETED.fullmatch(token.text)}
    return Controls(engine, spec, tokens)


def encode_segments(controls: Controls, spec: Spec, segments: Iterable[tuple[str, bool]], continues: bool) -> list[int]:
    steps = list(map(type, spec.normalization.late_steps))
    if continues and Presplit in steps and PrefixSpace in steps[steps.index(Presplit) :]:
        raise ValueError(f"`continues` cannot apply to {spec.name}, which puts a space before every word.")
    texts = []
    levels = []
    for number, segment in enumerate(segments):
        is_pair = isinstance(segment, (tuple, list)) and len(segment) == 2
        if not is_pair or not isinstance(segment[0], str) or segment[1] not in (True, False):
            raise TypeError(
                f"Segment {number} is {segment!r:.60}. Each must be a pair of a str and a bool, which is True for "
                "your own markup."
            )
        texts.append(segment[0])
        levels.append(bytes([TRUSTED if segment[1] else UNTRUSTED]) * len(segment[0]))
    return controls.encode("".join(texts), b"".join(levels), continues)
