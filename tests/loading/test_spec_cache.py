"""A later load parses nothing, gives the same tokenizer, and notices every change."""

import json
import os
import pickle
import weakref
from pathlib import Path

import pytest
import real_models
import tokenizers
from toy_models import plain_tokenizer

import fastbpe
from fastbpe._compile import table_cache
from fastbpe._formats import detection


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads as a new process would, and returns the encoding and whether its file was parsed."""
    monkeypatch.setattr(table_cache, "folder", lambda: str(tmp_path / "cache"))
    monkeypatch.setattr(table_cache, "MIN_STORED_TOKENS", 1)
    parsed, read_spec = [], detection.read_spec
    monkeypatch.setattr(detection, "read_spec", lambda *a: parsed.append(a) or read_spec(*a))

    def load(path, **options):
        parsed.clear()
        monkeypatch.setattr(table_cache, "_in_use", weakref.WeakValueDictionary())
        return fastbpe.from_file(path, **options), bool(parsed)

    return load


@pytest.fixture
def path(tmp_path):
    (tmp_path / "tokenizer.json").write_text(json.dumps(plain_tokenizer(["ab"])))
    return tmp_path / "tokenizer.json"


def assert_a_later_load_is_the_same(load, path):
    (first, parsed), (later, parsed_again) = load(path), load(path)
    assert (parsed, parsed_again) == (True, False)
    assert pickle.dumps(later) == pickle.dumps(first)
    texts = real_models.tricky_texts(real_models.added_texts(first), 200)
    assert later.encode_batch(texts, allowed_special="all") == first.encode_batch(texts, allowed_special="all")


@pytest.mark.parametrize("name", ["pythia", "deepseek", "mistral_normalizer", "mistral_v1", "llama3", "qwen"])
def test_real_models(load, name):
    assert_a_later_load_is_the_same(load, real_models.path_of(name))


def test_a_model_with_no_compiled_tables(load, path):
    bert = tokenizers.BertWordPieceTokenizer({"[UNK]": 0, "a": 1, "##b": 2, "[CLS]": 3, "[SEP]": 4})
    bert.save(str(path))
    assert_a_later_load_is_the_same(load, path)


def test_a_change_that_keeps_the_size_and_the_time(load, path):
    assert load(path)[0].encode("abba") == [256, 65, 64]
    before = path.stat()
    path.write_text(json.dumps(plain_tokenizer(["ba"])))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert path.stat().st_size == before.st_size
    assert load(path)[0].encode("abba") == [64, 65, 256]


def test_settings_that_come_change_and_go(load, path):
    assert load(path.parent)[0].special_tokens_set == set()
    for token in ("<x>", "<y>"):
        path.with_name("tokenizer_config.json").write_text(json.dumps({"eos_token": token}))
        assert load(path.parent)[0].special_tokens_set == {token}
        assert load(path)[0].special_tokens_set == set()
    path.with_name("tokenizer_config.json").unlink()
    assert load(path.parent)[0].special_tokens_set == set()


def test_the_settings_of_a_bert_vocabulary_under_any_name(load, tmp_path):
    (tmp_path / "bert.model").write_text("[PAD]\n[UNK]\n[CLS]\n[SEP]\n[MASK]\nhello\nHello\n")
    for lowers, ids in ((True, [5]), (False, [6])):
        (tmp_path / "tokenizer_config.json").write_text(json.dumps({"do_lower_case": lowers}))
        assert load(tmp_path / "bert.model")[0].encode("Hello") == ids


def test_a_tekken_file_that_appears(load, path):
    load(path.parent)
    path.with_name("tekken.json").write_text("{")
    with pytest.raises(ValueError, match=r"in tekken\.json beside it"):
        load(path.parent)


def test_changed_merges_beside_a_vocab_json(load, tmp_path):
    (tmp_path / "vocab.json").write_text(json.dumps(plain_tokenizer(["ab", "bc"])["model"]["vocab"]))
    for merges, ids in (("a b\nb c\n", [256, 66]), ("b c\na b\n", [64, 257])):
        (tmp_path / "merges.txt").write_text(merges)
        assert load(tmp_path / "vocab.json")[0].encode("abc") == ids


def test_a_file_that_changes_during_the_load(load, path, monkeypatch):
    original, read_spec = path.read_text(), detection.read_spec
    with monkeypatch.context() as patch:
        changed = json.dumps(plain_tokenizer(["ba"]))
        patch.setattr(detection, "read_spec", lambda *a: path.write_text(changed) and read_spec(*a))
        assert load(path)[0].encode("ba") == [256]
    path.write_text(original)
    assert load(path)[0].encode("ab") == [256]


def test_arguments_are_still_refused(load, path):
    load(path)
    with pytest.raises(ValueError, match="has its own pattern"):
        load(path, pattern="gpt2")


@pytest.mark.parametrize(
    "damage", [lambda data: b"", lambda data: data[:-1], lambda data: data[:40] + data[41:] + b"x"]
)
def test_a_damaged_entry_or_table_is_repaired(load, path, damage):
    load(path)
    files = list(Path(table_cache.folder()).iterdir())
    assert len(files) == 2
    for file in files:
        file.write_bytes(damage(file.read_bytes()))
        assert [(encoding.encode("ab"), parsed) for encoding, parsed in (load(path), load(path))] == [
            ([256], True),
            ([256], False),
        ]
