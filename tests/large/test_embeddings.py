"""Real encoders give the same results from `model_inputs` as from transformers' own tokenizer."""

import re
from unittest import mock

import resources
import sentence_transformers
import torch
import transformers

import fastbpe
from fastbpe.integrations.snapshot import Snapshot
from fastbpe.integrations.transformers import wrap

TEXTS = [text[:length] for text, length in zip(resources.real_texts()[::60], [30, 300, 6000] * 99, strict=False)]


def both_inputs(name, *texts):
    ours = fastbpe.from_pretrained(name).model_inputs(*texts, max_length=256)
    theirs = transformers.AutoTokenizer.from_pretrained(name)(*texts, max_length=256, truncation=True, padding=True)
    return ({key: torch.tensor(inputs[key]) for key in ours} for inputs in (ours, theirs))


@torch.no_grad()
def test_embeddings(online):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    model = transformers.AutoModel.from_pretrained(name)
    ours, theirs = (model(**inputs).last_hidden_state for inputs in both_inputs(name, TEXTS))
    assert torch.equal(ours, theirs)


@torch.no_grad()
def test_scores(online):
    name = "cross-encoder/ms-marco-MiniLM-L6-v2"
    model = transformers.AutoModelForSequenceClassification.from_pretrained(name)
    ours, theirs = (model(**inputs).logits for inputs in both_inputs(name, TEXTS, TEXTS[1:] + TEXTS[:1]))
    assert torch.equal(ours, theirs)


def test_the_manuals_example(online):
    (example,) = re.findall(r"(?ms)^```py\n(.*?)^```", (resources.ROOT / "docs" / "encoders.md").read_text("utf-8"))
    exec(example, {})


def test_sentence_transformers_on_a_wrapped_tokenizer(online):
    embedder = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    reranker = sentence_transformers.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    for model, run in [(embedder, lambda: embedder.encode(TEXTS)), (reranker, lambda: reranker.predict(pairs))]:
        expected = run()
        wrap(model.tokenizer)
        with mock.patch.object(Snapshot, "encode", autospec=True, side_effect=Snapshot.encode) as ours:
            assert (run() == expected).all() and ours.called
