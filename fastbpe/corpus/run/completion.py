"""The end of a job, once every unit is done: the single file, the list of what was skipped, and the manifest."""

from __future__ import annotations

import json
from typing import Any

import numpy as np

from fastbpe._util.folders import write_atomically
from fastbpe.corpus import layouts, manifest
from fastbpe.corpus.run.plan import Unit
from fastbpe.corpus.run.workspace import COMPLETING, Step, Workspace
from fastbpe.corpus.run.writer import ShardWriter, publish, read_offsets, sync

_IDS_AT_ONCE = 1 << 20


def _join(workspace: Workspace, shards: list[manifest.Shard]) -> manifest.Shard:
    layout = workspace.plan.layout
    writer = ShardWriter(layout, workspace.scratch, manifest.SINGLE_STEM)
    try:
        for shard in shards:
            ids_path, offsets_path = (workspace.path(file["name"]) for file in shard["files"])
            for offsets in read_offsets(offsets_path, shard["documents"]):
                writer.add_documents(offsets)
            with open(ids_path, "rb") as file:
                file.seek(layouts.NPY_HEADER_BYTES)
                while len(ids := np.fromfile(file, layout.dtype, _IDS_AT_ONCE)):
                    writer.add_ids(ids)
        return writer.finish(workspace.folder)
    finally:
        writer.discard()


def _list_skipped(workspace: Workspace, work: list[tuple[Unit, list[Step]]]) -> manifest.File:
    temporary = workspace.path("skipped.tmp")
    with open(temporary, "w") as whole:
        lines_before = 0
        for unit, steps in work:
            lines_before *= unit.starts_mid_text
            for number in (number for number, step in enumerate(steps) if step.skipped):
                with open(workspace.path(f"{unit.stem(number)}.skipped")) as part:
                    for entry in map(json.loads, part):
                        print(json.dumps(entry | {"line": entry["line"] + lines_before}), file=whole)
            lines_before += steps[-1].record
    return publish(temporary, workspace.folder, manifest.SKIPPED)


def _nothing_read(workspace: Workspace, work: list[tuple[Unit, list[Step]]]) -> ValueError:
    for unit, steps in work:
        if steps[0].skipped:
            with open(workspace.path(f"{unit.stem(0)}.skipped")) as part:
                first = json.loads(part.readline())
            return ValueError(f"Every record was skipped. In {first['file']}, {first['cause']}")
    return ValueError("The inputs hold no documents: they are empty or blank.")


def complete(workspace: Workspace, description: dict[str, Any], work: list[tuple[Unit, list[Step]]]) -> None:
    shards = [step.shard for _, steps in work for step in steps if step.shard]
    skipped = sum(step.skipped for _, steps in work for step in steps)
    if not shards:
        error = _nothing_read(workspace, work)
        workspace.clear()
        raise error
    write_atomically(workspace.path(COMPLETING), b"")
    if workspace.plan.single:
        shards = [_join(workspace, shards)]
    content = manifest.Manifest(
        fastbpe_corpus=manifest.VERSION,
        tokenizer=description["tokenizer"],
        options=description["options"],
        documents=sum(shard["documents"] for shard in shards),
        tokens=sum(shard["tokens"] for shard in shards),
        skipped=skipped,
        skipped_list=_list_skipped(workspace, work) if skipped else None,
        inputs=description["inputs"],
        shards=shards,
    )
    with open(workspace.path("manifest.tmp"), "w") as file:
        print(json.dumps(content, indent=1), file=file)
    sync(workspace.folder)
    publish(file.name, workspace.folder, manifest.NAME)
    sync(workspace.folder)
