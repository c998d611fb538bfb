"""The calls that go beyond tiktoken's: arrays, buffers and counts."""

import gc
import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import custom, ours, random_texts, theirs

EOT = "<|endoftext|>"
TEXTS = ["hello world", "", "naïve 中文 🦊", f"a{EOT}b"]
IDS = [
    [31373, 995],
    [],
    [2616, 38776, 220, 40792, 23877, 229, 12520, 99, 232],
    [64, 27, 91, 437, 1659, 5239, 91, 29, 65],
]


@pytest.fixture
def enc():
    return ours("gpt2")


def test_the_result(enc):
    batch = enc.encode_batch_to_numpy(TEXTS)
    assert batch.tolist() == IDS == theirs("gpt2").encode_ordinary_batch(TEXTS)
    assert (batch.ids.dtype, batch.offsets.dtype, batch.offsets.tolist()) == (np.uint32, np.int64, [0, 2, 2, 11, 20])
    assert len(batch) == 4
    assert [batch[i].tolist() for i in (0, 1, -1, np.int64(2))] == [IDS[0], [], IDS[3], IDS[2]]
    assert batch[2:].tolist() == IDS[2:]
    assert batch[3:1].tolist() == []
    assert batch.ids.flags.writeable
    assert enc.decode_batch(batch) == TEXTS
    with pytest.raises(IndexError, match="no document 4"):
        batch[4]


def test_no_documents(enc):
    for batch in enc.encode_batch_to_numpy([]), enc.encode_buffer(b"", [0]):
        assert (len(batch), batch.ids.tolist(), batch.offsets.tolist()) == (0, [], [0])
    assert enc.count_batch([]).tolist() == []


@pytest.mark.parametrize(
    "form",
    [tuple, iter, np.array, lambda t: np.array(t, object), lambda t: [t[0], *map(str.encode, t[1:])],
     lambda t: np.array([text.encode() for text in t])],
)  # fmt: skip
def test_forms_of_texts(enc, form):
    assert enc.encode_batch_to_numpy(form(TEXTS)).tolist() == IDS


@pytest.mark.parametrize("form", [bytes, bytearray, memoryview, lambda data: np.frombuffer(data, np.uint8)])
def test_forms_of_buffers(enc, form):
    assert enc.encode_buffer(form(b"..hello world.."), np.array([2, 7, 7, 13], np.int32)).tolist() == [
        [31373],
        [],
        [995],
    ]


def test_a_mapped_file(enc, tmp_path):
    (tmp_path / "text").write_bytes(b"hello world")
    with (tmp_path / "text").open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        assert enc.encode_buffer(data, [0, 11]).tolist() == [IDS[0]]


@pytest.mark.parametrize("dtype", [np.uint16, np.int32, np.uint32, np.int64, "uint64", int])
@pytest.mark.parametrize("threads", [1, 7])
def test_dtypes_markers_and_out(enc, dtype, threads):
    texts = [*random_texts(6000, 400), *[""] * 3000, "word " * 30_000]
    expected = [token for ids in enc.encode_ordinary_batch(texts) for token in (0, *ids, 50256)]
    batch = enc.encode_batch_to_numpy(texts, dtype=dtype, bos=0, eos=50256, num_threads=threads)
    assert batch.ids.dtype == dtype
    assert batch.ids.tolist() == expected

    out = np.full(len(expected) + 9, 7, dtype)
    into = enc.encode_batch_to_numpy(texts, bos=0, eos=50256, num_threads=threads, out=out[:-9])
    assert np.shares_memory(into.ids, out)
    assert out.tolist() == expected + [7] * 9
    assert np.array_equal(into.offsets, batch.offsets)


def test_one_byte_ids():
    assert custom().encode_batch_to_numpy(["é"], dtype=np.uint8).ids.tolist() == [0xC3, 0xA9]


def test_an_output_that_grows_over_many_rounds(enc):
    texts = ["word " * 1_500_000, "1\n" * 6_000_000]
    batch = enc.encode_batch_to_numpy(texts, num_threads=1)
    assert batch.offsets.tolist() == [0, 1_500_001, 13_500_001]
    assert enc.decode_batch(batch) == texts


def test_special_tokens_are_text_unless_allowed(enc):
    assert enc.encode_batch_to_numpy(TEXTS, allowed_special="all")[3].tolist() == [64, 50256, 65]
    assert enc.encode_buffer(EOT.encode(), [0, 13], allowed_special={EOT}).tolist() == [[50256]]
    assert (enc.count(EOT), enc.count(EOT, allowed_special="all"), enc.count(EOT.encode())) == (7, 1, 7)
    assert enc.count_batch(TEXTS, allowed_special={EOT}).tolist() == [2, 0, 9, 3]
    assert enc.decode([64, 50256, 65], skip_special=True) == "ab"
    assert enc.decode_batch([[50256, 65]], skip_special=True) == ["b"]


