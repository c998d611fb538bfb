"""The plugin, in vLLM's own plugin loader, tokenizer loading and detokeniser. No model is run."""

import json
import os
import subprocess
import sys

import pytest
import real_models
import resources

SERVER = """
import json, logging, pickle, sys
from concurrent.futures import ThreadPoolExecutor

import vllm.plugins
from vllm.sampling_params import SamplingParams
from vllm.tokenizers import get_tokenizer
from vllm.tokenizers.hf import maybe_make_thread_pool
from vllm.v1.engine import EngineCoreRequest
from vllm.v1.engine.detokenizer import IncrementalDetokenizer

logging.basicConfig(level="INFO")
vllm.plugins.load_general_plugins()
vllm.plugins.plugins_loaded = False
vllm.plugins.load_general_plugins()  # plugins must bear being loaded twice
names, texts = json.load(sys.stdin)
results, used = [], []
for name in names:
    tokenizer = maybe_make_thread_pool(pickle.loads(pickle.dumps(get_tokenizer(name))), 2)
    with ThreadPoolExecutor(2) as pool:
        results += pool.map(lambda text: tokenizer.encode(text, truncation=True, max_length=40), texts)
    for number, text in enumerate(texts):
        options = {"skip_special_tokens": number % 2 == 0, "spaces_between_special_tokens": number % 3 == 0}
        request = EngineCoreRequest(
            request_id="request", prompt_token_ids=tokenizer.encode("Say 中:"), mm_features=None, pooling_params=None,
            sampling_params=SamplingParams(stop=["cat12"], **options), arrival_time=0, lora_request=None,
            cache_salt=None, data_parallel_rank=None,
        )
        detokenizer, deltas = IncrementalDetokenizer.from_new_request(tokenizer, request), []
        for token in [*tokenizer.encode(text + ".", add_special_tokens=False), len(tokenizer) + 5]:
            stopped = detokenizer.update([token], False)
            deltas.append(detokenizer.get_next_output_text(bool(stopped), True))
            if stopped:
                break
        results.append("".join(deltas) + detokenizer.get_next_output_text(True, True))
    used.append([type(tokenizer("a").encodings[0]).__module__, type(detokenizer.stream).__module__])
print(json.dumps([results, used]))
"""


def serve(names, texts, switch):
    variables = os.environ | {"FASTBPE_VLLM": switch, "VLLM_NO_USAGE_STATS": "1"}
    done = subprocess.run(
        [sys.executable, "-c", SERVER], input=json.dumps([names, texts]), env=variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr[-3000:]
    return *json.loads(done.stdout.splitlines()[-1]), done.stdout + done.stderr


@pytest.fixture
def folders(tmp_path):
    import transformers

    for name in ("mistral_metaspace", "deepseek"):
        transformers.TokenizersBackend(tokenizer_file=str(real_models.path_of(name))).save_pretrained(tmp_path / name)
    return list(map(str, tmp_path.iterdir()))


def test_the_plugin_changes_nothing_but_who_does_the_work(folders):
    names = [resources.ON_HUB["smollm2"], *folders, "google-bert/bert-base-uncased"]
    texts = real_models.tricky_texts(["<|im_end|>", "</s>", "<s>", "<｜User｜>"], 500)
    texts += [text[:300] for kind in resources.TEXTS for text in resources.real_text(kind)[::20]]
    expected, stock, _ = serve(names, texts, "")
    results, used, log = serve(names, texts, "1")
    assert results == expected
    assert not any("fastbpe" in module for modules in (*stock, used[-1]) for module in modules)
    assert used[:-1] == [["fastbpe.integrations.encoded", "fastbpe.integrations.vllm"]] * 3
    assert "fastbpe runs the tokenizer" in log and "WordPiece" in log


def test_a_grammar_engine_takes_a_wrapped_tokenizer():
    import transformers
    import xgrammar

    from fastbpe.integrations.transformers import wrap

    stock, fast = (transformers.AutoTokenizer.from_pretrained(resources.ON_HUB["smollm2"]) for _ in range(2))
    expected, actual = map(xgrammar.TokenizerInfo.from_huggingface, (stock, wrap(fast)))
    assert (actual.decoded_vocab, actual.vocab_type) == (expected.decoded_vocab, expected.vocab_type)
