# A step that rewrites each character alone, by a table: lower case, accents, control characters and the like.

cdef enum:
    # An entry of the table is one of these, or FIRST_REPLACEMENT plus an index into the replacements.
    KEPT = 0
    SPACED = 1  # the character gets a space on each side
    FIRST_REPLACEMENT = 2
    NEEDS_CONTEXT = 0x8000  # a flag, for precompiled.pxi
    MAX_REPLACEMENT = 255


cdef struct CharacterMap:
    uint16_t* entries  # by code point
    uint8_t* doubtful  # by two bytes: whether a character that starts with them may have an entry
    const uint32_t* starts  # of each replacement in the pool, and then the end of the last
    const uint8_t* pool
    # If the map does no more than this to printable ASCII, tabs and newlines, they go 16 at a time.
    bint has_plain_ascii
    bint lowers_ascii
    bint blanks_ascii  # a tab or a newline becomes a space


cdef inline size_t map_plain_ascii(
    const CharacterMap* map, const uint8_t* text, size_t at, size_t length, uint8_t* out
) noexcept nogil:
    """Writes from `out` on, and returns where it stopped. ASCII follows all that it takes."""
    cdef size_t taken
    cdef bint lowers = map.lowers_ascii, blanks = map.blanks_ascii
    while at + 17 <= length:
        taken = map_ascii(out, text + at, lowers, blanks)
        if unlikely(taken != 16):
            return at + taken
        at, out = at + 16, out + 16
    return at


cdef inline size_t write_mapped(
    const CharacterMap* map, uint32_t entry, const uint8_t* character, size_t size, uint8_t* out
) noexcept nogil:
    """Returns the size of what it wrote."""
    cdef size_t i
    if entry >= FIRST_REPLACEMENT:
        character = map.pool + map.starts[entry - FIRST_REPLACEMENT]
        size = map.starts[entry - FIRST_REPLACEMENT + 1] - map.starts[entry - FIRST_REPLACEMENT]
    out[0] = c" "
    for i in range(size):
        out[(entry == SPACED) + i] = character[i]
    out[size + 1] = c" "
    return size + 2 * (entry == SPACED)


cdef inline size_t next_mapped(const CharacterMap* map, TracedText source, size_t at, size_t stop) noexcept nogil:
    """The first character from `at` on that has an entry, or else the first at or after `stop`."""
    cdef const uint8_t* text = source.text
    cdef const uint8_t* doubtful = map.doubtful
    for at in range(at, stop):
        if unlikely(doubtful[load16(text + at)]) and map.entries[decode_character(text + at)]:
            return at
    while stop < source.length and is_continuation(text[stop]):
        stop += 1
    return stop


cdef inline bint copy_unmapped(
    const CharacterMap* map, TracedText source, size_t* at, TextBuffer* out, InterruptCheck* interrupt
) noexcept nogil:
    """Takes the text up to a character that has an entry, or to the end. It may map plain ASCII on its way."""
    cdef size_t start, stop, limit
    while at[0] < source.length:
        start, limit = at[0], min(at[0] + 4 * CHECK_STEPS, source.length)
        if map.has_plain_ascii and source.text[start] < 0x80:
            if not reserve(&out.text, out.size + limit - start + PADDING):
                return False
            at[0] = map_plain_ascii(map, source.text, start, limit, out.text.data + out.size)
            out.size += at[0] - start
            if not copy_traces(out, part_of(source, start, at[0])):
                return False
            if at[0] > start + CHECK_STEPS and should_stop(interrupt):
                return False
        start, stop = at[0], min(at[0] + (8 if at[0] > start + 32 else 96), source.length)
        at[0] = next_mapped(map, source, start, stop)
        if not append(out, part_of(source, start, at[0])):
            return False
        if at[0] < stop:
            break
        if (start ^ at[0]) >> 20 and should_stop(interrupt):
            return False
    return True


cdef int map_characters(
    const void* data, TracedText source, TextBuffer* out, const StepContext* context
) noexcept nogil:
    cdef const CharacterMap* map = <const CharacterMap*>data
    cdef uint8_t mapped[MAX_REPLACEMENT + 8]
    cdef size_t at = 0, size, written, step = 0
    if map.has_plain_ascii and not map.lowers_ascii and not map.blanks_ascii and is_plain_ascii(source):
        return UNCHANGED
    while copy_unmapped(map, source, &at, out, context.interrupt) and not should_stop_at(context.interrupt, step):
        if at == source.length:
            return CHANGED
        size, step = character_size(source.text[at]), step + 1
        written = write_mapped(map, map.entries[decode_character(source.text + at)], source.text + at, size, mapped)
        if not append_instead(out, part_of(source, at, at + size), mapped, written):
            break
        at += size
    return STEP_FAILED