def test_counts(enc):
    texts = random_texts(6000, 400)
    counts = enc.count_batch(texts, num_threads=7)
    assert counts.dtype == np.int64
    assert counts.tolist() == list(map(enc.count, texts)) == list(map(len, enc.encode_ordinary_batch(texts)))
    assert enc.count("".join(texts)) == len(enc.encode("".join(texts)))


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"texts": "one text"}, TypeError, r"\[text\]"),
        ({"texts": ["a", None]}, TypeError, "Document 1 must be str or bytes, not NoneType"),
        ({"texts": np.array([["a"]])}, TypeError, "one dimension"),
        ({"texts": [b"a", b"ab\xff"]}, ValueError, "Invalid UTF-8 in document 1 at byte 2"),
        ({"texts": [b"a " * 400_000, b"a " * 400_000 + b"\xc3", b"\xff"]}, ValueError, "document 1 at byte 800000"),
        ({"dtype": np.int16}, ValueError, "Use uint16"),
        ({"dtype": float}, TypeError, "integer dtype"),
        ({"dtype": ">u4"}, TypeError, "byte order"),
        ({"eos": 50257}, ValueError, "eos is 50257"),
        ({"bos": -1}, ValueError, "bos is -1"),
        ({"eos": EOT}, TypeError, "eos must be a token id"),
        ({"eos": True}, TypeError, "eos must be a token id"),
        ({"num_threads": 0}, ValueError, "num_threads"),
        ({"num_threads": 1.5}, TypeError, "integer"),
        ({"allowed_special": EOT}, TypeError, "set of str"),
        ({"out": np.empty(10, np.uint32)}, ValueError, "too small.*document 2.*needs 20"),
        ({"out": np.empty(0, np.uint32)}, ValueError, "too small.*document 0"),
        ({"out": np.empty(99, np.uint8)}, ValueError, "Use uint16"),
        ({"out": np.empty(99, np.uint32)[::2]}, ValueError, "contiguous"),
        ({"out": np.frombuffer(bytes(400), np.uint32)}, ValueError, "writable"),
        ({"out": [0] * 99}, TypeError, "NumPy array"),
        ({"out": np.empty(99, np.uint32), "dtype": np.int64}, ValueError, "out holds uint32"),
    ],
)
def test_bad_batches(enc, options, error, message):
    with pytest.raises(error, match=message):
        enc.encode_batch_to_numpy(**{"texts": TEXTS} | options)
    assert enc.encode_batch_to_numpy(TEXTS).tolist() == IDS


@pytest.mark.parametrize(
    ("data", "offsets", "error", "message"),
    [
        (b"abcd", [0, 3, 2], ValueError, "Document 1 has offsets out of order"),
        (b"abcd", [0, 2, 5], ValueError, "Document 1 is out of range"),
        (b"abcd", [-1, 2], ValueError, "Document 0 is out of range"),
        (b"abcd", np.array([0, 2**63], np.uint64), ValueError, "out of range"),
        (b"abcd", [], ValueError, r"n \+ 1"),
        (b"abcd", [0.0, 1.0], TypeError, "integers"),
        ("aé".encode(), [0, 1, 2, 3], ValueError, "Invalid UTF-8 in document 1"),
        ("abcd", [0, 4], TypeError, "buffer"),
        (np.zeros(4, np.uint32), [0, 4], TypeError, "4 bytes wide"),
        (np.zeros(8, np.uint8)[::2], [0, 4], ValueError, "contiguous"),
    ],
)
def test_bad_buffers(enc, data, offsets, error, message):
    with pytest.raises(error, match=message):
        enc.encode_buffer(data, offsets)


def test_a_decoding_error_names_its_document(enc):
    with pytest.raises(KeyError, match=r"60000.*document 1"):
        enc.decode_batch([[1], [60000]])


def test_a_mask_is_not_decoded_as_ids(enc):
    with pytest.raises(TypeError, match="booleans"):
        enc.decode(np.array([True, False]))


def is_accepted(data):
    try:
        return ours("gpt2").count(data) >= 0
    except ValueError:
        return False


EDGES = [0, 0x7F, 0x80, 0x8F, 0x90, 0x9F, 0xA0, 0xBF, 0xC0, 0xC1, 0xC2, 0xDF, 0xE0, 0xED, 0xEF, 0xF0, 0xF4, 0xF5, 0xFF]


def test_utf8_is_checked_as_python_checks_it():
    for data in map(
        bytes, np.stack(np.meshgrid(*[np.array(EDGES, np.uint8)] * 3, np.uint8([65, 128])), -1).reshape(-1, 4)
    ):
        for sample in (data, data[:3], b"x" * 30 + data + b"x" * 30):
            assert is_accepted(sample) == (sample.decode(errors="ignore").encode() == sample), sample


@given(st.text(), st.binary(max_size=4), st.text())
def test_utf8_is_checked_anywhere(before, middle, after):
    data = before.encode() + middle + after.encode()
    assert is_accepted(data) == (data.decode(errors="ignore").encode() == data)


def test_listed_ids_are_ordinary_ints_that_outlive_their_encoding():
    wanted = [0, 7, 256, 257, 2**18 - 1, 2**18, 2**30, 2**32 - 1]
    encoding = custom({b"x": 1}, specials={f"<{token}>": token for token in wanted})
    text = "".join(f"<{token}>" for token in wanted)
    for _ in range(1000):
        ids = encoding.encode(text, allowed_special="all")
    del encoding
    gc.collect()
    assert [(type(token), repr(token), hash(token), token + 1) for token in ids] == [
        (int, repr(token), hash(token), token + 1) for token in wanted
    ]
