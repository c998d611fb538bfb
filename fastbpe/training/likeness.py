"""The pipeline of an existing model, for `like=`."""

from __future__ import annotations

from fastbpe._spec import AddedToken, Spec, patterns
from fastbpe._spec.models import NO_TOKENS, Bpe, MergeList, Model, PackedTokens, SymbolBpe, Unigram
from fastbpe._spec.steps import (
    Decoding,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    Precompiled,
    PrefixSpace,
    ReplacePattern,
    SentencePieceRules,
    Strip,
    UnicodeForm,
)
from fastbpe._spec.string_forms import string_forms
from fastbpe._spec.template import TrimSpans
from fastbpe.training.assembling import with_new_references


def _emptied(model: Model) -> Model:
    if isinstance(model, Bpe):
        listed = model.tokens.packed().merge_list or MergeList(b"", b"", by_character=False, whole_pieces=True)
        return Bpe(PackedTokens(b"", b"", b"", listed._replace(merges=b"", uses=b"")))
    if isinstance(model, Unigram):
        return model._replace(tokens=NO_TOKENS, scores=b"", as_sentencepiece=False, unused=())
    if isinstance(model, SymbolBpe):
        return model._replace(tokens=NO_TOKENS, merges=b"", unused=())
    return model._replace(tokens=NO_TOKENS)


def _without_sentencepiece(spec: Spec) -> Spec:
    """Puts the steps of tokenizers in place of sentencepiece's own, so that the result can be saved."""
    rules = spec.normalization.find(SentencePieceRules)
    if rules and (rules.space_last or not rules.escapes):
        return spec._replace(decoding=spec.decoding._replace(keep_space=(), texts=()))
    prefix = spec.normalization.find(PrefixSpace)
    steps: list[NormalizerStep] = []
    if rules and rules.rules:
        steps.append(Precompiled(rules.rules))
    if rules and rules.collapses:
        steps += [Strip(left=True, right=True), ReplacePattern(" {2,}", " ")]
    if rules and rules.adds_space:
        prefix = PrefixSpace(doubles=not rules.collapses)
    if prefix is None or prefix.doubles:
        normalization = Normalization((*steps, *filter(None, [prefix]), MarkSpaces()))
    else:
        normalization = Normalization(tuple(steps), (MarkSpaces(), prefix))
    # Otherwise a user's symbol would match only after a space.
    added = tuple(token._replace(normalized=token.normalized and prefix is None) for token in spec.added_tokens)
    return spec._replace(
        pattern=patterns.BEFORE_BLANKS if rules and rules.collapses and normalization.late_steps else (),
        normalization=normalization,
        added_tokens=added,
        decoding=Decoding(strips_space=prefix is not None, steps=spec.decoding.steps),
    )


def _portable(spec: Spec) -> Spec:
    if not spec.normalization.prefixes_tokens:
        return _without_sentencepiece(spec)
    steps = (UnicodeForm(step.form) if isinstance(step, UnicodeForm) else step for step in spec.normalization.steps)
    return spec._replace(normalization=spec.normalization._replace(steps=tuple(steps)))


def _needed_ids(spec: Spec, forms: dict[int, str]) -> set[int]:
    """Returns the ids that the template, the roles and the model refer to."""
    rows = (step.single + step.pair for step in spec.template.steps if not isinstance(step, TrimSpans))
    ids = {slot.id for row in rows for slot in row if slot.id >= 0}
    for token in ids:
        if len(forms.get(token, "")) < 2:
            raise ValueError(f"The template of {spec.name} has a token of ordinary text, so `like` cannot use it.")
    roles = spec.bos_token_id, spec.eos_token_id, spec.pad_token_id
    ids |= {token for token in roles if token is not None and len(forms.get(token, "")) > 1}
    if not isinstance(spec.model, Bpe) and spec.model.unknown is not None:
        ids.add(spec.model.unknown)
    elif not spec.normalization.prefixes_tokens:
        ids |= {token for token, form in forms.items() if form == "<unk>"}
    return ids


def pipeline_of(spec: Spec) -> tuple[Spec, int]:
    """Returns the pipeline, and how many of its added tokens get the first ids. Those had ids in the lower half."""
    forms = string_forms(spec)
    missing = _needed_ids(spec, forms) - {token.id for token in spec.added_tokens}
    spec = _portable(spec)
    tokens = [*spec.added_tokens, *(AddedToken(forms[token], token, special=True) for token in sorted(missing))]
    order = sorted(tokens, key=lambda token: token.id)
    numbers = {token.text: number for number, token in enumerate(order)}
    added = tuple(token._replace(id=numbers[token.text]) for token in tokens)
    new_ids = {token.id: numbers[token.text] for token in reversed(order)}
    pipeline = with_new_references(spec._replace(model=_emptied(spec.model), added_tokens=added), new_ids)
    return pipeline, sum(token.id < len(forms) // 2 for token in tokens)
