"""`mix`: which documents it takes, in what order, and that nothing but the seed changes the result."""

import collections
import hashlib
import itertools
import json
import pickle
import random
import resource
import shutil
import subprocess
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
import resources
from corpus_files import deaths_survived, jsonl, read_back, snapshot
from support import COMMAND, run_command

import fastbpe
from fastbpe.corpus import mix, tokenize, tokenize_texts, verify
from fastbpe.corpus.mixing import chance, selection, sorting, survey
from fastbpe.corpus.shards.layouts import LAYOUTS

pytestmark = pytest.mark.usefixtures("here")
RECIPE = {"weights": [1, 2], "tokens": 300_000, "holdout": 0.05, "seed": 3, "shard_size": 20_000}
FLAGS = ["--weights", "1", "2", "--tokens", "300k", "--holdout", "5%", "--seed", "3", "--shard-size", "20k"]


@pytest.fixture
def small_batches(monkeypatch):
    """So that a small corpus takes several levels of runs."""
    monkeypatch.setattr(survey, "BATCH_BYTES", 100_000)
    monkeypatch.setattr(sorting, "LOCAL_FAN_IN", 3)


def source(name, count, longest=100, **options):
    """Makes a corpus whose documents all differ, and returns them."""
    rng = random.Random(name)
    texts = [f"{name} {number}" + " a" * int(longest * rng.random() ** 3) for number in range(count)]
    Path(f"{name}.jsonl").write_bytes(jsonl(texts))
    tokenize(f"{name}.jsonl", name, **options)
    return read(name)


def read(folder):
    return [tuple(ids.tolist()) for ids in fastbpe.open_corpus(folder)]


def size(documents):
    return sum(map(len, documents))


@pytest.fixture
def two(here):
    source("a", 6000, shard_size=50_000), source("b", 1500, format="megatron")
    return ["a", "b"]


@pytest.mark.parametrize("seed", range(25))
def test_every_document_appears_as_often_as_it_should(seed, monkeypatch):
    rng = random.Random(seed)
    monkeypatch.setattr(survey, "BATCH_BYTES", rng.choice([30_000, 1 << 26]))
    monkeypatch.setattr(sorting, "LOCAL_FAN_IN", rng.choice([3, 256]))
    names = ["a", "b", "c"][: rng.randint(1, 3)]
    sources = [
        source(
            name,
            rng.randint(30, 400),
            shard_size=rng.choice([2000, 10**6]),
            format=rng.choice([*LAYOUTS]),
            bos=None,
            eos="eot",
        )
        for name in names
    ]
    weights = rng.choice([None, [rng.choice([0.5, 1, 3]), *(rng.choice([0, 0.5, 1]) for _ in names[1:])]])
    tokens, holdout = rng.choice([None, 5000, 60_000]), rng.choice([None, 0.1])
    shape = {"format": rng.choice([*LAYOUTS]), "single": rng.random() < 0.3, "shard_size": rng.choice([3000, 10**8])}
    summary = mix(names, "out", weights=weights, tokens=tokens, holdout=holdout, seed=seed, **shape)

    folder = Path("out/train" if holdout else "out")
    mixed, held = read(folder), read("out/validation") if holdout else []
    assert [list(ids) for ids in mixed] == read_back(folder, shape["format"])
    assert verify(folder)["tokens"] == summary.tokens == size(mixed)
    counts, total = collections.Counter(mixed), sum(map(len, sources))
    assert len(set(held)) == len(held) and not counts.keys() & held and abs(len(held) - (holdout or 0) * total) < 4
    kept = [set(documents) - set(held) for documents in sources]
    assert sum(map(len, kept)) == total - len(held) and counts.keys() <= set().union(*kept)
    shares = weights or [size(documents) for documents in kept]
    scale = (
        tokens / sum(shares)
        if tokens
        else min(size(one) / share for one, share in zip(kept, shares, strict=True) if share)
    )
    for documents, share, report in zip(kept, shares, summary.sources, strict=True):
        passes = round(scale * share) / size(documents)
        assert {counts[ids] for ids in documents} <= {np.floor(passes), np.ceil(passes)}
        assert report.documents == sum(counts[ids] for ids in documents)
        assert (
            report.tokens == sum(counts[ids] * len(ids) for ids in documents) == pytest.approx(scale * share, abs=250)
        )
        assert report.passes == report.tokens / size(documents)
    corpus, opened = (
        fastbpe.open_corpus(folder),
        {f"{name}.jsonl": one for name, one in zip(names, sources, strict=True)},
    )
    for index, ids in enumerate(mixed):
        file, line = corpus.origin(index)
        assert opened[Path(file).name][line - 1] == ids


