"""`fastbpe check`, against each kind of reference."""

import json
import os
import shutil
import subprocess

import encoder_models
import pytest
import real_models
import resources
from corpus_files import TEXTS, jsonl
from support import COMMAND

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


def test_a_tokenizer_that_transformers_rebuilds(check):
    status, printed, _ = check(resources.ON_HUB["smollm2"])
    assert status == 0 and "transformers: differs for 1 of 11 texts" in printed


def test_each_reference_gets_one_verdict(check, caplog, tmp_path):
    (tmp_path / "a.jsonl").write_bytes(jsonl(["Answer: ", "Answer"]))
    status, printed, _ = check(encoder_models.ON_HUB["flan"])
    verdicts = [line.split()[:4] for line in printed.splitlines()[:2]]
    assert verdicts == [["transformers:", "differs", "for", "1"], ["The", "model's", "own", "file:"]]
    assert status == 0 and "equal" not in printed and not caplog.text


@pytest.mark.parametrize("model", [lambda: real_models.path_of("pythia"), lambda: resources.ON_HUB["smollm2"]])
def test_with_tokenizers_1(check, model, tmp_path):
    command = [COMMAND, "check", "-e", model(), tmp_path / "a.jsonl"]
    variables = os.environ | {"PYTHONPATH": str(resources.installed_apart("tokenizers==1.0.0"))}
    done = subprocess.run(command, env=variables, capture_output=True, text=True)
    assert done.returncode == 0 and "The ids equal those of tokenizers for 11 texts" in done.stdout, done.stderr
    assert "wrap takes tokenizers 0.21 to 0.23, and this is 1.0.0" in done.stderr


def test_a_sentencepiece_model_that_transformers_rebuilds(check, tmp_path):
    shutil.copy(resources.model_file("mistral_v1"), tmp_path / "tokenizer.model")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "LlamaTokenizer"}')
    (tmp_path / "a.jsonl").write_bytes(jsonl([" Hello world"]))
    status, printed, _ = check(tmp_path)
    assert status == 0 and "transformers: differs for 1 of 1 text" in printed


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
