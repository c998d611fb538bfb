"""What is measured: each row's job, input and unit."""

from __future__ import annotations

import functools
import random
import string
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import corpora
import odd_text


class Row(NamedTuple):
    title: str
    job: str  # as sample.py knows it
    unit: str
    inputs: Callable[[str], list[Any]]  # for an encoding's name
    cores: int = 1
    peers: bool = True
    twice: bool = False  # the same process then makes a second pass, which is a row of its own


def figure(row: Row, inputs: list[Any]) -> Callable[[float], float]:
    """From seconds to the row's unit."""
    if row.unit in ("us", "ms"):
        scale = (1e6 if row.unit == "us" else 1e3) / len(inputs)
        return lambda seconds: seconds * scale
    amount = sum(len(item.encode() if row.unit == "MB/s" else item) for item in inputs) / 1e6
    return lambda seconds: amount / seconds


@functools.cache
def _documents(source: str | Path) -> list[str]:
    texts = corpora.read(corpora.build(source) if isinstance(source, str) else source)
    # Some peers cannot treat a special token as plain text.
    return [text for text in texts if "<|" not in text]


def _slices(source: str | Path, size: int, count: int) -> list[str]:
    data = "".join(_documents(source)).encode()[: size * count]
    return [data[at : at + size].decode(errors="ignore") for at in range(0, len(data), size)]


def _id_lists(source: str | Path, encoding: str) -> list[list[int]]:
    import tiktoken

    return tiktoken.get_encoding(encoding).encode_ordinary_batch(_slices(source, 8192, 1500))


def _unsplittable(alphabet: str, megabytes: int) -> list[str]:
    return ["".join(random.Random(0).choices(alphabet, k=megabytes * 10**6 // len(alphabet[0].encode())))]


def prompts(size: int, count: int) -> list[str]:
    return _slices("english", size, count)


_FOR_EVERY_MODEL = ("english", "code", "alphabets", "cjk", "corpus", "encode1024")
_LOADING = ("first_load", "later_load")


def is_measured(key: str, encoding: str) -> bool:
    if key in _LOADING:
        return encoding == "qwen3"
    return key in _FOR_EVERY_MODEL or encoding == "o200k_base"


def all_rows(own_corpus: Path | None) -> dict[str, Row]:
    titles = {"english": "English", "code": "code", "alphabets": "other alphabets", "cjk": "CJK"}
    main, name = (own_corpus, "your corpus") if own_corpus else ("english", "English")
    rows = {
        "corpus" if own_corpus else str(source): Row(
            f"batch, one core: {title}", "batch", "MB/s", lambda _, source=source: _documents(source)
        )
        for source, title in ({main: name} if own_corpus else titles).items()
    }
    first = next(iter(rows))
    rows[first] = rows[first]._replace(twice=True)
    rows["many"] = Row(f"batch, two cores: {name}", "batch", "MB/s", lambda _: _documents(main), cores=2)
    rows["one"] = Row("the same as one document", "batch", "MB/s", lambda _: ["".join(_documents(main))], cores=2)
    for label, size, count in (("64 B", 64, 100_000), ("1 KB", 1024, 10_000), ("32 KB", 32_768, 400)):
        rows[f"encode{size}"] = Row(
            f"`encode`, {label}", "encode", "us", lambda _, size=size, count=count: _slices(main, size, count)
        )
    rows["decode"] = Row("`decode` of a list", "decode", "M tokens/s", functools.partial(_id_lists, main))
    if own_corpus:
        return rows
    rows["start"] = Row("import, load, first encode", "start", "ms", lambda _: ["Hello, world."])
    rows["first_load"] = Row("load, first time", "first load", "ms", lambda _: ["Hello, world."])
    rows["later_load"] = Row("load, later times", "load", "ms", lambda _: ["Hello, world."])
    rows["minified"] = Row("minified JavaScript", "batch", "MB/s", lambda _: _documents("minified"), twice=True)
    for key, title, make in (
        ("base64", "base64", odd_text.attachment),
        ("fasta", "DNA in lines of 60", odd_text.fasta),
        ("dna", "DNA in one line", odd_text.dna),
        ("white_space", "mixed white space", odd_text.white_space),
    ):
        rows[key] = Row(title, "batch", "MB/s", lambda _, make=make: odd_text.documents(make), twice=True)
    han = "".join(map(chr, range(0x4E00, 0xA000)))
    alphabets = {"one letter": "a", "spaces": " ", "random letters": string.ascii_lowercase, "random Han": han}
    for megabytes in (1, 10):
        for title, alphabet in alphabets.items():
            inputs = functools.partial(lambda a, m, _: _unsplittable(a, m), alphabet, megabytes)
            key = f"{title.split()[-1].lower()}{megabytes}"
            rows[key] = Row(f"{megabytes} MB of {title}", "encode", "ms", inputs, peers=megabytes == 1)
    return rows