def test_weights_are_shares_of_tokens(small_batches):
    short, long, tiny = source("a", 8000, 10), source("b", 2000, 1000), source("c", 20)
    mix(["a", "b", "c"], "out", weights=[0.5, 0.3, 0.2], tokens=400_000)
    mixed = collections.Counter(read("out"))
    for documents, weight in [(short, 0.5), (long, 0.3), (tiny, 0.2)]:
        assert sum(mixed[ids] * len(ids) for ids in documents) == pytest.approx(400_000 * weight, rel=0.01)
    taken = [number for number, ids in enumerate(long) if mixed[ids]]
    assert 900 < np.mean(taken) < 1100  # the sample is from the whole source


def chi_squared(counts):
    return ((counts - counts.mean()) ** 2 / counts.mean()).sum()


def test_the_order_is_uniform(small_batches):
    numbers = {ids: number for number, ids in enumerate(source("a", 12_000, 3) + source("b", 8000, 30))}
    mix(["a", "b"], "out", shard_size=30_000)
    order = np.array([numbers[ids] for ids in read("out")])
    # Each has 361 degrees of freedom, so a uniform order is outside these bounds about once in 10,000.
    assert 265 < chi_squared(np.histogram2d(np.arange(len(order)), order, 20)[0]) < 475
    assert 265 < chi_squared(np.histogram2d(order[:-1], order[1:], 20)[0]) < 475
    assert (abs(np.diff(order)) == 1).sum() < 10


def test_every_order_of_a_few_copies_is_as_likely():
    documents, copies = np.array([0, 1, 0, 1]), np.array([0, 0, 1, 1])
    orders = (tuple(np.argsort(chance.order_keys(seed, 0, documents, copies))) for seed in range(4800))
    counts = np.array([*collections.Counter(orders).values()])
    assert len(counts) == 24 and chi_squared(counts) < 57


def test_only_the_seed_changes_the_bytes(two, monkeypatch):
    monkeypatch.setattr(survey, "BATCH_BYTES", 200_000)
    assert mix(two, "whole", **RECIPE).units > 2
    for threads, fan_in in [(1, 2), (7, 5)]:
        monkeypatch.setattr(sorting, "LOCAL_FAN_IN", fan_in)
        mix(two, f"on {threads}", num_threads=threads, **RECIPE)
        assert snapshot(Path(f"on {threads}")) == snapshot(Path("whole"))
    mix(two, "other", **RECIPE | {"seed": 4})
    assert read("other/train")[:20] != read("whole/train")[:20] and read("other/validation") != read("whole/validation")


def test_a_seed_means_the_same_in_every_release():
    """If this fails, users can no longer reproduce their corpora."""
    tokenize_texts((str(number) * (number % 7) for number in range(500)), "a")
    mix("a", "out", tokens=4000, holdout=0.1, seed=1)
    digests = [hashlib.sha256(repr(read(f"out/{part}")).encode()).hexdigest()[:12] for part in ("train", "validation")]
    assert digests == ["c2d258419a3c", "87aed37a4825"]


def test_equal_documents_are_on_one_side_and_weights_do_not_move_them(two):
    mix(two, "repeated", tokens=600_000)
    mix(["repeated", "b"], "out", holdout=0.1)
    assert not set(read("out/train")) & set(read("out/validation"))
    mix(["b", "repeated"], "weighted", holdout=0.1, weights=[1, 0], tokens=5000, format="megatron")
    assert sorted(read("weighted/validation")) == sorted(read("out/validation"))


def test_a_text_is_on_one_side_whatever_its_markers():
    source("a", 300)
    tokenize("a.jsonl", "b", format="llmc"), tokenize("a.jsonl", "c", eos=None)
    mix(["a", "b", "c"], "out", holdout=0.1)
    parts = (fastbpe.open_corpus(f"out/{part}") for part in ("train", "validation"))
    train, validation = ({part.origin(index) for index in range(len(part))} for part in parts)
    assert 25 < len(validation) < 35 and not train & validation


