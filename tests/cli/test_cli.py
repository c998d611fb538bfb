import json
import os
import pty
import subprocess

import pytest
from support import COMMAND, NAMES, theirs
from support import run_command as run

from fastbpe import _core


def test_encode():
    assert run("encode", "hello world") == run("encode", stdin=b"hello world") == "31373 995\n"
    assert run("encode", " strawberry", "-e", "gpt-4o", "--json") == "[101830]\n"
    assert run("encode", "") == "\n"
    assert run("encode", "<|endoftext|>") == "27 91 437 1659 5239 91 29\n"
    assert run("encode", "<|endoftext|>", "--allow-special") == "50256\n"


def test_decode_gives_back_the_exact_text():
    text = "naïve\r\n\x1b[1m中文 🦊\n"
    for form in ([], ["--json"]):
        assert run("decode", stdin=run("encode", *form, stdin=text.encode()).encode()) == text
    assert run("decode", "31373", "995") == "hello world"


def test_decoded_text_cannot_command_a_terminal():
    terminal, device = pty.openpty()
    ids = map(str, theirs("gpt2").encode("a\x1b[2J\x9b\u202eb"))
    subprocess.run([COMMAND, "decode", *ids], stdout=device, check=True)
    assert os.read(terminal, 100) == b"a\\x1b[2J\\x9b\\u202eb\r\n"
    os.close(terminal)
    os.close(device)


def test_count(tmp_path):
    (tmp_path / "a.txt").write_text("hello world", "utf-8-sig")
    (tmp_path / "b\x1b.txt").write_text("hello" + " world" * 9, "utf-16")
    assert run("count", "a.txt", "b\x1b.txt", cwd=tmp_path) == " 2 a.txt\n10 b\\x1b.txt\n12 total\n"
    assert run("count", stdin=b"hello world") == "2\n"
    assert json.loads(run("count", "--json", "a.txt", cwd=tmp_path))["files"] == [{"file": "a.txt", "tokens": 2}]


def test_info():
    report = json.loads(run("info", "--json"))
    assert report["kernel"] == _core.KERNELS[-1]
    assert list(report["encodings"]) == NAMES
    assert all(map(os.path.isfile, report["encodings"].values()))
    assert "scalar" in run("info", env=os.environ | {"FASTBPE_KERNEL": "scalar"})


@pytest.mark.parametrize(
    ("arguments", "stdin", "message"),
    [
        (["encode", "a", "-e", "nope"], b"", "Unknown encoding 'nope'"),
        (["encode"], b"a\ncaf\xe9", "standard input, line 2: not valid UTF-8"),
        (["decode", "60000"], b"", "60000"),
        (["decode", "1", "x"], b"", "'x' is not a token id"),
        (["decode", "9999999999"], b"", "is not a token id"),
        (["count", "missing.txt"], b"", "missing.txt: No such file"),
        (["fetch", "nope"], b"", "Cannot fetch 'nope'"),
    ],
)
def test_errors(arguments, stdin, message):
    assert message in run(*arguments, stdin=stdin, status=1)


def test_a_reader_that_leaves_early():
    pipeline = subprocess.run(
        f"'{COMMAND}' encode | head -c 5", shell=True, input=b"hello " * 10**6, capture_output=True
    )
    assert (pipeline.stdout, pipeline.stderr) == (b"31373", b"")
