"""The shapes that conversations have in datasets: OpenAI's, ShareGPT's, Alpaca's, and a prompt with a completion."""

from __future__ import annotations

import json
from typing import Any, NamedTuple

from fastbpe._formats.common import limits
from fastbpe.chat.messages import USUAL_WORDS, Message

# Every field that a record of some shape may have.
FIELDS = (
    "messages", "conversations", "prompt", "completion", "instruction", "input", "output", "history", "system", "tools",
    "chat_template_kwargs",
)  # fmt: skip
_SHAREGPT_ROLES = {
    "human": "user", "gpt": "assistant", "observation": "tool", "function_response": "tool",
    "function_call": "assistant",
}  # fmt: skip


class Record(NamedTuple):
    messages: list[Any]
    tools: list[Any] | None = None
    variables: dict[str, Any] | None = None
    prompt_length: int = 0  # the first messages that are a prompt


class Completion(NamedTuple):
    """Two texts, which take no template."""

    prompt: str
    completion: str


def _parsed(value: Any, name: str) -> Any:
    """A table keeps a nested value as JSON text."""
    if not isinstance(value, str):
        return value
    try:
        return limits.load_json(value.encode(errors="surrogatepass"))
    except ValueError as error:
        raise ValueError(f"{name} is text, but not valid JSON ({error}).") from None


def _list(value: Any, name: str) -> list[Any]:
    value = _parsed(value, name)
    if not isinstance(value, (list, tuple)):
        raise ValueError(f"{name} must be a list, not {value!r:.60}.")
    return list(value)


def _text(record: dict[str, Any], name: str, default: str | None = None) -> str:
    value = record.get(name, default)
    if not isinstance(value, str):
        raise ValueError(f"The record's {name} must be text, not {value!r:.60}.")
    return value


def _from_sharegpt(turn: dict[str, Any], number: int) -> Message:
    speaker = str(turn["from"]).strip().lower()
    if speaker not in _SHAREGPT_ROLES and speaker not in USUAL_WORDS:
        raise ValueError(f"Message {number} is from {turn['from']!r:.40}. Use system, human, gpt or tool.")
    message = {key: value for key, value in turn.items() if key not in ("from", "value")}
    message["role"] = _SHAREGPT_ROLES.get(speaker, speaker)
    if speaker != "function_call":
        return message | {"content": turn.get("value")}
    calls = _parsed(turn.get("value"), f"The function call in message {number}")
    functions = calls if isinstance(calls, list) else [calls]
    return message | {"content": "", "tool_calls": [{"type": "function", "function": one} for one in functions]}


def _message(message: Any, number: int) -> Message:
    if not isinstance(message, dict):
        raise ValueError(f"Message {number} must be an object with a role and content, not {message!r:.60}.")
    if message.get("role") is None and message.get("from") is not None:
        message = _from_sharegpt(message, number)
    role = message.get("role")
    if not isinstance(role, str):
        raise ValueError(f"Message {number} has no role. Its keys are {list(message)!r:.100}.")
    if message.get("content") is None and not message.get("tool_calls") and not message.get("function_call"):
        raise ValueError(f"Message {number} has no content. Its keys are {list(message)!r:.100}.")
    checked: Message = message
    if role not in USUAL_WORDS and role.strip().lower() in USUAL_WORDS:
        return checked | {"role": role.strip().lower()}
    return checked


def _messages(value: Any, name: str) -> list[Message]:
    return [_message(message, number) for number, message in enumerate(_list(value, f"The record's {name}"))]


def _from_alpaca(record: dict[str, Any]) -> list[Message]:
    question = "\n\n".join(filter(None, [_text(record, "instruction"), _text(record, "input", "")]))
    exchanges = [*_list(record.get("history", []), "The record's history"), (question, _text(record, "output"))]
    messages = []
    for exchange in exchanges:
        if not isinstance(exchange, (list, tuple)) or len(exchange) != 2:
            raise ValueError(f"The record's history must hold pairs of a question and an answer, not {exchange!r:.60}.")
        messages += [{"role": "user", "content": exchange[0]}, {"role": "assistant", "content": exchange[1]}]
    return messages


def _with_settings(record: dict[str, Any], messages: list[Message], prompt_length: int = 0) -> Record:
    system = _text(record, "system", "")
    if system and not any(message["role"] == "system" for message in messages):
        messages = [{"role": "system", "content": system}, *messages]
        prompt_length += bool(prompt_length)
    # An empty list of tools makes some templates write their instructions for tools.
    tools = _list(record["tools"], "The record's tools") if record.get("tools") else None
    variables = _parsed(record.get("chat_template_kwargs") or {}, "The record's chat_template_kwargs")
    if not isinstance(variables, dict):
        raise ValueError(f"The record's chat_template_kwargs must be an object, not {variables!r:.60}.")
    variables = {name: value for name, value in variables.items() if value is not None}
    return Record(messages, tools or None, variables, prompt_length)


def read(record: dict[Any, Any]) -> Record | Completion:
    """Takes plain data. A field that is null counts as missing, and the letter case of its name does not matter."""
    present = {name: value for name, value in record.items() if value is not None}
    record = {str(name).strip().lower(): value for name, value in present.items()} | present
    for name in ("messages", "conversations"):
        if name in record:
            return _with_settings(record, _messages(record[name], name))
    if "prompt" in record and "completion" in record:
        if isinstance(record["prompt"], str) and isinstance(record["completion"], str):
            return Completion(record["prompt"], record["completion"])
        if isinstance(record["prompt"], str) or isinstance(record["completion"], str):
            raise ValueError("The record's prompt and completion must both be text, or both be lists of messages.")
        prompt = _messages(record["prompt"], "prompt")
        return _with_settings(record, prompt + _messages(record["completion"], "completion"), len(prompt))
    if "instruction" in record and "output" in record:
        return _with_settings(record, _from_alpaca(record))
    advice = " To pass one message, put it in a list." if "role" in record else ""
    raise ValueError(
        f"The record has the fields {list(present)!r:.200}, which are not a conversation. It needs messages; "
        f"conversations; prompt and completion; or instruction and output.{advice}"
    )


def _call_with_arguments(call: Any, as_text: bool) -> Any:
    if isinstance(call, dict) and isinstance(call.get("function"), dict):
        return call | {"function": _call_with_arguments(call["function"], as_text)}
    arguments = call.get("arguments") if isinstance(call, dict) else None
    if arguments is None or isinstance(arguments, str) == as_text:
        return call
    if as_text:
        return call | {"arguments": json.dumps(arguments, ensure_ascii=False)}
    return call | {
        "arguments": _parsed(arguments.strip() or "{}", f"The arguments of the call {call.get('name')!r:.60}")
    }


def with_arguments(messages: list[Message], *, as_text: bool) -> list[Message]:
    """Returns the messages with the arguments of each tool call in the form that the template takes."""
    converted = []
    for message in messages:
        calls = message.get("tool_calls")
        if calls:
            calls = [_call_with_arguments(call, as_text) for call in _list(calls, "A message's tool_calls")]
            message = message | {"tool_calls": calls}
        elif calls is not None:  # some templates take the key alone for a call
            message = message | {"tool_calls": None}
        converted.append(message)
    return converted
