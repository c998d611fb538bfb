"""A vocabulary of strings with a list of merges, as tokenizer.json and vocab.json hold them."""

from __future__ import annotations

import contextlib
from array import array
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from fastbpe import _core
from fastbpe._formats import byte_level, limits
from fastbpe._formats.byte_level import FALLBACK_BYTES
from fastbpe._formats.fields import damaged, unsupported
from fastbpe._spec import DECODE_ONLY, FALLBACK, ORDINARY, SPACE_MARK, AddedToken, MergeList, PackedTokens

UTF8_BYTES = frozenset(range(0xF5)) - {0xC0, 0xC1}


def check_vocab(vocab: dict[str, Any]) -> None:
    limits.check_count(len(vocab), "tokens")
    ids = vocab.values()
    if not vocab:
        damaged("the vocabulary is empty")
    if set(map(type, ids)) != {int} or not 0 <= min(ids) <= max(ids) < 2**32 - 1:
        token = next(token for token, id in vocab.items() if type(id) is not int or not 0 <= id < 2**32 - 1)
        damaged(f"the token {token!r:.60} has the id {vocab[token]!r:.60}")
    if len(set(ids)) < len(vocab):
        owners = {id: token for token, id in vocab.items()}
        token = next(token for token, id in vocab.items() if owners[id] != token)
        unsupported(
            f"a vocabulary where {token!r:.60} and {owners[vocab[token]]!r:.60} both have the id {vocab[token]}"
        )


def checked_pairs(merges: Iterable[Any], vocab: dict[str, int], prefix: str = "") -> list[Sequence[str]]:
    """Each merge is a pair, or a string with a space between the halves. The right half loses `prefix`."""
    pairs: list[Sequence[str]] = []
    for number, merge in enumerate(merges, 1):
        if type(merge) is str and merge.startswith("#version"):
            continue
        pair = merge.split(" ") if type(merge) is str else merge
        if type(pair) is not list or len(pair) != 2 or not type(pair[0]) is type(pair[1]) is str:
            damaged(f"merge {number} is not a pair of tokens: {merge!r:.60}")
        left, right = pair
        if prefix and not right.startswith(prefix):
            unsupported(f"merge {number}, {merge!r:.60}, whose right half does not start with {prefix!r:.20},")
        merged = left + right[len(prefix) :] if prefix else left + right
        if left not in vocab or right not in vocab or merged not in vocab:
            missing = next(token for token in (left, right, merged) if token not in vocab)
            damaged(f"merge {number}, {merge!r:.60}, needs the token {missing!r:.60}, which is not in the vocabulary")
        pairs.append(pair)
    return pairs


def _from_bytes(token: str) -> tuple[bytes, int]:
    try:
        return byte_level.to_bytes(token), ORDINARY
    except KeyError:
        return token.encode(), DECODE_ONLY


def from_characters(token: str, marks_spaces: bool) -> tuple[bytes, int]:
    """A token's bytes and its use."""
    if not marks_spaces:
        return token.encode(), ORDINARY
    # No text has a space left in it by the time it is merged.
    return token.replace(SPACE_MARK, " ").encode(), DECODE_ONLY if " " in token else ORDINARY


def check_fallback(spelled: Collection[tuple[bytes, int]], marks_spaces: bool) -> None:
    if marks_spaces and (b" ", ORDINARY) not in spelled:
        unsupported(f"a vocabulary that writes spaces as {SPACE_MARK} and has no such token")
    missing = UTF8_BYTES - {text[0] for text, use in spelled if len(text) == 1 and use != DECODE_ONLY}
    if missing:
        unsupported(f"byte fallback without the token <0x{min(missing):02X}>")


def missing_bytes(vocabulary: _core.Vocabulary) -> list[int]:
    """The bytes that UTF-8 uses and that are no ordinary token."""
    return [byte for byte in sorted(UTF8_BYTES) if vocabulary.find(bytes([byte])) is None]


def _is_only_added(token: AddedToken, text: bytes, whole_pieces: bool) -> bool:
    """For an added token that is in the vocabulary too, but in no merge: whether plain text never gives it."""
    if len(token.text) == 1:  # merging starts from it
        return False
    if whole_pieces and token.special and token.single_word:
        unsupported(f"ignore_merges with the special single_word token {token.text!r:.60} in the vocabulary")
    if whole_pieces and not token.special:
        with contextlib.suppress(UnicodeDecodeError):
            return not text.decode()
    return True


def pack(
    vocab: dict[str, int],
    pairs: Sequence[Sequence[str]],
    added: Iterable[AddedToken],
    *,
    by_character: bool = False,
    marks_spaces: bool = False,
    whole_pieces: bool = False,
) -> PackedTokens:
    tokens = sorted(vocab, key=vocab.__getitem__)
    if by_character:
        spelled = {token: from_characters(token, marks_spaces) for token in tokens}
        spelled |= {token: (bytes([byte]), FALLBACK) for token, byte in FALLBACK_BYTES.items() if token in vocab}
        check_fallback(spelled.values(), marks_spaces)
    else:
        spelled = {token: _from_bytes(token) for token in tokens}

    merges: list[int] = []
    for priority, (left, right) in enumerate(pairs):
        (text, left_use), use = spelled[left], spelled[left + right][1]
        if FALLBACK in (left_use, spelled[right][1], use):
            unsupported(f"merging a byte-fallback token, as in {left!r:.60} + {right!r:.60},")
        if use == ORDINARY and left and right:
            merges += vocab[left + right], len(text), priority

    merged = set(merges[::3])
    for token in added:
        text, use = spelled.get(token.text, (b"", FALLBACK))
        if use != FALLBACK and token.id not in merged and _is_only_added(token, text, whole_pieces):
            del spelled[token.text]
    uses = bytes(use for _, use in spelled.values())
    merge_list = MergeList(array("I", merges).tobytes(), uses, by_character, whole_pieces)
    return PackedTokens.from_tokens({vocab[token]: text for token, (text, _) in spelled.items()}, merge_list)
