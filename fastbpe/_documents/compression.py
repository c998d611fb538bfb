"""Decompressors. Each yields chunks of at most `size` bytes, and raises Unreadable where the file is damaged."""

from __future__ import annotations

import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, Protocol

from fastbpe._documents.options import Unreadable, raise_if_out_of_memory
from fastbpe._util import lazy

_GZIP = b"\x1f\x8b"
_GZIP_HEADER_BYTES = 4096
CUT_SHORT = "the compressed file is truncated here. Download or copy it again."


class Stored(Protocol):
    def read(self, size: int, /) -> bytes: ...


def _damaged(cause: object) -> Unreadable:
    raise_if_out_of_memory(cause)
    return Unreadable(
        f"the compressed file is damaged ({cause}), and the text before this line may be wrong too. "
        "Download or copy it again."
    )


def _gunzip(file: Stored, size: int) -> Iterator[bytes]:
    """isal's own file object drops what it has decompressed when it meets a fault."""
    try:
        zlib = lazy.load("isal.isal_zlib")  # it decompresses faster than zlib and zlib-ng
    except ImportError:  # it is built for x86-64 and Arm alone
        zlib = lazy.load("zlib")
    stored = iter(lambda: file.read(1 + size // 4), b"")
    data = b""
    while data or (data := next(stored, b"")):
        data = data.lstrip(b"\0")
        if not data:  # padding
            continue
        if not _GZIP.startswith(data[:2]):
            raise _damaged("other data follows it")
        # isal cannot take a header in parts.
        while len(data) < _GZIP_HEADER_BYTES and (more := next(stored, b"")):
            data += more
        member = zlib.decompressobj(31)
        while not member.eof:
            try:
                chunk = member.decompress(data, size)
                data = member.unconsumed_tail
            except zlib.error as error:
                raise _damaged(error) from None
            if chunk:
                yield chunk
            elif not (data or member.eof or (data := next(stored, b""))):
                raise Unreadable(CUT_SHORT)
        data = member.unused_data


def _unzstd(file: Stored, size: int) -> Iterator[bytes]:
    # This module reports a truncated frame, and zstandard does not.
    zstd = lazy.load("compression.zstd" if sys.version_info >= (3, 14) else "backports.zstd")
    window = zstd.DecompressionParameter.window_log_max  # as `zstd --long` needs
    with zstd.ZstdFile(file, options={window: window.bounds()[1]}) as unpacked:
        try:
            # One read at a time, so that a fault loses nothing that came before it.
            yield from iter(lambda: unpacked.read1(size), b"")
        except EOFError:
            raise Unreadable(CUT_SHORT) from None
        except zstd.ZstdError as error:
            raise _damaged(error) from None


def _streams(file: Stored, size: int, new: Callable[[], Any], fault: type[Exception]) -> Iterator[bytes]:
    """The file objects of lzma and bz2 take a damaged second stream for the end of the file."""
    stored = iter(lambda: file.read(1 + size // 4), b"")
    data = b""
    while data or (data := next(stored, b"")):
        data = data.lstrip(b"\0")
        if not data:  # padding
            continue
        stream = new()
        while not stream.eof:
            if stream.needs_input and not (data or (data := next(stored, b""))):
                raise Unreadable(CUT_SHORT)
            try:
                chunk = stream.decompress(data, size)
                data = b""
            except fault as error:
                raise _damaged(error) from None
            if chunk:
                yield chunk
        data = stream.unused_data


def _unxz(file: Stored, size: int) -> Iterator[bytes]:
    lzma = lazy.load("lzma")
    return _streams(file, size, lambda: lzma.LZMADecompressor(lzma.FORMAT_XZ), lzma.LZMAError)


def _bunzip2(file: Stored, size: int) -> Iterator[bytes]:
    return _streams(file, size, lazy.load("bz2").BZ2Decompressor, OSError)


_BY_MAGIC = {
    _GZIP: _gunzip,
    rb"\x28\xb5\x2f\xfd|[\x50-\x5f]\x2a\x4d\x18": _unzstd,  # a frame, or one to skip
    rb"\xfd7zXZ\0": _unxz,
    rb"BZh[1-9](1AY&SY|\x17rE8P\x90)": _bunzip2,
}


def decompressor_for(head: bytes) -> Callable[[Stored, int], Iterator[bytes]] | None:
    return next((decompress for magic, decompress in _BY_MAGIC.items() if re.match(magic, head)), None)


def is_cut_in_magic(head: bytes) -> bool:
    """Tells whether a file that is named as compressed ends before its format can be told."""
    return len(head) < 4 or (len(head) < 10 and head.startswith((b"\xfd7zX", b"BZh")))
