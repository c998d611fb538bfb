"""Applying a folder's settings to a SentencePiece model."""

from __future__ import annotations

from fastbpe._formats.common import added_tokens
from fastbpe._formats.common.fields import unsupported
from fastbpe._formats.folder import class_pieces, class_rules, json_rules
from fastbpe._formats.folder.options import LoadOptions
from fastbpe._formats.folder.settings import TOKENIZER, Settings, text_of
from fastbpe._formats.sentencepiece import conversion
from fastbpe._formats.sentencepiece.conversion import Choices
from fastbpe._formats.sentencepiece.entries import CONTROL, NORMAL, UNKNOWN, Entries
from fastbpe._formats.tokenizer_json.parts import to_spec
from fastbpe._spec import AddedToken, Spec
from fastbpe._spec.steps import SPACE_MARK
from fastbpe._spec.template import Slot, Template


def _new_names(entries: Entries, settings: Settings) -> dict[int, str]:
    """A token that the settings list at a piece's id renames that piece, unless another piece has the name."""
    texts = entries.texts
    listed = {token: text_of(entry) for token, entry in settings.listed_tokens().items() if 0 <= token < len(texts)}
    names = {token: name for token, name in listed.items() if name not in (texts[token], "")}
    if not names:
        return names
    kept = {text for token, text in enumerate(texts) if token not in listed}
    names = {token: name for token, name in names.items() if name not in kept}
    if len({names.get(token, text) for token, text in enumerate(texts)}) < len(texts):
        unsupported("giving two pieces the same name in added_tokens_decoder")
    for token in names:
        if entries.kinds[token] == UNKNOWN or (entries.kinds[token] == NORMAL and len(texts[token]) == 1):
            unsupported(f"renaming the piece {texts[token]!r} to {names[token]!r:.60} in added_tokens_decoder")
    return names


def _choices(entries: Entries, settings: Settings) -> Choices:
    renamed = _new_names(entries, settings)
    tokenizer_class = settings.tokenizer_class()
    adds_space = settings.option("add_prefix_space", bool)
    is_known = tokenizer_class.is_generic or tokenizer_class.steps == "pieces"
    if adds_space is None or (is_known and tokenizer_class.prefix_space == "ignored"):
        adds_space = entries.adds_space
    elif adds_space != entries.adds_space and not is_known:
        raise ValueError(
            "the settings beside it change the prefix space (add_prefix_space), and only the model's own class knows "
            "how. Load it with transformers, and call save_pretrained to write a tokenizer.json."
        )
    return Choices(adds_space, adds_space and settings.option("legacy", bool) is False, renamed)


def _default_tokens(entries: Entries, settings: Settings) -> dict[str, str]:
    controls = set(entries.texts_of(CONTROL))
    tokenizer_class = settings.tokenizer_class()
    own = {"bos_token": entries.bos, "eos_token": entries.eos}
    defaults = {role: text for role, text in own.items() if text in controls}
    if tokenizer_class.name:
        defaults["unk_token"] = entries.texts[entries.kinds.index(UNKNOWN)]
    return defaults | {role: text for role, text in tokenizer_class.tokens.items() if text in controls}


def _added_tokens(spec: Spec, entries: Entries, settings: Settings, choices: Choices) -> tuple[AddedToken, ...]:
    ids = {choices.renamed.get(token, text): token for token, text in enumerate(entries.texts)}
    has_class = bool(settings.tokenizer_class().name)
    # In transformers the control pieces are the extra tokens, unless tokenizer_config.json has its own list.
    keeps_controls = not (has_class and settings.has_extra_tokens())
    own = [token for token in spec.added_tokens if keeps_controls or not token.special]
    defaults = _default_tokens(entries, settings)
    tokens = settings.add_tokens(own, ids.get, len(ids), defaults=defaults, older_extras=not has_class)
    if has_class and any(token.special for token in own):
        # transformers adds a renamed control piece again, under a new id.
        present = {token.text for token in tokens}
        missing = [text for text in entries.texts_of(CONTROL) if text not in present]
        tokens = added_tokens.add(tokens, added_tokens.special(missing), ids.get, len(ids))
    return tokens


def _with_added_tokens(spec: Spec, entries: Entries, settings: Settings, choices: Choices) -> Spec:
    symbols = {token.text for token in spec.added_tokens if not token.special}
    listed = set(map(text_of, settings.listed_tokens().values()))
    prefixes = choices.adds_space

    def adapted(token: AddedToken) -> AddedToken:
        if token.text in symbols and (not prefixes or SPACE_MARK in token.text or token.text not in listed):
            return token._replace(normalized=True)  # as sentencepiece matches its user-defined symbols
        if prefixes and token.normalized and token.text not in listed and settings.tokenizer_class().is_generic:
            unsupported(f"the normalized special token {token.text!r:.60} in a model that adds a prefix space")
        # The text after an added token then gets a prefix space of its own.
        return token._replace(normalized=False) if prefixes else token

    return spec.with_added_tokens(map(adapted, _added_tokens(spec, entries, settings, choices)))


def _as_its_class_does(entries: Entries, options: LoadOptions) -> Spec:
    settings = options.settings
    tokenizer_class = settings.tokenizer_class()
    parts = class_pieces.as_parts(entries, tokenizer_class, settings)
    parts = json_rules.with_added_tokens(parts, settings, settings.default_tokens(tokenizer_class))
    return class_rules.with_roles_and_class(to_spec(options.name, parts), settings, parts.model.vocab)


def _require_plain_class(name: str, settings: Settings) -> None:
    """Only some classes keep sentencepiece's own ids."""
    tokenizer_class = settings.tokenizer_class()
    if tokenizer_class.steps == "pieces" or tokenizer_class.is_generic or tokenizer_class.is_overruled:
        return
    if tokenizer_class.tokens or not name.startswith("tokenizer.model"):
        named = f"the class {tokenizer_class.name:.60}" if tokenizer_class.name else "no class named in the settings"
        raise ValueError(
            f"a SentencePiece model with {named} is not supported, because a class may change the model's ids. Load "
            "it with transformers and call save_pretrained. For sentencepiece's own ids, pass the file to from_file."
        )


def _with_its_own_ids(entries: Entries, options: LoadOptions) -> Spec:
    _require_plain_class(options.name, options.settings)
    conversion.check(entries)
    choices = _choices(entries, options.settings)
    spec = conversion.without_model(options.name, entries, choices)
    spec = _with_added_tokens(spec, entries, options.settings, choices)
    return conversion.with_model(spec, entries, choices.renamed)


def apply_settings(entries: Entries, options: LoadOptions) -> Spec:
    settings = options.settings
    if not options.whole_folder:
        spec = conversion.to_spec(options.name, entries)
    elif settings.tokenizer_class().steps in class_pieces.BUILDERS:
        return _as_its_class_does(entries, options)
    else:
        spec = _with_its_own_ids(entries, options)
    if entries.is_plain_bpe and spec.bos_token_id is not None and not settings[TOKENIZER]:
        # This is the kind of Llama 2, Mistral and Gemma, all of which start a text with BOS.
        spec = spec._replace(template=Template.around_each_text(Slot(spec.bos_token_id, text=entries.bos), None))
    # A padding token may be the unknown piece, which is no added token.
    vocab = {entries.texts[token]: token for token in entries.of_kind(UNKNOWN)}
    return class_rules.with_roles_and_class(spec, settings, vocab)
