from collections.abc import Callable, Collection, Iterable, Sequence
from typing import Any, BinaryIO, NoReturn, SupportsIndex, final

import numpy as np
import numpy.typing as npt
from typing_extensions import Buffer, Self, disjoint_base

from fastbpe._compile.assembly import Matched
from fastbpe._compile.decoders import Rules
from fastbpe._encoding.hints import Allowed, Disallowed, Ids
from fastbpe._spec.models import MergeList
from fastbpe._spec.patterns import SplitRules
from fastbpe._spec.template import Row

KERNELS: tuple[str, ...]
SANITIZER: str
__test__: dict[str, str]  # Cython adds it
TOKENS_LIMIT: int
TOKEN_BYTES_LIMIT: int

def chosen_kernel() -> str: ...
def raise_disallowed_special_token(token: str, where: str = "") -> NoReturn: ...
def extract_texts(
    data: Buffer,
    positions: npt.NDArray[np.int64],
    form: int,
    field: bytes,
    limit: int,
    skip_empty: bool,
    may_replace: bool,
) -> tuple[Block, Block, Block, list[int]]: ...
def start_writeback(descriptor: int, start: int, size: int) -> None: ...
def line_ends(data: bytes) -> Block: ...
def gather(data: object, starts: object, sizes: object, out: object) -> None: ...
def hash_documents(ids: object, width: int, positions: object) -> Block: ...

@final
class Block(Buffer): ...

@final
class JsonArrayScanner:
    @property
    def is_closed(self) -> bool: ...
    @property
    def fault(self) -> str | None: ...
    def lines(self, chunk: bytes) -> bytes: ...

@final
class MappedFile(Buffer):
    def __new__(cls, handle: int, size: int) -> Self: ...

@final
class Vocabulary(Buffer):
    def __init__(self, *args: object, **kwargs: object) -> None: ...
    def __len__(self) -> int: ...
    @property
    def max_id(self) -> int: ...
    @property
    def longest_token(self) -> int: ...
    @property
    def listed(self) -> bool: ...
    @property
    def by_character(self) -> bool: ...
    @property
    def whole_pieces(self) -> bool: ...
    @property
    def has_unreachable(self) -> bool: ...
    @property
    def joined_kinds(self) -> bytes: ...
    @property
    def rare_joins(self) -> bytes: ...
    def uses(self) -> bytes: ...
    def merges(self) -> bytes: ...
    def ranks(self) -> dict[bytes, int]: ...
    def packed(self) -> tuple[bytes, bytes, bytes]: ...
    def find(self, token: bytes) -> int | None: ...
    def merge(self, piece: bytes, window: int = ...) -> list[int]: ...

def compile_vocabulary(
    text: bytes, lengths: bytes, ids: bytes, digest: bytes, merge_list: MergeList | None = None
) -> Vocabulary: ...
def json_outline(text: bytes) -> tuple[int, int]: ...
def resolve_merges(merges: list[Any], vocab: dict[str, int], prefix: str) -> tuple[bytes, int]: ...
def read_byte_level(tokens: list[str], characters: str) -> tuple[list[bytes], bytearray]: ...
def list_merges(resolved: bytes, sorted_ids: bytes, texts: list[bytes], uses: bytes) -> bytes: ...
def table_checksum(data: bytes) -> int: ...
def read_vocabulary(file: BinaryIO, digest: bytes) -> Vocabulary | None: ...

@disjoint_base
class Documents:
    def __len__(self) -> int: ...

@final
class ObjectDocuments(Documents):
    def __new__(cls, texts: tuple[str | bytes, ...]) -> Self: ...

@final
class BufferDocuments(Documents):
    def __new__(cls, chunks: Iterable[tuple[Buffer, npt.NDArray[np.int64]]]) -> Self: ...

@final
class SpecialTokens:
    def __new__(cls, tokens: list[Matched], word_edges: Sequence[int], changes_starts: bool) -> Self: ...

@disjoint_base
class NormalizerStep: ...

@final
class UnicodeFormStep(NormalizerStep):
    def __new__(
        cls,
        combining: dict[int, int],
        changing: Collection[int],
        joining: Collection[int],
        decompositions: dict[int, list[int]],
        compositions: dict[int, list[int]],
    ) -> Self: ...

@final
class ReplaceCharacterStep(NormalizerStep):
    def __new__(cls, character: str, text: str) -> Self: ...

@final
class ShowBytesStep(NormalizerStep): ...

@final
class PrefixStep(NormalizerStep):
    def __new__(cls, text: str, first_only: bool, doubles: bool, by_trace: bool) -> Self: ...

@final
class PresplitStep(NormalizerStep):
    def __new__(cls, splitter: Splitter) -> Self: ...

@final
class ReplacePatternStep(NormalizerStep):
    def __new__(cls, finder: Splitter, text: str, readable: Sequence[int]) -> Self: ...

