"""Faults that users of other tokenizers have reported."""

import numpy as np
import pytest
from support import BYTES, NAMES, custom, ours, theirs


def every_entry_point(encoding, text):
    return [
        encoding.encode(text),
        encoding.encode_ordinary(text),
        encoding.encode_to_numpy(text).tolist(),
        encoding.encode_batch([text])[0],
        encoding.encode_ordinary_batch([text])[0],
        encoding.encode_batch_to_numpy([text]).ids.tolist(),
    ]


@pytest.mark.parametrize(
    ("name", "text", "ids"),
    [
        ("o200k_base", "How many r's are in strawberry?", [5299, 1991, 428, 885, 553, 306, 101830, 30]),
        ("o200k_base", " strawberry", [101830]),
        ("cl100k_base", " strawberry", [73700]),
        ("gpt2", " strawberry", [41236]),
        ("cl100k_base", "a\udc80", [64, 5809]),
        ("cl100k_base", "\ud83e\udd8a", [9468, 99, 232]),
        ("r50k_base", "\ua7ce's", [166, 253, 236, 6, 82]),
        ("gpt2", "", []),
    ],
    ids=ascii,
)
def test_ids(name, text, ids, kernel):
    encoding = ours(name, kernel)
    assert all(result == ids for result in every_entry_point(encoding, text))
    assert encoding.count(text) == encoding.count_batch([text])[0] == len(ids)
    stable, completions = encoding.encode_with_unstable(text)
    assert stable == ids[: len(stable)]
    assert ids[len(stable) :] in (completions or [ids[len(stable) :]])


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("o200k_base", "st|raw|berry"),
        ("o200k_base", " STR|AW|B|ERRY"),
        ("cl100k_base", "123|456|789"),
        ("cl100k_base", "182|0"),
        ("gpt2", " SolidGoldMagikarp"),
        ("cl100k_base", " Solid|Gold|Mag|ik|arp"),
    ],
)
def test_tokens(name, tokens):
    assert b"|".join(ours(name).decode_tokens_bytes(ours(name).encode(tokens.replace("|", "")))) == tokens.encode()


@pytest.mark.parametrize("name", NAMES)
def test_a_million_spaces(name):
    text = " " * 10**6 + "x"
    assert ours(name).decode(ours(name).encode(text)) == text


@pytest.mark.parametrize("specials", [{"@@": 300, "@@@": 301}, {"@@@": 301, "@@": 300}])
def test_the_longer_special_token_wins(specials):
    encoding = custom(BYTES, specials=specials)
    assert encoding.encode("@@@", allowed_special="all") == [301]
    assert encoding.encode("@@@", allowed_special={"@@"}, disallowed_special=()) == [300, 64]


@pytest.mark.parametrize("threads", [1, 2, 7])
def test_a_piece_across_block_and_thread_boundaries(threads, kernel):
    encoding = ours("o200k_base", kernel)
    assert encoding.encode(";\n/") == [30071]
    for shift in range(70):
        assert encoding.encode("x " * (shift // 2) + "y" * (1 + shift % 2) + ";\n/z")[-2] == 30071
    for shift in range(4):
        text = "x" * shift + "a;\n/" * 200_000
        ids = encoding.encode_batch_to_numpy([text], num_threads=threads).ids
        assert np.count_nonzero(ids == 30071) == 200_000
        assert np.array_equal(ids, theirs("o200k_base").encode_to_numpy(text))


def test_a_special_token_as_ordinary_text():
    assert ours("cl100k_base").encode_ordinary("<|endoftext|>") == [27, 91, 8862, 728, 428, 91, 29]


def test_a_byte_with_no_token():
    encoding = custom({b"a": 0})
    with pytest.raises(ValueError, match=r"byte 0x62 \(b'b'\)"):
        encoding.encode("b")
    with pytest.raises(ValueError, match=r"byte 0x62 \(b'b'\) in document 2"):
        encoding.encode_batch_to_numpy(["a", "", "aab", "c"])
    assert encoding.encode("aa") == [0, 0]


def test_two_tokens_of_one_rank():
    with pytest.raises(ValueError, match="rank 7 "):
        custom({b"a": 7, b"b": 7})


def test_set_operations_in_a_pattern():
    assert custom(pattern="[a-c&&[^b]]+")._bpe_engine.pieces("abc") == [b"a", b"c"]


def test_a_dtype_too_narrow():
    with pytest.raises(ValueError, match=r"uint16 cannot hold.*Use uint32"):
        ours("o200k_base").encode_batch_to_numpy(["a"], dtype=np.uint16)


def test_an_id_in_a_gap():
    with pytest.raises(KeyError, match="100261"):
        ours("cl100k_base").decode([100261])
