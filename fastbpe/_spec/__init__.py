"""A tokenizer as plain data. Every source of one gives a Spec, and the engine takes nothing else."""

# No `from __future__ import annotations`: NamedTuple would compile each one, which slows the import.
import itertools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol, TypeVar

from fastbpe._util import lazy

if TYPE_CHECKING:
    import array
    import hashlib
else:
    array = lazy.Module("array")
    hashlib = lazy.Module("hashlib")

SPACE_MARK = "\u2581"  # how SentencePiece writes a space
StepType = TypeVar("StepType")
Side = Literal["left", "right"]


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
        self.text, self.lengths, self.ids, self.merge_list = text, lengths, ids, merge_list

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


class AddedToken(NamedTuple):
    """A token that is looked for before splitting. The flags mean what they do in tokenizer.json."""

    text: str
    id: int
    special: bool = False
    normalized: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False


class Split(NamedTuple):
    """One of a chain of splits, each of which divides the pieces of the one before, as in tokenizer.json."""

    pattern: str | None  # in Oniguruma's syntax; None for the one that `named` names
    behavior: str = "Isolated"
    invert: bool = False
    by_byte: bool = False  # it follows ByteLevel, so it sees each byte as the character that stands for it
    named: Literal["Digits", "Punctuation", "UnicodeScripts", "BertWords"] = "Digits"  # see `stages.py`


class UnicodeForm(NamedTuple):
    form: Literal["NFC", "NFKC", "NFD", "NFKD"]
    python_unicode: bool = False  # use this Python's version of Unicode, and not version 9 as tokenizers does


class MarkSpaces(NamedTuple):
    """From this step on, a space and the mark are the same character."""

    mark: str = SPACE_MARK


class PrefixSpace(NamedTuple):
    """Puts a space before each segment: the text between two added tokens."""

    first_only: bool = False  # only before the segment that starts the text
    doubles: bool = False  # even if the segment already starts with a space
    space: str = " "


class Replace(NamedTuple):
    old: str
    new: str


class MapCharacters(NamedTuple):
    """Rewrites each character alone. `_compile/character_maps.py` has the maps."""

    name: Literal["ByteLevel", "Lowercase", "Nmt", "BertClean", "BertChinese", "BertAccents", "StripAccents"]


class ReplacePattern(NamedTuple):
    pattern: str  # in Oniguruma's syntax
    new: str


class Strip(NamedTuple):
    """Removes the white space at the ends of each segment."""

    left: bool
    right: bool


class Precompiled(NamedTuple):
    """sentencepiece's compiled rules, as tokenizers applies them."""

    rules: bytes


class SentencePieceRules(NamedTuple):
    """sentencepiece's own normalizer, except for writing spaces as marks."""

    rules: bytes
    symbols: tuple[str, ...]  # these stay as they are
    adds_space: bool
    space_last: bool  # at the end of the text, and not the start
    collapses: bool  # runs of spaces become one, and those at the ends are removed
    escapes: bool  # MarkSpaces follows


class Presplit(NamedTuple):
    """Splits each segment, so that the steps after it, and the pattern, take one piece at a time."""

    splits: tuple[Split, ...]


NormalizerStep = (
    UnicodeForm | MarkSpaces | PrefixSpace | Replace | ReplacePattern | MapCharacters | Strip | Precompiled
    | SentencePieceRules | Presplit
)  # fmt: skip


class Normalization(NamedTuple):
    """What happens to text before it is split. Normalized added tokens are found between the two lists of steps."""

    steps: tuple[NormalizerStep, ...] = ()
    late_steps: tuple[NormalizerStep, ...] = ()
    prefixes_tokens: bool = True  # `steps` give a normalized added token's own text a prefix too; not in sentencepiece

    def find(self, kind: type[StepType]) -> StepType | None:
        """The first step of that kind, early or late."""
        return next((step for step in (*self.steps, *self.late_steps) if isinstance(step, kind)), None)

    def with_prefix(self, prefix: PrefixSpace | None) -> "Normalization":
        """With `prefix` as the last step, in place of any other prefix."""
        early, late = (
            [step for step in steps if not isinstance(step, PrefixSpace)] for steps in (self.steps, self.late_steps)
        )
        return self._replace(steps=tuple(early), late_steps=(*late, prefix) if prefix else tuple(late))


