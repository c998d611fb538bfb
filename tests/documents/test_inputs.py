"""Tables, streams and iterables as inputs, and leaving things out."""

import csv
import gzip
import io
import json
import os
import random
import subprocess
import threading

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from corpus_files import TEXTS, documents, expected, jsonl, read_back, snapshot
from support import COMMAND, ours, run_command, run_python

from fastbpe._documents import streams
from fastbpe.corpus import read_documents, tokenize, tokenize_texts, verify

CELLS = [text for text in TEXTS if "\0" not in text] + ["a;b|c", "text", "x" * 200_000]


pytestmark = pytest.mark.usefixtures("here")


def table(header=("id", "text", "lang"), texts=CELLS, **dialect):
    file = io.StringIO()
    csv.writer(file, **dialect).writerows([header, *((n, text, "en") for n, text in enumerate(texts))])
    return file.getvalue()


def read(name, data, **options):
    with open(name, "wb") as file:
        file.write(data.encode() if isinstance(data, str) else data)
    return list(read_documents(name, **options))


SAVED = {
    "clean.csv": table(),
    "tabs.tsv": table(delimiter="\t"),
    "tabs.csv": table(delimiter="\t"),
    "semicolons.CSV": table(delimiter=";"),
    "pipes.csv": table(delimiter="|", quoting=csv.QUOTE_ALL),
    "declared.csv": "sep=:\r\n" + table(delimiter=":"),
    "mark.csv": "\ufeff" + table(),
    "utf16.tsv": table(delimiter="\t").encode("utf-16"),
    "case.csv": table(("ID", " Text ", "Lang")),
    "title.csv": "Exported text\r\nMade on,Monday,\r\n,,\r\n\r\n" + table(),
    "long title.csv": '"Notes:\r\nid,text,lang\r\n",,\r\n5" disks\r\n' + table(),
    "prose title.csv": "Notes, made by hand, in May\r\n" + table(),
    "dated title.csv": "Exported,2024-05-01,12:00\r\n\r\n" + table(),
    "quoted header.tsv": table(delimiter="\t", quoting=csv.QUOTE_NONNUMERIC),
    "gaps.csv": table().replace("en\r\n", "en\r\n\r\n,,\r\n"),
    "padded.csv": table().replace("en\r\n", "en,,\r\n").replace("lang", "lang,,,"),
    "mac.csv": table().replace("en\r\n", "en\r").replace("lang\r\n", "lang\r"),
    "spaced.csv": table(delimiter="|", quoting=csv.QUOTE_ALL).replace('"|"', '", "'),
    "unended.csv": table().rstrip(),
    "joined.csv": table(texts=CELLS[:3]) + table(texts=CELLS[3:]),
    "packed.csv.gz": gzip.compress(table().encode()),
}


