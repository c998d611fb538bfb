"""Input past a limit is refused quickly and clearly, here under caps on memory and on CPU time."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import BYTES, custom, run_python
from toy_models import added_token, plain_tokenizer

from fastbpe._formats.common import limits
from fastbpe._spec import patterns

PIECE = b"\x0a\x08\x0a\x01a\x15\0\0\0\0"
DEEP = b"[" * 10**6


def with_pattern(pattern):
    split = {"type": "Split", "pattern": {"Regex": pattern}, "behavior": "Isolated", "invert": False}
    steps = [split, plain_tokenizer()["pre_tokenizer"]]
    return json.dumps(plain_tokenizer(pre_tokenizer={"type": "Sequence", "pretokenizers": steps})).encode()


def refusal(call):
    """Python's own guard against deep recursion is off, as it is in many programs."""
    return run_python(
        f"""
        import resource, sys, fastbpe
        resource.setrlimit(resource.RLIMIT_AS, (1500 << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (30, 30))
        sys.setrecursionlimit(10**8)
        try:
            {call}
        except ValueError as error:
            print(error)
        """,
        OPENBLAS_NUM_THREADS="1",
    )


@pytest.mark.parametrize(
    ("name", "make", "message"),
    [
        ("ranks", lambda: b"YQ== 1\n" * 30_000_000, "over 2,000,000 lines"),
        ("ranks", lambda: b"YQ== 0\n" + b"YWFh" * 10**7 + b" 1\n", "65,?535"),
        ("tokenizer.model", lambda: PIECE * 20_000_000, "over 2,000,000 pieces"),
        ("tokenizer.json", lambda: b'{"model": ' + DEEP, "128 levels"),
        ("tokenizer.json", lambda: b'{"model": [' + b"[]," * 70_000_000, "over 10,000,000 values"),
        ("tokenizer.json", lambda: json.dumps(plain_tokenizer(added_tokens=[added_token("x" * 10**7)])).encode(),
         "1,?024 bytes"),
        ("tokenizer.json", lambda: with_pattern("((a{1000}){1000}){1000}"), "counted repetitions"),
        ("tokenizer.json", lambda: with_pattern("a{1000}{1000}{1000}"), "repetition"),
        ("tokenizer.json", lambda: with_pattern("a|" * 10**6), "over 50,000 characters"),
        ("tokenizer.json", lambda: with_pattern("a|" * 10**4), "over 10,000 characters"),
        ("tokenizer.json", lambda: with_pattern("(" * 5000), "deeper than 64"),
        ("tokenizer_config.json", lambda: b'{"a": ' + DEEP, "128 levels"),
    ],
)  # fmt: skip
def test_files(tmp_path, name, make, message):
    (tmp_path / "tokenizer.json").write_text(json.dumps(plain_tokenizer()))
    (tmp_path / name).write_bytes(make())
    arguments = (
        f"{str(tmp_path / name)!r}, pattern='gpt2'"
        if name == "ranks"
        else repr(str(tmp_path / name.replace("_config", "")))
    )
    found = refusal(f"fastbpe.from_file({arguments})")
    (tmp_path / name).unlink()
    assert re.search(message, found) and len(found) < 600, found[:600]


@pytest.mark.parametrize("name", ["tokenizer.json", "config.json"])
def test_a_huge_file_is_not_read(tmp_path, name):
    (tmp_path / "tokenizer.json").write_text(json.dumps(plain_tokenizer()))
    with open(tmp_path / name, "wb") as file:
        file.truncate(1 << 36)
    assert "over 512 MiB" in refusal(f"fastbpe.from_pretrained({str(tmp_path)!r})")


def test_deep_records_and_manifests(tmp_path):
    (tmp_path / "manifest.json").write_bytes(b'{"a": ' + DEEP)
    assert "damaged" in refusal(f"fastbpe.open_corpus({str(tmp_path)!r})")
    assert "line 1: its JSON is nested" in refusal(f"list(fastbpe.corpus.read_documents({str(tmp_path)!r}))")


@pytest.mark.parametrize(
    ("pattern", "message"),
    [
        (r"(a|aa)+\1$|b", r"'(a|aa)+\\1$|b' backtracked too much and was stopped"),
        ("a{1,99999999999}", "counted"),
        ("a{" + "9" * 5000 + "}", "counted"),
    ],
    ids=["backtracking", "upper count", "count"],
)
def test_patterns(pattern, message):
    encoding = f"fastbpe.Encoding('', pat_str={pattern!r}, mergeable_ranks={{b'a': 0}}, special_tokens={{}})"
    assert message in refusal(f"{encoding}.encode('a' * 200 + '!')")


@pytest.mark.parametrize(
    "pattern",
    [
        r"(.)\1\w{19000}|.", r"(a|aa)+$|.", "[ab]*a[ab]{40}|.", "[ab]{40}a|.", "(?<=a.{30})b|.",
        "(?:a{0,900}){0,900}b|.", "(?:" * 30 + "a?" + ")*" * 30 + "|.", "(?:" * 30 + "a|" + "){0,2}b?" * 30 + "|.",
        r"\b" * 4900 + "|.", "|".join(rf"[\w{chr(0x2200 + n)}]" for n in range(1600)),
        "(?i)" + "".join(f"[a-{chr(9000 + n)}]?" for n in range(1600)),
    ],
    ids=lambda pattern: ascii(pattern[:20]),
)  # fmt: skip
def test_hostile_patterns_compile_within_the_caps(pattern):
    encoding = f"fastbpe.Encoding('', pat_str={pattern!r}, mergeable_ranks={{b'c': 0}}, special_tokens={{}})"
    assert refusal(f"print({encoding}.name == '')") == "True"


def test_too_many_ranks():
    assert "2,000,000" in refusal(
        "fastbpe.Encoding('', pat_str='.', mergeable_ranks={b'%d' % n: n for n in range(2_000_001)}, special_tokens={})"
    )


def test_what_is_at_the_limits_works():
    assert custom(BYTES | {b"a" * 65_535: 256}, specials={"b" * 1024: 257}).encode(
        "a" * 65_535 + "b" * 1024, allowed_special="all"
    ) == [256, 257]
    for pattern in patterns.NATIVE:
        assert custom(pattern=pattern + "|x").encode("a b") == [97, 32, 98]


@given(st.text('[]{}"\\a'), st.integers(126, 130))
def test_depth_is_that_of_the_json_and_not_of_its_strings(text, depth):
    content = text
    for level in range(depth):
        content = [text, content] if level % 2 else {text: content}
    if depth <= limits.MAX_JSON_DEPTH:
        assert limits.load_json(json.dumps(content).encode()) == content
    else:
        with pytest.raises(limits.OverLimit):
            limits.load_json(json.dumps(content).encode())
