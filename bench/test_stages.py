"""The stages one by one, under pytest-benchmark: `make bench-stages`. Nothing here asserts a time."""

import corpora
import pytest
import resources
import support

from fastbpe import _core

NAME = "o200k_base"


@pytest.fixture(scope="module")
def english():
    resources.use_offline_vocabularies()
    return corpora.read(corpora.build("english"))


def report_rate(benchmark, texts):
    benchmark.extra_info["MB/s"] = round(sum(len(text.encode()) for text in texts) / 1e6 / benchmark.stats["median"])


def once_with_empty_caches(benchmark, call):
    return benchmark.pedantic(call, setup=lambda: ((support.fresh(NAME),), {}), rounds=5)


@pytest.mark.benchmark(group="whole: English, one core, seen once")
def test_fastbpe(benchmark, english):
    batch = once_with_empty_caches(benchmark, lambda enc: enc.encode_batch_to_numpy(english, num_threads=1))
    assert batch[0].tolist() == support.theirs(NAME).encode_ordinary(english[0])
    report_rate(benchmark, english)


@pytest.mark.benchmark(group="whole: English, one core, seen once")
def test_tiktoken(benchmark, english):
    enc = support.theirs(NAME)
    arrays = benchmark.pedantic(lambda: [enc.encode_to_numpy(text, disallowed_special=()) for text in english])
    assert len(arrays) == len(english)
    report_rate(benchmark, english)


@pytest.mark.benchmark(group="stages")
def test_split(benchmark, english):
    data = "".join(english).encode()
    assert benchmark(support.ours(NAME)._engine.count_pieces, data) > len(data) / 10
    report_rate(benchmark, english)


@pytest.mark.benchmark(group="stages")
def test_split_and_look_up(benchmark, english):
    """With every piece in the cache."""
    enc = support.fresh(NAME)
    expected = enc.count_batch(english, num_threads=1).sum()
    assert benchmark(enc.count_batch, english, num_threads=1).sum() == expected
    report_rate(benchmark, english)


@pytest.mark.benchmark(group="stages")
def test_merge(benchmark, english):
    """Words that are no token, each once."""
    find = support.ours(NAME)._engine.vocabulary.find
    words = dict.fromkeys(" " + word for text in english for word in text.split() if word.isalpha())
    text = "".join(word for word in words if find(word.encode()) is None)
    assert once_with_empty_caches(benchmark, lambda enc: enc.count_batch([text], num_threads=1))[0] > len(text) / 8
    report_rate(benchmark, [text])


@pytest.mark.benchmark(group="stages")
def test_list_building(benchmark, english):
    engine = support.ours(NAME)._engine
    blocks = _core.encode_documents(engine, _core.ObjectDocuments(tuple(english)), set(), (), 1, 4)
    assert len(benchmark(_core.to_lists, *blocks)) == len(english)
    report_rate(benchmark, english)


@pytest.mark.benchmark(group="stages")
def test_decode(benchmark, english):
    enc = support.ours(NAME)
    assert benchmark(enc.decode_batch, enc.encode_ordinary_batch(english)) == english
    report_rate(benchmark, english)
