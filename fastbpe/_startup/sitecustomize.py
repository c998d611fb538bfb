"""Makes `import tiktoken` give fastbpe, and then runs the user's own `sitecustomize`.

Every Python that a command starts imports this, whatever its version and whether or not it has fastbpe.
"""

import os
import sys
from importlib.machinery import ModuleSpec

_NOT_INSTALLED = "fastbpe: {!r} has no fastbpe, so it keeps its own tiktoken. Install fastbpe for that Python.\n"


class FastbpeAsTiktoken:
    """A finder and a loader. Nothing is imported until tiktoken is."""

    _has_reported = False

    def find_spec(self, name: str, path: object = None, target: object = None) -> "ModuleSpec | None":
        if name != "tiktoken":
            return None
        try:
            self._install = __import__("fastbpe").install_as_tiktoken
        except (ImportError, AttributeError):
            if not self._has_reported and sys.stderr:
                sys.stderr.write(_NOT_INSTALLED.format(sys.executable))
            self._has_reported = True
            return None
        return ModuleSpec(name, self)  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: object) -> None:
        is_listed = sys.modules.pop("tiktoken", None) is module
        self._install()  # an import statement then returns fastbpe itself
        # A program that loads the module by hand keeps this one, and LazyLoader needs it to stay listed.
        vars(module)["__getattr__"] = lambda name: getattr(sys.modules["fastbpe"], name)
        if is_listed and not getattr(vars(module)["__spec__"], "_initializing", False):
            sys.modules["tiktoken"] = module  # type: ignore[assignment]


def _start() -> None:
    here = os.path.dirname(os.path.abspath(__file__))
    own = sys.modules.pop(__name__)
    sys.path[:] = [folder for folder in sys.path if os.path.abspath(folder) != here]
    sys.meta_path.insert(0, FastbpeAsTiktoken())
    try:
        __import__(__name__)
    except ImportError as error:
        if error.name != __name__:
            raise
    finally:
        sys.modules.setdefault(__name__, own)


if __name__ == "sitecustomize":
    _start()
