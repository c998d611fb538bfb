"""Measures `tokenize --chat` beside transformers, and packing beside TRL. `make bench-fine-tuning` runs this.

With arguments, it takes one sample: JOB PATH.
"""

from __future__ import annotations

import compileall
import contextlib
import functools
import itertools
import json
import os
import random
import re
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import corpora
import numpy as np
import psutil
import report
import run

import fastbpe.corpus
from fastbpe._util import lazy
from fastbpe.corpus.shards import manifest
from fastbpe.corpus.shards.layouts.plain import Npy

ROUNDS = 3
MEGABYTES = (20, 200)
DOCUMENTS = (100_000, 1_000_000, 10_000_000)
LENGTH = 4096
MESSAGE_CHARACTERS = 700
Sample = dict[str, float]


def peak_megabytes(process: int | str = "self") -> float:
    found = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process}/status").read_text())
    return int(found[1]) * 1024 / 1e6 if found else 0


def write_model(folder: Path) -> None:
    file = lazy.load("encoder_models").path_of("qwen3")
    tokenizer = lazy.load("transformers").TokenizersBackend(tokenizer_file=str(file), eos_token="<|im_end|>")
    tokenizer.chat_template = lazy.load("conversations").trl_templates()["qwen3"]
    tokenizer.save_pretrained(folder)


def write_conversations(path: Path, megabytes: int) -> None:
    text = "".join(corpora.read(corpora.build("english")))
    starts = iter(random.Random(0).sample(range(len(text) - MESSAGE_CHARACTERS), megabytes * 1500))
    with path.open("wb") as file:
        while file.tell() < megabytes * 1e6:
            roles = zip(["user", "assistant"] * 5, starts, strict=False)
            messages = [{"role": role, "content": text[start : start + MESSAGE_CHARACTERS]} for role, start in roles]
            file.write(json.dumps({"messages": messages}, ensure_ascii=False).encode() + b"\n")


def write_documents(folder: Path, count: int) -> None:
    """Packing reads only the lengths, so the ids are a sparse file of zeros."""
    fastbpe.corpus.tokenize_texts(["a"], folder)
    lengths = np.random.default_rng(0).lognormal(np.log(150), 1, count).astype(np.int64) + 1
    layout = Npy("uint16")
    tokens = int(lengths.sum())
    stored = manifest.load(str(folder))
    files = manifest.files_by_role(layout, stored["shards"][0])
    for role, size in layout.file_sizes(count, tokens).items():
        files[role]["bytes"] = size
        os.truncate(folder / files[role]["name"], size)
    np.save(folder / files["index"]["name"], np.append(0, np.cumsum(lengths)))
    stored["documents"] = stored["shards"][0]["documents"] = count
    stored["tokens"] = stored["shards"][0]["tokens"] = tokens
    del stored["origins"]
    (folder / manifest.NAME).write_text(json.dumps(stored))


def with_transformers(path: Path) -> Sample:
    tokenizer = lazy.load("transformers").AutoTokenizer.from_pretrained(path.parent / "model")
    template = lazy.load("conversations").trl_templates()["qwen3_training"]
    encode = functools.partial(tokenizer.apply_chat_template, chat_template=template, return_assistant_tokens_mask=True)
    with path.open("rb") as file:
        first, *lines = itertools.islice(file, 270)
    encode(json.loads(first)["messages"])
    started = time.perf_counter()
    for line in lines:
        encode(json.loads(line)["messages"])
    return {"speed": sum(map(len, lines)) / 1e6 / (time.perf_counter() - started)}


def with_packed(path: Path) -> Sample:
    started = time.perf_counter()
    rows = fastbpe.open_corpus(path).packed(LENGTH)
    sample = {"seconds": time.perf_counter() - started, "megabytes": peak_megabytes(), "fill": rows.fill}
    if path.name == str(DOCUMENTS[0]):
        assert sum(len(row["input_ids"]) for row in rows) == rows.n_tokens
        sample["with_reading"] = time.perf_counter() - started
    return sample


def with_trl(path: Path) -> Sample:
    datasets = lazy.load("datasets")
    datasets.disable_progress_bars()
    shard = fastbpe.open_corpus(path).shard(0)
    ids = lazy.load("pyarrow").ListArray.from_arrays(shard.offsets.astype(np.int32), shard.ids.astype(np.int32))
    dataset = datasets.Dataset.from_dict({"input_ids": ids})
    pack_dataset = lazy.load("trl.data_utils").pack_dataset
    started = time.perf_counter()
    rows = pack_dataset(dataset, LENGTH, "bfd_split")
    return {"seconds": time.perf_counter() - started, "fill": len(shard.ids) / len(rows) / LENGTH}


