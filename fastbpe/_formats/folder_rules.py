"""The settings of a folder that add to the steps of its tokenizer's file, or override them."""

from __future__ import annotations

from fastbpe._formats import added_tokens, templates, vocab_merges
from fastbpe._formats.fields import field, unsupported
from fastbpe._formats.settings import MODEL, Settings
from fastbpe._spec import MarkSpaces, PrefixSpace, Spec, patterns

_MISTRAL_TYPES = ("mistral", "ministral", "mixtral", "pixtral", "voxtral")


def may_be_mistral(settings: Settings) -> bool:
    """Whether a tekken.json in the folder is the model's own tokenizer."""
    return str(field(settings[MODEL], "model_type", str, "mistral")).startswith(_MISTRAL_TYPES)


def with_template(spec: Spec, settings: Settings) -> Spec:
    """For a format that has none. transformers then goes by the model's class, and by two settings."""
    if spec.template.source:
        return spec
    texts = {token.id: token.text for token in added_tokens.tokens_of(spec)}
    bos, eos = (
        (texts[token], token) if token is not None and token in texts else None
        for token in (spec.bos_token_id, spec.eos_token_id)
    )
    if settings.model_kind() in ("roberta", "bart", "longformer") and bos and eos:
        return spec._replace(template=templates.read(templates.with_separator("RobertaProcessing", bos, eos)))
    adds_bos, adds_eos = (settings.option(name, bool) for name in ("add_bos_token", "add_eos_token"))
    processor = templates.around_each_text(bos if adds_bos else None, eos if adds_eos else None)
    return spec._replace(template=templates.read(processor))


def with_step_options(spec: Spec, settings: Settings) -> Spec:
    """For a tokenizer.json. Its steps stand, except where a setting that the model's class applies contradicts them."""
    if settings.option("fix_mistral_regex", bool) and may_be_mistral(settings) and spec.pattern != patterns.TEKKEN:
        unsupported("the setting fix_mistral_regex, with no tekken.json beside the file,")
    kind, wanted = settings.model_kind() or "", settings.option("add_prefix_space", bool)
    normalization = spec.normalization
    if wanted is None or wanted == (normalization.find(PrefixSpace) is not None):
        return spec
    family = vocab_merges.FAMILIES.get("gpt2" if kind in ("gptneox", "gpt_neox") else kind)
    if spec.source and (family or kind == "llama"):
        unsupported("the setting add_prefix_space, where it contradicts this pre-tokenizer,")
    if kind == "llama" and normalization.find(MarkSpaces) is not None:
        prefix = PrefixSpace(first_only=not settings.option("legacy", bool)) if wanted else None
        return spec._replace(
            normalization=normalization.with_prefix(prefix), decoding=spec.decoding._replace(strips_space=wanted)
        )
    if family and not normalization.find(MarkSpaces):
        return vocab_merges.with_prefix_space(spec, wanted, family)
    return spec
