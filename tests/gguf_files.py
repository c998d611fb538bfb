"""GGUF files of real tokenizers, written with llama.cpp's own package in the way that its converter writes them."""

import json

import encoder_models
import gguf
import real_models
import sentencepiece
import tokenizers
from sentencepiece.sentencepiece_model_pb2 import ModelProto

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED = range(1, 6)
# Each with its value of tokenizer.ggml.pre.
BYTE_LEVEL = {
    "gpt2": "gpt-2", "smollm2": "smollm", "pythia": "olmo", "deepseek": "deepseek-v3", "llama3_json": "llama-bpe",
    "qwen3": "qwen2",
}  # fmt: skip
NAMES = [*BYTE_LEVEL, "bert", "bert_cased", "llama2", "gemma3", "t5_pieces"]


def write(path, **values):
    """The keys are those after `tokenizer.ggml.`."""
    writer = gguf.GGUFWriter(path, "llama")
    for key, value in values.items():
        add = {str: writer.add_string, bool: writer.add_bool, int: writer.add_uint32}.get(type(value), writer.add_array)
        add(f"tokenizer.ggml.{key}", value)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    return path


def _source(name):
    return real_models.path_of(name) if name in real_models.MODELS else encoder_models.path_of(name)


def reference(name):
    """From a text to its ids. Only those from a tokenizer.json match special tokens."""
    if name in BYTE_LEVEL or name.startswith("bert"):
        tokenizer = tokenizers.Tokenizer.from_file(str(_source(name)))
        return lambda text: tokenizer.encode(text, add_special_tokens=False).ids
    return sentencepiece.SentencePieceProcessor(str(_source(name))).encode


def _of_json(name):
    content = json.loads(_source(name).read_text("utf-8"))
    added = {token["id"]: token for token in content["added_tokens"]}
    texts = {token: text for text, token in content["model"]["vocab"].items()} | {
        id: one["content"] for id, one in added.items()
    }
    tokens = [texts.get(token, f"[PAD{token}]") for token in range(max(texts) + 4)]
    kinds = [
        (CONTROL if added[token]["special"] else USER_DEFINED)
        if token in added
        else NORMAL
        if token in texts
        else UNUSED
        for token in range(len(tokens))
    ]
    if name in BYTE_LEVEL:
        merges = [merge if isinstance(merge, str) else " ".join(merge) for merge in content["model"]["merges"]]
        return {"model": "gpt2", "pre": BYTE_LEVEL[name], "tokens": tokens, "token_type": kinds, "merges": merges}
    tokens = [
        text if text[0] + text[-1] == "[]" else text[2:] if text[:2] == "##" else "\u2581" + text for text in tokens
    ]
    ids = {f"{role}_token_id": token for role, token in (("unknown", 100), ("seperator", 102), ("padding", 0))}
    cased = {"normalizer.lowercase": False, "normalizer.strip_accents": False} if name == "bert_cased" else {}
    return {"model": "bert", "tokens": tokens, "token_type": kinds, **ids, **cased}


def _of_pieces(name):
    proto = ModelProto.FromString(_source(name).read_bytes())
    options = proto.normalizer_spec
    values = {
        "model": "t5" if name == "t5_pieces" else "llama",
        "pre": "default",
        "tokens": [one.piece.replace("\u2581", " ") if one.type == USER_DEFINED else one.piece for one in proto.pieces],
        "scores": [one.score for one in proto.pieces],
        "token_type": [one.type for one in proto.pieces],
        "add_space_prefix": options.add_dummy_prefix,
        "unknown_token_id": proto.trainer_spec.unk_id,
    }
    if name == "t5_pieces":
        values |= {"remove_extra_whitespaces": True, "precompiled_charsmap": options.precompiled_charsmap}
    return values


def convert(name, folder):
    values = _of_json(name) if name in BYTE_LEVEL or name.startswith("bert") else _of_pieces(name)
    return write(folder / f"{name}.gguf", **values)
