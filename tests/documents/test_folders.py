"""A folder gives the documents that its owner meant, or an error that says how to choose."""

from pathlib import Path

import pyarrow as pa
import pyarrow.feather
import pyarrow.parquet as pq
import pytest
from corpus_files import jsonl
from support import run_command

from fastbpe.corpus import read_documents, tokenize

pytestmark = pytest.mark.usefixtures("here")


def folder(*names):
    """Writes files into `data`. Each holds one document, which is its own name."""
    for name in names:
        path = Path("data", name)
        path.parent.mkdir(parents=True, exist_ok=True)
        if path.suffix in (".parquet", ".arrow"):
            write = pq.write_table if path.suffix == ".parquet" else pyarrow.feather.write_feather
            write(pa.table({"text": [name]}), path)
        else:
            contents = {".jsonl": jsonl([name]).decode(), ".csv": f"id,text\n1,{name}", ".tsv": f"id\ttext\n1\t{name}"}
            path.write_text(contents.get(path.suffix, name))


@pytest.mark.parametrize("name", ["train.csv", "train.arrow", "train.parquet", "train.jsonl", "train.txt"])
def test_descriptions_are_left_out(name):
    folder(name, "README.txt", "LICENSE.txt", "readme.md", "LICENSE-MIT", "SHA256SUMS", "dataset_info.json", "a.md5")
    Path("data/finished").touch()
    assert list(read_documents("data")) == [name]
    assert name.endswith(".txt") or list(read_documents("data/*")) == [name]


def test_data_whose_name_resembles_a_description():
    folder("a/license_plates.txt", "a/notice.txt", "b/LICENSE.csv", "b/readme.tsv")
    assert len(list(read_documents(["data/a", "data/b"]))) == 4


def test_descriptions_are_read_on_request():
    folder("README.md", "a/README.md", "b.md")
    assert len(list(read_documents("data/**/*.md"))) == len(list(read_documents("data", input_format="text"))) == 3
    assert list(read_documents("data/README.md")) == ["README.md"]
    with pytest.raises(ValueError, match=r'no files to read.*`input_format="text"`'):
        read_documents("data/a")


@pytest.mark.parametrize(
    ("names", "message"),
    [
        (["a.jsonl", "b.parquet"], "more than one kind of data: JSON.*and Parquet"),
        (["a.jsonl", "index.csv"], "more than one kind"),
        (["a.arrow", "notes.txt"], "more than one kind"),
        (["a.md", "b.md", "c.py", "requirements.txt"], "a.md', and of 2 more, cannot be told"),
        (["a.jsonl", "b.jsonl.lz4"], "lz4' cannot be told"),
    ],
)
def test_a_folder_that_is_ambiguous(names, message):
    folder(*names)
    with pytest.raises(ValueError, match=message):
        read_documents("data")
    advice = run_command("tokenize", "data", "-o", "out", status=1)
    assert "--exclude" in advice and "glob" in advice
    assert list(read_documents("data", exclude=names[:-1] if "lz4" not in message else "*.lz4"))


def test_kinds_may_differ_on_purpose():
    folder("a.jsonl", "b.parquet", "c.txt")
    assert len(list(read_documents(["data/*.jsonl", "data/b.parquet", "data/c.txt"]))) == 3
    assert len(run_command("count", "data").splitlines()) == 4


def test_a_readme_that_the_shell_has_named():
    folder("a.jsonl", "README.md", "LICENSE.txt")
    for name in ("data/README.md", "data/LICENSE.txt"):
        with pytest.raises(ValueError, match="beside files of records"):
            read_documents(["data/a.jsonl", name])


def test_what_spark_leaves_behind():
    folder("part-0.parquet", "_temporary/0/part-0.parquet", "_SUCCESS", "_committed_12", ".part-0.parquet.crc")
    for inputs in ("data", "data/*", "data/**/*.parquet", list(Path("data").glob("[!.]*"))):
        assert list(read_documents(inputs)) == ["part-0.parquet"]
    assert list(read_documents("data/_temporary")) == ["_temporary/0/part-0.parquet"]


def test_a_finished_job_names_the_option_that_restores_it():
    folder("a/README.txt", "a/b.txt", "c.csv")
    for number, name in enumerate(["data/a", "data/c.csv"]):
        tokenize(name, str(number), input_format="text")
        assert "--input-format text" in run_command("tokenize", name, "-o", str(number), status=1)
