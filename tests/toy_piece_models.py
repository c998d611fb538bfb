"""Small random WordPiece, Unigram and BPE tokenizers, with any normalizers and decoders."""

import base64
import functools
import io

import sentencepiece
from real_models import MARK
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from toy_models import BYTE_LEVEL, added_token, random_split

from fastbpe._spec import byte_level as spelling

LETTERS = [
    "a",
    "a",
    "b",
    "c",
    "A",
    " ",
    " ",
    ".",
    "#",
    "'s",
    "é",
    "e\u0301",
    "中",
    "ﬁ",
    "İ",
    "\n",
    "\x01",
    "한",
    MARK,
    "\u200d",
]


def compiled_rules(**choice):
    """Only training compiles them."""
    model, options = io.BytesIO(), {"vocab_size": 7, "hard_vocab_limit": False, "minloglevel": 2}
    sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(["bc cb"]), model_writer=model, **options, **choice)
    return ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap


@functools.cache
def charsmaps():
    """The usual rules, and those that also fold case, some of which start with a letter."""
    return [compiled_rules(normalization_rule_name=name) for name in ("nmt_nfkc", "nmt_nfkc_cf")]


def random_normalizer(rng):
    def flags(*names):
        return {name: rng.random() < 0.6 for name in names}

    regex = rng.choice([" {2,}", r"\s+", r"(?<=a)b", r"(.)\1", r"^\s", r"[.#]+$", "ab"])
    pattern = rng.choice([{"String": " "}, {"String": "a"}, {"String": "a."}, {"Regex": regex}, {"Regex": regex}])
    return rng.choice([
        {"type": rng.choice(["NFC", "NFD", "NFKC", "NFKD"])},
        {"type": rng.choice(["Lowercase", "Lowercase", "Nmt", "StripAccents", "StripAccents", "ByteLevel"])},
        {"type": "BertNormalizer", "strip_accents": rng.choice([None, True, False])}
        | flags("clean_text", "handle_chinese_chars", "lowercase"),
        {"type": "Strip"} | flags("strip_left", "strip_right"),
        {"type": "Prepend", "prepend": rng.choice([MARK, " ", "ab"])},
        {"type": "Replace", "pattern": pattern, "content": rng.choice(["", " ", MARK, "c", "bé"])},
        {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(rng.choice(charsmaps())).decode()},
    ])  # fmt: skip


def _within_the_limit(normalizers):
    """Compiled rules can make a text 18 times as long, so with two sets of them another step may be over the limit."""
    has_two = sum(step["type"] == "Precompiled" for step in normalizers) > 1
    return [step for step in normalizers if step["type"] == "Precompiled"][:2] if has_two else normalizers


def _pre_tokenizers(rng):
    scheme = rng.choice(["always", "always", "first", "never"])
    metaspace = {"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": rng.random() < 0.8}
    byte_level = BYTE_LEVEL | {"add_prefix_space": rng.random() < 0.3}
    return rng.choice([
        [{"type": "BertPreTokenizer"}], [{"type": "WhitespaceSplit"}, metaspace], [metaspace], [], [byte_level],
        [random_split(rng)], [random_split(rng), rng.choice([metaspace, byte_level])],
    ])  # fmt: skip


def _wordpiece(rng, words, _):
    prefix = rng.choice(["##", "##", "", "a", MARK])
    tokens = ["[UNK]", *(rng.choice(["", prefix]) + word for word in words * 2)]
    limit = rng.choice([3, 100, 100])
    model = {"unk_token": "[UNK]", "continuing_subword_prefix": prefix, "max_input_chars_per_word": limit}
    return model | {"type": "WordPiece", "vocab": {token: id for id, token in enumerate(dict.fromkeys(tokens))}}


