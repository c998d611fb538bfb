"""The settings of a folder that override the steps of its tokenizer.json."""

from __future__ import annotations

from fastbpe._formats import vocab_merges
from fastbpe._formats.fields import field, unsupported
from fastbpe._formats.settings import MODEL, Settings
from fastbpe._spec import MarkSpaces, PrefixSpace, Spec, patterns

_MISTRAL_TYPES = ("mistral", "ministral", "mixtral", "pixtral", "voxtral")


def may_be_mistral(settings: Settings) -> bool:
    """Whether a tekken.json in the folder is the model's own tokenizer."""
    return str(field(settings[MODEL], "model_type", str, "mistral")).startswith(_MISTRAL_TYPES)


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
