"""The steps that go around the bare vocabularies of BERT and CLIP."""

from __future__ import annotations

from collections.abc import Iterable

from fastbpe._formats.common import added_tokens
from fastbpe._formats.tokenizer_json.json_models import ListedBpe, ListedWordPiece
from fastbpe._formats.tokenizer_json.normalizers import BertNormalizer
from fastbpe._formats.tokenizer_json.parts import Parts
from fastbpe._formats.tokenizer_json.pre_tokenizers import BertPreTokenizer, ByteLevel
from fastbpe._spec.steps import JoinWords, MapCharacters, ReplacePattern, Split, ToBytes, UnicodeForm
from fastbpe._spec.template import Separators, Slot, Template

CLIP_START, CLIP_END, CLIP_SUFFIX = "<|startoftext|>", "<|endoftext|>", "</w>"
_CLIP_PATTERN = r"<\|startoftext\|>|<\|endoftext\|>|'s|'t|'re|'ve|'m|'ll|'d|[\p{L}]+|[\p{N}]|[^\s\p{L}\p{N}]+"


def has_capitals(tokens: Iterable[str]) -> bool:
    """Tells whether a WordPiece vocabulary is for text that keeps its case. Those like [CLS] do not count."""
    return any(token.isascii() and token.isalpha() and not token.islower() for token in tokens)


def bert(vocab: dict[str, int], unknown: str, normalizer: BertNormalizer) -> Parts:
    return Parts(ListedWordPiece(vocab, unknown), (normalizer,), (BertPreTokenizer(),), (JoinWords("##", cleans=True),))


def is_clip(vocab: dict[str, int]) -> bool:
    return vocab.keys() >= {CLIP_START, CLIP_END, f"a{CLIP_SUFFIX}"}


def clip(vocab: dict[str, int], merges: list[str]) -> Parts:
    start, end = (Slot(vocab[text], text=text) for text in (CLIP_START, CLIP_END))
    parts = Parts(
        ListedBpe(vocab, merges, unknown=CLIP_END, suffix=CLIP_SUFFIX),
        (UnicodeForm("NFC"), ReplacePattern(r"\s+", " "), MapCharacters("Lowercase")),
        (Split(_CLIP_PATTERN, "Removed", invert=True), ByteLevel()),
        (ToBytes("ByteLevel"),),
        Template((Separators(start, end, as_roberta=True),)),
        pad_token=end.text,
        pad_token_id=end.id,
    )
    return parts.adding(added_tokens.special((CLIP_START, CLIP_END)))
