# Decoding ids as they are generated.

cdef inline bint is_ascii_row(const Row* row) noexcept nogil:
    cdef const Key* filling = &key_filling[row.length]
    return ((load64(row.text) ^ filling.low) | (load64(row.text + 8) ^ filling.high) << 8) & 0x8080808080808080ULL == 0


cdef inline str ascii_text(const Row* row):
    cdef str text = PyUnicode_New(row.length, 127)
    memcpy(PyUnicode_DATA(text), row.text, row.length)
    return text


@cython.final
cdef class StreamDecoder:
    """Turns ids into text a step at a time. Made by `Encoding.stream_decoder`."""

    cdef Engine engine
    cdef Decoder decoder  # with no output of its own
    cdef uint8_t held[4]  # the start of a character, or a space that is dropped if it ends the text
    cdef size_t held_size

    def __cinit__(self, Engine engine not None, bint skip_special, bint skip_unknown):
        self.engine = engine
        self.decoder = engine.decoder(skip_special)
        self.decoder.skip_unknown = skip_unknown

    cdef inline str emit(self, const uint8_t* text, size_t size):
        cdef size_t held = unfinished_size(text, size) or size - final_size(self.decoder.rules, text, size), i
        cdef str finished = to_text(self.decoder.rules, text, size - held, "replace")
        for i in range(held):
            self.held[i] = text[size - held + i]
        self.held_size = held
        return finished

    @cython.critical_section
    def step(self, id_or_ids):
        """Takes one id or a sequence of ids, and returns the text that they complete, which may be empty.

        An unknown id raises KeyError, and leaves the decoder as it was before the call.

        Example:
            >>> stream = enc.stream_decoder()
            >>> [stream.step(token) for token in enc.encode("a語")]
            ['a', '', '語']
        """
        cdef const Tables* tables = self.decoder.tables
        cdef size_t token = fb_small_int(<PyObject*>id_or_ids)
        cdef uint8_t text[4 + SHORT_ROW + 1]
        if token < direct_rows(&self.decoder) and tables.rows[token].length <= SHORT_ROW:
            if not self.held_size and is_ascii_row(&tables.rows[token]) and not self.decoder.rules.drops_last_space:
                return ascii_text(&tables.rows[token])
            memcpy(text, self.held, 4)
            copy16(text + self.held_size, &tables.rows[token])
            return self.emit(text, self.held_size + tables.rows[token].length)

        cdef Decoder decoder = self.decoder
        is_one = hasattr(id_or_ids, "__index__") and getattr(id_or_ids, "ndim", 0) == 0
        try:
            require(&decoder.out, 4)
            memcpy(decoder.out.data, self.held, 4)
            decoder.size = self.held_size
            decode_ids(&decoder, (id_or_ids,) if is_one else id_or_ids)
            self.decoder.space_due = decoder.space_due
            return self.emit(decoder.out.data, decoder.size)
        finally:
            release(&decoder.out)

    @cython.critical_section
    def flush(self):
        """Ends the stream. Returns U+FFFD if a character was left unfinished, and otherwise an empty string.

        Example:
            >>> enc.stream_decoder(enc.encode("語")[:1]).flush() == chr(0xFFFD)
            True
        """
        cdef const DecodeRules* rules = self.decoder.rules
        cdef str text = to_text(rules, self.held, final_size(rules, self.held, self.held_size), "replace")
        self.held_size = 0
        return text

    @cython.critical_section
    def copy(self):
        """Returns an independent copy of this decoder, for example for beam search.

        Example:
            >>> enc.stream_decoder([31373]).copy().step(995)
            ' world'
        """
        cdef StreamDecoder twin = StreamDecoder(self.engine, False, False)
        twin.decoder = self.decoder
        twin.held = self.held
        twin.held_size = self.held_size
        return twin

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        return self.copy()
