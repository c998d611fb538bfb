"""What each encoding name stands for: OpenAI's encodings, and those of plugins in the `tiktoken_ext` namespace.

It makes no Encoding, so `core` can use it to open tiktoken's pickles, which hold only a name.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from fastbpe._formats.tiktoken import openai_encodings
from fastbpe._spec import Spec
from fastbpe._util import lazy

if TYPE_CHECKING:
    import pkgutil
else:
    pkgutil = lazy.Module("pkgutil")

Constructor = Callable[[], dict[str, Any]]  # gives the arguments of Encoding

loaded: dict[str, Any] = {}  # public as `registry.ENCODINGS`
latest_constructors: dict[str, Constructor] | None = None  # public as `registry.ENCODING_CONSTRUCTORS`


def _constructor_for(name: str) -> Constructor:
    def construct() -> dict[str, Any]:
        spec = openai_encodings.spec_for(name)
        ranks = {token: rank for rank, token in spec.model.tokens.packed().by_id().items()}
        specials = spec.special_tokens()
        return {"name": name, "pat_str": spec.pattern, "mergeable_ranks": ranks, "special_tokens": specials}

    return construct


BUILT_IN = {name: _constructor_for(name) for name in openai_encodings.DEFINITIONS}


def plugin_modules() -> list[str]:
    try:
        namespace = lazy.load("tiktoken_ext")
    except ImportError:
        return []
    names = (module.name for module in pkgutil.iter_modules(namespace.__path__, "tiktoken_ext."))
    # tiktoken's own plugin holds the encodings that are built in here.
    return [name for name in names if name != "tiktoken_ext.openai_public"]


def find_constructors() -> dict[str, Constructor]:
    global latest_constructors
    found = dict(BUILT_IN)
    for module in plugin_modules():
        offered = getattr(lazy.load(module), "ENCODING_CONSTRUCTORS", None)
        if offered is None:
            raise ValueError(f"The plugin {module} does not define ENCODING_CONSTRUCTORS. Fix or uninstall it.")
        if taken := sorted(found.keys() & offered.keys()):
            raise ValueError(f"Duplicate encoding name {taken[0]} in the plugin {module}. Rename it there.")
        found.update(offered)
    latest_constructors = found
    return found


def definition(name: str, constructors: dict[str, Constructor]) -> Spec | dict[str, Any]:
    """Returns the Spec of a built-in encoding, or the arguments of Encoding for any other."""
    if name not in constructors:
        raise ValueError(
            f"Unknown encoding {name!r}. Use one of: {', '.join(constructors)}. "
            "For the name of an OpenAI model, use encoding_for_model. For an open model, use fastbpe.from_pretrained."
        )
    return openai_encodings.spec_for(name) if constructors[name] is BUILT_IN.get(name) else constructors[name]()
