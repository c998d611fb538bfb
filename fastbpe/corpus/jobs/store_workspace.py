"""A workspace in an object store, which has no locks. docs/design.md says why two jobs cannot corrupt it.

The same job always writes the same bytes, so two copies of it may run at once. Any other job must replace
`job.json` by a conditional write, and gives each unit that it changes a new random key. The key is in the names
of the unit's checkpoints, so those of an earlier job are never trusted.
"""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any

from fastbpe._documents import stores
from fastbpe._documents.stores.objects import ObjectStore
from fastbpe.corpus.jobs.description import Description
from fastbpe.corpus.jobs.units import Unit
from fastbpe.corpus.jobs.workspace import JOB, Session, StoredJob, Workspace
from fastbpe.corpus.shards import manifest

_ATTEMPTS = 20  # to replace job.json; each that fails means that another job has succeeded


class Superseded(ValueError):
    """Another job has finished this folder, or taken it over."""


def _new_key() -> str:
    return os.urandom(6).hex()


class StoreWorkspace(Workspace):
    store: ObjectStore
    _keys: list[str]  # one for each unit, and the last for the files that end the job
    _version: dict[str, Any]  # of job.json, when this job joined

    def state_name(self, unit: Unit, shard: int | str, ending: str) -> str:
        return super().state_name(unit, shard, f"{self._keys[unit.number]}.{ending}")

    def job_name(self, name: str) -> str:
        return f"{self._keys[-1]}.{name}"

    def write_once(self, path: str, data: bytes) -> None:
        self.store.write_if(path, data, None)

    def join(self, description: Description, rank: int, world_size: int) -> Session:
        for _ in range(_ATTEMPTS):
            if self._adopt(description):
                break
        else:
            raise ValueError(f"Other jobs keep replacing the one in {self.folder}. Stop them, or use another folder.")
        # Only now, since a job that announces an upload after this point will see our job.json and stop.
        for name in self.store.names(self.scratch):
            if name.endswith(".upload") and name.partition(".")[0] not in self._keys:
                raise ValueError(
                    f"An earlier job may still be writing to {self.folder}. Wait for it, or if it was killed, delete "
                    f"{self.path(name)}. Then run this command again."
                )
        return Session()  # two ranks that both complete the job write the same bytes

    def _adopt(self, description: Description) -> bool:
        """Returns True once job.json describes this job. Otherwise it tries to make it so."""
        try:
            stored, version = self.store.read_version(self.path(JOB))
        except FileNotFoundError:
            stored, version = b"", None
        old = None
        reason = None
        if version:
            old = self._parse_job(stored)
            # It may still be running, and may be about to skip a record.
            strict = old is not None and old.description.skips_records
            reason = self._obstacle(old, description, self.store.names(self.scratch), strict=strict)
        try:
            if version and reason and self._has_shards():
                raise self.refusal(reason)
            self._refuse_other_files(self._may_be_ours if version and not reason else lambda name: False)
        except ValueError:
            if self.is_finished():
                raise Superseded(f"Another job has finished {self.folder}.") from None
            if not version and self.store.size(self.path(JOB)) is not None:
                return False  # another rank has started meanwhile
            raise
        if version and old and not reason and old.keys and old.description == description:
            self._keys = old.keys
            self._version = version
            return True
        content = StoredJob(description, self._keys_after(None if reason else old, description)).to_bytes()
        if self.store.write_if(self.path(JOB), content, version) and not version:
            self._require_conditional_writes()
        return False

    def _keys_after(self, old: StoredJob | None, description: Description) -> list[str]:
        """Returns the old job's keys for whatever stays the same, and new ones for the rest."""
        keys = [_new_key() for _ in range(len(self.plan.units_of(description)) + 1)]
        if old is None or not old.keys:
            return keys
        changed = {unit.number for unit in self._changed_units(old.description, description)}
        for number in range(min(len(keys), len(old.keys)) - 1):
            if number not in changed:
                keys[number] = old.keys[number]
        if old.description.inputs == description.inputs:
            keys[-1] = old.keys[-1]
        return keys

    def _require_conditional_writes(self) -> None:
        probe = self.path("probe")
        self.store.write(probe, b"")
        if self.store.write_if(probe, b"", None) and not self.is_finished():
            self.clear()
            raise ValueError(
                f"The store of {self.folder} ignores conditional writes, so two jobs could corrupt a corpus there. "
                "Upgrade it, or write to a local folder and copy that."
            )

    @contextlib.contextmanager
    def publishing(self, unit: Unit | None) -> Iterator[None]:
        """A multipart upload cannot be conditional. So it is announced first, and then the job is checked."""
        marker = self.path(f"{self._keys[unit.number if unit else -1]}.{_new_key()}.upload")
        self.store.write(marker, b"")
        try:
            job = self.store.stat(self.path(JOB))
            if job is None or job.etag != self._version["e_tag"].strip('"') or self.is_finished():
                raise Superseded(f"Another job has taken over {self.folder}, so this one has stopped.")
        except Superseded:
            self.store.remove([marker])
            raise
        yield
        self.store.remove([marker])  # after a failure it stays, since the upload may yet complete

    def write_manifest(self, content: manifest.Manifest, data: bytes) -> None:
        listed = {file["name"] for file in manifest.files_of(content)}
        strays = set(filter(manifest.OUR_FILES.fullmatch, self.store.names(self.folder))) - listed
        self.store.remove([stores.join(self.folder, name) for name in strays])  # from before an input was fixed
        self.write_once(stores.join(self.folder, manifest.NAME), data)

    def clear(self) -> None:
        self.store.remove([self.path(name) for name in self.store.names(self.scratch)])

    def abandon(self) -> None:
        """The state stays, because it may be another job's by now. Any job may replace one that has no shards."""