def _unigram(rng, words, byte_level):
    fallback = not byte_level and rng.random() < 0.4
    tokens = ["[UNK]", *words, *list(spelling.FALLBACK_BYTES)[: rng.choice([200, 256]) * fallback]]
    scores = rng.choice(
        [[-1.0, -2.0, -3.0], [-0.1, -0.2, -0.3, -0.7], [-rng.random() * 9 for _ in range(rng.choice([2, 50]))]]
    )
    return {
        "type": "Unigram",
        "unk_id": 0,
        "vocab": [[token, rng.choice(scores)] for token in tokens],
        "byte_fallback": fallback,
    }


def _bpe(rng, words, byte_level):
    prefix, suffix = rng.choice(["", "", "##"]), rng.choice(["", "</w>"])
    characters = [word for word in dict.fromkeys(words) if len(word) == 1]
    tokens = [start + one + end for one in characters for start in {"", prefix} for end in {"", suffix}]
    tokens, merges = sorted(token for token in tokens if rng.random() < 0.95), []
    for _ in range(150):
        left, right = rng.choices(tokens, k=2)
        if (
            right.startswith(prefix)
            and len(right) > len(prefix)
            and not (suffix and left.endswith(suffix))
            and len(left + right) < 14
        ):
            merges.append([left, right])
            tokens.append(left + right[len(prefix) :])
    fallback = not (prefix or suffix or byte_level) and rng.random() < 0.4
    tokens = dict.fromkeys(["[UNK]", *tokens, *[MARK, *spelling.FALLBACK_BYTES][: 200 * fallback]])
    return {
        "type": "BPE", "vocab": {token: id for id, token in enumerate(tokens)}, "merges": merges, "unk_token": "[UNK]",
        "continuing_subword_prefix": prefix or None, "end_of_word_suffix": suffix or None,
        "fuse_unk": rng.random() < 0.5, "byte_fallback": fallback, "ignore_merges": rng.random() < 0.3,
    }  # fmt: skip


def random_piece_tokenizer(rng):
    splits = _pre_tokenizers(rng)
    byte_level = any(step["type"] == "ByteLevel" for step in splits)
    characters = "".join(rng.sample(LETTERS, 12)) + "ab" + MARK
    symbols = list(spelling.to_text(characters.encode()) if byte_level else characters)
    words = symbols + [
        "".join(rng.choices(rng.choice([symbols, "ab", symbols[-4:]]), k=rng.randint(2, 5))) for _ in range(60)
    ]
    model = rng.choice([_wordpiece, _unigram, _bpe])(rng, words, byte_level)
    replace = {"type": "Replace", "pattern": {"String": MARK}, "content": " "}
    decoders = [
        None,
        {"type": "WordPiece", "prefix": "##", "cleanup": rng.random() < 0.7},
        {"type": "Metaspace", "replacement": MARK, "prepend_scheme": rng.choice(["always", "never"]), "split": True},
        {
            "type": "Sequence",
            "decoders": [replace, {"type": "Fuse"}, {"type": "Strip", "content": " ", "start": 1, "stop": 0}],
        },
    ]
    if model.get("end_of_word_suffix") and " " not in symbols:
        decoders += [{"type": "BPEDecoder", "suffix": "</w>"}] * 4
    added = [
        added_token(text, **{flag: rng.random() < 0.3 for flag in ("single_word", "lstrip", "rstrip", "special")})
        for text in rng.sample(["[UNK]", "<s>", "ab", "bb", "X."], rng.choice([0, 1, 3]))
    ]
    return {
        "version": "1.0",
        "added_tokens": added + [added_token("<N>", normalized=True)] * (rng.random() < 0.2),
        "normalizer": {
            "type": "Sequence",
            "normalizers": _within_the_limit([random_normalizer(rng) for _ in range(rng.choice([0, 1, 2, 4]))]),
        },
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        "decoder": BYTE_LEVEL if byte_level and rng.random() < 0.7 else rng.choice(decoders),
        "model": model,
    }


def encoded_by(tokenizer, texts):
    found = {}
    for text in texts:
        try:
            found[text] = tokenizer.encode(text, add_special_tokens=False)
        except BaseException as error:  # it panics on some of its own offsets
            assert type(error).__name__ == "PanicException"
    assert len(found) > len(set(texts)) // 3
    return found
