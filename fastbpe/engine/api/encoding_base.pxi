# The methods of Encoding that are short enough for a Python frame to matter.

cdef inline Engine engine_of(encoding):
    """Cython does not check `self` in methods that have a signature, and a proxy may stand for it."""
    if isinstance(encoding, EncodingBase) and (<EncodingBase>encoding).engine is not None:
        return (<EncodingBase>encoding).engine
    engine = getattr(encoding, "_bpe_engine", None)
    if not isinstance(engine, Engine):
        raise TypeError(f"Expected an Encoding whose __init__ has run, not this {type(encoding).__name__}.")
    return engine


@cython.binding(True)  # for inspect.signature
cdef class EncodingBase:
    cdef Engine engine  # `_bpe_engine`, where it is quicker to reach

    @cython.binding(False)
    def _set_engine(self, Engine engine not None):
        self._bpe_engine = self.engine = engine

    def encode(self, text, *, allowed_special=NO_SPECIALS, disallowed_special=ALL):
        """Returns the ids of a str, as a list.

        Text that spells a special token becomes that token if `allowed_special` names it, raises
        ValueError if `disallowed_special` does, and is otherwise plain text. Either may be "all".
        """
        cdef Engine engine = engine_of(self)
        return encode_to_list(engine, engine.specials.policy(allowed_special, disallowed_special), text)

    def encode_ordinary(self, text):
        """Returns the ids of a str, as a list. Special tokens are plain text."""
        cdef Engine engine = engine_of(self)
        return encode_to_list(engine, engine.specials.plain, text)

    def _encode_to_block(self, string, allowed_special, disallowed_special):
        cdef Engine engine = engine_of(self)
        return encode_to_block(engine, engine.specials.policy(allowed_special, disallowed_special), string)

    def count(self, text, *, limit=None, allowed_special=NO_SPECIALS):
        """Returns the number of ids in a text. Special tokens are plain text unless allowed.

        With a `limit`, it stops early: a text of more ids gives `limit` + 1.
        """
        return count_tokens(engine_of(self), text, allowed_special, limit)

    def decode_bytes(self, tokens):
        """Returns the bytes of a sequence of ids. An unknown id raises KeyError."""
        cdef Engine engine = engine_of(self)
        cdef Decoder decoder = engine.decoder(False)
        try:
            decode_ids(&decoder, tokens)
            return to_bytes(decoder.out.data, decoder.size)
        finally:
            release(&decoder.out)

    def decode(self, tokens, errors="replace", *, skip_special=False):
        """Returns the text of a sequence of ids. An unknown id raises KeyError.

        Ids can spell invalid UTF-8; `errors` says what to do then, as in `bytes.decode`.
        """
        cdef Engine engine = engine_of(self)
        cdef Decoder decoder = engine.decoder(skip_special)
        if not isinstance(errors, str):
            raise TypeError(f"errors must be str, not {type(errors).__name__}.")
        try:
            decode_ids(&decoder, tokens)
            return to_text(decoder.rules, decoder.out.data, decoder.size, PyUnicode_AsUTF8(errors))
        finally:
            release(&decoder.out)
