"""`mix`: a job from its arguments to its summary."""

from __future__ import annotations

import contextlib
import math
import numbers
import operator
import os
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from fastbpe._documents import stores
from fastbpe._documents.sources import Path
from fastbpe._util.arguments import positive
from fastbpe.corpus.jobs.description import Description
from fastbpe.corpus.jobs.driver import Driver, Outcome, Sharing, open_workspace
from fastbpe.corpus.jobs.workspace import is_harmless
from fastbpe.corpus.mixing import masks
from fastbpe.corpus.mixing.selection import target_tokens
from fastbpe.corpus.mixing.sources import open_sources, with_common_markers
from fastbpe.corpus.mixing.stages import MixPlan, Recipe, Stages
from fastbpe.corpus.mixing.survey import CannotHoldOut
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts import SHARD_SIZE, check_shard_size, narrowest_layout
from fastbpe.corpus.shards.layouts.base import Layout

_MOST_TOKENS = 6 * 10**13
_PARTS = ("train", "validation")  # only the first can turn out to be impossible


class SourceShare(NamedTuple):
    """What a mix took from one source. `passes` is how often it repeats the source: 0.5 means half of its tokens."""

    path: str
    documents: int
    tokens: int
    passes: float


class MixSummary(NamedTuple):
    """The result of `mix`. With a hold-out, it describes the training set, and `validation` describes the other.

    If the job is not finished, the counts are this rank's and `sources` is empty. `units` is as in `Summary`.
    """

    finished: bool
    documents: int
    tokens: int
    shards: int
    dtype: str
    units: int
    sources: tuple[SourceShare, ...]
    ranks_left: tuple[int, ...]
    validation: MixSummary | None = None


def _checked_weights(weights: Iterable[float] | None, count: int) -> list[float] | None:
    if weights is None:
        return None
    given = [weights] if isinstance(weights, (str, Mapping, numbers.Real)) else list(weights)
    if not all(isinstance(weight, numbers.Real) for weight in given):
        raise TypeError(f"weights must be a list of numbers, not {weights!r}.")
    checked = [float(weight) for weight in given]  # type: ignore[arg-type]
    if len(checked) != count:
        raise ValueError(f"The number of weights is {len(checked)}, and of folders {count}. Give one for each folder.")
    if not all(0 <= weight < math.inf for weight in checked) or not any(checked):
        raise ValueError(f"The weights must be finite, 0 or more, and not all 0, but they are {checked}.")
    return checked


class _Part:
    """One corpus that a mix writes."""

    def __init__(self, recipe: Recipe, folder: str, part: str | None, shape: tuple[Layout, int, bool]) -> None:
        self._recipe = recipe
        self._held_out = part == "validation"
        totals = [source.tokens for source in recipe.sources]
        if not self._held_out:
            totals = [round(total * (1 - recipe.holdout)) for total in totals]
        tokens = sum(target_tokens(totals, recipe.weights, recipe.tokens))
        self._plan = MixPlan(*shape, round(sum(totals) * recipe.holdout) if self._held_out else tokens)
        self._part = part
        self._units = self._plan.units()
        self.workspace = open_workspace(stores.join(folder, part) if part else folder, self._plan)

    def run(self, sharing: Sharing) -> MixSummary:
        recipe, plan = self._recipe, self._plan
        options = {
            "format": plan.layout.format, "dtype": plan.layout.dtype_name, **recipe.markers.as_options(),
            "shard_size": plan.shard_size, "single": plan.single, "seed": recipe.seed, "weights": recipe.weights,
            "tokens": recipe.tokens, "holdout": recipe.holdout, "part": self._part,
        }  # fmt: skip
        inputs = [source.describe() for source in recipe.sources]
        description = Description("mix", recipe.sources[0].content["tokenizer"], options, inputs)
        stages = Stages(recipe, self._held_out, self.workspace, sharing, len(self._units))
        driver = Driver(self.workspace, description, self._units, sharing, stages.prepare, stages.additions)
        return self._summary(driver.run())

    def _summary(self, outcome: Outcome) -> MixSummary:
        documents = sum(shard["documents"] for shard in outcome.shards)
        tokens = sum(shard["tokens"] for shard in outcome.shards)
        report = manifest.load(self.workspace.folder)["mix"]["sources"] if outcome.finished else []
        sources = tuple(SourceShare(**entry) for entry in report)
        dtype = self._plan.layout.dtype_name
        counts = documents, tokens, len(outcome.shards)
        return MixSummary(outcome.finished, *counts, dtype, len(self._units), sources, outcome.ranks_left)


