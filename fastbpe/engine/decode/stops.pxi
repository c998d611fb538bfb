# Finding stop strings in text that arrives in steps. Each string has the table of Knuth, Morris and Pratt, so the only
# state is how much of each one the text ends with, and no character is read twice.

cdef enum:
    MAX_STOPS = 1024
    MAX_STOP_CHARACTERS = 1 << 16  # in all


cdef inline uint32_t after_character(
    const uint32_t* characters, const uint32_t* borders, uint32_t matched, uint32_t character
) noexcept nogil:
    """`borders[i]` is the length of the longest start of the string that its first i + 1 characters end with."""
    while matched and characters[matched] != character:
        matched = borders[matched - 1]
    return matched + (characters[matched] == character)


@cython.final
@cython.internal
cdef class StopStrings:
    cdef tuple strings
    cdef Block characters, borders  # of all the strings, end to end
    cdef Block matched
    cdef str held  # the end of the text, which may become a stop string
    cdef str found

    cdef int prepare(self, tuple strings) except -1:
        if not all([isinstance(one, str) for one in strings]):
            raise TypeError("stop must be a str or a list of them. For token ids, use stop_ids.")
        if not all(strings):
            raise ValueError("A stop string is empty, which would end every stream at once. Leave it out.")
        self.strings = tuple([str.__str__(one) for one in strings])
        cdef size_t i, size = sum(map(len, self.strings))
        if len(strings) > MAX_STOPS or size > MAX_STOP_CHARACTERS:
            raise ValueError(
                f"The limit is {MAX_STOPS:,} stop strings, with {MAX_STOP_CHARACTERS:,} characters in all. Give fewer."
            )
        self.characters = new_block(4 * size)
        self.borders = zeroed_block(4 * size)
        self.matched = zeroed_block(4 * len(strings))
        self.held = ""
        cdef uint32_t* characters = <uint32_t*>self.characters.buffer.data
        cdef uint32_t* borders = <uint32_t*>self.borders.buffer.data
        cdef str string
        for string in self.strings:
            for i in range(<size_t>len(string)):
                characters[i] = <Py_UCS4>string[i]
                if i:
                    borders[i] = after_character(characters, borders, borders[i - 1], characters[i])
            characters += len(string)
            borders += len(string)
        return 0

    cdef StopStrings copy(self):
        cdef StopStrings twin = StopStrings()
        twin.strings = self.strings
        twin.characters = self.characters
        twin.borders = self.borders
        twin.matched = new_block(self.matched.size)
        memcpy(twin.matched.buffer.data, self.matched.buffer.data, self.matched.size)
        twin.held = self.held
        return twin

    cdef str release(self):
        cdef str held = self.held
        self.held = ""
        memset(self.matched.buffer.data, 0, self.matched.size)
        return held

    cdef str take(self, str text):
        """Returns the text that is now certain to come before any stop string. If one is complete, it is `found`."""
        cdef const uint32_t* characters = <uint32_t*>self.characters.buffer.data
        cdef const uint32_t* borders = <uint32_t*>self.borders.buffer.data
        cdef uint32_t* matched = <uint32_t*>self.matched.buffer.data
        cdef Py_ssize_t i, length, start, cut = len(text), longest = 0
        cdef str string
        for string in self.strings:
            length = len(string)
            for i in range(len(text)):
                matched[0] = after_character(characters, borders, matched[0], <Py_UCS4>text[i])
                if matched[0] == length:
                    start = i + 1 - length
                    if start < cut or (start == cut and length < len(self.found)):
                        cut = start
                        self.found = string
                    matched[0] = 0
                    break
            longest = max(longest, <Py_ssize_t>matched[0])
            characters += length
            borders += length
            matched += 1
        cdef Py_ssize_t end = len(self.held) + (len(text) - longest if self.found is None else cut)
        text = self.held + text
        self.held = text[end:] if self.found is None else ""
        return text[:end]
