"""The stages one by one, under pytest-benchmark: `make bench-stages`. Nothing here asserts a time."""

import corpora
import pytest
import resources
import support
import tokenizers

from fastbpe import _core
from fastbpe._compile import splitters
from fastbpe._spec import patterns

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
    assert benchmark(support.ours(NAME)._bpe_engine.splitter.count, data) > len(data) / 10
    report_rate(benchmark, english)


@pytest.mark.benchmark(group="stages")
def test_split_by_automaton(benchmark, english):
    data = "".join(english).encode()
    assert benchmark(splitters.splitter_for(patterns.O200K, only="automaton").count, data) > len(data) / 10
    report_rate(benchmark, english)


@pytest.mark.parametrize("corpus", ["english", "code", "alphabets", "cjk"])
def test_every_automaton_equals_its_scanner(corpus):
    documents = [text.encode() for text in corpora.read(corpora.build(corpus))]
    for pattern, rules in (patterns.NATIVE | patterns.NATIVE_CHAINS).items():
        automaton, scanner = splitters.splitter_for(pattern, only="automaton"), _core.BuiltInSplitter(rules)
        assert all(automaton.pieces(document) == scanner.pieces(document) for document in documents), pattern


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
    find = support.ours(NAME)._bpe_engine.vocabulary.find
    words = dict.fromkeys(" " + word for text in english for word in text.split() if word.isalpha())
    text = "".join(word for word in words if find(word.encode()) is None)
    assert once_with_empty_caches(benchmark, lambda enc: enc.count_batch([text], num_threads=1))[0] > len(text) / 8
    report_rate(benchmark, [text])


@pytest.mark.benchmark(group="stages")
def test_list_building(benchmark, english):
    engine = support.ours(NAME)._bpe_engine
    blocks = _core.encode_documents(engine, _core.ObjectDocuments(tuple(english)), set(), (), 1, 4)
    assert len(benchmark(_core.to_lists, *blocks)) == len(english)
    report_rate(benchmark, english)


@pytest.mark.benchmark(group="stages")
def test_decode(benchmark, english):
    enc = support.ours(NAME)
    assert benchmark(enc.decode_batch, enc.encode_ordinary_batch(english)) == english
    report_rate(benchmark, english)


@pytest.fixture(scope="module")
def generated(english):
    return support.ours("gpt2").encode_ordinary("".join(english[:200]))[:100_000]


@pytest.mark.benchmark(group="streaming 100,000 ids")
def test_stream_fastbpe(benchmark, generated):
    def run():
        stream = support.ours("gpt2").stream_decoder()
        for token in generated:
            text = stream.step(token)
        return text

    assert benchmark(run) == support.theirs("gpt2").decode(generated[-1:])


@pytest.mark.benchmark(group="streaming 100,000 ids")
def test_stream_tokenizers(benchmark, generated):
    tokenizer = tokenizers.Tokenizer.from_file(str(resources.from_hub("openai-community/gpt2", "tokenizer.json")))

    def run():
        stream = tokenizers.decoders.DecodeStream()
        for token in generated:
            text = stream.step(tokenizer, token)
        return text

    assert benchmark(run) == support.theirs("gpt2").decode(generated[-1:])


@pytest.mark.benchmark(group="1,000 tokens of a 100 MB text")
@pytest.mark.parametrize("call", ["encode_only_those", "count", "truncate", "truncate_end"])
def test_budget(benchmark, english, call):
    enc = support.ours(NAME)
    text = "".join(english * 4)[:100_000_000]
    kept = enc.truncate(text, 1000)
    calls = {
        "encode_only_those": lambda: enc.encode(kept),
        "count": lambda: enc.count(text, limit=1000),
        "truncate": lambda: enc.truncate(text, 1000),
        "truncate_end": lambda: enc.truncate(text, 1000, keep="end"),
    }
    assert benchmark(calls[call])


@pytest.mark.benchmark(group="chunks of 512 tokens")
@pytest.mark.parametrize("megabytes", [1, 10])
def test_chunks(benchmark, english, megabytes):
    text = "".join(english)[: megabytes * 10**6]
    assert "".join(benchmark(lambda: list(support.ours(NAME).chunks(text, 512)))) == text
