"""One text over 4 GiB works or is refused. This needs about 14 GB of memory."""

import mmap

import numpy as np
import pytest
from support import BYTES, custom

import fastbpe

WORD = " " + "a" * 1023
WORDS = (1 << 22) + 1000
SIZE = len(WORD) * WORDS + 2


@pytest.fixture(scope="module")
def enc():
    return custom(BYTES | {WORD.encode(): 256})


@pytest.fixture(scope="module")
def text():
    return "".join([WORD * 1000] * (WORDS // 1000) + [WORD * (WORDS % 1000), " b"])


def test_encoding_and_decoding(enc, text):
    ids = enc.encode(text)
    assert ids == [256] * WORDS + [32, 98]
    assert enc.count(text) == enc.count(text, limit=2**33) == WORDS + 2
    assert enc.decode_bytes(ids)[2**32 - 1 :] == text[2**32 - 1 :].encode()


def test_offsets_and_budgets(enc, text):
    assert enc.encode_with_offsets(text)[1][-1].tolist() == [SIZE - 1, SIZE]
    assert enc.truncate(text, 3, keep="end") == WORD + " b"


def test_buffers_and_errors_far_in(enc, text):
    data = mmap.mmap(-1, SIZE)
    for start in range(0, SIZE, 1 << 24):
        data.write(text[start : start + (1 << 24)].encode())
    batch = enc.encode_buffer(data, [0, SIZE - 2, SIZE])
    assert batch.offsets.tolist() == [0, WORDS, WORDS + 2] and batch[1].tolist() == [32, 98]
    data[-1] = 0xFF
    with pytest.raises(ValueError, match=f"at byte {SIZE - 1} "):
        enc.encode_buffer(data, [0, SIZE])


def test_more_than_2_to_the_32_ids():
    batch = custom().encode_buffer(
        np.tile(np.frombuffer(b"abcdefg ", np.uint8), SIZE // 8), [0, SIZE - 2], dtype="uint8"
    )
    assert batch.offsets.tolist() == [0, SIZE - 2] and batch.ids[-8:].tobytes() == b"abcdefg "


def test_training(text):
    assert fastbpe.train([text], 257).decode([256]) == "aa"


def test_a_pattern_that_is_not_built_in(text):
    assert custom(pattern=r"\S+|\s").count(text) == SIZE


def test_what_cannot_be_divided_is_refused(enc, text):
    with pytest.raises(ValueError, match="2 GiB"):
        enc.encode_buffer(mmap.mmap(-1, SIZE), [0, SIZE])
    with pytest.raises(ValueError, match="2 GiB"):
        custom(pattern=r"(\S)\1*|\s").encode(text)  # it backtracks
