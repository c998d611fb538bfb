"""From the entries of a SentencePiece model to a Spec that gives sentencepiece's own ids."""

from __future__ import annotations

import re
from array import array
from collections.abc import Collection, Mapping
from typing import NamedTuple

from fastbpe import _core
from fastbpe._formats.common import growth
from fastbpe._formats.common.fields import damaged, unsupported
from fastbpe._formats.sentencepiece.entries import BYTE, CONTROL, NORMAL, UNKNOWN, UNUSED, USER_DEFINED, Entries
from fastbpe._formats.tokenizer_json import json_models, merges
from fastbpe._spec import AddedToken, Spec, reserved_tokens
from fastbpe._spec.byte_level import FALLBACK_BYTES
from fastbpe._spec.models import (
    DECODE_ONLY,
    FALLBACK,
    NO_TOKENS,
    ORDINARY,
    Bpe,
    DeferredTokens,
    MergeList,
    PackedTokens,
    PieceModel,
    SymbolBpe,
    Unigram,
)
from fastbpe._spec.steps import (
    SPACE_MARK,
    Decoding,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    PrefixSpace,
    Replace,
    SentencePieceRules,
    Split,
    ToBytes,
)

_WORDS = (Split(f"{SPACE_MARK}*[^{SPACE_MARK}]+|{SPACE_MARK}+"),)


def check(entries: Entries) -> None:
    texts = entries.texts
    if len(set(texts)) < len(texts) or entries.kinds.count(UNKNOWN) != 1:
        damaged("a piece is listed twice, or there is not exactly one unknown piece")
    for text in set(map(texts.__getitem__, entries.of_kind(BYTE))) - FALLBACK_BYTES.keys():
        damaged(f"the byte piece {text!r:.60} does not name a byte")
    if entries.is_unigram:
        return
    normal = entries.texts_of(NORMAL)
    for character in _core.characters_not_in("".join(normal), "".join(entries.characters(NORMAL, USER_DEFINED))):
        if not (character.isascii() and entries.is_plain_bpe):
            text = next(text for text in normal if character in text)
            unsupported(f"the piece {text!r:.60}, which contains a character that is not a piece,")
    unused = list(map(texts.__getitem__, entries.of_kind(UNUSED)))
    mergeable = {*normal, *unused} if unused else set()
    for text in unused:
        halves = ((text[:at], text[at:]) for at in range(1, min(len(text), 8000)))
        if any(all(len(half) == 1 or half in mergeable for half in pair) for pair in halves):
            unsupported(f"the unused piece {text!r:.60}, which merges can reach,")


def _pack(entries: Entries, renamed: Collection[int], added: Collection[int]) -> PackedTokens:
    texts, kinds = entries.texts, entries.kinds
    fallback = {token: bytes([FALLBACK_BYTES[texts[token]]]) for token in entries.of_kind(BYTE)}
    single = [merges.from_characters(text, marks_spaces=True) for text in entries.characters(NORMAL)]
    merges.check_fallback(single + [(text, FALLBACK) for text in fallback.values()], marks_spaces=True)
    # Text with a byte whose piece was renamed is then an error, and never that special token.
    dropped = [t for t in added if t in renamed or (0 <= t < len(kinds) and kinds[t] in (CONTROL, USER_DEFINED))]
    others = {**fallback, kinds.index(UNKNOWN): entries.unknown_text.encode(), **dict.fromkeys(dropped)}
    uses = kinds.translate(bytes({NORMAL: ORDINARY, BYTE: FALLBACK}.get(kind, DECODE_ONLY) for kind in range(256)))
    text, lengths, ids, listed, uses = _core.pack_entries(texts, entries.scores, uses, others)
    return PackedTokens(text, lengths, ids, MergeList(listed, uses, by_character=True, whole_pieces=False))


def _piece_model(entries: Entries, tokens: PackedTokens, renamed: Collection[int]) -> PieceModel:
    unknown = entries.kinds.index(UNKNOWN)
    normal = [token for token in entries.of_kind(NORMAL) if token not in renamed]
    if entries.is_unigram:
        scores = array("f", entries.scores)
        lowest = min(map(scores.__getitem__, entries.of_kind(NORMAL)), default=0.0) - json_models.UNKNOWN_PENALTY
        for token in entries.of_kind(USER_DEFINED):
            scores[token] = 0.1 * (len(entries.texts[token].encode()) - 1)
        unused = tuple(sorted({*entries.of_kind(UNKNOWN, CONTROL, UNUSED, BYTE), *renamed}))
        doubles = array("d", scores).tobytes()
        return Unigram(tokens, doubles, unknown, array("f", [lowest])[0], entries.byte_fallback, True, unused)
    ids = {entries.texts[token]: token for token in normal}
    priorities = entries.priorities()
    listed = array("I")
    if sum(len(text) ** 2 for text in ids) > 1 << 32:
        unsupported("BPE without byte_fallback whose pieces are thousands of characters long,")
    for text, token in ids.items():
        for at in range(1, len(text)):
            if text[:at] in ids and text[at:] in ids:
                listed.extend((ids[text[:at]], ids[text[at:]], token, priorities[token]))
    unused = tuple(sorted(set(range(len(entries.texts))) - set(normal)))
    fallback = entries.byte_fallback
    return SymbolBpe(tokens, listed.tobytes(), unknown, fuses_unknown=True, byte_fallback=fallback, unused=unused)


