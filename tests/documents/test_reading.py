"""Documents come out of files as they went in, however the files were saved."""

import bz2
import codecs
import gzip
import itertools
import json
import lzma
import os
import random
import sys
import tracemalloc

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from corpus_files import TEXTS, documents, jsonl, zstd
from hypothesis import given
from hypothesis import strategies as st
from support import run_command

from fastbpe._documents import json_arrays, records, streams
from fastbpe._documents.documents import parse_block
from fastbpe._documents.options import ReadOptions
from fastbpe._documents.sources import find_sources
from fastbpe.corpus import read_documents


def named_member(data):
    member = gzip.compress(data)
    return member[:3] + b"\x08" + member[4:10] + b"name" * 200 + b"\0" + member[10:]


JSON_VALUES = st.recursive(
    st.text('[]{},"\\\n'), lambda inner: st.lists(inner) | st.dictionaries(st.text(), inner), max_leaves=6
)
CLEAN = jsonl(TEXTS, ensure_ascii=False)
SKIPPABLE_FRAME = b"\x50\x2a\x4d\x18\x03\0\0\0abc"
SAVED = {
    "clean.jsonl": CLEAN,
    "escaped.jsonl": jsonl(TEXTS),
    "mark.jsonl": codecs.BOM_UTF8 + CLEAN,
    "joined.jsonl": b"".join(codecs.BOM_UTF8 + line + b"\n" for line in [*CLEAN.split(b"\n"), b""]),
    "utf16le.jsonl": codecs.BOM_UTF16_LE + CLEAN.decode().encode("utf-16-le"),
    "utf16be.jsonl.gz": gzip.compress(codecs.BOM_UTF16_BE + CLEAN.decode().encode("utf-16-be")),
    "utf32.jsonl": CLEAN.decode().encode("utf-32"),
    "crlf.jsonl": CLEAN.replace(b"\n", b"\r\n"),
    "blank.jsonl": b"\n" + CLEAN.replace(b"\n", b"\n\r\n \t\n"),
    "unended.jsonl": CLEAN[:-1],
    "UPPER.JSONL.GZ": gzip.compress(CLEAN),
    "c4.json.gz": gzip.compress(CLEAN),
    "members.ndjson.gz": b"".join(map(gzip.compress, [b"", CLEAN[:1], CLEAN[1:50], CLEAN[50:]])) + bytes(20),
    "named.jsonl.gz": b"".join(named_member(line + b"\n") for line in CLEAN.split(b"\n")),
    "frames.jsonl.zst": SKIPPABLE_FRAME + zstd.compress(CLEAN[:50]) + SKIPPABLE_FRAME + zstd.compress(CLEAN[50:]),
    "streams.jsonl.xz": lzma.compress(CLEAN[:50]) + bytes(8) + lzma.compress(CLEAN[50:]),
    "streams.jsonl.bz2": bz2.compress(CLEAN[:50], 1) + bz2.compress(b"") + bz2.compress(CLEAN[50:]),
    "unpacked.jsonl.gz": CLEAN,
    "packed.jsonl": zstd.compress(CLEAN),
    "array.json": json.dumps([{"text": text, "tags": [{"a": "]},"}]} for text in TEXTS]).encode(),
    "indented.json": json.dumps([{"text": text} for text in TEXTS], indent=2, ensure_ascii=False).encode("utf-8-sig"),
    "array.jsonl": b" " * 70 + json.dumps([{"text": text} for text in TEXTS], indent=0).encode() + b"\r\n",
    "array.json.gz": gzip.compress(json.dumps([{"text": text} for text in TEXTS]).encode("utf-16")),
    "python.jsonl": CLEAN.replace(b'{"id"', b'{"score": NaN, "big": ' + b"9" * 5000 + b', "id"'),
}


@pytest.fixture
def read(tmp_path):
    def read(name, data, **options):
        (tmp_path / name).write_bytes(data)
        return list(read_documents(tmp_path / name, **options))

    return read


