"""Token files in the hands of PyTorch."""

import re
import subprocess
import sys

import numpy as np
import pytest
import resources
from datatrove.utils.dataset import DatatroveFolderDataset

import fastbpe


def test_the_example_learns(tmp_path):
    printed = subprocess.check_output(
        [sys.executable, resources.ROOT / "examples/train_tiny_model.py", tmp_path], text=True
    )
    losses = list(map(float, re.findall(r"validation loss (\S+)", printed)))
    assert len(losses) == 4 and losses == sorted(losses, reverse=True) and losses[-1] < losses[0] - 2


@pytest.mark.parametrize("name", ["gpt2", "o200k_base"])
def test_datatroves_dataset_reads_ids_and_positions(tmp_path, name):
    texts = [f"Document {number}." + " more" * (number % 40) for number in range(500)]
    fastbpe.corpus.tokenize_texts(texts, tmp_path / "a", name)
    fastbpe.corpus.mix(tmp_path / "a", tmp_path / "b", format="datatrove", shard_size=3000)
    corpus = fastbpe.open_corpus(tmp_path / "b")
    options = {"filename_pattern": "*.ds", "token_size": corpus.dtype.itemsize, "return_positions": True}
    dataset = DatatroveFolderDataset(str(tmp_path / "b"), 99, **options)
    shards = map(corpus.shard, range(corpus.n_shards))
    windows = [(shard, start) for shard in shards for start in range(0, len(shard.ids) - 99, 100)]
    assert len(dataset) == len(windows) > 100
    for index, (shard, start) in enumerate(windows):
        item, places = dataset[index], np.arange(start, start + 100)
        starts = shard.offsets[shard.offsets.searchsorted(places, "right") - 1]
        assert item["input_ids"].tolist() == shard.ids[places].tolist()
        assert item["positions"].tolist() == (places - np.maximum(starts, start)).tolist()
