"""One template with one model's vocabulary: from rendered text to ids."""

from __future__ import annotations

import copy
import functools
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from fastbpe import _core
from fastbpe._encoding import controls
from fastbpe._encoding.controls import Controls
from fastbpe._spec import Spec
from fastbpe._util import lazy
from fastbpe.chat import choosing
from fastbpe.chat.renderer import Rendered, Renderer
from fastbpe.chat.turns import Turns

if TYPE_CHECKING:
    from fastbpe._encoding.controls import IdsAndSpans

_KEPT_VARIANTS = 32


class ChatModel:
    """What is learned about a template holds for one set of variables, since they can change its prompt."""

    def __init__(self, engine: _core.Engine, spec: Spec, renderer: Renderer) -> None:
        self._engine = engine
        self._model_spec = spec
        self.renderer = renderer
        self._variants: dict[str, ChatModel] = {}

    def with_variables(self, variables: Mapping[str, Any]) -> ChatModel:
        used = {name: value for name, value in variables.items() if name in self.renderer.template.variable_names}
        if not used:
            return self
        key = repr(used)
        variant = self._variants.get(key)
        if variant is None:
            # The caller may change a list or a dict after this call.
            variant = ChatModel(self._engine, self._model_spec, self.renderer.with_variables(copy.deepcopy(used)))
            if len(self._variants) >= _KEPT_VARIANTS:
                self._variants.clear()
            self._variants[key] = variant
        return variant

    @lazy.cached
    def _ids_by_text(self) -> dict[str, int]:
        return {token.text: token.id for token in self._model_spec.added_tokens}

    @lazy.cached
    def _stated_stop_ids(self) -> list[int]:
        ids = [*self._model_spec.chat.stop_ids, self._model_spec.eos_token_id]
        return [token for token in ids if token is not None and self._engine.has_id(token)]

    @lazy.cached
    def turns(self) -> Turns:
        stops = [text for text, token in self._ids_by_text.items() if token in self._stated_stop_ids]
        return Turns(self.renderer, self._ids_by_text, stops)

    def _ids_of(self, texts: Iterable[str]) -> list[int]:
        return [self._ids_by_text[text] for text in texts if text in self._ids_by_text]

    @lazy.cached
    def stop_ids(self) -> list[int]:
        return list(dict.fromkeys(self._stated_stop_ids + self._ids_of(self.turns.stops)))

    @lazy.cached
    def closing_ids(self) -> set[int]:
        return {*self.stop_ids, *self._ids_of(self.turns.closers)}

    @lazy.cached
    def controls(self) -> Controls:
        texts = choosing.own_template_text(self._model_spec), self.renderer.template.literal_text, self.turns.written
        tokens = controls.control_tokens(self._model_spec, "\0".join(texts))
        return Controls(self._engine, self._model_spec, tokens, self.turns.by_model)

    def text_of(self, ids: list[int]) -> str:
        return b"".join(map(self._engine.token_bytes, filter(self._engine.has_id, ids))).decode(errors="replace")

    def _levels(self, rendered: Rendered, sanitize: bool, start: int) -> bytes | None:
        if not sanitize:
            return None
        levels = rendered.conversation.levels(rendered.text)[start:]
        if rendered.has_unknown_origins:
            encode = functools.partial(self.controls.encode, rendered.text[start:])
            if encode(levels) != encode(rendered.conversation.levels(rendered.text, trusting_unknown=True)[start:]):
                raise ValueError(
                    "The chat template mixes its own text with the conversation's in a way that cannot be followed, "
                    "and the result has a control token. If you trust the conversation, pass `sanitize=False`."
                )
        return levels

    def encode(self, rendered: Rendered, sanitize: bool) -> list[int]:
        return self.controls.encode(rendered.text, self._levels(rendered, sanitize, 0))

    def encode_with_spans(self, rendered: Rendered, sanitize: bool, start: int = 0) -> IdsAndSpans:
        """Encodes the text from `start` on."""
        text = rendered.text[start:] if start else rendered.text
        return self.controls.encode_with_spans(text, self._levels(rendered, sanitize, start), start > 0)
