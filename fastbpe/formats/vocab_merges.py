"""Reading GPT-2's pair of files, vocab.json and merges.txt. They hold no pattern and no special tokens."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from fastbpe.formats import byte_level, merges
from fastbpe.formats.fields import field, unsupported
from fastbpe.formats.settings import TOKENIZER, Settings
from fastbpe.spec import AddedToken, Shape, Spec, Split
from fastbpe.splitting import patterns

# The kinds of model that are known to use these files, with what each does beyond them.
_KINDS = {
    **dict.fromkeys(
        ("gpt2", "gptj", "gpt_neo", "opt", "roberta", "bart", "longformer", "whisper"), (patterns.GPT2, Shape())
    ),
    **dict.fromkeys(("qwen2", "qwen3"), (patterns.QWEN2, Shape("NFC"))),
    "qwen3_5": (patterns.QWEN3_5, Shape("NFC")),
}
_USUAL_SPECIALS = ("<|endoftext|>", "<s>", "</s>", "<pad>", "<unk>", "<mask>")


def _check_complete(vocab: dict[str, int], made: set[str], added: Sequence[AddedToken]) -> None:
    if sum(token.endswith("</w>") for token in made) > 8:
        unsupported("BPE with end_of_word_suffix ('</w>')")
    if len(byte_level.BYTE_OF_CHARACTER.keys() & vocab.keys()) < 200:
        unsupported("a vocab.json that is not byte-level")
    # Trainers put special tokens first.
    first = min(map(vocab.__getitem__, made), default=0)
    for token in sorted(vocab.keys() - made - {token.text for token in added}):
        if vocab[token] > first and any(
            token[:at] in vocab and token[at:] in vocab for at in range(1, len(token[:256]))
        ):
            raise ValueError(
                f"no merge gives the token {token!r:.60}. The merges are cut short, so get them again; "
                "or it is a special token, so name it in special_tokens=."
            )


def _added_tokens(vocab: dict[str, int], made: set[str], settings: Settings) -> tuple[AddedToken, ...]:
    texts = [*(text for text in _USUAL_SPECIALS if text not in made), *settings.special_texts()]
    tokens = [AddedToken(text, vocab[text], True) for text in texts if text in vocab] + settings.added_tokens()
    return tuple({token.text: token for token in tokens}.values())


def to_spec(
    name: str,
    vocab: dict[str, Any],
    lines: list[str],
    settings: Settings,
    pattern: str | tuple[Split, ...] | None,
    special_tokens: dict[str, int] | None,
) -> Spec:
    merges.check_vocab(vocab)
    pairs = merges.checked_pairs(lines, vocab)
    made = {left + right for left, right in pairs}
    if special_tokens is None:
        added = _added_tokens(vocab, made, settings)
    else:
        added = tuple(AddedToken(text, token, True) for text, token in special_tokens.items())
    owners = {token: text for text, token in vocab.items()}
    for token in added:
        if vocab.get(token.text, token.id) != token.id or owners.get(token.id, token.text) != token.text:
            raise ValueError(f"the token {token.text!r:.60} cannot have the id {token.id}: the vocabulary disagrees.")
    _check_complete(vocab, made, added)

    kind = settings.model_kind() or "gpt2"
    if kind not in _KINDS and pattern is None:
        raise ValueError(f"the model is {kind:.60}, whose pattern is unknown. Pass pattern= to fastbpe.from_file.")
    usual, shape = _KINDS.get(kind, _KINDS["gpt2"])
    if field(settings[TOKENIZER], "add_prefix_space", bool, False):
        shape = shape._replace(prefix="always")
    return Spec(name, pattern or usual, merges.pack(vocab, pairs, added), {}, added, shape)
