"""Reading GPT-2's pair of files, vocab.json and merges.txt. They hold no pattern and no special tokens."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from fastbpe._formats.common import limits
from fastbpe._formats.common.fields import parse_json, unsupported
from fastbpe._formats.common.model_file import ModelFile
from fastbpe._formats.tokenizer_json import merges
from fastbpe._spec import AddedToken, byte_level
from fastbpe._spec.models import Bpe
from fastbpe._util import storage
from fastbpe._util.text_files import as_utf8, decode_text

_MERGES_OF = {"vocab.json": "merges.txt", "encoder.json": "vocab.bpe"}


def _check_kind(vocab: dict[str, int], lines: list[str]) -> None:
    """Other kinds of BPE use the same two files, and show only in the symbols that merging starts from."""
    pairs = [line.partition(" ")[::2] for line in lines]
    symbols = vocab.keys() - {left + right for left, right in pairs}
    if any(len(symbol) == 5 and symbol.endswith("</w>") for symbol in symbols):
        unsupported("a vocab.json with end_of_word_suffix ('</w>') that is not CLIP's")
    if any(len(right) == 3 and right.startswith("##") and right in symbols for _, right in pairs) and any(
        left + right not in vocab and left + right.removeprefix("##") in vocab for left, right in pairs
    ):
        unsupported("a vocab.json with continuing_subword_prefix ('##')")
    if len(byte_level.BYTE_OF_CHARACTER.keys() & vocab.keys()) < 200:
        unsupported("a vocab.json that is not byte-level")


def _check_complete(vocab: dict[str, int], made: set[str], special: Sequence[str]) -> None:
    # Trainers put special tokens first.
    first = min(map(vocab.__getitem__, made), default=0)
    for token in sorted(vocab.keys() - made - set(special)):
        if vocab[token] > first and any(
            token[:at] in vocab and token[at:] in vocab for at in range(1, len(token[:256]))
        ):
            raise ValueError(
                f"no merge gives the token {token!r:.60}. Either the merges are truncated, so download them again, "
                "or it is a special token, so name it in special_tokens=."
            )


class VocabAndMerges(NamedTuple):
    vocab: dict[str, int]
    lines: list[str]


class ByteLevelPair:
    """A pair of GPT-2's kind. It raises ValueError for any other."""

    def __init__(self, files: VocabAndMerges) -> None:
        self.vocab = files.vocab
        _check_kind(files.vocab, files.lines)
        self._resolved = merges.resolve(files.lines, files.vocab)
        self._owners = {token: text for text, token in files.vocab.items()}
        self.made = {self._owners[token] for token in memoryview(self._resolved).cast("I")[2::4]}  # by a merge

    def to_model(self, added: Sequence[AddedToken], maybe_special: Iterable[str]) -> Bpe:
        for token in added:
            has_its_id = self.vocab.get(token.text, token.id) == token.id
            if not has_its_id or self._owners.get(token.id, token.text) != token.text:
                raise ValueError(
                    f"the token {token.text!r:.60} cannot have the id {token.id}: the vocabulary disagrees."
                )
        _check_complete(self.vocab, self.made, [*maybe_special, *(token.text for token in added)])
        return Bpe(merges.pack(self.vocab, self._resolved, added))


def _read_partner(path: str, partners: dict[str, str]) -> bytes:
    """Reads the other file of the pair: one whose name has the same prefix, or else the one with the usual name."""
    named_alike = [path[: -len(own)] + other for own, other in partners.items() if path.lower().endswith(own)]
    usual = os.path.join(os.path.dirname(path), next(iter(partners.values())))
    for partner in filter(storage.is_file, [*named_alike, usual]):
        return as_utf8(limits.read_file(partner), os.path.basename(partner))
    folder = os.path.dirname(path) or "."
    if pieces := sorted(name for name in os.listdir(folder) if name.endswith((".spm", ".model"))):
        unsupported(f"a vocab.json that gives other ids to the pieces of {pieces[0]}, as in Marian and M2M-100,")
    raise ValueError(f"it is one of a tokenizer's two files, and {usual} is missing. Put that file beside it.")


def _is_vocab(file: ModelFile) -> bool:
    has_ids = bool(file.json) and all(type(token) is int for token in itertools.islice(file.json.values(), 200))
    return has_ids and (len(file.json) >= 200 or file.name.lower().endswith(tuple(_MERGES_OF)))


def detect(file: ModelFile) -> bool:
    """Accepts either file of the pair."""
    if file.json:
        return _is_vocab(file)
    return file.head.lstrip().startswith(b"#version") or file.name.endswith(tuple(_MERGES_OF.values()))


def read(file: ModelFile) -> VocabAndMerges:
    if file.json:
        vocab = file.json
        listed = _read_partner(file.path, _MERGES_OF)
    else:
        vocab_of = {other: own for own, other in _MERGES_OF.items()}
        vocab = parse_json(_read_partner(file.path, vocab_of))
        listed = file.data
    limits.check_lines(listed)
    merges.check_vocab(vocab)
    return VocabAndMerges(vocab, [line for line in re.split("[\r\n]", decode_text(listed, "the merges")) if line])
