"""Objects that many threads use at once. Without the GIL, they really do run at once."""

import random
import sys
import sysconfig
from concurrent.futures import ThreadPoolExecutor

import pytest
import resources
from support import fresh, run_python, theirs

THREADS = 8


@pytest.fixture(autouse=True)
def frequent_switches():
    usual = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(usual)


def together(work):
    with ThreadPoolExecutor(THREADS) as pool:
        return list(pool.map(work, range(THREADS)))


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="this Python has a GIL")
def test_the_gil_stays_off(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    assert run_python(f"""
        import gzip, pathlib, sys, fastbpe
        path = pathlib.Path({str(tmp_path)!r}, "a.txt.gz")
        path.write_bytes(gzip.compress(b"hello"))
        fastbpe.corpus.tokenize(path, path.with_name("out"))
        print(sys._is_gil_enabled())
    """) == "False"  # fmt: skip


def test_one_encoding_gives_exact_ids():
    encoding, texts = fresh("o200k_base"), [text[:2000] for text in resources.real_texts()[::3]]
    expected, specials = theirs("o200k_base").encode_ordinary_batch(texts), sorted(encoding.special_tokens_set)
    state = encoding.__getstate__()

    def work(seed):
        rng = random.Random(seed)
        for step, number in enumerate(rng.choices(range(len(texts)), k=600)):
            text, ids = texts[number], expected[number]
            allowed = {rng.choice(specials), f"<{rng.randrange(500)}>"}  # so that the cache of policies overflows
            assert encoding.encode(text, allowed_special=allowed, disallowed_special=()) == ids
            assert encoding.decode(ids) == text and encoding.count(text) == len(ids)
            if step % 20 == 0:
                assert encoding.encode_ordinary_batch(texts[:number], num_threads=2) == expected[:number]
                assert encoding.encode_with_offsets(text)[0] == ids
                assert encoding.encode_single_token(encoding.decode_single_token_bytes(number)) == number
                encoding.cache_bytes = rng.choice([0, 1 << 20, 1 << 24])
            if step == 300 and seed == 0:
                encoding.__setstate__(state)

    together(work)


def test_a_list_that_another_thread_changes():
    encoding, ids, texts = fresh("gpt2"), [], []

    def work(seed):
        for count in range(400):
            if seed % 2:
                ids[:], texts[:] = [int(text) for text in ["31373"] * (count * 7 % 900)], ["hello"] * (count % 50)
                ids.clear(), texts.clear()
            else:
                assert not encoding.decode(ids).replace("hello", "")
                assert not encoding.stream_decoder().step(ids).replace("hello", "")
                assert all(one == [31373] for one in encoding.encode_batch(texts))

    together(work)


def test_one_stream_decoder_loses_nothing():
    encoding = fresh("gpt2")
    stream, fox = encoding.stream_decoder(), encoding.encode("🦊")
    texts = together(
        lambda _: "".join(stream.step(fox) + stream.copy().flush() + stream.step(31373) for _ in range(3000))
    )
    assert texts == ["🦊hello" * 3000] * THREADS
