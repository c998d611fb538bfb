"""The models, each with its vocabulary."""

# No `from __future__ import annotations` in this package: NamedTuple would compile each one, which slows the import.
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, NamedTuple, Protocol

from fastbpe._spec.values import value
from fastbpe._util import lazy

if TYPE_CHECKING:
    import array
    import hashlib
else:
    array = lazy.Module("array")
    hashlib = lazy.Module("hashlib")


class TokenSource(Protocol):
    """Tokens that need not be parsed if their compiled tables are cached."""

    @property
    def digest(self) -> bytes:
        """A SHA-256 that differs between any two vocabularies."""

    def packed(self) -> "PackedTokens": ...


class MergeList(NamedTuple):
    """For a vocabulary whose ids are not its priorities."""

    # Three uint32 for each merge, best first: the token that it makes, the bytes in its left half
    # (0 if any split will do), and its priority. Among equals, the leftmost in the text wins.
    merges: bytes
    uses: bytes  # for each token: ORDINARY, DECODE_ONLY or FALLBACK
    by_character: bool  # merging starts from characters, and one that has no token falls back to bytes
    whole_pieces: bool  # a piece that is a token gives that token, as in a rank file


ORDINARY, DECODE_ONLY, FALLBACK = range(3)  # as in tables.pxi


class PackedTokens:
    """Tokens in order of id: their joined text, and their lengths and ids as little-endian uint32."""

    def __init__(self, text: bytes, lengths: bytes, ids: bytes, merge_list: MergeList | None = None) -> None:
        self.text = text
        self.lengths = lengths
        self.ids = ids
        self.merge_list = merge_list

    @classmethod
    def from_tokens(cls, tokens: Mapping[int, bytes], merge_list: MergeList | None) -> "PackedTokens":
        """`tokens` must be in order of id."""
        lengths = array.array("I", map(len, tokens.values()))
        return cls(b"".join(tokens.values()), lengths.tobytes(), array.array("I", tokens).tobytes(), merge_list)

    @classmethod
    def from_ranks(cls, ranks: Mapping[bytes, int]) -> "PackedTokens":
        if not isinstance(ranks, Mapping):
            raise TypeError(f"mergeable_ranks must be a dict of bytes to int, not {type(ranks).__name__}.")
        if set(map(type, ranks)) != {bytes} or set(map(type, ranks.values())) != {int}:
            ranks = dict(map(_checked_entry, ranks.items()))
        tokens = sorted(ranks, key=ranks.__getitem__)
        ids = sorted(ranks.values())
        if ids and not 0 <= ids[0] <= ids[-1] < 2**32:
            raise OverflowError(f"Ranks go from 0 to 2**32 - 2, and these run from {ids[0]} to {ids[-1]}.")
        return cls(b"".join(tokens), array.array("I", map(len, tokens)).tobytes(), array.array("I", ids).tobytes())

    @lazy.cached
    def digest(self) -> bytes:
        digest = hashlib.sha256(b"\0packed tokens")
        merges = self.merge_list
        extra = (merges.merges, merges.uses, bytes([merges.by_character, merges.whole_pieces])) if merges else ()
        for part in (self.text, self.lengths, self.ids, *extra):
            digest.update(len(part).to_bytes(8, "little"))
            digest.update(part)
        return digest.digest()

    def packed(self) -> "PackedTokens":
        return self

    def by_id(self) -> dict[int, bytes]:
        ends = itertools.accumulate(array.array("I", self.lengths), initial=0)
        texts = (self.text[start:end] for start, end in itertools.pairwise(ends))
        return dict(zip(array.array("I", self.ids), texts, strict=True))


NO_TOKENS = PackedTokens(b"", b"", b"")


class DeferredTokens:
    """A file's tokens, converted only if their compiled tables are not cached."""

    def __init__(self, files: Iterable[bytes], convert: Callable[[], PackedTokens]) -> None:
        self.digest = hashlib.sha256(
            b"".join([b"\0deferred ", *(hashlib.sha256(data).digest() for data in files)])
        ).digest()
        self.packed = convert


def _checked_entry(entry: tuple[bytes, int]) -> tuple[bytes, int]:
    token, rank = entry
    if not isinstance(token, (bytes, bytearray)) or not hasattr(rank, "__index__"):
        raise TypeError(f"mergeable_ranks must map bytes to int, but maps {token!r} to {rank!r}.")
    return bytes(token), operator.index(rank)


@value
class Bpe(NamedTuple):
    """Plain BPE: every token is a run of bytes, and no text is unknown."""

    tokens: TokenSource


# In each of these, `tokens` has the string forms as UTF-8, and `unknown` is an id. `by_byte` means that the tokens are
# in GPT-2's form for bytes.


@value
class WordPiece(NamedTuple):
    tokens: PackedTokens
    unknown: int | None
    prefix: str  # of a token that continues a word
    max_characters: int  # a longer word is unknown
    by_byte: bool = False


@value
class Unigram(NamedTuple):
    tokens: PackedTokens
    scores: bytes  # a little-endian double for each id
    unknown: int | None
    unknown_score: float
    byte_fallback: bool = False
    as_sentencepiece: bool = False  # and not as tokenizers, which adds the scores more precisely
    unused: tuple[int, ...] = ()  # the ids that no text matches
    by_byte: bool = False


@value
class SymbolBpe(NamedTuple):
    """BPE in the forms that `MergeList` cannot describe."""

    tokens: PackedTokens
    merges: bytes  # four uint32 for each: the left id, the right id, the merged id and the priority
    unknown: int | None
    drops_unknown: bool = False  # with no `unknown`, such a character is otherwise an error
    fuses_unknown: bool = False
    byte_fallback: bool = False
    whole_pieces: bool = False
    prefix: str = ""  # of every character but a word's first
    suffix: str = ""  # of its last
    unused: tuple[int, ...] = ()
    by_byte: bool = False


PieceModel = WordPiece | Unigram | SymbolBpe  # these encode one piece at a time
Model = Bpe | PieceModel
