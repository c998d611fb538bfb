"""An exact and fast byte-pair-encoding tokenizer. `import fastbpe as tiktoken` is a drop-in."""

from typing import TYPE_CHECKING

from fastbpe._core import StreamDecoder
from fastbpe._util import lazy
from fastbpe.core import Encoding
from fastbpe.registry import get_encoding, list_encoding_names
from fastbpe.version import __version__ as __version__

if TYPE_CHECKING:
    from fastbpe import corpus as corpus
    from fastbpe import load as load
    from fastbpe import model as model
    from fastbpe import training as training
    from fastbpe._loading.as_tiktoken import install_as_tiktoken
    from fastbpe._loading.open_models import from_file, from_pretrained
    from fastbpe.batch import TokenBatch
    from fastbpe.chat.chat import Chat
    from fastbpe.corpus import open_corpus
    from fastbpe.integrations.loading import from_transformers
    from fastbpe.integrations.transformers import wrap as wrap
    from fastbpe.model import encoding_for_model, encoding_name_for_model
    from fastbpe.training import train
    from fastbpe.viewing import show

__all__ = [
    "Chat",
    "Encoding",
    "StreamDecoder",
    "TokenBatch",
    "encoding_for_model",
    "encoding_name_for_model",
    "from_file",
    "from_pretrained",
    "from_transformers",
    "get_encoding",
    "install_as_tiktoken",
    "list_encoding_names",
    "open_corpus",
    "show",
    "train",
]

# Imported on first use, for a quick start. Each name's module.
_LATE = {
    "load": "load", "model": "model", "TokenBatch": "batch", "encoding_for_model": "model",
    "encoding_name_for_model": "model", "from_file": "_loading.open_models", "from_pretrained": "_loading.open_models",
    "install_as_tiktoken": "_loading.as_tiktoken", "corpus": "corpus", "open_corpus": "corpus", "training": "training",
    "train": "training", "show": "viewing", "Chat": "chat.chat", "from_transformers": "integrations.loading",
    "wrap": "integrations.transformers",
}  # fmt: skip


def __dir__() -> list[str]:
    return sorted({*globals(), *_LATE})


if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name not in _LATE:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        module = lazy.load(f"fastbpe.{_LATE[name]}")
        return globals().setdefault(name, module if name == _LATE[name] else getattr(module, name))
