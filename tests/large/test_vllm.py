"""The plugin, in vLLM's HTTP server."""

import json
import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
import real_models
import requests
import resources
from vllm_server import model_folder, serving

TEXTS = [
    *real_models.tricky_texts(["<|im_end|>", "</s>", "[INST]"], 40, longest=40),
    *(text[:3000] for kind in resources.TEXTS for text in resources.real_text(kind)[::150]),
]


def without_request_details(body):
    body = json.loads(body)
    return {name: value for name, value in body.items() if name not in ("id", "created", "system_fingerprint")}


def conversation(url, text):
    def post(path, **body):
        response = requests.post(url + path, json=body, timeout=120)
        if not body.get("stream") or not response.ok:
            return response.status_code, without_request_details(response.content)
        # How the reply is divided into events depends on timing.
        events = [json.loads(line[6:]) for line in response.content.split(b"\n") if line.startswith(b"data: {")]
        parts = [event["choices"][0] for event in events]
        return 200, "".join(part["delta"].get("content") or "" for part in parts), parts[-1]["finish_reason"]

    messages = [{"role": "user", "content": f"🦊\U0001d54f {text}"}]
    answers = [post("/tokenize", prompt=text, return_token_strs=True), post("/tokenize", messages=messages)]
    answers += [post("/detokenize", tokens=answers[1][1]["tokens"][:end]) for end in (-7, None)]
    for stream in (False, True):
        chat = {"messages": messages, "ignore_eos": True, "stream": stream}
        answers.append(post("/v1/chat/completions", max_tokens=80, **chat))
    return answers


def replies_cut_at_each_token(url):
    body = {"messages": [{"role": "user", "content": "\U0001d54f🦊" * 3}], "ignore_eos": True}
    responses = (
        requests.post(f"{url}/v1/chat/completions", json=body | {"max_tokens": count}, timeout=120)
        for count in range(1, 45)
    )
    return [response.json()["choices"][0]["message"]["content"] for response in responses]


@pytest.mark.parametrize("model", ["smollm2", "tekken"])
def test_the_server_answers_the_same(model, tmp_path):
    import transformers

    if model == "tekken":
        folder, flags, line = model_folder(tmp_path), ["--tokenizer-mode", "mistral"], "fastbpe runs the Tekken"
        shutil.copy(resources.model_file("tekken"), folder / "tekken.json")
    else:
        folder = model_folder(tmp_path, transformers.AutoTokenizer.from_pretrained(resources.ON_HUB[model]))
        flags, line = [], "fastbpe runs the tokenizer"
    answers, log = [], tmp_path / "log"
    for plugin in (False, True):
        with serving(folder, log, plugin, *flags) as (url, _), ThreadPoolExecutor(4) as pool:
            answers.append([*pool.map(conversation, [url] * len(TEXTS), TEXTS), replies_cut_at_each_token(url)])
        assert (line in log.read_text()) == plugin
    assert answers[0] == answers[1]
    assert all(answer[0] == 200 for answers_to_one in answers[1][:-1] for answer in answers_to_one)
    assert any("🦊" in reply for reply in answers[1][-1])


def test_the_rust_front_end_and_a_moved_hook_are_logged():
    code = """
import vllm.plugins, vllm.tokenizers.hf
del vllm.tokenizers.hf.get_cached_tokenizer
for _ in range(2):
    vllm.plugins.plugins_loaded = False
    vllm.plugins.load_general_plugins()
from vllm.tokenizers.mistral import MistralTokenizer
assert not hasattr(MistralTokenizer.__init__.__wrapped__, "_fastbpe")
"""
    variables = os.environ | {"FASTBPE_VLLM": "1", "VLLM_NO_USAGE_STATS": "1", "VLLM_USE_RUST_FRONTEND": "0"}
    log = subprocess.check_output([sys.executable, "-c", code], env=variables, text=True, stderr=subprocess.STDOUT)
    assert "cannot hook vllm.tokenizers.hf.get_cached_tokenizer" in log


def test_a_grammar_engine_takes_a_wrapped_tokenizer():
    import transformers
    import xgrammar

    from fastbpe.integrations.transformers import wrap

    stock, fast = (transformers.AutoTokenizer.from_pretrained(resources.ON_HUB["smollm2"]) for _ in range(2))
    expected, actual = map(xgrammar.TokenizerInfo.from_huggingface, (stock, wrap(fast)))
    assert (actual.decoded_vocab, actual.vocab_type) == (expected.decoded_vocab, expected.vocab_type)
