"""`show` and `compare`."""

import html.parser
import itertools
import json
import random
import re
import sys
from xml.etree import ElementTree

import pytest
import resources
import tokenizers
from corpus_files import jsonl
from hypothesis import given
from hypothesis import strategies as st
from support import custom, ours, random_ranks, random_texts, run_command, theirs

import fastbpe
from fastbpe._spec import byte_level
from fastbpe.cli import comparing, main
from fastbpe.viewing.labels import label

HOSTILE = "<script>alert(1)</script><img src=x>&amp; \x1b[2J\x1b]0;t\x07\x9b\r\u202e$x$\0"


def test_without_colour():
    assert run_command("show", "How many r's are in strawberry?", "-e", "o200k_base") == (
        "o200k_base: 8 tokens, 31 characters\n"
        "How   ␣many  ␣r   's   ␣are  ␣in  ␣strawberry  ?\n"
        "5299  1991   428  885  553   306  101830       30\n"
    )
    assert run_command("show", "") == "gpt2: 0 tokens, 0 characters\n"
    assert "\\u2423b" in run_command("show", "a b", env={"PYTHONIOENCODING": "ascii"})


def test_colours_alternate_and_rows_fit():
    view = fastbpe.show("one 中文 two three four five six seven", "gpt2", ours("o200k_base"))
    styles = re.findall(r"\x1b\[(38;[\d;]+)m", view.text(color=True).partition("o200k")[0])
    assert len(styles) > 8 and all(first != second for first, second in itertools.pairwise(styles))
    assert max(len(line) for line in view.text(width=20).splitlines() if ":" not in line) <= 20
    assert "\x1b" in run_command("show", "a", "--color", "always")


def test_parts_of_characters_and_what_cannot_be_seen():
    (shown,) = json.loads(run_command("show", "🦊\n\t\u200b", "-e", "cl100k_base", "--json"))
    assert shown["tokens"] == ["\\xf0\\x9f", "\\xa6", "\\x8a", "\\n", "\\t", "\\u200b"]
    assert label("\u0301\x85\xa0␣\\".encode()) == "◌\u0301\\u0085\\u00a0\\u2423\\\\"


@given(st.binary(min_size=1) | st.text(min_size=1).map(str.encode))
def test_a_label_says_exactly_which_bytes(token):
    def meant(match):
        if match[1]:
            return bytes.fromhex(match[1])
        named = {"\\n": "\n", "\\r": "\r", "\\t": "\t", "\\\\": "\\", "␣": " ", "◌": ""}
        return (chr(int(match[2][1:], 16)) if match[2] else named.get(match[0], match[0])).encode()

    text = label(token)
    assert text.isprintable() and " " not in text
    assert b"".join(map(meant, re.finditer(r"\\x(..)|\\(u.{4}|U.{8})|\\.|.", text))) == token


