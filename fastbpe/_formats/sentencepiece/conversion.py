"""From the pieces of a SentencePiece model to a Spec. Both `.model` and GGUF files hold them.

Here a piece is what sentencepiece calls one: an entry of the vocabulary.
"""

from __future__ import annotations

import itertools
import re
from array import array
from collections.abc import Collection
from typing import NamedTuple

from fastbpe import _core
from fastbpe._formats import added_tokens, growth
from fastbpe._formats.fields import damaged, unsupported
from fastbpe._formats.folder.settings import Settings, text_of
from fastbpe._formats.tokenizer_json import json_models, merges
from fastbpe._spec import (
    DECODE_ONLY,
    FALLBACK,
    NO_TOKENS,
    ORDINARY,
    SPACE_MARK,
    AddedToken,
    Decoding,
    DeferredTokens,
    MarkSpaces,
    MergeList,
    Normalization,
    NormalizerStep,
    PackedTokens,
    PieceModel,
    PrefixSpace,
    Replace,
    SentencePieceRules,
    Spec,
    Split,
    SymbolBpe,
    ToBytes,
    Unigram,
)
from fastbpe._spec.byte_level import FALLBACK_BYTES

NORMAL, UNKNOWN, CONTROL, USER_DEFINED, UNUSED, BYTE = range(1, 7)
UNKNOWN_TEXT = " \u2047 "
_WORDS = (Split(f"{SPACE_MARK}*[^{SPACE_MARK}]+|{SPACE_MARK}+"),)


class Pieces(NamedTuple):
    texts: list[str]
    scores: bytes  # a float32 for each
    kinds: bytes
    is_unigram: bool
    byte_fallback: bool
    rules: bytes  # a precompiled_charsmap
    adds_space: bool
    collapses: bool
    space_last: bool = False
    escapes: bool = True
    unknown_text: str = UNKNOWN_TEXT
    bos: str = "<s>"
    eos: str = "</s>"

    def _are(self, kinds: Collection[int]) -> bytes:
        return self.kinds.translate(bytes(kind in kinds for kind in range(256)))

    def of_kind(self, *kinds: int) -> list[int]:
        return [match.start() for match in re.finditer(b"\1", self._are(kinds))]

    def texts_of(self, *kinds: int) -> list[str]:
        return list(itertools.compress(self.texts, self._are(kinds)))

    def characters(self, *kinds: int) -> list[str]:
        return [text for text in itertools.compress(self.texts, self._are(kinds)) if len(text) == 1]

    def priorities(self) -> list[int]:
        """Low for a high score. In the bits of a float, -0.0 is below 0.0."""
        return [bits if bits >> 31 else 0x7FFFFFFF - bits for bits in array("I", self.scores)]

    @property
    def is_plain_bpe(self) -> bool:
        return not self.is_unigram and self.byte_fallback and self.escapes


def _check(pieces: Pieces) -> None:
    texts = pieces.texts
    if len(set(texts)) < len(texts) or pieces.kinds.count(UNKNOWN) != 1:
        damaged("a piece is listed twice, or there is not exactly one unknown piece")
    for text in set(map(texts.__getitem__, pieces.of_kind(BYTE))) - FALLBACK_BYTES.keys():
        damaged(f"the byte piece {text!r:.60} does not name a byte")
    if pieces.is_unigram:
        return
    normal = pieces.texts_of(NORMAL)
    for character in _core.characters_not_in("".join(normal), "".join(pieces.characters(NORMAL, USER_DEFINED))):
        if not (character.isascii() and pieces.is_plain_bpe):
            text = next(text for text in normal if character in text)
            unsupported(f"the piece {text!r:.60}, which contains a character that is not a piece,")
    unused = list(map(texts.__getitem__, pieces.of_kind(UNUSED)))
    mergeable = {*normal, *unused} if unused else set()
    for text in unused:
        halves = ((text[:at], text[at:]) for at in range(1, min(len(text), 8000)))
        if any(all(len(half) == 1 or half in mergeable for half in pair) for pair in halves):
            unsupported(f"the unused piece {text!r:.60}, which merges can reach,")


def _pack(pieces: Pieces, renamed: Collection[int], added: Collection[int]) -> PackedTokens:
    texts, kinds = pieces.texts, pieces.kinds
    fallback = {token: bytes([FALLBACK_BYTES[texts[token]]]) for token in pieces.of_kind(BYTE)}
    single = [merges.from_characters(text, marks_spaces=True) for text in pieces.characters(NORMAL)]
    merges.check_fallback(single + [(text, FALLBACK) for text in fallback.values()], marks_spaces=True)
    # Text with a byte whose piece was renamed is then an error, and never that special token.
    dropped = [t for t in added if t in renamed or (0 <= t < len(kinds) and kinds[t] in (CONTROL, USER_DEFINED))]
    others = {**fallback, kinds.index(UNKNOWN): pieces.unknown_text.encode(), **dict.fromkeys(dropped)}
    uses = kinds.translate(bytes({NORMAL: ORDINARY, BYTE: FALLBACK}.get(kind, DECODE_ONLY) for kind in range(256)))
    text, lengths, ids, listed, uses = _core.pack_pieces(texts, pieces.scores, uses, others)
    return PackedTokens(text, lengths, ids, MergeList(listed, uses, by_character=True, whole_pieces=False))