@pytest.mark.parametrize("name", SAVED)
@pytest.mark.parametrize("chunk", [7, 1 << 19])
def test_tables_as_people_save_them(name, chunk, monkeypatch):
    monkeypatch.setattr(streams, "BLOCK_BYTES", chunk)
    assert read(name, SAVED[name]) == CELLS


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        ("id,body\n1,a\n", {}, "line 1: there is no field 'text'. The fields are 'id', 'body'"),
        ("id,kind,body\n1,text,a\n2,image,b\n", {}, "there is no field 'text'"),
        ("id,kind\n1,text\n2,image\n", {}, "there is no field 'text'"),
        (",kind,body\n0,text,a\n1,image,b\n", {}, "If line 2 is the header"),
        ("word\ncat\nText\nfish\n", {}, "If line 3 is the header"),
        ('id,body\n1,"Dear all,\nmail, text, or call\nbye, for, now"\n', {}, "there is no field 'text'"),
        ("id:text\n1:a\n", {}, "give `delimiter`"),
        ("id,text\n1,a\n", {"delimiter": ";"}, "give `delimiter`"),
        ("kind,body,\nimage,a cat,\ntext,hello,\nimage,bye,\n", {}, "there is no field 'text'"),
        ("kind,body\n\nimage,a cat\n\ntext,hello\n", {}, "there is no field 'text'"),
        ("id;body\n1;mail, text, or call\n", {}, "there is no field 'text'"),
        ("word\nText\nfish\n", {}, "If line 2 is the header"),
        ("1,hello\n2,world\n", {"field": "1"}, "there is no field '1'.*needs a header"),
        ("hello,0\nworld,1\nbye,0\n", {"field": "1"}, "there is no field '1'"),
        ('id\ttext\n1\t"Run"\n', {}, "line 2: the quotes around the text may be a part of it"),
        ('id|text\n1|"Run," he said\n', {}, 'not balanced.*`quoting="none"`'),
        ("text,text\na,b\n", {}, "2 columns are named 'text'"),
        ('id,text\n1,"a\nb"\n2,c, d\n', {}, "line 4: the row has 3 cells"),
        ("id,text,lang\n1,a\n", {}, "line 2: the row has 2 cells"),
        ('id,text\n1,a\n2,"b\n3,c\n', {}, "line 3: the quotes are not balanced from here to line 4"),
        ('id,text\n1,"a" b\n', {}, "line 2: the quotes are not balanced"),
        (b"id,text\n1,a\n2,caf\xe9\n", {}, "line 3: not valid UTF-8"),
        ('id,text\n1,"' + "a\n" * 10**7, {"max_record_bytes": 1000}, "line 2: the record is over the limit"),
        ("id,text\n1,a\n", {"delimiter": "ab"}, "one ASCII character"),
        ("id,text\n1,a\n", {"delimiter": ",", "input_format": "jsonl"}, "`delimiter` has no effect"),
    ],
    ids=lambda value: value[:30] if isinstance(value, str) else "",
)
def test_bad_tables(data, options, message):
    with pytest.raises(ValueError, match=message):
        read("a.csv", data, **options)


def test_a_table_is_tokenized_and_a_bad_row_skipped(here):
    texts = documents(300)
    (here / "a.data").write_bytes(table(texts=texts, delimiter="\t").encode() + b"one cell\n")
    flags = ["--input-format", "csv", "--delimiter", r"\t", "--shard-size", "9k", "--on-error", "skip", "-q"]
    assert "Skipped 1," in run_command("tokenize", "a.data", "-o", "out", *flags)
    assert read_back(here / "out") == expected(texts)


def test_a_table_without_quoting(here):
    data = 'id\ttext\n1\t"Run\n2\tplain\n3\taway"\n'
    assert read("a.tsv", data, quoting="none") == ['"Run', "plain", 'away"']
    assert read("a.tsv", data, quoting="excel") == ["Run\n2\tplain\n3\taway"]
    assert "give --quoting none" in run_command("count", "a.tsv", status=1)
    assert read("a.tsv", 'id\ttext\n1\t"Run, now"\n2\t5" disks\n') == ["Run, now", '5" disks']  # as Excel writes


def test_the_header_that_pandas_gives_unnamed_columns():
    assert read("a.csv", ",0,1\n0,x,a\n1,y,b\n", field="1") == ["a", "b"]


def test_a_table_in_another_text_encoding(here):
    (here / "a.csv").write_bytes("Größe,Text\n1,café €\n".encode("cp1252"))
    assert "--text-encoding cp1252" in run_command("count", "a.csv", status=1)
    run_command("tokenize", "a.csv", "--text-encoding", "cp1252", "-o", "out", "-q")
    assert read_back(here / "out") == expected(["café €"])
    for codec in ("shift_jis", "utf-16-le"):
        assert read("a.csv", "text\n表示\n".encode(codec), text_encoding=codec) == ["表示"]
    assert read("a.txt", "é".encode("utf-8-sig"), text_encoding="cp1252") == ["é"]
    with pytest.raises(ValueError, match="line 3: not valid CP1252"):
        read("a.csv", b"text\na\n\x81\n", text_encoding="cp1252")
    for codec in ("zlib", "absent"):
        with pytest.raises(ValueError, match="must be a codec"):
            read("a.csv", "", text_encoding=codec)


