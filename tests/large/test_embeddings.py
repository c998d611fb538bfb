"""Real encoders give the same results from `model_inputs` as from transformers' own tokenizer."""

import re
from unittest import mock

import numpy as np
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


def run(model, inputs):
    with torch.no_grad():
        return model(**{key: torch.tensor(np.array(inputs[key])) for key in ("input_ids", "attention_mask")})


def test_question_answering(online):
    name = "distilbert/distilbert-base-cased-distilled-squad"
    model = transformers.AutoModelForQuestionAnswering.from_pretrained(name)
    question = "Where does Zoë live?"
    context = f"{resources.real_text('english')[0][:1500]} Zoë lives in São Paulo. {TEXTS[1]}"
    options = {"max_length": 128, "stride": 32, "truncation": "only_second", "padding": "max_length"}
    options |= {"return_overflowing_tokens": True, "return_offsets_mapping": True}
    ours = fastbpe.from_pretrained(name).model_inputs(question, [context], return_sequence_ids=True, **options)
    theirs = transformers.AutoTokenizer.from_pretrained(name)([question], [context], **options)
    in_context = np.array([theirs.sequence_ids(row) for row in range(len(theirs["input_ids"]))]) == 1

    def answer(inputs, in_context):
        output = run(model, inputs)
        starts, ends = (np.where(in_context, one, -np.inf) for one in (output.start_logits, output.end_logits))
        row = (starts.max(axis=1) + ends.max(axis=1)).argmax()
        offsets = inputs["offset_mapping"][row]
        return row, context[offsets[starts[row].argmax()][0] : offsets[ends[row].argmax()][1]]

    row, text = answer(ours, ours["sequence_ids"] == 1)
    assert (row, text) == answer(theirs, in_context) and row > 0 and text == "São Paulo"


def test_tagging(online):
    name = "dslim/bert-base-NER"
    model = transformers.AutoModelForTokenClassification.from_pretrained(name)
    texts = ["Hi, Bob.", "Wolfgang Schäuble met Przemysław at Volkswagen's plant in Wolfsburg."]
    ours = fastbpe.from_pretrained(name).model_inputs(texts, return_word_ids=True)
    theirs = transformers.AutoTokenizer.from_pretrained(name)(texts, padding=True)

    def tags(inputs, word_ids):
        """Each word has the label of its first token."""
        labels = run(model, inputs).logits.argmax(-1).tolist()
        rows = (dict(zip(words[::-1], row[::-1], strict=True)) for words, row in zip(word_ids, labels, strict=True))
        return [{word: model.config.id2label[row[word]] for word in row.keys() - {None, -1}} for row in rows]

    found = tags(ours, ours["word_ids"].tolist())
    assert found == tags(theirs, [theirs.word_ids(0), theirs.word_ids(1)]) and found[0][2] == "B-PER"


def test_sentence_transformers_on_a_wrapped_tokenizer(online):
    embedder = sentence_transformers.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
    reranker = sentence_transformers.CrossEncoder("cross-encoder/ms-marco-MiniLM-L6-v2")
    pairs = list(zip(TEXTS, TEXTS[::-1], strict=True))
    for model, run in [(embedder, lambda: embedder.encode(TEXTS)), (reranker, lambda: reranker.predict(pairs))]:
        expected = run()
        wrap(model.tokenizer)
        with mock.patch.object(Snapshot, "encode", autospec=True, side_effect=Snapshot.encode) as ours:
            assert (run() == expected).all() and ours.called
