"""Reading BERT's vocab.txt: one token on each line, with the line's number as its id."""

from __future__ import annotations

import re

from fastbpe._formats import known_tokenizers, limits, templates, tokenizer_json
from fastbpe._formats.fields import damaged, unsupported
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.settings import TOKENIZER, Settings, text_of
from fastbpe._spec import Spec
from fastbpe._util.text_files import decode_text

_BERT_TOKENS = {"unk": "[UNK]", "sep": "[SEP]", "pad": "[PAD]", "cls": "[CLS]", "mask": "[MASK]"}
_MPNET_TOKENS = {"unk": "[UNK]", "sep": "</s>", "pad": "<pad>", "cls": "<s>", "mask": "<mask>"}


def _tokens(data: bytes) -> list[str]:
    limits.check_lines(data)
    if b"\0" in data:
        damaged("it contains NUL bytes")
    lines = re.split("\r\n|[\r\n]", decode_text(data, "the vocabulary").rstrip("\r\n"))
    if "" in lines:
        raise ValueError(
            f"line {lines.index('') + 1} is empty. A token's id is the number of its line, so it is not clear whether "
            "that line counts. Remove it, or put a token on it."
        )
    return lines


def detect(file: ModelFile) -> bool:
    return file.name.lower().endswith("vocab.txt") or not {b"[UNK]", b"[PAD]"}.isdisjoint(file.head.splitlines())


def read(file: ModelFile, options: LoadOptions) -> Spec:
    settings = Settings(file.folder)  # it always needs them, whatever it is called
    if (kind := settings.model_kind() or "bert") not in known_tokenizers.BERT_CLASSES:
        unsupported(f"the vocab.txt of the model type {kind:.60}")
    vocab = {text: token for token, text in enumerate(_tokens(file.data))}
    defaults = {f"{role}_token": text for role, text in (_MPNET_TOKENS if kind == "mpnet" else _BERT_TOKENS).items()}
    named = {role: settings.token_for(role, text) for role, text in defaults.items()}
    texts = {role: text_of(token) for role, token in named.items()}
    for role in ("unk_token", "cls_token", "sep_token"):
        if texts[role] not in vocab:
            raise ValueError(
                f"it has no line {texts[role]!r:.60}, which is its {role}. Is it a BERT vocabulary, and whole?"
            )
    if " " in next(iter(vocab)).strip():
        raise ValueError("its first line is not a token. Remove it, since a token's id is the number of its line.")
    lowers = settings.option("do_lower_case", bool)
    if lowers is None:
        lowers = bool(settings[TOKENIZER]) or not known_tokenizers.has_capitals(vocab)
    tokenizer = known_tokenizers.bert(
        vocab,
        texts["unk_token"],
        lowers=lowers,
        strips_accents=settings.option("strip_accents", bool),
        spaces_chinese=settings.option("tokenize_chinese_chars", bool) is not False,
    )
    start, end = ((texts[role], vocab[texts[role]]) for role in ("cls_token", "sep_token"))
    processor = templates.with_separator("RobertaProcessing" if kind == "mpnet" else "BertProcessing", start, end)
    special = known_tokenizers.special_tokens(sorted(filter(vocab.__contains__, texts.values()), key=vocab.__getitem__))
    if kind == "mpnet":
        special = [entry | {"lstrip": entry["content"] == texts["mask_token"]} for entry in special]
    spec = tokenizer_json.to_spec(
        file.name, tokenizer | {"post_processor": processor, "added_tokens": special}, b"", settings
    )
    return settings.with_markers(spec, vocab)