JOBS = {"transformers": with_transformers, "packed": with_packed, "trl": with_trl}


def sample(job: str, path: Path) -> Sample:
    output = subprocess.check_output([*run.pinned(1), sys.executable, __file__, job, path])
    return dict(json.loads(output))


def run_job(path: Path, cores: int) -> Sample:
    output = path.parent / "output"
    command = [sys.executable, "-m", "fastbpe", "tokenize", path, "--chat", "-e", path.parent / "model", "-o", output]
    peaks: dict[int, float] = {}
    started = time.perf_counter()
    with psutil.Popen([*run.pinned(cores), *command, "-q"], stdout=subprocess.DEVNULL) as job:
        while job.poll() is None:
            with contextlib.suppress(OSError, psutil.Error):
                for process in (job, *job.children()):
                    peaks[process.pid] = max(peaks.get(process.pid, 0), peak_megabytes(process.pid))
            time.sleep(0.05)
    seconds = time.perf_counter() - started
    if job.returncode:
        sys.exit("The job failed.")
    fastbpe.corpus.verify(output)
    shutil.rmtree(output)
    return {"speed": path.stat().st_size / 1e6 / seconds, "megabytes": sum(peaks.values())}


def medians(samples: tuple[Sample, ...]) -> Sample:
    return {name: statistics.median(one[name] for one in samples) for name in samples[0]}


def job_row(folder: Path, megabytes: int) -> list[str]:
    path = folder / "chats.jsonl"
    write_conversations(path, megabytes)
    turns = [(run_job(path, 2), run_job(path, 1), sample("transformers", path)) for _ in range(ROUNDS)]
    two, one, theirs = map(medians, zip(*turns, strict=True))
    ratios = [f"{two['speed'] / theirs['speed']:.1f}x", f"{two['speed'] / one['speed']:.2f}x"]
    return [
        f"{megabytes} MB",
        *ratios,
        *(f"{found['speed']:.2f}" for found in (two, one, theirs)),
        f"{two['megabytes']:.0f}",
    ]


def packing_rows(folder: Path, count: int) -> list[list[str]]:
    path = folder / str(count)
    write_documents(path, count)
    jobs = ["packed", "trl"] if count == DOCUMENTS[0] else ["packed"]
    ours, *others = map(medians, zip(*([sample(job, path) for job in jobs] for _ in range(ROUNDS)), strict=True))
    rows = [[f"{count:,}, `packed`", f"{ours['seconds']:.2f}", f"{ours['fill']:.3%}", f"{ours['megabytes']:.0f}"]]
    for theirs in others:
        rows.append([f"{count:,}, `packed` and reading every row", f"{ours['with_reading']:.2f}", "", ""])
        rows.append([f"{count:,}, TRL", f"{theirs['seconds']:.2f}", f"{theirs['fill']:.3%}", ""])
    return rows


def main() -> None:
    run.start()
    compileall.compile_dir(Path(fastbpe.__file__).parent, quiet=1)  # as an installation does
    os.environ.update(TOKENIZERS_PARALLELISM="false", TRANSFORMERS_VERBOSITY="error")
    with tempfile.TemporaryDirectory() as name:
        write_model(Path(name, "model"))
        fastbpe.from_pretrained(f"{name}/model")  # which stores its compiled tables
        jobs = [job_row(Path(name), size) for size in MEGABYTES]
        packing = [row for count in DOCUMENTS for row in packing_rows(Path(name), count)]
    header = ["conversations", "against transformers", "against one core", "two cores (MB/s)", "one core (MB/s)"]
    tables = [
        report.table([*header, "transformers (MB/s)", "peak on two cores (MB)"], jobs),
        report.table(["documents", "seconds", "fill", "peak (MB)"], packing),
    ]
    libraries = ["fastbpe", "transformers", "trl"]
    report.publish("make bench-fine-tuning", "\n\n".join(tables), ROUNDS, libraries, to_docs=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(json.dumps(JOBS[sys.argv[1]](Path(sys.argv[2]))))
    else:
        main()
