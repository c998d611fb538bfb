"""Measures chat templates on one core, beside transformers and renderers. `make bench-chat` runs this.

With arguments, it takes one sample: FOLDER MODEL LIBRARY JOB MESSAGES.
"""

from __future__ import annotations

import gc
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import memory
import report
import rows
import run
from run import resources

sys.path.append(str(resources.ROOT / "build" / "renderers"))
import conversations
import encoder_models
import real_models
import transformers

import fastbpe

ROUNDS = 3
MESSAGE_BYTES = 700
LIBRARIES = ["fastbpe", "wrapped", "renderers", "transformers"]
MODELS = {
    "Qwen 3": ("qwen3", {"eos_token": "<|im_end|>"}),
    "Llama 3.1": ("llama3_1", {"bos_token": "<|begin_of_text|>", "eos_token": "<|eot_id|>"}),
}
ROWS = [(model, job, 10) for model in MODELS for job in ("encode", "masks")]
ROWS += [("Qwen 3", "masks", count) for count in (200, 2000)]
Job = Callable[[list[Any]], list[Any]]  # from conversations to the ids of each


def with_fastbpe(tokenizer: Any, job: str) -> Job:
    chat = fastbpe.from_transformers(tokenizer).chat()
    return chat.encode_batch if job == "masks" else lambda batch: [chat.encode(one) for one in batch]


def with_renderers(tokenizer: Any, template: str, job: str) -> Job:
    from renderers import base, llama_3, qwen3

    renderer = (qwen3.Qwen3Renderer if template == "qwen3" else llama_3.Llama3Renderer)(tokenizer)
    if job == "masks":
        return lambda batch: [base.build_training_sample(renderer, one).token_ids for one in batch]
    return lambda batch: [renderer.render_ids(one) for one in batch]


def with_transformers(tokenizer: Any, template: str, job: str) -> Job:
    """For masks, it needs the twin of the template that has `generation` tags."""
    options: dict[str, Any] = {}
    if job == "masks":
        twin = conversations.trl_templates()[f"{template}_training"]
        options = {"chat_template": twin, "return_assistant_tokens_mask": True}
    return lambda batch: [tokenizer.apply_chat_template(one, **options)["input_ids"] for one in batch]


def sample(folder: str, model: str, library: str, job: str, messages: int) -> float:
    """Returns the seconds for one conversation."""
    template, tokens = MODELS[model]
    tokenizer = transformers.TokenizersBackend(tokenizer_file=f"{folder}/{template}.json", **tokens)
    tokenizer.chat_template = conversations.trl_templates()[template]
    if library == "fastbpe":
        call = with_fastbpe(tokenizer, job)
    elif library == "renderers":
        call = with_renderers(tokenizer, template, job)
    else:
        call = with_transformers(fastbpe.wrap(tokenizer) if library == "wrapped" else tokenizer, template, job)
    count = max((10_000 if library in ("fastbpe", "wrapped") else 1000) // messages, 1)
    texts = rows.prompts(MESSAGE_BYTES, 10 + count * messages)
    flat = [{"role": ("user", "assistant")[number % 2], "content": text} for number, text in enumerate(texts)]
    batch = [flat[start : start + messages] for start in range(10, len(flat), messages)]
    call([flat[:10]])
    gc.freeze()
    memory.warm()
    started = time.perf_counter()
    results = call(batch)
    seconds = time.perf_counter() - started
    if library == "fastbpe" and list(results[0]) != tokenizer.apply_chat_template(batch[0])["input_ids"]:
        sys.exit(f"The ids of {model} differ from those of transformers.")
    return seconds / count


def measure(folder: str, model: str, job: str, messages: int) -> list[str]:
    samples: dict[str, list[float]] = {library: [] for library in LIBRARIES}
    for library in LIBRARIES * ROUNDS:
        command = [*run.pinned(1), sys.executable, __file__, folder, model, library, job, str(messages)]
        samples[library].append(json.loads(subprocess.check_output(command)))
    medians = {library: statistics.median(taken) for library, taken in samples.items()}
    title = f"{model}, {messages:,} messages, {'with masks' if job == 'masks' else 'ids'}"
    cells = [title, f"{medians['transformers'] / medians['fastbpe']:.1f}x"]
    cells += [f"{seconds * 1e6:,.0f}" for seconds in medians.values()]
    print(*cells, file=sys.stderr)
    return cells


def main() -> None:
    run.start()
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_CACHE_HOME=folder, TOKENIZERS_PARALLELISM="false", TRANSFORMERS_VERBOSITY="error")
        Path(folder, "qwen3.json").symlink_to(encoder_models.path_of("qwen3"))
        Path(folder, "llama3_1.json").symlink_to(real_models.path_of("llama3_json"))
        cells = [measure(folder, *row) for row in ROWS]
    table = report.table(["one conversation (us)", "against transformers", *LIBRARIES], cells)
    report.publish("make bench-chat", table, ROUNDS, ["fastbpe", "transformers", "renderers"], to_docs=True)


if __name__ == "__main__":
    if len(sys.argv) > 1:
        print(sample(*sys.argv[1:5], int(sys.argv[5])))
    else:
        main()
