"""One training run, in a process of its own: training_sample.py LIBRARY JSONL."""

from __future__ import annotations

import json
import sys
import time
import zlib
from collections.abc import Iterator
from pathlib import Path

VOCAB_SIZE = 32_768
# The only pattern that gigatoken trains with.
PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"


def documents(path: str) -> Iterator[str]:
    with open(path, "rb") as file:
        yield from (json.loads(line)["text"] for line in file)


def fastbpe(path: str) -> list[bytes]:
    from fastbpe.training import train_from_files

    return list(train_from_files(path, VOCAB_SIZE, pattern=PATTERN)._mergeable_ranks)


def rustbpe(path: str) -> list[bytes]:
    import rustbpe

    tokenizer = rustbpe.Tokenizer()
    tokenizer.train_from_iterator(documents(path), VOCAB_SIZE, pattern=PATTERN)
    return [bytes(token) for token, _ in tokenizer.get_mergeable_ranks()]


def gigatoken(path: str) -> None:
    """It breaks ties in another way, so its tokens are not compared."""
    import gigatoken

    vocabulary, _ = gigatoken.train_bpe(gigatoken.JsonlFileSource([path]), VOCAB_SIZE, [])
    assert len(vocabulary) == VOCAB_SIZE


if __name__ == "__main__":
    __import__({"fastbpe": "fastbpe.training"}.get(sys.argv[1], sys.argv[1]))
    start = time.perf_counter()
    tokens = {"fastbpe": fastbpe, "rustbpe": rustbpe, "gigatoken": gigatoken}[sys.argv[1]](sys.argv[2])
    seconds = time.perf_counter() - start
    # Not through sample.py, whose NumPy would count against every library.
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    checksum = {"checksum": zlib.crc32(repr(tokens).encode())} if tokens else {}
    print(json.dumps({"seconds": seconds, "megabytes": peak, **checksum}))
