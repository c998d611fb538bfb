"""Streaming decode: no half characters, no repeats, no stalls, nothing taken back."""

import codecs
import copy
import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support import FAMILIES, custom, ours, random_texts, theirs

FOX = "\U0001f98a"


def steps(stream, ids):
    return [stream.step(token) for token in ids]


def test_a_character_of_three_tokens():
    assert steps(ours("cl100k_base").stream_decoder(), [9468, 99, 232]) == ["", "", FOX]


def test_a_prompt_that_ends_inside_a_character():
    stream = ours("gpt2").stream_decoder([11635, 8582])
    assert [*steps(stream, [99, 232]), stream.flush()] == ["", FOX, ""]


def test_real_replacement_characters_come_out_at_once():
    assert steps(ours("gpt2").stream_decoder(), [4210] * 4000) == ["\ufffd"] * 4000


def test_a_stray_byte_after_a_whole_character():
    assert steps(custom().stream_decoder(), b"\xc3\xa9\x80a") == ["", "é", "\ufffd", "a"]


def test_a_special_token_with_an_accent():
    encoding = custom(specials={"<café>": 300})
    assert encoding.stream_decoder().step(300) == encoding.decode([300]) == "<café>"


@pytest.mark.parametrize("bad", [100261, [99, 100261], np.array([99, 100261]), -1, 2**40, 1.5, "a", None], ids=repr)
def test_a_stream_survives_a_bad_id(bad):
    stream = ours("cl100k_base").stream_decoder([9468])
    with pytest.raises((KeyError, OverflowError, TypeError)) as error:
        stream.step(bad)
    assert (error.type is KeyError) == ("100261" in repr(bad))
    assert stream.step([99, 232]) == FOX


def test_skipping():
    stream = ours("cl100k_base").stream_decoder(skip_special=True, skip_unknown=True)
    assert steps(stream, [9468, 100257, 100261, -1, [2**70, 99], np.array([-100, 232])]) == [""] * 5 + [FOX]


def test_forms_of_ids():
    stream = ours("gpt2").stream_decoder(np.array([1, 2]))
    assert steps(stream, [np.int64(64), np.array(65), (66,), np.array([67, 68]), []]) == ["a", "b", "c", "de", ""]


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda stream: stream.copy()])
def test_a_copy_goes_its_own_way(duplicate):
    stream = ours("cl100k_base").stream_decoder([9468, 99], skip_special=True)
    beam = duplicate(stream)
    assert (stream.step(232), beam.step([100257, 64]), stream.flush(), beam.flush()) == (FOX, "\ufffda", "", "")


def test_only_what_can_become_a_character_is_held():
    encoding = custom()
    prefixes = {chr(p).encode()[:size] for p in [*range(0xD800), *range(0xE000, 0x110000, 64)] for size in (1, 2, 3)}
    unfinished = {prefix for prefix in prefixes if prefix.decode(errors="ignore") == ""}
    edges = b"a\x80\x8f\x90\x9f\xa0\xbf\xc1\xc2\xdf\xe0\xed\xef\xf0\xf4\xf5"
    for data in map(bytes, itertools.product(edges, repeat=4)):
        held = next((data[-size:] for size in (1, 2, 3) if data[-size:] in unfinished), b"")
        stream = encoding.stream_decoder()
        assert "".join(steps(stream, data)) == data[: 4 - len(held)].decode(errors="replace")
        assert stream.flush() == ("\ufffd" if held else "")


# Bytes and low ids, which are often part of a character, and any others.
any_ids = st.lists(st.integers(0, 255) | st.integers(94, 187) | st.integers(0, 50256), max_size=12)


@settings(max_examples=400)
@given(st.sampled_from(FAMILIES), st.lists(any_ids))
def test_steps_and_flush_equal_decode(name, groups):
    ids = [token for group in groups for token in group]
    for inputs in (ids, groups):
        stream = ours(name).stream_decoder()
        assert "".join(steps(stream, inputs)) + stream.flush() == theirs(name).decode(ids)


@pytest.mark.parametrize("name", FAMILIES)
def test_any_prompt_of_a_real_encoding(name):
    for text in random_texts(200, 40):
        ids = theirs(name).encode(text)
        for size in range(len(ids)):
            shown = codecs.getincrementaldecoder("utf-8")().decode(theirs(name).decode_bytes(ids[:size]))
            assert shown + "".join(steps(ours(name).stream_decoder(ids[:size]), ids[size:])) == text
