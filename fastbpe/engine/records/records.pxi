# From the records of a corpus to its documents' texts, many at a time and without the GIL.
#
# A record that is bad or unusual is only reported. `_documents/documents.py` then parses it or words the error.

cdef enum:
    # The forms of record, numbered as in `documents.py`.
    WHOLE_RECORD = 0
    SEPARATED_RECORD = 1  # one that is blank is no document
    LINE_RECORD = 2  # the same, and its line break is dropped
    JSON_RECORD = 3

    NO_DOCUMENT = -3


cdef struct RecordRules:
    int form
    const uint8_t* field
    size_t field_size
    size_t limit
    bint skip_empty
    bint may_replace  # whether U+FFFD may stand for a lone surrogate


cdef Py_ssize_t record_text(const RecordRules* rules, const uint8_t* record, size_t size, uint8_t* out) noexcept nogil:
    """Writes the text, and returns its size; or NO_DOCUMENT, or another negative number if Python must decide."""
    cdef JsonScanner scanner = JsonScanner(record, record + size, out, False, NULL)
    cdef Py_ssize_t found
    if size > rules.limit or not is_valid_utf8(record, size):
        return GAVE_UP
    if rules.form != WHOLE_RECORD and is_blank(record, size):
        return NO_DOCUMENT
    if rules.form == JSON_RECORD:
        found = find_field(&scanner, rules.field, rules.field_size, 0) if next_symbol(&scanner) == c"{" else GAVE_UP
        return GAVE_UP if next_symbol(&scanner) or (scanner.replaced and not rules.may_replace) else found
    if rules.form == LINE_RECORD:
        size -= record[size - 1] == c"\n"
        size -= record[size - 1] == c"\r"
    memcpy(out, record, size)
    return size


def extract_texts(
    data, positions, int form, bytes field not None, size_t limit, bint skip_empty, bint may_replace,
    verdicts=None,
):
    """Takes records as a RecordList does, and perhaps the `verdicts` of `judge_records` on them.

    Returns the texts as UTF-8, their int64 offsets, the int64 number of the record that each came from, and the
    numbers of the records that are left to Python.
    """
    cdef RecordList records = RecordList(data, positions)
    cdef size_t i, count = records.count, taken = 0, left = 0
    cdef View verdict_view = View(bytes(count) if verdicts is None else verdicts, PyBUF_C_CONTIGUOUS)
    cdef const uint8_t* verdict = <const uint8_t*>verdict_view.buffer.buf
    if <size_t>verdict_view.buffer.len != count:
        raise ValueError("There must be one verdict for each record.")
    # A key with a lone surrogate would be taken for one with U+FFFD.
    cdef RecordRules rules = RecordRules(
        form, field, len(field), limit, skip_empty, may_replace and b"\xef\xbf\xbd" not in field
    )
    cdef Block texts = new_block(records.last - records.start + PADDING)
    cdef Block offset_block = new_block((count + 1) * sizeof(int64_t))
    cdef Block number_block = new_block(count * sizeof(int64_t))
    cdef int64_t* offsets = <int64_t*>offset_block.buffer.data
    cdef int64_t* numbers = <int64_t*>number_block.buffer.data  # those left to Python fill it from the end
    cdef const uint8_t* record
    cdef Py_ssize_t size
    offsets[0] = 0
    with nogil:
        for i in range(count):
            size = records.next(i, &record)
            if verdict[i] == RECORD_KEPT:
                size = record_text(&rules, record, size, texts.buffer.data + offsets[taken])
            else:
                size = NO_DOCUMENT if verdict[i] == RECORD_EXCLUDED else GAVE_UP
            if size > 0 or (size == 0 and not skip_empty):
                numbers[taken], offsets[taken + 1] = i, offsets[taken] + size
                taken += 1
            elif size < 0 and size != NO_DOCUMENT:
                left += 1
                numbers[count - left] = i
    texts.size = offsets[taken]
    offset_block.size, number_block.size = (taken + 1) * sizeof(int64_t), taken * sizeof(int64_t)
    return texts, offset_block, number_block, [numbers[count - 1 - i] for i in range(left)]


def line_ends(bytes data not None):
    """The int64 position after each line feed."""
    cdef Block ends = new_block(0)
    cdef const uint8_t* start = data
    cdef const uint8_t* end = start + len(data)
    cdef const uint8_t* at = start
    with nogil:
        while True:
            at = <const uint8_t*>memchr(at, c"\n", end - at)
            if at == NULL or not reserve(&ends.buffer, ends.size + sizeof(int64_t)):
                break
            at += 1
            (<int64_t*>(ends.buffer.data + ends.size))[0] = at - start
            ends.size += sizeof(int64_t)
    if at != NULL:
        raise MemoryError()
    return ends
