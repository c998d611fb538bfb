"""A real model's reply, with and without `wrap`."""

import copy
from concurrent.futures import ThreadPoolExecutor

import pytest
import resources
import torch
import transformers

import fastbpe
from fastbpe.integrations.transformers import wrap

MODEL = resources.ON_HUB["smollm2"]
CHAT = [{"role": "user", "content": "Greet me in French and in Chinese, then count from 9 to 12. 🦊"}]


def reply(model, tokenizer):
    inputs = tokenizer.apply_chat_template(CHAT, add_generation_prompt=True, return_tensors="pt", return_dict=True)
    streamer = transformers.TextIteratorStreamer(tokenizer, skip_prompt=True, skip_special_tokens=True, timeout=300)
    with ThreadPoolExecutor(1) as pool:
        ids = pool.submit(model.generate, **inputs, streamer=streamer, max_new_tokens=60, do_sample=False)
        chunks = list(streamer)
    text = tokenizer.decode(ids.result()[0, inputs["input_ids"].shape[1] :], skip_special_tokens=True)
    assert "".join(chunks) == text and len(text.split()) > 5
    return ids.result().tolist(), chunks


def test_the_same_chat_reply():
    model = transformers.AutoModelForCausalLM.from_pretrained(MODEL, dtype=torch.float32)
    stock = transformers.AutoTokenizer.from_pretrained(MODEL)
    assert reply(model, wrap(copy.deepcopy(stock))) == reply(model, stock)


def test_torch_takes_padded_arrays_as_they_are():
    encoding = fastbpe.get_encoding("gpt2")
    ids, mask = map(torch.from_numpy, encoding.encode_batch_to_numpy(["a b c", "a"]).padded(0))
    assert torch.nn.Embedding(encoding.n_vocab, 2)(ids).shape == (2, 3, 2) and mask.sum() == 4


def test_every_decoding_call_takes_tensors():
    encoding = fastbpe.get_encoding("gpt2")
    ids = torch.tensor([[31373, 995]])
    assert encoding.decode(ids[0]) == encoding.decode_batch(ids)[0] == encoding.decode_with_offsets(ids[0])[0]
    assert encoding.decode_bytes(ids[0]) == encoding.decode_bytes_batch(ids.int())[0] == b"hello world"
    assert encoding.decode_tokens_bytes(ids[0]) == [b"hello", encoding.decode_single_token_bytes(ids[0, 1])]
    assert encoding.decode(torch.tensor([-100, 995, 50300]), skip_unknown=True) == " world"
    stream = encoding.stream_decoder(ids[0], stop_ids=ids[0, 1:])
    assert [stream.step(ids[0, 0]), stream.step(ids[0]), stream.stopped] == ["hello", "hello", 995]
    for bad in (ids, ids[0] > 0, ids[0].float()):
        with pytest.raises(TypeError, match="integers"):
            encoding.decode(bad)
