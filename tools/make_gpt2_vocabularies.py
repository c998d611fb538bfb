"""Writes the embedded rank files from OpenAI's own GPT-2 release, openai-community/gpt2."""

from __future__ import annotations

import sys
import tempfile
from pathlib import Path

import requests

from fastbpe._formats.tiktoken.openai_files import read_checked
from fastbpe.load import data_gym_to_mergeable_bpe_ranks, dump_tiktoken_bpe

SOURCE = "https://huggingface.co/openai-community/gpt2/resolve/main/"
MERGES_SHA256 = "1ce1664773c50f3e0cc8842619a93edc4624525b728b188a9e0be33b7726adc5"
VOCAB_SHA256 = "196139668be63f3b5d6574427317ae82f612a97c5d1cdaf36ed2256dbf636783"
DATA = Path(__file__).resolve().parent.parent / "fastbpe" / "data"


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        for name in ("merges.txt", "vocab.json"):
            Path(folder, name).write_bytes(requests.get(SOURCE + name, timeout=60).content)
        r50k = data_gym_to_mergeable_bpe_ranks(
            f"{folder}/merges.txt", f"{folder}/vocab.json", MERGES_SHA256, VOCAB_SHA256
        )
    # p50k adds runs of 2 to 25 spaces, after the id of <|endoftext|>.
    p50k = r50k | {b" " * length: 50255 + length for length in range(2, 26)}
    for name, ranks in (("r50k_base", r50k), ("p50k_base", p50k)):
        path = DATA / f"{name}.tiktoken"
        dump_tiktoken_bpe(ranks, str(path))
        if not read_checked(name, str(path)):
            sys.exit(f"{path} does not have the SHA-256 that tiktoken pins.")


if __name__ == "__main__":
    main()
