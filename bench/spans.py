"""Measures batches with spans, beside ids alone and tokenizers. `make bench-spans` runs this."""

from __future__ import annotations

import itertools
import json
import os
import statistics
import subprocess
import sys
import time

import corpora
import report
import run
from run import resources

MODELS = {
    "GPT-2": "openai-community/gpt2",
    "BERT": "google-bert/bert-base-uncased",
    "T5": "google-t5/t5-small",
    "XLM-R": "FacebookAI/xlm-roberta-base",
}
# Each column's job and cores.
COLUMNS = {
    "spans": ("spans", 1), "ids alone": ("ids", 1), "spans, two cores": ("spans", 2), "tokenizers": ("tokenizers", 1),
}  # fmt: skip
ROUNDS = 3


def english(megabytes: int) -> list[str]:
    texts = corpora.read(corpora.build("english"))
    sizes = itertools.accumulate(map(len, texts))
    return [text for text, size in zip(texts, sizes, strict=True) if size < megabytes * 10**6]


def measure(path: str, job: str) -> float:
    """Returns megabytes a second."""
    import tokenizers

    import fastbpe

    encoding = fastbpe.from_file(path)
    encoding.encode_batch_to_numpy(["Warm up."], spans=True)
    texts = english(2 if job == "tokenizers" else 16)
    if job == "tokenizers":
        reference = tokenizers.Tokenizer.from_file(path)
        reference.post_processor = None  # some trim the spans
        start = time.perf_counter()
        rows = reference.encode_batch(texts)
        seconds = time.perf_counter() - start
        spans = encoding.encode_batch_to_numpy(texts, allowed_special="all", spans=True).spans
        if spans is None or spans.tolist() != [list(span) for row in rows for span in row.offsets]:
            sys.exit(f"The spans of {path} differ from those of tokenizers.")
    else:
        start = time.perf_counter()
        encoding.encode_batch_to_numpy(texts, allowed_special="all", spans=job == "spans")
        seconds = time.perf_counter() - start
    return sum(len(text.encode()) for text in texts) / 1e6 / seconds


def main() -> None:
    run.start()
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    rows = []
    for name, repository in MODELS.items():
        path = resources.from_hub(repository, "tokenizer.json")
        samples: dict[str, list[float]] = {column: [] for column in COLUMNS}
        for column in list(COLUMNS) * ROUNDS:
            job, cores = COLUMNS[column]
            command = [*run.pinned(cores), sys.executable, __file__, path, job]
            samples[column].append(json.loads(subprocess.check_output(command)))
        rows.append([name, *(f"{statistics.median(taken):.3g}" for taken in samples.values())])
    table = report.table(["MB/s", *COLUMNS], rows)
    report.publish("make bench-spans", table, ROUNDS, ["fastbpe", "tokenizers"], to_docs=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(measure(*sys.argv[1:]))
    else:
        main()
