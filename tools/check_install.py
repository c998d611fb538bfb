"""Runs each main job on the installed package. The arguments name encodings that it must have with no network."""

from __future__ import annotations

import gzip
import os
import pickle
import subprocess
import sys
import tempfile
from pathlib import Path

import fastbpe

TEXT = "Hello, world. naïve 中文 " * 20


def main(folder: Path) -> None:
    package = Path(fastbpe.__file__).parent
    assert "site-packages" in package.parts and (package / "py.typed").exists() and (package / "_core.pyi").exists()
    os.environ.update(FASTBPE_OFFLINE="1", XDG_CACHE_HOME=str(folder), TIKTOKEN_CACHE_DIR=str(folder))
    enc = fastbpe.get_encoding("gpt2")
    assert enc.encode("hello world") == [31373, 995]
    for one in [enc, pickle.loads(pickle.dumps(enc)), *map(fastbpe.get_encoding, sys.argv[1:])]:
        assert one.decode_batch(one.encode_batch_to_numpy([TEXT] * 999)) == [TEXT] * 999
        assert one.stream_decoder().step(one.encode_with_offsets(TEXT)[0]) == TEXT

    record = f'{{"text": "{TEXT}"}}\n'.encode()
    (folder / "a.jsonl.gz").write_bytes(gzip.compress(record))
    # A zstd frame of one block that is not compressed.
    (folder / "b.jsonl.zst").write_bytes(
        b"\x28\xb5\x2f\xfd\0\0" + (len(record) << 3 | 1).to_bytes(3, "little") + record
    )
    for arguments in (
        "train a.jsonl.gz --vocab-size 270 --special <|endoftext|> -o t.json",
        "tokenize a.jsonl.gz b.jsonl.zst -e t.json -o tokens --format megatron --single",
        "verify tokens -e t.json",
        "show hello --merges",
        "compare a.jsonl.gz -e gpt2 -e t.json",
    ):
        subprocess.run([Path(sys.executable).with_name("fastbpe"), *arguments.split()], cwd=folder, check=True)
    trained = fastbpe.from_file(folder / "t.json")
    assert trained.decode_batch(fastbpe.open_corpus(folder / "tokens")) == [TEXT + "<|endoftext|>"] * 2


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        main(Path(name))
