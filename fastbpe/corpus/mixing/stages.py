"""The stages of a mix that come before its shards, and how ranks share them without ever waiting for each other."""

from __future__ import annotations

import dataclasses
import functools
import itertools
import json
import random
from collections.abc import Callable, Sequence
from fractions import Fraction
from typing import Any

from fastbpe._documents import stores
from fastbpe._util.progress import Progress
from fastbpe.corpus.jobs.description import Description
from fastbpe.corpus.jobs.driver import Sharing
from fastbpe.corpus.jobs.runners import Stage, Worker
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.jobs.workspace import Workspace
from fastbpe.corpus.mixing import masks, runs, selection, sorting, survey
from fastbpe.corpus.mixing.markers import Markers
from fastbpe.corpus.mixing.sources import Source
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.base import Layout

VERSION = 1  # of the manifest's "mix", and of what a seed means
_BATCHES_AT_ONCE = 4  # this bounds the memory, and is enough to keep a disk busy
_UNIT_SHARDS = Fraction(39, 20)  # so that a unit's last shard is nearly full
_LEAST_UNIT_TOKENS = Fraction(1 << 16)
_MOST_UNITS = 1_000_000


@dataclasses.dataclass
class MixPlan:
    layout: Layout
    shard_size: int
    single: bool
    tokens: int  # about how many it will write

    def units_of(self, description: Description) -> list[Unit]:
        return self.units()

    def units(self) -> list[Unit]:
        count = max(-(-self.tokens // max(self.shard_size * _UNIT_SHARDS, _LEAST_UNIT_TOKENS)), 1)
        if count > _MOST_UNITS:
            raise ValueError("This mix would be over the limit of 2 million shards. Give a larger `shard_size`.")
        width = masks.working_dtype(self.layout).itemsize
        bounds = (self.tokens * width * number // count for number in range(count + 1))
        return [Unit(number, [], span) for number, span in enumerate(itertools.pairwise(bounds))]


@dataclasses.dataclass
class Recipe:
    """What the training and validation parts of a mix have in common."""

    sources: list[Source]
    markers: Markers
    weights: list[float] | None
    tokens: int | None
    seed: int
    holdout: float
    found: survey.Survey | None = None


def _exists(workspace: Workspace, name: str) -> bool:
    return workspace.store.size(workspace.path(workspace.job_name(name))) is not None


def _once(run: Callable[..., None], result: str, workspace: Workspace, task: Any, worker: Worker) -> None:
    """Another rank may have done this task, or have finished its whole stage and deleted what it reads."""
    with workspace.working_on(task.name):
        try:
            if not _exists(workspace, task.name) and not _exists(workspace, result):
                run(workspace, task, worker)
        except FileNotFoundError:
            if not _exists(workspace, result):
                raise


def _require_near(name: str, tokens: int, wanted: int) -> None:
    if abs(tokens - wanted) > wanted / 4:
        raise ValueError(
            f"{name} would give {tokens:,} tokens instead of {wanted:,}, because documents are never cut. Give a "
            "larger `tokens`, or tokenize the text as shorter documents."
        )


def _scatter(
    levels: sorting.Levels, rules: tuple[int, int, bool], workspace: Workspace, batch: selection.Batch, worker: Worker
) -> None:
    documents = selection.select(batch, masks.working_dtype(workspace.plan.layout), *rules)
    sorting.save_run(workspace, batch.name, documents, sorting.ALL, levels, worker)


class Stages:
    """Runs the stages for one part of a mix."""

    def __init__(self, recipe: Recipe, held_out: bool, workspace: Workspace, sharing: Sharing, units: int) -> None:
        self._recipe = recipe
        self._held_out = held_out
        self._units = units
        self._workspace = workspace
        self._sharing = sharing

    def _path(self, name: str) -> str:
        return self._workspace.path(self._workspace.job_name(name))

    def _present(self, tasks: Sequence[Any]) -> list[bool]:
        names = set(self._workspace.store.names(self._workspace.scratch))
        return [self._workspace.job_name(task.name) in names for task in tasks]

    def _stage(self, title: str, result: str, run: Callable[..., None], tasks: Sequence[Any], sum_up: Any) -> Any:
        """Runs the tasks, and stores and returns what `sum_up` makes of them. Every task writes the file of its name.

        A rank does its own tasks first, and then any others that are missing, in an order of its own.
        """
        workspace, sharing = self._workspace, self._sharing
        stage = Stage(title, functools.partial(_once, run, result), 1, _BATCHES_AT_ONCE)
        own = tasks[sharing.rank :: sharing.world_size]
        for share in (own, random.Random(sharing.rank).sample(tasks, len(tasks))):
            left = [task for task, is_there in zip(share, self._present(share), strict=True) if not is_there]
            if left and not _exists(workspace, result):
                with Progress(title, sum(task.size for task in left), shown=sharing.progress) as progress:
                    sharing.run(workspace, stage, left, progress)
        try:
            if not _exists(workspace, result):
                workspace.store.write(self._path(result), json.dumps(sum_up()).encode())
        except FileNotFoundError:
            if not _exists(workspace, result):
                raise
        return json.loads(workspace.store.read(self._path(result)))

    def _survey(self, groups: list[survey.Group]) -> survey.Survey:
        recipe = self._recipe
        run = functools.partial(survey.survey_group, recipe.seed, recipe.holdout)

        def sum_up() -> survey.Survey:
            return recipe.found or survey.combine(self._workspace, groups, recipe.sources, recipe.holdout)

        found = self._stage("checking", "survey.json", run, [] if recipe.found else groups, sum_up)
        recipe.found = survey.Survey(*found)
        return recipe.found

    def _passes(self, found: survey.Survey) -> list[Fraction]:
        recipe = self._recipe
        if self._held_out or (recipe.weights is None and recipe.tokens is None):
            return [Fraction(1)] * len(recipe.sources)
        available = self._available(found)
        for source, count, weight in zip(recipe.sources, available, recipe.weights or available, strict=True):
            if weight and not count:
                cause = " after the hold-out" if source.tokens else ""
                raise ValueError(
                    f"{source.folder} has no tokens to train on{cause}. Leave it out, or give it the weight 0."
                )
        targets = selection.target_tokens(available, recipe.weights, recipe.tokens)
        return [Fraction(target, count or 1) for target, count in zip(targets, available, strict=True)]

    def _available(self, found: survey.Survey) -> list[int]:
        totals = (source.tokens for source in self._recipe.sources)
        return [held if self._held_out else total - held for total, held in zip(totals, found.held_tokens, strict=True)]

    def _report(self, batches: list[selection.Batch], cells: int, found: survey.Survey) -> list[dict[str, Any]]:
        width = masks.working_dtype(self._workspace.plan.layout).itemsize
        counts = stores.each(
            self._workspace.folder, lambda batch: runs.count_run(self._path(batch.name), cells, width), batches
        )
        entries: list[dict[str, Any]] = [
            {"path": source.folder, "documents": 0, "tokens": 0} for source in self._recipe.sources
        ]
        for batch, (documents, tokens) in zip(batches, counts, strict=True):
            entries[batch.group.source]["documents"] += documents
            entries[batch.group.source]["tokens"] += tokens
        if not any(entry["documents"] for entry in entries):
            raise ValueError("Not even one document fits in this mix. Give a larger `tokens`.")
        total = 0
        for entry, available, passes in zip(entries, self._available(found), self._passes(found), strict=True):
            entry["passes"] = entry["tokens"] / available if available else 0.0
            total += int(passes * available)
            if self._recipe.weights:
                _require_near(entry["path"], entry["tokens"], int(passes * available))
        _require_near("This mix", sum(entry["tokens"] for entry in entries), total)
        return entries

    def prepare(self) -> Stage:
        """Makes the last level of runs, and says how to write the shards from it."""
        recipe, workspace = self._recipe, self._workspace
        groups = survey.groups_of(recipe.sources)
        found = self._survey(groups)
        width = masks.working_dtype(workspace.plan.layout).itemsize
        batches = selection.batches_of(recipe.sources, groups, found, self._passes(found), width)
        levels = sorting.Levels.of(len(batches), workspace.folder)
        run = functools.partial(_scatter, levels, (recipe.seed, found.threshold, self._held_out))
        report = self._stage(
            "shuffling", "level-0.json", run, batches, lambda: self._report(batches, levels.cells, found)
        )
        before: Sequence[Any] = batches
        for level in range(1, levels.depth):
            merges = levels.merges(level, width * sum(entry["tokens"] for entry in report))
            self._stage("merging", f"level-{level}.json", functools.partial(sorting.merge, levels), merges, list)
            workspace.store.remove(
                [self._path(task.name) for task in itertools.compress(before, self._present(before))]
            )
            before = merges
        write = functools.partial(sorting.write_unit, levels, self._units)
        return Stage("writing", write, 1, _BATCHES_AT_ONCE)

    def additions(self) -> dict[str, Any]:
        report = json.loads(self._workspace.store.read(self._path("level-0.json")))
        files = [path for source in self._recipe.sources for path in manifest.origin_files(source.content)]
        markers = {"uneven_markers": any(source.has_uneven_markers for source in self._recipe.sources)}
        various = {"various_markers": names} if (names := self._recipe.markers.various()) else {}
        content = {"version": VERSION, "sources": report, "origin_files": files, **markers, **various}
        if self._workspace.plan.layout.has_masks:
            content["text_files"] = [number for source in self._recipe.sources for number in source.text_files()]
        return {"mix": content}
