"""What earlier releases stored still opens. tools/write_stored_samples.py wrote each folder with that release."""

import json
import pickle

import pytest
import resources
from support import run_command

import fastbpe
from fastbpe.integrations.transformers import accelerator_of

FOLDER = resources.ROOT / "tests" / "stored" / "1ffe1da"
RECORD = json.loads((FOLDER / "expected.json").read_text())
TEXTS, ENCODINGS = RECORD["texts"], RECORD["encodings"]


def unpickled(name):
    return pickle.loads((FOLDER / "pickles" / f"{name}.pickle").read_bytes())


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_pickled_encoding(name):
    encoding, expected = unpickled(name), ENCODINGS[name]
    assert encoding.encode_batch(TEXTS, allowed_special="all") == expected["ids"]
    assert encoding.encode_ordinary_batch(TEXTS) == expected["ordinary"]
    assert encoding.decode_batch(expected["ids"], skip_special=True) == expected["decoded"]
    assert [encoding.name, encoding.n_vocab, encoding.bos_token_id, encoding.eos_token_id] == expected["attributes"]


def test_a_pickled_wrapped_tokenizer():
    tokenizer = unpickled("wrapped")
    assert tokenizer(TEXTS)["input_ids"] == RECORD["wrapped"]
    assert accelerator_of(tokenizer.backend_tokenizer).for_encoding() is not None


@pytest.mark.parametrize("name", ENCODINGS)
def test_a_corpus_opens_and_verifies_with_its_tokenizer(name):
    folder, expected = FOLDER / "corpora" / name, ENCODINGS[name]
    assert [ids.tolist() for ids in fastbpe.open_corpus(folder)] == [[*ids, 1] for ids in expected["ids"]]
    assert fastbpe.corpus.verify(folder, unpickled(name))["documents"] == len(TEXTS)
    if expected["source"]:
        path, *pattern = expected["source"]
        flags = ["--pattern", *pattern] if pattern else []
        assert json.loads(run_command("verify", folder, "-e", FOLDER / path, *flags, "--json"))["documents"] == 5


def test_a_mismatch_names_corrected_ids_as_a_possible_cause():
    with pytest.raises(ValueError, match=r"another tokenizer.*earlier release.*special tokens or EOS"):
        fastbpe.corpus.verify(FOLDER / "corpora" / "pair", unpickled("byte_level"))


def test_an_option_that_a_manifest_predates_counts_as_its_default(tmp_path):
    (tmp_path / "a.txt").write_text("one\ntwo")
    fastbpe.corpus.tokenize(tmp_path / "a.txt", tmp_path / "out")
    path = tmp_path / "out" / "manifest.json"
    stored = json.loads(path.read_text())
    for name in ("split", "single", "allowed_special", "max_record_bytes"):
        del stored["options"][name]
    path.write_text(json.dumps(stored))
    assert fastbpe.corpus.tokenize(tmp_path / "a.txt", tmp_path / "out").finished
    with pytest.raises(ValueError, match="split was 'file', and is now 'line'"):
        fastbpe.corpus.tokenize(tmp_path / "a.txt", tmp_path / "out", split="line")
    stored["options"]["from_a_later_release"] = True
    path.write_text(json.dumps(stored))
    with pytest.raises(ValueError, match="from_a_later_release was True"):
        fastbpe.corpus.tokenize(tmp_path / "a.txt", tmp_path / "out")
