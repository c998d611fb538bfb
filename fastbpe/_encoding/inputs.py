"""The forms that users' texts come in, turned into documents for the engine."""

from __future__ import annotations

import math
import operator
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import TYPE_CHECKING, Any, TypeVar

from fastbpe import _core
from fastbpe._util import lazy

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt
    import pyarrow as pa
else:
    np = lazy.Module("numpy")
    pa = lazy.Module("pyarrow")

T = TypeVar("T")


def thread_count(num_threads: int | None) -> int | None:
    if num_threads is not None and operator.index(num_threads) < 1:
        raise ValueError(f"num_threads must be 1 or more, or None for all cores, not {num_threads}.")
    return None if num_threads is None else operator.index(num_threads)


def replace_surrogates(text: str) -> str:
    """Returns the text as the engine reads it: a pair is one character, and a lone one is U+FFFD."""
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")


def _as_arrow(texts: Any) -> Any:
    """Returns the texts as a ChunkedArray, if they are stored in Arrow already; pandas may keep them so."""
    arrow = sys.modules.get("pyarrow")
    if arrow is None or isinstance(texts, (list, tuple)):
        return None
    dtype = getattr(texts, "dtype", None)
    if str(getattr(dtype, "storage", "")).startswith("pyarrow"):
        texts = getattr(texts, "array", texts).__arrow_array__()
    if isinstance(texts, arrow.Array):
        return arrow.chunked_array([texts])
    return texts if isinstance(texts, arrow.ChunkedArray) else None


def _arrow_chunks(column: Any) -> Iterator[tuple[Any, npt.NDArray[Any]]]:
    row = 0
    for chunk in filter(len, column.chunks):
        if pa.types.is_dictionary(chunk.type):
            chunk = chunk.dictionary_decode()
        if chunk.null_count:
            row += chunk.is_null().index(True).as_py()
            raise ValueError(f"The text in row {row} is null. Drop such rows, or fill them with empty strings.")
        if str(chunk.type) in ("string_view", "binary_view"):  # these have no offsets to read
            chunk = chunk.cast(pa.large_binary())
        if str(chunk.type).removeprefix("large_") not in ("string", "binary"):
            raise TypeError(f"An Arrow array of texts must hold strings, not {chunk.type}.")
        _, offsets, data = chunk.buffers()
        bounds = np.frombuffer(
            offsets, "i8" if str(chunk.type).startswith("large") else "i4", chunk.offset + len(chunk) + 1
        )
        yield data or b"", bounds[chunk.offset :].astype(np.int64, copy=False)
        row += len(chunk)


def _require_many(texts: Iterable[str | bytes]) -> None:
    if isinstance(texts, (str, bytes)):
        raise TypeError("Expected a list of texts, not one text. Put it in a list: [text].")
    if isinstance(texts, Mapping):
        raise TypeError("Expected a list of texts, not a dict. Pass one column, or the dict's values.")
    if getattr(texts, "ndim", 1) != 1 or hasattr(texts, "columns"):
        raise TypeError("An array or table of texts must have one dimension. Pick one column, or flatten it.")


def one_by_one(texts: Iterable[str | bytes]) -> Iterator[str | bytes]:
    _require_many(texts)
    column = _as_arrow(texts)
    return iter(texts) if column is None else (text.as_py() for text in column)


def from_texts(texts: Iterable[str | bytes]) -> _core.Documents:
    _require_many(texts)
    column = _as_arrow(texts)
    if column is not None:
        return _core.BufferDocuments(_arrow_chunks(column))
    # An array gives plain strings far faster this way than by iteration.
    return _core.ObjectDocuments(tuple(texts.tolist() if hasattr(texts, "tolist") else texts))


def from_pairs(
    texts: str | Iterable[str | bytes], pairs: Iterable[str | bytes] | None
) -> tuple[_core.Documents, _core.Documents | None]:
    """One text is the first of every pair."""
    if pairs is None:
        return from_texts(texts), None
    second = from_texts(pairs)
    return from_texts([texts] * len(second) if isinstance(texts, str) else texts), second


def as_list(ids: Iterable[int]) -> list[int]:
    """A tensor gives plain ints far faster this way than by iteration."""
    return list(ids.tolist() if hasattr(ids, "tolist") else ids)


def stop_strings(stop: str | Iterable[str] | None) -> tuple[str, ...]:
    if stop is None:
        return ()
    if not isinstance(stop, Iterable):
        raise TypeError(f"stop must be a str or a list of them, not {stop!r:.60}. For token ids, use stop_ids.")
    return (stop,) if isinstance(stop, str) else tuple(stop)


def stop_ids(ids: Iterable[int] | None) -> frozenset[int]:
    try:
        return frozenset(() if ids is None else map(operator.index, as_list(ids)))
    except TypeError:
        raise TypeError(f"stop_ids must be a list of token ids, not {ids!r:.60}. For text, use stop.") from None


def from_buffer(data: Any, offsets: npt.ArrayLike) -> _core.Documents:
    try:
        view = memoryview(data)
    except TypeError:
        raise TypeError(f"data must be UTF-8 in a buffer such as bytes, not {type(data).__name__}.") from None
    if view.itemsize != 1:
        raise TypeError(f"data must hold bytes, but its items are {view.itemsize} bytes wide.")
    if not view.c_contiguous:
        raise ValueError("data must be contiguous. Copy it first, with bytes(data).")
    bounds = np.asarray(offsets)
    if bounds.ndim != 1 or not bounds.size:
        raise ValueError("offsets must be one row of n + 1 byte positions for n documents.")
    if bounds.dtype.kind not in "iu":
        raise TypeError(f"offsets must be integers, not {bounds.dtype}.")
    return _core.BufferDocuments([(view, np.ascontiguousarray(bounds, dtype=np.int64))])


def as_bytes(text: str | bytes) -> bytes:
    if not isinstance(text, (str, bytes)):
        raise TypeError(f"Expected str or bytes, not {type(text).__name__}.")
    return text.encode() if isinstance(text, str) else bytes(text)


def thread_ceiling(num_threads: float | None) -> int:
    """In tiktoken's calls the number is only an upper bound, since its default of 8 says nothing of the machine."""
    return thread_count(None if num_threads is None else math.ceil(num_threads)) or 8


def map_documents(function: Callable[[Any], T], documents: Iterable[Any], num_threads: int) -> list[T]:
    """Runs in one thread, because these calls build Python objects, which threads cannot do side by side."""
    thread_ceiling(num_threads)
    results: list[T] = []
    for index, document in enumerate(documents):
        try:
            results.append(function(document))
        except (KeyError, OverflowError, TypeError) as error:
            if len(error.args) == 1 and isinstance(error.args[0], str):
                error.args = (f"{error.args[0]} (In document {index}.)",)
            raise
        except UnicodeDecodeError as error:
            error.reason += f" in document {index}"
            raise
    return results
