"""Fuzzes one target under Atheris: one.py NAME FOLDER [libFuzzer's options]. `make fuzz` runs it for each."""

from __future__ import annotations

import hashlib
import json
import random
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import atheris

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
# Character sets are long loops over fixed tables, which would take all the time.
with atheris.instrument_imports(include=["fastbpe"], exclude=["fastbpe._compile.splitting.charsets"]):
    import engine_targets
    import file_targets
    import template_targets

    from fastbpe import _core
    from fastbpe._compile import character_maps, piece_models  # noqa: F401
    from fastbpe._compile.splitting import compiler  # noqa: F401
    from fastbpe._formats import detection, pickled  # noqa: F401  what is imported later is not instrumented
    from fastbpe.chat import chat  # noqa: F401

ODD_VALUES = [
    None,
    True,
    False,
    0,
    1,
    -1,
    255,
    256,
    2**31,
    2**32 - 1,
    2**32,
    2**64,
    0.5,
    "",
    " ",
    "\ud800",
    "a" * 2000,
    [],
    {},
    [[]],
]


def places(holder: Any) -> Iterator[tuple[Any, Any]]:
    for key in list(holder) if isinstance(holder, dict) else range(len(holder)) if isinstance(holder, list) else ():
        yield holder, key
        yield from places(holder[key])


def mutate_json(data: bytes, most: int, seed: int) -> bytes:
    """Changes to bytes seldom leave JSON whole, so most changes are to one value."""
    rng = random.Random(seed)

    def changed(text: str) -> str:
        return str(atheris.Mutate(text.encode(errors="replace") or b"a", len(text) * 4 + 8), errors="ignore")

    try:
        content = json.loads(data)
        (holder, key), (other, other_key) = rng.choices(list(places(content)), k=2)
    except (ValueError, IndexError, RecursionError):
        return bytes(atheris.Mutate(data, most))
    value, way = holder[key], rng.randrange(12)
    if way == 0:
        return bytes(atheris.Mutate(data, most))
    if way == 1:
        del holder[key]
    elif way == 2:
        holder.insert(key, value) if isinstance(holder, list) else holder.update({changed(key): holder.pop(key)})
    elif way < 5:
        holder[key] = json.loads(json.dumps(other[other_key]))
    elif way < 9 and isinstance(value, (str, int)):
        holder[key] = (
            changed(value)
            if isinstance(value, str)
            else not value
            if type(value) is bool
            else value + rng.randint(-3, 3)
        )
    else:
        holder[key] = rng.choice(ODD_VALUES)
    return json.dumps(content).encode()[:most]


def main() -> None:
    if _core.SANITIZER != "fuzz":
        sys.exit("This build of fastbpe cannot guide a fuzzer. Use `make fuzz`.")
    name, folder = sys.argv[1], Path(sys.argv[2])
    module = next(one for one in (engine_targets, file_targets, template_targets) if name in one.TARGETS)
    (folder / "corpus").mkdir(parents=True, exist_ok=True)
    for seed in module.seeds(name):
        (folder / "corpus" / hashlib.sha256(seed).hexdigest()).write_bytes(seed)
        module.TARGETS[name](seed)  # so that tables built once are not built on the clock
    mutator = {"custom_mutator": mutate_json} if name in getattr(module, "JSON_TARGETS", ()) else {}
    atheris.Setup(
        [sys.argv[0], str(folder / "corpus"), f"-artifact_prefix={folder}/", *sys.argv[3:]],
        module.TARGETS[name],
        **mutator,
    )
    atheris.Fuzz()


if __name__ == "__main__":
    main()
