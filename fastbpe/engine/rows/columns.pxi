# The texts of many rows as ids, before a template goes around them.

cdef enum:
    IN_THE_TEXT = 0xFFFF  # in place of a count of spaces, for a token that takes in the white space beside it


cdef struct Run:
    const uint8_t* ids
    size_t count
    bint is_later  # it is not the first window of its text


cdef struct Spaces:
    # At the two ends of a token, for trimming its span.
    uint16_t leading
    uint16_t trailing


cdef struct TokenPlaces:
    # Each array has an entry for each of `ids`, or is NULL.
    const uint8_t* ids
    const int64_t* spans
    const uint32_t* words
    const Spaces* spaces


@cython.final
cdef class Column:
    """The ids of one text for each row."""

    cdef Block runs
    cdef size_t count
    cdef bint is_int64  # or else uint32
    cdef TokenPlaces places
    cdef list owners  # of the ids and their places

    def __cinit__(self, size_t count):
        if count > 1 << 40:
            raise MemoryError(f"Could not allocate {count:,} rows.")
        self.count = count
        self.runs = zeroed_block(count * sizeof(Run))
        self.owners = []

    cdef inline Run* run(self, size_t row) noexcept nogil:
        return <Run*>self.runs.buffer.data + row

    cdef Column with_rows(self, size_t count):
        """Returns an empty Column for windows of these ids."""
        cdef Column windows = Column(count)
        windows.places = self.places
        windows.owners = self.owners
        return windows


def column_of(ids, offsets, bint is_int64):
    """Makes a Column from contiguous uint32 or int64 ids, and the int64 offsets of their rows."""
    cdef View data = View(ids, PyBUF_C_CONTIGUOUS), bounds = View(offsets, PyBUF_C_CONTIGUOUS)
    cdef Column column = Column(max(bounds.buffer.len // 8 - 1, 0))
    cdef size_t i, start, end, width = 8 if is_int64 else 4
    column.is_int64 = is_int64
    column.owners.append(data)
    for i in range(column.count):
        start = load64(<uint8_t*>bounds.buffer.buf + 8 * i)
        end = load64(<uint8_t*>bounds.buffer.buf + 8 * (i + 1))
        if not start <= end <= data.buffer.len // width:
            raise ValueError(f"The offsets of document {i} are out of order, or beyond the ids.")
        column.run(i)[0] = Run(<uint8_t*>data.buffer.buf + start * width, end - start, False)
    return column


cdef str text_of_document(Engine engine, Documents documents, size_t index):
    cdef Text text
    documents.fetch(index, &text)
    cdef Block copy = new_block(most_bytes(&text) + PADDING)
    cdef Py_ssize_t size = copy_text(engine.request.kernel, &text, copy.buffer.data)
    return PyUnicode_DecodeUTF8(<const char*>copy.buffer.data, max(size, 0), "replace")


cdef Spaces spaces_around(str text):
    cdef size_t leading = len(text) - len(text.lstrip()), trailing = len(text) - len(text.rstrip())
    return Spaces(min(leading, <size_t>IN_THE_TEXT), min(trailing, <size_t>IN_THE_TEXT))


cdef Block find_spaces(Engine engine, Documents documents, Job job, bytes table):
    """`table` has the Spaces of each id."""
    cdef Block found = new_block(job.total * sizeof(Spaces))
    cdef Spaces* spaces = <Spaces*>found.buffer.data
    cdef const Spaces* by_id = <const Spaces*>PyBytes_AS_STRING(table)
    cdef const uint32_t* ids = <uint32_t*>job.ids.buffer.data
    cdef const int64_t* spans = <int64_t*>job.spans.buffer.data
    cdef size_t document, i, known = len(table) // sizeof(Spaces)
    cdef str text
    for document in range(documents.count):
        text = None
        for i in range(<size_t>job.round.output.offsets[document], <size_t>job.round.output.offsets[document + 1]):
            spaces[i] = by_id[ids[i]] if ids[i] < known else Spaces(0, 0)
            if spaces[i].leading == IN_THE_TEXT:
                text = text or text_of_document(engine, documents, document)
                spaces[i] = spaces_around(text[spans[2 * i] : spans[2 * i + 1]])
    return found


def encode_column(
    Engine engine not None, Documents documents not None, allowed_special, threads, bint aligns, bytes spaces not None
):
    """Encodes whole texts. If it `aligns`, they get spans and words, and with a table of `spaces`, those too."""
    cdef Job job = Job(engine, documents, engine.specials.lenient(allowed_special), threads)
    engine.ask_for(&job.request, ALIGNMENT if aligns else IDS)
    cdef Block ids = job.run_to_block(sizeof(uint32_t)), found
    cdef Column column = Column(documents.count)
    cdef const int64_t* offsets = job.round.output.offsets
    cdef size_t i
    job.ids = ids
    column.owners = [ids, job.spans, job.words]
    column.places.ids = ids.buffer.data
    for i in range(column.count):
        column.run(i)[0] = Run(ids.buffer.data + 4 * offsets[i], offsets[i + 1] - offsets[i], False)
    if aligns:
        column.places.spans = <int64_t*>job.spans.buffer.data
        column.places.words = <uint32_t*>job.words.buffer.data
    if aligns and spaces:
        found = find_spaces(engine, documents, job, spaces)
        column.owners.append(found)
        column.places.spaces = <Spaces*>found.buffer.data
    return column
