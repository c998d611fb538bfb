"""`tokenize`: a job from its arguments to its summary."""

from __future__ import annotations

import os
from collections.abc import Iterable
from typing import TYPE_CHECKING, Any, NamedTuple

from fastbpe._documents import stores
from fastbpe._documents.options import MAX_RECORD_BYTES, InputFile, ReadOptions
from fastbpe._documents.sources import Path, find_sources
from fastbpe._encoding.inputs import one_by_one
from fastbpe._loading.lookup import EncodingOrName, as_encoding
from fastbpe.corpus.jobs.driver import Driver, Sharing, open_workspace
from fastbpe.corpus.shards.layouts import SHARD_SIZE, check_shard_size, narrowest_layout
from fastbpe.corpus.tokenizing.markers import choose_markers
from fastbpe.corpus.tokenizing.plan import Plan
from fastbpe.corpus.tokenizing.text_rows import TextRows
from fastbpe.corpus.tokenizing.unit_run import tokenizing

if TYPE_CHECKING:
    from fastbpe._encoding.hints import Allowed

_FILE_OPTIONS = ("input_format", "field", "split", "separator", "delimiter", "quoting", "text_encoding", "exclude")


class Summary(NamedTuple):
    """The result of `tokenize`. The counts cover the whole job if it is finished, and otherwise this rank.

    `units` is the number of ranks or Ray tasks that the job can keep busy. `bytes_read` is what this call read,
    before decompression.
    """

    finished: bool
    documents: int
    tokens: int
    shards: int
    skipped: int
    dtype: str
    units: int  # of work in the whole job: the most ranks or Ray tasks that it can keep busy
    bytes_read: int  # by this call, as they are stored
    ranks_left: tuple[int, ...] = ()  # those whose share is not done


def tokenize(
    inputs: Path | Iterable[Path],
    output: Path,
    encoding: EncodingOrName = "gpt2",
    *,
    format: str = "npy",
    shard_size: int = SHARD_SIZE,
    single: bool = False,
    bos: int | str | None = "default",
    eos: int | str | None = "default",
    allowed_special: Allowed = frozenset(),
    input_format: str | None = None,
    field: str | None = None,
    split: str | None = None,
    separator: str | None = None,
    max_record_bytes: int = MAX_RECORD_BYTES,
    delimiter: str | None = None,
    quoting: str | None = None,
    text_encoding: str | None = None,
    skip_empty: bool = False,
    exclude: str | Iterable[str] = (),
    on_error: str = "stop",
    num_threads: int | None = None,
    ray: bool | str = False,
    rank: int = 0,
    world_size: int = 1,
    progress: bool = False,
) -> Summary:
    """Encodes documents into shards of ids, and returns a Summary. If it is interrupted, the same call resumes.

    Args:
        inputs: Files, folders, globs and URLs, or "-" for standard input.
        output: A new or empty folder, or the folder of a job to resume. It may be in an object store.
        format: The layout of the shards: "npy", "bin", "megatron", "llmc" or "datatrove".
        shard_size: The number of tokens in a shard.
        single: Whether to join the shards into one pair of files.
        bos, eos: The marker before and after each document: an id, a token's text, "eot", "model" or None.
            By default, a document starts with the BOS that the model adds, if any, and ends with an end-of-text token.
        allowed_special: The special tokens to recognize, or "all". Others are encoded as plain text.
        input_format, field, split, separator, max_record_bytes: As in `read_documents`.
        delimiter, quoting, text_encoding, skip_empty, exclude: As in `read_documents`.
        on_error: What to do at a bad record: "stop" or "skip".
        ray: Whether to run as Ray tasks, or the address of the cluster.
        rank, world_size: This process's index, and the number of processes that share the job.

    Raises:
        ValueError: An option or a record is invalid, or the folder contains a different job.
        OSError: A file cannot be read or written.

    Example:
        >>> _ = Path("in.txt").write_text("hello world")
        >>> fastbpe.corpus.tokenize("in.txt", "tokens", enc).tokens
        3
    """
    shard_size = check_shard_size(format, shard_size)
    reading = ReadOptions.of(
        input_format=input_format,
        field=field,
        split=split,
        separator=separator,
        max_record_bytes=max_record_bytes,
        delimiter=delimiter,
        quoting=quoting,
        text_encoding=text_encoding,
        skip_empty=skip_empty,
        on_error=on_error,
    )
    sharing = Sharing(num_threads, ray, rank, world_size, progress)
    encoding = as_encoding(encoding)
    encoding.count("", allowed_special=allowed_special)  # checks that argument
    if allowed_special != "all" and (unknown := sorted(set(allowed_special) - encoding.special_tokens_set)):
        raise ValueError(f"{unknown[0]!r} is not a special token of {encoding.name!r}. Correct `allowed_special`.")
    layout = narrowest_layout(format, encoding.n_vocab, str(encoding.name))
    allowed = frozenset(encoding.special_tokens_set if allowed_special == "all" else allowed_special)
    rows = TextRows(encoding, *choose_markers(encoding, layout, bos, eos), allowed)
    plan = Plan(reading, rows, layout, shard_size, bool(single))
    workspace = open_workspace(stores.absolute(stores.locate(output)), plan)
    sources = _find(inputs, plan.reading, exclude, workspace.folder)
    units = plan.units(sources)
    if units[0].is_stream and not sharing.is_alone:
        raise ValueError("A pipe or an iterable cannot be shared among ranks or Ray tasks. Save the texts to files.")
    driver = Driver(workspace, plan.describe(sources), units, sharing, lambda: tokenizing(units[0].is_stream))
    with sharing:
        finished, shards, skipped, ranks_left = driver.run()
    documents = sum(shard["documents"] for shard in shards)
    tokens = sum(shard["tokens"] for shard in shards)
    dtype = plan.layout.dtype_name
    return Summary(finished, documents, tokens, len(shards), skipped, dtype, len(units), driver.bytes_read, ranks_left)


def tokenize_texts(
    texts: Iterable[str | bytes], output: Path, encoding: EncodingOrName = "gpt2", **options: Any
) -> Summary:
    """Like `tokenize`, for any iterable of texts. It takes the same options, except those for reading files.

    After an interruption, pass the same texts again from the start. They are checked against the finished shards.

    Raises:
        ValueError: The folder has a finished corpus, or shards that were made from other texts.

    Example:
        >>> fastbpe.corpus.tokenize_texts((f"text {n}" for n in range(3)), "tokens", enc).documents
        3
    """
    if given := [name for name in _FILE_OPTIONS if name in options]:
        raise TypeError(f"{given[0]} is an option for reading files. Pass the texts themselves, and leave it out.")
    source: Any = InputFile("<texts>", "texts", None, texts=one_by_one(texts))
    return tokenize(source, output, encoding, **options)


def _absolute(path: str) -> str:
    """Links are kept, since they may lead elsewhere on another machine; but ".." after one needs it followed."""
    folder, name = os.path.split(path)
    return os.path.join(os.path.realpath(folder), name) if ".." in folder.split(os.sep) else os.path.abspath(path)


def _find(inputs: Any, reading: ReadOptions, exclude: str | Iterable[str], output: str) -> list[InputFile]:
    if isinstance(inputs, InputFile):  # from `tokenize_texts`
        return [inputs]
    sources = find_sources(inputs, reading, exclude=exclude, output=output)
    if not reading.input_format and any(source.path == "-" for source in sources):
        raise ValueError("Standard input has no name to tell its format by. Give `input_format`.")
    return [
        source if source.path == "-" or source.etag is not None else source._replace(path=_absolute(source.path))
        for source in sources
    ]
