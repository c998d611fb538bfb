"""The parts of the benchmark that need transformers, whose `tokenizers` is too old to be a peer.

It runs in the tests' environment: with_transformers.py write MODEL PATH, or call PATH stock|wrapped INPUT_FILE.
"""

from __future__ import annotations

import gc
import json
import os
import pickle
import sys
import tempfile
import time
import zlib
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import real_models
import transformers

from fastbpe.integrations.transformers import wrap

SOURCES = {"llama3": "llama3_json", "qwen": "qwen2_json", "deepseek": "deepseek", "mistral_v1": "mistral_normalizer"}


def write(name: str, path: str) -> None:
    """The model as transformers converts it. With no post-processor, no library adds a BOS."""
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        content = json.loads(real_models.path_of(SOURCES[name]).read_text())
    Path(path).write_text(json.dumps(content | {"post_processor": None}))


def call(path: str, kind: str, inputs: str) -> None:
    """Times the call that a server makes for each request."""
    tokenizer = transformers.TokenizersBackend(tokenizer_file=path)
    tokenizer = wrap(tokenizer) if kind == "wrapped" else tokenizer
    prompts = pickle.loads(Path(inputs).read_bytes())
    tokenizer("Warm up.", truncation=True, max_length=32_768)
    gc.freeze()
    start = time.perf_counter()
    for prompt in prompts:
        tokenizer(prompt, truncation=True, max_length=32_768)
    seconds = time.perf_counter() - start
    checksum = zlib.crc32(repr(tokenizer(prompts[::10])["input_ids"]).encode())
    print(json.dumps({"seconds": seconds, "checksum": checksum}))


if __name__ == "__main__":
    {"write": write, "call": call}[sys.argv[1]](*sys.argv[2:])
