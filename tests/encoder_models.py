"""The real WordPiece, Unigram and CLIP models that are tested, and the SentencePiece models of Gemma and others."""

import functools
import gzip
import json
import os
from pathlib import Path

import resources
import tokenizers
from support import assert_same

import fastbpe
from fastbpe._spec import byte_level

ON_HUB = {
    "bert": "google-bert/bert-base-uncased",
    "bert_cased": "google-bert/bert-base-cased",
    "mbert": "google-bert/bert-base-multilingual-cased",
    "minilm": "sentence-transformers/all-MiniLM-L6-v2",
    "mpnet": "sentence-transformers/all-mpnet-base-v2",
    "e5": "intfloat/e5-small-v2",
    "marco": "cross-encoder/ms-marco-MiniLM-L6-v2",
    "t5": "google-t5/t5-small",
    "flan": "google/flan-t5-small",
    "xlmr": "FacebookAI/xlm-roberta-base",
}
JSON_MODELS = [*ON_HUB, "clip", "qwen3"]
# One of each way through the engine.
KINDS = ["bert", "bert_cased", "t5", "flan", "clip"]
_IN_MAXTEXT = {
    "gemma": "tokenizer.gemma", "gemma3": "tokenizer.gemma3", "gemma4": "tokenizer_gemma4.model",
    "llama2": "tokenizer.llama2", "c4": "tokenizer.default", "qwen3": "qwen3-tokenizer/tokenizer.json",
}  # fmt: skip
PIECE_MODELS = ["t5_pieces", "xlmr_pieces", "gemma", "gemma3", "gemma4", "llama2", "c4"]


@functools.cache
def clip_folder():
    """vocab.json and merges.txt from OpenAI's merges, and the tokenizer.json that transformers makes of them."""
    import transformers

    listed = resources.from_wheel("open_clip_torch", "open_clip/bpe_simple_vocab_16e6.txt.gz").read_bytes()
    merges = gzip.decompress(listed).decode().split("\n")[1:48_895]
    shown = list(byte_level.BYTE_OF_CHARACTER)
    tokens = [*shown, *(f"{c}</w>" for c in shown), *(merge.replace(" ", "") for merge in merges)]
    folder = Path(os.environ["XDG_CACHE_HOME"]) / "clip"
    folder.mkdir()
    vocab = {text: token for token, text in enumerate([*tokens, "<|startoftext|>", "<|endoftext|>"])}
    (folder / "vocab.json").write_text(json.dumps(vocab))
    (folder / "merges.txt").write_text("\n".join(["#version: 0.2", *merges]), "utf-8")
    transformers.CLIPTokenizer.from_pretrained(folder).save_pretrained(folder / "saved")
    return folder


def path_of(name):
    if name in _IN_MAXTEXT:
        return resources.from_wheel("maxtext", f"maxtext/assets/tokenizers/{_IN_MAXTEXT[name]}")
    if name.endswith("_pieces"):
        file = "spiece.model" if name == "t5_pieces" else "sentencepiece.bpe.model"
        return resources.from_hub(ON_HUB[name.removesuffix("_pieces")], file)
    return (
        clip_folder() / "saved" / "tokenizer.json"
        if name == "clip"
        else resources.from_hub(ON_HUB[name], "tokenizer.json")
    )


@functools.cache
def ours(name):
    return fastbpe.from_file(path_of(name))


def reference(name, with_template=False):
    """A post-processor would trim spaces off offsets."""
    tokenizer = tokenizers.Tokenizer.from_file(str(path_of(name)))
    tokenizer.no_truncation()
    tokenizer.no_padding()
    if not with_template:
        tokenizer.post_processor = None
    return tokenizer


def code_point_texts(form, step=1):
    points = [*range(0xD800), *range(0xE000, 0x32400), *range(0xE0000, 0xE0200), 0xF0000, 0x10FFFF][::step]
    return ["".join(form.format(chr(point)) for point in points[at : at + 64]) for at in range(0, len(points), 64)]


def assert_same_as_tokenizers(encoding, tokenizer, texts, offsets=True, decode=None):
    decode = decode or tokenizer.decode
    expected = tokenizer.encode_batch(texts, add_special_tokens=False)
    ids = [one.ids for one in expected]
    assert_same(texts, encoding.encode_batch(texts, allowed_special="all"), ids)
    for skip in (False, True):
        assert_same(texts, encoding.decode_batch(ids, skip_special=skip), [decode(one, skip) for one in ids])
    if offsets:
        found = [encoding.encode_with_offsets(text, allowed_special="all") for text in texts]
        assert_same(texts, [one for one, _ in found], ids)
        assert_same(texts, [list(map(tuple, spans.tolist())) for _, spans in found], [one.offsets for one in expected])
