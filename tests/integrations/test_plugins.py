"""What the plugins do without their servers. `make test-large` runs them inside vLLM and SGLang."""

import logging
import pickle
import shutil

import pytest
import resources
import transformers

import fastbpe
from fastbpe.integrations import plugins, sglang, vllm


@pytest.mark.parametrize(("plugin", "variable"), [(vllm, "FASTBPE_VLLM"), (sglang, "FASTBPE_SGLANG")])
def test_a_server_without_the_hooks_still_starts(plugin, variable, monkeypatch, caplog):
    for value, message in [("0", None), ("maybe", "Set it to 1"), ("True", "cannot hook")]:
        monkeypatch.setenv(variable, value)
        plugin.register()
        assert message in caplog.text if message else not caplog.text


def test_tekken_and_a_tokenizer_that_cannot_be_wrapped(tmp_path, caplog):
    shutil.copy(resources.model_file("tekken"), tmp_path / "tekken.json")
    tokenizer, texts = transformers.MistralCommonBackend.from_pretrained(tmp_path), resources.real_texts()[::10]

    def results():
        return [(ids, tokenizer.decode(ids[:-1])) for ids in map(tokenizer.encode, texts)]

    expected = results()
    plugins.accelerate(tokenizer, logging.getLogger("server"))
    inner = tokenizer.tokenizer.instruct_tokenizer.tokenizer
    assert isinstance(pickle.loads(pickle.dumps(inner._model)), fastbpe.Encoding)
    assert results() == expected
    plugins.accelerate(object(), logging.getLogger("server"))
    assert "leaves this tokenizer as it is" in caplog.text
