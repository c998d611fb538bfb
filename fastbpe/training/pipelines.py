"""What surrounds a vocabulary that is to be learned: the default for each kind of model, and the tokens' roles.

A pipeline is a Spec whose model has no tokens, and whose added tokens are numbered from 0 in their final order.
"""

from __future__ import annotations

from collections.abc import Iterable, Mapping

from fastbpe._encoding.extending import with_special_tokens
from fastbpe._spec import Spec, patterns
from fastbpe._spec.models import NO_TOKENS, Bpe, Model, Unigram, WordPiece
from fastbpe._spec.steps import (
    Decoding,
    MapCharacters,
    Normalization,
    NormalizerStep,
    Replace,
    Split,
    ToBytes,
    UnicodeForm,
)
from fastbpe._spec.template import Rows, Separators, Slot, Template, TrimSpans
from fastbpe._util.arguments import check_choice
from fastbpe.training.assembling import renumbered_template

KINDS = ("bpe", "wordpiece", "unigram")
_NORMALIZERS: dict[str, NormalizerStep] = {
    "NFC": UnicodeForm("NFC"),
    "NFKC": UnicodeForm("NFKC"),
    "lowercase": MapCharacters("Lowercase"),
}
# No piece has "##", which would read as the prefix. And none is too long for WordPiece's limit.
_WORDPIECE_WORDS = (
    Split(
        r" ?#| ?[\p{L}\p{M}]{1,40}| ?\p{N}{1,20}| ?[^\s\p{L}\p{M}\p{N}#]{1,40}[\r\n]{0,2}"
        r"|\s{1,32}(?!\S)|\s"
    ),
)
_WORDPIECE_LIMIT = 200  # bytes
_UNIGRAM_WORDS = (Split(r"[^\r\n\p{L}\p{N}]?[\p{L}\p{M}]+| ?\p{N}+| ?[^\s\p{L}\p{M}\p{N}]+[\r\n]*|\s+(?!\S)|\s+"),)
_DEFAULT_ROLES = {
    "bpe": {},
    "wordpiece": {"pad": "[PAD]", "unk": "[UNK]", "bos": "[CLS]", "eos": "[SEP]", "mask": "[MASK]"},
    "unigram": {"pad": "<pad>", "eos": "</s>"},
}
# A special token with one of these names gets the role, unless another is named for it.
_USUAL_NAMES = {
    "bos": ("<s>", "<bos>", "<|begin_of_text|>"),
    "eos": ("<|endoftext|>", "</s>", "<eos>", "<|end_of_text|>"),
    "pad": ("<pad>", "[PAD]", "<|pad|>"),
    "unk": ("<unk>", "[UNK]"),
}


def kind_of(model: Model) -> str:
    if isinstance(model, WordPiece):
        return "wordpiece"
    return "unigram" if isinstance(model, Unigram) else "bpe"


def _normalization(normalizer: str | Iterable[str] | None) -> Normalization:
    names = [normalizer] if isinstance(normalizer, str) else list(normalizer or ())
    for name in names:
        check_choice("normalizer", name, list(_NORMALIZERS))
    return Normalization(tuple(_NORMALIZERS[name] for name in dict.fromkeys(names)))


def default(kind: str, pattern: str | None, normalizer: str | Iterable[str] | None) -> Spec:
    """Each works on bytes, so that any text decodes to itself."""
    check_choice("model", kind, KINDS)
    spec = Spec("untrained", patterns.O200K, Bpe(NO_TOKENS), normalization=_normalization(normalizer))
    if kind == "wordpiece":
        if pattern is not None:
            raise ValueError("WordPiece has a pattern of its own, so leave `pattern` out. For another, use `like`.")
        model = WordPiece(NO_TOKENS, None, "##", _WORDPIECE_LIMIT, by_byte=True)
        decoding = Decoding(steps=(Replace("##", ""), ToBytes("ByteLevel")))
        return spec._replace(pattern=_WORDPIECE_WORDS, model=model, decoding=decoding)
    if kind == "unigram":
        spec = spec._replace(
            pattern=_UNIGRAM_WORDS,
            model=Unigram(NO_TOKENS, b"", None, 0.0, by_byte=True),
            decoding=Decoding(steps=(ToBytes("ByteLevel"),)),
        )
    return spec if pattern is None else spec._replace(pattern=patterns.resolve(pattern))


