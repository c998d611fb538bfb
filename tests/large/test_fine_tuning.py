"""Packed conversations in the hands of transformers, TRL and Megatron-Bridge, with SmolLM2."""

import functools
import importlib
import json
import re
import subprocess
import sys
import types
from pathlib import Path
from unittest import mock

import datasets
import numpy as np
import pytest
import resources
import torch
import transformers
import trl
from conversations import assistant, system, user
from support import run_command, run_python

import fastbpe
from fastbpe.corpus import collate_flat, collate_padded, pack

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
LENGTH = 256
# TRL needs tags for masks. As in its own templates, they hold the reply, its stop token and the line break.
TAGGED = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\\n' }}{% if m.role == 'assistant' %}"
    "{% generation %}{{ m.content + '<|im_end|>\\n' }}{% endgeneration %}"
    "{% else %}{{ m.content + '<|im_end|>\\n' }}{% endif %}{% endfor %}"
)
RECORDS = [
    {
        "messages": [
            system("Be brief."),
            *[user(f"What is {a} + 7?"), assistant(f"It is {a + 7}." * (1 + a % 4))] * (1 + a % 3),
        ]
    }
    for a in range(16)
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    place = tmp_path_factory.mktemp("fine-tuning")
    (place / "a.jsonl").write_text("\n".join(map(json.dumps, RECORDS)))
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("FASTBPE_OFFLINE", raising=False)
        run_command("tokenize", place / "a.jsonl", "--chat", "-e", MODEL, "-o", place / "tokens", "-q")
    return place


@functools.cache
def model():
    return transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32).eval()


def trainer_for(folder, dataset, tokenizer=None, **settings):
    settings |= {"max_length": LENGTH, "use_cpu": True, "bf16": False, "report_to": [], "save_strategy": "no"}
    network = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    arguments = trl.SFTConfig(str(folder / "run"), per_device_train_batch_size=2, **settings)
    tokenizer = tokenizer or transformers.AutoTokenizer.from_pretrained(MODEL)
    return trl.SFTTrainer(network, arguments, train_dataset=dataset, processing_class=tokenizer)


def loss_of(batches):
    """Returns the sum of the losses, and the number of labels."""
    total = count = 0
    for batch in batches:
        labels = int((batch["labels"][:, 1:] != -100).sum())
        with torch.no_grad():
            total += float(model()(**batch, use_cache=False).loss) * labels
        count += labels
    return pytest.approx(total, rel=1e-4), count


def test_the_loss_is_that_of_trls_own_preparation(folder):
    tokenizer = transformers.AutoTokenizer.from_pretrained(MODEL)
    tokenizer.chat_template = TAGGED
    trainer = trainer_for(folder, datasets.Dataset.from_list(RECORDS), tokenizer, assistant_only_loss=True)
    total, count = loss_of(trainer.get_train_dataloader())
    rows = fastbpe.open_corpus(folder / "tokens").packed(LENGTH)
    assert len(rows) < len(RECORDS) / 2
    for collate in (collate_padded, collate_flat):
        as_tensors = functools.partial(collate, return_tensors="pt")
        loader = functools.partial(torch.utils.data.DataLoader, rows, 2, collate_fn=as_tensors, num_workers=2)
        samplers = [range(rank, len(rows), 2) for rank in range(2)]
        assert loss_of(batch for sampler in samplers for batch in loader(sampler=sampler)) == (total.expected, count)
    # The comparison would notice if the sequences of a row saw each other.
    unbounded = collate_padded(rows[:], return_tensors="pt")
    del unbounded["position_ids"]
    assert loss_of([unbounded])[0] != total.expected


def test_trl_trains_on_the_exported_file(folder):
    pack(folder / "tokens", folder / "trl", length=LENGTH, format="trl")
    dataset = datasets.load_dataset(str(folder / "trl"), split="train", cache_dir=str(folder / "cache"))
    settings = {"max_steps": 4, "logging_steps": 1, "learning_rate": 3e-4}
    trainer = trainer_for(folder, dataset, dataset_kwargs={"skip_prepare_dataset": True}, **settings)
    rows = fastbpe.open_corpus(folder / "tokens").packed(LENGTH)
    total, count = loss_of([collate_padded(rows[:], return_tensors="pt")])
    assert loss_of(trainer.get_train_dataloader()) == (total.expected, count)
    trainer.train()
    losses = [entry["loss"] for entry in trainer.state.log_history if "loss" in entry]
    assert len(losses) == 4 and losses[-1] < losses[0]


def test_the_manuals_training_code_runs(tmp_path, monkeypatch):
    page = (resources.ROOT / "docs" / "fine-tuning.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("FASTBPE_OFFLINE", raising=False)
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=":")
    for command in re.findall(r"(?m)^\$ (.*)", page):
        subprocess.run(command, shell=True, check=True)
    blocks = re.findall(r"(?ms)^```python large\n(.*?)^```", page)
    assert len(blocks) == 2
    for block in blocks:
        assert run_python(f"{block}\nprint('ran')", "-W", "ignore").endswith("ran")


@pytest.fixture
def bridge_reader(tmp_path, monkeypatch):
    """Its packages import every model, and with them CUDA. So their modules are loaded without the packages' code."""
    with resources.wheel("megatron-bridge", "0.8.0") as archive:
        archive.extractall(tmp_path / "site")
    importlib.import_module("megatron.core")
    for path in (tmp_path / "site/megatron/bridge").rglob("__init__.py"):
        package = types.ModuleType(".".join(path.parent.relative_to(tmp_path / "site").parts))
        package.__path__ = [str(path.parent)]
        monkeypatch.setitem(sys.modules, package.__name__, package)
    for name in ("utils.common_utils", "training.tokenizers.tokenizer"):  # the reader calls neither
        monkeypatch.setitem(sys.modules, f"megatron.bridge.{name}", mock.Mock())
    return importlib.import_module("megatron.bridge.data.packing.parquet").GPTSFTPackedParquetDataset


@pytest.mark.filterwarnings("ignore")  # Megatron warns about each GPU package that is missing
def test_megatron_bridge_reads_the_exported_file(folder, bridge_reader):
    pack(folder / "tokens", folder / "bridge", length=LENGTH, format="megatron-bridge")
    settings = {"max_seq_length": LENGTH, "prompt_template": "{text} {answer}"}  # its base class wants one
    dataset = bridge_reader(str(folder / "bridge"), types.SimpleNamespace(eos_id=2), **settings)
    corpus = fastbpe.open_corpus(folder / "tokens")
    rows = corpus.packed(LENGTH)
    assert len(dataset) == len(rows)
    for index in range(len(rows)):
        item = dataset[index]
        dataset.validate_row(index, item["input_ids"], item["loss_mask"], item["seq_boundaries"][:-1])
        batch = dataset.collate_fn([item])
        documents = rows.documents(index)
        wanted = {
            "tokens": [corpus[one][:-1] for one in documents],
            "labels": [corpus[one][1:] for one in documents],
            "loss_mask": [corpus.mask(one)[1:] for one in documents],
            "position_ids": [np.arange(len(corpus[one]) - 1) for one in documents],
        }
        for name, parts in wanted.items():
            assert batch[name][0, : sum(map(len, parts))].tolist() == np.concatenate(parts).tolist()
        assert batch["loss_mask"].sum() == (rows[index]["labels"] != -100).sum()
