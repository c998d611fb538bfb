"""Each library's fastest call for each job. Loading one imports only that library."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

FILES = Path(__file__).resolve().parent.parent / ".data" / "bench"
# Each library loads these from the same tokenizer.json, or else uses a copy of its own.
OPEN_MODELS = {
    "qwen3": "Qwen 3", "llama3": "Llama 3", "deepseek": "DeepSeek", "gemma3": "Gemma 3", "mistral_v1": "Mistral v1",
}  # fmt: skip


def is_from_json(name: str) -> bool:
    return name not in ("o200k_base", "cl100k_base")


def can_load(library: str, name: str, job: str) -> bool:
    if library == "quicktok":  # it reads no tokenizer.json, but has copies of two open models
        return not is_from_json(name) or (name in ("qwen3", "llama3") and "load" not in job)
    return library != "tiktoken" or name not in OPEN_MODELS


class Calls(NamedTuple):
    encode: Callable[[str], list[int]]
    decode: Callable[[list[int]], str]
    batch: Callable[[list[str]], Any]
    flatten: Callable[[Any], Any]  # the batch's result as one array, for checking; not timed


def _chain(lists: Any) -> Any:
    return np.fromiter(itertools.chain.from_iterable(lists), np.uint32)


def _first_buffer(result: Any) -> Any:
    return np.frombuffer(result[0], np.uint32)


def fastbpe(name: str, cores: int) -> Calls:
    import fastbpe

    if is_from_json(name):
        # The peers that read tokenizer.json match its special tokens.
        enc = fastbpe.from_file(FILES / f"{name}.json")
        return Calls(
            lambda text: enc.encode(text, allowed_special="all"),
            enc.decode,
            lambda texts: enc.encode_batch_to_numpy(texts, allowed_special="all"),
            lambda batch: batch.ids,
        )
    enc = fastbpe.get_encoding(name)
    return Calls(enc.encode, enc.decode, enc.encode_batch_to_numpy, lambda batch: batch.ids)


def tiktoken(name: str, cores: int) -> Calls:
    from concurrent.futures import ThreadPoolExecutor

    import tiktoken

    enc = tiktoken.get_encoding(name)

    def batch(texts: list[str]) -> Any:
        each = map if cores == 1 else ThreadPoolExecutor(cores).map
        return list(each(lambda text: enc.encode_to_numpy(text, disallowed_special=()), texts))

    return Calls(enc.encode, enc.decode, batch, np.concatenate)


def fastokens(name: str, cores: int) -> Calls:
    import fastokens

    if is_from_json(name):
        enc = fastokens.Tokenizer.from_file(str(FILES / f"{name}.json"))
    else:
        enc = fastokens.Tokenizer.from_tiktoken(str(FILES / f"{name}.tiktoken"), encoding=name)
    return Calls(lambda text: enc.encode(text).ids, enc.decode, enc.encode_batch_flat, _first_buffer)


def gigatoken(name: str, cores: int) -> Calls:
    import gigatoken

    if is_from_json(name):
        enc = gigatoken.Tokenizer.from_json((FILES / f"{name}.json").read_text()).backend
    else:
        enc = gigatoken.Tokenizer.from_tiktoken(FILES / f"{name}.tiktoken").backend
    return Calls(
        lambda text: enc.encode(text).tolist(),
        lambda ids: enc.decode(ids).decode(),
        lambda texts: enc.encode_batch(texts, parallel=cores > 1),
        lambda array: array.layout.content.data,
    )


def tokenizers(name: str, cores: int) -> Calls:
    import tokenizers

    enc = tokenizers.Tokenizer.from_file(FILES / f"{name}.json").compile()
    return Calls(
        lambda text: enc.encode(text).ids, enc.decode, enc.encode_batch, lambda batch: _chain(one.ids for one in batch)
    )


def quicktok(name: str, cores: int) -> Calls:
    import quicktok

    enc = quicktok.get_encoding(name)
    return Calls(enc.encode_ordinary, enc.decode, lambda texts: enc.encode_batch(texts, cores), lambda pair: pair[0])


def splintr(name: str, cores: int) -> Calls:
    import splintr

    if is_from_json(name):
        enc = splintr.from_json(str(FILES / f"{name}.json"))
        return Calls(enc.encode, enc.decode, enc.encode_batch_flat, _first_buffer)
    enc = splintr.Tokenizer.from_pretrained(name)
    return Calls(enc.encode_ordinary, enc.decode, enc.encode_batch_flat, _first_buffer)


def nanotoken(name: str, cores: int) -> Calls:
    import nanotoken

    enc = nanotoken.Tokenizer(str(FILES / f"{name}.json"))
    return Calls(
        lambda text: enc.encode(text).tolist(), enc.decode, enc.encode_batch, lambda batch: _chain(batch.to_list())
    )


def tokie(name: str, cores: int) -> Calls:
    import tokie

    enc = tokie.Tokenizer.from_json(str(FILES / f"{name}.json"))
    return Calls(lambda text: enc.encode(text).ids, enc.decode, enc.encode_batch_flat, lambda pair: pair[0])


# The references come first: the first that finishes a job gives the ids that the others must match.
LIBRARIES = {load.__name__: load for load in (tiktoken, tokenizers, fastbpe, fastokens, gigatoken, quicktok, splintr)}
FOR_ENCODERS = {load.__name__: load for load in (nanotoken, tokie)}
