"""One training run, in a process of its own: training_sample.py RUN FOLDER. The folder has lines of text.

Each function prepares a run, which is then timed. That returns a function for the figures that come after it.
"""

from __future__ import annotations

import json
import sys
import time
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any

sys.path.append(str(Path(__file__).resolve().parent.parent / "tests"))
import resources

VOCAB_SIZE = 32_000
# The only pattern that gigabpe and gigatoken train with.
PATTERN = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
FOLDER = Path(sys.argv[-1])
TEXT = str(FOLDER / "train.txt")
Run = Callable[[], Any]
Figures = Callable[[Any], dict[str, float]]


def lines(name: str) -> list[str]:
    return (FOLDER / name).read_text("utf-8").split("\n")


def checksum(tokens: list[bytes]) -> dict[str, float]:
    return {"checksum": zlib.crc32(repr(tokens).encode())}


def ours(**options: Any) -> tuple[Run, Figures]:
    import numpy  # noqa: F401

    from fastbpe.training import train_from_files

    def figures(encoding: Any) -> dict[str, float]:
        return {"tokens": int(encoding.count_batch(lines("held_out.txt")).sum())}

    return lambda: train_from_files(TEXT, VOCAB_SIZE, split="line", **options), figures


def fastbpe() -> tuple[Run, Figures]:
    return ours(pattern=PATTERN)[0], lambda encoding: checksum(list(encoding._mergeable_ranks))


def fastbpe_unigram() -> tuple[Run, Figures]:
    return ours(model="unigram")


def fastbpe_wordpiece() -> tuple[Run, Figures]:
    return ours(model="wordpiece")


def fastbpe_like_bert() -> tuple[Run, Figures]:
    from fastbpe import from_file

    return ours(like=from_file(resources.from_hub("google-bert/bert-base-cased", "tokenizer.json")))


def _qwen() -> Any:
    from fastbpe import from_file

    return from_file(resources.from_wheel("maxtext", "maxtext/assets/tokenizers/qwen3-tokenizer/tokenizer.json"))


def like_qwen() -> tuple[Run, Figures]:
    from fastbpe.training import train

    qwen, texts = _qwen(), lines("train.txt")
    return lambda: train(texts, 8000 + 256 + len(qwen.added_tokens), pattern="qwen3", normalizer="NFC"), lambda _: {}


def extend_qwen() -> tuple[Run, Figures]:
    from fastbpe.training import extend

    qwen, texts = _qwen(), lines("train.txt")

    def figures(bigger: Any) -> dict[str, float]:
        held_out = {name: lines(f"{name}.txt") for name in ("held_out", "english")}
        return {
            name: bigger.count_batch(some).sum() / qwen.count_batch(some).sum() - 1 for name, some in held_out.items()
        }

    return lambda: extend(qwen, texts, 8000), figures


def rustbpe() -> tuple[Run, Figures]:
    import rustbpe

    def run() -> Any:
        tokenizer = rustbpe.Tokenizer()
        with open(TEXT, encoding="utf-8", newline="\n") as file:
            tokenizer.train_from_iterator((line[:-1] for line in file), VOCAB_SIZE, pattern=PATTERN)
        return tokenizer

    return run, lambda tokenizer: checksum([bytes(token) for token, _ in tokenizer.get_mergeable_ranks()])


def gigatoken() -> tuple[Run, Figures]:
    """This and the next break ties in another way, so their tokens are not compared."""
    import gigatoken

    return lambda: gigatoken.train_bpe(TEXT, VOCAB_SIZE, []), lambda _: {}


def gigabpe() -> tuple[Run, Figures]:
    import gigabpe

    return lambda: gigabpe.train_bpe([TEXT], vocab_size=VOCAB_SIZE, pretokenizer="bytelevel"), lambda _: {}


def tokenizers() -> tuple[Run, Figures]:
    from tokenizers import Tokenizer, trainers

    bert = Tokenizer.from_file(str(resources.from_hub("google-bert/bert-base-cased", "tokenizer.json")))
    trainer = trainers.WordPieceTrainer(vocab_size=VOCAB_SIZE, special_tokens=["[UNK]"], show_progress=False)

    def figures(_: None) -> dict[str, float]:
        return {"tokens": sum(map(len, bert.encode_batch_fast(lines("held_out.txt"), add_special_tokens=False)))}

    return lambda: bert.train([TEXT], trainer), figures


def sentencepiece() -> tuple[Run, Figures]:
    from sentencepiece import SentencePieceProcessor, SentencePieceTrainer

    options = {"vocab_size": VOCAB_SIZE, "byte_fallback": True, "max_sentence_length": 1 << 20, "num_threads": 2}

    def figures(_: None) -> dict[str, float]:
        return {"tokens": sum(map(len, SentencePieceProcessor(f"{FOLDER}/sp.model").encode(lines("held_out.txt"))))}

    return lambda: SentencePieceTrainer.train(input=TEXT, model_prefix=FOLDER / "sp", minloglevel=2, **options), figures


if __name__ == "__main__":
    timed, figures_of = globals()[sys.argv[1]]()
    start = time.perf_counter()
    result = timed()
    seconds = time.perf_counter() - start
    peak = int(Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]) * 1024 / 1e6
    print(json.dumps({"seconds": seconds, "megabytes": peak, **figures_of(result)}))
