"""Writes an open model as a tokenizer.json: with_transformers.py MODEL PATH

It runs in the tests' environment, because the `tokenizers` that transformers needs is too old to be a peer.
"""

from __future__ import annotations

import json
import os
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import real_models

SOURCES = {"llama3": "llama3_json", "qwen": "qwen2_json", "deepseek": "deepseek", "mistral_v1": "mistral_normalizer"}


def write(name: str, path: str) -> None:
    """The model as transformers converts it. With no post-processor, no library adds a BOS."""
    with tempfile.TemporaryDirectory() as os.environ["XDG_CACHE_HOME"]:
        content = json.loads(real_models.path_of(SOURCES[name]).read_text())
    Path(path).write_text(json.dumps(content | {"post_processor": None}))


if __name__ == "__main__":
    write(*sys.argv[1:])
