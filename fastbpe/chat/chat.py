"""Chat: a model's chat template, ready to turn conversations into ids."""

from __future__ import annotations

import copy
import hashlib
import json
import operator
from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

from fastbpe import _core
from fastbpe._spec import Spec
from fastbpe._util import lazy
from fastbpe._util.arrays import as_array
from fastbpe.batch import TokenBatch
from fastbpe.chat import choosing, completions, extending, fitting, losses, masks, records
from fastbpe.chat.choosing import Choice
from fastbpe.chat.masks import TrainOn
from fastbpe.chat.model import ChatModel
from fastbpe.chat.plain_data import plain
from fastbpe.chat.records import Completion, Record
from fastbpe.chat.renderer import Renderer
from fastbpe.chat.rendering import template as templates

if TYPE_CHECKING:
    import numpy as np
    import numpy.typing as npt

    from fastbpe._encoding.hints import Ids
else:
    np = lazy.Module("numpy")

Conversation: TypeAlias = "Sequence[Any] | Mapping[str, Any]"
Tools: TypeAlias = "Sequence[Mapping[str, Any]] | None"

PICKLE_FORMAT = 1
# These are arguments of some call, here or in transformers. As variables they would be ignored in silence.
_NOT_VARIABLES = frozenset((
    "messages", "add_generation_prompt", "continue_final_message", "sanitize", "max_tokens", "train_on", "history",
    "template", "chat_template", "tokenize", "padding", "truncation", "max_length", "return_tensors", "return_dict",
    "return_assistant_tokens_mask", "sanitize_control_tokens", "tokenizer_kwargs", "num_threads",
))  # fmt: skip
_ALWAYS_SET = ("messages", "add_generation_prompt")


class Example(NamedTuple):
    """One conversation, ready for training."""

    ids: npt.NDArray[np.uint32]
    mask: npt.NDArray[np.bool_]
    lost_reasoning: bool

    def checked(self) -> Example:
        if not np.count_nonzero(self.mask):
            raise ValueError(
                "There is nothing to train on: the conversation has no message of the assistant, or each has the "
                "weight 0. Leave it out."
            )
        return self


def _checked_tools(tools: Any) -> list[Any] | None:
    if tools is None:
        return None
    if isinstance(tools, (str, Mapping)) or not isinstance(tools, Iterable):
        raise TypeError(f"`tools` must be a list of JSON schemas, not {type(tools).__name__}.")
    schemas: list[Any] = plain(list(tools))
    if not all(type(schema) is dict for schema in schemas):
        raise ValueError("Each of `tools` must be a dict with a JSON schema. For a function, pass its schema.")
    return schemas


def _message_list(messages: Any) -> list[Any]:
    if type(messages) is not list:
        if isinstance(messages, (str, bytes, Mapping)) or not isinstance(messages, Iterable):
            raise TypeError(
                f"Expected a list of messages, not {type(messages).__name__}. "
                'A message is a dict such as {"role": "user", "content": "Hello"}.'
            )
        messages = list(messages)
    converted: list[Any] = plain(messages)
    return converted