@final
class StripStep(NormalizerStep):
    def __new__(cls, left: bool, right: bool) -> Self: ...

@disjoint_base
class CharacterMapStep(NormalizerStep):
    def __new__(cls, replaced: dict[str, str], removed: Sequence[int], spaced: Sequence[int]) -> Self: ...

@final
class CompiledRules:
    def __new__(cls, data: bytes) -> Self: ...
    def of_characters(self) -> dict[str, str]: ...

@final
class PrecompiledStep(CharacterMapStep):
    def __new__(
        cls,
        replaced: dict[str, str],
        removed: Sequence[int],
        spaced: Sequence[int],
        rules: CompiledRules,
        kinds: list[tuple[int, ...]],
    ) -> Self: ...

@final
class SentencePieceStep(NormalizerStep):
    def __new__(
        cls,
        rules: CompiledRules,
        symbols: Sequence[str],
        adds_space: bool,
        space_last: bool,
        collapses: bool,
        escapes: bool,
    ) -> Self: ...

@final
class Normalizer:
    def __new__(
        cls, early: list[NormalizerStep], late: list[NormalizerStep], marks_spaces_early: bool, aligns_exactly: bool
    ) -> Self: ...
    def __call__(self, text: str) -> str: ...

@disjoint_base
class Splitter:
    @property
    def description(self) -> str: ...
    def pieces(self, data: bytes) -> list[bytes]: ...
    def count(self, data: bytes) -> int: ...

@disjoint_base
class Pass: ...

@final
class Automaton(Pass):
    def __new__(
        cls,
        starts: bytes,
        classes: bytes,
        backward: bytes,
        forward: bytes,
        symbol_count: int,
        divisions: bytes,
        by_byte: bool,
    ) -> Self: ...

@final
class Backtracker(Pass):
    def __new__(
        cls,
        code: bytes,
        first_bytes: bytes,
        edges: bytes,
        edge_starts: bytes,
        slot_count: int,
        marks: bytes,
        counts_empty: bool,
        by_byte: bool,
        source: str,
    ) -> Self: ...

@final
class GeneralSplitter(Splitter):
    def __new__(cls, passes: Iterable[Pass]) -> Self: ...

@final
class WordSplitter(Splitter):
    def __new__(cls, joined_kinds: bytes, rare_joins: bytes, before_blanks: bool) -> Self: ...

@final
class BuiltInSplitter(Splitter):
    def __new__(cls, split: SplitRules) -> Self: ...

@final
class ByteTrie:
    def __new__(cls, entries: dict[bytes, int]) -> Self: ...

@disjoint_base
class PieceModel: ...

@final
class WordPieceModel(PieceModel):
    def __new__(
        cls,
        starting: dict[bytes, int],
        continuing: dict[bytes, int],
        unknown: int | None,
        max_characters: int,
        id_limit: int,
        guards: dict[int, int],
        by_byte: bool,
    ) -> Self: ...

@final
class UnigramModel(PieceModel):
    def __new__(
        cls,
        tokens: dict[bytes, int],
        scores: bytes,
        unknown: int | None,
        unknown_score: float,
        byte_ids: list[int | None],
        as_sentencepiece: bool,
        guards: dict[int, int],
        by_byte: bool,
    ) -> Self: ...

@final
class SymbolBpeModel(PieceModel):
    def __new__(
        cls,
        characters: list[dict[bytes, int]],
        words: dict[bytes, int],
        merges: bytes,
        unknown: int | None,
        drops_unknown: bool,
        fuses_unknown: bool,
        byte_ids: list[int | None],
        id_limit: int,
        guards: dict[int, int],
        by_byte: bool,
    ) -> Self: ...

@final
class Engine:
    cache_bytes: int
    def __new__(
        cls,
        specials: SpecialTokens,
        normalizer: Normalizer,
        splitter: Splitter,
        vocabulary: Vocabulary,
        decoding: Rules,
        default_threads: Callable[[], int],
        piece_model: PieceModel | None = None,
        pieces: int = 0,
    ) -> Self: ...
    @property
    def piece_model(self) -> PieceModel | None: ...
    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def longest_token(self) -> int: ...
    @property
    def kernel(self) -> str: ...
    @property
    def prepares_text(self) -> bool: ...
    @property
    def splitter(self) -> Splitter: ...
    def has_id(self, token: int) -> bool: ...
    def token_bytes(self, token: int) -> bytes: ...
    def pieces(self, text: str) -> list[bytes]: ...
    def next_division(self, string: str | bytes, at: int, stop: int, allowed_special: Allowed) -> int: ...
    def after_last_special(self, text: str, allowed_special: Allowed) -> str: ...

