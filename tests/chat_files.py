"""Files of conversations for corpus jobs, and a model to tokenize them with."""

import functools
import json
import random

import conversations
from conversations import assistant, user

import fastbpe


@functools.cache
def model(template="qwen3"):
    tokenizer = conversations.tokenizer_with(conversations.markup_in(conversations.trl_templates()[template]))
    tokenizer.chat_template = conversations.trl_templates()[template]
    tokenizer.eos_token = "<|im_end|>" if template == "qwen3" else "</s>"
    return tokenizer, fastbpe.from_transformers(tokenizer)


def records(count, seed=0, longest=60):
    """Every seventh has reasoning in an early turn, which Qwen 3's template leaves out."""
    rng = random.Random(seed)

    def text():
        return " ".join(rng.choices(["the", "cat", "naïve", "中文", "<|im_end|>", "12"], k=rng.randint(1, longest)))

    found = []
    for number in range(count):
        thought = {"reasoning_content": text()} if number % 7 == 0 else {}
        messages = [user(text()), assistant(text(), **thought), user(text()), assistant(text())]
        found.append({"messages": messages, "meta": {"score": number % 5}})
    return found


def write_lines(path, some):
    path.write_text("".join(json.dumps(record) + "\n" for record in some))
    return path


def contents(folder):
    corpus = fastbpe.open_corpus(folder)
    return [(ids.tolist(), corpus.mask(index).tolist()) for index, ids in enumerate(corpus)]


def encoded(some, encoding, template=None, **options):
    """The same as `contents`, from `Chat.encode_batch`."""
    chat = encoding.chat(template)
    batches = (chat.encode_batch([record], **options) for record in some)
    return [(batch.ids.tolist(), batch.mask.tolist()) for batch in batches]
