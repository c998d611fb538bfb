"""The settings of a folder that add to the steps of its tokenizer's file, or override them."""

from __future__ import annotations

from fastbpe._formats import added_tokens, templates, vocab_merges
from fastbpe._formats.fields import field, unsupported
from fastbpe._formats.settings import MODEL, Settings, text_of
from fastbpe._spec import MarkSpaces, PrefixSpace, Spec, patterns

_MISTRAL_TYPES = ("mistral", "ministral", "mixtral", "pixtral", "voxtral")
# The classes that build their Metaspace step from add_prefix_space, as `model_kind` gives them.
_PREFIX_BY_SETTING = (
    "albert", "barthez", "big_bird", "bigbird", "camembert", "deberta-v2", "debertav2", "layoutxlm", "rembert", "xglm",
    "xlm-roberta", "xlmroberta", "xlnet",
)  # fmt: skip


def may_be_mistral(settings: Settings) -> bool:
    """Whether a tekken.json in the folder is the model's own tokenizer."""
    return str(field(settings[MODEL], "model_type", str, "mistral")).startswith(_MISTRAL_TYPES)


def with_template(spec: Spec, settings: Settings) -> Spec:
    """For a format that has none. transformers then goes by the model's class, and by two settings."""
    if spec.template.source:
        return spec
    texts = {token.id: token.text for token in added_tokens.tokens_of(spec)}
    if settings.model_kind() in ("roberta", "bart", "longformer"):
        ids = {text: token for token, text in texts.items()}
        start, end = text_of(settings.token_for("cls_token", "<s>")), text_of(settings.token_for("sep_token", "</s>"))
        if start in ids and end in ids:
            processor = templates.with_separator("RobertaProcessing", (start, ids[start]), (end, ids[end]))
            return spec._replace(template=templates.read(processor))
    bos, eos = (
        (texts[token], token) if settings.option(name, bool) and token is not None and token in texts else None
        for name, token in (("add_bos_token", spec.bos_token_id), ("add_eos_token", spec.eos_token_id))
    )
    return spec._replace(template=templates.read(templates.around_each_text(bos, eos)))


def with_step_options(spec: Spec, settings: Settings) -> Spec:
    """For a tokenizer.json. Its steps stand, except where a setting that the model's class applies contradicts them."""
    if settings.option("fix_mistral_regex", bool) and may_be_mistral(settings) and spec.pattern != patterns.TEKKEN:
        unsupported("the setting fix_mistral_regex, with no tekken.json beside the file,")
    kind, wanted = settings.model_kind() or "", settings.option("add_prefix_space", bool)
    normalization, legacy = spec.normalization, settings.option("legacy", bool) if kind == "llama" else None
    own = normalization.find(PrefixSpace)
    if wanted is not False and own and not own.doubles and own.first_only == legacy:
        wanted = True  # the file's Metaspace step contradicts `legacy`
    elif wanted is None or wanted == (own is not None):
        return spec
    family = vocab_merges.FAMILIES.get("gpt2" if kind in ("gptneox", "gpt_neox") else kind)
    if kind in _PREFIX_BY_SETTING or (spec.source and (family or kind == "llama")):
        unsupported("the setting add_prefix_space or legacy, where it contradicts this pre-tokenizer,")
    if kind == "llama" and normalization.find(MarkSpaces) is not None:
        prefix = PrefixSpace(first_only=not legacy) if wanted else None
        return spec._replace(
            normalization=normalization.with_prefix(prefix), decoding=spec.decoding._replace(strips_space=wanted)
        )
    if family and not normalization.find(MarkSpaces):
        return vocab_merges.with_prefix_space(spec, wanted, family)
    return spec
