# The interface of a splitter: text in, the ends of its pieces out. A splitter knows nothing about the model.

cdef enum:
    SPLIT_BYTES = 2048  # roughly how much text one call takes
    SPLIT_PIECES = SPLIT_BYTES + 256  # more than one call writes
    MAX_STAGED = 0x7FFF_FFFF  # An end has 31 bits. The bit above them is set if it ends a gap: text that is dropped.
    # Which pieces start a word, as tokenizers numbers them
    EACH_PIECE = 0
    PIECES_WITH_TEXT = 1  # all but those that are only white space
    AT_BLANKS = 2  # the first of a segment, and those that start with U+0020
    EACH_SEGMENT = 3

cdef enum:
    # What the pieces are, to a model that takes one at a time. edges.pxi gives all but the first kind.
    EXACT_PIECES = 0
    SPACED_WORDS = 1  # white space may come before the word, or in place of it
    MARKED_WORDS = 2  # the same, and the word gets the space mark unless it starts with one
    SCORED_WORDS = 3  # the words of a text that sentencepiece's Unigram takes whole; see unigram_words.pxi
    SPACE_MARK = 0x2581


cdef inline bint ends_gap(uint32_t end) noexcept nogil:
    return end >> 31


cdef struct SplitMemory:
    # Kept from one segment to the next, by one thread.
    Buffer marks
    Buffer choices, undo, slots


cdef inline void trim_split_memory(SplitMemory* memory) noexcept nogil:
    trim(&memory.marks)
    trim(&memory.choices)
    trim(&memory.undo)


cdef void release_split_memory(SplitMemory* memory) noexcept nogil:
    release(&memory.marks)
    release(&memory.choices)
    release(&memory.undo)
    release(&memory.slots)


cdef struct SplitCursor:
    # A position in one segment. A built-in splitter needs PADDING readable bytes after the text.
    const uint8_t* text
    size_t at
    size_t end
    int saw_wide  # set by a call that met characters of three or more bytes
    bint saw_gap
    SplitMemory* memory
    InterruptCheck* interrupt  # or NULL
    size_t marked_from, marked_until  # the text that `memory.marks` is for
    Fault fault


cdef inline SplitCursor start_split(
    const uint8_t* text, size_t at, size_t end, SplitMemory* memory, InterruptCheck* interrupt
) noexcept nogil:
    return SplitCursor(text, at, end, False, False, memory, interrupt, 0, 0, Fault(0, 0, 0))


cdef inline bint fail_split(SplitCursor* cursor, int kind, size_t detail) noexcept nogil:
    cursor.fault = Fault(kind, 0, detail)
    return False


cdef struct SplitFunctions:
    const void* data  # passed to the two functions
    # Writes the ends of the next pieces, and moves the cursor past them. Returns how many, or 0 after a fault.
    size_t (*split)(const void*, SplitCursor*, uint32_t*) noexcept nogil
    # Whether a piece ends between two characters whatever surrounds them, and the text on each side
    # splits as it would alone. Long texts are divided only there.
    bint (*always_splits)(const void*, uint32_t, uint32_t) noexcept nogil
    bint drops  # there can be gaps
    bint by_byte  # a piece can end inside a character
    bint backtracks  # so even a short text can take long


cdef int raise_too_many_steps(Fault fault, str where) except -1:
    raise ValueError(
        f"The split pattern {<object><PyObject*>fault.detail!r:.300} backtracked too much{where} and was stopped. "
        "Remove nested repetitions such as (a+)+ from it, or make them possessive."
    )


cdef class Splitter:
    """The base of the splitters that Python can make. Each subclass fills in `functions`."""

    cdef SplitFunctions functions
    cdef readonly str description
    cdef int word_starts

    def pieces(self, bytes data not None):
        cdef list pieces = []
        self.split_data(data, pieces)
        return pieces

    def count(self, bytes data not None):
        """The number of pieces, for measuring the splitter alone."""
        return self.split_data(data, None)

    cdef const SplitFunctions* checked(self) except NULL:
        if self.functions.split == NULL:
            raise TypeError("Splitter is only a base class.")
        return &self.functions

    cdef Py_ssize_t split_data(self, bytes data, list pieces) except -1:
        cdef const SplitFunctions* functions = self.checked()
        cdef Block copy = padded_copy(bytes(TEXT_START) + data)
        if len(data) > MAX_STAGED or not is_utf8(copy.buffer.data + TEXT_START, len(data)):
            raise ValueError("The text must be UTF-8, and under 2 GiB.")
        cdef uint32_t ends[SPLIT_PIECES]
        cdef SplitMemory memory
        cdef size_t i, at, count, total = 0, stopped = False
        cdef list errors = []
        cdef InterruptCheck interrupt = start_interrupt_check(&stopped, <PyObject*>errors)
        cdef SplitCursor cursor = start_split(copy.buffer.data + TEXT_START, 0, len(data), &memory, &interrupt)
        memset(&memory, 0, sizeof(SplitMemory))
        try:
            while cursor.at < cursor.end and not cursor.fault.kind:
                at = cursor.at
                count = functions.split(functions.data, &cursor, ends)
                for i in range(count if pieces is not None else 0):
                    if not ends_gap(ends[i]):
                        pieces.append(data[at:ends[i]])
                    at = ends[i] & MAX_STAGED
                total += count
        finally:
            release_split_memory(&memory)
        if cursor.fault.kind == TOO_MANY_STEPS:
            raise_too_many_steps(cursor.fault, "")
        if cursor.fault.kind:
            raise errors.pop() if errors else MemoryError("Ran out of memory while splitting. Pass less text.")
        return total
