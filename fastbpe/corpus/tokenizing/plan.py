"""A job as data: its options, and its division into units of work.

The division depends on the inputs and the options alone, so any number of threads, ranks or Ray
workers writes the same shards.
"""

from __future__ import annotations

import dataclasses
import itertools
from collections.abc import Collection, Iterator
from typing import Any, NamedTuple

from fastbpe._documents.names import COMPRESSED, is_description
from fastbpe._documents.options import InputFile, ReadOptions
from fastbpe.core import Encoding
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts import Layout

SHARD_SIZE = 100_000_000
# A unit's last shard is short, so a unit is made to fill several: about four, in English.
UNIT_BYTES_PER_SHARD_TOKEN = 16
LEAST_UNIT_BYTES = 1 << 16
USUAL_COMPRESSION = 3


class Unit(NamedTuple):
    number: int
    sources: list[InputFile]
    span: tuple[int, int] | None = None  # the bytes of a single source that is too large for one unit, or of a mix

    @property
    def size(self) -> int:
        return self.span[1] - self.span[0] if self.span else sum(source.size or 0 for source in self.sources)

    @property
    def is_stream(self) -> bool:
        """Whether it has an input that can be read only once, and has no size or time to be recognized by."""
        return any(source.size is None for source in self.sources)

    @property
    def starts_mid_text(self) -> bool:
        """Whether its lines are numbered from its own start, and not from the file's."""
        return bool(self.sources and self.span and self.span[0]) and self.sources[0].kind != "parquet"

    @property
    def prefix(self) -> str:
        """Of the name of every file that it writes."""
        return f"shard-{self.number:05}-"

    def stem(self, shard: int) -> str:
        return f"{self.prefix}{shard:05}"


@dataclasses.dataclass
class Plan:
    encoding: Encoding
    reading: ReadOptions
    layout: Layout
    bos: int | None
    eos: int | None
    allowed_special: frozenset[str] = frozenset()
    shard_size: int = SHARD_SIZE
    single: bool = False

    def describe(self, sources: list[InputFile]) -> dict[str, Any]:
        encoding = self.encoding
        tokenizer = {
            "name": str(encoding.name),
            "fingerprint": manifest.fingerprint(encoding),
            "n_vocab": encoding.n_vocab,
        }
        options = {
            "format": self.layout.format, "dtype": self.layout.dtype_name, "bos": self.bos, "eos": self.eos,
            "allowed_special": sorted(self.allowed_special), "shard_size": self.shard_size, "single": self.single,
            **dataclasses.asdict(self.reading),
        }  # fmt: skip
        inputs = [
            {"path": source.path, "format": source.kind, "bytes": source.size}
            | ({"modified_ns": source.modified_ns} if source.etag is None else {"etag": source.etag})
            for source in sources
        ]
        return {"tokenizer": tokenizer, "options": options, "inputs": inputs}

    def units(self, sources: list[InputFile]) -> list[Unit]:
        if (whole := Unit(0, sources)).is_stream:
            return [whole]
        return [Unit(number, *share) for number, share in enumerate(self._shares(sources))]

    def units_of(self, description: dict[str, Any]) -> list[Unit]:
        return self.units(
            [
                InputFile(one["path"], one["format"], one["bytes"], one.get("modified_ns", 0), one.get("etag"))
                for one in description["inputs"]
            ]
        )

    def _shares(self, sources: list[InputFile]) -> Iterator[tuple[list[InputFile], tuple[int, int] | None]]:
        target = max(self.shard_size * UNIT_BYTES_PER_SHARD_TOKEN, LEAST_UNIT_BYTES)
        group: list[InputFile] = []
        filled = 0
        for source in sources:
            size, compressed = source.size or 0, source.path.lower().endswith(COMPRESSED)
            weight = size * (USUAL_COMPRESSION if compressed or source.kind == "parquet" else 1)
            divisible = source.kind == "parquet" or (self.reading.by_line(source.kind) and not compressed)
            parts = weight // target if divisible else 1
            if group and (parts > 1 or filled >= target):
                yield group, None
                group, filled = [], 0
            if parts > 1:
                bounds = (size * part // parts for part in range(parts + 1))
                yield from (([source], span) for span in itertools.pairwise(bounds))
            else:
                group.append(source)
                filled += weight
        if group:
            yield group, None


def _default_options() -> dict[str, Any]:
    """A job that was stored before an option existed ran with that option's default."""
    fields = (*dataclasses.fields(Plan), *dataclasses.fields(ReadOptions))
    defaults = {field.name: field.default for field in fields if field.default is not dataclasses.MISSING}
    return {name: sorted(value) if isinstance(value, frozenset) else value for name, value in defaults.items()}


def _is_more_lenient(name: str, old: Any, new: Any) -> bool:
    """Such a change alters no shard, as long as no record has been skipped."""
    return name == "on_error" or (name == "max_record_bytes" and isinstance(old, int) and new > old)


def _unquoted(source: dict[str, Any]) -> dict[str, Any]:
    """A stored ETag may have the quotes of HTTP around it."""
    return source | {"etag": source.get("etag", "").strip('"')}


def difference(old: dict[str, Any], new: dict[str, Any], *, strict: bool, mendable: Collection[str] = ()) -> str | None:
    """What keeps a job with the description `new` from going on with the work of `old`.

    Unless `strict`, it may be more lenient. The files in `mendable` may have changed.
    """
    compared = ("fingerprint", "name") if old["options"]["format"] == "datatrove" else ("fingerprint",)  # it is stored
    if any(old["tokenizer"][key] != new["tokenizer"][key] for key in compared):
        return f"another tokenizer ({old['tokenizer']['name']})"
    if ("seed" in old["options"]) != ("seed" in new["options"]):
        return f"another command (fastbpe {'mix' if 'seed' in old['options'] else 'tokenize'})"
    old_options, new_options = (_default_options() | job["options"] for job in (old, new))
    for name in new_options | old_options:
        was, value = old_options.get(name), new_options.get(name)
        if name == "input_format":  # each input has its own format, which is compared below
            continue
        if was != value and (strict or not _is_more_lenient(name, was, value)):
            remedy = f"; `{name}={was}` restores it" if name in ("bos", "eos") and "seed" not in new_options else ""
            return f"other options ({name} was {was!r}, and is now {value!r}{remedy})"
    before, now = ({source["path"]: source for source in job["inputs"]} for job in (old, new))
    for path in {**before, **now}:
        if path not in now and is_description(path):
            return f'other inputs ({path} was read; a glob or `input_format="text"` reads such a file)'
        if path not in before or path not in now:
            return f"other inputs ({path} is {'new' if path in now else 'gone'})"
        if (kind := before[path]["format"]) != now[path]["format"]:
            return f'other options ({path} was read as {kind}; `input_format="{kind}"` restores that)'
        if _unquoted(before[path]) != _unquoted(now[path]) and path not in mendable:
            mark = "ETag" if "etag" in now[path] else "content" if "sha256" in now[path] else "time"
            return f"other inputs ({path} has changed in size or {mark})"
    return None if list(before) == list(now) else "the inputs in another order"
