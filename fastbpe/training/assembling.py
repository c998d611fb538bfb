"""From the tokens that a trainer has learned to a model, and to a whole Spec."""

from __future__ import annotations

import array
import dataclasses
from collections.abc import Mapping

from fastbpe._formats.tokenizer_json.json_models import UNKNOWN_PENALTY
from fastbpe._spec import Spec
from fastbpe._spec.byte_level import FALLBACK_BYTES
from fastbpe._spec.models import FALLBACK, ORDINARY, Bpe, MergeList, Model, PackedTokens, SymbolBpe, Unigram
from fastbpe._spec.template import Rows, Separators, Slot, Template, TemplateStep
from fastbpe.training.spelling import Spelling


@dataclasses.dataclass
class Learned:
    """Tokens in the order of their ids, by their forms."""

    forms: list[bytes] = dataclasses.field(default_factory=list)
    merges: list[tuple[bytes, bytes]] = dataclasses.field(default_factory=list)  # for BPE, best first
    scores: list[float] = dataclasses.field(default_factory=list)  # for Unigram, one for each form


def _renumbered_step(step: TemplateStep, new_ids: Mapping[int, int], texts: Mapping[int, str]) -> TemplateStep:
    def slot(old: Slot) -> Slot:
        return old if old.id < 0 else old._replace(id=new_ids[old.id], text=texts[new_ids[old.id]])

    if isinstance(step, Rows):
        return Rows(tuple(map(slot, step.single)), tuple(map(slot, step.pair)))
    if isinstance(step, Separators):
        return step._replace(start=slot(step.start), end=slot(step.end))
    return step


def renumbered_template(spec: Spec, new_ids: Mapping[int, int]) -> Template:
    """The Spec's added tokens have the new ids already."""
    texts = {token.id: token.text for token in spec.added_tokens}
    return Template(tuple(_renumbered_step(step, new_ids, texts) for step in spec.template.steps))


def with_new_references(spec: Spec, new_ids: Mapping[int, int]) -> Spec:
    """Changes every id that refers to an added token. A role or a stop that is not in `new_ids` is dropped."""
    roles = {name: getattr(spec, name) for name in ("bos_token_id", "eos_token_id", "pad_token_id")}
    model = spec.model
    if not isinstance(model, Bpe) and model.unknown is not None:
        model = model._replace(unknown=new_ids[model.unknown])
    return spec._replace(
        model=model,
        template=renumbered_template(spec, new_ids),
        bos_token_id=new_ids.get(roles["bos_token_id"]),
        eos_token_id=new_ids.get(roles["eos_token_id"]),
        pad_token_id=new_ids.get(roles["pad_token_id"]),
        chat=spec.chat._replace(stop_ids=tuple(new_ids[token] for token in spec.chat.stop_ids if token in new_ids)),
    )


def _plain_with(tokens: PackedTokens, first_id: int, learned: Learned) -> Bpe:
    ids = {form: token for token, form in enumerate(learned.forms, first_id)}
    new = PackedTokens.from_tokens(dict(enumerate(learned.forms, first_id)), None)
    merge_list = tokens.merge_list
    if merge_list is not None:
        merges = array.array("I", merge_list.merges)
        for priority, (left, right) in enumerate(learned.merges, merges[-1] + 1 if merges else 0):
            merges.extend((ids[left + right], len(left), priority))
        merge_list = merge_list._replace(merges=merges.tobytes(), uses=merge_list.uses + bytes([ORDINARY]) * len(ids))
    return Bpe(PackedTokens(tokens.text + new.text, tokens.lengths + new.lengths, tokens.ids + new.ids, merge_list))


def with_learned(spec: Spec, first_id: int, learned: Learned) -> Model:
    """Returns the Spec's model with more tokens, whose ids start after all that it has, and whose merges come last."""
    model = spec.model
    if isinstance(model, Bpe):
        return _plain_with(model.tokens.packed(), first_id, learned)
    # tokenizers would give an added token another id if it were not in the vocabulary.
    forms = {token.id: token.text.encode() for token in spec.added_tokens} | model.tokens.by_id()
    forms |= dict(enumerate(learned.forms, first_id))
    model = model._replace(tokens=PackedTokens.from_tokens(dict(sorted(forms.items())), None))
    if isinstance(model, SymbolBpe):
        ids, spelling = {form: token for token, form in forms.items()}, Spelling.of(spec)
        merges = array.array("I", model.merges)
        for priority, (left, right) in enumerate(learned.merges, max(merges[3::4], default=-1) + 1):
            merges.extend((ids[left], ids[right], ids[spelling.joined(left, right)], priority))
        return model._replace(merges=merges.tobytes())
    if isinstance(model, Unigram):
        lowest = min(learned.scores, default=0.0)
        added = {token.id for token in spec.added_tokens}
        scores = array.array("d", [0.0 if token in added else lowest for token in range(len(forms))])
        scores[first_id : first_id + len(learned.scores)] = array.array("d", learned.scores)
        return model._replace(scores=scores.tobytes(), unknown_score=lowest - UNKNOWN_PENALTY)
    return model


def _with_fallback(model: Model, first_id: int) -> Model:
    if not isinstance(model, Bpe):
        names = dict(enumerate(map(str.encode, FALLBACK_BYTES), first_id))
        return model._replace(tokens=PackedTokens.from_tokens(names, None))
    merge_list = MergeList(b"", bytes([FALLBACK]) * 256, by_character=True, whole_pieces=False)
    return Bpe(PackedTokens.from_tokens({first_id + byte: bytes([byte]) for byte in range(256)}, merge_list))


def assembled(pipeline: Spec, leading: int, learned: Learned) -> Spec:
    """Fills a pipeline's empty model. The ids go to `leading` added tokens, any bytes, the learned, and the others."""
    has_fallback = Spelling.of(pipeline).has_fallback
    first_id = leading + 256 * has_fallback
    shift = first_id + len(learned.forms) - leading
    new_ids = {token.id: token.id + shift * (token.id >= leading) for token in pipeline.added_tokens}
    added = tuple(token._replace(id=new_ids[token.id]) for token in pipeline.added_tokens)
    spec = with_new_references(pipeline._replace(added_tokens=added), new_ids)
    if has_fallback:
        spec = spec._replace(model=_with_fallback(spec.model, leading))
    return spec._replace(model=with_learned(spec, first_id, learned))
