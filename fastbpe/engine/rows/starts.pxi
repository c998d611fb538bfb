# Encoding texts, or pairs of them, only as far as they fit a row.
#
# Truncation keeps the start of a text, so only a start is encoded: one that ends where the text can be divided. Any
# that turns out to be too short is encoded again, four times as long. Truncation on the left needs the whole text.

cdef enum:
    UNITS_PER_TOKEN = 6  # a generous guess


cdef struct Start:
    size_t units  # of the text, which have been encoded
    bint is_whole
    bint is_wanted  # in the next round


@cython.final
@cython.internal
cdef class Starts(Documents):
    """The starts of the documents that are wanted. The others are empty, so that errors have the right numbers."""

    cdef Documents whole
    cdef Block rows
    cdef Column column

    def __cinit__(self, Documents whole):
        cdef size_t i
        self.whole = whole
        self.count = whole.count
        self.column = Column(whole.count)
        self.rows = new_block(whole.count * sizeof(Start))
        for i in range(self.count):
            self.row(i)[0] = Start(0, False, True)

    cdef inline Start* row(self, size_t index) noexcept nogil:
        return <Start*>self.rows.buffer.data + index

    cdef int fetch(self, size_t index, Text* text) except -1:
        self.whole.fetch(index, text)
        text.length = self.row(index).units if self.row(index).is_wanted else 0
        return 0

    cdef int encode_more(self, Engine engine, Policy policy, threads, size_t least_units) except -1:
        """Returns whether any row wanted it."""
        cdef Request request = engine.request_for(policy)
        cdef Start* row
        cdef Text text
        cdef size_t i, wanted = 0
        self.units = 0
        for i in range(self.count):
            row = self.row(i)
            if row.is_wanted:
                self.whole.fetch(i, &text)
                row.units = min(max(4 * row.units, least_units), text.length)
                row.units = next_division(&request, &text, row.units, text.length)
                row.is_whole = row.units == text.length
                self.units, wanted = self.units + row.units, wanted + 1
        if not wanted:
            return False
        cdef Job job = Job(engine, self, policy, threads)
        cdef Block ids = job.run_to_block(sizeof(uint32_t))
        cdef const int64_t* offsets = job.round.output.offsets
        self.column.owners.append(ids)
        for i in range(self.count):
            row = self.row(i)
            if row.is_wanted:
                self.column.run(i)[0] = Run(ids.buffer.data + 4 * offsets[i], offsets[i + 1] - offsets[i], False)
                row.is_wanted = False
        return True

    cdef inline bint needs_more(self, Starts other, size_t index, size_t room) noexcept:
        cdef size_t count = self.column.run(index).count, other_count = other.column.run(index).count
        if self.row(index).is_whole:
            return False
        if count < room - min(other_count, room // 2):
            return True
        # Which is longer decides who gets the odd id.
        return room % 2 == 1 and other_count > room // 2 and (count <= other_count or not other.row(index).is_whole)


def encode_truncated(
    Engine engine not None, Documents texts not None, Documents pairs, size_t room, bint keeps_end, allowed_special,
    threads,
):
    """Returns a Column for the texts and one for the pairs. The two texts of a row have up to `room` ids together."""
    if pairs is not None and pairs.count != texts.count:
        raise ValueError("The two columns must have the same number of rows.")
    cdef Policy policy = engine.specials.lenient(allowed_special)
    cdef Starts first = Starts(texts), second = Starts(ObjectDocuments(("",) * texts.count) if pairs is None else pairs)
    cdef size_t i
    room = min(room, <size_t>1 << 40)
    cdef size_t units = SIZE_MAX if keeps_end else UNITS_PER_TOKEN * room + 64
    while first.encode_more(engine, policy, threads, units) | second.encode_more(engine, policy, threads, units):
        for i in range(texts.count):
            first.row(i).is_wanted = first.needs_more(second, i, room)
            second.row(i).is_wanted = second.needs_more(first, i, room)
    for i in range(texts.count):
        truncate_runs(first.column.run(i), second.column.run(i), room, keeps_end)
    return first.column, second.column
