"""Packed rows, windows with boundaries, and batches of both."""

import collections
import multiprocessing
import pickle
import random
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import pytest
from chat_files import model, records
from hypothesis import given, settings
from hypothesis import strategies as st

import fastbpe
from fastbpe import _core
from fastbpe.corpus import collate_flat, collate_padded, mix, tokenize_texts

pytestmark = pytest.mark.usefixtures("here")


def plain_best_fit(lengths, capacity):
    """Returns the room that is left in each row."""
    rooms = []
    for length in sorted(lengths, reverse=True):
        fitting = [room for room in rooms if room >= length]
        if fitting:
            rooms.remove(min(fitting))
        rooms.append(min(fitting, default=capacity) - length)
    return sorted(rooms)


def packed(lengths, capacity, seed=0):
    order, bounds = (
        np.frombuffer(block, "u4") for block in _core.pack_lengths(np.array(lengths, "u4"), capacity, seed)
    )
    return np.split(order, bounds[1:-1]) if len(order) else []


@settings(max_examples=300)
@given(st.data(), st.integers(1, 70), st.integers(0, 2**64 - 1))
def test_it_is_best_fit_decreasing(data, capacity, seed):
    lengths = data.draw(st.lists(st.integers(1, capacity), max_size=80))
    rows = packed(lengths, capacity, seed)
    assert sorted(number for row in rows for number in row) == list(range(len(lengths)))
    assert sorted(capacity - sum(lengths[number] for number in row) for row in rows) == plain_best_fit(
        lengths, capacity
    )


@pytest.mark.parametrize("lengths", [[0], [5]])
def test_the_engine_checks_lengths(lengths):
    with pytest.raises(ValueError, match="empty, or longer"):
        packed(lengths, 4)


def text_corpus(seed, count=60, longest=40, folder="text", **options):
    rng = random.Random(seed)
    texts = ["".join(rng.choices([" a", " the", " cat"], k=rng.randrange(longest))) for _ in range(count)]
    tokenize_texts(texts, folder, **options)
    return fastbpe.open_corpus(folder)


def any_corpus(seed):
    """Some have empty documents, and one in three has masks."""
    if seed % 3:
        format = ("npy", "megatron", "datatrove", "llmc")[seed % 4]
        return text_corpus(seed, shard_size=300, format=format, eos=(None, "eot")[seed % 2])
    tokenize_texts(records(20, seed, longest=4), "chat", model()[1], chat=True, shard_size=500)
    return fastbpe.open_corpus("chat")


def sequences_of(rows):
    """Checks each row's own consistency, and yields each sequence's document, ids and labels."""
    for index, row in enumerate(rows):
        assert list(row) == ["input_ids", "labels", "position_ids", "seq_lengths"]
        assert all(array.dtype == np.int64 for array in row.values())
        lengths = row["seq_lengths"].tolist()
        assert min(lengths) > 0 and sum(lengths) == len(row["input_ids"]) <= rows.length
        assert row["position_ids"].tolist() == [place for length in lengths for place in range(length)]
        ids, labels = (np.split(row[name], np.cumsum(lengths)[:-1]) for name in ("input_ids", "labels"))
        yield from zip(rows.documents(index), map(tuple, ids), map(tuple, labels), strict=True)


def wanted_sequence(corpus, document, start, end):
    ids = corpus[document][start:end].tolist()
    labels = [token if trained else -100 for token, trained in zip(ids, corpus.mask(document)[start:end], strict=True)]
    return document, tuple(ids), (-100, *labels[1:])


@pytest.mark.parametrize("seed", range(12))
def test_every_token_is_in_one_row_with_its_label(seed):
    corpus = any_corpus(seed)
    sizes = list(map(len, corpus))
    for length in (1, 7, int(np.median(sizes)), max(sizes), 5000):
        starts = {
            "split": lambda size, length=length: range(0, size, length),
            "truncate": lambda size: [0] * (size > 0),
            "drop": lambda size, length=length: [0] * (0 < size <= length),
        }
        for too_long, starts_in in starts.items():
            rows = corpus.packed(length, seed=seed, too_long=too_long)
            spans = [(number, start, start + length) for number, size in enumerate(sizes) for start in starts_in(size)]
            wanted = [wanted_sequence(corpus, *span) for span in spans]
            assert collections.Counter(sequences_of(rows)) == collections.Counter(wanted)
            assert rows.long_documents.tolist() == [number for number, size in enumerate(sizes) if size > length]
            assert rows.fill * len(rows) * length == pytest.approx(sum(len(ids) for _, ids, _ in wanted))


