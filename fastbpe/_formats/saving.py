"""Saving a tokenizer for other libraries, or refusing where their format would change its ids."""

from __future__ import annotations

import os
import struct

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._formats.tiktoken import rank_file
from fastbpe._formats.tokenizer_json import writer
from fastbpe._formats.tokenizer_json.merges import missing_bytes
from fastbpe._spec import Spec
from fastbpe._spec.models import ORDINARY, Bpe, MergeList, PackedTokens
from fastbpe._spec.steps import Normalization
from fastbpe._util import storage


def with_listed_merges(spec: Spec, vocabulary: _core.Vocabulary) -> Spec:
    """Gives a vocabulary of ranks the merges that the engine has worked out. Any other Spec stays as it is."""
    tokens = spec.model.tokens.packed()
    if not isinstance(spec.model, Bpe) or tokens.merge_list is not None:
        return spec
    if missing := missing_bytes(vocabulary):
        raise ValueError(f"it has no token for the byte 0x{missing[0]:02x}, which tokenizers would silently drop")
    merge_list = MergeList(vocabulary.merges(), vocabulary.uses(), by_character=False, whole_pieces=True)
    return spec._replace(model=Bpe(PackedTokens(tokens.text, tokens.lengths, tokens.ids, merge_list)))


def as_json(spec: Spec, vocabulary: _core.Vocabulary) -> bytes:
    return writer.serialize(with_listed_merges(spec, vocabulary))


def _merges_as_ranks(vocabulary: _core.Vocabulary) -> bool:
    ranked = table_cache.vocabulary_for(PackedTokens.from_ranks(vocabulary.ranks()))
    own, by_rank = ([merge[:2] for merge in struct.iter_unpack("<3I", v.merges())] for v in (vocabulary, ranked))
    return own == by_rank and (vocabulary.whole_pieces or not vocabulary.has_unreachable)


def _as_ranks(spec: Spec, vocabulary: _core.Vocabulary) -> bytes:
    has_flags = any(not token.special or token.looks_at_neighbors for token in spec.added_tokens)
    obstacles = {
        "is not plain BPE": not isinstance(spec.model, Bpe),
        "merges characters, not bytes": vocabulary.by_character,
        "normalizes text or adds spaces to it": spec.normalization != Normalization(),
        "has no single split pattern": not isinstance(spec.pattern, str),
        "has added tokens that are not plain special tokens": has_flags,
        "has tokens that are not bytes": set(vocabulary.uses()) != {ORDINARY},
        "drops some bytes": vocabulary.listed and bool(missing_bytes(vocabulary)),
    }
    for obstacle, present in obstacles.items():
        if present:
            raise ValueError(f"it {obstacle}")
    if vocabulary.listed and not _merges_as_ranks(vocabulary):
        raise ValueError("its merges do not follow from its ids")
    return rank_file.serialize(vocabulary.ranks())


def content(spec: Spec, vocabulary: _core.Vocabulary, path: str) -> bytes:
    """Returns what `save` would write."""
    extension = os.path.splitext(path)[1].lower()
    if extension not in (".json", ".tiktoken"):
        raise ValueError(f"Cannot tell the format of {path}. End the name with .json or .tiktoken.")
    if os.path.isdir(path):
        raise IsADirectoryError(f"{path} is a folder. Name a file.")
    try:
        return (as_json if extension == ".json" else _as_ranks)(spec, vocabulary)
    except ValueError as error:
        kind = "a tokenizer.json" if extension == ".json" else "a rank file"
        raise ValueError(
            f"Cannot save {spec.name} as {kind} with the same ids: {str(error).rstrip('.')}. "
            "Try the other format, or pickle the Encoding."
        ) from None


def save(spec: Spec, vocabulary: _core.Vocabulary, path: str) -> None:
    storage.write_output(path, content(spec, vocabulary, path))