def mix(
    folders: Path | Iterable[Path],
    output: Path,
    *,
    weights: Iterable[float] | None = None,
    tokens: int | None = None,
    seed: int = 0,
    holdout: float | None = None,
    format: str | None = None,
    shard_size: int = SHARD_SIZE,
    single: bool = False,
    num_threads: int | None = None,
    ray: bool | str = False,
    rank: int = 0,
    world_size: int = 1,
    progress: bool = False,
) -> MixSummary:
    """Shuffles the documents of finished corpora into a new one. If it is interrupted, the same call resumes.

    Args:
        folders: Corpora that were made with one tokenizer. They and the output may be in an object store.
        weights: Each folder's share of the output's tokens. By default, the shares follow the folders' sizes.
        tokens: The size of the output, for which sources are repeated or sampled. By default, nothing is repeated.
        seed: The same seed gives the same corpus on any machine.
        holdout: The share of the documents to set aside. The output then has the folders `train` and `validation`.
        format: As in `tokenize`. By default it is the sources' format, or "npy" if they differ.
        shard_size, single, num_threads, ray, rank, world_size: As in `tokenize`.

    Raises:
        ValueError: An option is invalid, a source is damaged or has another tokenizer, or the output has another job.
        OSError: A file cannot be read or written.

    Example:
        >>> _ = fastbpe.corpus.tokenize_texts(["a", "b"], "web", enc)
        >>> _ = fastbpe.corpus.tokenize_texts(["c"], "code", enc)
        >>> summary = fastbpe.corpus.mix(["web", "code"], "mixed", weights=[1, 1], tokens=8)
        >>> [source.passes for source in summary.sources]
        [1.0, 2.0]
    """
    sharing = Sharing(num_threads, ray, rank, world_size, progress)
    holdout = 0.0 if holdout is None else holdout
    if not 0 <= holdout < 1:
        raise ValueError(
            f"holdout is a share of the documents, such as 0.01, so it must be 0 or more and below 1, not {holdout}."
        )
    tokens = None if tokens is None else positive("tokens", tokens)
    if tokens is not None and tokens > _MOST_TOKENS:
        raise ValueError(f"tokens is over the limit of {_MOST_TOKENS:,}. Give a smaller number.")
    folder = stores.absolute(stores.locate(output))
    sources = open_sources(folders, folder)
    if format is None:
        formats = {source.content["options"]["format"] for source in sources}
        format = formats.pop() if len(formats) == 1 else "npy"
    shard_size = check_shard_size(format, shard_size)
    tokenizer = sources[0].content["tokenizer"]
    layout = narrowest_layout(format, tokenizer["n_vocab"], tokenizer["name"], any(one.has_masks for one in sources))
    if layout.has_masks and tokenizer["n_vocab"] > masks.UNTRAINED:
        raise ValueError(f"A mix with masks needs ids below {masks.UNTRAINED:,}. Tokenize the files in one job.")
    shape = layout, shard_size, bool(single)
    markers, sources = with_common_markers(sources, layout, holdout)
    shares = _checked_weights(weights, len(sources))
    recipe = Recipe(sources, markers, shares, tokens, operator.index(seed), float(holdout))
    with sharing:
        if not holdout:
            return _Part(recipe, folder, None, shape).run(sharing)
        for name in stores.of(folder).names(folder):
            if name not in _PARTS and not is_harmless(name):
                raise ValueError(f"{folder} contains other files, such as {name!r}. Move them, or use an empty folder.")
        parts = [_Part(recipe, folder, part, shape) for part in _PARTS]
        try:
            train, validation = (part.run(sharing) for part in parts)
        except CannotHoldOut:
            parts[0].workspace.clear()  # so that the same folder takes a mix with no hold-out
            with contextlib.suppress(OSError):
                os.rmdir(parts[0].workspace.folder)
            raise
        if not train.finished and parts[0].workspace.is_finished():  # by another rank, meanwhile
            train = parts[0].run(sharing)
    left = tuple(sorted({*train.ranks_left, *validation.ranks_left}))
    return train._replace(finished=train.finished and validation.finished, ranks_left=left, validation=validation)
