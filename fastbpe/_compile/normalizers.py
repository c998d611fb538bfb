"""From the normalizer steps of a Spec to the engine's."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Sequence
from typing import TYPE_CHECKING

from fastbpe import _core
from fastbpe._spec.steps import (
    SPACE_MARK,
    MapCharacters,
    MarkSpaces,
    NormalizerStep,
    Precompiled,
    PrefixSpace,
    Presplit,
    Replace,
    ReplacePattern,
    SentencePieceRules,
    Split,
    Strip,
    UnicodeForm,
)
from fastbpe._util import lazy

if TYPE_CHECKING:
    from fastbpe._compile import character_maps, normal_forms, splitters
    from fastbpe._compile.splitting import charsets, oniguruma_syntax, stages, tree
else:
    character_maps = lazy.Module("fastbpe._compile.character_maps")
    normal_forms = lazy.Module("fastbpe._compile.normal_forms")
    splitters = lazy.Module("fastbpe._compile.splitters")
    charsets = lazy.Module("fastbpe._compile.splitting.charsets")
    oniguruma_syntax = lazy.Module("fastbpe._compile.splitting.oniguruma_syntax")
    stages = lazy.Module("fastbpe._compile.splitting.stages")
    tree = lazy.Module("fastbpe._compile.splitting.tree")

_SHOW_BYTES = MapCharacters("ByteLevel")


@functools.lru_cache(maxsize=32)
def _replacing_step(pattern: str, new: str) -> _core.ReplacePatternStep:
    parsed = oniguruma_syntax.OnigurumaParser(pattern).tree
    if tree.may_be_empty(parsed):
        raise ValueError(
            f"the normalizer Replace with the pattern {pattern!r:.60}, which can match no text, is not supported."
        )
    readable = charsets.union(node for node in tree.walk(parsed) if isinstance(node, charsets.CharSet))
    finder = splitters.splitter_for((Split(pattern, stages.FINDING),), only="automaton")
    return _core.ReplacePatternStep(finder, new, readable.edges)


def _engine_step(step: NormalizerStep, marks_spaces: bool, by_trace: bool, store: bool) -> _core.NormalizerStep:
    if isinstance(step, UnicodeForm):
        return normal_forms.step_for(step.form, step.python_unicode, store)
    if isinstance(step, PrefixSpace):
        return _core.PrefixStep(step.space, step.first_only, step.doubles, by_trace and step.first_only)
    if isinstance(step, Replace):
        return _core.ReplaceCharacterStep(step.old, step.new)
    if isinstance(step, ReplacePattern):
        return _replacing_step(step.pattern, step.new)
    if isinstance(step, Strip):
        return _core.StripStep(step.left, step.right)
    if isinstance(step, Precompiled):
        return character_maps.precompiled_step(step.rules)
    if isinstance(step, SentencePieceRules):
        return _core.SentencePieceStep(
            _core.CompiledRules(step.rules),
            step.symbols,
            step.adds_space,
            step.space_last,
            step.collapses,
            step.escapes,
        )
    if step == _SHOW_BYTES:  # `_engine_steps` joins the other maps into tables
        return _core.ShowBytesStep()
    if isinstance(step, Presplit):
        return _core.PresplitStep(splitters.splitter_for(step.splits, marks_spaces, only="automaton", store=store))
    if isinstance(step, MarkSpaces):
        # The engine does the reverse of the model: its tokens hold real spaces, so only a mark has to be rewritten.
        return _core.ReplaceCharacterStep(SPACE_MARK, " ")
    raise TypeError(f"The engine has no step for {step!r:.100}.")


def _engine_steps(
    steps: Sequence[NormalizerStep], marks_spaces: bool, by_trace: bool, store: bool
) -> list[_core.NormalizerStep]:
    compiled: list[_core.NormalizerStep] = []
    for are_maps, run in itertools.groupby(steps, lambda step: isinstance(step, MapCharacters) and step != _SHOW_BYTES):
        if are_maps:
            compiled += character_maps.steps_for(tuple(step.name for step in run if isinstance(step, MapCharacters)))
            continue
        for step in run:
            compiled.append(_engine_step(step, marks_spaces, by_trace, store))
            marks_spaces = marks_spaces or isinstance(step, MarkSpaces)
    return compiled


def normalizer_for(
    steps: Sequence[NormalizerStep],
    late_steps: Sequence[NormalizerStep] = (),
    *,
    by_trace: bool = False,
    aligns_exactly: bool = False,
    store: bool = False,
) -> _core.Normalizer:
    """`by_trace` is as in prefix.pxi, and `aligns_exactly` as in step.pxi. With `store`, the table cache is used."""
    marks_early = MarkSpaces() in steps
    early = _engine_steps(steps, False, False, store)
    late = _engine_steps(late_steps, marks_early, by_trace, store)
    return _core.Normalizer(early, late, marks_early, aligns_exactly)
