"""What a post-processor puts around the texts of a row.

Each kind has quirks of its own, such as other type ids in overflowing rows. So the layouts are not derived from
its settings, but read from what it makes of a tiny input.
"""

from __future__ import annotations

import functools
import itertools
import json
from typing import Any, NamedTuple

from tokenizers import Tokenizer

from fastbpe._formats.tokenizer_json import post_processors
from fastbpe._spec.template import TrimSpans

FIELDS = ("ids", "tokens", "type_ids", "special_tokens_mask", "offsets", "word_ids", "sequence_ids")
# Two windows of each of two texts.
_PROBES = {name: 2**31 + number for number, name in enumerate(("a0", "a1", "b0", "b1"))}


class Layout(NamedTuple):
    order: tuple[int, ...]  # of the texts in the row
    around: dict[str, list[list[Any]]]  # for each field, its values before, between and after the texts
    within: dict[str, list[Any]]  # for each field, its value in each text; only some fields are constant there
    pad_sequence: int | None
    n_sequences: int


class Layouts(NamedTuple):
    """For one text or for a pair."""

    added: int  # ids
    first: Layout
    by_overflow: dict[tuple[bool, ...], Layout]  # by whether each text's window is a later one
    trims: tuple[bool, ...]  # as in Template
    post_processor: Any  # a copy, which the user cannot change


def _read(row: Any) -> tuple[tuple[bool, ...], Layout]:
    """The row ends in one id of padding."""
    places = {place: divmod(token - 2**31, 2) for place, token in enumerate(row.ids) if token in _PROBES.values()}
    by_text = sorted(places, key=places.__getitem__)
    edges = [-1, *places, len(row) - 1]
    values = {name: getattr(row, name) for name in FIELDS}
    around = {name: [one[a + 1 : b] for a, b in itertools.pairwise(edges)] for name, one in values.items()}
    within = {name: [one[place] for place in by_text] for name, one in values.items()}
    layout = Layout(tuple(text for text, _ in places.values()), around, within, row.sequence_ids[-1], row.n_sequences)
    return tuple(bool(places[place][1]) for place in by_text), layout


@functools.lru_cache(maxsize=64)
def layouts_of(post_processor: bytes | None, texts: int, add_special_tokens: bool, fast: bool) -> Layouts | None:
    """Reads them from a post-processor's state.

    It returns None if the post-processor repeats a text, or has steps after the one that adds tokens.
    """
    content = json.loads(post_processor or "null")
    template = post_processors.read(content)
    items = template.row(texts)
    if not items or sum(slot.id < 0 for slot in items) != texts or any(slot.id >= 2**31 for slot in items):
        return None
    if not all(isinstance(step, TrimSpans) for step in template.steps[:-1]):
        return None
    model = {"type": "WordLevel", "vocab": _PROBES, "unk_token": "a0"}
    parts = {"model": model, "pre_tokenizer": {"type": "WhitespaceSplit"}, "post_processor": content}
    probe = Tokenizer.from_str(json.dumps(parts))
    added = (len(items) - texts) * add_special_tokens
    probe.enable_truncation(added + texts)
    probe.enable_padding(length=added + texts + 1)
    encode = probe.encode_batch_fast if fast else probe.encode_batch
    (row,) = encode(["a0 a1" if texts == 1 else ("a0 a1", "b0 b1")], add_special_tokens=add_special_tokens)
    by_overflow = dict(map(_read, [row, *row.overflowing]))
    return Layouts(added, by_overflow[(False,) * texts], by_overflow, template.trims, probe.post_processor)