@pytest.fixture(params=[1, 7, 1 << 19], ids="chunks of {}".format)
def any_chunks(request, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", request.param)


@pytest.mark.parametrize("name", SAVED)
def test_jsonl_as_people_save_it(read, any_chunks, name):
    assert read(name, SAVED[name]) == TEXTS


def test_gzip_without_isal(read, monkeypatch):
    monkeypatch.setitem(sys.modules, "isal", None)
    assert read("a.jsonl.gz", SAVED["members.ndjson.gz"]) == TEXTS
    with pytest.raises(ValueError, match="damaged"):
        read("a.jsonl.gz", gzip.compress(CLEAN)[:12] + b"\xff" * 50)


def test_a_long_zstd_window(read):
    packer = zstd.ZstdCompressor(options={zstd.CompressionParameter.window_log: 28})
    assert read("a.jsonl.zst", packer.compress(CLEAN) + packer.flush()) == TEXTS


def test_escaped_surrogates(read):
    assert read("a.jsonl", rb'{"text": "\ud83e\udd8a"}' + b"\n" + rb'{"text": "a\udc80"}') == ["🦊", "a\udc80"]


def test_a_file_is_one_document_and_is_not_altered(read, any_chunks):
    text = "\n one\r\n\r\ntwo \ufeff🦊\n"
    for codec in ("utf-8", "utf-8-sig", "utf-16"):
        assert read("a.txt", text.encode(codec)) == read("a.md.gz", gzip.compress(text.encode(codec))) == [text]
    assert read("a.txt", b"") == []


@pytest.mark.parametrize("data", [b" a \nb\rc\n\xc2\x85d\n", b"\n a \r\n\r\n \nb\rc\r\n\xc2\x85d"])
def test_a_document_on_each_line(read, any_chunks, data):
    assert read("a.txt", b"first\n" + data, split="line", input_format="text")[1:] == [" a ", "b\rc", "\x85d"]


@pytest.mark.parametrize(
    ("separator", "text", "wanted"),
    [
        ("<|x|>", "a\n<|x|> b<|x|><|x|>c<|x|>\n", ["a\n", " b", "c"]),
        ("\n\n", "a\nb\n\n c", ["a\nb", " c"]),
        ("\n\n", "\na\r\nb\r\n\r\n\r\n c\r\n", ["a\r\nb", " c"]),
        ("\n---\n", "---\na\n\n---\r\n---\nb --- c\n---", ["a", "b --- c"]),
        ("END\n", "a END\r\n\nb END", ["a ", "b "]),
        (".*", "a.*b", ["a", "b"]),
        ("\0", "first\0second", ["first", "second"]),
    ],
)
def test_separators(read, any_chunks, separator, text, wanted):
    assert read("a.txt", text.encode(), separator=separator) == wanted


@given(st.text("ab \n", max_size=60), st.sampled_from(["a", "aa", "ab", "aba"]), st.integers(1, 9), st.integers(1, 12))
def test_records_and_limits_do_not_depend_on_chunks(text, separator, size, limit):
    data, too_long = text.encode(), records.Unreadable()
    chunks = [data[at : at + size] for at in range(0, len(data), size)]
    found = records._separated(iter(chunks), limit, too_long, records._Separator(separator))
    parts = data.split(separator.encode())
    lines = itertools.accumulate((part.count(b"\n") for part in parts), initial=1)
    wanted = [(too_long if len(part) > limit else part, line) for part, line in zip(parts, lines, strict=False)]
    assert [pair for group in found for pair in zip(*group, strict=True)] == wanted

    def limited(lines):
        return [too_long if line is too_long or len(line) > limit else line for line in lines]

    by_line = [line for group, _ in records._lines(iter(chunks), limit, too_long) for line in group]
    assert limited(by_line) == limited(data.splitlines(keepends=True))


@pytest.mark.parametrize("name", [*SAVED, "groups.parquet"])
def test_spans_take_every_record_once(tmp_path, name):
    if name in SAVED:
        (tmp_path / name).write_bytes(SAVED[name])
    else:
        pq.write_table(pa.table({"text": TEXTS}), tmp_path / name, row_group_size=2)
    (source,), rng = find_sources(tmp_path / name, ReadOptions()), random.Random(0)
    for cuts in [range(1, source.size), *(sorted(rng.sample(range(1, source.size), 4)) for _ in range(20))]:
        spans = itertools.pairwise([0, *cuts[:700], source.size])
        blocks = [block for span in spans for block in records.read_blocks(source, ReadOptions(), span)]
        parsed = [parse_block(block, source.kind, ReadOptions()) for block in blocks]
        assert [text for one in parsed for text in one.decoded()] == TEXTS
        assert not any(one.problems for one in parsed)


@pytest.mark.parametrize("kind", [pa.string(), pa.large_string(), pa.binary(), pa.string_view(), "dictionary"], ids=str)
def test_parquet(tmp_path, kind):
    texts = TEXTS + documents(700)
    column = pa.array(texts).dictionary_encode() if kind == "dictionary" else pa.array(texts).cast(kind)
    table = pa.table({"meta": [{"a": 1, "body": "no"}] * len(texts), "body": column})
    pq.write_table(table, tmp_path / "A.PARQUET", row_group_size=300, compression="zstd")
    assert list(read_documents(tmp_path, field="body")) == texts


def test_bad_parquet(read, tmp_path):
    def stored(**columns):
        pq.write_table(pa.table(columns), tmp_path / "x", write_page_checksum=True, compression="none")
        return (tmp_path / "x").read_bytes()

    for data, message in [
        (stored(id=[1], body=["a"]), "row 1: there is no field 'text'. The fields are 'id', 'body'"),
        (stored(text=[1]), "holds int64, not text"),
        (stored(text=["a", None]), "row 2: the text is null"),
        (stored(text=[b"a", b"\n\xff"]), "row 2: not valid UTF-8"),
        (stored(text=["a"])[:-9], "not a complete Parquet file"),
        (stored(text=["needle"]).replace(b"needle", b"noodle", 1), "rows from here to 1 are damaged"),
    ]:
        with pytest.raises(ValueError, match=message):
            read("a.parquet", data)


@pytest.mark.parametrize(
    ("name", "data", "message"),
    [
        ("a.jsonl", b'{"text": "a"}\n\n{"text": "b', r"a\.jsonl, line 3: not valid JSON \(Unterminated string"),
        (
            "a.jsonl",
            b'{"body": "a", "\\u001b": 1}',
            r"line 1: there is no field 'text'. The fields are 'body', '\\x1b'",
        ),
        ("a.jsonl", b'{"text": null}', "the field 'text' is null, not a string"),
        ("a.jsonl", b'{"text": ["a"]}', "is an array, not a string"),
        ("a.jsonl", b'{"text": "a"}{"text": "b"}', "Extra data"),
        ("a.jsonl", b'{"text": "a"}\n{"text": "caf\xe9"}', "line 2: not valid UTF-8"),
        ("a.jsonl", b'{"a":' + b"[" * 10**6, "nested too deeply"),
        ("a.jsonl", CLEAN.replace(b"\n", b"\r"), "bare carriage return"),
        ("a.jsonl", b'{"text": "a"}\n[{"text": "a"}]', "line 2: the record is an array"),
        ("a.json", b'[{"text": "a"},\n\n "b"]', "item 2: the record is a string"),
        ("a.json", b'[{"text": "a"}, {"text": "b"}', "item 2: the array is truncated"),
        ("a.json", b'[{"text": "a"}]\n[{"text": "b"}]', "other text follows the array"),
        ("a.json", b'{"data": [\n{"text": "a"}\n]}', "line 1: this object goes on over several lines"),
        ("a.json", b'{\n "text": "a"\n}', "one whole object on each line"),
        ("a.gz", b"".join(map(gzip.compress, CLEAN.splitlines(keepends=True))), "looks like JSONL"),
        ("a.jsonl.xz", lzma.compress(CLEAN) + b"rubbish, and more", "line 10: the compressed file is damaged"),
        ("a.jsonl.bz2", bz2.compress(CLEAN) + b"rubbish", "line 10: the compressed file is damaged"),
        ("a.jsonl", CLEAN.decode().encode("utf-16-le")[:60], "without a byte-order mark"),
        ("a.data", CLEAN, "looks like JSONL"),
        ("a.txt", b"a\nb\ncaf\xe9", "line 3: not valid UTF-8"),
        ("a.txt", "hello".encode("utf-16-le"), "without a byte-order mark"),
        ("a.txt", "hello".encode("utf-16")[:-1], "not valid UTF-16-LE"),
        ("a.txt", "a\nb\ud800c".encode("utf-16", "surrogatepass"), "line 2: not valid UTF-8"),
        ("a.jsonl.gz", gzip.compress(CLEAN) + b"rubbish", "line 10: the compressed file is damaged"),
        ("a.jsonl.gz", gzip.compress(CLEAN)[:-8] + bytes(8), "the compressed file is damaged"),
        ("a.jsonl.zst", zstd.compress(CLEAN) + b"rubbish", "line 10: the compressed file is damaged"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_bad_records(read, name, data, message):
    with pytest.raises(ValueError, match=message):
        read(name, data)


@pytest.mark.parametrize(
    ("ending", "compress"),
    [("gz", gzip.compress), ("zst", zstd.compress), ("xz", lzma.compress), ("bz2", bz2.compress)],
)
@pytest.mark.parametrize(("kind", "options"), [("jsonl", {}), ("txt", {}), ("txt", {"separator": "x"})])
def test_an_archive_cut_anywhere_is_noticed(read, ending, compress, kind, options):
    first = compress(CLEAN if kind == "jsonl" else b"some text\n" * 20)
    for size in set(range(2 * len(first))) - {len(first)}:
        with pytest.raises(ValueError, match=r"line \d+: the compressed file is (truncated|damaged)"):
            read(f"a.{kind}.{ending}", (first * 2)[:size], **options)


@pytest.mark.parametrize("options", [{}, {"split": "line"}, {"separator": "\n\n"}, {"input_format": "jsonl"}])
def test_a_huge_record_is_refused_before_it_is_read(tmp_path, options):
    (tmp_path / "a.txt.zst").write_bytes(zstd.compress(b"a" * 10**7) * 1000)
    tracemalloc.start()
    with pytest.raises(ValueError, match="line 1: the record is over the limit of 1,000,000 bytes"):
        list(read_documents(tmp_path, max_record_bytes=10**6, **options))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10**7


def test_files_folders_and_globs(tmp_path):
    names = ["a/Z.txt", "a/b/1.txt", "a/b.txt", "a/é[1].txt", "c.md", "a/README.md", "a/.hidden.txt", "a/.git/x.txt"]
    for name in reversed(names):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(name, "utf-8")
    assert list(read_documents(tmp_path / "a/**/*.txt")) == names[:4]
    os.symlink(tmp_path / "a", tmp_path / "a/b/loop")
    assert list(read_documents([tmp_path / "c.md", tmp_path / "a/b.txt", tmp_path / "a"])) == [
        names[i] for i in (4, 2, 0, 1, 3)
    ]
    assert list(read_documents(tmp_path / names[3])) == [names[3]]
    assert len(list(read_documents(tmp_path, input_format="text"))) == 6
    with pytest.raises(ValueError, match="No file matches"):
        read_documents(tmp_path / "*.jsonl")
    os.symlink("gone", tmp_path / "a/broken.txt")
    with pytest.raises(FileNotFoundError):
        read_documents(tmp_path / "a")


def test_a_linked_file_is_read_once(tmp_path):
    (tmp_path / "v1").mkdir()
    (tmp_path / "v1" / "a.jsonl").write_bytes(CLEAN)
    (tmp_path / "latest").symlink_to("v1")
    assert list(read_documents(tmp_path)) == TEXTS


@given(st.lists(st.fixed_dictionaries({"text": st.text(), "other": JSON_VALUES})), st.sampled_from([None, 0, 2]))
def test_an_array_gives_the_lines_of_its_items(items, indent):
    data = json.dumps(items, indent=indent, ensure_ascii=False).encode()
    chunks, _ = json_arrays.json_lines((data[at : at + 7] for at in range(0, len(data), 7)), "a.json")
    assert [json.loads(line) for line in b"".join(chunks).split(b"\n") if line.strip()] == items


def test_the_line_of_a_fault_after_blank_lines(read):
    with pytest.raises(ValueError, match="line 6: not valid UTF-8"):
        read("a.txt", b"one\n\n\n\n\ntwo \xff\n", separator="\n\n")


def test_count_shares_the_readers(tmp_path):
    data = gzip.compress(jsonl(["hello world", "hello"]).replace(b"text", b"body"))
    (tmp_path / "a.jsonl.gz").write_bytes(data)
    assert json.loads(run_command("count", tmp_path, "--field", "body", "--json"))["total"] == 3
    assert run_command("count", "--input-format", "jsonl", "--field", "body", stdin=data) == "3\n"
    assert run_command("count", "--separator", r"\n\n", stdin=b"hello\n\nhello\n") == "2\n"
