"""Applying a folder's settings, and the caller's arguments, to a vocab.txt or a vocab.json. Neither has steps."""

from __future__ import annotations

from typing import NamedTuple

from fastbpe._formats.common import added_tokens
from fastbpe._formats.common.fields import unsupported
from fastbpe._formats.folder import class_rules, json_rules
from fastbpe._formats.folder.classes import CLASSES, TokenizerClass
from fastbpe._formats.folder.options import LoadOptions
from fastbpe._formats.folder.settings import TOKENIZER, Settings, text_of
from fastbpe._formats.tokenizer_json.normalizers import BertNormalizer
from fastbpe._formats.tokenizer_json.parts import to_spec
from fastbpe._formats.vocab_files import known_tokenizers
from fastbpe._formats.vocab_files.vocab_json import ByteLevelPair, VocabAndMerges
from fastbpe._spec import AddedToken, Spec, patterns
from fastbpe._spec.steps import Normalization, PrefixSpace, UnicodeForm


class _Steps(NamedTuple):
    """What a tokenizer class of transformers puts around the two files."""

    pattern: str
    normalization: Normalization = Normalization()


_COMPOSING = Normalization((UnicodeForm("NFC"),))
# By the `steps` of the class.
_STEPS = {
    "gpt2": _Steps(patterns.GPT2),
    "qwen2": _Steps(patterns.QWEN2, _COMPOSING),
    "qwen3.5": _Steps(patterns.QWEN3_5, _COMPOSING),
}
_USUAL_SPECIALS = ("<|endoftext|>", "<s>", "</s>", "<pad>", "<unk>", "<mask>")
_MOST_PADDING = 1024  # ids by which a model's vocab_size may have been rounded up


def _added_tokens(vocab: dict[str, int], made: set[str], settings: Settings) -> tuple[AddedToken, ...]:
    tokenizer_class = settings.tokenizer_class()
    steps = _STEPS.get(tokenizer_class.steps)
    usual = [text for text in _USUAL_SPECIALS if text in vocab and text not in made]
    defaults = settings.default_tokens(tokenizer_class) if steps else {}
    tokens = settings.add_tokens((), vocab.get, len(vocab), defaults=defaults)
    if steps is None:
        present = {token.text for token in tokens}
        tokens += tuple(AddedToken(text, vocab[text], True) for text in usual if text not in present)
    elif steps.pattern != patterns.GPT2:  # Qwen's classes add every special token again, with no flags
        named = set(map(text_of, [*settings.tokens_by_role(defaults).values(), *settings.extra_tokens()]))
        tokens = tuple(AddedToken(token.text, token.id, True) if token.text in named else token for token in tokens)
    # Corpus fingerprints depend on this order.
    return added_tokens.in_order(tokens, [*usual, *filter(vocab.__contains__, settings.mentioned_texts())])


def _given_tokens(vocab: dict[str, int], given: dict[str, int], options: LoadOptions) -> tuple[AddedToken, ...]:
    added = tuple(AddedToken(text, token, special=True) for text, token in given.items())
    if not options.whole_folder:
        return added
    listed = {token: entry for token, entry in options.settings.listed_tokens().items() if token not in given.values()}
    return options.settings.add_tokens(added, vocab.get, len(vocab), listed=listed)


def _byte_level(pair: ByteLevelPair, options: LoadOptions) -> Spec:
    settings = options.settings
    if options.special_tokens is None:
        added = _added_tokens(pair.vocab, pair.made, settings)
    else:
        added = _given_tokens(pair.vocab, options.special_tokens, options)
    model = pair.to_model(added, [*_USUAL_SPECIALS, *settings.mentioned_texts()])
    tokenizer_class = settings.tokenizer_class()
    if tokenizer_class.name and tokenizer_class.steps not in _STEPS and options.pattern is None:
        raise ValueError(
            f"the model is {tokenizer_class.name:.60}, whose pattern is unknown, so it is not supported without a "
            "tokenizer.json. Pass pattern= to fastbpe.from_file."
        )
    steps = _STEPS.get(tokenizer_class.steps, _STEPS["gpt2"])
    normalization = steps.normalization
    if settings.option("add_prefix_space", bool):
        if tokenizer_class.prefix_space == "refused":
            unsupported("the setting add_prefix_space, which this class applies to every piece of the text,")
        normalization = normalization.with_prefix(PrefixSpace())
    return Spec(options.name, options.pattern or steps.pattern, model, added, normalization)


