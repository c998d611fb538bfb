"""A tokenizer as plain data. Every source of one gives a Spec, and the engine takes nothing else."""

from collections.abc import Iterable, Mapping
from typing import Literal, NamedTuple

from fastbpe._spec.chat import ChatSettings
from fastbpe._spec.models import Model
from fastbpe._spec.steps import Decoding, Normalization, Split
from fastbpe._spec.template import Template
from fastbpe._spec.values import value

Side = Literal["left", "right"]
Pattern = str | tuple[Split, ...]  # a str means what it does in tiktoken
TOKEN_FLAGS = ("special", "normalized", "single_word", "lstrip", "rstrip")


@value
class AddedToken(NamedTuple):
    """A token that is looked for before splitting. Its TOKEN_FLAGS mean what they do in tokenizer.json."""

    text: str
    id: int
    special: bool = False
    normalized: bool = False
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False
    # It is a special token of tiktoken's kind, which has no other flag. This changes no id, but fingerprints record it.
    reserved: bool = False

    @property
    def flags(self) -> dict[str, bool]:
        return {name: getattr(self, name) for name in TOKEN_FLAGS}

    @property
    def looks_at_neighbors(self) -> bool:
        return self.single_word or self.lstrip or self.rstrip


def reserved_tokens(ids: Mapping[str, int]) -> tuple[AddedToken, ...]:
    return tuple(AddedToken(text, token, special=True, reserved=True) for text, token in ids.items())


@value
class Spec(NamedTuple):
    name: str
    pattern: Pattern
    model: Model
    added_tokens: tuple[AddedToken, ...] = ()  # special or not, with the reserved ones first
    normalization: Normalization = Normalization()
    decoding: Decoding = Decoding()
    template: Template = Template()
    bos_token_id: int | None = None
    eos_token_id: int | None = None
    pad_token_id: int | None = None
    padding_side: Side = "right"
    truncation_side: Side = "right"
    chat: ChatSettings = ChatSettings()
    model_max_length: int | None = None

    def special_tokens(self) -> dict[str, int]:
        return {token.text: token.id for token in self.added_tokens if token.special}

    def has_only_reserved_tokens(self) -> bool:
        return all(token.reserved for token in self.added_tokens)

    def with_added_tokens(self, tokens: Iterable[AddedToken]) -> "Spec":
        """Returns the Spec with these tokens in place of its own. A new one is reserved if all the others were."""
        earlier = {token.text for token in self.added_tokens if token.reserved}
        takes_new = self.has_only_reserved_tokens()
        marked = []
        for token in tokens:
            is_plain = token.special and not token.normalized and not token.looks_at_neighbors
            marked.append(token._replace(reserved=is_plain and (takes_new or token.text in earlier)))
        return self._replace(added_tokens=tuple(sorted(marked, key=lambda token: not token.reserved)))
