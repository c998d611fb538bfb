"""From a Spec to the engine that runs it."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._spec import (
    SPACE_MARK,
    AddedToken,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    PrefixSpace,
    Spec,
    UnicodeForm,
)
from fastbpe._spec.patterns import BEFORE_BLANKS, NATIVE, NATIVE_CHAINS, SplitRules
from fastbpe._util import cpus, lazy

if TYPE_CHECKING:
    from fastbpe._compile import normal_forms
    from fastbpe._compile.splitting import chain, charsets, regex_splitter, rust_syntax
else:
    normal_forms = lazy.Module("fastbpe._compile.normal_forms")
    chain = lazy.Module("fastbpe._compile.splitting.chain")
    charsets = lazy.Module("fastbpe._compile.splitting.charsets")
    regex_splitter = lazy.Module("fastbpe._compile.splitting.regex_splitter")
    rust_syntax = lazy.Module("fastbpe._compile.splitting.rust_syntax")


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


def _engine_step(step: NormalizerStep) -> _core.NormalizerStep:
    if isinstance(step, UnicodeForm):
        return normal_forms.step_for(step.form, step.python_unicode)
    if isinstance(step, PrefixSpace):
        return _core.PrefixStep(step.first_only, step.doubles)
    return _core.MarkSpacesStep()


def normalizer_for(steps: Sequence[NormalizerStep], late_steps: Sequence[NormalizerStep] = ()) -> _core.Normalizer:
    return _core.Normalizer(list(map(_engine_step, steps)), list(map(_engine_step, late_steps)), MarkSpaces() in steps)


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
    changes_text = any(step != MarkSpaces() for step in normalization.steps)
    if (
        PrefixSpace(first_only=True) in normalization.late_steps
        and changes_text
        and any(token.normalized for token in added)
    ):
        # tokenizers would give the prefix to text after a token too, if both came from the first character.
        raise ValueError('the prepend_scheme "first" with a normalizer and normalized added tokens is not supported.')
    tokens = [Matched(name, name, name, token) for name, token in spec.special_tokens.items()]
    # One search is quicker than two, and gives the same result if no step comes between them and every token is late.
    two_searches = bool(normalization.steps or tokens or not all(token.normalized for token in added))
    tokens += matched_tokens(added, normalization, two_searches)
    word_edges = charsets.word_characters().edges if any(token.single_word for token in added) else ()
    steps = normalization.steps + normalization.late_steps
    prefix_follows = any(isinstance(step, PrefixSpace) and not step.first_only for step in steps)
    return _core.SpecialTokens(tokens, word_edges, prefix_follows)


def _splitter(spec: Spec, vocabulary: _core.Vocabulary) -> _core.Splitter | Callable[[str], Iterator[list[int]]]:
    pattern, marks_spaces = spec.pattern, spec.normalization.find(MarkSpaces) is not None
    if isinstance(pattern, str):
        if pattern in NATIVE:
            return _core.BuiltInSplitter(NATIVE[pattern])
        return regex_splitter.RegexSplitter(rust_syntax.Parser(pattern))
    if vocabulary.by_character and (not pattern or (marks_spaces and pattern == BEFORE_BLANKS)):
        # With no pattern the whole text is one piece. Splitting it where no token can join gives the same ids.
        rules = SplitRules("words", before_blanks=bool(pattern), joined_kinds=vocabulary.joined_kinds)
        return _core.BuiltInSplitter(rules)
    if pattern in NATIVE_CHAINS and not marks_spaces:
        return _core.BuiltInSplitter(NATIVE_CHAINS[pattern])
    return chain.ChainSplitter(pattern, marks_spaces)


def build_engine(spec: Spec) -> _core.Engine:
    vocabulary = table_cache.vocabulary_for(spec.tokens)
    splitter = _splitter(spec, vocabulary)
    normalizer = normalizer_for(spec.normalization.steps, spec.normalization.late_steps)
    return _core.Engine(_special_tokens(spec), normalizer, splitter, vocabulary, spec.decoding, cpus.default_threads)
