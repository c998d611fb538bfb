"""Reading GPT-2's pair of files, vocab.json and merges.txt. They hold no pattern and no special tokens."""

from __future__ import annotations

import itertools
import os
import re
from collections.abc import Sequence
from typing import Any, NamedTuple

from fastbpe._formats import added_tokens, limits
from fastbpe._formats.fields import parse_json, unsupported
from fastbpe._formats.folder import folder_rules
from fastbpe._formats.folder.classes import CLASSES
from fastbpe._formats.folder.settings import Settings, text_of
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.tokenizer_json import merges
from fastbpe._formats.tokenizer_json import reader as tokenizer_json
from fastbpe._formats.vocab_files import known_tokenizers
from fastbpe._formats.vocab_files.known_tokenizers import CLIP_END, CLIP_START, CLIP_SUFFIX
from fastbpe._spec import AddedToken, Normalization, PrefixSpace, Spec, Split, UnicodeForm, byte_level, patterns
from fastbpe._util import storage
from fastbpe._util.text_files import as_utf8, decode_text


class _Steps(NamedTuple):
    """What a tokenizer class of transformers puts around the two files."""

    pattern: str
    normalization: Normalization = Normalization()


_END = "<|endoftext|>"
_COMPOSING = Normalization((UnicodeForm("NFC"),))
# By the `steps` of the class.
_STEPS = {
    "gpt2": _Steps(patterns.GPT2),
    "qwen2": _Steps(patterns.QWEN2, _COMPOSING),
    "qwen3.5": _Steps(patterns.QWEN3_5, _COMPOSING),
}
_MERGES_OF = {"vocab.json": "merges.txt", "encoder.json": "vocab.bpe"}
_USUAL_SPECIALS = (_END, "<s>", "</s>", "<pad>", "<unk>", "<mask>")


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


def _added_tokens(vocab: dict[str, int], made: set[str], settings: Settings) -> tuple[AddedToken, ...]:
    tokenizer_class = settings.tokenizer_class()
    steps = _STEPS.get(tokenizer_class.steps)
    usual = [text for text in _USUAL_SPECIALS if text in vocab and text not in made]
    defaults = settings.default_tokens(tokenizer_class) if steps else {}
    tokens = settings.add_tokens((), vocab.get, len(vocab), defaults=defaults)
    if steps is None:
        present = {token.text for token in tokens}
        tokens += tuple(AddedToken(text, vocab[text], True) for text in usual if text not in present)
    elif steps.pattern != patterns.GPT2:  # Qwen's classes add every special token again, with no flags
        named = set(map(text_of, settings.named_tokens(defaults) + settings.extra_tokens()))
        tokens = tuple(AddedToken(token.text, token.id, True) if token.text in named else token for token in tokens)
    # Corpus fingerprints depend on this order.
    return added_tokens.in_order(tokens, [*usual, *filter(vocab.__contains__, settings.mentioned_texts())])


def to_spec(
    name: str,
    vocab: dict[str, Any],
    lines: list[str],
    settings: Settings,
    pattern: str | tuple[Split, ...] | None,
    special_tokens: dict[str, int] | None,
    whole_folder: bool,
) -> Spec:
    merges.check_vocab(vocab)
    _check_kind(vocab, lines)
    resolved, owners = merges.resolve(lines, vocab), {token: text for text, token in vocab.items()}
    made = {owners[token] for token in memoryview(resolved).cast("I")[2::4]}
    if special_tokens is None:
        added = _added_tokens(vocab, made, settings)
    else:
        added = tuple(AddedToken(text, token, True) for text, token in special_tokens.items())
        if whole_folder:
            listed = {
                token: entry
                for token, entry in settings.listed_tokens().items()
                if token not in special_tokens.values()
            }
            added = settings.add_tokens(added, vocab.get, len(vocab), listed=listed)
    for token in added:
        if vocab.get(token.text, token.id) != token.id or owners.get(token.id, token.text) != token.text:
            raise ValueError(f"the token {token.text!r:.60} cannot have the id {token.id}: the vocabulary disagrees.")
    _check_complete(vocab, made, [*_USUAL_SPECIALS, *settings.mentioned_texts(), *(token.text for token in added)])

    tokenizer_class = settings.tokenizer_class()
    if tokenizer_class.name and tokenizer_class.steps not in _STEPS and pattern is None:
        raise ValueError(
            f"the model is {tokenizer_class.name:.60}, whose pattern is unknown, so it is not supported without a "
            "tokenizer.json. Pass pattern= to fastbpe.from_file."
        )
    steps = _STEPS.get(tokenizer_class.steps, _STEPS["gpt2"])
    normalization = steps.normalization
    if settings.option("add_prefix_space", bool):
        if tokenizer_class.prefix_space == "refused":
            unsupported("the setting add_prefix_space, which this class applies to every piece of the text,")
        normalization = normalization.with_prefix(PrefixSpace())
    return Spec(name, pattern or steps.pattern, merges.pack(vocab, resolved, added), {}, added, normalization)


def _read_partner(path: str, partners: dict[str, str]) -> bytes:
    """The other file of the pair: one whose name has the same prefix, or else the one with the usual name."""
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
    """Either file of the pair."""
    if file.json:
        return _is_vocab(file)
    return file.head.lstrip().startswith(b"#version") or file.name.endswith(tuple(_MERGES_OF.values()))


def read(file: ModelFile, options: LoadOptions) -> Spec:
    settings = Settings(file.folder)  # the pair always needs them, whatever its files are called
    settings.refuse_unsupported_class()
    if file.json:
        vocab, listed = file.json, _read_partner(file.path, _MERGES_OF)
    else:
        vocab_of = {other: own for own, other in _MERGES_OF.items()}
        vocab, listed = parse_json(_read_partner(file.path, vocab_of)), file.data
    limits.check_lines(listed)
    lines = [line for line in re.split("[\r\n]", decode_text(listed, "the merges")) if line]
    tokenizer_class = settings.tokenizer_class()
    if (tokenizer_class.steps == "clip" or not tokenizer_class.name) and vocab.keys() >= {
        CLIP_START,
        CLIP_END,
        f"a{CLIP_SUFFIX}",
    }:
        if options.pattern is not None or options.special_tokens is not None:
            raise ValueError(
                "it is CLIP's vocabulary, whose pattern and special tokens are known. Leave those arguments out."
            )
        merges.check_vocab(vocab)
        spec = tokenizer_json.to_spec(file.name, known_tokenizers.clip(vocab, lines), b"", settings)
        return folder_rules.with_class(
            settings.with_roles(spec, vocab, CLASSES["CLIP"]), CLASSES["CLIP"], settings, vocab
        )
    try:
        spec = to_spec(file.name, vocab, lines, settings, options.pattern, options.special_tokens, options.whole_folder)
    except ValueError as error:
        raise ValueError(f"in vocab.json and merges.txt, {error}") from None
    return folder_rules.with_roles_and_class(spec, settings, vocab)