def _with_piece_model(spec: Spec, entries: Entries, renamed: Mapping[int, str]) -> Spec:
    names = [renamed.get(token, text) for token, text in enumerate(entries.texts)]
    steps: tuple[Replace | ToBytes, ...] = (Replace(SPACE_MARK, " "),)
    if entries.byte_fallback:
        steps += (ToBytes("ByteFallback"),)
    decoding = spec.decoding._replace(steps=steps, texts=((entries.kinds.index(UNKNOWN), entries.unknown_text),))
    # Unigram's sums run over the whole text, and their rounding decides near ties. BPE can go a word at a time.
    has_words = not entries.is_unigram and entries.escapes and SPACE_MARK in entries.texts_of(NORMAL)
    has_words = has_words and not re.search(f"[^{SPACE_MARK} ]{SPACE_MARK}", " ".join(names))
    return spec._replace(
        pattern=_WORDS if has_words else (),
        model=_piece_model(entries, json_models.pack_names(dict(enumerate(names))), renamed),
        decoding=decoding,
    )


class Choices(NamedTuple):
    """What the settings of a folder can change, apart from the added tokens."""

    adds_space: bool
    first_only: bool = False  # the text after an added token gets no space
    renamed: Mapping[int, str] = {}


def _normalization(entries: Entries, choices: Choices) -> Normalization:
    doubles = choices.adds_space and not choices.first_only
    steps: list[NormalizerStep] = []
    if entries.rules or entries.collapses or entries.space_last or not entries.is_plain_bpe:
        symbols = tuple(entries.texts_of(USER_DEFINED))
        steps.append(
            SentencePieceRules(entries.rules, symbols, doubles, entries.space_last, entries.collapses, entries.escapes)
        )
    elif doubles:
        steps.append(PrefixSpace(doubles=True))
    growth.check(steps)
    if entries.escapes:
        steps.append(MarkSpaces())
    if choices.first_only:
        steps.append(PrefixSpace(first_only=True))
    return Normalization(tuple(steps), prefixes_tokens=False)


def _decoding(entries: Entries, adds_space: bool) -> Decoding:
    """Only a space that is written as the mark is stripped."""
    texts = entries.texts
    kept = {entries.kinds.index(UNKNOWN), *(token for token in entries.of_kind(BYTE) if texts[token] == "<0x20>")}
    if " " in "".join(texts):
        kept.update(token for token, text in enumerate(texts) if text[0] == " ")
    return Decoding(adds_space or entries.collapses, tuple(sorted(kept)), True, entries.collapses)


def without_model(name: str, entries: Entries, choices: Choices) -> Spec:
    """Returns the steps and the added tokens. The model comes last, because it depends on the final added tokens."""
    texts = entries.texts
    controls = {texts[token]: token for token in entries.of_kind(CONTROL) if token not in choices.renamed}
    # In Unigram the user's symbols compete with the other entries, by a high score.
    symbols = [] if entries.is_unigram else entries.of_kind(USER_DEFINED)
    defined = [
        AddedToken(texts[token], token, normalized=True)
        for token in symbols
        if token not in choices.renamed and not (entries.escapes and " " in texts[token])
    ]
    added = (*reserved_tokens(controls), *defined)
    decoding = _decoding(entries, choices.adds_space)
    return Spec(name, (), Bpe(NO_TOKENS), added, _normalization(entries, choices), decoding)


def with_model(spec: Spec, entries: Entries, renamed: Mapping[int, str]) -> Spec:
    special = spec.special_tokens()
    spec = spec._replace(bos_token_id=special.get(entries.bos), eos_token_id=special.get(entries.eos))
    if not entries.is_plain_bpe:
        return _with_piece_model(spec, entries, renamed)
    added = sorted({token.id for token in spec.added_tokens})
    changes = ascii((sorted(renamed), added)).encode()
    return spec._replace(model=Bpe(DeferredTokens([entries.data, changes], lambda: _pack(entries, renamed, added))))


def to_spec(name: str, entries: Entries) -> Spec:
    check(entries)
    return with_model(without_model(name, entries, Choices(entries.adds_space)), entries, {})