def test_the_advice_in_an_error_can_be_followed():
    tokenize_texts(["a " * 5000], "book"), source("a", 300)
    with pytest.raises(ValueError, match="leave out `holdout`"):
        mix("book", "out", holdout=0.1)
    assert mix("book", "out").finished
    with pytest.raises(ValueError, match="Give a larger `tokens`"):
        mix(["a", "book"], "parts", holdout=0.1, tokens=1)
    with pytest.raises(ValueError, match="instead of 2,000, because documents are never cut"):
        mix(["a", "book"], "parts", holdout=0.1, tokens=4000, weights=[1, 1])
    assert mix(["a", "book"], "parts", holdout=0.1, tokens=100_000, weights=[1, 1]).finished


def test_equal_documents_never_swell_a_holdout():
    tokenize_texts(["a"] * 999 + ["b"], "a")
    outcomes = set()
    for seed in range(8):
        try:
            outcomes.add(mix("a", str(seed), holdout=0.01, seed=seed).validation.documents)
        except ValueError as error:
            outcomes.add(str(error)[:17])
    assert outcomes == {1, "There are too few"}


@pytest.mark.parametrize("name", ["shard-00000-00000.ids.npy", "shard-00000-00000.offsets.npy", "manifest.origins"])
def test_a_source_that_changes_after_it_was_checked(name, monkeypatch):
    wanted = source("a", 300)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(selection, "select", lambda *arguments: 1 / 0)
        mix("a", "out")
    path = Path("a", name)
    original = path.read_bytes()
    at = len(original) - 17 if name == "manifest.origins" else 136
    path.write_bytes(original[:at] + bytes([original[at] + 1]) + original[at + 1 :])
    with pytest.raises(ValueError, match="has changed since this mix checked it"):
        mix("a", "out")
    path.write_bytes(original)
    assert mix("a", "out").finished and sorted(read("out")) == sorted(wanted)


def test_a_shard_that_is_damaged_before_it_is_joined():
    source("a", 9000)
    assert not mix("a", "out", single=True, shard_size=20_000, world_size=2).finished
    path = next(Path("out/.unfinished").glob("*.ids.npy"))
    path.write_bytes(path.read_bytes()[:-1] + b"\1")
    with pytest.raises(ValueError, match=r"wrong checksum\. Delete it"):
        mix("a", "out", single=True, shard_size=20_000)
    path.unlink()
    assert mix("a", "out", single=True, shard_size=20_000).finished and sorted(read("out")) == sorted(read("a"))


def test_empty_and_huge_documents(small_batches):
    tokenize_texts(["", "a " * 600_000, "", "b", ""], "a", eos=None, shard_size=10)
    mix("a", "out", tokens=2 * 600_002, format="datatrove", shard_size=10)
    assert sorted(read("out")) == sorted(read("a") * 2)
    tokenize_texts(["", ""], "empty", eos=None)
    assert mix("empty", "still empty")[:3] == (True, 2, 0)
    with pytest.raises(ValueError, match="empty has no tokens to train on"):
        mix(["a", "empty"], "weighted", weights=[1, 1])


def test_ranks_in_turn_and_at_once(two, small_batches):
    mix(two, "whole", **RECIPE)
    summaries = [mix(two, "in turn", rank=rank, world_size=3, **RECIPE) for rank in (2, 0, 1)]
    assert [summary.finished for summary in summaries] == [False, False, True] and summaries[0].ranks_left == (0, 1)
    with ThreadPoolExecutor(3) as pool:
        ranks = pool.map(lambda rank: mix(two, "at once", rank=rank, world_size=3, **RECIPE), range(3))
        assert any(summary.finished for summary in list(ranks))
    assert snapshot(Path("in turn")) == snapshot(Path("at once")) == snapshot(Path("whole"))


def test_a_death_before_each_change_to_the_folder():
    source("a", 30, 10)
    setup = "from fastbpe.corpus.mixing import sorting, survey; survey.BATCH_BYTES, sorting.LOCAL_FAN_IN = 1700, 2"
    job = "corpus.mix('a', out, shard_size=70, holdout=0.2, num_threads=1)"
    assert deaths_survived(Path(), job, ["os.rename", "os.rmdir"], setup) > 40


def test_the_command_resumes_after_a_failed_write(two):
    mix(two, "whole", **RECIPE)
    command = ["mix", *two, "-o", "out", *FLAGS]
    failed = subprocess.run(
        [COMMAND, *command],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (300_000, 300_000)),
    )
    assert failed.returncode == 1 and "run the same command to resume" in failed.stderr
    printed = run_command(*command).splitlines()
    assert snapshot(Path("out")) == snapshot(Path("whole"))
    assert printed[0].startswith("out/train: ") and printed[2].split()[0] == "66.7%" and "out/validation" in printed[3]
    again = json.loads(run_command(*command, "--json"))
    assert again["sources"][1]["passes"] > 4 and again["validation"]["documents"] == len(read("out/validation"))


