"""Megatron's own reader and writer agree with our files."""

import numpy as np
import pytest
import torch
from corpus_files import TEXTS, documents, expected, jsonl

from fastbpe.corpus import tokenize

# Megatron warns at import about each GPU library that is missing.
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.mark.parametrize("single", [False, True])
@pytest.mark.parametrize(("name", "n_vocab"), [("gpt2", 50_257), ("o200k_base", 200_019)])
def test_megatron(tmp_path, name, n_vocab, single):
    from megatron.core.datasets.indexed_dataset import DType, IndexedDataset, IndexedDatasetBuilder

    texts = TEXTS + documents(500)
    (tmp_path / "a.jsonl").write_bytes(jsonl(texts))
    tokenize(tmp_path / "a.jsonl", tmp_path / "out", name, format="megatron", shard_size=20_000, single=single)
    found = []
    for path in sorted((tmp_path / "out").glob("*.idx")):
        dataset = IndexedDataset(str(path.with_suffix("")))
        assert np.array_equal(dataset.document_indices, range(len(dataset) + 1))
        builder = IndexedDatasetBuilder(str(tmp_path / "theirs.bin"), DType.optimal_dtype(n_vocab))
        for index in range(len(dataset)):
            found.append(dataset[index].tolist())
            builder.add_document(torch.tensor(found[-1]), [len(found[-1])])
        builder.finalize(str(tmp_path / "theirs.idx"))
        for ending in (".bin", ".idx"):
            assert (tmp_path / f"theirs{ending}").read_bytes() == path.with_suffix(ending).read_bytes()
    assert found == expected(texts, name)
