"""A wrapped tokenizer against the same one unwrapped."""

import copy
import functools
import gc
import json
import pickle
import random
import types
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import encoder_models
import pytest
import real_models
import resources
import tokenizers
import transformers
from real_models import tricky_texts
from toy_models import ALPHABET, random_tokenizer, random_words

from fastbpe.integrations import snapshot
from fastbpe.integrations import transformers as integration
from fastbpe.integrations.transformers import wrap

NAMES = [*resources.ON_HUB, "deepseek", "mistral_metaspace", "mistral_normalizer"]
EVERY_MODEL = pytest.mark.parametrize("name", NAMES)
CHAT = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Café 12, 中文 🦊?"}]
EVERYTHING = dict.fromkeys(
    ("return_offsets_mapping", "return_special_tokens_mask", "return_token_type_ids", "return_length"), True
)


pytestmark = pytest.mark.usefixtures("short_inputs_too")


def load(name):
    if name in resources.ON_HUB:
        tokenizer = transformers.AutoTokenizer.from_pretrained(resources.ON_HUB[name])
    else:
        tokenizer = transformers.TokenizersBackend(tokenizer_file=str(real_models.path_of(name)))
    tokenizer.pad_token = tokenizer.pad_token or tokenizer.convert_ids_to_tokens(tokenizer.eos_token_id or 0)
    return tokenizer


@functools.cache
def shared_pair(name):
    return pair(name)


def pair(name):
    stock = load(name)
    return stock, wrap(copy.deepcopy(stock))


def random_options(rng):
    options = {"add_special_tokens": rng.random() < 0.7, "max_length": rng.choice([8, 16, 64])}
    options |= {
        "truncation": rng.choice([False, True, True, "only_first"]),
        "padding_side": rng.choice(["left", "right"]),
    }
    options |= {"padding": rng.choice([False, True, "max_length"]), "pad_to_multiple_of": rng.choice([None, 8])}
    return options | EVERYTHING


def assert_alike(stock, fast, texts, rng):
    stock.truncation_side = fast.truncation_side = rng.choice(["left", "right"])
    options = random_options(rng) if rng.random() < 0.8 else EVERYTHING
    with mock.patch("warnings.warn"):  # of options that have no effect together
        expected, actual = stock(texts, **options), fast(texts, **options)
    assert dict(actual) == dict(expected), (texts, options)
    assert actual.tokens() == expected.tokens()
    for skip in (False, True):
        decoded = (t.decode(expected["input_ids"], skip_special_tokens=skip) for t in (stock, fast))
        assert next(decoded) == next(decoded)


@EVERY_MODEL
def test_calls(name):
    (stock, fast), rng = shared_pair(name), random.Random(0)
    texts = tricky_texts(real_models.added_texts(real_models.ours(name)), 600)
    texts += [text[:400] for kind in resources.TEXTS for text in resources.real_text(kind)[::10]]
    for _ in range(500):
        assert_alike(stock, fast, rng.choice([rng.choice(texts), rng.sample(texts, 3)]), rng)


@pytest.mark.parametrize("seed", range(120))
def test_calls_on_random_models(seed):
    rng = random.Random(seed)
    content = random_tokenizer(rng)
    for token in content["added_tokens"]:
        token["lstrip"] &= not token["content"].isspace()  # which can make tokenizers panic
    trimming = {"trim_offsets": True, "add_prefix_space": rng.random() < 0.5}
    content["post_processor"] = rng.choice(
        [
            None,
            {"type": "ByteLevel"} | trimming,
            {"type": "RobertaProcessing", "cls": ["[", 1], "sep": ["]", 2]} | trimming,
        ]
    )
    backend = tokenizers.Tokenizer.from_str(json.dumps(content))
    stock, fast = (transformers.TokenizersBackend(tokenizer_object=backend) for _ in range(2))
    stock.pad_token = fast.pad_token = backend.id_to_token(0)
    wrap(fast)
    for text in random_words(rng, [*ALPHABET, *(token["content"] for token in content["added_tokens"])], 40):
        assert_alike(stock, fast, text, rng)


