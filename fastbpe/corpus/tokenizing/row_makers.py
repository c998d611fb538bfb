"""What the step from records to rows takes and gives. `text_rows.py` and `chat_rows.py` are the two such steps."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np
import numpy.typing as npt

from fastbpe._documents.options import Problem, ReadOptions, RecordBlock
from fastbpe.core import Encoding
from fastbpe.corpus.shards.layouts.base import Layout
from fastbpe.corpus.shards.writer import Rows

Blocks = list[tuple[str, RecordBlock]]  # each with the format of its file


class Fates(NamedTuple):
    """What became of the records of one block, each of which is named by its number."""

    records: npt.NDArray[np.int64]  # those that have a row
    problems: list[Problem]
    excluded: npt.NDArray[np.int64]  # by `where`


class Made(NamedTuple):
    rows: Rows
    fates: list[Fates]
    lost_reasoning: npt.NDArray[np.bool_]  # for each row


class Setting(NamedTuple):
    reading: ReadOptions
    layout: Layout
    threads: int
    is_stopped: Callable[[], bool]


class RowMaker(Protocol):
    @property
    def encoding(self) -> Encoding: ...

    @property
    def holds_gil(self) -> bool:
        """Whether it takes processes to keep several cores busy."""

    def options(self) -> dict[str, Any]:
        """Returns what the manifest says of this step."""

    def make(self, blocks: Blocks, setting: Setting) -> Made: ...
