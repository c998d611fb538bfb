"""The steps that prepare a text for the model, and those that decode its tokens."""

from typing import Literal, NamedTuple, TypeVar

from fastbpe._spec.values import value

SPACE_MARK = "\u2581"  # how SentencePiece writes a space
StepType = TypeVar("StepType")


@value
class Split(NamedTuple):
    """One of a chain of splits, each of which divides the pieces of the one before, as in tokenizer.json."""

    pattern: str | None  # in Oniguruma's syntax; None for the one that `named` names
    behavior: str = "Isolated"
    invert: bool = False
    by_byte: bool = False  # it follows ByteLevel, so it sees each byte as the character that stands for it
    named: Literal["Digits", "Punctuation", "UnicodeScripts"] = "Digits"  # see `stages.py`


@value
class UnicodeForm(NamedTuple):
    form: Literal["NFC", "NFKC", "NFD", "NFKD"]
    python_unicode: bool = False  # use this Python's version of Unicode, and not version 9 as tokenizers does


@value
class MarkSpaces(NamedTuple):
    """From this step on, a space and the mark are the same character."""

    mark: str = SPACE_MARK


@value
class PrefixSpace(NamedTuple):
    """Puts a space before each segment: the text between two added tokens."""

    first_only: bool = False  # only before the segment that starts the text
    doubles: bool = False  # even if the segment already starts with a space
    space: str = " "


@value
class Replace(NamedTuple):
    old: str
    new: str


@value
class MapCharacters(NamedTuple):
    """Rewrites each character alone. `_compile/character_maps.py` has the maps."""

    name: Literal["ByteLevel", "Lowercase", "Nmt", "BertClean", "BertChinese", "BertAccents", "StripAccents"]


@value
class ReplacePattern(NamedTuple):
    pattern: str  # in Oniguruma's syntax
    new: str


@value
class Strip(NamedTuple):
    """Removes the white space at the ends of each segment."""

    left: bool
    right: bool


@value
class Precompiled(NamedTuple):
    """sentencepiece's compiled rules, as tokenizers applies them."""

    rules: bytes


@value
class SentencePieceRules(NamedTuple):
    """sentencepiece's own normalizer, except for writing spaces as marks."""

    rules: bytes
    symbols: tuple[str, ...]  # these stay as they are
    adds_space: bool
    space_last: bool  # at the end of the text, and not the start
    collapses: bool  # runs of spaces become one, and those at the ends are removed
    escapes: bool  # MarkSpaces follows


@value
class Presplit(NamedTuple):
    """Splits each segment, so that the steps after it, and the pattern, take one piece at a time."""

    splits: tuple[Split, ...]


NormalizerStep = (
    UnicodeForm | MarkSpaces | PrefixSpace | Replace | ReplacePattern | MapCharacters | Strip | Precompiled
    | SentencePieceRules | Presplit
)  # fmt: skip


@value
class Normalization(NamedTuple):
    """What happens to text before it is split. Normalized added tokens are found between the two lists of steps."""

    steps: tuple[NormalizerStep, ...] = ()
    late_steps: tuple[NormalizerStep, ...] = ()
    prefixes_tokens: bool = True  # `steps` give a normalized added token's own text a prefix too; not in sentencepiece

    def find(self, kind: type[StepType]) -> StepType | None:
        """Returns the first step of that kind, early or late."""
        return next((step for step in (*self.steps, *self.late_steps) if isinstance(step, kind)), None)

    def with_prefix(self, prefix: PrefixSpace | None) -> "Normalization":
        """Returns these steps with `prefix` as the last step, in place of any other prefix."""
        early, late = (
            [step for step in steps if not isinstance(step, PrefixSpace)] for steps in (self.steps, self.late_steps)
        )
        return self._replace(steps=tuple(early), late_steps=(*late, prefix) if prefix else tuple(late))


@value
class JoinWords(NamedTuple):
    """Puts a space before each token but the first, or else takes the prefix off it."""

    prefix: str | None = None
    cleans: bool = False  # but not before punctuation or an English contraction


@value
class EndWords(NamedTuple):
    """The suffix becomes a space, except in the last token."""

    suffix: str


@value
class DropFromFirst(NamedTuple):
    """Removes a character from the first token."""

    character: str


@value
class ToBytes(NamedTuple):
    form: Literal["ByteLevel", "ByteFallback"]


DecoderStep = Replace | JoinWords | EndWords | DropFromFirst | ToBytes


@value
class Decoding(NamedTuple):
    strips_space: bool = False  # from the start of the text
    keep_space: tuple[int, ...] = ()  # the ids whose space is never stripped
    skips_end_characters: bool = False  # bytes on the two sides of a skipped special token do not join
    strips_until_text: bool = False  # a token that was only that space leaves the next to be stripped too
    # These are for models other than plain BPE. The steps turn a token's string form into its text, unless the token
    # has a text of its own.
    steps: tuple[DecoderStep, ...] = ()
    texts: tuple[tuple[int, str], ...] = ()
    end_of_word: str = ""  # after the steps, this suffix becomes a space, except at the end of the text
