"""Reading a rank file as a whole tokenizer. The file holds no pattern and no special tokens."""

from __future__ import annotations

import re

from fastbpe._compile import table_cache
from fastbpe._formats import added_tokens, limits
from fastbpe._formats.fields import unsupported
from fastbpe._formats.folder import folder_rules
from fastbpe._formats.folder.settings import MODEL, TOKENIZER, Settings, text_of
from fastbpe._formats.model_file import LoadOptions, ModelFile
from fastbpe._formats.tiktoken import rank_file
from fastbpe._formats.tokenizer_json import post_processors
from fastbpe._spec import AddedToken, DeferredTokens, PackedTokens, Spec, patterns

_RANK_LINE = re.compile(rb"\s*[A-Za-z0-9+/=]+[ \t]+[0-9]+[ \t]*(?:[\r\n]|\Z)")
_MAX_RESERVED_TOKENS = 100_000


def _with_settings(spec: Spec, settings: Settings) -> Spec:
    """A listed token keeps the id that is stated for it, and the ids in between are reserved, as Kimi's are."""
    vocabulary = table_cache.vocabulary_for(spec.tokens)
    size = vocabulary.max_id + 1
    listed = {token: entry for token, entry in settings.listed_tokens().items() if token >= size}
    stated = {token: text_of(entry) for token, entry in listed.items()}
    texts = set(stated.values())
    own = [token for token in added_tokens.tokens_of(spec) if stated.get(token.id, token.text) == token.text]
    own = [token for token in own if token.id in stated or token.text not in texts]
    taken, end = {token.id for token in own}, max(stated, default=0) + 1
    if end - size > len(stated) + _MAX_RESERVED_TOKENS:
        raise limits.OverLimit(f"its settings leave over {_MAX_RESERVED_TOKENS:,} ids unused, which is the limit.")
    if len(texts) < len(stated):
        unsupported("a token that added_tokens_decoder lists under two ids")
    id_of = added_tokens.finder_in(vocabulary)
    for token, text in stated.items():
        if (rank := id_of(text)) is not None:
            unsupported(f"the added token {text!r:.60}, which has the id {token} in the settings and the rank {rank},")
    free = (token for token in range(size, end) if token not in taken)
    own += [AddedToken(stated.get(token) or f"<|reserved_token_{token}|>", token, True) for token in free]
    plain = {token for token, entry in listed.items() if entry.get("special") is False}
    own = [token._replace(special=token.special and token.id not in plain) for token in own]
    # Unlike in other formats, these get their ids before the tokens that have a role.
    present = {token.text for token in own}
    extra = [text for text in map(text_of, settings.extra_tokens(older_name=False)) if text not in present]
    tokens = added_tokens.add_tokens(own, [{"content": text, "special": True} for text in extra], id_of, size)
    return added_tokens.with_tokens(spec, settings.add_tokens(tokens, id_of, size))


def _is_kimi(settings: Settings) -> bool:
    """Its folders name the module that has the tokenizer's class. The class's own name is not particular to it."""
    classes = str(settings[TOKENIZER].get("auto_map"))
    return "tokenization_kimi." in classes or "tokenization_moonshot." in classes


def detect(file: ModelFile) -> bool:
    return _RANK_LINE.match(file.head) is not None


def read(file: ModelFile, options: LoadOptions) -> Spec:
    data = file.data
    limits.check_lines(data)
    ranks = rank_file.RankFile(file.name, data)
    if ranks.digest.hex() not in options.published:
        # A published file is still that file with other line endings.
        lines = filter(None, map(bytes.strip, data.splitlines()))
        ranks = rank_file.RankFile(file.name, b"\n".join([*lines, b""]))
    if known := options.published.get(ranks.digest.hex()):
        spec = known(ranks)
    elif options.pattern is None and not _is_kimi(options.settings):
        rank_file.parse_strictly(data)
        raise ValueError(
            "it is a rank file, which holds no split pattern, and it is not one of the published files (or is a "
            "truncated copy). Pass pattern= to fastbpe.from_file, or --pattern to a command: a regex, or a name such "
            "as 'o200k_base'."
        )
    else:
        tokens = DeferredTokens([data], lambda: PackedTokens.from_ranks(rank_file.parse_strictly(data)))
        spec = Spec(file.name, options.pattern or patterns.KIMI, tokens, {})
        if "vocab_size" in options.settings[MODEL]:
            size = table_cache.vocabulary_for(tokens).max_id + 1
            added = len(options.settings.listed_tokens())
            folder_rules.check_size(size + added, options.settings, most_padding=max(size // 16, 1024))
    if options.special_tokens is not None:
        spec = spec._replace(
            special_tokens=options.special_tokens, added_tokens=(), bos_token_id=None, eos_token_id=None
        )
    elif options.settings.folder is not None:
        spec = _with_settings(spec, options.settings)
    if spec.bos_token_id is not None and not options.settings[TOKENIZER]:  # only Llama's published files have one
        texts = {token: text for text, token in spec.all_special_tokens().items()}
        spec = spec._replace(template=post_processors.starting_with(texts[spec.bos_token_id], spec.bos_token_id))
    spec = spec._replace(pattern=options.pattern or spec.pattern)
    return folder_rules.with_roles_and_class(spec, options.settings, {})
