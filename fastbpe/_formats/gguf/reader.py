"""Reading the tokenizer in a GGUF file, as the tokenizer that it was converted from."""

from __future__ import annotations

import re
from array import array
from typing import Any

from fastbpe._formats import added_tokens, limits
from fastbpe._formats.fields import REQUIRED, damaged, unsupported
from fastbpe._formats.folder.settings import Settings
from fastbpe._formats.gguf import gguf_metadata
from fastbpe._formats.gguf.families import FAMILIES
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.sentencepiece import conversion
from fastbpe._formats.sentencepiece.conversion import BYTE, CONTROL, NORMAL, UNKNOWN, UNUSED, USER_DEFINED
from fastbpe._formats.tokenizer_json import post_processors
from fastbpe._formats.tokenizer_json import reader as tokenizer_json
from fastbpe._formats.vocab_files import known_tokenizers
from fastbpe._formats.vocab_files.known_tokenizers import byte_level
from fastbpe._spec import SPACE_MARK, AddedToken, Spec, WordPiece

PREFIX = "tokenizer.ggml."
_PHI_3_UNSTRIPPED = ("<unk>", "<s>", "<|endoftext|>")


class _Vocabulary:
    def __init__(self, metadata: dict[str, Any]) -> None:
        self._metadata = metadata
        if f"{PREFIX}tokens" not in metadata:
            raise ValueError("it is a GGUF file with no tokenizer. Of a model in several parts, use the first.")
        self.texts = self.strings("tokens")
        limits.check_count(len(self.texts), "tokens")
        kinds = self.each("token_type", int, [NORMAL] * len(self.texts))
        if not self.texts or not set(kinds) <= set(range(NORMAL, BYTE + 1)):
            damaged("it has no tokens, or one of an unknown type")
        self.kinds = bytes(kinds)

    def value(self, key: str, kind: type, default: Any = REQUIRED) -> Any:
        value = self._metadata.get(PREFIX + key, default)
        if value is REQUIRED or (value is not default and type(value) is not kind):
            damaged(f"{PREFIX}{key} is missing, or has the wrong type")
        return value

    def name(self, key: str) -> str:
        return str(self.value(key, bytes, b""), "utf-8", "replace")

    def listed(self, key: str, kind: type, default: Any = REQUIRED) -> list[Any]:
        values: list[Any] = self.value(key, list, default)
        return values if set(map(type, values)) <= {kind} else damaged(f"{PREFIX}{key} has the wrong type")

    def each(self, key: str, kind: type, default: Any = REQUIRED) -> list[Any]:
        values = self.listed(key, kind, default)
        return (
            values
            if len(values) == len(self.texts)
            else damaged(f"{PREFIX}{key} does not have one value for each token")
        )

    def strings(self, key: str) -> list[str]:
        try:
            return list(map(bytes.decode, self.listed(key, bytes)))
        except UnicodeDecodeError as error:
            damaged(f"{PREFIX}{key} has {error.object!r:.60}, which is not UTF-8")

    def marker(self, role: str, usual: str | None = None) -> post_processors.Marker | None:
        token = self.value(f"{role}_token_id", int, self.texts.index(usual) if usual in self.texts else None)
        return (self.texts[token], token) if token is not None and 0 <= token < len(self.texts) else None

    def template(self, adds_bos: bool, adds_eos: bool, *, separates_pairs: bool = False) -> dict[str, Any] | None:
        """Returns the post-processor. The arguments are the defaults, for the keys that the file leaves out."""
        bos = self.marker("bos", "<s>") if self.value("add_bos_token", bool, adds_bos) else None
        eos = self.marker("eos", "</s>") if self.value("add_eos_token", bool, adds_eos) else None
        if bos and eos and bos[0] == "[CLS]":
            return post_processors.with_separator("BertProcessing", bos, eos)
        if bos and eos and self.value("add_sep_token", bool, separates_pairs):
            return post_processors.with_separator("RobertaProcessing", bos, eos)
        if eos and not bos and separates_pairs:  # as T5 does
            return post_processors.of_rows([("A", 0), (eos, 0)], [("A", 0), (eos, 0), ("B", 0), (eos, 0)])
        return post_processors.around_each_text(bos, eos)

    def ids(self, texts: list[str]) -> dict[str, int]:
        """Conversion fills a vocabulary up to the model's size with unused tokens."""
        ids = {text: token for token, text in enumerate(texts) if self.kinds[token] != UNUSED}
        if len(ids) + self.kinds.count(UNUSED) < len(texts):
            damaged("it lists a token twice")
        return ids

    def added_tokens(self, texts: list[str]) -> list[dict[str, Any]]:
        kinds = zip(texts, self.kinds, strict=True)
        return [
            {"content": text, "special": kind != USER_DEFINED, "normalized": False}
            for text, kind in kinds
            if kind in (CONTROL, UNKNOWN, USER_DEFINED)
        ]