FIRST_TEXT, SECOND_TEXT = -1, -2  # in a template, where the ids of a text go


class Template(NamedTuple):
    """The ids that go around one text. Only the calls that say so apply it; `encode` never does."""

    before: tuple[int, ...] = ()
    after: tuple[int, ...] = ()
    texts: tuple[tuple[int, str], ...] = ()  # each of those ids, with its string form
    trims: tuple[bool, ...] = ()  # for each step that trims spaces from offsets, whether it expects a prefix space
    complete: bool = True  # the post-processor does nothing else to a single text
    source: str | None = None  # the post-processor as JSON, so that it is saved again unchanged
    # Each id of a row with its type id, for one text and for two. None if the post-processor cannot be applied.
    single: tuple[tuple[int, int], ...] | None = ((FIRST_TEXT, 0),)
    pair: tuple[tuple[int, int], ...] | None = ((FIRST_TEXT, 0), (SECOND_TEXT, 1))


class JoinWords(NamedTuple):
    """Puts a space before each token but the first, or else takes the prefix off it."""

    prefix: str | None = None
    cleans: bool = False  # but not before punctuation or an English contraction


class EndWords(NamedTuple):
    """The suffix becomes a space, except in the last token."""

    suffix: str


class DropFromFirst(NamedTuple):
    """Removes a character from the first token."""

    character: str


class ToBytes(NamedTuple):
    form: Literal["ByteLevel", "ByteFallback"]


DecoderStep = Replace | JoinWords | EndWords | DropFromFirst | ToBytes


class Decoding(NamedTuple):
    strips_space: bool = False  # from the start of the text
    keep_space: tuple[int, ...] = ()  # the ids whose space is never stripped
    skips_end_characters: bool = False  # bytes on the two sides of a skipped special token do not join
    strips_until_text: bool = False  # a token that was only that space leaves the next to be stripped too
    # For a Spec with a `model`: from a token's string form to its text, and the ids that have a text of their own.
    steps: tuple[DecoderStep, ...] = ()
    texts: tuple[tuple[int, str], ...] = ()
    end_of_word: str = ""  # after the steps, this suffix becomes a space, except at the end of the text


# In each of these, `by_byte` means that the tokens are in GPT-2's form for bytes, and `unknown` is an id.


class WordPiece(NamedTuple):
    unknown: int | None
    prefix: str  # of a token that continues a word
    max_characters: int  # a longer word is unknown
    by_byte: bool = False


class Unigram(NamedTuple):
    scores: bytes  # a little-endian double for each id
    unknown: int | None
    unknown_score: float
    byte_fallback: bool = False
    as_sentencepiece: bool = False  # and not as tokenizers, which adds the scores more precisely
    unused: tuple[int, ...] = ()  # the ids that no text matches
    by_byte: bool = False


class SymbolBpe(NamedTuple):
    """BPE in the forms that `MergeList` cannot describe."""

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


PieceModel = WordPiece | Unigram | SymbolBpe


class Spec(NamedTuple):
    name: str
    pattern: str | tuple[Split, ...]  # a str means what it does in tiktoken
    tokens: TokenSource
    special_tokens: dict[str, int]
    added_tokens: tuple[AddedToken, ...] = ()
    normalization: Normalization = Normalization()
    decoding: Decoding = Decoding()
    bos_token_id: int | None = None
    eos_token_id: int | None = None
    template: Template = Template()
    # The steps as JSON, to be saved again unchanged; only where the fields above cannot easily give them back.
    source: str | None = None
    model: PieceModel | None = None  # None for BPE on `tokens`; otherwise `tokens` has the string forms, as UTF-8
    pad_token_id: int | None = None
    padding_side: Side = "right"
    truncation_side: Side = "right"

    def all_special_tokens(self) -> dict[str, int]:
        added = {token.text: token.id for token in self.added_tokens if token.special}
        return {**self.special_tokens, **added} if added else self.special_tokens
