"""An OpenAI-compatible chat server for SmolLM2. transformers runs the model, and fastbpe does all of the tokenizing.

pip install fastapi uvicorn llguidance torch transformers
python examples/chat_server.py --port 8000
"""

import argparse
import json
import time
import uuid
from collections.abc import Iterator
from typing import Any

import llguidance
import llguidance.numpy
import torch
import uvicorn
from fastapi import FastAPI, Request
from fastapi.responses import JSONResponse, StreamingResponse
from pydantic import BaseModel, Field
from transformers import AutoModelForCausalLM

import fastbpe

Json = dict[str, Any]
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TOOL_PROMPT = 'You can call these tools. To call one, reply with only {"name": ..., "arguments": {...}}.\n'

enc = fastbpe.from_pretrained(NAME)
chat = enc.chat()
model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
app = FastAPI()


class Vocabulary:
    """What llguidance needs of a tokenizer."""

    tokens = enc.vocab_bytes(model.config.vocab_size)
    special_token_ids = tuple(enc.added_tokens[text] for text in enc.control_tokens)
    bos_token_id = enc.bos_token_id
    eos_token_id = enc.eos_token_id

    def __call__(self, text: str) -> list[int]:
        return enc.encode_segments([(text, False)], continues=True)


grammar_tokenizer = llguidance.LLTokenizer(llguidance.TokenizerWrapper(Vocabulary()))


