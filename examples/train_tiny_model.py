"""From JSONL to a trained model, on the CPU: train_tiny_model.py FOLDER [A.jsonl B.jsonl ...]

It needs PyTorch. With no files, it trains on the source code and the help texts of this Python.
"""

from __future__ import annotations

import itertools
import json
import pydoc_data.topics
import sys
import sysconfig
from pathlib import Path

import torch
from torch import nn
from torch.utils.data import DataLoader

import fastbpe

CONTEXT, WIDTH, VOCABULARY, STEPS = 64, 96, 1024, 300


def write_samples(folder: Path) -> list[Path]:
    modules = sorted(Path(sysconfig.get_path("stdlib")).glob("*.py"))
    samples = {"code": [path.read_text("utf-8") for path in modules], "help": list(pydoc_data.topics.topics.values())}
    for name, texts in samples.items():
        parts = (text[start : start + 2000] for text in texts for start in range(0, len(text), 2000))
        (folder / f"{name}.jsonl").write_text("".join(json.dumps({"text": part}) + "\n" for part in parts))
    return [folder / f"{name}.jsonl" for name in samples]


class TinyModel(nn.Module):
    def __init__(self, n_vocab: int) -> None:
        super().__init__()
        self.tokens, self.positions = nn.Embedding(n_vocab, WIDTH), nn.Parameter(torch.zeros(CONTEXT, WIDTH))
        self.layer = nn.TransformerEncoderLayer(WIDTH, 4, 4 * WIDTH, dropout=0, batch_first=True, norm_first=True)
        self.head = nn.Linear(WIDTH, n_vocab)

    def forward(self, windows: torch.Tensor) -> torch.Tensor:
        """The loss of predicting each id from those before it."""
        inputs, targets = windows[:, :-1], windows[:, 1:]
        mask = nn.Transformer.generate_square_subsequent_mask(CONTEXT)
        logits = self.head(self.layer(self.tokens(inputs) + self.positions, mask, is_causal=True))
        return nn.functional.cross_entropy(logits.flatten(0, 1), targets.flatten())


def main(folder: Path, files: list[Path]) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    files = files or write_samples(folder)
    texts = (text for file in files for text in itertools.islice(fastbpe.corpus.read_documents(file), 1000))
    enc = fastbpe.train(texts, VOCABULARY, special_tokens=["<|endoftext|>"])

    sources = [folder / f"tokens-{number}" for number in range(len(files))]
    for file, source in zip(files, sources, strict=True):
        fastbpe.corpus.tokenize(file, source, enc)
    summary = fastbpe.corpus.mix(sources, folder / "mixed", weights=[1] * len(files), tokens=10**6, holdout=0.02)
    for file, share in zip(files, summary.sources, strict=True):
        print(f"{file.name}: {share.tokens:,} tokens, in {share.passes:.2f} passes")

    train, validation = (
        fastbpe.open_corpus(folder / "mixed" / part).windows(CONTEXT) for part in ("train", "validation")
    )
    torch.manual_seed(0)
    model = TinyModel(enc.n_vocab)
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    checked = next(iter(DataLoader(validation, batch_size=256)))
    loader = DataLoader(train, batch_size=32, shuffle=True, num_workers=2, multiprocessing_context="spawn")
    for step, windows in enumerate(itertools.islice(loader, STEPS + 1)):
        if step % 100 == 0:
            with torch.no_grad():
                print(f"step {step}: validation loss {model(checked):.3f}")
        optimizer.zero_grad()
        model(windows).backward()
        optimizer.step()


if __name__ == "__main__":
    if len(sys.argv) < 2:
        sys.exit(__doc__)
    main(Path(sys.argv[1]), list(map(Path, sys.argv[2:])))