class Page(html.parser.HTMLParser):
    def __init__(self, source):
        super().__init__()
        self.tags, self.attributes, self.texts = set(), set(), []
        self.feed(source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.attributes.update(dict(attributes))

    def handle_data(self, data):
        self.texts.append(data)


def test_text_stays_text(tmp_path):
    encoding = ours("gpt2").with_special_tokens([HOSTILE], name=HOSTILE)
    view = fastbpe.show(f"{HOSTILE} {HOSTILE[1:]}", encoding, merges=True, allowed_special="all")
    assert re.sub(r"\x1b\[[\d;]+m|\n", "", view.text(color=True)).isprintable()
    assert str(view).replace("\n", "").isprintable()
    for source in (view.html(), view._repr_html_()):
        page = Page(source)
        assert not page.tags & {"script", "img", "link"} and not page.attributes & {"src", "href"}
        assert label(HOSTILE.encode()) in page.texts
    run_command("show", "naïve", "--html", tmp_path / "a.html")
    assert (
        (tmp_path / "a.html").read_text() == run_command("show", "naïve", "--html", "-") == fastbpe.show("naïve").html()
    )


def plain_steps(parts, rank_of):
    while ranked := [
        (rank, at) for at, pair in enumerate(itertools.pairwise(parts)) if (rank := rank_of(*pair)) is not None
    ]:
        rank, at = min(ranked)
        left, right = parts[at : at + 2]
        parts = [*parts[:at], left + right, *parts[at + 2 :]]
        yield rank, left, right, parts, at


def check_merges(encoding, text, rank_of):
    (split,) = fastbpe.show(text, encoding, merges=True)._splits
    for piece in split.pieces:
        steps = list(plain_steps([bytes([byte]) for byte in piece.text], rank_of))
        if piece.unreachable:
            assert not steps or len(steps[-1][3]) > 1
        else:
            assert [step[: 5 if piece.start else 3] for step in piece.steps] == [
                step[: 5 if piece.start else 3] for step in steps
            ]
    return split.pieces


def test_merges_are_those_of_the_plain_algorithm():
    ranks = theirs("o200k_base")._mergeable_ranks
    text = "strawberry " + "ab" * 80 + "".join(random_texts(100, 50))
    assert len(check_merges(ours("o200k_base"), text, lambda left, right: ranks.get(left + right))) > 100
    rng, unreachable = random.Random(0), 0
    for _ in range(200):
        ranks = random_ranks(rng, b"ab ", 25)
        text = "".join(rng.choices(list(map(bytes.decode, ranks)), k=20))
        pieces = check_merges(custom(ranks), text, lambda left, right, ranks=ranks: ranks.get(left + right))
        unreachable += sum(piece.unreachable for piece in pieces)
    assert unreachable


def test_merges_of_a_merge_list_have_the_files_ranks():
    path = resources.model_file("smollm2")
    listed = json.loads(tokenizers.Tokenizer.from_file(str(path)).to_str())["model"]["merges"]
    ranks = {tuple(pair): rank for rank, pair in enumerate(listed)}
    text = resources.real_text("english")[0] + " naïve 中文"
    assert check_merges(fastbpe.from_file(path), text, lambda *pair: ranks.get(tuple(map(byte_level.to_text, pair))))


def test_dropped_text_joins_no_pieces():
    path = resources.model_file("smollm2")
    (shown,) = json.loads(run_command("show", "the\x04re", "--merges", "--json", "-e", path))
    assert shown["encoding"] == str(path) and {step["piece"] for step in shown["merges"]} == {"the", "re"}


def test_merges_of_characters():
    printed = run_command("show", "été 🦊", "--merges", "-e", resources.model_file("mistral_v1"))
    assert re.search(r"rank  merge +␣ é t é\n(.*\n){2}.* ␣été\n", printed)
    assert "\\xf0" in printed


@pytest.fixture
def samples(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a.txt").write_text("Здравствуй,  мир!\n" * 100, "utf-16")
    (tmp_path / "$b\x1b^$.jsonl").write_bytes(jsonl(["Hello there,", "world."]))
    (tmp_path / "empty.txt").touch()


def test_compare(samples):
    flags = ["-e", "gpt2", "-e", "gpt-4o", "--price", "gpt-4o=2.5"]
    report = json.loads(run_command("compare", ".", *flags, "--json"))
    old, new = (len(theirs(name).encode("Здравствуй,  мир!\n" * 100)) for name in ("gpt2", "o200k_base"))
    used = {
        name: len(set(theirs(known).encode("Здравствуй,  мир!\n" * 100))) / theirs(known).n_vocab
        for name, known in [("gpt2", "gpt2"), ("gpt-4o", "o200k_base")]
    }
    results = [
        {"encoding": name, "vocabulary_used": used[name], "tokens": tokens, "bytes_per_token": 3100 / tokens,
         "tokens_per_word": tokens / 200, "ratio_to_best": tokens / new, "cost": cost}
        for name, tokens, cost in [("gpt2", old, None), ("gpt-4o", new, new * 2.5 / 1e6)]
    ]  # fmt: skip
    assert report["files"][1] == {"file": "./a.txt", "bytes": 3100, "words": 200, "results": results}
    assert (report["total"]["words"], report["total"]["results"][0]["tokens"]) == (203, old + 5)
    rows = [line.split() for line in run_command("compare", ".", *flags).splitlines()]
    assert rows[1][0] == "./$b\\x1b^$.jsonl" and rows[5] == ["./empty.txt", "gpt2", "0", "-", "-", "-", "0.0%", "-"]
    assert rows[4] == [
        "gpt-4o",
        str(new),
        f"{3100 / new:.2f}",
        f"{new / 200:.2f}",
        "1.00x",
        "0.0%",
        f"{new * 2.5e-6:.7f}",
    ]
    for price in ("2.5", "gpt2=x", "gpt2=nan", "gpt2=-1", "gpt-5=1"):
        assert "Cannot read --price" in run_command("compare", ".", "--price", price, status=1)


@given(st.text("a \n"))
def test_words_are_counted_across_parts(text):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(comparing, "_CHARACTERS_AT_ONCE", 3)
        assert comparing._measure("", [[text]], {}, {}).words == len(text.split())


def test_the_chart(samples, monkeypatch, capsys):
    run_command("compare", ".", "-e", "gpt2", "-e", "o200k_base", "--plot", "chart.svg")
    texts = {
        element.text.strip() for element in ElementTree.parse("chart.svg").iter("{http://www.w3.org/2000/svg}text")
    }
    assert {"./$b\\x1b^$.jsonl", "./a.txt", "gpt2", "o200k_base", "5"} <= texts
    assert "End the name with" in run_command("compare", "a.txt", "--plot", "chart.bmp", status=1)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["compare", "a.txt", "--plot", "chart.png"]) == 1
    assert "pip install matplotlib" in capsys.readouterr().err
