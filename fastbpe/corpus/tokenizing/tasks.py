"""One task of a job: from blocks of records to rows. For plain text, nearly all of it runs without the GIL."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple, TypeAlias

import numpy as np
import numpy.typing as npt

from fastbpe._documents.options import Problem, RecordBlock
from fastbpe.corpus.shards.origins import Origins
from fastbpe.corpus.shards.writer import Rows
from fastbpe.corpus.tokenizing.plan import Plan
from fastbpe.corpus.tokenizing.row_makers import Fates, Made, Setting

Task = list[tuple[int, str, RecordBlock]]  # each block with its source's place in the unit, and its format
Numbers: TypeAlias = "npt.NDArray[np.int64]"


class Encoded(NamedTuple):
    rows: Rows
    origins: Origins  # the files are numbered from 1 within the unit, and the lines as in `Unit.starts_mid_text`
    records: Numbers  # the one that each document came from
    problems: list[tuple[int, Problem]]
    # For each of the manifest's counts, the records that add to it, each as the number of documents up to it.
    counted: dict[str, Numbers]
    consumed: int
    records_read: int  # of the last block's source, so far

    def place(self, document: int) -> tuple[int, int]:
        """Returns the source and the record that a document came from."""
        return self.origins.item(document, 0) - 1, self.records.item(document)


def _origins(source: int, block: RecordBlock, records: Numbers) -> Origins:
    places = np.full((len(records), 2), source + 1, np.int64)
    places[:, 1] = records + 1 if block.lines is None else np.array(block.lines, np.int64)[records - block.first]
    return places


def _rows_before_excluded(fates: list[Fates]) -> Numbers:
    firsts = np.cumsum([0, *(len(one.records) for one in fates[:-1])])
    return np.concatenate(
        [first + one.records.searchsorted(one.excluded) for first, one in zip(firsts, fates, strict=True)]
    )


def _filtered(plan: Plan, made: Made) -> tuple[npt.NDArray[np.bool_], dict[str, Numbers]]:
    """Returns which rows to keep, and what to count."""
    lengths = np.diff(made.rows.offsets)
    too_short = lengths < (plan.min_tokens or 0)
    too_long = lengths > (plan.max_tokens or np.inf)
    kept = ~(too_short | too_long)
    kept_before = np.append(0, np.cumsum(kept))
    flags = {"too_short": too_short, "too_long": too_long, "lost_reasoning": made.lost_reasoning & kept}
    counted = {name: kept_before[1:][flag] for name, flag in flags.items()}
    return kept, counted | {"filtered_out": kept_before[_rows_before_excluded(made.fates)]}


def encode_task(plan: Plan, task: Task, threads: int, is_stopped: Callable[[], bool] = bool) -> Encoded:
    """The task must have a block."""
    setting = Setting(plan.reading, plan.layout, threads, is_stopped)
    made = plan.rows.make([(kind, block) for _, kind, block in task], setting)
    origins = []
    problems = []
    for (source, _, block), fates in zip(task, made.fates, strict=True):
        origins.append(_origins(source, block, fates.records))
        problems += [(source, problem) for problem in fates.problems]
    kept, counted = _filtered(plan, made)
    chosen = slice(None) if kept.all() else kept
    return Encoded(
        rows=made.rows if kept.all() else made.rows.only(kept),
        origins=np.concatenate(origins)[chosen],
        records=np.concatenate([fates.records for fates in made.fates])[chosen],
        problems=problems,
        counted=counted,
        consumed=sum(block.consumed for _, _, block in task),
        records_read=task[-1][2].end,
    )
