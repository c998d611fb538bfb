# The splitter for words whose edges show in the two characters around them, as BERT's and T5's do.
#
# It leaves white space before each word, for a model that skips it. No loop depends on what it has found so far, so the
# compiler makes vector code of them.

cdef enum:
    # A character's class
    BLANK = 1  # white space that the model skips
    OPENS = 2  # a word starts with it
    CLOSES = 4  # a word ends with it
    INSIDE = 8  # added for each of its bytes but the first


cdef struct WordEdges:
    uint8_t* classes  # by code point
    uint8_t doubtful[256]  # by a character's first byte: whether it may have a class
    uint8_t space, other_blanks, punctuation  # the classes of ASCII
    bint divides


cdef inline void classify_edges(const WordEdges* edges, const uint8_t* text, size_t size, uint8_t* out) noexcept nogil:
    """Writes up to three bytes more."""
    cdef uint8_t space = edges.space, other_blanks = edges.other_blanks, punctuation = edges.punctuation
    cdef uint8_t byte, is_word, found, seen = 0
    cdef uint64_t leads
    cdef size_t i, at
    for i in range(size):
        byte = text[i]
        is_word = (<uint8_t>((byte | 0x20) - c"a") < 26) | (<uint8_t>(byte - c"0") < 10)
        found = punctuation if (<uint8_t>(byte - 0x21) < 0x5E) & (is_word == 0) else 0
        found |= other_blanks if <uint8_t>(byte - 9) < 5 else 0
        found |= space if byte == c" " else 0
        out[i] = found | (<uint8_t>INSIDE if is_continuation(byte) else 0)
        seen |= byte
    for i in range(0, size if seen >= 0x80 else 0, 8):
        leads = load64(text + i)
        leads &= leads << 1 & 0x8080_8080_8080_8080ULL
        while leads:
            at = i + trailing_zeros(leads) // 8
            leads &= leads - 1
            if edges.doubtful[text[at]] and at < size:
                found = edges.classes[decode_character(text + at)]
                if found:
                    memset(out + at, found | INSIDE, character_size(text[at]))
                    out[at] = found


cdef inline void mark_edges(const uint8_t* classes, size_t size, uint8_t* marks) noexcept nogil:
    """Marks each byte after the first where a piece starts. Of a run of white space, the last goes with the word."""
    cdef uint8_t before, here, in_blanks, in_text
    cdef size_t i
    for i in range(size):
        before = classes[i]
        here = classes[i + 1]
        in_blanks = here & ~(before & classes[i + 2]) & BLANK
        in_text = 0 if before & BLANK else (here & OPENS) | (before & CLOSES)
        marks[i] = 0 if here & INSIDE else in_blanks | in_text


cdef size_t split_at_edges(const void* data, SplitCursor* cursor, uint32_t* ends) noexcept nogil:
    cdef uint8_t classes[SPLIT_BYTES + 8]
    cdef uint8_t marks[SPLIT_BYTES + 16]
    cdef size_t i, size, known, count = 0, start = cursor.at
    cdef uint32_t bits
    while True:
        size = min(<size_t>SPLIT_BYTES, cursor.end - start)
        known = min(size + 2, cursor.end - start)
        classify_edges(<const WordEdges*>data, cursor.text + start, known, classes)
        memset(classes + known, BLANK, 2)
        mark_edges(classes, size, marks)
        memset(marks + size, 0, 16)
        marks[size - 1] |= start + size == cursor.end
        for i in range(0, size, 16):
            bits = nonzero_bits(marks + i)
            count += write_positions(ends + count, bits & 0xFF, start + i + 1)
            count += write_positions(ends + count, bits >> 8, start + i + 9)
        if count:
            cursor.at = ends[count - 1]
            return count
        start = previous_character(cursor.text, start + size + 1)


cdef bint edges_always_split(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    cdef const WordEdges* edges = <const WordEdges*>data
    if not edges.divides or is_surrogate(left) or is_surrogate(right) or edges.classes[left] & BLANK:
        return False
    return edges.classes[left] & CLOSES or edges.classes[right] & (BLANK | OPENS)


@cython.final
cdef class EdgeSplitter(Splitter):
    """Gives that kind of `pieces`. For BERT, it takes the edges of the set of punctuation."""

    cdef WordEdges edges

    def __cinit__(self, int pieces, punctuation=()):
        cdef WordEdges* edges = &self.edges
        cdef uint32_t point
        edges.classes = <uint8_t*>map_memory(FIRST_CONTINUATION)
        if edges.classes == NULL:
            raise MemoryError("Could not allocate memory for the split pattern.")
        for start, end in zip(punctuation[::2], punctuation[1::2]):
            for point in range(<uint32_t>start, min(<uint32_t>end, <uint32_t>FIRST_CONTINUATION)):
                self.set_class(point, OPENS | CLOSES)
        for point in range(0 if pieces == SCORED_WORDS else 0x3001):
            if classes[point] & SPACE:
                self.set_class(point, BLANK)
        if pieces != SPACED_WORDS:
            self.set_class(<uint32_t>SPACE_MARK if pieces == MARKED_WORDS else 0x20, OPENS)
        edges.space = edges.classes[<uint8_t>c" "]
        edges.other_blanks = edges.classes[<uint8_t>c"\n"]
        edges.punctuation = edges.classes[<uint8_t>c"."]
        edges.divides = pieces != SCORED_WORDS
        self.functions = SplitFunctions(edges, split_at_edges, edges_always_split, False, False, False)
        self.description = "built-in (word edges)"

    def __dealloc__(self):
        unmap_memory(self.edges.classes, FIRST_CONTINUATION)

    cdef void set_class(self, uint32_t point, uint8_t found) noexcept:
        cdef uint8_t text[4]
        write_character(text, point)
        self.edges.classes[point] = found
        self.edges.doubtful[text[0]] = True
