"""One task of a job: from blocks of records to rows. Nearly all of it runs without the GIL."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import numpy.typing as npt

from fastbpe._documents.documents import Texts, parse_block
from fastbpe._documents.options import Problem, RecordBlock
from fastbpe._documents.packed import Packed
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.shards.origins import Origins
from fastbpe.corpus.shards.writer import Rows
from fastbpe.corpus.tokenizing.plan import Plan

Task = list[tuple[int, RecordBlock]]  # each block with its source's place in the unit


class Encoded(NamedTuple):
    rows: Rows
    origins: Origins  # the files are numbered from 1 within the unit, and the lines as in `Unit.starts_mid_text`
    records: list[tuple[int, npt.NDArray[np.int64]]]  # for each block, its source and its documents' records
    problems: list[tuple[int, Problem]]
    consumed: int
    records_read: int  # of the last block's source, so far

    def place(self, document: int) -> tuple[int, int]:
        """Returns the source and the record that a document came from."""
        for source, records in self.records:
            if document < len(records):
                return source, records.item(document)
            document -= len(records)
        raise IndexError(document)


def _without_failures(plan: Plan, block: RecordBlock, texts: Texts) -> Texts:
    kept = []
    records = []
    problems = list(texts.problems)
    for text, record in zip((text for part in texts.parts for text in part), texts.records.tolist(), strict=True):
        if cause := plan.rows.failure(text):
            problems.append(block.problem(record, cause))
        else:
            kept.append(text)
            records.append(record)
    return Texts([Packed.of(kept)], np.array(records, np.int64), sorted(problems))


def _origins(source: int, block: RecordBlock, texts: Texts) -> Origins:
    places = np.full((len(texts.records), 2), source + 1, np.int64)
    records = texts.records
    places[:, 1] = records + 1 if block.lines is None else np.array(block.lines, np.int64)[records - block.first]
    return places


def encode_task(plan: Plan, unit: Unit, task: Task, threads: int) -> Encoded:
    """The task must have a block."""
    parsed = [parse_block(block, unit.sources[source].kind, plan.reading, as_utf8=True) for source, block in task]
    try:
        rows = plan.rows.make(parsed, plan.layout, threads)
    except ValueError:
        parsed = [_without_failures(plan, block, texts) for (_, block), texts in zip(task, parsed, strict=True)]
        rows = plan.rows.make(parsed, plan.layout, threads)
    places = [_origins(source, block, texts) for (source, block), texts in zip(task, parsed, strict=True)]
    consumed = sum(block.consumed for _, block in task)
    _, last_block = task[-1]
    encoded = Encoded(rows, np.concatenate(places), [], [], consumed, last_block.end)
    for (source, _), texts in zip(task, parsed, strict=True):
        encoded.records.append((source, texts.records))
        encoded.problems.extend((source, problem) for problem in texts.problems)
    return encoded
