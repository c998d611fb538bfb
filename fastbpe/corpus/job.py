"""`tokenize`: a job from its arguments to its summary."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any, NamedTuple

from fastbpe._documents import stores
from fastbpe._documents.options import COLUMNAR, MAX_RECORD_BYTES, InputFile, ReadOptions
from fastbpe._documents.sources import Path, find_sources
from fastbpe._encoding.inputs import one_by_one
from fastbpe._loading.lookup import EncodingOrName, as_encoding
from fastbpe._util import lazy
from fastbpe._util.arguments import positive
from fastbpe.core import Encoding
from fastbpe.corpus.jobs.driver import Driver, Sharing, open_workspace
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts import SHARD_SIZE, check_shard_size, narrowest_layout
from fastbpe.corpus.shards.layouts.base import Layout
from fastbpe.corpus.tokenizing.markers import choose_markers
from fastbpe.corpus.tokenizing.plan import Plan
from fastbpe.corpus.tokenizing.row_makers import RowMaker
from fastbpe.corpus.tokenizing.text_rows import TextRows
from fastbpe.corpus.tokenizing.unit_run import tokenizing

if TYPE_CHECKING:
    from fastbpe._encoding.hints import Allowed
    from fastbpe.chat import records
    from fastbpe.chat.masks import TrainOn
    from fastbpe.corpus.tokenizing import chat_rows
else:
    records = lazy.Module("fastbpe.chat.records")
    chat_rows = lazy.Module("fastbpe.corpus.tokenizing.chat_rows")

_FILE_OPTIONS = (
    "input_format", "field", "split", "separator", "delimiter", "quoting", "text_encoding", "exclude", "where",
)  # fmt: skip
# Conversations are ten times as slow as text. With this size a shard takes as long, and so does a unit of work.
_CHAT_SHARD_SIZE = SHARD_SIZE // 10
_CHAT_FORMATS = ("jsonl", *COLUMNAR, "texts")


class Summary(NamedTuple):
    """The result of `tokenize`. The counts cover the whole job if it is finished, and otherwise this rank.

    `units` is the number of ranks or Ray tasks that the job can keep busy. `bytes_read` is what this call read,
    before decompression. `lost_reasoning` counts the conversations whose reasoning the template left out.
    `filtered_out`, `too_short` and `too_long` count what `where`, `min_tokens` and `max_tokens` left out.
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
    trained_tokens: int = 0
    lost_reasoning: int = 0
    filtered_out: int = 0
    too_short: int = 0
    too_long: int = 0


def tokenize(
    inputs: Path | Iterable[Path],
    output: Path,
    encoding: EncodingOrName = "gpt2",
    *,
    format: str = "npy",
    shard_size: int | None = None,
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
    where: str | Iterable[str] = (),
    min_tokens: int | None = None,
    max_tokens: int | None = None,
    chat: bool = False,
    chat_template: Path | None = None,
    train_on: TrainOn | None = None,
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
        shard_size: The number of tokens in a shard. The default is 100 million, or with `chat` 10 million.
        single: Whether to join the shards into one pair of files.
        bos, eos: The marker before and after each document: an id, a token's text, "eot", "model" or None.
            By default, a document starts with the BOS that the model adds, if any, and ends with an end-of-text token.
        allowed_special: The special tokens to recognize, or "all". Others are encoded as plain text.
        input_format, field, split, separator, max_record_bytes: As in `read_documents`.
        delimiter, quoting, text_encoding, skip_empty, exclude: As in `read_documents`.
        on_error: What to do at a bad record: "stop" or "skip".
        where: Conditions that a record must meet, such as "meta.score>=3".
        min_tokens, max_tokens: The lengths of the documents to keep, with their markers.
        chat: Whether each record is a conversation. The shards then have masks too.
        chat_template: A file, Jinja text, or the name of one of the model's templates. The default is its own.
        train_on: As in `Chat.encode_batch`. The default is "assistant".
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
    usual_size = _CHAT_SHARD_SIZE if chat else SHARD_SIZE
    shard_size = check_shard_size(format, usual_size if shard_size is None else shard_size)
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
        where=where,
    )
    sharing = Sharing(num_threads, ray, rank, world_size, progress)
    encoding = as_encoding(encoding)
    layout = narrowest_layout(format, encoding.n_vocab, str(encoding.name), bool(chat))
    rows: RowMaker
    if chat:
        markers = {"bos": bos != "default", "eos": eos != "default", "allowed_special": bool(allowed_special)}
        _refuse_given(markers | {"skip_empty": skip_empty}, "is for plain text, and has no effect with `chat`")
        rows = chat_rows.ChatRows.of(encoding, chat_template, "assistant" if train_on is None else train_on)
        reading.record_fields = records.FIELDS
    else:
        given = {"chat_template": chat_template is not None, "train_on": train_on is not None}
        _refuse_given(given, "has no effect without `chat`")
        rows = _text_rows(encoding, layout, bos, eos, allowed_special)
    plan = Plan(reading, rows, layout, shard_size, bool(single), *_token_range(min_tokens, max_tokens))
    workspace = open_workspace(stores.absolute(stores.locate(output)), plan)
    if chat and isinstance(rows, chat_rows.ChatRows):
        plan.rows = rows._replace(date=workspace.earlier_options().get("date", rows.date))
    sources = _find(inputs, plan.reading, exclude, workspace.folder)
    units = plan.units(sources)
    if units[0].is_stream and not sharing.is_alone:
        raise ValueError("A pipe or an iterable cannot be shared among ranks or Ray tasks. Save the texts to files.")
    driver = Driver(workspace, plan.describe(sources), units, sharing, lambda: tokenizing(units[0].is_stream))
    with sharing:
        outcome = driver.run()
    tokens = sum(shard["tokens"] for shard in outcome.shards)
    return Summary(
        finished=outcome.finished,
        documents=sum(shard["documents"] for shard in outcome.shards),
        tokens=tokens,
        shards=len(outcome.shards),
        skipped=outcome.skipped,
        dtype=layout.dtype_name,
        units=len(units),
        bytes_read=driver.bytes_read,
        ranks_left=outcome.ranks_left,
        **manifest.all_counts(outcome.counts, tokens, layout.has_masks),
    )


