"""The engine's splitter for a pattern that is not spelled as a built-in one."""

from __future__ import annotations

import functools
import marshal
from typing import TYPE_CHECKING, Any

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._spec.patterns import SplitRules
from fastbpe._spec.steps import Split
from fastbpe._util import lazy

if TYPE_CHECKING:
    from fastbpe._compile.splitting import compiler
else:
    compiler = lazy.Module("fastbpe._compile.splitting.compiler")


def from_plan(plan: list[tuple[str, tuple[Any, ...]]]) -> _core.Splitter:
    if plan[0][0] == "BuiltInSplitter":
        return _core.BuiltInSplitter(SplitRules(*plan[0][1]))
    kinds = {"Automaton": _core.Automaton, "Backtracker": _core.Backtracker}
    return _core.GeneralSplitter([kinds[kind](*arguments) for kind, arguments in plan])


@functools.lru_cache(maxsize=32)
def _plan(pattern: compiler.Pattern, marks_spaces: bool, only: str | None, store: bool) -> compiler.Plan:
    key = ascii((pattern, marks_spaces, only)).encode()
    if store and (data := table_cache.read_entry(table_cache.SPLIT_PLAN, key)):
        return list(marshal.loads(data))
    plan = compiler.compile_plan(pattern, marks_spaces, only)
    # The engine checks an automaton's tables, but runs a program for backtracking as it is.
    if store and all(kind != "Backtracker" for kind, _ in plan):
        table_cache.write_entry(table_cache.SPLIT_PLAN, key, marshal.dumps(plan))
    return plan


def splitter_for(
    pattern: str | tuple[Split, ...], marks_spaces: bool = False, *, only: str | None = None, store: bool = False
) -> _core.Splitter:
    """`only` is as in `compile_plan`. With `store`, the table cache is used."""
    return from_plan(_plan(pattern, marks_spaces, only, store))
