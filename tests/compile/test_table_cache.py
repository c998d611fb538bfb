"""The file of compiled tables is disposable: whatever happens to it, the ids are right."""

import random
import weakref
from pathlib import Path

import pytest
import resources
from support import fresh, theirs

from fastbpe import _core
from fastbpe._compile import table_cache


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