def _byte_level_bpe(vocabulary: _Vocabulary) -> dict[str, Any]:
    name = vocabulary.name("pre")
    if name not in FAMILIES:
        unsupported(f"{PREFIX}pre = {name!r:.60}, which is none of {', '.join(sorted(FAMILIES))},")
    family = FAMILIES[name]
    if vocabulary.value("add_space_prefix", bool, False):
        unsupported(f"{PREFIX}add_space_prefix in a byte-level model")
    model = {"vocab": vocabulary.ids(vocabulary.texts), "merges": vocabulary.strings("merges")}
    return {
        "added_tokens": vocabulary.added_tokens(vocabulary.texts),
        "normalizer": {"type": "NFC"} if vocabulary.value("normalizer.nfc", bool, family.composes) else None,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": family.steps},
        "post_processor": vocabulary.template(family.adds_bos, False, separates_pairs=family.separates_pairs),
        "decoder": byte_level(True),
        "model": {"type": "BPE", "ignore_merges": family.whole_pieces, **model},
    }


def _wordpiece(vocabulary: _Vocabulary) -> dict[str, Any]:
    """Conversion takes the ## off a token that continues a word, and marks one that starts a word instead."""
    texts = [
        text[1:]
        if text.startswith(SPACE_MARK)
        else text
        if kind != NORMAL or text[:1] + text[-1:] == "[]"
        else "##" + text
        for text, kind in zip(vocabulary.texts, vocabulary.kinds, strict=True)
    ]
    start, end = vocabulary.marker("cls") or vocabulary.marker("bos", "[CLS]"), vocabulary.marker("seperator", "[SEP]")
    unknown = vocabulary.marker("unknown", "[UNK]")
    if not (start and end and unknown):
        damaged("it does not say which tokens are [CLS], [SEP] and [UNK]")
    lowers = vocabulary.value("normalizer.lowercase", bool, not known_tokenizers.has_capitals(texts))
    strips_accents = vocabulary.value("normalizer.strip_accents", bool, None)
    tokenizer = known_tokenizers.bert(
        vocabulary.ids(texts), texts[unknown[1]], lowers=lowers, strips_accents=strips_accents
    )
    kind = "RobertaProcessing" if texts[start[1]] == "<s>" else "BertProcessing"
    processor = post_processors.with_separator(kind, (texts[start[1]], start[1]), (texts[end[1]], end[1]))
    return tokenizer | {"added_tokens": vocabulary.added_tokens(texts), "post_processor": processor}


def _gemma(vocabulary: _Vocabulary) -> dict[str, Any]:
    """BPE on characters, with a list of merges in place of scores."""
    if vocabulary.value("add_space_prefix", bool, False):
        unsupported(f"{PREFIX}add_space_prefix in a model of the kind gemma4")
    model = {"vocab": vocabulary.ids(vocabulary.texts), "merges": vocabulary.strings("merges")}
    decoders = [{"type": "Replace", "pattern": {"String": SPACE_MARK}, "content": " "}, {"type": "ByteFallback"}]
    return {
        "added_tokens": vocabulary.added_tokens(vocabulary.texts),
        "normalizer": {"type": "Replace", "pattern": {"String": " "}, "content": SPACE_MARK},
        "post_processor": vocabulary.template(True, False),
        "decoder": {"type": "Sequence", "decoders": decoders},
        "model": {"type": "BPE", "byte_fallback": True, **model},
    }


_AS_TOKENIZER_JSON = {"gpt2": _byte_level_bpe, "bert": _wordpiece, "gemma4": _gemma}


def _require_scores(content: conversion.Pieces) -> None:
    """Conversion gives every token the same score if the model's folder has no SentencePiece file."""
    scores = array("f", content.scores)
    of_merged = [scores[token] for token in content.of_kind(NORMAL) if len(content.texts[token]) > 1]
    if len(of_merged) > 1 and len(set(of_merged)) == 1:
        raise ValueError(
            f"all its tokens have the score {of_merged[0]:g}, so the order of its merges was lost when it was "
            "converted. Load the model's own tokenizer.json."
        )


