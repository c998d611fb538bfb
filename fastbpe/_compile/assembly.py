"""From a Spec to the engine that runs it."""

# With `from __future__ import annotations`, NamedTuple would compile each annotation, which slows the import.
import functools
from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from fastbpe import _core
from fastbpe._compile import decoders, table_cache
from fastbpe._compile.normalizers import normalizer_for
from fastbpe._spec import AddedToken, Spec
from fastbpe._spec.models import Bpe, PieceModel
from fastbpe._spec.patterns import BEFORE_BLANKS, BERT, NATIVE, NATIVE_CHAINS, WHITE_SPACE
from fastbpe._spec.steps import (
    SPACE_MARK,
    MapCharacters,
    MarkSpaces,
    Normalization,
    NormalizerStep,
    Precompiled,
    PrefixSpace,
    Presplit,
    Replace,
    ReplacePattern,
    SentencePieceRules,
    UnicodeForm,
)
from fastbpe._util import cpus, lazy

if TYPE_CHECKING:
    from fastbpe._compile import piece_models, splitters
    from fastbpe._compile.splitting import unicode
else:
    piece_models = lazy.Module("fastbpe._compile.piece_models")
    splitters = lazy.Module("fastbpe._compile.splitters")
    unicode = lazy.Module("fastbpe._compile.splitting.unicode")

EXACT_PIECES, SPACED_WORDS, MARKED_WORDS, SCORED_WORDS = range(4)  # as in splitter.pxi
_LONGEST_ADDED_TOKEN = 1024  # as in special_tokens.pxi
_T5_STEPS = (Presplit(WHITE_SPACE), MarkSpaces(), PrefixSpace())


class Matched(NamedTuple):
    """A special or added token, as the engine looks for it."""

    name: str
    text: str
    decoded: str
    id: int
    special: bool = True
    late: bool = False  # it is looked for in normalized text
    single_word: bool = False
    lstrip: bool = False
    rstrip: bool = False


def _first_is_by_trace(spec: Spec) -> bool:
    """Tells whether a first-only prefix needs traces.

    To tokenizers, text is first if it came from the first character.
    """
    steps = spec.normalization.steps
    may_drop_first = not all(isinstance(step, (UnicodeForm, PrefixSpace, MarkSpaces)) for step in steps)
    may_split_first = any(step != MarkSpaces() for step in steps) and any(
        token.normalized for token in spec.added_tokens
    )
    return may_drop_first or may_split_first or spec.normalization.find(Presplit) is not None


def matched_tokens(
    tokens: Iterable[AddedToken], normalization: Normalization, two_searches: bool = True, store: bool = False
) -> list[Matched]:
    """With `two_searches`, a normalized token is looked for after the early steps, in the form that they give it."""
    steps = [
        step
        for step in normalization.steps
        if normalization.prefixes_tokens or not isinstance(step, (PrefixSpace, SentencePieceRules))
    ]
    normalize = functools.cache(lambda: normalizer_for(steps, store=store))  # few tokenizers need it
    marks_spaces = normalization.find(MarkSpaces) is not None
    matched = []
    for token in tokens:
        late = token.normalized and two_searches
        text = normalize()(token.text) if late else token.text
        if late and len(text) > _LONGEST_ADDED_TOKEN:  # now, since normalizing very many of them could fill the memory
            raise ValueError(
                f"The added token {token.text!r:.60} has over {_LONGEST_ADDED_TOKEN:,} bytes once it is normalized, "
                "which is the limit."
            )
        decoded = text.replace(SPACE_MARK, " ") if marks_spaces else text
        edges = token.single_word, token.lstrip, token.rstrip
        matched.append(Matched(token.text, text, decoded, token.id, token.special, late, *edges))
    return matched


def _all_matched(spec: Spec, store: bool) -> list[Matched]:
    # One search is quicker than two, and gives the same result if no step comes between them and every token is late.
    two_searches = bool(spec.normalization.steps) or not all(token.normalized for token in spec.added_tokens)
    return matched_tokens(spec.added_tokens, spec.normalization, two_searches, store)


def _may_change_start(step: NormalizerStep) -> bool:
    """Tells whether a step treats the start of a segment specially, so that a text cannot be divided after a token.

    A new kind of step does, until it is listed here.
    """
    if isinstance(step, PrefixSpace):
        return not step.first_only
    return not isinstance(
        step, (UnicodeForm, MarkSpaces, Replace, ReplacePattern, MapCharacters, Precompiled, Presplit)
    )


