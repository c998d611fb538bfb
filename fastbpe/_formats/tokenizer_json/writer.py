"""Writing a Spec as a tokenizer.json that gives the same ids in `tokenizers`."""

from __future__ import annotations

import itertools
import json
import struct

from fastbpe._formats.tokenizer_json import (
    decoders,
    json_models,
    normalizers,
    post_processors,
    pre_tokenizers,
    written_steps,
)
from fastbpe._formats.tokenizer_json.json_models import ListedBpe
from fastbpe._spec import AddedToken, Spec
from fastbpe._spec.models import Bpe, MergeList, PieceModel
from fastbpe._spec.string_forms import Speller


def _plain_bpe(spec: Spec, merge_list: MergeList, added: list[AddedToken]) -> ListedBpe:
    speller = Speller(spec, merge_list)
    tokens = spec.model.tokens.packed().by_id()
    names = speller.spell_all(tokens)
    if len({token.id for token in added}) < len(added):
        raise ValueError("two of its special tokens share an id")
    # tokenizers numbers added tokens itself, after the vocabulary, unless they are in it.
    new = [token.id for token in added if token.id not in names]
    in_turn = new == list(range(len(names), len(names) + len(new)))
    for token in added:
        if (token.id in names or not in_turn) and names.setdefault(token.id, token.text) != token.text:
            raise ValueError(f"the special token {token.text!r} shares its id with another token")
    vocab = {names[token]: token for token in sorted(names)}
    for token_id, name in [*names.items(), *((token.id, token.text) for token in added)]:
        if vocab.get(name, token_id) != token_id:
            raise ValueError(f"two of its tokens would have the same string form there, {name!r:.60}")
    merges = [
        [speller.spell(tokens[token][:split]), speller.spell(tokens[token][split:])]
        for token, split, _ in struct.iter_unpack("<3I", merge_list.merges)
    ]
    return ListedBpe(vocab, merges, byte_fallback=merge_list.by_character, whole_pieces=merge_list.whole_pieces)


def _check_added_ids(model: PieceModel, added: list[AddedToken]) -> None:
    """tokenizers numbers added tokens itself, after the vocabulary, unless they are in it."""
    names = model.tokens.by_id()
    ids = {name.decode(): token for token, name in names.items()}
    free = itertools.count(len(names))
    for token in added:
        if token.id != (ids[token.text] if token.text in ids else next(free)):
            raise ValueError(f"the added token {token.text!r:.60} would get another id there")


def serialize(spec: Spec) -> bytes:
    """Raises ValueError, with the reason, if the format cannot hold the Spec. Plain BPE must have its merges."""
    normalizer = normalizers.write(written_steps.normalizers_of(spec.normalization))
    added = sorted(spec.added_tokens, key=lambda token: token.id)
    decoding = spec.decoding
    if isinstance(spec.model, Bpe):
        merge_list = spec.model.tokens.packed().merge_list
        assert merge_list is not None
        is_byte_level = not merge_list.by_character
        model = json_models.write_bpe(_plain_bpe(spec, merge_list, added))
        decoding = decoding._replace(steps=decoders.steps_of_plain_bpe(spec.normalization, is_byte_level))
    else:
        _check_added_ids(spec.model, added)
        is_byte_level = spec.model.by_byte
        model = json_models.write(spec.model)
    splitting = written_steps.pre_tokenizers_of(spec.normalization, spec.pattern, is_byte_level)
    tokenizer = {
        "version": "1.0",
        "truncation": None,
        "padding": None,
        "added_tokens": [{"id": token.id, "content": token.text, **token.flags} for token in added],
        "normalizer": normalizer,
        "pre_tokenizer": pre_tokenizers.write(splitting),
        "post_processor": post_processors.write(spec.template),
        "decoder": decoders.write(decoding),
        "model": model,
    }
    return json.dumps(tokenizer, ensure_ascii=False).encode()
