# Decoding ids as they are generated.

cdef inline bint is_ascii_row(const Row* row) noexcept nogil:
    cdef const Key* filling = &key_filling[row.length]
    return ((load64(row.text) ^ filling.low) | (load64(row.text + 8) ^ filling.high) << 8) & 0x8080808080808080ULL == 0


cdef inline str ascii_text(const Row* row):
    cdef str text = PyUnicode_New(row.length, 127)
    memcpy(PyUnicode_DATA(text), row.text, row.length)
    return text


cdef inline bint is_one_id(id_or_ids) except -1:
    return hasattr(id_or_ids, "__index__") and getattr(id_or_ids, "ndim", 0) == 0


@cython.final
cdef class StreamDecoder:
    """Turns ids into text a step at a time. Made by `Encoding.stream_decoder`."""

    cdef Engine engine
    cdef Decoder decoder  # with no output of its own
    cdef uint8_t held[4]  # the start of a character, or a space that is dropped if it ends the text
    cdef size_t held_size
    cdef StopStrings stop_strings  # or None
    cdef frozenset stop_ids  # None unless there are stops of either kind
    cdef readonly object stopped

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

    cdef inline str text_of(self, id_or_ids):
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
        try:
            require(&decoder.out, 4)
            memcpy(decoder.out.data, self.held, 4)
            decoder.size = self.held_size
            decode_ids(&decoder, (id_or_ids,) if is_one_id(id_or_ids) else id_or_ids)
            self.decoder.space_due = decoder.space_due
            return self.emit(decoder.out.data, decoder.size)
        finally:
            release(&decoder.out)

    cdef str before_stop_string(self, str text):
        if self.stop_strings is None:
            return text
        text = self.stop_strings.take(text)
        self.stopped = self.stop_strings.found
        return text

    cdef str ending(self, str text):
        """Returns the last text of the stream, with all that is held back."""
        cdef const DecodeRules* rules = self.decoder.rules
        text += to_text(rules, self.held, final_size(rules, self.held, self.held_size), "replace")
        self.held_size = 0
        text = self.before_stop_string(text)
        return text if self.stop_strings is None else text + self.stop_strings.release()

    cdef str before_any_stop(self, id_or_ids):
        if self.stopped is not None:
            return ""
        if type(id_or_ids) is int and id_or_ids not in self.stop_ids:
            return self.before_stop_string(self.text_of(id_or_ids))
        cdef list ids = [id_or_ids] if is_one_id(id_or_ids) else listed_ids(id_or_ids)
        for place, item in enumerate(ids):
            if is_one_id(item) and PyNumber_Index(item) in self.stop_ids:
                text = self.ending(self.text_of(ids[:place]))
                self.stopped = PyNumber_Index(item) if self.stopped is None else self.stopped
                return text
        return self.before_stop_string(self.text_of(ids))

    @cython.critical_section
    def _stop_at(self, tuple strings not None, frozenset ids not None):
        cdef StopStrings prepared = StopStrings()
        prepared.prepare(strings)
        self.stop_strings = prepared if strings else None
        self.stop_ids = ids if strings or ids else None

    @cython.critical_section
    def step(self, id_or_ids):
        """Takes one id or a sequence of ids, and returns the text that they complete, which may be empty.

        An unknown id raises KeyError, and leaves the decoder as it was before the call.

        Example:
            >>> stream = enc.stream_decoder()
            >>> [stream.step(token) for token in enc.encode("a語")]
            ['a', '', '語']
        """
        return self.text_of(id_or_ids) if self.stop_ids is None else self.before_any_stop(id_or_ids)

    @cython.critical_section
    def flush(self):
        """Ends the stream. Returns the text that was held back, with U+FFFD for a character that is unfinished.

        Example:
            >>> enc.stream_decoder(enc.encode("語")[:1]).flush() == chr(0xFFFD)
            True
        """
        return self.ending("") if self.stopped is None else ""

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
        twin.stop_strings = None if self.stop_strings is None else self.stop_strings.copy()
        twin.stop_ids = self.stop_ids
        twin.stopped = self.stopped
        return twin

    def __copy__(self):
        return self.copy()

    def __deepcopy__(self, memo):
        return self.copy()