def _special_tokens(spec: Spec, tokens: list[Matched]) -> _core.SpecialTokens:
    word_edges = unicode.word_characters().edges if any(token.single_word for token in tokens) else ()
    changes_starts = any(map(_may_change_start, spec.normalization.steps + spec.normalization.late_steps))
    return _core.SpecialTokens(tokens, word_edges, changes_starts)


def _splitter(spec: Spec, vocabulary: _core.Vocabulary, store: bool) -> _core.Splitter:
    pattern = spec.pattern
    marks_spaces = spec.normalization.find(MarkSpaces) is not None
    if isinstance(pattern, str):
        if pattern in NATIVE:
            return _core.BuiltInSplitter(NATIVE[pattern])
    elif vocabulary.by_character and (not pattern or (marks_spaces and pattern == BEFORE_BLANKS)):
        # With no pattern the whole text is one piece. Splitting it where no token can join gives the same ids.
        return _core.WordSplitter(vocabulary.joined_kinds, vocabulary.rare_joins, bool(pattern))
    elif pattern in NATIVE_CHAINS and not marks_spaces:
        return _core.BuiltInSplitter(NATIVE_CHAINS[pattern])
    return splitters.splitter_for(pattern, marks_spaces, store=store)


def _engine(
    spec: Spec,
    specials: _core.SpecialTokens,
    vocabulary: _core.Vocabulary,
    rules: decoders.Rules,
    model: _core.PieceModel | None = None,
    pieces: int = EXACT_PIECES,
) -> _core.Engine:
    store = len(vocabulary) >= table_cache.MIN_STORED_TOKENS
    normalizer = normalizer_for(
        spec.normalization.steps,
        () if pieces == MARKED_WORDS else spec.normalization.late_steps,
        by_trace=_first_is_by_trace(spec),
        aligns_exactly=model is not None,
        store=store,
    )
    splitter = _splitter(spec, vocabulary, store) if pieces == EXACT_PIECES else _edge_splitter(pieces)
    return _core.Engine(specials, normalizer, splitter, vocabulary, rules, cpus.default_threads, model, pieces)


def _edge_splitter(pieces: int) -> _core.Splitter:
    punctuation = unicode.lookup(unicode.TOKENIZERS_SETS, "Punctuation").edges if pieces == SPACED_WORDS else ()
    return _core.EdgeSplitter(pieces, punctuation)


def _kind_of_pieces(spec: Spec, model: PieceModel, has_words: bool) -> int:
    """BERT's and T5's chains become one split that gives the same ids, with no gaps and no step for each piece."""
    if model.by_byte:
        return EXACT_PIECES
    if spec.pattern == BERT and not spec.normalization.find(MarkSpaces):
        return SPACED_WORDS
    if spec.pattern == BEFORE_BLANKS and spec.normalization.late_steps == _T5_STEPS:
        return MARKED_WORDS
    return SCORED_WORDS if has_words and not spec.pattern and not spec.normalization.late_steps else EXACT_PIECES


def _piecewise_engine(spec: Spec, model: PieceModel) -> _core.Engine:
    names = piece_models.Names(model.tokens)
    store = len(names) >= table_cache.MIN_STORED_TOKENS
    matched = _all_matched(spec, store)
    guards = {token.id: index for index, token in enumerate(matched) if token.special and token.id in names}
    marks_spaces = spec.normalization.find(MarkSpaces) is not None
    compiled, has_words = piece_models.compile_model(model, names, guards, marks_spaces)
    mark = SPACE_MARK if MarkSpaces() in spec.normalization.steps else " "
    added = {token.id: token.text.replace(" ", mark) if token.late else token.text for token in reversed(matched)}
    special = sorted({token.id for token in matched if token.special})
    key = model.tokens.digest + ascii((spec.decoding, added, special)).encode()
    vocabulary, rules = decoders.compile_decoder(spec.decoding, lambda: names.by_id | added, special, key, store)
    pieces = _kind_of_pieces(spec, model, has_words)
    return _engine(spec, _special_tokens(spec, matched), vocabulary, rules, compiled, pieces)


def build_engine(spec: Spec) -> _core.Engine:
    if not isinstance(spec.model, Bpe):
        return _piecewise_engine(spec, spec.model)
    vocabulary = table_cache.vocabulary_for(spec.model.tokens)
    rules = decoders.rules_of(spec.decoding, vocabulary.by_character)
    matched = _all_matched(spec, len(vocabulary) >= table_cache.MIN_STORED_TOKENS)
    return _engine(spec, _special_tokens(spec, matched), vocabulary, rules)
