"""Recognizing a file that would be read without an error, but is not what its name and the options say."""

from __future__ import annotations

import os
import re

from fastbpe._documents.names import COMPRESSED, kind_by_name
from fastbpe._documents.options import ReadOptions

HEAD_BYTES = 64
LFS_POINTER = b"version https://git-lfs.github.com/spec/"
LFS_MESSAGE = "this is a Git LFS pointer, not the file itself. Run `git lfs pull`."
JSON_START = re.compile(rb'\s*\{[ \t]*"')
_JSON_ARRAY = re.compile(rb'\s*\[\s*\{\s*"')
_OTHER_COMPRESSION = {
    "lz4": rb"\x04\x22\x4d\x18",
    "zip": rb"PK\x03\x04",
    "7-Zip": rb"7z\xbc\xaf\x27\x1c",
    "RAR": rb"Rar!\x1a\x07",
}
_ERROR_PAGE = re.compile(
    rb"(?i)\s*<(\?xml[^>]*>\s*<)?error>\s*<code>|\s*<(!doctype html|html)(?s:.{0,2000}?)<title>\s*(error )?[45]\d\d\b"
)
_ERROR_TEXT = re.compile(
    rb"(?i)not found|denied|forbidden|unauthori[sz]ed|invalid username|rate limit|too many requests|restricted|error"
)


def in_stored_bytes(head: bytes, name: str, reading: ReadOptions) -> str | None:
    """Looks for a mistake in the first HEAD_BYTES of a file that no decompressor has recognized."""
    for kind, magic in _OTHER_COMPRESSION.items():
        if re.match(magic, head):
            return f"this file is compressed with {kind}. Unpack it, or compress it with gzip or zstd."
    if head.startswith(LFS_POINTER) and (reading.input_format != "text" or name.lower().endswith(COMPRESSED)):
        return LFS_MESSAGE
    return None


def _is_error_page(start: bytes, name: str, is_compressed: bool) -> bool:
    if name.endswith(COMPRESSED) and not is_compressed:
        # A browser may unpack a download and keep its name, so ordinary text is accepted.
        is_markup = re.match(rb'(?i)\s*(<(!doctype|html|\?xml|head|body)|\{\s*")', start) is not None
        return is_markup or (len(start) < 400 and _ERROR_TEXT.search(start) is not None)
    return os.path.splitext(name)[1] not in (".html", ".htm", ".xml") and _ERROR_PAGE.match(start) is not None


def _has_key(data: bytes, field: str) -> bool:
    return b'"%s"' % field.encode(errors="replace") in data


def _is_jsonl(start: bytes, name: str, field: str) -> bool:
    first, line_break, rest = start.lstrip().partition(b"\n")
    if not (JSON_START.match(first) and first.rstrip().endswith(b"}")):
        return False
    if line_break:
        return not rest.strip() or JSON_START.match(rest) is not None
    # One line with no line break may be any JSON that a user wants to count.
    return name != "-" and not kind_by_name(name) and _has_key(first, field)


def in_plain_text(start: bytes, name: str, reading: ReadOptions, is_compressed: bool) -> str | None:
    """Looks for a mistake in the start of the text, which holds the whole first line if that looks like JSON."""
    name = name.lower()
    if start[:512].count(0) > max(len(start[:512]) // 8, 1):
        return "it is binary, a tar file, or UTF-16 without a byte-order mark. For UTF-16, give `text_encoding`."
    if reading.split == "line" and b"\n" not in start and b"\r" in start.rstrip():
        return "its lines end in a bare carriage return. Save it with LF or CRLF."
    if reading.input_format:
        return None
    if _is_jsonl(start, name, reading.field):
        return 'it looks like JSONL, but its name does not say so. Give `input_format="jsonl"`, or "text".'
    if _JSON_ARRAY.match(start) and name != "-" and not kind_by_name(name) and _has_key(start, reading.field):
        return 'it looks like JSON, but its name does not say so. Give `input_format="json"`, or "text".'
    if _is_error_page(start, name, is_compressed):
        return 'it looks like a server\'s error page. Download the file again, or give `input_format="text"`.'
    if re.match(rb"WARC/\d\.\d+\r?\n", start) and reading.takes_whole_files:
        return 'it is a WARC or WET file, which is not supported. Convert it to JSONL, or give `input_format="text"`.'
    return None
