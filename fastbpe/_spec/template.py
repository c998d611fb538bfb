"""Templates: the ids that go around the texts of a row. Only the calls that say so apply one; `encode` never does."""

import itertools
from typing import NamedTuple

from fastbpe._spec.values import value

FIRST_TEXT, SECOND_TEXT = -1, -2  # in place of an id, these stand for all the ids of a text


@value
class Slot(NamedTuple):
    """One token of a template, or the place of a text."""

    id: int
    type_id: int = 0
    text: str = ""  # the token's string form


Row = tuple[Slot, ...]
_FIRST = Slot(FIRST_TEXT)
_SECOND = Slot(SECOND_TEXT, 1)


@value
class Rows(NamedTuple):
    """Any row for one text, and any for two."""

    single: Row
    pair: Row


@value
class Separators(NamedTuple):
    """A start and an end, as BERT has them, or as RoBERTa has."""

    start: Slot
    end: Slot
    as_roberta: bool = False
    trims: bool = False  # this and the next are as in TrimSpans
    expects_prefix: bool = False

    @classmethod
    def of_roberta(cls, start: Slot, end: Slot) -> "Separators":
        return cls(start, end, as_roberta=True, trims=True)

    @property
    def single(self) -> Row:
        return self.start, _FIRST, self.end

    @property
    def pair(self) -> Row:
        if self.as_roberta:
            return *self.single, self.end, Slot(SECOND_TEXT), self.end
        return *self.single, _SECOND, self.end._replace(type_id=1)


@value
class TrimSpans(NamedTuple):
    """Takes the spaces at the ends of each token off its span, where a call follows tokenizers in that."""

    trims: bool
    expects_prefix: bool  # the first token keeps one space, which the model put there


TemplateStep = Rows | Separators | TrimSpans


def _is_token(slot: Slot) -> bool:
    return slot.id >= 0


@value
class Template(NamedTuple):
    steps: tuple[TemplateStep, ...] = ()

    @classmethod
    def around_each_text(cls, before: Slot | None, after: Slot | None) -> "Template":
        """Returns the template of a model that adds BOS, EOS, both or neither."""
        if before is None and after is None:
            return cls()
        first = tuple(filter(None, (before, _FIRST, after)))
        second = tuple(slot._replace(type_id=1) for slot in (before, _SECOND, after) if slot)
        return cls((Rows(first, first + second),))

    def _adding_steps(self) -> list[Rows | Separators]:
        return [step for step in self.steps if not isinstance(step, TrimSpans)]

    def row(self, texts: int) -> Row | None:
        """Returns the row for one text or for two. It is None if several steps add tokens, or a text is missing."""
        steps = self._adding_steps() or [Rows((_FIRST,), (_FIRST, _SECOND))]
        row = steps[0].single if texts == 1 else steps[0].pair
        has_its_texts = {slot.id for slot in row if not _is_token(slot)} == {FIRST_TEXT, -texts}
        return row if len(steps) == 1 and has_its_texts else None

    @property
    def before(self) -> tuple[int, ...]:
        """The ids that go before a single text."""
        rows = (step.single for step in reversed(self._adding_steps()))
        return tuple(slot.id for row in rows for slot in itertools.takewhile(_is_token, row))

    @property
    def after(self) -> tuple[int, ...]:
        """The ids that go after a single text."""
        rows = (step.single for step in self._adding_steps())
        return tuple(slot.id for row in rows for slot in itertools.dropwhile(_is_token, row) if _is_token(slot))

    @property
    def trims(self) -> tuple[bool, ...]:
        """For each step that trims spans, whether it expects a prefix space."""
        return tuple(step.expects_prefix for step in self.steps if not isinstance(step, Rows) and step.trims)