@EVERY_MODEL
def test_ordinary_requests_never_reach_the_original(name, monkeypatch):
    stock, fast = shared_pair(name)
    text = f"{stock.pad_token}Café 12, 中文 🦊? " * 20

    def requests(tokenizer):
        ids = tokenizer.encode(text)
        return [
            dict(tokenizer(text[len(stock.pad_token) :][:17], truncation=True, max_length=12, **EVERYTHING)),
            dict(tokenizer([text, "a"], truncation=True, max_length=50, padding=True)),
            tokenizer([text], return_tensors="np")["input_ids"].tolist(),
            tokenizer.apply_chat_template(CHAT, chat_template="{% for m in messages %}{{ m.content }}{% endfor %}"),
            tokenizer.tokenize("Café 12"),
            tokenizer.decode(ids),
            tokenizer.batch_decode([ids, ids[-2:]], skip_special_tokens=True),
        ]

    expected, twin = requests(stock), copy.deepcopy(fast)
    monkeypatch.setattr(integration, "Tokenizer", None)
    monkeypatch.setattr(snapshot.Snapshot, "encode_slowly", None)
    assert requests(fast) == requests(twin) == expected


def test_rare_requests():
    stock, fast = shared_pair("roberta")
    stock.truncation_side = fast.truncation_side = "right"
    text = "one two <mask> three four five six seven"
    for arguments, options in [
        ((text, "a pair"), {}),
        ((text,), {"split_special_tokens": True}),
        ((text.split(),), {"is_split_into_words": True}),
        ((text,), {"truncation": True, "max_length": 6, "stride": 2, "return_overflowing_tokens": True}),
        (([text, "a"],), {"padding": True}),
        ((text,), {"truncation": True, "max_length": 2}),
    ]:
        expected, actual = stock(*arguments, **options), fast(*arguments, **options)
        fast("a later call, with other settings", truncation=True, max_length=4, padding="max_length")
        for result in (actual, pickle.loads(pickle.dumps(actual))):
            assert dict(result) == dict(expected) and len(result[-1]) == len(expected[-1])
            assert (result.word_ids(-1), result.sequence_ids(-1)) == (expected.word_ids(-1), expected.sequence_ids(-1))
            assert result.char_to_token(0, 5) == expected.char_to_token(0, 5)
    assert fast.decode([31414, 10**6]) == stock.decode([31414, 10**6])
    for call, error in [(lambda t: t("\ud800"), TypeError), (lambda t: t.decode([-100]), OverflowError)]:
        for tokenizer in (stock, fast):
            with pytest.raises(error):
                call(tokenizer)


@pytest.mark.parametrize("name", ["google-bert/bert-base-uncased", "FacebookAI/xlm-roberta-base"])
def test_the_calls_of_encoders_never_reach_the_original(name, monkeypatch):
    stock, fast = (transformers.AutoTokenizer.from_pretrained(name) for _ in range(2))
    wrap(fast)
    questions, passages = (
        ["Who?", "Wh\u0304ere is \ufb01ve?"],
        [text[:900] for text in resources.real_text("english")[:2]],
    )
    overflow = {"truncation": "only_second", "max_length": 64, "stride": 16, "return_overflowing_tokens": True}

    def requests(tokenizer):
        batches = [
            tokenizer(questions, passages, truncation=True, max_length=32, padding=True, **EVERYTHING),
            tokenizer(questions, passages, padding="max_length", **overflow, **EVERYTHING),
            tokenizer([text.split() for text in passages], is_split_into_words=True, **EVERYTHING),
        ]
        return [(dict(batch), batch.word_ids(-1), batch.sequence_ids(-1)) for batch in batches]

    expected = requests(stock)
    monkeypatch.setattr(integration, "Tokenizer", None)
    monkeypatch.setattr(snapshot.Snapshot, "encode_slowly", None)
    assert requests(fast) == expected


def test_short_inputs_go_to_the_original(monkeypatch):
    monkeypatch.undo()
    stock, fast = shared_pair("smollm2")
    monkeypatch.setattr(integration, "Watcher", None)
    monkeypatch.setattr(integration.Accelerator, "for_encoding", None)
    options = {"truncation": True, "max_length": 4, "padding": True, "pad_to_multiple_of": 4, **EVERYTHING}
    assert fast("two words", **options) == stock("two words", **options) and fast.decode([99]) == stock.decode([99])


def test_the_chat_template():
    stock, fast = shared_pair("smollm2")
    results = (t.apply_chat_template(CHAT, add_generation_prompt=True, return_dict=True) for t in (stock, fast))
    assert dict(next(results)) == dict(next(results))