cdef inline bint is_plain_ascii(TracedText source) noexcept nogil:
    cdef uint8_t byte, other = 0
    cdef size_t i
    for i in range(source.length):
        byte = source.text[i]
        other |= (<uint8_t>(byte - 0x20) > 0x5E) & (<uint8_t>(byte - 9) > 1)
    return not other


cdef bint neither_is_mapped(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    cdef const uint16_t* entries = (<const CharacterMap*>data).entries
    return not (entries[left] or entries[right] or is_surrogate(left) or is_surrogate(right))


cdef bint maps_to_space(const void* data, uint32_t point) noexcept nogil:
    cdef const CharacterMap* map = <const CharacterMap*>data
    cdef uint32_t entry = KEPT if is_surrogate(point) else map.entries[point] & ~NEEDS_CONTEXT
    if entry < FIRST_REPLACEMENT:
        return entry == SPACED
    cdef const uint32_t* bounds = map.starts + entry - FIRST_REPLACEMENT
    return bounds[0] < bounds[1] and map.pool[bounds[0]] == c" "


cdef class CharacterMapStep(NormalizerStep):
    """`removed` and `spaced` are the edges of sets, as in `CharSet`. `replaced` overrides them."""

    cdef CharacterMap map
    cdef Block starts, pool, doubtful

    def __cinit__(self, dict replaced not None, removed, spaced, *more):
        cdef CharacterMap* map = &self.map
        cdef dict numbers = {text: number for number, text in enumerate(dict.fromkeys(["", *replaced.values()]))}
        cdef list texts = [text.encode() for text in numbers], starts = [0]
        if len(texts) + FIRST_REPLACEMENT > NEEDS_CONTEXT or max([len(text) for text in texts]) > MAX_REPLACEMENT:
            raise ValueError("The normalizer has too many replacements, or one of over 255 bytes.")
        for text in texts:
            starts.append(starts[len(starts) - 1] + len(text))
        self.starts, self.pool = uint32_block(starts), padded_copy(b"".join(texts))
        map.entries = <uint16_t*>map_memory(2 * FIRST_CONTINUATION)
        map.starts, map.pool = <uint32_t*>self.starts.buffer.data, self.pool.buffer.data
        if map.entries == NULL:
            raise MemoryError("Could not allocate memory for the normalizer.")
        self.doubtful = zeroed_block(1 << 16)
        map.doubtful = self.doubtful.buffer.data
        self.fill(spaced, SPACED, 0)
        self.fill(removed, FIRST_REPLACEMENT, 0)
        for character, text in replaced.items():
            self.set_entry(ord(character), FIRST_REPLACEMENT + numbers[text])
        map.lowers_ascii, map.blanks_ascii = "A" in replaced, "\n" in replaced
        map.has_plain_ascii = True
        for point in (9, 10, *range(0x20, 0x7F)):
            character = chr(point)
            plain = " " if map.blanks_ascii and point < 0x20 else character.lower() if map.lowers_ascii else character
            map.has_plain_ascii &= replaced.get(character, None if map.entries[<size_t>point] else character) == plain
        self.functions = StepFunctions(map, map_characters, neither_is_mapped, 0, NULL, maps_to_space)

    def __dealloc__(self):
        unmap_memory(self.map.entries, 2 * FIRST_CONTINUATION)

    cdef int fill(self, edges, uint16_t value, uint16_t kept_bits) except -1:
        cdef size_t point
        for start, end in zip(edges[::2], edges[1::2]):
            for point in range(<size_t>start, min(<size_t>end, <size_t>FIRST_CONTINUATION)):
                self.set_entry(point, self.map.entries[point] & kept_bits | value)
        return 0

    cdef void set_entry(self, uint32_t point, uint16_t entry) noexcept:
        cdef uint8_t text[4]
        cdef size_t second
        self.map.entries[point] = entry
        if write_character(text, point) - text > 1:
            self.map.doubtful[load16(text)] = True
            return
        for second in range(256):
            self.map.doubtful[second << 8 | point] = True
