"""Padding, Arrow and pandas."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import ours, run_python, theirs

texts = st.lists(st.text(max_size=20), max_size=8)


@given(texts, st.sampled_from(["left", "right"]), st.none() | st.integers(80, 90))
def test_padded(texts, side, length):
    expected = theirs("gpt2").encode_ordinary_batch(texts)
    ids, mask = ours("gpt2").encode_batch_to_numpy(texts, dtype=np.uint16).padded(-100, length, side)
    width = length or max(map(len, expected), default=0)

    def pad(row, value):
        padding = [value] * (width - len(row))
        return row + padding if side == "right" else padding + row

    assert ids.tolist() == [pad(row, -100) for row in expected]
    assert mask.tolist() == [pad([1] * len(row), 0) for row in expected]
    # What torch.from_numpy and an embedding layer need.
    for array in (ids, mask):
        assert (array.shape, array.dtype, array.flags.carray) == ((len(texts), width), np.int64, True)


def test_padding_never_drops_ids():
    batch = ours("gpt2").encode_batch_to_numpy(["a", "a b c"])
    with pytest.raises(ValueError, match=r"Document 1 has 3 ids.*truncate"):
        batch.padded(0, length=2)
    with pytest.raises(ValueError, match="side"):
        batch.padded(0, side="top")


@given(
    st.lists(texts, max_size=4), st.integers(0, 5), st.sampled_from(["string", "large_string", "binary", "string_view"])
)
def test_arrow_input(chunks, skip, kind):
    column = pa.chunked_array([pa.array(chunk, getattr(pa, kind)()) for chunk in chunks], getattr(pa, kind)())
    expected = theirs("gpt2").encode_ordinary_batch([text for chunk in chunks for text in chunk])
    assert ours("gpt2").encode_batch_to_numpy(column[skip:]).tolist() == expected[skip:]
    assert ours("gpt2").count_batch(column.combine_chunks()[skip:]).tolist() == list(map(len, expected[skip:]))


@pytest.mark.parametrize(
    "form", ["column", "column.cast(pa.large_string())", "pd.Series(column, dtype='string[pyarrow]')"]
)
def test_arrow_text_is_read_in_place(form):
    code = f"""
        import tracemalloc, pandas as pd, pyarrow as pa, fastbpe
        enc = fastbpe.get_encoding("gpt2")
        column = pa.array(["word " * 20_000] * 100)
        texts = {form}
        enc.count_batch(texts[:1])
        pool = pa.proxy_memory_pool(pa.default_memory_pool())
        pa.set_memory_pool(pool)
        tracemalloc.start()
        print(enc.count_batch(texts).sum(), tracemalloc.get_traced_memory()[1] + pool.max_memory() < 50_000)
        pa.set_memory_pool(pa.system_memory_pool())
    """
    assert run_python(code) == "2000100 True"


def test_a_null_names_its_row():
    column = pa.chunked_array([["a", "b"], ["c", None]])
    with pytest.raises(ValueError, match="row 3 is null"):
        ours("gpt2").encode_batch_to_numpy(column)
    with pytest.raises(ValueError, match="row 1 is null"):
        ours("gpt2").encode_batch_to_numpy(column[2:])
    assert len(ours("gpt2").encode_batch_to_numpy(column[:3])) == 3


@pytest.mark.parametrize("texts", [pa.array([1]), pa.table({"text": ["a"]}), pd.DataFrame({"text": ["a"]})], ids=type)
def test_what_is_not_a_column_of_text(texts):
    with pytest.raises(TypeError, match=r"strings|one column"):
        ours("gpt2").encode_batch_to_numpy(texts)


@pytest.mark.parametrize(
    "dtype", [None, object, "string[python]", "string[pyarrow]", "category", pd.ArrowDtype(pa.large_string())], ids=str
)
def test_pandas(dtype):
    column = pd.Series(["hello", "", "hello world", None], index=[9, 8, 7, 6], dtype=dtype)
    assert ours("gpt2").encode_batch_to_numpy(column.iloc[1:3]).tolist() == [[], [31373, 995]]
    with pytest.raises((TypeError, ValueError), match=r"(row|Document) 3"):
        ours("gpt2").encode_batch_to_numpy(column)


def test_a_dictionary_array():
    assert ours("gpt2").count_batch(pa.array(["a b", "c", "a b"]).dictionary_encode()).tolist() == [2, 1, 2]


def test_to_arrow_shares_the_ids():
    batch = ours("gpt2").encode_batch_to_numpy(["hello world", "", "a"], dtype=np.uint16)
    lists = batch.to_arrow()
    assert lists.values.buffers()[1].address == batch.ids.ctypes.data
    assert batch[1:].to_arrow().to_pylist() == [[], [64]]
    del batch
    assert (lists.type, lists.to_pylist()) == (pa.large_list(pa.uint16()), [[31373, 995], [], [64]])


def test_pyarrow_is_optional():
    code = """
        import sys; sys.modules["pyarrow"] = None
        import fastbpe
        try:
            fastbpe.get_encoding("gpt2").encode_batch_to_numpy(["a"]).to_arrow()
        except ImportError as error:
            print(error)
    """
    assert run_python(code).startswith("Parquet and Arrow support needs pyarrow. Run `pip install pyarrow`")
