"""Small tokenizer.json files, made at random."""

import json
import shutil

from real_models import MARK

import fastbpe
from fastbpe._formats.tokenizer_json.pre_tokenizers import BEHAVIORS
from fastbpe._spec import byte_level as spelling
from fastbpe._spec import patterns

ALPHABET = ["a", "a", "b", " ", " ", "\n", "1", ".", "é", "e\u0301", "é\u0323", "中", "ﬁ", MARK]
BYTE_LEVEL = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": True, "use_regex": True}
FALLBACK_DECODERS = [
    {"type": "Replace", "pattern": {"String": MARK}, "content": " "},
    {"type": "ByteFallback"},
    {"type": "Fuse"},
    {"type": "Strip", "content": " ", "start": 1, "stop": 0},
]


def load(content, folder, **options):
    (folder / "toy.json").write_text(json.dumps(content))
    return fastbpe.from_file(folder / "toy.json", **options)


def plain_tokenizer(merges=(), **changes):
    tokens = [*spelling.BYTE_OF_CHARACTER, *(left + right for left, right in merges)]
    model = {"type": "BPE", "vocab": {token: id for id, token in enumerate(tokens)}, "merges": list(map(list, merges))}
    content = {"version": "1.0", "added_tokens": [], "pre_tokenizer": BYTE_LEVEL, "decoder": BYTE_LEVEL, "model": model}
    return content | changes


def added_token(text, id=0, **flags):
    usual = dict.fromkeys(("single_word", "lstrip", "rstrip", "normalized", "special"), False)
    return {"id": id, "content": text} | usual | flags


def random_words(rng, alphabet, count):
    return ["".join(rng.choices(rng.sample(alphabet, 4), k=rng.choice([1, 2, 3, 6, 12, 40]))) for _ in range(count)]


def random_merges(rng, symbols, count):
    """Several may make one token, some are listed twice, and their order need not be that of training."""
    tokens, merges = list(dict.fromkeys(symbols)), []
    for _ in range(count):
        left, right = (rng.choice(rng.choice([symbols, tokens])) for _ in range(2))
        if len(left + right) < 12:
            merges.append([left, right])
            tokens += [left + right] * (left + right not in tokens)
    if rng.random() < 0.5:
        rng.shuffle(merges)
    return tokens, merges


def random_split(rng, regex=None):
    """Any pre-tokenizer that only splits."""
    regex = regex or rng.choice([r"\s+", "a*", r"\p{L}", MARK, r"(.)\1", r"\b\w"])
    pattern = rng.choice([{"String": "."}, {"String": " "}, *[{"Regex": regex}] * 6])
    behavior = rng.choice(BEHAVIORS)
    others = [
        {"type": "Digits", "individual_digits": rng.random() < 0.7},
        {"type": "Punctuation", "behavior": behavior},
        {"type": "CharDelimiterSplit", "delimiter": rng.choice(" a中.")},
        {"type": "FixedLength", "length": rng.choice([1, 2, 5])},
        {"type": rng.choice(["Whitespace", "WhitespaceSplit", "BertPreTokenizer"] * 3 + ["UnicodeScripts"])},
    ]
    split = {"type": "Split", "pattern": pattern, "behavior": behavior, "invert": rng.random() < 0.3}
    return split if rng.random() < 0.5 else rng.choice(others)


def random_splits(rng):
    digits = {"type": "Digits", "individual_digits": rng.random() < 0.7}
    llama = {"type": "Split", "pattern": {"Regex": patterns.LLAMA3}, "behavior": "Isolated", "invert": False}
    one, two = random_split(rng), random_split(rng)
    return rng.choice([[], [], [], [digits], [llama], [one], [one, digits, two]])


def _steps_in_any_order(rng, byte_level):
    def byte_step():
        return BYTE_LEVEL | {"add_prefix_space": rng.random() < 0.5, "use_regex": rng.random() < 0.5}

    def metaspace():
        scheme, mark = rng.choice(["always", "first", "never"]), rng.choice([MARK, MARK, MARK, "a", "中"])
        return {"type": "Metaspace", "replacement": mark, "prepend_scheme": scheme, "split": rng.random() < 0.5}

    steps = [rng.choice([metaspace, metaspace, byte_step])() for _ in range(rng.choice([0, 0, 1, 2]))]
    steps.append(byte_step() if byte_level else metaspace())
    for _ in range(rng.choice([0, 1, 1, 2, 3])):
        steps.insert(rng.randint(0, len(steps)), random_split(rng))
    normalizers = [
        *[{"type": "Prepend", "prepend": " "}] * (rng.random() < 0.2),
        *[{"type": "Replace", "pattern": {"String": " "}, "content": MARK}] * (rng.random() < 0.2),
    ]
    marks = all(step.get("replacement", MARK) == MARK and step["type"] != "ByteLevel" for step in steps)
    return normalizers, steps, [BYTE_LEVEL] if byte_level else FALLBACK_DECODERS[not marks : 3]