def _piece_model(pieces: Pieces, renamed: Collection[int]) -> PieceModel:
    unknown, normal = pieces.kinds.index(UNKNOWN), [token for token in pieces.of_kind(NORMAL) if token not in renamed]
    if pieces.is_unigram:
        scores = array("f", pieces.scores)
        lowest = min(map(scores.__getitem__, pieces.of_kind(NORMAL)), default=0.0) - json_models.UNKNOWN_PENALTY
        for token in pieces.of_kind(USER_DEFINED):
            scores[token] = 0.1 * (len(pieces.texts[token].encode()) - 1)
        unused = tuple(sorted({*pieces.of_kind(UNKNOWN, CONTROL, UNUSED, BYTE), *renamed}))
        doubles = array("d", scores).tobytes()
        return Unigram(doubles, unknown, array("f", [lowest])[0], pieces.byte_fallback, True, unused)
    ids, priorities, listed = {pieces.texts[token]: token for token in normal}, pieces.priorities(), array("I")
    if sum(len(text) ** 2 for text in ids) > 1 << 32:
        unsupported("BPE without byte_fallback whose pieces are thousands of characters long,")
    for text, token in ids.items():
        for at in range(1, len(text)):
            if text[:at] in ids and text[at:] in ids:
                listed.extend((ids[text[:at]], ids[text[at:]], token, priorities[token]))
    unused = tuple(sorted(set(range(len(pieces.texts))) - set(normal)))
    return SymbolBpe(listed.tobytes(), unknown, fuses_unknown=True, byte_fallback=pieces.byte_fallback, unused=unused)


def _with_piece_model(spec: Spec, pieces: Pieces, renamed: dict[int, str]) -> Spec:
    names = [renamed.get(token, text) for token, text in enumerate(pieces.texts)]
    steps = (Replace(SPACE_MARK, " "), ToBytes("ByteFallback"))[: 1 + pieces.byte_fallback]
    decoding = spec.decoding._replace(steps=steps, texts=((pieces.kinds.index(UNKNOWN), pieces.unknown_text),))
    # Unigram's sums run over the whole text, and their rounding decides near ties. BPE can go a word at a time.
    has_words = not pieces.is_unigram and pieces.escapes and SPACE_MARK in pieces.texts_of(NORMAL)
    has_words = has_words and not re.search(f"[^{SPACE_MARK} ]{SPACE_MARK}", " ".join(names))
    return spec._replace(
        pattern=_WORDS if has_words else (),
        tokens=json_models.pack_names({}, names),
        model=_piece_model(pieces, renamed),
        decoding=decoding,
    )


def _new_names(pieces: Pieces, settings: Settings) -> dict[int, str]:
    """A token that the settings list at a piece's id renames that piece, unless another piece has the name."""
    texts = pieces.texts
    listed = {token: text_of(entry) for token, entry in settings.listed_tokens().items() if 0 <= token < len(texts)}
    names = {token: name for token, name in listed.items() if name not in (texts[token], "")}
    if not names:
        return names
    kept = {text for token, text in enumerate(texts) if token not in listed}
    names = {token: name for token, name in names.items() if name not in kept}
    if len({names.get(token, text) for token, text in enumerate(texts)}) < len(texts):
        unsupported("giving two pieces the same name in added_tokens_decoder")
    for token in names:
        if pieces.kinds[token] == UNKNOWN or (pieces.kinds[token] == NORMAL and len(texts[token]) == 1):
            unsupported(f"renaming the piece {texts[token]!r} to {names[token]!r:.60} in added_tokens_decoder")
    return names


