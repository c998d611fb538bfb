"""A stream with stops gives `decode`, cut at the first stop, and holds back no more than it must."""

import random

import encoder_models
import numpy as np
import pytest
import real_models
from support import custom, ours

MODELS = {
    "gpt2": lambda: ours("gpt2"),
    "bytes": custom,
    "mistral": lambda: real_models.ours("mistral_v1"),
    "bert": lambda: encoder_models.ours("bert"),
}


def first_stop(encoding, ids, strings, stop_ids):
    """Returns the text and the stop, by decoding every start of the ids."""
    plain = encoding.stream_decoder()
    text = ""
    for token in [*ids, None]:
        is_last = token is None or token in stop_ids
        text += plain.flush() if is_last else plain.step(token)
        if found := sorted((text.find(one), len(one), one) for one in strings if one in text):
            return text[: found[0][0]], found[0][2]
        if is_last:
            return text, token


def longest_start(text, strings):
    return max(size for one in strings for size in range(len(one)) if text.endswith(one[:size]))


@pytest.mark.parametrize("name", MODELS)
def test_random_ids_and_stops(name):
    encoding, rng = MODELS[name](), random.Random(name)
    common = encoding.encode("a ab aab ba b é語 aa\n\n")
    endings = set()
    for _ in range(1500):
        ids = [rng.choice(common) if rng.random() < 0.9 else rng.randrange(256) for _ in range(rng.randrange(25))]
        whole = encoding.decode(ids)
        starts = [rng.randrange(len(whole) + 1) for _ in range(rng.randint(1, 3))]
        strings = [whole[start : start + rng.randint(1, 7)] + rng.choice(["", "a", "x"]) or "b" for start in starts]
        stop_ids = rng.sample(common, rng.randrange(2))
        stream, plain = encoding.stream_decoder(stop=strings, stop_ids=stop_ids), encoding.stream_decoder()
        shown = so_far = ""
        for token in ids:
            stream = stream.copy() if rng.random() < 0.1 else stream
            shown += stream.step(token)
            so_far += plain.step(token)
            if stream.stopped is None:
                assert len(so_far) - len(shown) == longest_start(so_far, strings)
        shown += stream.flush()
        assert (shown, stream.stopped) == first_stop(encoding, ids, strings, stop_ids)
        if not isinstance(stream.stopped, int):
            assert whole.startswith(shown + (stream.stopped or "")) and (stream.stopped or shown == whole)
        endings.add(type(stream.stopped))
    assert endings == {str, int, type(None)}


def test_after_a_stop():
    encoding = ours("gpt2")
    stream = encoding.stream_decoder(encoding.encode("END"), stop="END", stop_ids=np.array([50256]))
    assert stream.stopped is None  # the prompt does not count
    assert stream.step(np.array([*encoding.encode("one EN"), 50256, 64])) == "one EN"
    assert (stream.stopped, stream.step(64), stream.flush()) == (50256, "", "")


def test_a_stop_id_need_not_be_a_token():
    stream = ours("gpt2").stream_decoder(stop_ids=[60000])
    assert (stream.step(60000), stream.stopped) == ("", 60000)


def test_an_unknown_id_leaves_what_is_held_back():
    stream = custom().stream_decoder(stop=["abc"])
    assert stream.step(list(b"xab")) == "x"
    with pytest.raises(KeyError):
        stream.step([ord("c"), 999])
    assert (stream.step(ord("d")), stream.stopped) == ("abd", None)


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"stop": [""]}, ValueError, "is empty"),
        ({"stop": ["a"] * 2000}, ValueError, "The limit is"),
        ({"stop": ["a" * 70_000]}, ValueError, "The limit is"),
        ({"stop": [2]}, TypeError, "use stop_ids"),
        ({"stop": 2}, TypeError, "use stop_ids"),
        ({"stop_ids": ["</s>"]}, TypeError, "use stop"),
    ],
)
def test_bad_stops(options, error, message):
    with pytest.raises(error, match=message):
        ours("gpt2").stream_decoder(**options)


def test_a_skipped_special_token_as_a_stop_string():
    encoding = ours("gpt2")
    stream = encoding.stream_decoder(stop=["<|endoftext|>"], skip_special=True)
    assert stream.step(encoding.encode("Hi<|endoftext|> x", allowed_special="all")) == "Hi"
    assert stream.stopped == encoding.eot_token
