"""The plugin, in SGLang's own plugin loader and tokenizer loading. Its scheduler needs a GPU, so no server runs."""

import json
import os
import subprocess
import sys

import real_models
import resources

WORKER = """
import json, logging, sys
from unittest import mock

import transformers
transformers.utils.is_torchvision_available()  # before the stand-ins, which only SGLang's image code imports
for name in ("", ".transforms", ".transforms.functional", ".io", ".transforms.v2"):
    sys.modules["torchvision" + name] = mock.MagicMock()

from sglang.srt.plugins import load_plugins
logging.basicConfig(level="INFO")
load_plugins()
from sglang.srt.hf_transformers import get_processor, get_tokenizer

names, texts = json.load(sys.stdin)
results, used = [], []
for tokenizer in [*map(get_tokenizer, names), get_processor(names[0])]:
    batch = tokenizer(texts, texts[::-1], return_token_type_ids=True)
    results += [dict(batch), list(map(tokenizer.encode, texts)), tokenizer.batch_decode(batch["input_ids"])]
    used.append(type(batch.encodings[0]).__module__)
print(json.dumps([results, used]))
"""


def run(switch, names, texts):
    variables = os.environ | {"FASTBPE_SGLANG": switch, "CUDA_VISIBLE_DEVICES": ""}
    done = subprocess.run(
        [sys.executable, "-c", WORKER], input=json.dumps([names, texts]), env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return *json.loads(done.stdout.splitlines()[-1]), done.stderr


def test_the_plugin_changes_nothing_but_who_does_the_work():
    names = [resources.ON_HUB["smollm2"], "cross-encoder/ms-marco-MiniLM-L6-v2"]
    texts = real_models.tricky_texts(["<|im_end|>", "[SEP]"], 300, longest=40)
    texts += [text[:600] for kind in resources.TEXTS for text in resources.real_text(kind)[::20]]
    expected, stock, _ = run("", names, texts)
    results, used, log = run("1", names, texts)
    assert results == expected and stock == ["tokenizers"] * 3
    assert used == ["fastbpe.integrations.encoded"] * 3, log
    assert "fastbpe runs the tokenizer" in log