def encode_documents(
    engine: Engine,
    documents: Documents,
    allowed_special: Allowed,
    disallowed_special: Disallowed,
    threads: int | None,
    width: int = 0,
    out: npt.NDArray[Any] | None = None,
    before: tuple[int, ...] = (),
    after: tuple[int, ...] = (),
) -> tuple[Block, Block]: ...
def encode_documents_with_spans(
    engine: Engine,
    documents: Documents,
    allowed_special: Allowed,
    threads: int | None,
    width: int,
    before: tuple[int, ...],
    after: tuple[int, ...],
) -> tuple[Block, Block, Block]: ...

@final
class Column:
    def __new__(cls, count: int) -> Self: ...

@final
class Rows:
    def __new__(cls, template: Row, first: Column, second: Column) -> Self: ...
    @property
    def count(self) -> int: ...
    @property
    def shortest(self) -> int: ...
    @property
    def longest(self) -> int: ...
    def padded(self, width: int, pad_id: int, pads_left: bool, with_types: bool) -> tuple[Block, Block, Block]: ...

def column_of(ids: npt.NDArray[Any], offsets: npt.NDArray[Any], is_int64: bool) -> Column: ...
def truncate_pair(first: int, second: int, room: int) -> tuple[int, int]: ...
def encode_truncated(
    engine: Engine,
    texts: Documents,
    pairs: Documents | None,
    room: int,
    keeps_end: bool,
    allowed_special: Allowed,
    threads: int | None,
) -> tuple[Column, Column]: ...
def characters_not_in(text: str, known: str) -> list[str]: ...
def pack_entries(
    texts: list[str], scores: bytes, uses: bytes, others: dict[int, bytes | None]
) -> tuple[bytes, bytes, bytes, bytes, bytes]: ...
def usual_entries(data: bytes, at: int, texts: list[str], scores: bytearray, kinds: bytearray) -> int: ...
def to_lists(ids: Block, offsets: Block) -> list[list[int]]: ...
def block_to_list(ids: Block) -> list[int]: ...
def count_tokens(engine: Engine, source: str | bytes, allowed_special: Allowed, limit: int | None) -> int: ...
def align(engine: Engine, string: str) -> tuple[Block, Block]: ...
def encode_with_spans(
    engine: Engine, string: str, allowed_special: Allowed, continues: bool = False
) -> tuple[Block, Block]: ...

@final
class StreamDecoder:
    def __new__(cls, engine: Engine, skip_special: bool, skip_unknown: bool) -> Self: ...
    def step(self, id_or_ids: SupportsIndex | Ids) -> str:
        """Returns the text that one id, or a sequence of ids, completes. It may be empty."""
    def flush(self) -> str:
        """Returns U+FFFD if a character was left unfinished, and otherwise an empty str."""
    def copy(self) -> StreamDecoder:
        """Returns a stream in the same state, which goes its own way, as a beam does."""
    def __copy__(self) -> StreamDecoder: ...
    def __deepcopy__(self, memo: object) -> StreamDecoder: ...

@disjoint_base
class EncodingBase:
    _bpe_engine: Engine
    def _set_engine(self, engine: Engine) -> None: ...
    def encode(self, text: str, *, allowed_special: Allowed = ..., disallowed_special: Disallowed = "all") -> list[int]:
        """Returns the ids of a str. A disallowed special token in it raises ValueError."""
    def encode_ordinary(self, text: str) -> list[int]:
        """Returns the ids of a str. Special tokens are plain text."""
    def count(self, text: str | bytes, *, limit: int | None = None, allowed_special: Allowed = ...) -> int:
        """Returns the number of ids in a text, or `limit` + 1 if there are more than `limit`."""
    def decode(self, tokens: Ids, errors: str = "replace", *, skip_special: bool = False) -> str:
        """Returns the text of a sequence of ids. An unknown id raises KeyError."""
    def decode_bytes(self, tokens: Ids) -> bytes:
        """Returns the bytes of a sequence of ids. An unknown id raises KeyError."""
    def _encode_to_block(self, string: str, allowed_special: Allowed, disallowed_special: Disallowed) -> Block: ...

@final
class PieceCounts:
    def __new__(cls, engine: Engine, allowed_special: Allowed = ...) -> Self: ...
    def __len__(self) -> int: ...
    def add_sections(self, parts: list[tuple[int, str | bytes, int, int]]) -> None: ...
    def items(self) -> list[tuple[bytes, int]]: ...
    @property
    def unmatched(self) -> int: ...
    def absorb(self, other: PieceCounts) -> None: ...

@final
class Learner:
    def __new__(cls, alphabet: int, min_count: int, max_size: int, first_met: bool) -> Self: ...
    def add_word(self, symbols: Sequence[int], count: int) -> None: ...
    def take_pieces(self, counts: PieceCounts) -> None: ...
    def next_merge(self) -> tuple[int, int, int] | None: ...