def test_nulls_count_as_empty(here):
    column = pa.table({"text": ["a", None, "", "b"]})
    pq.write_table(column, "a.parquet")
    pyarrow.feather.write_feather(column, "a.arrow")
    (here / "a.jsonl").write_bytes(jsonl(column["text"].to_pylist()))
    for name in ("a.parquet", "a.arrow", "a.jsonl"):
        assert list(read_documents(name, skip_empty=True)) == ["a", "b"]
        assert "use --skip-empty" in run_command("count", name, status=1)
    assert tokenize_texts(["a", None], "out", skip_empty=True).documents == 1


def test_skipping_bad_records_without_an_output_folder(here):
    (here / "a.jsonl").write_bytes(jsonl(["hello"]) + b"{bad\n" * 2 + jsonl(["world"]))
    with pytest.warns(UserWarning, match=r"Skipped 2 of the records.*a\.jsonl, line 2"):
        assert list(read_documents("a.jsonl", on_error="skip")) == ["hello", "world"]
    done = subprocess.run([COMMAND, "count", "a.jsonl", "--on-error", "skip"], capture_output=True, text=True)
    assert done.stdout == "2 a.jsonl\n" and done.stderr.startswith("fastbpe: Skipped 2 ")


def test_a_folder_that_datasets_saved(here):
    run_python(
        f"""
        import datasets

        rows = datasets.Dataset.from_list([{{"n": 1, "doc": {{"body": text}}}} for text in {TEXTS!r}])
        datasets.DatasetDict(train=rows).save_to_disk("saved", num_shards={{"train": 2}})
        datasets.load_from_disk("saved").map(lambda row: {{"n": 2}})
        """,
        "-W",
        "ignore",
        HF_HUB_OFFLINE="1",
    )
    assert list(here.glob("saved/train/cache-*.arrow"))
    assert list(read_documents("saved", field="doc.body")) == TEXTS


@pytest.mark.parametrize("write", [pq.write_table, pyarrow.feather.write_feather], ids=["parquet", "arrow"])
def test_nested_columns(write, request):
    name, inner = f"a.{request.node.callspec.id}", [{"body": "a", "n": 1}, {"body": "b", "n": 2}, None]
    write(pa.table({"doc": inner}), name)
    found = read_documents(name, field="doc.body")
    with pytest.raises(ValueError, match="row 3: the text is null"):
        list(found)
    with pytest.raises(ValueError, match=r"The fields are 'doc\.body', 'doc\.n'"):
        list(read_documents(name, field="doc.text"))
    write(pa.table({"doc": inner, "doc.body": list("xyz")}), name)
    assert list(read_documents(name, field="doc.body")) == list("xyz")


def test_damaged_arrow_data():
    sink, rng = io.BytesIO(), random.Random(0)
    with pa.ipc.new_stream(sink, pa.schema({"text": pa.string()})) as stream:
        stream.write_table(pa.table({"text": TEXTS}), 5)
    whole = sink.getvalue()
    assert read("a.arrow", whole) == TEXTS
    assert read("a.arrow", whole * 2) == TEXTS * 2
    with pytest.raises(ValueError, match="damaged"):
        read("a.arrow", whole + b"more")
    assert (
        run_command("count", "--input-format", "arrow", stdin=whole) == f"{sum(map(len, expected(TEXTS, after=[])))}\n"
    )
    with pytest.raises(ValueError, match="row 2: not valid UTF-8"):
        read("a.arrow", whole.replace(b"two", b"tw\xff"))
    between_batches = [size for size in range(1, len(whole)) if whole[size : size + 4] == b"\xff" * 4]
    for size in [*between_batches, *rng.sample(range(len(whole)), 100)]:
        with pytest.raises(ValueError, match="truncated"):
            read("a.arrow", whole[:size])


def test_exclude(here):
    names = ["test/a/1.txt", "test/a/val/2.txt", "test/b/3.txt", "test/b/test-4.txt"]
    for name in names:
        (here / name).parent.mkdir(parents=True, exist_ok=True)
        (here / name).write_text(name[-5])
    for inputs in ("test", here / "test", "test/**/*.txt", "./test/"):
        for exclude, kept in [
            ("test*", "123"), ("val", "134"), ("val/", "134"), ("*/val/*", "134"), ("b/3.txt", "124"),
            ("test/b", "12"), (here / "test/a", "34"), (["1.*", "3.*"], "24"), ("test/a/**/*.txt", "34"),
        ]:  # fmt: skip
            assert "".join(read_documents(inputs, exclude=exclude)) == kept, (inputs, exclude)
    assert len(list(read_documents(names, exclude=["1.txt", ".git"]))) == 3
    assert "2 documents" in run_command("tokenize", "test", "-o", "out", "-q", "--exclude", "val", "--exclude", "3*")


