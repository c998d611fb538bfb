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
# Values of tokenizer.ggml.pre that llama.cpp splits in the same way as the key.
ALIKE = {
    "glm4": "falcon3 falcon-h1 midm-2.0 jina-v5-nano lfm2 smaug-bpe chatglm-bpe glm5",
    "mpt": "jina-es jina-de gigachat jina-v2-es jina-v2-de a.x-4.0 mellum modern-bert jina-v1-en jina-v2-code jais "
    "exaone4 trillion granite-docling",
    "deepseek-r1-qwen": "kormo f2llmv2 domyn-edge stablelm2 megrez hunyuan grok-2 solar-open",
    "command-r": "codeshell exaone minerva-7b mellum2",
    "llama4": "kanana2 talkie inkling2 granite-embed-multi-97m minimax-m2",
    "deepseek-v3": "hunyuan-dense hy_v4 joyai-llm",
    "pixtral": "nemotron-3.5-embed",
}


def write(path, model_name=None, chat_template=None, **values):
    """The keys are those after `tokenizer.ggml.`."""
    writer = gguf.GGUFWriter(path, "llama")
    if model_name:
        writer.add_name(model_name)
    if chat_template:
        writer.add_chat_template(chat_template)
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
        text if kind != NORMAL or text[0] + text[-1] == "[]" else text[2:] if text[:2] == "##" else "\u2581" + text
        for text, kind in zip(tokens, kinds, strict=True)
    ]
    roles = {"unknown": 104, "bos": 0, "seperator": 2} if name == "mpnet" else {"unknown": 100, "seperator": 102}
    ids = {f"{role}_token_id": token for role, token in roles.items()} | {"padding_token_id": int(name == "mpnet")}
    cased = {"normalizer.lowercase": False, "normalizer.strip_accents": False} if name == "bert_cased" else {}
    return {"model": "bert", "tokens": tokens, "token_type": kinds, **ids, **cased}


def _of_pieces(name):
    proto = ModelProto.FromString(_source(name).read_bytes())
    options = proto.normalizer_spec
    values = {
        "model": "t5" if name.endswith("_pieces") else "llama",
        "pre": "default",
        "tokens": [one.piece.replace("\u2581", " ") if one.type == USER_DEFINED else one.piece for one in proto.pieces],
        "scores": [one.score for one in proto.pieces],
        "token_type": [one.type for one in proto.pieces],
        "add_space_prefix": options.add_dummy_prefix,
        "unknown_token_id": proto.trainer_spec.unk_id,
    }
    if name == "xlmr_pieces":  # fairseq's four tokens take the place of the first three
        values["tokens"][:3] = ["<s>", "<pad>", "</s>", "<unk>"]
        values["scores"][:3] = [0.0] * 4
        values["token_type"][:3] = [CONTROL, CONTROL, CONTROL, UNKNOWN]
        values["unknown_token_id"] = 3
    if name.endswith("_pieces"):
        values |= {"remove_extra_whitespaces": True, "precompiled_charsmap": options.precompiled_charsmap}
    return values


def values_of(name):
    return _of_json(name) if name in BYTE_LEVEL or name.startswith(("bert", "mpnet")) else _of_pieces(name)


def small_byte_level():
    """Its merges cross every boundary of its text, so each way of splitting gives other ids."""
    tokenizer = tokenizers.ByteLevelBPETokenizer()
    tokenizer.pre_tokenizer = tokenizers.pre_tokenizers.ByteLevel(False, use_regex=False)
    tokenizer.train_from_iterator(["The  other's 1234567 camelCase\n\n中文!"], 290, 1, show_progress=False)
    model = json.loads(tokenizer.to_str())["model"]
    tokens = sorted(model["vocab"], key=model["vocab"].get)
    return {"model": "gpt2", "tokens": tokens, "merges": list(map(" ".join, model["merges"]))}


def convert(name, folder):
    return write(folder / f"{name}.gguf", **values_of(name))
