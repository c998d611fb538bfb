"""From a pattern or a chain to a plan: plain data from which `_compile.splitters` makes the engine's splitter."""

from __future__ import annotations

import contextlib
import functools
from array import array
from typing import Any

from fastbpe import _core
from fastbpe._compile.splitting import bimachine
from fastbpe._compile.splitting.backtracking import compile_program
from fastbpe._compile.splitting.bimachine import Bimachine
from fastbpe._compile.splitting.budget import Budget, NoAutomaton
from fastbpe._compile.splitting.determinize import determinize
from fastbpe._compile.splitting.machine import Machine
from fastbpe._compile.splitting.stages import GAP, Stage, stages_of
from fastbpe._spec import patterns
from fastbpe._spec.steps import Split

Pattern = str | tuple[Split, ...]
# The name of a class in `_core`, and its arguments. A plan is one built-in splitter, or else a list of passes.
Plan = list[tuple[str, tuple[Any, ...]]]

# It tells the built-in patterns apart, so that at most one has to be proved equal to a new pattern.
_PROBE = (
    "It's WE'LL camelCase x\u0301y 1234567 \u4e2d\u6587ab\u3042 ...\n/ (a)  b\t\n\n  c 9 \u00b2$ \u200b!\r\n \n  "
).encode()


def _entries(machine: Machine) -> bytes:
    """Returns the table's entries. Each has the position of the next state's row, above a byte for the output."""
    width = len(machine.targets[0])
    rows = zip(*machine, strict=True)
    return array(
        "I", [target * width << 8 | output for row in rows for target, output in zip(*row, strict=True)]
    ).tobytes()


def _automaton_arguments(machine: Bimachine) -> tuple[Any, ...]:
    return (
        array("I", machine.alphabet.starts).tobytes(),
        bytes(machine.alphabet.classes),
        _entries(machine.backward),
        _entries(machine.forward),
        len(machine.forward.targets[0]),
        bimachine.divisions(machine),
        machine.by_byte,
    )


def _backtracker_arguments(stage: Stage) -> tuple[Any, ...]:
    marks = bytes(mark for row in stage.marks for mark in row)
    return *compile_program(stage), marks, stage.counts_empty, stage.by_byte, stage.source


def _passes(stages: list[Stage], budget: Budget) -> list[Bimachine | Stage]:
    """Neighbouring automata become one, as long as that stays within the limits."""
    passes: list[Bimachine | Stage] = []
    for stage in stages:
        passes.append(stage)
        with contextlib.suppress(NoAutomaton):
            machine = passes[-1] = determinize(stage, budget.attempt())
            if len(passes) > 1 and isinstance(passes[-2], Bimachine):
                passes[-2:] = [bimachine.compose(passes[-2], machine, budget.attempt())]
    return passes


@functools.cache
def _built_in_machine(pattern: Pattern) -> Bimachine | Stage:
    return _passes(stages_of(pattern, marks_spaces=False), Budget())[0]


def _built_in_equal_to(machine: Bimachine, arguments: tuple[Any, ...]) -> patterns.SplitRules | None:
    if machine.by_byte or GAP in machine.forward.outputs[0]:
        return None
    pieces = _core.GeneralSplitter([_core.Automaton(*arguments)]).pieces(_PROBE)
    spellings: dict[patterns.SplitRules, Pattern] = {rules: chain for chain, rules in patterns.NATIVE_CHAINS.items()}
    spellings |= {rules: pattern for pattern, rules in patterns.NATIVE.items()}
    for rules, pattern in spellings.items():
        if _core.BuiltInSplitter(rules).pieces(_PROBE) == pieces:
            with contextlib.suppress(NoAutomaton):
                known = _built_in_machine(pattern)
                if isinstance(known, Bimachine) and bimachine.equivalent(machine, known, Budget().attempt()):
                    return rules
    return None


def compile_plan(pattern: Pattern, marks_spaces: bool, only: str | None = None) -> Plan:
    """With `only` as "automaton" no built-in splitter is used, and with "backtracking" no automaton either."""
    stages = stages_of(pattern, marks_spaces)
    passes = list[Bimachine | Stage](stages) if only == "backtracking" else _passes(stages, Budget())
    plan = [
        ("Automaton", _automaton_arguments(one))
        if isinstance(one, Bimachine)
        else ("Backtracker", _backtracker_arguments(one))
        for one in passes
    ]
    if len(passes) == 1 and isinstance(passes[0], Bimachine) and not only:
        rules = _built_in_equal_to(passes[0], plan[0][1])
        return [("BuiltInSplitter", tuple(rules))] if rules else plan
    return plan