def _byte_level_steps(rng):
    splits = random_splits(rng)
    last = BYTE_LEVEL | {"add_prefix_space": not splits and rng.random() < 0.5, "use_regex": rng.random() < 0.7}
    return [{"type": "Prepend", "prepend": " "}] * (rng.random() < 0.1), [*splits, last], [BYTE_LEVEL]


def _fallback_steps(rng):
    scheme, split = rng.choice(["always", "first", "never"]), rng.random() < 0.3
    metaspace = [{"type": "Metaspace", "replacement": MARK, "prepend_scheme": scheme, "split": split}]
    replace = [{"type": "Replace", "pattern": {"String": " "}, "content": MARK}]
    prepend = [{"type": "Prepend", "prepend": MARK}]
    choices = [(prepend + replace, []), (replace, []), ([], metaspace), ([], metaspace), (replace, metaspace), ([], [])]
    normalizers, first = rng.choice(choices)
    decoders = FALLBACK_DECODERS[not (normalizers or first) : rng.choice([3, 4])]
    return normalizers, first + random_splits(rng), decoders


def random_tokenizer(rng, byte_level=None, any_order=False):
    byte_level = rng.random() < 0.5 if byte_level is None else byte_level
    normalizers, splits, decoders = _byte_level_steps(rng) if byte_level else _fallback_steps(rng)
    if any_order:
        normalizers, splits, decoders = _steps_in_any_order(rng, byte_level)
    normalizers[:0] = rng.choice([[], [], [{"type": "NFC"}], [{"type": "NFKC"}]])
    characters = "".join(rng.sample(ALPHABET, 7))
    space = MARK if any(step["type"] in ("Replace", "Metaspace") for step in normalizers + splits) else " "
    characters += " "
    symbols = list(spelling.to_text(characters.encode()) if byte_level else characters.replace(" ", space))
    dropped = set(rng.sample(symbols, 1) if byte_level and rng.random() < 0.3 else [])
    tokens, merges = random_merges(rng, [symbol for symbol in symbols if symbol not in dropped], 60)
    if "a" in tokens:  # with a real space, which most models never meet
        tokens, merges = [*tokens, " ", " a"], [[" ", "a"], *merges]
    base = spelling.BYTE_OF_CHARACTER if byte_level else [f"<0x{byte:02X}>" for byte in range(256)]
    unreachable = ["".join(rng.choices(symbols, k=2)) for _ in range(5)]
    tokens = [token for token in dict.fromkeys([*base, *tokens, *unreachable]) if token not in dropped]
    if rng.random() < 0.5:
        rng.shuffle(tokens)

    candidates = ["<s>", "<s>a", "s>", "  ", "\n", "ab", "b", "1.", "é!", f"{MARK}x", "ﬁn", "1\u1eb9"]
    added = [
        added_token(text, **{flag: rng.random() < 0.3 for flag in ("single_word", "lstrip", "rstrip", "special")})
        | {"normalized": rng.random() < 0.5}
        for text in rng.sample(candidates, rng.choice([0, 1, 2, 5]))
    ]
    return {
        "version": "1.0",
        "added_tokens": added,
        "normalizer": {"type": "Sequence", "normalizers": normalizers},
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": splits},
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {
            "type": "BPE",
            "vocab": {token: id for id, token in enumerate(tokens)},
            "merges": merges,
            "byte_fallback": not byte_level,
            "ignore_merges": byte_level and rng.random() < 0.5,
        },
    }


def write_folder(folder, source, name="tokenizer.json", model=None, **settings):
    """Makes a model's folder from a tokenizer's file. `model` is the content of config.json."""
    shutil.copy(source, folder / name)
    (folder / "tokenizer_config.json").write_text(json.dumps(settings))
    if model:
        (folder / "config.json").write_text(json.dumps(model))
    return folder


def template_processor(single, pair):
    """Each item of a row is "A" or "B" for a text, or a token's text and id, and then a type id."""
    tokens = dict(item for item, _ in single + pair if not isinstance(item, str))

    def entry(item, type_id):
        if isinstance(item, str):
            return {"Sequence": {"id": item, "type_id": type_id}}
        return {"SpecialToken": {"id": item[0], "type_id": type_id}}

    return {
        "type": "TemplateProcessing",
        "single": [entry(*item) for item in single],
        "pair": [entry(*item) for item in pair],
        "special_tokens": {text: {"id": text, "ids": [token], "tokens": [text]} for text, token in tokens.items()},
    }
