"""The end of a job, once every unit is done: the single file, the skipped records, the origins and the manifest."""

from __future__ import annotations

import collections
import json
from collections.abc import Iterator
from typing import Any

import numpy as np

from fastbpe.corpus.jobs.description import Description
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.jobs.workspace import COMPLETING, Checkpoint, Workspace
from fastbpe.corpus.shards import manifest, origins
from fastbpe.corpus.shards.layouts.base import INDEX
from fastbpe.corpus.shards.writer import ShardWriter, StagedFile, read_offsets

_BYTES_AT_ONCE = 1 << 22
_FILTERS = {"filtered_out": "where", "too_short": "min_tokens", "too_long": "max_tokens"}
Work = list[tuple[Unit, list[Checkpoint]]]


def _require_checksums(workspace: Workspace, shard: manifest.Shard) -> None:
    """The joined file gets a new checksum, which would hide any damage that a shard has taken meanwhile."""
    for file in shard["files"]:
        path = workspace.path(file["name"])
        with workspace.store.open(path) as opened:
            is_whole = manifest.describe_file(opened, file["name"]) == file
        if not is_whole:
            raise ValueError(f"{path} has the wrong checksum. Delete it, and run the same command again.")


def _append(writer: ShardWriter, workspace: Workspace, shard: manifest.Shard) -> None:
    _require_checksums(workspace, shard)
    layout = workspace.shard_layout
    files = manifest.files_by_role(layout, shard)
    with workspace.store.open(workspace.path(files[INDEX]["name"])) as file:
        for offsets in read_offsets(file, shard["documents"]):
            writer.add_documents(offsets)
    for column, dtype in layout.columns.items():
        with workspace.store.open(workspace.path(files[column]["name"])) as file:
            file.seek(layout.position(column, 0))
            while data := file.read(_BYTES_AT_ONCE):
                writer.add_values(column, np.frombuffer(data, dtype))


def _join(workspace: Workspace, shards: list[manifest.Shard]) -> manifest.Shard:
    writer = ShardWriter(workspace.plan.layout, workspace.scratch, manifest.SINGLE_STEM)
    try:
        for shard in shards:
            _append(writer, workspace, shard)
        joined = writer.seal()
        writer.publish(workspace.folder)
        return joined
    finally:
        writer.discard()


def _skipped(workspace: Workspace, work: Work) -> Iterator[dict[str, Any]]:
    lines_before = 0
    for unit, checkpoints in work:
        if not unit.starts_mid_text:
            lines_before = 0
        for number in (number for number, checkpoint in enumerate(checkpoints) if checkpoint.skipped):
            with workspace.store.open(workspace.path(workspace.state_name(unit, number, "skipped"))) as part:
                yield from (entry | {"line": entry["line"] + lines_before} for entry in map(json.loads, part))
        lines_before += checkpoints[-1].record


def _publish(workspace: Workspace, staged: StagedFile, name: str) -> manifest.File:
    description = staged.seal(name)
    workspace.store.publish([(staged.file, name)], workspace.folder)
    return description


def _list_skipped(workspace: Workspace, work: Work) -> manifest.File:
    with StagedFile(workspace.scratch, manifest.SKIPPED) as whole:
        for entry in _skipped(workspace, work):
            whole.append(json.dumps(entry).encode() + b"\n")
        return _publish(workspace, whole, manifest.SKIPPED)


def _shard_origins(workspace: Workspace, unit: Unit, number: int, point: Checkpoint) -> Iterator[origins.Origins]:
    if point.shard:
        path = workspace.path(workspace.state_name(unit, number, "origins"))
        with workspace.store.open(path) as part:
            yield from origins.decode(part, path)


def _origins(workspace: Workspace, description: Description, work: Work) -> Iterator[origins.Origins]:
    """A unit numbers its own files, and may number its own lines."""
    numbers = {source["path"]: number for number, source in enumerate(description.inputs)}
    lines_before = 0
    for unit, checkpoints in work:
        if not unit.starts_mid_text:
            lines_before = 0
        shift = numbers[unit.sources[0].path] if unit.sources else 0, lines_before
        for number, point in enumerate(checkpoints):
            for block in _shard_origins(workspace, unit, number, point):
                yield block + shift
        lines_before += checkpoints[-1].record


def _list_origins(workspace: Workspace, description: Description, work: Work) -> manifest.File:
    with StagedFile(workspace.scratch, manifest.ORIGINS) as whole:
        origins.write(_origins(workspace, description, work), whole.append)
        return _publish(workspace, whole, manifest.ORIGINS)


def counts_of(work: Work) -> dict[str, int]:
    total: collections.Counter[str] = collections.Counter()
    for _, checkpoints in work:
        for checkpoint in checkpoints:
            total.update(checkpoint.counts)
    return {name: total[name] for name in manifest.COUNTS if total[name]}


def _nothing_read(workspace: Workspace, work: Work) -> ValueError:
    counts = counts_of(work)
    if causes := [f"{counts[name]:,} by `{option}`" for name, option in _FILTERS.items() if name in counts]:
        return ValueError(f"The filters left out every document: {', and '.join(causes)}. Loosen or correct them.")
    if first := next(_skipped(workspace, work), None):
        return ValueError(f"Every record was skipped. In {first['file']}, {first['cause']}")
    return ValueError("The inputs hold no documents: they are empty or blank.")


def complete(workspace: Workspace, description: Description, work: Work, additions: Any) -> None:
    shards = [checkpoint.shard for _, checkpoints in work for checkpoint in checkpoints if checkpoint.shard]
    skipped = sum(checkpoint.skipped for _, checkpoints in work for checkpoint in checkpoints)
    if not shards:
        error = _nothing_read(workspace, work)
        workspace.abandon()
        raise error
    with workspace.publishing(None):
        workspace.store.write(workspace.path(COMPLETING), b"")
        if workspace.plan.single:
            shards = [_join(workspace, shards)]
        content = manifest.Manifest(
            fastbpe_corpus=manifest.MASKS_VERSION if workspace.plan.layout.has_masks else manifest.VERSION,
            tokenizer=description.tokenizer,
            options=description.options,
            documents=sum(shard["documents"] for shard in shards),
            tokens=sum(shard["tokens"] for shard in shards),
            skipped=skipped,
            skipped_list=_list_skipped(workspace, work) if skipped else None,
            inputs=description.inputs,
            shards=shards,
            origins=_list_origins(workspace, description, work),
        )
        if counts := counts_of(work):
            content["counts"] = counts
        content.update(additions)
        workspace.write_manifest(content, json.dumps(content, indent=1).encode() + b"\n")
