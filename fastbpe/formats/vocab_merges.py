"""Reading GPT-2's pair of files, vocab.json and merges.txt. They hold no pattern and no special tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastbpe.formats import byte_level, merges
from fastbpe.formats.fields import damaged, field, unsupported
from fastbpe.formats.tokenizer_json import read_added_token
from fastbpe.spec import AddedToken, Shape, Spec, Split
from fastbpe.splitting import patterns

# The classes of transformers that are known to read these files, with what each does beyond them.
_CLASSES = {
    **dict.fromkeys(("GPT2", "Roberta", "Bart", "Longformer", "Whisper"), (patterns.GPT2, Shape())),
    "Qwen2": (patterns.QWEN2, Shape("NFC")),
    "Qwen3_5": (patterns.QWEN3_5, Shape("NFC")),
}
_CONVENTIONAL = ("<|endoftext|>", "<s>", "</s>", "<pad>", "<unk>", "<mask>")


def _check_complete(vocab: dict[str, int], pairs: list[Sequence[str]], added: Sequence[AddedToken]) -> None:
    made = {left + right for left, right in pairs} | {token.text for token in added}
    if sum(token.endswith("</w>") for token in made) > 8:
        unsupported("BPE with end_of_word_suffix ('</w>')")
    if len(byte_level.BYTE_OF_CHARACTER.keys() & vocab.keys()) < 200:
        unsupported("a vocab.json that is not byte-level")
    for token in vocab:
        if token not in made and any(token[:at] in vocab and token[at:] in vocab for at in range(1, len(token[:256]))):
            damaged(f"no merge gives the token {token!r:.60}")


def _added_tokens(vocab: dict[str, int], pairs: list[Sequence[str]], config: dict[str, Any]) -> tuple[AddedToken, ...]:
    made = {left + right for left, right in pairs}
    tokens = {text: AddedToken(text, vocab[text], True) for text in _CONVENTIONAL if text in vocab and text not in made}
    for number, entry in field(config, "added_tokens_decoder", dict, {}).items():
        if not number.isdecimal():
            damaged(f"an added token has the id {number!r:.60}")
        token = read_added_token(entry, int(number))
        tokens[token.text] = token
    return tuple(tokens.values())


def to_spec(
    name: str,
    vocab: dict[str, Any],
    lines: list[str],
    config: dict[str, Any],
    pattern: str | tuple[Split, ...] | None,
    special_tokens: dict[str, int] | None,
) -> Spec:
    """`config` is the tokenizer_config.json beside the files, or empty."""
    merges.check_vocab(vocab)
    pairs = merges.checked_pairs(lines, vocab)
    if special_tokens is None:
        added = _added_tokens(vocab, pairs, config)
    else:
        added = tuple(AddedToken(text, token, True) for text, token in special_tokens.items())
    owners = {token: text for text, token in vocab.items()}
    for token in added:
        if vocab.get(token.text, token.id) != token.id or owners.get(token.id, token.text) != token.text:
            raise ValueError(f"the token {token.text!r:.60} cannot have the id {token.id}: the vocabulary disagrees.")
    _check_complete(vocab, pairs, added)

    kind = field(config, "tokenizer_class", str, "GPT2").removesuffix("Fast").removesuffix("Tokenizer")
    if kind not in _CLASSES and pattern is None:
        raise ValueError(f"the files are for {kind:.60}Tokenizer, whose split pattern is unknown. Pass it as pattern=.")
    usual, shape = _CLASSES.get(kind, (patterns.GPT2, Shape()))
    if field(config, "add_prefix_space", bool, False):
        shape = shape._replace(prefix="always")
    return Spec(name, pattern or usual, merges.pack(vocab, pairs, added), {}, added, shape)
