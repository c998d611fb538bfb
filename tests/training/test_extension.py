"""Extending continues a model's merges, keeps every old id, and leaves no new token out of reach."""

import collections
import json
import pickle
import random
import warnings

import encoder_models
import pytest
import real_models
import regex
import resources
import transformers
from corpus_files import jsonl
from naive_training import naive_merges
from support import assert_same, ours, run_command

import fastbpe
from fastbpe._spec import patterns
from fastbpe.core import engine_of
from fastbpe.training import extend, old_ids

MODELS = {
    "qwen3": encoder_models.ours,
    "cl100k_base": ours,
    "mistral_metaspace": real_models.ours,
    "mistral_v3": real_models.ours,
    "clip": lambda name: fastbpe.from_pretrained(encoder_models.path_of(name).parent),
}


@pytest.mark.parametrize("seed", range(15))
def test_against_the_plain_algorithm(seed):
    rng = random.Random(seed)
    old_texts, texts = (["".join(rng.choices("aabcé中 ", k=300)) for _ in range(6)] for _ in range(2))
    old = fastbpe.train(old_texts, rng.randint(258, 300), pattern="gpt2", special_tokens=["<|end|>"])
    tokens = old.vocab_bytes()
    pieces = collections.Counter(piece for text in texts for piece in regex.findall(patterns.GPT2_ORIGINAL, text))

    def join(left, right):
        tokens.append(tokens[left] + tokens[right])
        return len(tokens) - 1

    words = [(old.encode(piece), count) for piece, count in pieces.items()]
    _, merged = naive_merges(words, 50, lambda counts: min(counts, key=lambda pair: (-counts[pair], pair)), join)
    bigger = extend(old, texts, 50)
    assert bigger.vocab_bytes() == tokens and bigger.encode_batch(pieces) == merged


@pytest.mark.parametrize("name", MODELS)
def test_a_real_model(name, tmp_path):
    old, texts = MODELS[name](name), sorted(set("\n".join(resources.real_text("cjk")).splitlines()))
    held_out, english = texts[::10], resources.real_text("english")[::4]
    bigger = extend(old, [text for number, text in enumerate(texts) if number % 10], 1500)
    new_ids = range(old.n_vocab, old.n_vocab + 1500)
    assert bigger.n_vocab == new_ids.stop and bigger.vocab_bytes(old.n_vocab) == old.vocab_bytes()
    assert bigger.added_tokens == old.added_tokens and bigger.eos_token_id == old.eos_token_id
    assert bigger.count_batch(held_out).sum() < 0.85 * old.count_batch(held_out).sum()
    assert (bigger.count_batch(english) <= old.count_batch(english)).all()

    sources = old_ids(old, bigger)
    assert list(sources) == list(new_ids)
    for text in held_out:  # a new token only joins old ones
        assert [part for token in bigger.encode(text) for part in sources.get(token, [token])] == old.encode(text)
    if name != "clip":
        merge = engine_of(bigger).vocabulary.merge
        assert [merge(bigger.decode_single_token_bytes(token)) for token in new_ids] == [[one] for one in new_ids]

    checked = [*held_out, *real_models.tricky_texts(real_models.added_texts(old), 200)]
    ids = bigger.encode_batch(checked, allowed_special="all")
    assert_same(checked, pickle.loads(pickle.dumps(bigger)).encode_batch(checked, allowed_special="all"), ids)
    if name != "mistral_v3":  # no tokenizer.json can hold a SentencePiece model
        bigger.save_pretrained(tmp_path)
        theirs, again = transformers.AutoTokenizer.from_pretrained(tmp_path), fastbpe.from_pretrained(tmp_path)
        assert_same(checked, theirs(checked, add_special_tokens=False)["input_ids"], ids)
        assert_same(checked, again.encode_batch(checked, allowed_special="all"), ids)
        assert old_ids(old, again) == sources


def test_a_token_that_merges_cannot_reach_is_not_added_again():
    ranks = {bytes([byte]): byte for byte in range(256)} | {b"abc": 256}
    old = fastbpe.Encoding("odd", pat_str="[a-z]+", mergeable_ranks=ranks, special_tokens={"ab": 300})
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        bigger = extend(old, ["xabc yabc bc"], 9)
    assert "ran out of pairs" in str(caught[0].message)
    assert not {b"ab", b"abc"} & set(bigger.vocab_bytes()[301:]) and bigger.encode_ordinary("abc") == [256]


def test_what_cannot_be_extended():
    with pytest.raises(ValueError, match="Only BPE can be extended"):
        extend(encoder_models.ours("bert"), None, 5)
    with pytest.raises(ValueError, match="1 or more"):
        extend("gpt2", None, 0)
    with pytest.raises(ValueError, match="not an extension"):
        old_ids(extend("gpt2", ["zzzqq"], 1), ours("gpt2"))


def test_the_command(here):
    (here / "in.jsonl").write_bytes(jsonl(resources.real_text("hindi")))
    flags = ["train", "in.jsonl", "-o", "bigger/"]
    facts = json.loads(run_command(*flags, "--extend", "gpt2", "--add", "500", "--json"))
    assert (facts["n_vocab"], facts["learned_tokens"]) == (50757, 500) and 0 < facts["unused_tokens"] < 200
    assert fastbpe.from_pretrained("bigger").eos_token_id == 50256
    for others, message in [
        (["--extend", "gpt2"], "needs --add"),
        (["--extend", "gpt2", "--add", "5", "--vocab-size", "60000"], "Leave --vocab-size out"),
        (["--add", "5"], "Give --vocab-size"),
        (["--extend", real_models.path_of("mistral_v1"), "--add", "5"], "SentencePiece's rules"),
    ]:
        assert message in run_command(*flags, "--force", *others, status=1)
