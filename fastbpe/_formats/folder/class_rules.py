"""What a class and its settings add to a Spec of any format: its template, its decoding and its prefix space."""

from __future__ import annotations

from collections.abc import Mapping

from fastbpe._formats.common.fields import field, unsupported
from fastbpe._formats.folder import class_templates
from fastbpe._formats.folder.classes import TokenizerClass
from fastbpe._formats.folder.settings import MODEL, Settings
from fastbpe._spec import Spec, patterns
from fastbpe._spec.models import Bpe
from fastbpe._spec.steps import MarkSpaces, PrefixSpace, UnicodeForm

_MISTRAL_TYPES = ("mistral", "ministral", "mixtral", "pixtral", "voxtral")
_USUAL_STEPS = (
    UnicodeForm("NFC"), UnicodeForm("NFKC"), MarkSpaces(), PrefixSpace(), PrefixSpace(first_only=True),
    PrefixSpace(doubles=True),
)  # fmt: skip


def may_be_mistral(settings: Settings) -> bool:
    """Tells whether a tekken.json in the folder is the model's own tokenizer."""
    return str(field(settings[MODEL], "model_type", str, "mistral")).startswith(_MISTRAL_TYPES)


def with_class(
    spec: Spec,
    tokenizer_class: TokenizerClass,
    settings: Settings,
    vocab: Mapping[str, int],
    *,
    file_has_template: bool = False,
) -> Spec:
    """Returns the Spec with the template and the decoding of its class. It must have its added tokens and roles."""
    ids = {**vocab, **{token.text: token.id for token in spec.added_tokens}}
    template = class_templates.template_for(spec, tokenizer_class, settings, ids, file_has_one=file_has_template)
    if tokenizer_class.end_of_word and not isinstance(spec.model, Bpe):
        spec = spec._replace(decoding=spec.decoding._replace(end_of_word=tokenizer_class.end_of_word))
    return spec._replace(template=template)


def with_roles_and_class(spec: Spec, settings: Settings, vocab: Mapping[str, int]) -> Spec:
    """Applies the settings to a Spec from a format that has no template, roles or sides of its own."""
    tokenizer_class = settings.tokenizer_class()
    return with_class(settings.with_roles(spec, vocab, tokenizer_class), tokenizer_class, settings, vocab)


def _has_only_usual_steps(spec: Spec) -> bool:
    """With any other step or model, a class may put its prefix space somewhere else than we would."""
    steps = spec.normalization.steps + spec.normalization.late_steps
    splits = () if isinstance(spec.pattern, str) else spec.pattern
    prefixes = [step for step in spec.normalization.late_steps if isinstance(step, PrefixSpace)]
    return (
        isinstance(spec.model, Bpe)
        and all(step in _USUAL_STEPS for step in steps)
        and len(prefixes) < 2
        and not any(split.by_byte or split.named != "Digits" for split in splits)
    )


def with_prefix_space(spec: Spec, tokenizer_class: TokenizerClass, settings: Settings) -> Spec:
    """Applies add_prefix_space and legacy, where the class does and the Spec's own steps contradict them."""
    rule, normalization = tokenizer_class.prefix_space, spec.normalization
    wanted = settings.option("add_prefix_space", bool)
    legacy = settings.option("legacy", bool) if rule == "legacy_metaspace" else None
    own = normalization.find(PrefixSpace)
    if wanted is not False and own and not own.doubles and own.first_only == legacy:
        wanted = True  # the file's Metaspace step contradicts `legacy`
    elif rule == "ignored" or wanted is None or wanted == (own is not None):
        return spec
    if rule == "refused" or not _has_only_usual_steps(spec):
        unsupported("the setting add_prefix_space or legacy, where it contradicts this pre-tokenizer,")
    marks_spaces = normalization.find(MarkSpaces) is not None
    if rule == "byte_level" and not marks_spaces:
        return spec._replace(normalization=normalization.with_prefix(PrefixSpace() if wanted else None))
    if rule != "byte_level" and marks_spaces:
        prefix = PrefixSpace(first_only=not legacy) if wanted else None
        decoding = spec.decoding._replace(strips_space=wanted)
        return spec._replace(normalization=normalization.with_prefix(prefix), decoding=decoding)
    return spec


def refuse_unfixed_pattern(spec: Spec, settings: Settings) -> None:
    if settings.option("fix_mistral_regex", bool) and may_be_mistral(settings) and spec.pattern != patterns.TEKKEN:
        unsupported("the setting fix_mistral_regex, with no tekken.json beside the file,")


def check_size(spec_size: int, settings: Settings, most_padding: int) -> None:
    """Refuses a vocabulary that is smaller than the model's. Files of lines have no other sign of being truncated.

    A model's size may have been rounded up by `most_padding` at most.
    """
    stated = settings[MODEL].get("vocab_size")
    if type(stated) is not int or stated <= spec_size:
        return
    if stated % 8 or stated - spec_size > most_padding:
        raise ValueError(
            f"it has {spec_size:,} tokens, but vocab_size in {MODEL} is {stated:,}. The file is probably truncated, so "
            f"download it again. If it is whole, load a copy of it from a folder that has no {MODEL}."
        )