def _normalization(pieces: Pieces, settings: Settings) -> tuple[Normalization, bool]:
    """Also whether it adds a space."""
    tokenizer_class, wanted = settings.tokenizer_class(), settings.option("add_prefix_space", bool)
    is_known = tokenizer_class.is_generic or tokenizer_class.steps == "pieces"
    if wanted is None or (is_known and tokenizer_class.prefix_space == "ignored"):
        wanted = pieces.adds_space
    elif wanted != pieces.adds_space and not is_known:
        raise ValueError(
            "the settings beside it change the prefix space (add_prefix_space), and only the model's own class knows "
            "how. Load it with transformers, and call save_pretrained to write a tokenizer.json."
        )
    first_only = wanted and settings.option("legacy", bool) is False
    steps: list[NormalizerStep] = [PrefixSpace(doubles=True)] * (wanted and not first_only)
    if pieces.rules or pieces.collapses or pieces.space_last or not pieces.is_plain_bpe:
        symbols = tuple(pieces.texts_of(USER_DEFINED))
        steps = [
            SentencePieceRules(pieces.rules, symbols, bool(steps), pieces.space_last, pieces.collapses, pieces.escapes)
        ]
    growth.check(steps)
    steps += [MarkSpaces()] * pieces.escapes
    steps += [PrefixSpace(first_only=True)] * first_only
    return Normalization(tuple(steps), prefixes_tokens=False), wanted


def _with_settings(
    spec: Spec, texts: list[str], settings: Settings, defaults: dict[str, str], old_controls: list[str], prefixes: bool
) -> Spec:
    ids, symbols = {text: token for token, text in enumerate(texts)}, {token.text for token in spec.added_tokens}
    listed, tokenizer_class = settings.listed_tokens(), settings.tokenizer_class()
    # In transformers the control pieces are the extra tokens, unless tokenizer_config.json has its own list.
    controls = {} if tokenizer_class.name and settings.has_extra_tokens() else spec.special_tokens
    own = added_tokens.tokens_of(spec._replace(special_tokens=controls))
    tokens = settings.add_tokens(own, ids.get, len(texts), defaults=defaults, older_extras=not tokenizer_class.name)
    if controls and tokenizer_class.name:  # transformers adds a renamed control piece again, under a new id
        present = {token.text for token in tokens}
        entries = [{"content": text, "special": True} for text in old_controls if text not in present]
        tokens = added_tokens.add_tokens(tokens, entries, ids.get, len(texts))
    listed_texts = set(map(text_of, listed.values()))

    def adapted(token: AddedToken) -> AddedToken:
        if token.text in symbols and (not prefixes or SPACE_MARK in token.text or token.text not in listed_texts):
            return token._replace(normalized=True)  # as sentencepiece matches its user-defined symbols
        if prefixes and token.normalized and token.text not in listed_texts and tokenizer_class.is_generic:
            unsupported(f"the normalized special token {token.text!r:.60} in a model that adds a prefix space")
        # The text after an added token then gets a prefix space of its own.
        return token._replace(normalized=False) if prefixes else token

    return added_tokens.with_tokens(spec, map(adapted, tokens))


def to_spec(name: str, pieces: Pieces, data: bytes, settings: Settings) -> Spec:
    """`data` must differ between any two vocabularies."""
    _check(pieces)
    texts, renamed, unknown = pieces.texts, _new_names(pieces, settings), pieces.kinds.index(UNKNOWN)
    ids = {texts[token]: token for token in pieces.of_kind(CONTROL)}
    controls = {text: token for text, token in ids.items() if token not in renamed}
    # In Unigram the user's symbols compete with the other pieces, by a high score.
    symbols = [] if pieces.is_unigram else [token for token in pieces.of_kind(USER_DEFINED) if token not in renamed]
    defined = tuple(
        AddedToken(texts[token], token, normalized=True)
        for token in symbols
        if not (pieces.escapes and " " in texts[token])
    )
    # Only a space that is written as the mark is stripped.
    spaces = [token for token in pieces.of_kind(BYTE) if texts[token] == "<0x20>"]
    spaces += [token for token, text in enumerate(texts) if text[0] == " "] if " " in "".join(texts) else []
    normalization, prefixes = _normalization(pieces, settings)
    decoding = Decoding(prefixes or pieces.collapses, tuple(sorted({unknown, *spaces})), True, pieces.collapses)
    spec = Spec(name, (), NO_TOKENS, controls, defined, normalization, decoding)
    if settings.folder is not None:
        defaults = {role: text for role, text in (("bos_token", pieces.bos), ("eos_token", pieces.eos)) if text in ids}
        if settings.tokenizer_class().name:
            defaults["unk_token"] = texts[unknown]
        defaults |= {role: text for role, text in settings.tokenizer_class().tokens.items() if text in ids}
        names = [renamed.get(token, text) for token, text in enumerate(texts)] if renamed else texts
        spec = _with_settings(spec, names, settings, defaults, list(ids), prefixes)
        ids = spec.all_special_tokens()
    spec = spec._replace(bos_token_id=ids.get(pieces.bos), eos_token_id=ids.get(pieces.eos))
    if not pieces.is_plain_bpe:
        return _with_piece_model(spec, pieces, renamed)
    added = sorted({token.id for token in added_tokens.tokens_of(spec)})
    choices = ascii((sorted(renamed), added)).encode()
    return spec._replace(tokens=DeferredTokens([data, choices], lambda: _pack(pieces, renamed, added)))
