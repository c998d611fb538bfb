"""An exact and fast byte-pair-encoding tokenizer. `import fastbpe as tiktoken` is a drop-in."""

from fastbpe import load as load
from fastbpe._core import StreamDecoder
from fastbpe.batch import TokenBatch
from fastbpe.core import Encoding
from fastbpe.model import encoding_for_model, encoding_name_for_model
from fastbpe.open_models import from_file, from_pretrained
from fastbpe.registry import get_encoding, list_encoding_names
from fastbpe.standin import install_as_tiktoken
from fastbpe.version import __version__ as __version__

__all__ = [
    "Encoding",
    "StreamDecoder",
    "TokenBatch",
    "encoding_for_model",
    "encoding_name_for_model",
    "from_file",
    "from_pretrained",
    "get_encoding",
    "install_as_tiktoken",
    "list_encoding_names",
]