def _with_stripping(spec: Spec, model_name: str) -> Spec:
    """The format has no flags for added tokens, so those that take white space are known by their model."""
    tokens = added_tokens.tokens_of(spec)
    if re.search("phi[- ]?3", model_name, re.IGNORECASE):
        changed = [token._replace(rstrip=token.text not in _PHI_3_UNSTRIPPED, normalized=False) for token in tokens]
    elif spec.template.before and spec.template.after:  # an encoder; only the mask token of BERT itself takes none
        masks = ("<mask>",) if isinstance(spec.model, WordPiece) else ("<mask>", "[MASK]")
        changed = [token._replace(lstrip=token.text in masks) for token in tokens]
    else:
        return spec
    return spec if changed == tokens else added_tokens.with_tokens(spec, changed)


def _sentencepiece(name: str, vocabulary: _Vocabulary, is_unigram: bool, data: bytes) -> Spec:
    kinds, unknown = bytearray(vocabulary.kinds), vocabulary.marker("unknown", "<unk>")
    if unknown and kinds.count(UNKNOWN) > (kinds[unknown[1]] == UNKNOWN):
        # Conversion fills some vocabularies, such as Phi-3's, with tokens of this type.
        kinds = kinds.replace(bytes([UNKNOWN]), bytes([UNUSED]))
        kinds[unknown[1]] = vocabulary.kinds[unknown[1]]
    # Conversion makes it a control token if the model's settings list it as special.
    unknown_is_special = unknown is not None and kinds[unknown[1]] == CONTROL and UNKNOWN not in kinds
    if unknown and unknown_is_special:
        kinds[unknown[1]] = UNKNOWN
    # It also writes the marks in the user's symbols as spaces.
    texts = [
        text.replace(" ", SPACE_MARK) if kind == USER_DEFINED else text
        for text, kind in zip(vocabulary.texts, kinds, strict=True)
    ]
    if "" in texts:
        damaged("a token has no text")
    content = conversion.Pieces(
        texts,
        array("f", vocabulary.each("scores", float)).tobytes(),
        bytes(kinds),
        is_unigram,
        byte_fallback=BYTE in kinds,
        rules=bytes(byte & 0xFF for byte in vocabulary.listed("precompiled_charsmap", int, [])),
        adds_space=vocabulary.value("add_space_prefix", bool, not is_unigram),
        collapses=vocabulary.value("remove_extra_whitespaces", bool, False),
    )
    _require_scores(content)
    spec = conversion.to_spec(name, content, data, Settings(None))
    if unknown and unknown_is_special:
        spec = spec._replace(added_tokens=(*spec.added_tokens, AddedToken(*unknown, special=True)))
    processor = vocabulary.template(not is_unigram, is_unigram, separates_pairs=is_unigram)
    return spec._replace(template=post_processors.read(processor))


def detect(file: ModelFile) -> bool:
    return file.head.startswith(gguf_metadata.MAGIC) and b"\0" in file.head[4:8]


def read(file: ModelFile, options: LoadOptions) -> Spec:
    metadata, data = gguf_metadata.read(file.file)
    vocabulary = _Vocabulary(metadata)
    model = vocabulary.name("model")
    known = {"gpt2": ("nfc",), "bert": ("lowercase", "strip_accents")}.get(model, ())
    for key, value in metadata.items():
        if key.startswith(f"{PREFIX}normalizer.") and key.rpartition(".")[2] not in known and value:
            unsupported(f"the key {key!r:.80} in this model")
    if model in ("llama", "t5"):
        spec = _sentencepiece(file.name, vocabulary, model == "t5", data)
    elif model in _AS_TOKENIZER_JSON:
        spec = tokenizer_json.to_spec(file.name, _AS_TOKENIZER_JSON[model](vocabulary), data)
    else:
        unsupported(f"{PREFIX}model = {model!r:.60}")
    spec = _with_stripping(spec, str(metadata.get("general.name")))
    bos, eos, pad = (vocabulary.marker(role) for role in ("bos", "eos", "padding"))
    return spec._replace(
        bos_token_id=bos[1] if bos else spec.bos_token_id,
        eos_token_id=eos[1] if eos else spec.eos_token_id,
        pad_token_id=pad[1] if pad else None,
    )
