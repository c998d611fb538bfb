"""Random Specs, made from typed values alone, are written as tokenizer.json and read back."""

import array
import collections
import functools
import random
import typing

import pytest
import tokenizers
from real_models import MARK
from support import assert_same
from toy_models import random_merges, random_words
from toy_piece_models import LETTERS, charsmaps, encoded_by

import fastbpe
from fastbpe._formats import saving
from fastbpe._spec import AddedToken, Spec, byte_level, models, patterns, steps, template
from fastbpe._spec.models import Bpe, PackedTokens, SymbolBpe, Unigram, WordPiece
from fastbpe._spec.steps import Decoding, MarkSpaces, Normalization, PrefixSpace, Presplit, Split
from fastbpe._spec.template import Separators, Slot, Template, TrimSpans

SEEDS = range(300)
MAPS = ["Lowercase", "Nmt", "BertClean", "BertChinese", "StripAccents"]


def random_step(rng):
    return rng.choice([
        steps.UnicodeForm(rng.choice(["NFC", "NFD", "NFKC", "NFKD"])),
        steps.MapCharacters(rng.choice(MAPS)),
        steps.MapCharacters(rng.choice(MAPS)),
        steps.Replace(rng.choice("a.é"), rng.choice(["", "c", "bé"])),
        steps.ReplacePattern(rng.choice([" {2,}", "(?<=a)b", "[.#]+$", "a"]), rng.choice(["", "c"])),
        steps.Strip(*rng.choice([(True, False), (False, True), (True, True)])),
        PrefixSpace(doubles=True, space=rng.choice([" ", "ab"])),
    ])  # fmt: skip


def random_splits(rng):
    behavior = rng.choice(["Removed", "Isolated", "MergedWithPrevious", "MergedWithNext", "Contiguous"])
    split = Split(rng.choice([r"\p{L}", "a+", r"\.", r"(.)\1"]), behavior, rng.random() < 0.3)
    named = Split(None, "Contiguous", named="Digits"), Split(None, behavior, named="Punctuation")
    return rng.choice([patterns.BERT, patterns.WHITE_SPACE, (split,), (named[0], split), (named[1],)])


def packed(names):
    return PackedTokens.from_tokens(dict(enumerate(map(str.encode, names))), None)


def random_piece_model(rng, space):
    symbols = [*dict.fromkeys("".join(rng.sample(LETTERS, 10)).replace(" ", space) + "ab" + space)]
    made, merges = random_merges(rng, symbols, 50)
    kind = rng.choice([WordPiece, Unigram, SymbolBpe])
    if kind is WordPiece:
        return WordPiece(
            packed(dict.fromkeys(["[UNK]", *made, *(f"@@{text}" for text in made)])), 0, "@@", rng.choice([4, 99])
        )
    fallback = rng.random() < 0.4
    names = ["[UNK]", *made, *(byte_level.FALLBACK_BYTES if fallback else ())]
    if kind is Unigram:
        scores = [-rng.randrange(1, 64) / 8 for _ in names]
        return Unigram(packed(names), array.array("d", scores).tobytes(), 0, min(scores) - 10, fallback)
    listed = array.array("I")
    for priority, (left, right) in enumerate(dict.fromkeys(map(tuple, merges))):
        listed.extend([*map(names.index, (left, right, left + right)), priority])
    flags = {name: rng.random() < 0.4 for name in ("fuses_unknown", "whole_pieces")}
    return SymbolBpe(packed(names), listed.tobytes(), 0, byte_fallback=fallback, **flags)


def random_plain_bpe(rng):
    made, _ = random_merges(rng, list("abc ."), 50)
    tokens = dict.fromkeys([*(bytes([byte]) for byte in range(256)), *map(str.encode, made)])
    return Bpe(PackedTokens.from_ranks({token: rank for rank, token in enumerate(tokens)}))


def random_decoding(rng):
    unmark = steps.Replace(MARK, " ")
    return rng.choice([
        Decoding(steps=(steps.JoinWords(),)),
        Decoding(steps=(steps.JoinWords("@@", cleans=rng.random() < 0.5),)),
        Decoding(steps=(steps.DropFromFirst(MARK), unmark)),
        Decoding(steps=(steps.EndWords("</w>"),)),
        Decoding(rng.random() < 0.5, steps=(unmark, steps.ToBytes("ByteFallback"))),
    ])  # fmt: skip


def random_template(rng, start, end):
    return rng.choice([
        Template(),
        Template.around_each_text(start, rng.choice([None, end])),
        Template((Separators(start, end),)),
        Template((Separators.of_roberta(start, end),)),
        Template((TrimSpans(True, False), *Template.around_each_text(None, end).steps)),
    ])  # fmt: skip