class Body(BaseModel, extra="forbid"):
    model: str
    messages: list[Json] = Field(min_length=1)
    tools: list[Json] = []
    tool_choice: str | Json = "auto"
    response_format: Json = {"type": "text"}
    stop: str | list[str] | None = None
    max_tokens: int = Field(256, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float = Field(1, ge=0, le=2)
    stream: bool = False
    stream_options: Json = {}

    def callable_tools(self) -> list[Json]:
        functions = [tool["function"] for tool in self.tools if self.tool_choice != "none"]
        if isinstance(self.tool_choice, dict):
            return [one for one in functions if one["name"] == self.tool_choice["function"]["name"]]
        return functions


def plain_messages(body: Body) -> list[Json]:
    """SmolLM2's template writes only each message's text, so the tools and their calls go into that."""
    messages = []
    for message in body.messages:
        content = message.get("content") or ""
        parts = [content] if isinstance(content, str) else [part["text"] for part in content]
        for call in message.get("tool_calls") or []:
            function = call["function"]
            parts.append(json.dumps({"name": function["name"], "arguments": json.loads(function["arguments"])}))
        messages.append({"role": message["role"], "content": "".join(parts)})
    if tools := body.callable_tools():
        messages.insert(0, {"role": "system", "content": TOOL_PROMPT + json.dumps(tools)})
    return messages


def schema_of(body: Body) -> Json | None:
    """Returns the JSON schema that the reply must follow, if there is one."""
    if body.tool_choice not in ("auto", "none"):
        calls = [
            {"name": {"const": tool["name"]}, "arguments": tool.get("parameters", {"type": "object"})}
            for tool in body.callable_tools()
        ]
        closed = {"type": "object", "required": ["name", "arguments"], "additionalProperties": False}
        return {"anyOf": [closed | {"properties": call} for call in calls]}
    if body.response_format["type"] == "json_schema":
        return body.response_format["json_schema"]["schema"]
    return {"text": None, "json_object": {"type": "object"}}[body.response_format["type"]]


def matcher_for(schema: Json) -> llguidance.LLMatcher:
    spacing = {"whitespace_flexible": False, "item_separator": ", ", "key_separator": ": "}
    grammar = llguidance.LLMatcher.grammar_from_json_schema(schema, defaults=spacing)
    if problem := llguidance.LLMatcher.validate_grammar(grammar):
        raise ValueError(f"The schema cannot be used: {problem}")
    return llguidance.LLMatcher(grammar_tokenizer, grammar)


@torch.inference_mode()
def sample(prompt: list[int], temperature: float, matcher: llguidance.LLMatcher | None) -> Iterator[int]:
    ids, cache = prompt, None
    allowed = llguidance.numpy.allocate_token_bitmask(1, model.config.vocab_size)
    while True:
        output = model(torch.tensor([ids]), past_key_values=cache, logits_to_keep=1)
        logits = output.logits[0]
        if matcher:
            llguidance.numpy.fill_next_token_bitmask(matcher, allowed)
            llguidance.numpy.apply_token_bitmask_inplace(logits.numpy(), allowed)
        token = int(logits.argmax() if temperature < 1e-4 else (logits / temperature).softmax(-1).multinomial(1))
        if matcher:
            matcher.consume_token(token)
        yield token
        ids, cache = [token], output.past_key_values


class Reply:
    def __init__(self, body: Body) -> None:
        self.body = body
        self.prompt = chat.encode(plain_messages(body), add_generation_prompt=True)
        room = model.config.max_position_embeddings - len(self.prompt)
        if room < 1:
            raise ValueError(f"The messages have {len(self.prompt)} tokens, which leaves no room for a reply.")
        self.limit = min(body.max_completion_tokens or body.max_tokens, room)
        self.stream = enc.stream_decoder(
            self.prompt, stop=body.stop, stop_ids=chat.stop_token_ids, skip_special=True, skip_unknown=True
        )
        schema = schema_of(body)
        self.tokens = sample(self.prompt, body.temperature, None if schema is None else matcher_for(schema))
        self.count = 0
        self.has_called = False
        self.head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": NAME}

    def texts(self) -> Iterator[str]:
        while self.count < self.limit and self.stream.stopped is None:
            self.count += 1
            yield self.stream.step(next(self.tokens))
        yield self.stream.flush()

    def message(self) -> Json:
        text = "".join(self.texts())
        try:
            call = json.loads(text)
            function = {"name": call["name"], "arguments": json.dumps(call["arguments"])}
        except (ValueError, KeyError, TypeError):
            return {"content": text}
        self.has_called = any(tool["name"] == function["name"] for tool in self.body.callable_tools())
        tool_call = {"index": 0, "id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        return {"content": None, "tool_calls": [tool_call]} if self.has_called else {"content": text}

    def finish_reason(self) -> str:
        if self.has_called:
            return "tool_calls"
        return "length" if self.stream.stopped is None else "stop"

    def usage(self) -> Json:
        size = len(self.prompt)
        return {"prompt_tokens": size, "completion_tokens": self.count, "total_tokens": size + self.count}

    def whole(self) -> Json:
        choice = {"index": 0, "message": {"role": "assistant", **self.message()}, "finish_reason": self.finish_reason()}
        return self.head | {"object": "chat.completion", "choices": [choice], "usage": self.usage()}

    def events(self) -> Iterator[str]:
        def event(**fields: Any) -> str:
            return f"data: {json.dumps(self.head | {'object': 'chat.completion.chunk'} | fields)}\n\n"

        yield event(choices=[{"index": 0, "delta": {"role": "assistant"}}])
        if self.body.callable_tools():  # only the whole reply shows whether it is a call
            yield event(choices=[{"index": 0, "delta": self.message()}])
        else:
            for text in filter(None, self.texts()):
                yield event(choices=[{"index": 0, "delta": {"content": text}}])
        yield event(choices=[{"index": 0, "delta": {}, "finish_reason": self.finish_reason()}])
        if self.body.stream_options.get("include_usage"):
            yield event(choices=[], usage=self.usage())
        yield "data: [DONE]\n\n"


@app.post("/v1/chat/completions")
def complete(body: Body) -> Any:
    reply = Reply(body)
    return StreamingResponse(reply.events(), media_type="text/event-stream") if body.stream else reply.whole()


@app.exception_handler(ValueError)
@app.exception_handler(KeyError)
@app.exception_handler(TypeError)
def refuse(request: Request, error: Exception) -> JSONResponse:
    message = f"The request is not valid ({type(error).__name__}: {error})"
    return JSONResponse({"error": {"message": message, "type": "invalid_request_error"}}, status_code=400)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description="Serve SmolLM2 on this machine.")
    parser.add_argument("--port", type=int, default=8000)
    uvicorn.run(app, host="127.0.0.1", port=parser.parse_args().port)
