"""A vocabulary of strings with a list of merges, as tokenizer.json and vocab.json hold them."""

from __future__ import annotations

import bisect
import contextlib
import struct
from array import array
from collections.abc import Collection, Iterable
from itertools import compress
from typing import Any, NoReturn

from fastbpe import _core
from fastbpe._formats.common import limits
from fastbpe._formats.common.fields import damaged, unsupported
from fastbpe._formats.common.json_merges import JsonMerges
from fastbpe._spec import AddedToken, byte_level
from fastbpe._spec.byte_level import FALLBACK_BYTES
from fastbpe._spec.models import DECODE_ONLY, FALLBACK, ORDINARY, MergeList, PackedTokens
from fastbpe._spec.steps import SPACE_MARK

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


def _refuse_merge(number: int, merge: Any, vocab: dict[str, int], prefix: str) -> NoReturn:
    pair = merge.split(" ") if type(merge) is str else merge
    if type(pair) is not list or len(pair) != 2 or not type(pair[0]) is type(pair[1]) is str:
        damaged(f"merge {number} is not a pair of tokens: {merge!r:.60}")
    left, right = pair
    if not right.startswith(prefix):
        unsupported(f"merge {number}, {merge!r:.60}, whose right half does not start with {prefix!r:.20},")
    missing = next(token for token in (left, right, left + right[len(prefix) :]) if token not in vocab)
    damaged(f"merge {number}, {merge!r:.60}, needs the token {missing!r:.60}, which is not in the vocabulary")


def resolve(merges: list[Any] | JsonMerges, vocab: dict[str, int], prefix: str = "") -> bytes:
    """Returns four uint32 for each merge: the left id, the right id, the merged id and the priority.

    Each merge is a pair, or a string with a space between the halves. The right half loses `prefix`.
    """
    if isinstance(merges, JsonMerges):
        if not prefix and (quickly := _core.resolve_json_merges(merges.text, vocab)):
            return quickly
        merges = merges.parsed()
    resolved, invalid = _core.resolve_merges(merges, vocab, prefix)
    if invalid >= 0:
        _refuse_merge(invalid + 1, merges[invalid], vocab, prefix)
    return resolved


def from_characters(token: str, marks_spaces: bool) -> tuple[bytes, int]:
    """Returns a token's bytes and its use."""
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
    """Returns the bytes that UTF-8 uses and that are no ordinary token."""
    return [byte for byte in sorted(UTF8_BYTES) if vocabulary.find(bytes([byte])) is None]


def _is_only_added(token: AddedToken, text: bytes, whole_pieces: bool) -> bool:
    """Tells whether plain text never gives an added token that is in the vocabulary too, but in no merge."""
    if len(token.text) == 1:  # merging starts from it
        return False
    if whole_pieces and token.special and token.single_word:
        unsupported(f"ignore_merges with the special single_word token {token.text!r:.60} in the vocabulary")
    if whole_pieces and not token.special:
        with contextlib.suppress(UnicodeDecodeError):
            return not text.decode()
    return True


def _read_characters(
    tokens: list[str], ids: list[int], vocab: dict[str, int], resolved: bytes, marks_spaces: bool
) -> tuple[list[bytes], bytearray]:
    """Returns each token's bytes and its use, in a vocabulary with byte fallback."""
    spelled = [from_characters(token, marks_spaces) for token in tokens]
    fallback = {vocab[token]: byte for token, byte in FALLBACK_BYTES.items() if token in vocab}
    for id, byte in fallback.items():
        spelled[bisect.bisect_left(ids, id)] = bytes([byte]), FALLBACK
    check_fallback(spelled, marks_spaces)
    merges = array("I", resolved)
    if any(not fallback.keys().isdisjoint(merges[column::4]) for column in range(3)):
        merge = next(merge for merge in struct.iter_unpack("<4I", resolved) if fallback.keys() & merge[:3])
        left, right = (tokens[bisect.bisect_left(ids, id)] for id in merge[:2])
        unsupported(f"merging a byte-fallback token, as in {left!r:.60} + {right!r:.60},")
    return [text for text, _ in spelled], bytearray(use for _, use in spelled)


def pack(
    vocab: dict[str, int],
    resolved: bytes,
    added: Iterable[AddedToken],
    *,
    by_character: bool = False,
    marks_spaces: bool = False,
    whole_pieces: bool = False,
) -> PackedTokens:
    """Takes the merges as `resolve` gives them."""
    tokens = sorted(vocab, key=vocab.__getitem__)
    ids = sorted(vocab.values())
    if by_character:
        texts, uses = _read_characters(tokens, ids, vocab, resolved, marks_spaces)
    else:
        texts, uses = _core.read_byte_level(tokens, byte_level.CHARACTERS)
    merges = _core.list_merges(resolved, array("I", ids).tobytes(), texts, bytes(uses))

    in_vocab = [token for token in added if token.text in vocab]
    unmerged = {token.id for token in in_vocab}.difference(array("I", merges)[::3] if in_vocab else ())
    kept = bytearray(b"\1" * len(ids))
    for token in in_vocab:
        at = bisect.bisect_left(ids, vocab[token.text])
        if kept[at] and uses[at] != FALLBACK and token.id in unmerged:
            kept[at] = not _is_only_added(token, texts[at], whole_pieces)
    merge_list = MergeList(merges, bytes(compress(uses, kept)), by_character, whole_pieces)
    texts = list(compress(texts, kept))
    lengths = array("I", map(len, texts))
    kept_ids = array("I", compress(ids, kept))
    return PackedTokens(b"".join(texts), lengths.tobytes(), kept_ids.tobytes(), merge_list)
