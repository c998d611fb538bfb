"""What earlier releases stored still opens. tools/write_stored_samples.py wrote each folder with that release."""

import json
import pickle
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import resources
import tokenizers
from support import run_command

import fastbpe
from fastbpe.integrations.transformers import accelerator_of

STORED = resources.ROOT / "tests" / "stored"
RECORDS = {release: json.loads((STORED / release / "expected.json").read_text()) for release in ("1ffe1da", "b75a7ab")}
TEXTS = RECORDS["1ffe1da"]["texts"]
EVERY_SAMPLE = pytest.mark.parametrize(
    ("release", "name"), [(release, name) for release, record in RECORDS.items() for name in record["encodings"]]
)


def unpickled(release, name):
    return pickle.loads((STORED / release / "pickles" / f"{name}.pickle").read_bytes())


@EVERY_SAMPLE
def test_a_pickled_encoding(release, name):
    encoding, expected = unpickled(release, name), RECORDS[release]["encodings"][name]
    assert encoding.encode_batch(TEXTS, allowed_special="all") == expected["ids"]
    assert encoding.encode_ordinary_batch(TEXTS) == expected["ordinary"]
    assert encoding.decode_batch(expected["ids"], skip_special=True) == expected["decoded"]
    assert [encoding.name, encoding.n_vocab, encoding.bos_token_id, encoding.eos_token_id] == expected["attributes"]


def test_a_pickled_wrapped_tokenizer():
    tokenizer = unpickled("1ffe1da", "wrapped")
    assert tokenizer(TEXTS)["input_ids"] == RECORDS["1ffe1da"]["wrapped"]
    assert accelerator_of(tokenizer.backend_tokenizer).for_encoding() is not None


def test_a_pickled_bare_tokenizer():
    tokenizer = unpickled("b75a7ab", "wrapped")
    assert [row.ids for row in tokenizer.encode_batch(TEXTS)] == RECORDS["b75a7ab"]["wrapped"]
    assert accelerator_of(tokenizer).for_encoding() is not None


def test_pickled_windows(monkeypatch):
    monkeypatch.chdir(STORED / "b75a7ab")
    ids = [token for row in RECORDS["b75a7ab"]["encodings"]["wordpiece"]["ids"] for token in (*row, 1)]
    expected = [ids[start : start + 9] for start in range(0, len(ids) - 8, 8)]
    assert [window.tolist() for window in unpickled("b75a7ab", "windows")] == expected


@EVERY_SAMPLE
def test_a_corpus_opens_and_verifies_with_its_tokenizer(release, name):
    folder, expected = STORED / release / "corpora" / name, RECORDS[release]["encodings"][name]
    assert [ids.tolist() for ids in fastbpe.open_corpus(folder)] == [[*ids, 1] for ids in expected["ids"]]
    assert fastbpe.corpus.verify(folder, unpickled(release, name))["documents"] == len(TEXTS)
    if expected["source"]:
        path, *pattern = expected["source"]
        flags = ["--pattern", *pattern] if pattern else []
        report = run_command("verify", folder, "-e", STORED / release / path, *flags, "--json")
        assert json.loads(report)["documents"] == 5


def test_a_mismatch_names_corrected_ids_as_a_possible_cause():
    with pytest.raises(ValueError, match=r"another tokenizer.*earlier release.*special tokens or EOS"):
        fastbpe.corpus.verify(STORED / "1ffe1da" / "corpora" / "pair", unpickled("1ffe1da", "byte_level"))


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


@pytest.mark.parametrize(("name", "mask"), [("llama", [0, 1]), ("unigram", [0, 1]), ("wordpiece", [1, 0])])
def test_a_pickle_keeps_its_sides(name, mask):
    rows = unpickled("b75a7ab", name).model_inputs(["", "the other text"])["attention_mask"]
    assert rows[0, [0, -1]].tolist() == mask


def test_what_0_2_0_adds(monkeypatch, tmp_path):
    monkeypatch.chdir(STORED / "0.2.0")
    windows = pickle.loads(Path("windows.pickle").read_bytes())
    assert sorted(ids.tolist() for ids in windows.corpus) == [[bos, 31373, 995, 50256] for bos in (1, 2)]
    assert len(windows) == 2 and fastbpe.corpus.mix("various_markers", tmp_path, holdout=None).tokens == 8
    assert fastbpe.corpus.verify(tmp_path, "gpt2")["mix"]["various_markers"] == ["bos"]
    assert pickle.loads(Path("as_tiktoken.pickle").read_bytes()).n_vocab == 260


def test_a_corpus_with_masks_and_its_rows(monkeypatch):
    monkeypatch.chdir(STORED / "0.2.0")
    assert fastbpe.corpus.verify("with_masks", "gpt2")["counts"] == {"trained_tokens": 10, "too_long": 1}
    corpus = fastbpe.open_corpus("with_masks")
    assert (corpus[1].tolist(), corpus.mask(1).tolist()) == ([31373, 257, 995, 50256], [False, False, True, True])
    rows, windows = pickle.loads(Path("rows.pickle").read_bytes())
    assert list(map(rows.documents, range(len(rows)))) == [[3, 1], [4, 0], [2]]
    assert windows[0]["seq_lengths"].tolist() == [3, 4, 2]
    exported = pq.read_table("packed.parquet")
    assert json.loads(exported.schema.metadata[b"fastbpe"])["version"] == 1
    assert exported["labels"].to_pylist() == [row["labels"].tolist() for row in rows]


def test_a_pickle_of_format_3_keeps_its_template():
    data = (STORED / "0.2.0" / "template.pickle").read_bytes()
    assert b"fastbpe_format\x94K\x03" in data
    reference = tokenizers.Tokenizer.from_file(str(STORED / "b75a7ab" / "models" / "wordpiece.json"))
    reference.no_truncation()
    reference.no_padding()
    expected = reference.encode(*TEXTS[:2])
    rows = pickle.loads(data).model_inputs(TEXTS[:1], TEXTS[1:2], allowed_special="all")
    assert (rows["input_ids"][0].tolist(), rows["token_type_ids"][0].tolist()) == (expected.ids, expected.type_ids)


def test_a_pickled_chat_with_an_encoding_of_format_4():
    data = (STORED / "0.2.0" / "chat.pickle").read_bytes()
    assert b"fastbpe_format\x94K\x04" in data
    chat, messages = pickle.loads(data), [{"role": "user", "content": "hi"}]
    assert chat.render(messages) == "# user: hi<end>" and chat.stop_token_ids == [10, chat.encode(messages)[-1]]
    assert chat._encoding.chat().render(messages) == "user: hi<end>"