def tokenize_texts(texts: Iterable[Any], output: Path, encoding: EncodingOrName = "gpt2", **options: Any) -> Summary:
    """Like `tokenize`, for any iterable of texts. It takes the same options, except those for reading files.

    With `chat`, each item is a conversation. After an interruption, pass the same items again from the start.
    They are checked against the finished shards.

    Raises:
        ValueError: The folder has a finished corpus, or shards that were made from other texts.

    Example:
        >>> fastbpe.corpus.tokenize_texts((f"text {n}" for n in range(3)), "tokens", enc).documents
        3
    """
    if given := [name for name in _FILE_OPTIONS if name in options]:
        raise TypeError(f"{given[0]} is an option for reading files. Pass the texts themselves, and leave it out.")
    if isinstance(texts, Mapping) and options.get("chat"):
        raise TypeError("Expected a list of conversations, not one. Put it in a list: [conversation].")
    source: Any = InputFile("<texts>", "texts", None, texts=one_by_one(texts))
    return tokenize(source, output, encoding, **options)


def _refuse_given(given: dict[str, bool], cause: str) -> None:
    for name, is_given in given.items():
        if is_given:
            raise ValueError(f"`{name}` {cause}. Leave it out.")


def _text_rows(
    encoding: Encoding, layout: Layout, bos: int | str | None, eos: int | str | None, allowed_special: Allowed
) -> TextRows:
    encoding.count("", allowed_special=allowed_special)  # checks that argument
    if allowed_special != "all" and (unknown := sorted(set(allowed_special) - encoding.special_tokens_set)):
        raise ValueError(f"{unknown[0]!r} is not a special token of {encoding.name!r}. Correct `allowed_special`.")
    allowed = frozenset(encoding.special_tokens_set if allowed_special == "all" else allowed_special)
    return TextRows(encoding, *choose_markers(encoding, layout, bos, eos), allowed)


def _token_range(least: int | None, most: int | None) -> tuple[int | None, int | None]:
    least = None if least is None or least == 0 else positive("min_tokens", least)
    most = None if most is None else positive("max_tokens", most)
    if least and most and least > most:
        raise ValueError(f"`min_tokens` is {least} and `max_tokens` is {most}, so nothing would be left. Swap them.")
    return least, most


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
    if reading.record_fields and (other := next((one for one in sources if one.kind not in _CHAT_FORMATS), None)):
        raise ValueError(
            f"`chat` reads JSON, Parquet and Arrow, and {other.name} is read as {other.kind}. Convert it, or give "
            "another format with `input_format`."
        )
    return [
        source if source.path == "-" or source.etag is not None else source._replace(path=_absolute(source.path))
        for source in sources
    ]