class Chat:
    """A chat template with a model's tokenizer. It is safe to share among threads, and to pickle."""

    def __init__(
        self, encoding: object, engine: _core.Engine, spec: Spec, choice: Choice, variables: Mapping[str, Any]
    ) -> None:
        self._encoding = encoding
        self._engine = engine
        self._model_spec = spec
        self._choice = choice
        self._variables: dict[str, Any] = copy.deepcopy(plain(dict(variables)))
        self._tools = _checked_tools(self._variables.get("tools"))
        self._models: dict[str, ChatModel] = {}
        if self._tools is not None or choice.sources.keys() != {"tool_use"}:
            self._check_variables(self._model(self._tools), self._variables)

    def __repr__(self) -> str:
        return f"<Chat with {self._choice.description}>"

    def __reduce__(self) -> tuple[Any, ...]:
        return unpickle, (PICKLE_FORMAT, self._encoding, *self._choice, self._variables)

    def _model(self, tools: list[Any] | None) -> ChatModel:
        name = self._choice.name_for(tools is not None)
        if name not in self._models:
            named = choosing.named_tokens(
                self._model_spec, {token.id: token.text for token in self._model_spec.added_tokens}
            )
            variables = named | self._variables
            # The program that makes the Chat may name the tokens, which a request may not.
            for role in {*named, "bos_token", "eos_token", "pad_token", "unk_token"} & variables.keys():
                if type(variables[role]) is str:
                    variables[role] = _core.traced(variables[role], _core.TEMPLATE_SOURCE)
            renderer = Renderer(templates.compiled(self._choice.sources[name]), variables)
            self._models[name] = ChatModel(self._engine, self._model_spec, renderer)
        return self._models[name]

    @staticmethod
    def _check_variables(model: ChatModel, variables: Mapping[str, Any]) -> None:
        for name in _NOT_VARIABLES.intersection(variables):
            if name in _ALWAYS_SET or name not in model.renderer.template.variable_names:
                raise TypeError(f"{name} is not an argument of this call, nor a variable of the chat template.")
        documents = variables.get("documents") or ()
        if not isinstance(documents, (list, tuple)) or not all(type(document) is dict for document in documents):
            raise TypeError("`documents` must be a list of dicts, each with a title and a text.")

    def _prepare(self, tools: Any, variables: dict[str, Any]) -> tuple[ChatModel, list[Any] | None]:
        """Returns the model for a call, and the tools that apply."""
        schemas = self._tools if tools is None else _checked_tools(tools)
        model = self._model(schemas)
        if variables:
            variables = plain(variables)
            self._check_variables(model, variables)
            model = model.with_variables(variables)
        return model, schemas

    def _read(
        self, conversation: Conversation, tools: Any, variables: dict[str, Any]
    ) -> tuple[ChatModel, Record | Completion]:
        """A record's own tools and variables win over those of the call."""
        if type(conversation) is list or not isinstance(conversation, Mapping):
            model, tools = self._prepare(tools, variables)
            return model, Record(_message_list(conversation), tools)
        record = records.read(plain(conversation))
        if isinstance(record, Completion):
            return self._model(None), record
        model, tools = self._prepare(record.tools or tools, variables | (record.variables or {}))
        messages = record.messages
        if any(message.get("tool_calls") is not None for message in messages):
            samples = model.turns.samples
            messages = records.with_arguments(messages, as_text=samples is not None and samples.style.arguments_as_text)
        return model, Record(messages, tools, None, record.prompt_length)

    def _read_messages(
        self, messages: Conversation, tools: Any, variables: dict[str, Any], prompts: Any, continues: Any
    ) -> tuple[ChatModel, Record]:
        if prompts and continues:
            raise ValueError("Give `add_generation_prompt` or `continue_final_message`, but not both.")
        model, record = self._read(messages, tools, variables)
        if isinstance(record, Completion):
            raise ValueError("A prompt and a completion that are texts take no chat template. Use encode_batch.")
        return model, record

    @property
    def stop_token_ids(self) -> list[int]:
        """The ids at which to stop sampling: those in the model's files, and those that end a reply in the template."""
        return list(self._model(self._tools).stop_ids)

    def render(
        self,
        messages: Conversation,
        *,
        tools: Tools = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        **variables: Any,
    ) -> str:
        """Returns the text of a conversation, which equals that of transformers' `apply_chat_template`.

        Args:
            tools: The JSON schemas of the functions that the model may call.
            add_generation_prompt: Whether to end with the start of the assistant's turn.
            continue_final_message: Whether to leave the last message open. A str names the key to continue.
            variables: More variables for the template, such as `enable_thinking` or `documents`.

        Raises:
            ValueError: The template raises an error, or goes past a limit.

        Example:
            >>> chat = enc.chat("{% for m in messages %}{{ m.role }}: {{ m.content }}{{ eos_token }}{% endfor %}")
            >>> chat.render([{"role": "user", "content": "hello"}])
            'user: hello<|endoftext|>'
        """
        options = add_generation_prompt, continue_final_message
        model, record = self._read_messages(messages, tools, variables, *options)
        return str(model.renderer.render(record.messages, record.tools, *options).text)

    def encode(
        self,
        messages: Conversation,
        *,
        sanitize: bool = True,
        max_tokens: int | None = None,
        tools: Tools = None,
        add_generation_prompt: bool = False,
        continue_final_message: bool | str = False,
        **variables: Any,
    ) -> list[int]:
        """Returns the ids of a conversation. It also takes the arguments of `render`.

        Args:
            sanitize: Whether control tokens come only from the template. In a message, they are then plain text.
            max_tokens: The most ids to return. The oldest turns are dropped until the rest fits.

        Raises:
            ValueError: The template raises an error, or the system message and the last turn exceed `max_tokens`.

        Example:
            >>> chat = enc.chat("{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}")
            >>> chat.encode([{"role": "user", "content": "<|endoftext|>"}])
            [27, 91, 437, 1659, 5239, 91, 29, 50256]
        """
        options = add_generation_prompt, continue_final_message
        model, record = self._read_messages(messages, tools, variables, *options)

        def encode(kept: list[Any]) -> list[int]:
            return model.encode(model.renderer.render(kept, record.tools, *options), sanitize)

        return encode(record.messages) if max_tokens is None else fitting.fit(record.messages, max_tokens, encode)

    def _example(
        self, conversation: Conversation, train_on: TrainOn, sanitize: bool, tools: Any, variables: dict[str, Any]
    ) -> Example:
        model, record = self._read(conversation, tools, variables)
        if isinstance(record, Completion):
            return Example(*completions.encode(record, self._model_spec, model.controls, train_on, sanitize), False)
        rendered = model.renderer.render(record.messages, record.tools)
        ranges = masks.trained_ranges(
            rendered,
            model.turns,
            train_on,
            has_tags=model.renderer.template.has_tags,
            template_name=self._choice.description,
            prompt=range(record.prompt_length),
        )
        lost_reasoning = losses.refuse_dropped(rendered)
        ids, spans = model.encode_with_spans(rendered, sanitize)
        return Example(ids, as_array(_core.mask_of_spans(spans, ranges), bool), lost_reasoning)

    def encode_batch(
        self,
        conversations: Iterable[Conversation],
        *,
        train_on: TrainOn = "assistant",
        sanitize: bool = True,
        tools: Tools = None,
        **variables: Any,
    ) -> TokenBatch:
        """Returns the ids of many conversations, with a `mask` that is true for each id to train on.

        Args:
            conversations: Each is a list of messages, or a record in one of the shapes that the manual lists.
            train_on: "assistant" for each of its replies, "last" for its last one, or "all" for every id.

        Raises:
            ValueError: The template drops a message or a call, its turns cannot be found, or nothing is to be trained.

        Example:
            >>> chat = enc.chat("{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}")
            >>> batch = chat.encode_batch([{"instruction": "hello", "output": "world"}])
            >>> batch.ids.tolist(), batch.mask.tolist()
            ([31373, 50256, 6894, 50256], [False, False, True, True])
        """
        masks.check_train_on(train_on)
        if isinstance(conversations, (str, bytes, Mapping)):
            raise TypeError("Expected a list of conversations, not one. Put it in a list: [conversation].")
        examples = []
        for number, conversation in enumerate(conversations):
            try:
                examples.append(self._example(conversation, train_on, sanitize, tools, variables).checked())
            except (ValueError, TypeError) as error:
                kind = ValueError if isinstance(error, ValueError) else TypeError
                raise kind(f"In conversation {number}: {error}") from error
        return as_batch(examples)

    def extend(
        self,
        ids: Ids,
        messages: Sequence[Any],
        *,
        history: Sequence[Any] | None = None,
        sanitize: bool = True,
        tools: Tools = None,
        **variables: Any,
    ) -> list[int]:
        """Returns the ids unchanged, then what closes the sampled turn, the new messages and the generation prompt.

        Args:
            ids: The ids of a prompt, followed by those that the model sampled.
            history: The earlier messages, for a template that needs them to write the new ones.

        Raises:
            ValueError: The template needs `history`, or it drops one of the new messages.

        Example:
            >>> chat = enc.chat("{% for m in messages %}{{ m.content }}{{ eos_token }}{% endfor %}")
            >>> chat.extend([31373, 50256, 6894], [{"role": "user", "content": "again"}])
            [31373, 50256, 6894, 50256, 17776, 50256]
        """
        sampled = list(map(operator.index, ids.tolist() if hasattr(ids, "tolist") else ids))
        if not sampled:
            raise ValueError("There are no ids to extend. For the first turn, use encode.")
        model, schemas = self._prepare(tools, variables)
        if not model.turns.are_found:
            raise ValueError(f"Cannot find the assistant's turns in {self._choice.description}. Use encode.")
        earlier = None if history is None else _message_list(history)
        sequel = extending.sequel_of(model.renderer, model.turns, _message_list(messages), earlier, schemas)
        return sampled + extending.ids_after(sampled, sequel, model, sanitize)


