"""The engine under hostile conditions: an unreadable page, input that changes during a call, no memory."""

import contextlib
import ctypes
import mmap
import os
import random
import subprocess
import sys
import threading

import numpy as np
import pytest
import resources
from support import fresh, ours, random_texts, run_python, theirs

from fastbpe import _core


def test_the_build_is_the_one_that_was_asked_for():
    asked = os.environ.get("FASTBPE_SANITIZE", "")
    assert run_python("from fastbpe import _core; print(_core.SANITIZER)") == _core.SANITIZER == asked


@pytest.fixture(params=["ends before", "starts after"])
def beside_a_guard(request):
    """Copies an array to where it touches a page that cannot be read or written."""

    def place(values):
        values, page = np.asarray(values), mmap.PAGESIZE
        size = -(-values.nbytes // page) * page + 2 * page
        memory = np.frombuffer(mmap.mmap(-1, size), np.uint8)
        for start in (0, size - page):
            assert (
                ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.ctypes.data + start), ctypes.c_size_t(page), 0) == 0
            )
        start = size - page - values.nbytes if request.param == "ends before" else page
        placed = memory[start : start + values.nbytes].view(values.dtype)
        placed[:] = values
        return placed

    return place


def test_texts_beside_an_unreadable_page(kernel, beside_a_guard):
    encoding, reference = fresh("o200k_base", kernel), theirs("o200k_base")
    endings = ["a", " ", "'", "'l", "é", "中", "🦊", "\n", "<|endoftext|", "<|endoftext|>"]
    texts = [ending.rjust(size, "x") for ending in endings for size in (*range(0, 70, 3), 128, 100_000)]
    for text in [*texts, *random_texts(200, 150), ""]:
        data, wanted = np.frombuffer(text.encode(), np.uint8), reference.encode(text, allowed_special="all")
        out, offsets = beside_a_guard(np.zeros(len(wanted), np.uint32)), beside_a_guard([0, len(data)])
        assert encoding.encode_buffer(beside_a_guard(data), offsets, out=out, allowed_special="all").tolist() == [
            wanted
        ]
    for data in (b"\xf0", b"a\xe4\xb8", b"\x80", b"a " * 50_000 + b"\xf0\x9f", b"a" * 100_000 + b"\xf0"):
        with pytest.raises(ValueError, match="Invalid UTF-8"):
            encoding.encode_buffer(beside_a_guard(np.frombuffer(data, np.uint8)), [0, len(data)])


@pytest.mark.parametrize("dtype", ["uint8", "uint16", "int32", "int64"])
def test_ids_beside_an_unreadable_page(beside_a_guard, dtype):
    encoding, reference = ours("gpt2"), theirs("gpt2")
    for size in (*range(70), 1000, 70_000):
        ids = np.arange(size).astype(dtype) % (200 if dtype == "uint8" else 50_000)
        assert encoding.decode(beside_a_guard(ids)) == reference.decode(ids.tolist())
        out = beside_a_guard(np.zeros(size, "int64" if dtype == "int64" else "uint16"))
        with pytest.raises(ValueError, match="out is too small"):
            encoding.encode_batch_to_numpy([" a" * (size + 1)], out=out)


@contextlib.contextmanager
def meanwhile(change):
    stop, rng, interval = threading.Event(), random.Random(0), sys.getswitchinterval()

    def keep_changing():
        while not stop.is_set():
            change(rng)

    sys.setswitchinterval(1e-5)
    thread = threading.Thread(target=keep_changing)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
        sys.setswitchinterval(interval)


def test_a_list_of_texts_that_another_thread_changes():
    encoding, texts = ours("gpt2"), [" a" * 2000 + "0"]

    def change(rng):
        texts[:] = [" a" * 2000 + str(rng.randrange(1)) for _ in range(rng.randrange(1, 200))]

    with meanwhile(change):
        results = [encoding.encode_batch_to_numpy(texts, num_threads=3).tolist() for _ in range(30)]
    assert any(results) and all(ids == [257] * 2000 + [15] for result in results for ids in result)


def test_a_list_of_ids_that_changes_while_it_is_read():
    encoding, ids = ours("gpt2"), []

    class Clearing:
        def __index__(self):
            ids.clear()
            return 257

    def change(rng):
        ids[:] = [257] * rng.randrange(300_000)

    with meanwhile(change):
        texts = [encoding.decode(ids) for _ in range(100)]
    ids[:] = [257, Clearing(), *[257] * 10_000]
    assert all(text == " a" * (len(text) // 2) for text in [*texts, encoding.decode(ids)])


def test_buffers_that_another_thread_changes(kernel):
    encoding = fresh("o200k_base", kernel)
    original = ("some words 中文 " * 20_000).encode()
    data, offsets, ids = bytearray(original), np.array([0, 5, len(original)]), np.full(200_000, 257)

    def change(rng):
        at, value = rng.randrange(len(original)), rng.choice([97, 32, 0xF0, 0xFF])
        data[at], offsets[1], ids[at % len(ids)] = value, rng.choice([4, 5, 5, 5, 2**40]), rng.choice([1, 72056, 2**40])
        with contextlib.suppress(BufferError):
            data[len(original) :] = bytes(rng.randrange(10**5))
        data[at], offsets[1], ids[at % len(ids)] = original[at], 5, 257

    with meanwhile(change):
        for _ in range(60):
            with contextlib.suppress(ValueError):
                assert len(encoding.decode_bytes(encoding.encode_buffer(data, offsets, num_threads=3).ids)) == len(
                    original
                )
            with contextlib.suppress(OverflowError, KeyError):
                assert len(encoding.decode(ids)) >= len(ids)
    assert encoding.encode_buffer(data, [0, len(original)]).tolist() == [theirs("o200k_base").encode(original.decode())]


@pytest.mark.skipif(sys.platform != "linux", reason="preloads a library, and reads /proc")
def test_each_allocation_fails_in_turn(tmp_path):
    tests = resources.ROOT / "tests"
    subprocess.run(
        ["cc", "-shared", "-fPIC", "-O1", tests / "failing_allocator.c", "-o", tmp_path / "a.so", "-ldl"], check=True
    )
    variables = {
        "LD_PRELOAD": f"{tmp_path / 'a.so'} {os.environ.get('LD_PRELOAD', '')}",
        "PYTHONPATH": os.pathsep.join([os.environ.get("PYTHONPATH", ""), str(tests), str(resources.ROOT / "fuzz")]),
    }
    # One process for each, since a sanitizer makes them slow.
    kinds = ("plain", "shaped", "chained", "unigram", "training")
    failures = [int(run_python(f"import failing_calls; failing_calls.main({kind!r})", **variables)) for kind in kinds]
    assert sum(failures) > 300 and all(failures)
