"""From a Spec to the engine that runs it."""

from __future__ import annotations

from typing import NamedTuple

from fastbpe import _core
from fastbpe._compile import table_cache
from fastbpe._compile.splitting import splitter_for
from fastbpe._spec import SPACE_MARK, AddedToken, Shape, Spec
from fastbpe._util import cpus, lazy


class Matched(NamedTuple):
    """A special or added token, as the engine looks for it."""

    name: str
    text: str
    decoded: str
    id: int
    special: bool = True
    late: bool = False  # it is looked for in normalised text
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False


def normaliser_for(shape: Shape) -> _core.Normaliser | None:
    if not shape.normal_form:
        return None
    with lazy.importing:
        from fastbpe._compile import normal_forms
    return normal_forms.normaliser(shape.normal_form, shape.python_unicode)


def matched(token: AddedToken, shape: Shape, late: bool) -> Matched:
    text = token.text
    if late:
        normalise = normaliser_for(shape) or str
        text = " " * (shape.prepend and not shape.bare_tokens) + normalise(text)
    decoded = text if shape.space_mark == "none" else text.replace(SPACE_MARK, " ")
    text = decoded if late and shape.space_mark == "early" else text
    return Matched(token.text, text, decoded, token.id, token.special, late, *token[-3:])


def _special_tokens(spec: Spec) -> _core.SpecialTokens:
    shape, added = spec.shape, spec.added_tokens
    if shape.prefix == "first" and (shape.normal_form or shape.prepend) and any(token.normalized for token in added):
        # tokenizers would give the prefix to text after a token too, if both came from the first character.
        raise ValueError('the prepend_scheme "first" with a normalizer and normalized added tokens is not supported.')
    tokens = [Matched(name, name, name, token) for name, token in spec.special_tokens.items()]
    # One search is quicker than two, and gives the same if normalising changes nothing and every token is late.
    normalises = shape.normal_form or shape.prepend or shape.space_mark == "early"
    two_searches = bool(normalises or tokens or not all(token.normalized for token in added))
    tokens += [matched(token, shape, token.normalized and two_searches) for token in added]
    word_edges: tuple[int, ...] = ()
    if any(token.single_word for token in added):
        with lazy.importing:
            from fastbpe._compile.splitting import charsets
        word_edges = charsets.word_characters().edges
    return _core.SpecialTokens(tokens, word_edges, shape.prepend or shape.prefix == "always")


def build_engine(spec: Spec) -> _core.Engine:
    vocabulary = table_cache.vocabulary_for(spec.tokens)
    split = splitter_for(spec.pattern, vocabulary.by_character, spec.shape.space_mark != "none")
    specials, normaliser = _special_tokens(spec), normaliser_for(spec.shape)
    return _core.Engine(vocabulary, specials, normaliser, spec.shape, split, spec.decoding, cpus.default_threads)
