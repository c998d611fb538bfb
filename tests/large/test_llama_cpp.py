"""GGUF files against llama.cpp itself. `make test-gguf` installs that, and runs this."""

import json
import re
import subprocess
import unicodedata

import gguf_files
import pytest
import resources
from support import assert_same

import fastbpe

PROGRAM = resources.DATA / "llama.cpp" / "bin" / "llama-tokenize"


def llama_cpp(path, text):
    options = ["--ids", "--stdin", "--no-bos", "--no-escape", "--log-disable"]
    done = subprocess.run([PROGRAM, "-m", path, *options], input=text.encode(), capture_output=True, check=True)
    return json.loads(done.stdout)


@pytest.mark.parametrize("name", gguf_files.NAMES)
def test_real_text(name, tmp_path):
    """The text avoids only the differences that the manual lists."""
    path = gguf_files.convert(name, tmp_path)
    texts = ["\n".join(resources.real_text(kind)[::3])[:15_000] for kind in resources.TEXTS]
    if name in ("pythia", "qwen3"):
        texts = [unicodedata.normalize("NFC", text) for text in texts]
    elif name.startswith("bert"):
        texts = [re.sub(r"[^\0-\x7f\u4e00-\u9fff]", " ", text.lower()) for text in texts]
    elif name == "t5_pieces":
        texts = [text[at : at + 300] for text in texts for at in (0, 3000)]
    found = fastbpe.from_file(path).encode_batch(texts, allowed_special="all")
    assert_same(texts, found, (llama_cpp(path, text) for text in texts))


@pytest.mark.parametrize(
    ("name", "text"), [("qwen3", "cafe\u0301"), ("bert_cased", "The"), ("bert", "cafe\u0301"), ("bert", "한국")]
)
def test_where_they_differ_fastbpe_follows_the_original(name, text, tmp_path):
    path = gguf_files.convert(name, tmp_path)
    assert fastbpe.from_file(path).encode(text) == gguf_files.reference(name)(text) != llama_cpp(path, text)