@pytest.mark.parametrize("seed", range(6))
def test_windows_with_boundaries(seed):
    corpus = any_corpus(seed)
    places = [(document, place) for document, ids in enumerate(corpus) for place in range(len(ids))]
    for length in (1, 13, 700):
        windows = corpus.windows(length, boundaries=True)
        assert len(windows) == len(places) // length
        wanted = []
        for start in range(0, len(windows) * length, length):
            within = collections.defaultdict(list)
            for document, place in places[start : start + length]:
                within[document].append(place)
            wanted += [wanted_sequence(corpus, document, own[0], own[-1] + 1) for document, own in within.items()]
        assert list(sequences_of(pickle.loads(pickle.dumps(windows)))) == wanted


def test_short_documents_fill_the_rows():
    assert text_corpus(0, count=4000, longest=300).packed(2048).fill >= 0.995


def test_a_seed_decides_the_rows_and_their_order():
    corpus = text_corpus(0, count=600)
    first, again, other = (list(sequences_of(corpus.packed(64, seed=seed))) for seed in (0, 0, -1))
    assert first == again != other
    longest = [row["seq_lengths"][0] for row in corpus.packed(64)]
    assert abs(np.corrcoef(longest, range(len(longest)))[0, 1]) < 0.25


def test_a_worker_gets_the_same_rows_from_a_small_pickle():
    rows = text_corpus(0, count=2000).packed(64, seed=5, too_long="drop")
    assert len(pickle.dumps(rows)) < 1000
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        assert pool.submit(rows.documents, -3).result() == rows.documents(len(rows) - 3)
    with pytest.raises(IndexError, match="no row"):
        rows[len(rows)]


def test_by_default_a_text_is_split_and_a_conversation_is_not():
    enc = model()[1]
    tokenize_texts(records(9, longest=3), "chat", enc, chat=True)
    tokenize_texts(["the cat " * 400, "a"], "text", enc)
    mix(["chat", "text"], "once")
    mix("once", "twice", seed=1)
    corpus = fastbpe.open_corpus("twice")
    rows = corpus.packed(300)
    assert len(rows.long_documents) == 1 and rows.n_tokens == corpus.n_tokens
    for folder in ("chat", "twice"):
        with pytest.raises(ValueError, match=r"too short for 9 of the conversations.*from <texts>:\d"):
            fastbpe.open_corpus(folder).packed(10)


@pytest.mark.parametrize("options", [{"length": 0}, {"length": 2**24 + 1}, {"too_long": "wrap"}, {"seed": 0.5}])
def test_bad_arguments(options):
    with pytest.raises((ValueError, TypeError), match=r"length|too_long|integer"):
        text_corpus(0).packed(**{"length": 8} | options)


def test_batches():
    rows = [
        {"input_ids": [5, 6, 7], "labels": [-100, 6, -100], "seq_lengths": [2, 1]},
        {"input_ids": [8], "labels": [-100], "seq_lengths": [1]},
    ]
    assert {name: array.tolist() for name, array in collate_padded(rows, pad_id=9, pad_to_multiple_of=4).items()} == {
        "input_ids": [[5, 6, 7, 9], [8, 9, 9, 9]],
        "labels": [[-100, 6, -100, -100], [-100] * 4],
        "position_ids": [[0, 1, 0, 0], [0, 0, 1, 2]],
    }
    flat = collate_flat(rows)
    assert flat["cu_seq_lens_q"].dtype == np.int32
    assert {name: np.asarray(value).tolist() for name, value in flat.items()} == {
        "input_ids": [[5, 6, 7, 8]],
        "labels": [[-100, 6, -100, -100]],
        "position_ids": [[0, 1, 0, 0]],
        **{f"cu_seq_lens_{side}": [0, 2, 3, 4] for side in "qk"},
        **{f"max_length_{side}": 2 for side in "qk"},
    }
    for collate in (collate_flat, collate_padded):
        with pytest.raises(ValueError, match="list of one or more rows"):
            collate(rows[0])
