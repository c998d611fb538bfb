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


@pytest.mark.parametrize(
    ("plugin", "switch", "variable", "value", "is_used"),
    [
        (vllm, "FASTBPE_VLLM", "VLLM_USE_RUST_FRONTEND", "auto", True),
        (vllm, "FASTBPE_VLLM", "VLLM_USE_RUST_FRONTEND", "1", False),
        (sglang, "FASTBPE_SGLANG", "SGLANG_RUST_SERVER", "false", True),
        (sglang, "FASTBPE_SGLANG", "SGLANG_RUST_SERVER", "1", False),
    ],
)
def test_the_log_is_true_of_a_rust_front_end(plugin, switch, variable, value, is_used, monkeypatch, caplog):
    monkeypatch.setenv(switch, "1")
    monkeypatch.setenv(variable, value)
    plugin.register()
    assert (f"not used for requests, because {variable}" in caplog.text) != is_used
    assert ("cannot hook" in caplog.text) == is_used  # it tried, and no server is installed


@pytest.mark.parametrize(("version", "package"), [("0.5.23", "utils.hf_transformers"), ("1.0.1", "hf_transformers")])
def test_sglangs_functions_are_found_in_each_release(version, package, monkeypatch):
    """Its modules need torch, so the names are looked up in its source."""
    source = resources.wheel("sglang", version)

    def resolve(name):
        module, _, function = name.rpartition(".")
        path = module.replace(".", "/") + ".py"
        if path not in source.namelist() or f"\ndef {function}(".encode() not in source.read(path):
            raise ImportError(name)

    monkeypatch.setattr(sglang.pkgutil, "resolve_name", resolve)
    with source:
        assert list(map(sglang._full_name, sglang._HOOKS)) == [f"sglang.srt.{package}.{name}" for name in sglang._HOOKS]
