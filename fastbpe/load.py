"""tiktoken's helpers for reading and writing vocabulary files."""

from __future__ import annotations

import contextlib
import hashlib
import os
from typing import TYPE_CHECKING

from fastbpe._formats.tiktoken import openai_files, rank_file
from fastbpe._spec import byte_level
from fastbpe._util import folders, lazy, storage
from fastbpe._util.download import download

if TYPE_CHECKING:
    import json
else:
    json = lazy.Module("json")


blobfile = lazy.Module("blobfile")


def read_file(blobpath: str) -> bytes:
    """Reads a local path, a URL or, with blobfile installed, a file in cloud storage."""
    blobpath = os.fspath(blobpath)
    if blobpath.startswith(("http://", "https://")):
        return download(blobpath)
    if "://" in blobpath:
        return bytes(blobfile.read_bytes(blobpath))
    with open(blobpath, "rb") as file:
        return file.read()


def check_hash(data: bytes, expected_hash: str) -> bool:
    return hashlib.sha256(data).hexdigest() == expected_hash


def _checked(data: bytes, blobpath: str, expected_hash: str | None) -> bytes:
    if expected_hash and not check_hash(data, expected_hash):
        raise ValueError(
            f"Hash mismatch for {blobpath}: its SHA-256 is not {expected_hash}. "
            "The file is damaged or has changed. Get it again, or correct the expected hash."
        )
    return data


def read_file_cached(blobpath: str, expected_hash: str | None = None) -> bytes:
    """Like `read_file`, but remote files are cached. Local ones are not, since they can change."""
    blobpath = os.fspath(blobpath)
    for name in openai_files.PUBLISHED:
        if blobpath == openai_files.url_of(name):
            return _checked(openai_files.obtain(name).read(), blobpath, expected_hash)
    chosen = folders.chosen_tiktoken_cache()
    if "://" not in blobpath or chosen == "":
        return _checked(read_file(blobpath), blobpath, expected_hash)

    name = folders.name_in_tiktoken_cache(blobpath)
    places = [chosen] if chosen else [folders.user_cache(), folders.default_tiktoken_cache()]
    for folder in places:
        data = storage.read_if_present(os.path.join(folder, name))
        if data and (not expected_hash or check_hash(data, expected_hash)):
            return data
    data = _checked(read_file(blobpath), blobpath, expected_hash)
    with contextlib.suppress(OSError):
        storage.write_atomically(os.path.join(places[0], name), data)
    return data


def load_tiktoken_bpe(tiktoken_bpe_file: str, expected_hash: str | None = None) -> dict[bytes, int]:
    return rank_file.parse(read_file_cached(tiktoken_bpe_file, expected_hash), tiktoken_bpe_file)


def dump_tiktoken_bpe(bpe_ranks: dict[bytes, int], tiktoken_bpe_file: str) -> None:
    path = os.fspath(tiktoken_bpe_file)
    data = rank_file.serialize(bpe_ranks)
    if "://" in path:
        blobfile.write_bytes(path, data)
    else:
        storage.write_output(path, data)


def data_gym_to_mergeable_bpe_ranks(
    vocab_bpe_file: str,
    encoder_json_file: str,
    vocab_bpe_hash: str | None = None,
    encoder_json_hash: str | None = None,
    clobber_one_byte_tokens: bool = False,
) -> dict[bytes, int]:
    """Reads GPT-2's pair of files. The ids in the second must follow the merges in the first."""

    merges = read_file_cached(vocab_bpe_file, vocab_bpe_hash).decode("utf-8-sig").split("\n")[1:]
    listed = json.loads(read_file_cached(encoder_json_file, encoder_json_hash))
    tokens = [*byte_level.BYTE_OF_CHARACTER, *("".join(line.split()) for line in merges if line.strip())]
    try:
        ranks = {byte_level.to_bytes(token): rank for rank, token in enumerate(tokens)}
        expected = {byte_level.to_bytes(token): rank for token, rank in listed.items()}
    except KeyError as error:
        raise ValueError(f"{vocab_bpe_file} and its ids are not byte-level: they hold {error}.") from None
    for special in (b"<|endoftext|>", b"<|startoftext|>"):
        expected.pop(special, None)
    if clobber_one_byte_tokens:
        ranks.update((token, rank) for token, rank in expected.items() if len(token) == 1)
    if ranks != expected:
        raise AssertionError(f"The ids in {encoder_json_file} do not follow the merges in {vocab_bpe_file}.")
    return ranks
