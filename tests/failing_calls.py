"""Run under failing_allocator.c: each call, with each of its allocations failing in turn."""

import ctypes
import functools
import gc
import itertools
import pickle
import sys
import warnings
from pathlib import Path

import engine_targets
import numpy as np
from support import BYTES, random_texts

import fastbpe
from fastbpe import _core
from fastbpe._spec import Spec, patterns, reserved_tokens
from fastbpe._spec.models import Bpe, PackedTokens, Unigram
from fastbpe._spec.steps import MarkSpaces, Normalization, PrefixSpace, Presplit, ReplacePattern, Split, UnicodeForm
from fastbpe.training import train_on_words

TEXT = "".join(random_texts(30, 200)) + " a<s>" + "ab" * 1200
RANKS = PackedTokens.from_ranks(BYTES | {b"ab": 256, b"ab" * 9: 999_999})
ENTRIES = {bytes([byte]): byte for byte in range(128)} | {b"ab%d" % n: n for n in range(128, 200)}
PLAIN = Spec("plain", patterns.O200K, Bpe(RANKS), reserved_tokens({"<s>": 257}))
SHAPED = engine_targets.toy_spec(3, byte_level=False)
SHAPED = SHAPED._replace(pattern=(), normalization=Normalization((UnicodeForm("NFKC"),), (MarkSpaces(), PrefixSpace())))
UNIGRAM = PLAIN._replace(
    pattern=patterns.BEFORE_BLANKS,
    model=Unigram(PackedTokens.from_ranks(ENTRIES), bytes(8 * 200), 0, -10.0),
    normalization=Normalization(
        (ReplacePattern("b+", "b"),), (Presplit(patterns.WHITE_SPACE), MarkSpaces(), PrefixSpace())
    ),
)
CHAINED = PLAIN._replace(
    pattern=(Split(r"\d", "Removed"), Split(r"(?:(.)\1)+")),
    normalization=Normalization((), (Presplit((Split(r"\s+"),)), PrefixSpace(first_only=True))),
)
CALLS = {
    "encode": lambda enc: enc.encode(TEXT, allowed_special="all"),
    "batch": lambda enc: enc.encode_batch_to_numpy([TEXT] * 45, num_threads=2).ids.tobytes(),
    "buffer": lambda enc: enc.encode_buffer(TEXT.encode(), [0, len(TEXT.encode())]).tolist(),
    "offsets": lambda enc: enc.encode_with_offsets(TEXT)[1].tobytes(),
    "spans": lambda enc: enc.encode_batch_to_numpy([TEXT] * 3, spans=True).spans.tobytes(),
    "rows": lambda enc: enc.model_inputs([TEXT], ["a"], max_length=9)["input_ids"].tobytes(),
    "budget": lambda enc: (enc.count(TEXT, limit=9), enc.truncate(TEXT, 9, keep="end")),
    "decode": lambda enc: (enc.decode(np.arange(200)), enc.stream_decoder([1]).step([2, 3])),
    "piece": lambda enc: enc._encode_single_piece("ab" * 3000),
    "pickle": pickle.dumps,
}


def variable(kind, name):
    return kind.in_dll(ctypes.CDLL(None), name)


def fail_each(name, call):
    countdown, held = variable(ctypes.c_long, "countdown"), variable(ctypes.c_long, "held_count")
    wanted = call()

    def attempt(number):
        """Returns whether the call made so many allocations, and whether it kept any."""
        gc.collect()
        before, countdown.value = held.value, number
        try:
            assert call() == wanted, (name, number)
        except MemoryError:
            assert countdown.value <= 0
        reached, countdown.value = countdown.value <= 0, 0
        gc.collect()
        return reached, held.value > before

    for number in itertools.count(1):
        reached, kept = attempt(number)
        # Cython keeps a table of the places that have raised, which grows only the first time.
        assert not (kept and attempt(number)[1]), f"{name} leaks when allocation {number} fails"
        if not reached:
            return number - 1


def on_new_encoding(spec, call):
    """After a failure, the same encoding must work."""
    encoding = fastbpe.core.from_spec(spec)
    try:
        return call(encoding)
    except MemoryError:
        return call(encoding)


SPECS = {"plain": PLAIN, "shaped": SHAPED, "chained": CHAINED, "unigram": UNIGRAM}


def main(kind):
    maps = Path("/proc/self/maps").read_text().splitlines()
    spans = [line.split()[0].split("-") for line in maps if line.endswith(_core.__file__)]
    variable(ctypes.c_size_t, "engine_start").value = int(spans[0][0], 16)
    variable(ctypes.c_size_t, "engine_end").value = int(spans[-1][1], 16)
    warnings.filterwarnings("ignore", "The text ran out")
    gc.freeze()
    if kind == "training":
        failures = fail_each("train", lambda: fastbpe.train([TEXT[:600]], 300, num_threads=1)._mergeable_ranks)
        for model in ("wordpiece", "unigram"):
            train = functools.partial(fastbpe.train, [TEXT[:200]], 520 if model == "wordpiece" else 262, model=model)
            failures += fail_each(model, lambda train=train: train(num_threads=1).vocab_bytes())
        failures += fail_each("words", lambda: train_on_words({"lower": 2, "lowest": 3}, 9).merges)
    else:
        spec = SPECS[kind]
        failures = fail_each(f"{kind} load", lambda: fastbpe.core.from_spec(spec).n_vocab)
        kept = fastbpe.core.from_spec(spec)  # keeps the tables, so that they are not compiled for each call
        for name, call in CALLS.items():
            failures += fail_each(f"{kind} {name}", lambda call=call: on_new_encoding(spec, call))
        del kept
    print(failures)


if __name__ == "__main__":
    main(sys.argv[1])