@functools.cache
def random_spec(seed):
    rng = random.Random(seed)
    early = [random_step(rng) for _ in range(rng.randrange(4))]
    if rng.random() < 0.1:
        early.insert(0, steps.Precompiled(rng.choice(charsmaps())))
    if rng.random() < 0.1:  # the format has these two only together
        early += [steps.UnicodeForm("NFD"), steps.MapCharacters("BertAccents")]
    late = ()
    decoding = Decoding()
    if rng.random() < 0.3:
        model = random_plain_bpe(rng)
        pattern = rng.choice([patterns.GPT2, patterns.O200K, r"\p{L}+|.", random_splits(rng)])
        late = (PrefixSpace(),) if pattern == patterns.GPT2 and rng.random() < 0.5 else ()
    else:
        marks = rng.random() < 0.5
        model = random_piece_model(rng, MARK if marks else " ")
        pattern = rng.choice([(), patterns.BEFORE_BLANKS]) if marks else random_splits(rng)
        if marks:
            late = (MarkSpaces(), PrefixSpace(first_only=rng.random() < 0.3))[: rng.randint(1, 2)]
            late = (Presplit(random_splits(rng)), *late) if rng.random() < 0.4 else late
        decoding = random_decoding(rng)
        if " " in model.tokens.text.decode() and decoding.steps == (steps.EndWords("</w>"),):
            decoding = Decoding(steps=(steps.JoinWords(),))  # that decoder is refused for tokens that end in a space
        if isinstance(model, SymbolBpe) and model.byte_fallback and decoding.steps == (steps.JoinWords(),):
            # A file of this kind with no decoder is read as plain BPE, which decodes to the text.
            decoding = Decoding(steps=(steps.ToBytes("ByteFallback"),))
    size = len(model.tokens.by_id())
    edges = {name: rng.random() < 0.3 for name in ("single_word", "lstrip", "rstrip")}
    added = AddedToken("<s>", size, special=True), AddedToken("</s>", size + 1, special=True, **edges)
    around = random_template(rng, *(Slot(token.id, text=token.text) for token in added))
    return Spec("random", pattern, model, added, Normalization(tuple(early), late), decoding, around)


@pytest.mark.parametrize("seed", SEEDS)
def test_a_written_spec_gives_the_same_ids(seed, tmp_path):
    written = fastbpe.core.from_spec(random_spec(seed))
    written.save(tmp_path / "written.json")
    reference = tokenizers.Tokenizer.from_file(str(tmp_path / "written.json"))
    read = fastbpe.from_file(tmp_path / "written.json")
    expected = encoded_by(reference, random_words(random.Random(seed), [*LETTERS, "1", "<s>", "</s>"], 50))
    first, second = list(expected)[:2]
    row = reference.encode(first, second)
    for encoding in (written, read):
        assert_same(
            expected, encoding.encode_batch(expected, allowed_special="all"), [one.ids for one in expected.values()]
        )
        for one in expected.values():
            assert encoding.decode(one.ids) == (reference.decode(one.ids, False) if one.ids else "")
        inputs = encoding.model_inputs([first], [second], allowed_special="all")
        assert (inputs["input_ids"][0].tolist(), inputs["token_type_ids"][0].tolist()) == (row.ids, row.type_ids)


def test_the_seeds_have_every_kind_of_step_and_model():
    """A new kind fails here until `random_spec` makes it."""
    seen = collections.Counter()
    for spec in map(random_spec, SEEDS):
        normalization = spec.normalization
        parts = spec.model, *normalization.steps, *normalization.late_steps, *spec.decoding.steps, *spec.template.steps
        seen.update(map(type, parts))
    unions = models.Model, steps.NormalizerStep, steps.DecoderStep, template.TemplateStep
    kinds = {kind for union in unions for kind in typing.get_args(union)}
    assert {kind for kind in kinds if seen[kind] < 5} == {steps.SentencePieceRules}  # see the next test


@pytest.mark.parametrize("step", [steps.SentencePieceRules(b"", (), True, False, True, False), Presplit(patterns.BERT)])
def test_a_step_that_the_format_lacks_is_refused(step):
    spec = next(spec for spec in map(random_spec, SEEDS) if isinstance(spec.model, Unigram))
    with pytest.raises(ValueError, match=f"Cannot save .*{type(step).__name__}"):
        saving.content(spec._replace(normalization=Normalization((step,))), None, "refused.json")


def test_values_of_two_types_differ():
    assert steps.Replace("a", "b") != steps.ReplacePattern("a", "b")
    assert steps.Replace("a", "b") == steps.Replace("a", "b")
    assert len({steps.Replace("a", "b"), steps.ReplacePattern("a", "b"), ("a", "b")}) == 3
