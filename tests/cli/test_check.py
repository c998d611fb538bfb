"""`fastbpe check`, against each kind of reference."""

import json
import shutil

import encoder_models
import pytest
import real_models
import resources
from corpus_files import TEXTS, jsonl

import fastbpe
from fastbpe import cli
from fastbpe.cli import options


@pytest.fixture
def check(tmp_path, capsys, online):
    (tmp_path / "a.jsonl").write_bytes(b"\n" + jsonl([*TEXTS, "In   2024,  12345 \x1b[31m" * 3, "<s>[MASK] \udc80"]))

    def run(model, *flags):
        status = cli.main(["check", "-e", str(model), str(tmp_path / "a.jsonl"), *flags])
        return status, *capsys.readouterr()

    return run


@pytest.mark.parametrize(
    ("model", "libraries"),
    [
        (lambda: ["gpt-4o"], ["tiktoken"]),
        (lambda: [resources.model_file("llama3"), "--pattern", "cl100k_base"], ["tiktoken"]),
        (lambda: [resources.model_file("mistral_v1")], ["sentencepiece"]),
        (lambda: [resources.model_file("tekken")], ["mistral_common"]),
        (lambda: [real_models.path_of("pythia")], ["wrapped tokenizers", "tokenizers"]),
        (lambda: [encoder_models.ON_HUB["minilm"]], ["wrapped transformers", "transformers"]),
    ],
)
def test_each_reference(check, model, libraries):
    status, printed, _ = check(*model(), "--json")
    found = json.loads(printed)
    assert status == 0 and found["equal"] and found["texts"] == 11
    assert list(found["mb_per_second"]) == ["fastbpe", *libraries]


def test_a_tokenizer_that_transformers_rebuilds(check, caplog):
    status, printed, _ = check(resources.ON_HUB["smollm2"])
    assert status == 0 and "11 texts" in printed and "transformers gives other ids" in caplog.text


def test_a_sentencepiece_model_that_transformers_rebuilds(check, caplog, tmp_path):
    shutil.copy(resources.model_file("mistral_v1"), tmp_path / "tokenizer.model")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    (tmp_path / "a.jsonl").write_bytes(jsonl([" Hello world"]))
    assert check(tmp_path)[0] == 0 and "transformers gives other ids" in caplog.text


def test_models_that_have_no_reference(check, tmp_path):
    (tmp_path / "vocab.txt").write_text("[UNK]\n[CLS]\n[SEP]\na\n")
    status, _, error = check(tmp_path / "vocab.txt")
    assert status == 1 and "cannot tell which class" in error
    status, _, error = check(resources.model_file("llama3"), "--pattern", "deepseek")
    assert status == 1 and "cannot run a chain of splits" in error


def test_a_difference(check, monkeypatch, tmp_path):
    shutil.copy(real_models.path_of("gpt2"), tmp_path / "model.json")
    wrong = fastbpe.from_file(tmp_path / "model.json").with_special_tokens({"2024": 60_000})
    monkeypatch.setattr(options, "load_encoding", lambda *_: wrong)
    status, printed, error = check(tmp_path / "model.json")
    assert status == 1 and "equal" not in printed and "tokenizers: " in printed
    assert "a.jsonl:11: the ids differ from token 3 on" in error and "60000" in error and "\x1b" not in error


def test_nothing_to_check(check, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(b"\n")
    assert check("gpt2") == (1, "", "fastbpe: The files hold no texts, so nothing was checked.\n")