def example_of(chat: Chat, conversation: Conversation, train_on: TrainOn) -> Example:
    """For fastbpe's other modules, which report an error in their own way."""
    return chat._example(conversation, train_on, True, None, {})


def identity_of(chat: Chat) -> tuple[str, bool]:
    """Returns a checksum of what decides a Chat's ids beside the vocabulary, and whether the time does too."""
    spec = chat._model_spec
    sources = chat._choice.sources
    named = choosing.named_tokens(spec, {token.id: token.text for token in spec.added_tokens})
    own = dict(spec.chat.templates)  # they decide the control tokens
    content = [sources, own, named, chat._variables, spec.chat.stop_ids, spec.eos_token_id, spec.template.before]
    checksum = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
    return checksum, any("strftime_now" in source for source in sources.values())


def as_batch(examples: list[Example]) -> TokenBatch:
    offsets = np.cumsum([0, *(len(example.ids) for example in examples)], dtype=np.int64)
    ids = np.concatenate([np.empty(0, np.uint32), *(example.ids for example in examples)])
    mask = np.concatenate([np.empty(0, bool), *(example.mask for example in examples)])
    return TokenBatch(ids, offsets, mask=mask)


def unpickle(format: int, encoding: Any, *state: Any) -> Chat:
    """Pickles name this function, so it must stay."""
    if format != PICKLE_FORMAT:
        raise ValueError(f"This Chat was pickled in format {format}, which this release cannot read. Upgrade fastbpe.")
    sources, description, variables = state
    chat: Chat = encoding._chat_with(Choice(sources, description), variables)
    return chat
