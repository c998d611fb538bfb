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
    cdef object replaced

    @cython.binding(False)
    def _set_engine(self, Engine engine not None):
        with cython.critical_section(self):
            if not HAS_GIL and self.engine is not None:  # another thread may be about to take a reference to it
                self.replaced = self.replaced, self.engine
            self.engine = engine
        self._bpe_engine = engine

    def encode(self, text, *, allowed_special=NO_SPECIALS, disallowed_special=ALL):
        """Returns the ids of a text, as a list.

        Args:
            allowed_special: The special tokens to recognize in the text, or "all".
            disallowed_special: The special tokens that are an error in the text, or "all" for all that are not allowed.

        A special token that is in neither set is encoded as plain text.

        Raises:
            ValueError: The text contains a disallowed special token.

        Example:
            >>> enc.encode("hello<|endoftext|>", allowed_special="all")
            [31373, 50256]
        """
        cdef Engine engine = engine_of(self)
        return encode_to_list(engine, engine.specials.policy(allowed_special, disallowed_special), text)

    def encode_ordinary(self, text):
        """Returns the ids of a text, as a list. Special tokens are encoded as plain text.

        Example:
            >>> enc.encode_ordinary("hello world")
            [31373, 995]
        """
        cdef Engine engine = engine_of(self)
        return encode_to_list(engine, engine.specials.plain, text)

    def _encode_to_block(self, string, allowed_special, disallowed_special):
        cdef Engine engine = engine_of(self)
        return encode_to_block(engine, engine.specials.policy(allowed_special, disallowed_special), string)

    def count(self, text, *, limit=None, allowed_special=NO_SPECIALS):
        """Returns the number of ids in a text. Special tokens count as plain text unless they are allowed.

        Args:
            limit: If the text has more ids than this, counting stops early and the result is `limit + 1`.

        Example:
            >>> enc.count("one two three four"), enc.count("one two three four", limit=2)
            (4, 3)
        """
        return count_tokens(engine_of(self), text, allowed_special, limit)

    def decode_bytes(self, tokens, *, bint skip_unknown=False):
        """Returns the bytes of a sequence of ids. An unknown id raises KeyError, unless `skip_unknown` is set.

        Example:
            >>> enc.decode_bytes([31373, 995])
            b'hello world'
        """
        cdef Engine engine = engine_of(self)
        cdef Decoder decoder = engine.decoder(False)
        decoder.skip_unknown = skip_unknown
        try:
            decode_ids(&decoder, tokens)
            return to_bytes(decoder.out.data, final_size(decoder.rules, decoder.out.data, decoder.size))
        finally:
            release(&decoder.out)

    def decode(self, tokens, errors="replace", *, skip_special=False, bint skip_unknown=False):
        """Returns the text of a sequence of ids. An unknown id raises KeyError.

        Args:
            errors: What to do if the ids decode to invalid UTF-8, as in `bytes.decode`.
            skip_special: Whether to leave out special tokens.
            skip_unknown: Whether to leave out unknown ids, such as a label's -100, instead of raising KeyError.

        Example:
            >>> enc.decode([31373, 995, 50256], skip_special=True)
            'hello world'
        """
        cdef Engine engine = engine_of(self)
        cdef Decoder decoder = engine.decoder(skip_special)
        decoder.skip_unknown = skip_unknown
        if not isinstance(errors, str):
            raise TypeError(f"errors must be str, not {type(errors).__name__}.")
        try:
            decode_ids(&decoder, tokens)
            decoder.size = final_size(decoder.rules, decoder.out.data, decoder.size)
            return to_text(decoder.rules, decoder.out.data, decoder.size, PyUnicode_AsUTF8(errors))
        finally:
            release(&decoder.out)