def _clip(files: VocabAndMerges, options: LoadOptions) -> Spec:
    if options.has_arguments:
        raise ValueError(
            "it is CLIP's vocabulary, whose pattern and special tokens are known. Leave those arguments out."
        )
    settings = options.settings
    parts = json_rules.with_added_tokens(known_tokenizers.clip(files.vocab, files.lines), settings, {})
    spec = settings.with_roles(to_spec(options.name, parts), files.vocab, CLASSES["CLIP"])
    return class_rules.with_class(spec, CLASSES["CLIP"], settings, files.vocab)


def apply_to_vocab_json(files: VocabAndMerges, options: LoadOptions) -> Spec:
    tokenizer_class = options.settings.tokenizer_class()
    if (tokenizer_class.steps == "clip" or not tokenizer_class.name) and known_tokenizers.is_clip(files.vocab):
        return _clip(files, options)
    try:
        spec = _byte_level(ByteLevelPair(files), options)
    except ValueError as error:
        raise ValueError(f"in vocab.json and merges.txt, {error}") from None
    return class_rules.with_roles_and_class(spec, options.settings, files.vocab)


def _bert_roles(vocab: dict[str, int], tokenizer_class: TokenizerClass, settings: Settings) -> dict[str, str]:
    texts = {role: text_of(settings.token_for(role, text)) for role, text in tokenizer_class.tokens.items()}
    for role in ("unk_token", "cls_token", "sep_token"):
        if texts[role] not in vocab:
            raise ValueError(
                f"it has no line {texts[role]!r:.60}, which is its {role}. Is it a BERT vocabulary, and whole?"
            )
    if " " in next(iter(vocab)).strip():
        raise ValueError("its first line is not a token. Remove it, since a token's id is the number of its line.")
    return texts


def _bert_normalizer(vocab: dict[str, int], tokenizer_class: TokenizerClass, settings: Settings) -> BertNormalizer:
    lowers = settings.option("do_lower_case", bool)
    if lowers is None:
        lowers = bool(settings[TOKENIZER]) or not known_tokenizers.has_capitals(vocab)
    return BertNormalizer(
        handle_chinese_chars=settings.option("tokenize_chinese_chars", bool, True),
        strip_accents=settings.option("strip_accents", bool),
        lowercase=lowers or tokenizer_class.always_lowers,
    )


def apply_to_vocab_txt(vocab: dict[str, int], options: LoadOptions) -> Spec:
    settings = options.settings
    tokenizer_class = settings.tokenizer_class()
    if not tokenizer_class.name:
        tokenizer_class = CLASSES["Bert"]
    if tokenizer_class.steps != "bert":
        unsupported(f"the vocab.txt of a model whose class or type is {tokenizer_class.name:.60}")
    roles = _bert_roles(vocab, tokenizer_class, settings)
    special = added_tokens.special(sorted(vocab.keys() & roles.values(), key=vocab.__getitem__))
    if tokenizer_class.mask_strips_left:
        special = [token._replace(lstrip=token.text == roles["mask_token"]) for token in special]
    parts = known_tokenizers.bert(vocab, roles["unk_token"], _bert_normalizer(vocab, tokenizer_class, settings))
    spec = to_spec(options.name, json_rules.with_added_tokens(parts.adding(special), settings, {}))
    highest = max(*vocab.values(), *(token.id for token in spec.added_tokens))
    class_rules.check_size(highest + 1, settings, _MOST_PADDING)
    spec = spec._replace(bos_token_id=vocab[roles["cls_token"]], eos_token_id=vocab[roles["sep_token"]])
    return class_rules.with_class(settings.with_roles(spec, vocab, tokenizer_class), tokenizer_class, settings, vocab)
