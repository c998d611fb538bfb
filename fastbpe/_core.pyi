from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from collections.abc import Set as AbstractSet
from typing import Any, BinaryIO, Literal, NoReturn, TypeAlias, final

import numpy as np
import numpy.typing as npt
from typing_extensions import Buffer

from fastbpe.splitting.patterns import SplitRules

Allowed: TypeAlias = Literal["all"] | AbstractSet[str]
Disallowed: TypeAlias = Literal["all"] | Collection[str]
Ids: TypeAlias = Sequence[int] | npt.NDArray[np.integer[Any]]

KERNELS: tuple[str, ...]
TABLE_FORMAT: int

def chosen_kernel() -> str: ...
def raise_disallowed_special_token(token: str, where: str = "") -> NoReturn: ...

@final
class Block(Buffer): ...

@final
class Vocabulary(Buffer):
    def __len__(self) -> int: ...
    @property
    def max_id(self) -> int: ...
    @property
    def longest_token(self) -> int: ...
    def ranks(self) -> dict[bytes, int]: ...
    def packed(self) -> tuple[bytes, bytes, bytes]: ...
    def find(self, token: bytes) -> int | None: ...
    def merge(self, piece: bytes, window: int = ...) -> list[int]: ...

def compile_vocabulary(text: bytes, lengths: bytes, ids: bytes, digest: bytes) -> Vocabulary: ...
def read_vocabulary(file: BinaryIO, digest: bytes) -> Vocabulary | None: ...

class Documents:
    def __len__(self) -> int: ...

@final
class ObjectDocuments(Documents):
    def __init__(self, texts: tuple[str | bytes, ...], single: bool = False) -> None: ...

@final
class BufferDocuments(Documents):
    def __init__(self, chunks: Iterable[tuple[Buffer, npt.NDArray[np.int64]]]) -> None: ...

@final
class Engine:
    cache_bytes: int
    def __init__(
        self,
        vocabulary: Vocabulary,
        special_tokens: dict[str, int],
        split: SplitRules | Callable[[str], Iterator[tuple[int, int]]],
        default_threads: Callable[[], int],
    ) -> None: ...
    @property
    def vocabulary(self) -> Vocabulary: ...
    @property
    def kernel(self) -> str: ...
    def has_id(self, token: int) -> bool: ...
    def token_bytes(self, token: int) -> bytes: ...
    def pieces(self, text: str) -> list[bytes]: ...
    def count_pieces(self, data: bytes) -> int: ...
    def after_last_special(self, text: str, allowed_special: Allowed) -> str: ...

def encode_documents(
    engine: Engine,
    documents: Documents,
    allowed_special: Allowed,
    disallowed_special: Disallowed,
    threads: int | None,
    width: int = 0,
    out: npt.NDArray[Any] | None = None,
    bos: int = -1,
    eos: int = -1,
) -> tuple[Block, Block]: ...
def to_lists(ids: Block, offsets: Block) -> list[list[int]]: ...

class EncodingBase:
    _engine: Engine
    def encode(self, text: str, *, allowed_special: Allowed = ..., disallowed_special: Disallowed = "all") -> list[int]:
        """Returns the ids of a str. A disallowed special token in it raises ValueError."""
    def encode_ordinary(self, text: str) -> list[int]:
        """Returns the ids of a str. Special tokens are plain text."""
    def count(self, text: str | bytes, *, allowed_special: Allowed = ...) -> int:
        """Returns the number of ids in a text. Special tokens are plain text unless allowed."""
    def decode(self, tokens: Ids, errors: str = "replace", *, skip_special: bool = False) -> str:
        """Returns the text of a sequence of ids. An unknown id raises KeyError."""
    def decode_bytes(self, tokens: Ids) -> bytes:
        """Returns the bytes of a sequence of ids. An unknown id raises KeyError."""
    def _encode_to_block(self, string: str, allowed_special: Allowed, disallowed_special: Disallowed) -> Block: ...
