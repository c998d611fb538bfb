"""Standing in for tiktoken, for libraries that import it."""

from __future__ import annotations

import sys

_SUBMODULES = ("core", "load", "model", "registry")


def install_as_tiktoken() -> None:
    """Makes `import tiktoken` import fastbpe in this process, whether or not tiktoken is installed.

    Raises:
        RuntimeError: tiktoken has already been imported, so the modules that imported it would keep using it.

    Example:
        >>> fastbpe.install_as_tiktoken()
        >>> import tiktoken
        >>> tiktoken is fastbpe
        True
    """
    package = sys.modules[__name__.partition(".")[0]]
    if sys.modules.get("tiktoken") not in (None, package):
        raise RuntimeError(
            "It is too late for install_as_tiktoken(): tiktoken has already been imported. "
            "Call it at the top of your program, before importing any library that uses tiktoken."
        )
    sys.modules["tiktoken"] = package
    sys.modules.update({f"tiktoken.{name}": getattr(package, name) for name in _SUBMODULES})
    # Some libraries know an encoding by the word "tiktoken" in the name of its class.
    package.Encoding.__qualname__ = "as_tiktoken.Encoding"
