"""Applying a folder's settings, and the caller's arguments, to a rank file or a tekken.json."""

from __future__ import annotations

from fastbpe._compile import table_cache
from fastbpe._formats.common import added_tokens, limits
from fastbpe._formats.common.fields import unsupported
from fastbpe._formats.folder import class_rules
from fastbpe._formats.folder.options import LoadOptions
from fastbpe._formats.folder.settings import MODEL, TOKENIZER, Settings, text_of
from fastbpe._spec import AddedToken, Spec, patterns, reserved_tokens
from fastbpe._spec.template import Slot, Template

_MAX_RESERVED_TOKENS = 100_000


def _with_added_tokens(spec: Spec, settings: Settings) -> Spec:
    """A listed token keeps the id that is stated for it, and the ids in between are reserved, as Kimi's are."""
    vocabulary = table_cache.vocabulary_for(spec.model.tokens)
    size = vocabulary.max_id + 1
    listed = {token: entry for token, entry in settings.listed_tokens().items() if token >= size}
    stated = {token: text_of(entry) for token, entry in listed.items()}
    texts = set(stated.values())
    own = [token for token in spec.added_tokens if stated.get(token.id, token.text) == token.text]
    own = [token for token in own if token.id in stated or token.text not in texts]
    taken = {token.id for token in own}
    end = max(stated, default=0) + 1
    if end - size > len(stated) + _MAX_RESERVED_TOKENS:
        raise limits.OverLimit(f"its settings leave over {_MAX_RESERVED_TOKENS:,} ids unused, which is the limit.")
    if len(texts) < len(stated):
        unsupported("a token that added_tokens_decoder lists under two ids")
    id_of = added_tokens.finder_in(vocabulary)
    for token, text in stated.items():
        rank = id_of(text)
        if rank is not None:
            unsupported(f"the added token {text!r:.60}, which has the id {token} in the settings and the rank {rank},")
    free = (token for token in range(size, end) if token not in taken)
    own += [AddedToken(stated.get(token) or f"<|reserved_token_{token}|>", token, True) for token in free]
    plain = {token for token, entry in listed.items() if entry.get("special") is False}
    own = [token._replace(special=token.special and token.id not in plain) for token in own]
    # Unlike in other formats, these get their ids before the tokens that have a role.
    present = {token.text for token in own}
    extra = [text for text in map(text_of, settings.extra_tokens(older_name=False)) if text not in present]
    tokens = added_tokens.add(own, added_tokens.special(extra), id_of, size)
    return spec.with_added_tokens(settings.add_tokens(tokens, id_of, size))


def _is_kimi(settings: Settings) -> bool:
    """Its folders name the module that has the tokenizer's class. The class's own name is not particular to it."""
    classes = str(settings[TOKENIZER].get("auto_map"))
    return "tokenization_kimi." in classes or "tokenization_moonshot." in classes


def _with_pattern(spec: Spec, options: LoadOptions) -> Spec:
    """Completes the Spec of a file that is not one of the published ones."""
    settings = options.settings
    if options.pattern is None and not _is_kimi(settings):
        spec.model.tokens.packed()  # if the file is damaged, that is the better message
        raise ValueError(
            "it is a rank file, which holds no split pattern, and it is not one of the published files (or is a "
            "truncated copy). Give `pattern`: a regex, or a name such as 'o200k_base'."
        )
    if "vocab_size" in settings[MODEL]:
        size = table_cache.vocabulary_for(spec.model.tokens).max_id + 1
        class_rules.check_size(size + len(settings.listed_tokens()), settings, most_padding=max(size // 16, 1024))
    return spec._replace(pattern=patterns.KIMI)


def apply_to_ranks(spec: Spec, options: LoadOptions) -> Spec:
    if not spec.pattern:
        spec = _with_pattern(spec, options)
    if options.special_tokens is not None:
        spec = spec._replace(added_tokens=reserved_tokens(options.special_tokens), bos_token_id=None, eos_token_id=None)
    elif options.settings.folder is not None:
        spec = _with_added_tokens(spec, options.settings)
    if spec.bos_token_id is not None and not options.settings[TOKENIZER]:  # only Llama's published files have one
        texts = {token.id: token.text for token in spec.added_tokens}
        bos = Slot(spec.bos_token_id, text=texts[spec.bos_token_id])
        spec = spec._replace(template=Template.around_each_text(bos, None))
    spec = spec._replace(pattern=options.pattern or spec.pattern)
    return class_rules.with_roles_and_class(spec, options.settings, {})


def apply_to_tekken(spec: Spec, options: LoadOptions) -> Spec:
    """As in mistral-common, the file's own special tokens stay as they are, whatever the settings call them."""
    settings = options.settings
    if options.whole_folder:
        own = spec.added_tokens
        vocabulary = table_cache.vocabulary_for(spec.model.tokens)
        listed = {token: entry for token, entry in settings.listed_tokens().items() if token >= len(own)}
        tokens = settings.add_tokens(own, added_tokens.finder_in(vocabulary), vocabulary.max_id + 1, listed=listed)
        spec = spec.with_added_tokens(tokens)
    return class_rules.with_roles_and_class(spec, settings, {})
