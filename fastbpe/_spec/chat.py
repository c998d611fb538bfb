"""What a model's files say about conversations. None of it changes the ids of a text."""

from typing import NamedTuple

from fastbpe._spec.values import value


@value
class ChatSettings(NamedTuple):
    templates: tuple[tuple[str, str], ...] = ()  # each name with its Jinja text; the usual one is "default"
    # The texts of `bos_token` and the like, as a template sees them. None if no settings were read.
    named_tokens: tuple[tuple[str, str], ...] | None = None
    stop_ids: tuple[int, ...] = ()  # other than the EOS
    control_tokens: tuple[str, ...] = ()  # those that the settings list
    problem: str = ""  # why the above could not be read; a tokenizer is still of use without them
