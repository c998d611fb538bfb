"""What there is to show about one text under one encoding.

The merges are worked out backwards from the engine's own ids. Each token is made by one merge only,
so the ids give all the merges; and at each step, the best of those that can happen comes first.
"""

from __future__ import annotations

import heapq
import itertools
import struct
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

from fastbpe.core import Encoding, engine_of, spec_of
from fastbpe.viewing.labels import label

if TYPE_CHECKING:
    from fastbpe._encoding.hints import Allowed

LONGEST_DRAWN_PIECE = 100  # bytes; drawing every step of a piece takes the square of its length


class Step(NamedTuple):
    rank: int
    left: bytes
    right: bytes
    parts: list[bytes]  # the piece afterwards, or only the new part if the piece is long
    new: int  # which of the parts


class Piece(NamedTuple):
    text: bytes
    start: list[bytes]  # empty if the piece is long
    steps: list[Step]
    unreachable: bool  # it is a token that no merges make


class SplitText(NamedTuple):
    name: str
    characters: int
    ids: list[int]
    tokens: list[bytes]
    pieces: list[Piece] | None  # each distinct piece that has something to show
    trained: list[bool] | None = None  # for a conversation, whether each token is trained on

    def title(self) -> str:
        return "".join(character if character.isprintable() else "?" for character in self.name)

    def counts(self) -> str:
        counts = ((len(self.ids), "token"), (self.characters, "character"))
        text = ", ".join(f"{count:,} {thing}{'' if count == 1 else 's'}" for count, thing in counts)
        return text if self.trained is None else f"{text}, {sum(self.trained):,} trained on"

    def as_data(self) -> dict[str, Any]:
        data: dict[str, Any] = {"encoding": self.name, "ids": self.ids, "tokens": list(map(label, self.tokens))}
        if self.trained is not None:
            data["mask"] = self.trained
        if self.pieces is not None:
            data["merges"] = [
                {"piece": label(piece.text), "rank": step.rank, "left": label(step.left), "right": label(step.right)}
                for piece in self.pieces
                for step in piece.steps
            ]
        return data


class _Merges:
    def __init__(self, encoding: Encoding) -> None:
        vocabulary = engine_of(encoding).vocabulary
        self._find = vocabulary.find
        self._by_character = vocabulary.by_character
        self._made = {
            token: (priority - 1 if vocabulary.listed else token, split)
            for token, split, priority in struct.iter_unpack("<3I", vocabulary.merges())
        }

    def _tree(self, text: bytes, at: int) -> Iterator[tuple[int, int, int, int]]:
        """Yields each merge inside a token: its rank, its start, its middle and its end."""
        left = [(0, len(text))]
        while left:
            start, end = left.pop()
            token = self._find(text[start:end])
            if token is not None and token in self._made:
                rank, split = self._made[token]
                yield rank, at + start, at + start + split, at + end
                left += [(start, start + split), (start + split, end)]

    def piece(self, tokens: list[bytes]) -> Piece:
        text = b"".join(tokens)
        bounds = list(itertools.accumulate(map(len, tokens), initial=0))
        merges = {
            merge[1::2]: merge for token, at in zip(tokens, bounds, strict=False) for merge in self._tree(token, at)
        }
        cuts = {*bounds, *(middle for _, _, middle, _ in merges.values())}
        above = {half: merge for merge in merges.values() for half in (merge[1:3], merge[2:])}

        def parts() -> list[bytes]:
            return [text[start:end] for start, end in itertools.pairwise(sorted(cuts))]

        def can_happen(merge: tuple[int, int, int, int]) -> bool:
            return merge[1:3] not in merges and merge[2:] not in merges

        drawn = len(text) <= LONGEST_DRAWN_PIECE
        units = len(text.decode(errors="replace")) if self._by_character else len(text)
        piece = Piece(text, parts() if drawn else [], [], len(tokens) == 1 and not merges and units > 1)
        ready = sorted(filter(can_happen, merges.values()))
        while ready:
            rank, start, middle, end = heapq.heappop(ready)
            del merges[start, end]
            cuts.remove(middle)
            state = (parts(), sorted(cuts).index(start)) if drawn else ([text[start:end]], 0)
            piece.steps.append(Step(rank, text[start:middle], text[middle:end], *state))
            if (start, end) in above and can_happen(above[start, end]):
                heapq.heappush(ready, above[start, end])
        return piece


def _segments(encoding: Encoding, text: str, allowed_special: Allowed) -> Iterator[list[bytes]]:
    """Runs of ordinary tokens, with no added token and no dropped text among them."""
    added = {token.id for token in spec_of(encoding).added_tokens}
    ids, spans = encoding.encode_with_offsets(text, allowed_special=allowed_special)
    segment: list[bytes] = []
    reached = 0
    for token, (start, end) in zip(ids, spans.tolist(), strict=True):
        if token in added or start > reached:
            yield segment
            segment = []
        if token not in added:
            segment.append(encoding.decode_single_token_bytes(token))
        reached = end
    yield segment


def _pieces(encoding: Encoding, text: str, allowed_special: Allowed) -> Iterator[tuple[bytes, ...]]:
    """Yields the tokens of each piece. Their joined bytes are the text as it was split, after any normalizing."""
    for segment in _segments(encoding, text, allowed_special):
        # What is left of a character that lost a byte keeps its length.
        joined = b"".join(segment).decode(errors="surrogateescape").encode(errors="replace").decode()
        ends = set(itertools.accumulate(map(len, engine_of(encoding).pieces(joined))))
        start = 0
        for count, end in enumerate(itertools.accumulate(map(len, segment)), 1):
            if end in ends or count == len(segment):
                yield tuple(segment[start:count])
                start = count


def split_text(encoding: Encoding, text: str, merges: bool, allowed_special: Allowed) -> SplitText:
    ids = encoding.encode(text, allowed_special=allowed_special, disallowed_special=())
    tokens = encoding.decode_tokens_bytes(ids)
    pieces = None
    if merges and engine_of(encoding).piece_model is not None:
        raise ValueError(
            f"Merges can be shown only for plain BPE, which {encoding.name} is not. Leave that option out."
        )
    if merges:
        table = _Merges(encoding)
        distinct = (table.piece(list(piece)) for piece in dict.fromkeys(_pieces(encoding, text, allowed_special)))
        pieces = [piece for piece in distinct if piece.steps or piece.unreachable]
    return SplitText(str(encoding.name), len(text), ids, tokens, pieces)
