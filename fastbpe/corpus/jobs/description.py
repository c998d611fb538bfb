"""What decides a job's result. A job may go on with the work in a folder only if their descriptions agree."""

from __future__ import annotations

import dataclasses
from collections.abc import Collection
from typing import Any, Literal

from fastbpe._documents.names import is_description
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts import LAYOUTS


def _is_more_lenient(name: str, old: Any, new: Any) -> bool:
    """Such a change alters no shard, as long as no record has been skipped."""
    return name == "on_error" or (name == "max_record_bytes" and isinstance(old, int) and new > old)


def _unquoted(source: dict[str, Any]) -> dict[str, Any]:
    """A stored ETag may have the quotes of HTTP around it."""
    return source | {"etag": source.get("etag", "").strip('"')}


def _mark_of(source: dict[str, Any]) -> str:
    if "etag" in source:
        return "ETag"
    return "content" if "sha256" in source else "time"


@dataclasses.dataclass(frozen=True)
class Description:
    """`tokenizer`, `options` and `inputs` go into the manifest as they are."""

    command: Literal["tokenize", "mix"]
    tokenizer: dict[str, Any]
    options: dict[str, Any]
    inputs: list[dict[str, Any]]
    # A stored job that lacks an option ran with its default.
    defaults: dict[str, Any] = dataclasses.field(default_factory=dict, compare=False)

    @classmethod
    def of_manifest(cls, content: manifest.Manifest) -> Description:
        return cls(
            "mix" if "mix" in content else "tokenize", content["tokenizer"], content["options"], content["inputs"]
        )

    @classmethod
    def from_json(cls, content: dict[str, Any]) -> Description:
        return cls(content["command"], content["tokenizer"], dict(content["options"]), list(content["inputs"]))

    def to_json(self) -> dict[str, Any]:
        return {"command": self.command, "tokenizer": self.tokenizer, "options": self.options, "inputs": self.inputs}

    @property
    def skips_records(self) -> bool:
        return self.options.get("on_error") == "skip"

    def difference_from(self, old: Description, *, strict: bool, mendable: Collection[str] = ()) -> str | None:
        """Returns what keeps this job from going on with the work of `old`, if anything does.

        Unless `strict`, this job may be more lenient. The files in `mendable` may have changed.
        """
        compared = ["fingerprint"]
        if LAYOUTS[old.options["format"]].stores_tokenizer_name:
            compared.append("name")
        if any(old.tokenizer[key] != self.tokenizer[key] for key in compared):
            return f"another tokenizer ({old.tokenizer['name']})"
        if old.command != self.command:
            return f"another command (fastbpe {old.command})"
        return self._other_options(old, strict) or self._other_inputs(old, mendable)

    def _other_options(self, old: Description, strict: bool) -> str | None:
        before = self.defaults | old.options
        now = self.defaults | self.options
        for name in now | before:
            if name == "input_format":  # each input has its own format, which is compared with the inputs
                continue
            was = before.get(name)
            value = now.get(name)
            if was != value and (strict or not _is_more_lenient(name, was, value)):
                is_marker = name in ("bos", "eos") and self.command == "tokenize"
                remedy = f"; `{name}={was}` restores it" if is_marker else ""
                return f"other options ({name} was {was!r}, and is now {value!r}{remedy})"
        return None

    def _other_inputs(self, old: Description, mendable: Collection[str]) -> str | None:
        before = {source["path"]: source for source in old.inputs}
        now = {source["path"]: source for source in self.inputs}
        for path in before | now:
            if path not in now and is_description(path):
                return f'other inputs ({path} was read; a glob or `input_format="text"` reads such a file)'
            if path not in before or path not in now:
                return f"other inputs ({path} is {'new' if path in now else 'gone'})"
            kind = before[path]["format"]
            if kind != now[path]["format"]:
                return f'other options ({path} was read as {kind}; `input_format="{kind}"` restores that)'
            if _unquoted(before[path]) != _unquoted(now[path]) and path not in mendable:
                return f"other inputs ({path} has changed in size or {_mark_of(now[path])})"
        return None if list(before) == list(now) else "the inputs in another order"