def test_corpora_of_an_earlier_release():
    for folder in (resources.ROOT / "tests/stored/1ffe1da/corpora").iterdir():
        mix(folder, folder.name)
        assert sorted(read(folder.name)) == sorted(read(folder))
    tokenize_texts(["new"], "new", pickle_of(folder), eos=1)
    mix([folder, "new"], "both")
    found = []
    for corpus in (fastbpe.open_corpus(folder), fastbpe.open_corpus("both")):
        for index in range(len(corpus)):
            try:
                found.append(corpus.origin(index))
            except ValueError as error:
                assert "No origin was recorded" in str(error)
    assert found == [("<texts>", 1)]


def pickle_of(folder):
    return pickle.loads((folder.parent.with_name("pickles") / f"{folder.name}.pickle").read_bytes())


@pytest.mark.parametrize(
    ("folders", "options", "message"),
    [
        (["a", "other"], {}, "tokenizer gpt2, and .*other with p50k_base"),
        (["a", "./a/"], {}, "is given twice"),
        ([], {}, "nothing to mix"),
        (["a"], {"weights": [1, 2]}, "one for each folder"),
        *((["a"], {"weights": [weight]}, "must be finite") for weight in (0, -1, float("nan"), float("inf"))),
        *((["a"], {"holdout": share}, "share of the documents") for share in (1, -0.1, float("nan"))),
        (["a"], {"tokens": 10**18}, "over the limit"),
        (["a"], {"tokens": 10**13, "shard_size": 1}, "over the limit"),
        (["a"], {"tokens": 0}, "1 or more"),
        (["a"], {"tokens": 1, "seed": 1}, "Not even one document"),
        (["a"], {"format": "csv"}, "format must be one of"),
        (["other"], {"holdout": 0.5}, "too few different documents"),
    ],
)
def test_bad_arguments(folders, options, message):
    tokenize_texts(["a " * 500, "b " * 500], "a"), tokenize_texts(["a", "a"], "other", "p50k_base")
    with pytest.raises(ValueError, match=message):
        mix(folders, "out", **options)


def test_what_is_not_overwritten():
    source("a", 50), source("b", 50, format="llmc")
    mix("a", "out"), mix(["a", "b"], "parts", holdout=0.1)
    before = snapshot(Path())
    for output, options, message in [
        ("a", {}, "both a source and the output"), ("b", {}, "another command"), ("out", {"seed": 1}, "seed was 0"),
        ("out", {"holdout": 0.1}, "contains other files"), ("parts", {}, "contains other files"),
    ]:  # fmt: skip
        with pytest.raises(ValueError, match=message):
            mix("a", output, **options)
    with pytest.raises(FileNotFoundError, match="holds two corpora"):
        mix("parts", "again")
    assert snapshot(Path()) == before
    shutil.rmtree("a"), source("a", 51)
    with pytest.raises(ValueError, match="has changed in size or content"):
        mix("a", "out")


def test_a_damaged_source_is_refused():
    source("a", 50, format="datatrove")
    for path, position in itertools.product(sorted(set(Path("a").iterdir()) - {Path("a/manifest.json")}), (0, -1)):
        data = bytearray(whole := path.read_bytes())
        data[position] ^= 1
        path.write_bytes(data)
        with pytest.raises(ValueError, match=f"{path.name} has the wrong checksum"):
            mix("a", "out")
        path.write_bytes(whole)
    assert mix("a", "out").documents == 50


def test_datatroves_merger_reads_our_files():
    from datatrove.pipeline.tokens.merger import DocumentTokenizerMerger

    for name, dtype in [("gpt2", "uint16"), ("o200k_base", "uint32")]:
        documents = source(name, 300, encoding=name, format="datatrove", shard_size=2000)
        DocumentTokenizerMerger(name, f"{name}-merged", "all", shuffle=False, progress=False).run()
        Path(f"{name}-merged/all.ds.metadata").unlink()
        assert [tuple(ids) for ids in read_back(Path(f"{name}-merged"), "datatrove", dtype)] == documents
        tokenize(f"{name}.jsonl", f"{name}-single", name, format="datatrove", single=True)
        for ending in ("ds", "ds.index", "ds.metadata"):
            assert (
                Path(f"{name}-single/tokens.{ending}").read_bytes()
                == Path(f"{name}-merged/000_all.{ending}").read_bytes()
            )
