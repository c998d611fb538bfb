"""Writes an open model as a tokenizer.json: with_transformers.py MODEL PATH

It runs in the tests' environment, because the `tokenizers` that transformers needs is too old to be a peer.
"""

from __future__ import annotations

import json
import os
import shutil
import sys
import tempfile
from pathlib import Path

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import encoder_models
import real_models

SOURCES = {"llama3": "llama3_json", "deepseek": "deepseek", "mistral_v1": "mistral_normalizer"}


def _gemma3(folder: str) -> str:
    """With the added tokens of the published tokenizer.json: every control and user-defined symbol."""
    import transformers

    shutil.copy(encoder_models.path_of("gemma3"), Path(folder, "tokenizer.model"))
    return str(transformers.GemmaTokenizer.from_pretrained(folder).backend_tokenizer.to_str())


def write(name: str, path: str) -> None:
    """The model as transformers converts it. With no post-processor, no library adds a BOS."""
    if name == "qwen3":  # the published file, which adds no BOS
        shutil.copy(encoder_models.path_of(name), path)
        return
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_CACHE_HOME"] = folder
        content = json.loads(_gemma3(folder) if name == "gemma3" else real_models.path_of(SOURCES[name]).read_text())
    Path(path).write_text(json.dumps(content | {"post_processor": None}))


if __name__ == "__main__":
    write(*sys.argv[1:])