def with_specials(spec: Spec, texts: Iterable[str]) -> Spec:
    if isinstance(texts, (set, frozenset)) or hasattr(texts, "keys"):
        raise TypeError(
            "special_tokens must be a list, whose order gives the ids. For other ids, use with_special_tokens."
        )
    return with_special_tokens(spec, texts, len(spec.added_tokens), lambda token: False)


def with_roles(spec: Spec, roles: Mapping[str, str]) -> Spec:
    """Gives each role, such as "eos", to a token, which is added if it is new. The template follows."""
    known = {token.text for token in spec.added_tokens}
    spec = with_specials(spec, [text for text in roles.values() if text not in known])
    ids = {token.text: token.id for token in spec.added_tokens}
    in_template = {token: token for token in ids.values()}
    for role in ("pad", "bos", "eos"):
        if role in roles:
            if role != "pad" and getattr(spec, f"{role}_token_id") is not None:
                in_template[getattr(spec, f"{role}_token_id")] = ids[roles[role]]
            spec = spec._replace(**{f"{role}_token_id": ids[roles[role]]})  # type: ignore[arg-type]
    if "unk" in roles and not isinstance(spec.model, Bpe):
        spec = spec._replace(model=spec.model._replace(unknown=ids[roles["unk"]]))
    if spec.chat.named_tokens is not None or roles.keys() - {"pad", "bos", "eos"}:
        named = dict(spec.chat.named_tokens or ()) | {f"{role}_token": text for role, text in roles.items()}
        spec = spec._replace(chat=spec.chat._replace(named_tokens=tuple(named.items())))
    return spec._replace(template=renumbered_template(spec, in_template))


def starting_with_bos(spec: Spec) -> Spec:
    """For a model whose own template may have no BOS."""
    bos = next(Slot(token.id, 0, token.text) for token in spec.added_tokens if token.id == spec.bos_token_id)
    if bos.id in spec.template.before:
        return spec
    steps = list(spec.template.steps)
    adding = [index for index, step in enumerate(steps) if not isinstance(step, TrimSpans)]
    if not adding:
        return spec._replace(template=Template((*steps, *Template.around_each_text(bos, None).steps)))
    last = steps[adding[-1]]
    if isinstance(last, Rows):
        steps[adding[-1]] = Rows((bos, *last.single), (bos, *last.pair))
    elif isinstance(last, Separators):
        steps[adding[-1]] = last._replace(start=bos)
    return spec._replace(template=Template(tuple(steps)))


def with_default_roles(spec: Spec, given: Mapping[str, str], needs_eos: bool) -> Spec:
    """For a default pipeline. WordPiece gets BERT's template, and the others start a text with a BOS that is given."""
    kind = kind_of(spec.model)
    roles = dict(_DEFAULT_ROLES[kind])
    specials = spec.special_tokens()
    for role, names in _USUAL_NAMES.items():
        if usual := [name for name in names if name in specials]:
            roles[role] = usual[0]
    roles |= given
    if needs_eos:
        roles.setdefault("eos", "<|endoftext|>")
    if kind == "wordpiece":
        roles |= {"cls": roles["bos"], "sep": roles["eos"]}
    spec = with_roles(spec, roles)
    slots = {role: Slot(spec.special_tokens()[text], 0, text) for role, text in roles.items()}
    if kind == "wordpiece":
        return spec._replace(template=Template((Separators(slots["bos"], slots["eos"]),)))
    return spec._replace(template=Template.around_each_text(slots["bos"] if "bos" in given else None, None))