@pytest.mark.parametrize("name", ["smollm2", "mistral_metaspace"])
def test_changes_after_wrapping(name):
    (stock, fast), rng = pair(name), random.Random(0)
    text, untouched = "Ａ café <tool> a  <b> hello", copy.deepcopy(fast)
    before = untouched.encode(text)

    def in_place(tokenizer):
        step = tokenizer.backend_tokenizer.pre_tokenizer
        if name == "smollm2":
            step.use_regex = False
        else:
            step.prepend_scheme = "never"

    for change in [
        lambda t: t.add_tokens(["café", transformers.AddedToken("<b>", lstrip=True, normalized=False)]),
        lambda t: t.add_special_tokens({"additional_special_tokens": ["<tool>", "hello"]}),
        lambda t: t.backend_tokenizer.add_tokens([transformers.AddedToken("<b>", rstrip=True, normalized=False)]),
        lambda t: setattr(t, "add_eos_token", True),
        in_place,
        lambda t: setattr(t.backend_tokenizer, "normalizer", tokenizers.normalizers.NFKC()),
    ]:
        assert change(stock) == change(fast)
        for _ in range(5):
            assert_alike(stock, fast, text, rng)
    assert untouched.encode(text) == before
    for tokenizer in (stock, fast):
        tokenizer.backend_tokenizer.normalizer = tokenizers.normalizers.Lowercase()
    assert fast("HELLO İ", return_offsets_mapping=True) == stock("HELLO İ", return_offsets_mapping=True)
    for tokenizer in (stock, fast):
        tokenizer.backend_tokenizer.normalizer = tokenizers.normalizers.Replace(tokenizers.Regex("L*+(?=O)"), "")
    with pytest.warns(UserWarning, match="now runs without fastbpe.*Replace"):
        assert fast.encode("HELLO") == stock.encode("HELLO")
    assert (
        pickle.loads(pickle.dumps(fast)).encode("HELLO") == copy.deepcopy(fast).encode("HELLO") == stock.encode("HELLO")
    )


def test_copies_pickles_and_saved_files(tmp_path):
    stock, fast = pair("smollm2")
    assert wrap(fast) is fast and type(fast) is type(stock)
    for twin in (copy.copy(fast), copy.deepcopy(fast), pickle.loads(pickle.dumps(fast))):
        assert integration.accelerator_of(twin._tokenizer) and twin.encode("Hi 12") == stock.encode("Hi 12")
    shared = [integration.accelerator_of(t._tokenizer).for_encoding() for t in (fast, copy.deepcopy(fast))]
    assert shared[0] is shared[1]
    fast.save_pretrained(tmp_path)
    assert transformers.AutoTokenizer.from_pretrained(tmp_path).encode("Hi 12") == stock.encode("Hi 12")
    encoding = weakref.ref(shared[0].encoding)
    del fast, twin, shared
    gc.collect()
    assert encoding() is None


def test_the_backend_is_still_a_real_one():
    stock, fast = pair("smollm2")
    stream = tokenizers.decoders.DecodeStream(skip_special_tokens=False)
    assert "".join(stream.step(fast._tokenizer, token) or "" for token in fast.encode("a 🦊")) == "a 🦊"
    assert fast.backend_tokenizer.to_str() == stock.backend_tokenizer.to_str()


def test_threads():
    stock, fast = pair("smollm2")
    texts = resources.real_text("english")
    assert stock.add_tokens(["the"]) == fast.add_tokens(["the"])
    with ThreadPoolExecutor(4) as pool, mock.patch.object(integration, "Snapshot", wraps=snapshot.Snapshot) as taken:
        assert list(pool.map(fast.encode, texts)) == list(map(stock.encode, texts))
    assert taken.call_count == 1


def test_what_cannot_be_wrapped():
    words = transformers.TokenizersBackend(
        tokenizer_object=tokenizers.Tokenizer(tokenizers.models.WordLevel({"a": 0}, "a"))
    )
    with pytest.raises(ValueError, match=r"Cannot wrap this TokenizersBackend: .*WordLevel"):
        wrap(words)
    assert integration.accelerator_of(words._tokenizer) is None
    with pytest.raises(TypeError, match="not str"):
        wrap("gpt2")
    with pytest.raises(TypeError, match=r"Pass its `\.tokenizer`"):
        wrap(types.SimpleNamespace(tokenizer=words))  # as a pipeline or a processor has it


def test_a_method_that_the_class_put_on_its_backend_stays():
    stock = transformers.CLIPTokenizer.from_pretrained(encoder_models.clip_folder())
    fast = wrap(wrap(transformers.CLIPTokenizer.from_pretrained(encoder_models.clip_folder())))
    assert fast.decode([320, 2368]) == "a cat"
    assert fast.batch_decode([[320, 2368] * 40]) == stock.batch_decode([[320, 2368] * 40])
    assert type(fast("a cat").encodings[0]).__module__.startswith("fastbpe")
