"""The tokenizer that a model's makers use, for `fastbpe check`."""

from __future__ import annotations

import base64
import contextlib
import functools
import os
import warnings
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from fastbpe import registry
from fastbpe._formats import detection
from fastbpe._formats.folder.settings import MODEL, TOKENIZER, Settings
from fastbpe._loading import open_models
from fastbpe._util import lazy
from fastbpe.core import Encoding, spec_of

Encode = Callable[[str], list[int]]


class Reference(NamedTuple):
    library: str
    encode: Encode
    reads_special_tokens: bool = False
    wrapped: Encode | None = None  # the same tokenizer under `wrap`, as a server's plugin runs it
    file_alone: Callable[[], Encode] | None = None  # for where transformers departs from the model's tokenizer.json


def _wrapped(tokenizer: Any, encoder: Callable[[Any], Encode]) -> Encode | None:
    try:
        return encoder(lazy.load("fastbpe.integrations.transformers").wrap(tokenizer))
    except (TypeError, ValueError) as error:
        warnings.warn(f"The plugins for servers would leave this tokenizer as it is. {error}", stacklevel=1)
        return None


@contextlib.contextmanager
def _loading(library: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:  # tokenizers raises nothing narrower
        raise ValueError(f"{library}, the reference, cannot load this model: {error}") from None


def _has_transformers() -> bool:
    """It also fails to import beside a release of tokenizers that it does not take."""
    try:
        lazy.load("transformers")
    except ImportError:
        return False
    return True


def _bare_encoder(tokenizer: Any) -> Encode:
    if hasattr(tokenizer, "compile"):  # tokenizers 1.0
        compiled = tokenizer.compile()
        return lambda text: list(compiled.encode(text, add_special_tokens=False, padding=None, truncation=None).ids)
    tokenizer.no_truncation()
    tokenizer.no_padding()
    return lambda text: tokenizer.encode(text, add_special_tokens=False).ids


def _of_tokenizers(path: str) -> Reference:
    load = lazy.load("tokenizers").Tokenizer.from_file
    with _loading("tokenizers"):
        return Reference("tokenizers", _bare_encoder(load(path)), True, _wrapped(load(path), _bare_encoder))


def _of_sentencepiece(path: str) -> Reference:
    return Reference("sentencepiece", lazy.load("sentencepiece").SentencePieceProcessor(path).encode)


def _of_transformers(name: str, path: str, kind: detection.Format) -> Reference:
    def encoder(tokenizer: Any) -> Encode:
        return functools.partial(tokenizer.encode, add_special_tokens=False, verbose=False)

    transformers = lazy.load("transformers")
    load = functools.partial(transformers.AutoTokenizer.from_pretrained, name, trust_remote_code=False)
    with _loading("transformers"):
        reference = Reference("transformers", encoder(load()), True, _wrapped(load(), encoder))
    if kind is detection.SENTENCEPIECE:
        return reference._replace(file_alone=functools.cache(lambda: _of_sentencepiece(path).encode))
    if os.path.basename(path) != "tokenizer.json":
        return reference
    plain = functools.cache(lambda: encoder(transformers.PreTrainedTokenizerFast.from_pretrained(name)))
    return reference._replace(file_alone=plain)


def _tiktoken() -> Any:
    tiktoken = lazy.load("tiktoken")
    if tiktoken.Encoding is Encoding:
        raise ValueError(
            "fastbpe stands in for tiktoken here, so there is nothing to compare. Leave out `fastbpe run`."
        )
    return tiktoken


def _of_tiktoken(encoding: Encoding, path: str) -> Reference:
    pattern = spec_of(encoding).pattern
    if not isinstance(pattern, str):
        raise ValueError("tiktoken, the reference, cannot run a chain of splits. Check the model's tokenizer.json.")
    # tiktoken's own loader would keep a copy by the file's name, and not notice a change.
    words, tiktoken = Path(path).read_bytes().split(), _tiktoken()
    ranks = dict(zip(map(base64.b64decode, words[::2]), map(int, words[1::2]), strict=True))
    made = tiktoken.Encoding(encoding.name, pat_str=pattern, mergeable_ranks=ranks, special_tokens={})
    return Reference("tiktoken", made.encode_ordinary)


def reference_for(name: str, encoding: Encoding) -> Reference:
    """`encoding` is what `load_encoding` made of the name."""
    os.environ.setdefault("TRANSFORMERS_NO_ADVISORY_WARNINGS", "1")  # such as that PyTorch is missing
    if encoding is registry.ENCODINGS.get(encoding.name):
        try:
            return Reference("tiktoken", _tiktoken().get_encoding(encoding.name).encode_ordinary)
        except OSError as error:
            raise OSError(
                f"tiktoken, the reference, could not download its own copy of {encoding.name}. Check the network, or "
                f"set TIKTOKEN_CACHE_DIR to a cache that has it. ({error})"
            ) from None
    is_file = os.path.isfile(name)
    path = name if is_file else open_models.main_file(name)
    kind = detection.format_of(path)
    folder = os.path.dirname(path) or "."
    if kind is detection.RANKS:
        return _of_tiktoken(encoding, path)
    if kind is detection.TEKKEN:
        tekken = lazy.load("mistral_common.tokens.tokenizers.tekken").Tekkenizer.from_file(path)
        return Reference("mistral_common", functools.partial(tekken.encode, bos=False, eos=False))
    if kind is detection.GGUF:
        raise ValueError("There is no reference for a GGUF file here. Check the model that it was converted from.")
    has_settings = not is_file and any(os.path.exists(os.path.join(folder, name)) for name in (TOKENIZER, MODEL))
    if kind is detection.SENTENCEPIECE and not has_settings:
        return _of_sentencepiece(path)
    if kind is detection.TOKENIZER_JSON and not (has_settings and _has_transformers()):
        return _of_tokenizers(path)
    if kind.needs_settings and not Settings(folder).tokenizer_class().name:
        raise ValueError(
            f"transformers, the reference, cannot tell which class reads {path}. Put the model's "
            "tokenizer_config.json and config.json beside it."
        )
    return _of_transformers(folder if is_file else name, path, kind)
