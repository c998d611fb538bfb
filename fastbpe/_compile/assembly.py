"""From a Spec to the engine that runs it."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._spec import (
    SPACE_MARK,
    AddedToken,
    MapCharacters,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    PrefixSpace,
    Presplit,
    Replace,
    Spec,
    UnicodeForm,
)
from fastbpe._spec.patterns import BEFORE_BLANKS, NATIVE, NATIVE_CHAINS, SplitRules
from fastbpe._util import cpus, lazy

if TYPE_CHECKING:
    from fastbpe._compile import normal_forms, splitters
    from fastbpe._compile.splitting import unicode
else:
    normal_forms = lazy.Module("fastbpe._compile.normal_forms")
    splitters = lazy.Module("fastbpe._compile.splitters")
    unicode = lazy.Module("fastbpe._compile.splitting.unicode")


class Matched(NamedTuple):
    """A special or added token, as the engine looks for it."""

    name: str
    text: str
    decoded: str
    id: int
    special: bool = True
    late: bool = False  # it is looked for in normalized text
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False


def _engine_step(step: NormalizerStep, marks_spaces: bool, by_origin: bool, store: bool) -> _core.NormalizerStep:
    if isinstance(step, UnicodeForm):
        return normal_forms.step_for(step.form, step.python_unicode)
    if isinstance(step, PrefixSpace):
        return _core.PrefixStep(step.space, step.first_only, step.doubles, by_origin and step.first_only)
    if isinstance(step, Replace):
        return _core.ReplaceCharacterStep(step.old, step.new)
    if isinstance(step, MapCharacters):
        return _core.ShowBytesStep()
    if isinstance(step, Presplit):
        return _core.PresplitStep(splitters.splitter_for(step.splits, marks_spaces, only="automaton", store=store))
    # The engine does the reverse of the model: its tokens hold real spaces, so only a mark has to be rewritten.
    return _core.ReplaceCharacterStep(SPACE_MARK, " ")


def normalizer_for(
    steps: Sequence[NormalizerStep],
    late_steps: Sequence[NormalizerStep] = (),
    *,
    by_origin: bool = False,
    aligns_exactly: bool = False,
    store: bool = False,
) -> _core.Normalizer:
    every = [*steps, *late_steps]
    compiled = [
        _engine_step(step, MarkSpaces() in every[:index], by_origin and index >= len(steps), store)
        for index, step in enumerate(every)
    ]
    return _core.Normalizer(compiled[: len(steps)], compiled[len(steps) :], MarkSpaces() in steps, aligns_exactly)


def _first_is_by_origin(spec: Spec) -> bool:
    """To tokenizers, text is first if it came from the first character. Usually that is just the first segment."""
    changes_text = any(step != MarkSpaces() for step in spec.normalization.steps)
    return spec.normalization.find(Presplit) is not None or (
        changes_text and any(token.normalized for token in spec.added_tokens)
    )


def matched_tokens(
    tokens: Iterable[AddedToken], normalization: Normalization, two_searches: bool = True
) -> list[Matched]:
    """With `two_searches`, a normalized token is looked for after the early steps, in the form that they give it."""
    steps = [step for step in normalization.steps if normalization.prefixes_tokens or not isinstance(step, PrefixSpace)]
    normalize, marks_spaces = normalizer_for(steps), normalization.find(MarkSpaces) is not None
    matched = []
    for token in tokens:
        late = token.normalized and two_searches
        text = normalize(token.text) if late else token.text
        decoded = text.replace(SPACE_MARK, " ") if marks_spaces else text
        matched.append(Matched(token.text, text, decoded, token.id, token.special, late, *token[-3:]))
    return matched


def _special_tokens(spec: Spec) -> _core.SpecialTokens:
    normalization, added = spec.normalization, spec.added_tokens
    tokens = [Matched(name, name, name, token) for name, token in spec.special_tokens.items()]
    # One search is quicker than two, and gives the same result if no step comes between them and every token is late.
    two_searches = bool(normalization.steps or tokens or not all(token.normalized for token in added))
    tokens += matched_tokens(added, normalization, two_searches)
    word_edges = unicode.word_characters().edges if any(token.single_word for token in added) else ()
    steps = normalization.steps + normalization.late_steps
    prefix_follows = any(isinstance(step, PrefixSpace) and not step.first_only for step in steps)
    return _core.SpecialTokens(tokens, word_edges, prefix_follows)


def _splitter(spec: Spec, vocabulary: _core.Vocabulary, store: bool) -> _core.Splitter:
    pattern, marks_spaces = spec.pattern, spec.normalization.find(MarkSpaces) is not None
    if isinstance(pattern, str):
        if pattern in NATIVE:
            return _core.BuiltInSplitter(NATIVE[pattern])
    elif vocabulary.by_character and (not pattern or (marks_spaces and pattern == BEFORE_BLANKS)):
        # With no pattern the whole text is one piece. Splitting it where no token can join gives the same ids.
        rules = SplitRules("words", before_blanks=bool(pattern), joined_kinds=vocabulary.joined_kinds)
        return _core.BuiltInSplitter(rules)
    elif pattern in NATIVE_CHAINS and not marks_spaces:
        return _core.BuiltInSplitter(NATIVE_CHAINS[pattern])
    return splitters.splitter_for(pattern, marks_spaces, store=store)


def build_engine(spec: Spec) -> _core.Engine:
    vocabulary = table_cache.vocabulary_for(spec.tokens)
    store = len(vocabulary) >= table_cache.MIN_STORED_TOKENS
    splitter = _splitter(spec, vocabulary, store)
    early, late, _ = spec.normalization
    normalizer = normalizer_for(early, late, by_origin=_first_is_by_origin(spec), store=store)
    return _core.Engine(_special_tokens(spec), normalizer, splitter, vocabulary, spec.decoding, cpus.default_threads)
