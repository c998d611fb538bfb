"""The file of compiled tables is disposable: whatever happens to it, the ids are right."""

import json
import os
import random
import shutil
import weakref
from pathlib import Path
from unittest import mock

import pytest
import resources
import tokenizers
from support import fresh, run_python, theirs

import fastbpe
from fastbpe import _core
from fastbpe._compile import normal_forms, table_cache


@pytest.fixture
def load(tmp_path, monkeypatch):
    """Loads as a new process would, checks the ids, and returns whether the tables were compiled."""
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    compiled, compile_vocabulary = [], _core.compile_vocabulary
    monkeypatch.setattr(_core, "compile_vocabulary", lambda *a: compiled.append(a) or compile_vocabulary(*a))

    def load(name="gpt2"):
        compiled.clear()
        monkeypatch.setattr(table_cache, "_in_use", weakref.WeakValueDictionary())
        text = resources.real_text("english")[0] + "\n     x"
        assert fresh(name).encode(text) == theirs(name).encode(text)
        return bool(compiled)

    return load


def stored():
    return sorted(Path(table_cache.folder()).iterdir(), key=lambda path: path.stat().st_mtime_ns)


def test_the_second_load_compiles_nothing(load):
    assert [load(), load(), load("r50k_base")] == [True, False, False]


def test_damage_of_any_kind_is_repaired(load):
    load()
    [path] = stored()
    good = path.read_bytes()
    rng = random.Random(0)
    places = [*range(0, 128, 8), *rng.sample(range(len(good)), 12), len(good) - 1]
    flipped = [good[:at] + bytes([good[at] ^ 1 << rng.randrange(8)]) + good[at + 1 :] for at in places]
    for damaged in [b"", good[:40], good[:-1], good + b"\0", good[:4096].ljust(len(good), b"\0"), *flipped]:
        path.write_bytes(damaged)
        assert load()
        assert path.read_bytes() == good


def test_another_vocabularys_tables_are_not_used(load):
    load("gpt2")
    load("p50k_base")
    first, second = stored()
    second.write_bytes(first.read_bytes())
    assert load("p50k_base")


def test_a_folder_that_cannot_be_written(load, tmp_path):
    (tmp_path / "fastbpe").touch()
    assert [load(), load()] == [True, True]


def test_old_files_are_removed(load, monkeypatch):
    monkeypatch.setattr(table_cache, "MAX_FILES", 1)
    load("gpt2")
    load("p50k_base")
    assert len(stored()) == 1
    assert not load("p50k_base")


def test_encodings_share_their_tables():
    assert fresh("o200k_base")._bpe_engine.vocabulary is fresh("o200k_harmony")._bpe_engine.vocabulary


@pytest.mark.parametrize("changed", ["_compile/normal_forms.py", Path(_core.__file__).name])
def test_no_cache_outlives_the_code_that_wrote_it(changed, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    ignored = shutil.ignore_patterns("engine", "__pycache__")
    package = shutil.copytree(Path(_core.__file__).parent, tmp_path / "site" / "fastbpe", ignore=ignored)
    content = json.loads(resources.model_file("gpt2").read_text("utf-8"))
    words = {"type": "Split", "pattern": {"Regex": "[a-z]+"}, "behavior": "Isolated"}
    content["pre_tokenizer"] = {"type": "Sequence", "pretokenizers": [words, content["pre_tokenizer"]]}
    (tmp_path / "model.json").write_text(json.dumps(content))

    def kinds_after_loading():
        code = f"import fastbpe; print(fastbpe.from_file({str(tmp_path / 'model.json')!r}).encode('hello'))"
        assert run_python(code, PYTHONPATH=str(package.parent), XDG_CACHE_HOME=str(tmp_path)) == "[31373]"
        return sorted(path.suffix for path in (tmp_path / "fastbpe" / "tables").iterdir())

    assert kinds_after_loading() == kinds_after_loading() == [".spec", ".split", ".tables"]
    os.utime(package / changed, (0, 1_000_000))
    assert kinds_after_loading() == [".spec", ".spec", ".split", ".split", ".tables", ".tables"]


def test_a_user_with_no_home_folder():
    code = """
        import os, pwd
        del os.environ["HOME"], os.environ["XDG_CACHE_HOME"]
        pwd.getpwuid = {}.__getitem__
        import fastbpe
        print(fastbpe.get_encoding("gpt2").encode("hello"), os.path.exists("~"))
        """
    assert run_python(code, HOME="") == "[31373] False"


@pytest.mark.parametrize("repository", ["google-bert/bert-base-uncased", "google-t5/t5-small"])
def test_an_encoder_models_tables_are_stored_and_repaired(repository, tmp_path, monkeypatch):
    path = resources.from_hub(repository, "tokenizer.json")
    text = resources.real_text("english")[0][:5000] + " Café ﬁne"
    reference = tokenizers.Tokenizer.from_file(str(path))
    ids = reference.encode(text, add_special_tokens=False).ids
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))

    def load():
        """Returns the files that it wrote."""
        monkeypatch.setattr(table_cache, "_in_use", weakref.WeakValueDictionary())
        normal_forms.step_for.cache_clear()
        with mock.patch.object(table_cache, "_write", wraps=table_cache._write) as write:
            encoding = fastbpe.from_file(path)
        assert encoding.encode(text, allowed_special="all") == ids
        assert encoding.decode(ids) == reference.decode(ids, skip_special_tokens=False)
        return {call.args[0] for call in write.call_args_list}

    assert {Path(name).suffix for name in load()} >= {".spec", ".trie", ".tables"}
    assert load() == set()
    for file in stored():
        damaged = bytearray(file.read_bytes())
        damaged[len(damaged) // 2] ^= 1
        file.write_bytes(damaged)
        assert load() == {file.name}
    assert load() == set()


def test_models_that_differ_in_one_setting_share_no_tables(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    content = json.loads(resources.from_hub("google-bert/bert-base-uncased", "tokenizer.json").read_text("utf-8"))
    for part, change in [("model", {}), ("model", {"continuing_subword_prefix": "#"}), ("decoder", {"cleanup": False})]:
        changed = json.dumps(content | {part: content[part] | change})
        (tmp_path / "model.json").write_text(changed)
        encoding = fastbpe.from_file(tmp_path / "model.json")
        reference = tokenizers.Tokenizer.from_str(changed)
        ids = reference.encode("Tokenizers, isn't it?", add_special_tokens=False).ids
        assert encoding.encode("Tokenizers, isn't it?") == ids
        assert encoding.decode(ids) == reference.decode(ids, skip_special_tokens=False)
