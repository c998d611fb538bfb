"""Reading takes memory for a few records at a time, however a file stores them."""

import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus_files import jsonl, memory_to_tokenize
from support import run_python

from fastbpe import _core
from fastbpe.corpus import verify

pytestmark = pytest.mark.skipif(bool(_core.SANITIZER), reason="a sanitizer adds memory of its own")


@pytest.fixture(autouse=True)
def here(here):
    (here / "a.jsonl").write_bytes(jsonl(["a"]))
    return here


@pytest.mark.parametrize(
    ("row", "skipped"), [("1," + "ab," * 3_300_000, 1), ('1,"' + "ab," * 3_300_000 + '"', 0)], ids=["cells", "one cell"]
)
def test_a_long_line_of_a_table(row, skipped, here):
    (here / "b.csv").write_text(f"id,text\n{row}\n2,last\n")
    assert memory_to_tokenize("a.jsonl", "b.csv", on_error="skip") < 9 * len(row)
    assert (verify("large")["documents"], verify("large")["skipped"]) == (2 - skipped, skipped)


def write_repeated(name, text, rows):
    if name == "view.arrow":
        _, view, data = pa.array([text], pa.string_view()).buffers()
        views = pa.py_buffer(view.to_pybytes()[:16] * rows)
        table = pa.table({"text": pa.Array.from_buffers(pa.string_view(), rows, [None, views, data])})
    else:
        table = pa.table({"text": pa.DictionaryArray.from_arrays([0] * rows, [text])})
    if name.endswith(".arrow"):
        with pa.ipc.new_stream(name, table.schema) as stream:
            stream.write_table(table)
    elif name == "dictionary.parquet":
        pq.write_table(table, name, store_schema=False, dictionary_pagesize_limit=2**30)
    else:
        table = pa.table({"text": pa.chunked_array([pa.array([text])] * rows)})
        pq.write_table(table, name, use_dictionary=False, column_encoding="DELTA_BYTE_ARRAY", data_page_size=2**30)


@pytest.mark.parametrize(
    "name", ["delta.parquet", "dictionary.parquet", "view.arrow", "dictionary.arrow", "array.json"]
)
@pytest.mark.parametrize(("size", "rows"), [(96_000, 3000), (4_000_000, 70)])
@pytest.mark.slow
def test_many_large_rows(name, size, rows, here):
    if name == "array.json":
        (here / name).write_text(json.dumps([{"text": "a" * size}] * rows))
    else:
        write_repeated(name, "a" * size, rows)
    code = f"""
        import re, pyarrow.parquet
        from fastbpe.corpus import read_documents

        def peak():
            with open("/proc/self/status") as file:
                return int(re.search(r"VmHWM:\\s*(\\d+)", file.read())[1]) * 1024

        before = peak()
        print(sum(map(len, read_documents({name!r}))), peak() - before)
        """
    total, memory = map(int, run_python(code).split())
    assert total == size * rows and memory < 120_000_000
