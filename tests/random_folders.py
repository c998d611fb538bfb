"""Model folders with random settings, around the small vocabularies in stored/."""

import json
import shutil

import resources
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from toy_models import added_token

MODELS = resources.ROOT / "tests" / "stored" / "1ffe1da" / "models"
GENERIC = ["PreTrainedTokenizerFast", "TokenizersBackend"]
# For each format: its files, the classes that transformers does not rebuild differently, and its number of tokens.
FORMATS = {
    "byte_level": ({"byte_level.json": "tokenizer.json"}, GENERIC, 300),
    "chain": ({"chain.json": "tokenizer.json"}, GENERIC, 300),
    "metaspace": ({"metaspace.json": "tokenizer.json"}, GENERIC, 340),
    "prepend": ({"prepend.json": "tokenizer.json"}, GENERIC, 340),
    "pair": (
        {"pair/vocab.json": "vocab.json", "pair/merges.txt": "merges.txt"},
        ["GPT2Tokenizer", "GPT2TokenizerFast", "RobertaTokenizer", "Qwen2Tokenizer"],
        300,
    ),
    "pieces": ({"pieces.model": "tokenizer.model"}, GENERIC, 340),
    "ranks": ({"ranks.tiktoken": "tiktoken.model"}, GENERIC, 300),
}
WORDS = ["<x>", "<y>", "<|z|>", "<x>a", "<s>", "</s>", "<end>", "<pad>", "<unk>", "<|endoftext|>", "he", "text", "ﬁn"]
FILLERS = ["", " ", " ", "  ", "a", "the", "other", "\n", "12", ".", "fin", "<tool>", "é"]
ROLES = ["bos_token", "eos_token", "eos_token", "unk_token", "pad_token", "mask_token", "image_token"]


def _entry(rng, text=None):
    flags = {flag: rng.random() < 0.25 for flag in ("single_word", "lstrip", "rstrip", "normalized")}
    entry = added_token(text or rng.choice(WORDS), **flags, special=rng.random() < 0.6)
    del entry["id"]
    return entry


def _named_tokens(rng, as_json):
    def token():
        return rng.choice(WORDS) if rng.random() < 0.7 else as_json(_entry(rng))

    settings = {role: rng.choice([token(), token(), token(), None]) for role in rng.sample(ROLES, rng.randrange(4))}
    if rng.random() < 0.35:
        settings["additional_special_tokens"] = rng.sample(WORDS, rng.randrange(3))
    if rng.random() < 0.25:
        choices = [rng.sample(WORDS, 2), {"audio_token": rng.choice(WORDS)}, {}, []]
        settings["extra_special_tokens"] = rng.choice(choices)
    return settings


def write_folder(rng, folder):
    """Returns the pattern that fastbpe needs, if any."""
    kind = rng.choice(list(FORMATS))
    files, classes, size = FORMATS[kind]
    for source, name in files.items():
        shutil.copy(MODELS / source, folder / name)
    if kind == "pieces":
        # With a user-defined symbol, transformers also takes any stretch that spells a whole piece for that piece.
        proto = ModelProto.FromString((folder / "tokenizer.model").read_bytes())
        proto.pieces[3].type = ModelProto.SentencePiece.CONTROL
        (folder / "tokenizer.model").write_bytes(proto.SerializeToString())
    config = {
        "tokenizer_class": rng.choice(classes),
        **_named_tokens(rng, lambda entry: entry | {"__type": "AddedToken"}),
    }
    texts = rng.sample(WORDS, rng.randrange(5))
    ids = rng.sample([*range(size, size + 7), 1, 2], len(texts))
    if rng.random() < 0.5:
        config["added_tokens_decoder"] = {str(token): _entry(rng, text) for token, text in zip(ids, texts, strict=True)}
    if rng.random() < 0.4:
        (folder / "added_tokens.json").write_text(json.dumps(dict(zip(texts, ids, strict=True))))
    if rng.random() < 0.5:
        (folder / "special_tokens_map.json").write_text(json.dumps(_named_tokens(rng, dict)))
    for option in ("add_prefix_space", "legacy", "add_bos_token"):
        if rng.random() < 0.2:
            config[option] = rng.random() < 0.5
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return "llama3" if kind == "ranks" else None


def random_texts(rng, count):
    return [*WORDS, *("".join(rng.choices(WORDS + FILLERS * 2, k=rng.randrange(8))) for _ in range(count))]
