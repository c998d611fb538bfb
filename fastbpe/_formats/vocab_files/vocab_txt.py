"""Reading BERT's vocab.txt: one token on each line, with the line's number as its id."""

from __future__ import annotations

from fastbpe._formats import limits
from fastbpe._formats.fields import damaged, unsupported
from fastbpe._formats.folder import folder_rules
from fastbpe._formats.folder.classes import CLASSES
from fastbpe._formats.folder.settings import TOKENIZER, Settings, text_of
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.tokenizer_json import reader as tokenizer_json
from fastbpe._formats.vocab_files import known_tokenizers
from fastbpe._spec import Spec
from fastbpe._util.text_files import decode_text

# What Rust calls white space, which tokenizers takes off the end of each line. Python's `isspace` has four more.
_WHITE_SPACE = "".join(c for c in map(chr, range(0x3001)) if c.isspace() and not "\x1c" <= c <= "\x1f")
_MOST_PADDING = 1024  # ids by which a model's vocab_size may have been rounded up


def _tokens(data: bytes) -> list[str]:
    """An empty line has an id too, as in tokenizers."""
    limits.check_lines(data)
    if b"\0" in data:
        damaged("it contains NUL bytes")
    text = decode_text(data, "the vocabulary")
    line_break = "\n" if "\n" in text else "\r"
    return [line.rstrip(_WHITE_SPACE) for line in text.removesuffix(line_break).split(line_break)]


def detect(file: ModelFile) -> bool:
    return file.name.lower().endswith("vocab.txt") or not {b"[UNK]", b"[PAD]"}.isdisjoint(file.head.splitlines())


def read(file: ModelFile, options: LoadOptions) -> Spec:
    settings = Settings(file.folder)  # it always needs them, whatever it is called
    settings.refuse_unsupported_class()
    tokenizer_class = settings.tokenizer_class()
    if not tokenizer_class.name:
        tokenizer_class = CLASSES["Bert"]
    if tokenizer_class.steps != "bert":
        unsupported(f"the vocab.txt of a model whose class or type is {tokenizer_class.name:.60}")
    vocab = {text: token for token, text in enumerate(_tokens(file.data))}
    named = {role: settings.token_for(role, text) for role, text in tokenizer_class.tokens.items()}
    texts = {role: text_of(token) for role, token in named.items()}
    for role in ("unk_token", "cls_token", "sep_token"):
        if texts[role] not in vocab:
            raise ValueError(
                f"it has no line {texts[role]!r:.60}, which is its {role}. Is it a BERT vocabulary, and whole?"
            )
    if " " in next(iter(vocab)).strip():
        raise ValueError("its first line is not a token. Remove it, since a token's id is the number of its line.")
    lowers = settings.option("do_lower_case", bool)
    if lowers is None:
        lowers = bool(settings[TOKENIZER]) or not known_tokenizers.has_capitals(vocab)
    tokenizer = known_tokenizers.bert(
        vocab,
        texts["unk_token"],
        lowers=lowers or tokenizer_class.always_lowers,
        strips_accents=settings.option("strip_accents", bool),
        spaces_chinese=settings.option("tokenize_chinese_chars", bool) is not False,
    )
    present = {text for text in texts.values() if text in vocab}
    special = known_tokenizers.special_tokens(sorted(present, key=vocab.__getitem__))
    if tokenizer_class.mask_strips_left:
        special = [entry | {"lstrip": entry["content"] == texts["mask_token"]} for entry in special]
    spec = tokenizer_json.to_spec(file.name, tokenizer | {"added_tokens": special}, b"", settings)
    highest = max(*vocab.values(), *(token.id for token in spec.added_tokens))
    folder_rules.check_size(highest + 1, settings, _MOST_PADDING)
    spec = spec._replace(bos_token_id=vocab[texts["cls_token"]], eos_token_id=vocab[texts["sep_token"]])
    return folder_rules.with_class(settings.with_roles(spec, vocab, tokenizer_class), tokenizer_class, settings, vocab)