def test_skip_empty(here):
    (here / "a.jsonl").write_bytes(jsonl(["", "a", " "]) + b"\xef\xbb\xbf" + jsonl([""]))
    assert "2 documents" in run_command("tokenize", "a.jsonl", "-o", "out", "-q", "--skip-empty")
    assert read_back(here / "out") == expected(["a", " "])
    with pytest.raises(ValueError, match="skip_empty was True"):
        tokenize("a.jsonl", "out")
    assert tokenize_texts(["", "a"], "texts", skip_empty=True).documents == 1


def shards(folder):
    return {name: digest for name, digest in snapshot(folder).items() if name != "manifest.json"}


def test_standard_input_and_a_named_pipe(here):
    data = gzip.compress(jsonl(texts := documents(300)))
    command = ["tokenize", "-", "--shard-size", "20k", "-q", "-o"]
    assert "Give --input-format" in run_command(*command, "out", status=1)
    command[2:2] = ["--input-format", "jsonl"]
    assert "standard input, line " in run_command(*command, "out", stdin=data[:-900], status=1)
    assert "300 documents" in run_command(*command, "out", stdin=data)
    assert read_back(here / "out") == expected(texts) and verify("out")["inputs"][0]["path"] == "-"
    assert "already has a finished corpus" in run_command(*command, "out", stdin=data, status=1)
    assert "cannot be shared" in run_command(*command, "ranks", "--rank", "0", "--world-size", "2", status=1)
    os.mkfifo("pipe.jsonl")
    threading.Thread(target=(here / "pipe.jsonl").write_bytes, args=[data], daemon=True).start()
    tokenize("pipe.jsonl", "piped", shard_size=20_000)
    assert shards(here / "piped") == shards(here / "out")


def test_an_iterable_resumes_only_with_the_same_texts(here):
    texts, caller = documents(3000), threading.get_ident()

    def failing():
        yield from texts[:2900]
        assert threading.get_ident() == caller
        yield from texts[:2900]
        raise ConnectionError("mine")

    texts = texts[:2900] * 2 + ["a lone \udc80"]
    options = {"shard_size": 100_000, "num_threads": 1}
    with pytest.raises(ConnectionError, match="mine"):
        tokenize_texts(failing(), "out", **options)
    before = snapshot(here / "out")
    for other in (["changed", *texts[1:]], texts[:5], []):
        with pytest.raises(ValueError, match="read other texts"):
            tokenize_texts(other, "out", **options)
        assert snapshot(here / "out") == before
    assert tokenize_texts(iter(texts), "out", **options).finished
    tokenize_texts(texts, "whole", shard_size=100_000)
    assert snapshot(here / "out") == snapshot(here / "whole") and read_back(here / "out") == expected(texts)


def test_what_an_iterable_may_hold(here):
    assert tokenize_texts(pa.array(["a", None, "b"]), "arrow", on_error="skip").documents == 2
    assert json.loads((here / "arrow" / "skipped.jsonl").read_text())["line"] == 2
    with pytest.raises(ValueError, match="text 2: not valid UTF-8"):
        tokenize_texts([b"a", b"\n\xff"], "out")
    for texts, options in [("one text", {}), ({"text": ["a"]}, {}), ([{"text": "a"}], {}), (["a"], {"field": "a"})]:
        with pytest.raises(TypeError):
            tokenize_texts(texts, "out", **options)


def test_arrow_lists_with_32_bit_offsets():
    batch = ours("gpt2").encode_batch_to_numpy(TEXTS)
    lists = batch[2:].to_arrow(large=False)
    assert lists.type == pa.list_(pa.uint32()) and lists.to_pylist() == batch.tolist()[2:]
