# Writing texts into padded rows by a template, on any number of threads.

cdef enum:
    FIRST_TEXT = -1  # in a template, as in _spec/template.py
    CELLS_PER_THREAD = 1 << 16  # fewer do not repay starting a thread
    MAX_ROW_THREADS = 64

cdef enum:
    # The arrays that can be written, as in _rows/pad.py.
    IDS_FIELD, MASK_FIELD, TYPES_FIELD, SPANS_FIELD, WORDS_FIELD, SEQUENCES_FIELD, FIELD_COUNT


cdef struct Slot:
    int64_t token
    int64_t type_id
    int64_t later_type_id  # for a text's later windows


cdef struct RowText:
    const Run* runs
    bint is_int64
    TokenPlaces places


cdef struct RowWriter:
    const Slot* slots
    size_t slot_count
    RowText texts[2]
    const size_t* lengths
    const char* trims  # for each step that trims spans, whether it expects a prefix space
    size_t trim_count
    uint8_t* fields[FIELD_COUNT]  # NULL for those that are not wanted
    size_t item_size  # 4 or 8
    size_t width
    int64_t pad_id
    bint pads_left


cdef struct RowShare:
    const RowWriter* writer
    size_t start, stop
    Thread thread
    bint started


cdef inline void fill(const RowWriter* writer, int field, size_t at, size_t count, int64_t value) noexcept nogil:
    cdef uint8_t* out = writer.fields[field]
    cdef size_t i
    if out != NULL and writer.item_size == 8:
        for i in range(at, at + count):
            (<int64_t*>out)[i] = value
    elif out != NULL:
        for i in range(at, at + count):
            (<int32_t*>out)[i] = <int32_t>value


cdef inline void widen(const RowWriter* writer, int field, size_t at, size_t count, const void* values) noexcept nogil:
    """Copies uint32 values."""
    cdef int64_t* out = <int64_t*>writer.fields[field]
    cdef size_t i
    if writer.item_size == 4:
        memcpy(writer.fields[field] + 4 * at, values, 4 * count)
        return
    for i in range(count):
        out[at + i] = load32(<const uint8_t*>values + 4 * i)


cdef inline void trim_span(int64_t* span, Spaces spaces, bint keeps_one_space) noexcept nogil:
    if spaces.leading > keeps_one_space:
        span[0] = min(span[0] + spaces.leading, span[1])
    if spaces.trailing and span[1] >= spaces.trailing:
        span[1] = max(span[1] - spaces.trailing, span[0])


cdef void write_row_spans(
    const RowWriter* writer, size_t at, size_t count, const TokenPlaces* places, size_t first
) noexcept nogil:
    cdef int64_t span[2]
    cdef size_t i, step
    for i in range(count):
        memcpy(span, places.spans + 2 * (first + i), sizeof(span))
        for step in range(writer.trim_count if places.spaces != NULL else 0):
            trim_span(span, places.spaces[first + i], writer.trims[step] and (i == 0 or span[0] == 0))
        fill(writer, SPANS_FIELD, 2 * (at + i), 1, span[0])
        fill(writer, SPANS_FIELD, 2 * (at + i) + 1, 1, span[1])


cdef size_t write_row_text(const RowWriter* writer, size_t at, const Slot* slot, size_t row) noexcept nogil:
    """Returns the number of its ids."""
    cdef const RowText* text = &writer.texts[slot.token != FIRST_TEXT]
    cdef const Run* run = &text.runs[row]
    if not run.count:
        return 0
    if text.is_int64:
        memcpy(writer.fields[IDS_FIELD] + 8 * at, run.ids, 8 * run.count)
    else:
        widen(writer, IDS_FIELD, at, run.count, run.ids)
    fill(writer, TYPES_FIELD, at, run.count, slot.later_type_id if run.is_later else slot.type_id)
    fill(writer, SEQUENCES_FIELD, at, run.count, slot.token != FIRST_TEXT)
    if writer.fields[WORDS_FIELD] != NULL:
        widen(writer, WORDS_FIELD, at, run.count, text.places.words + (run.ids - text.places.ids) // 4)
    if writer.fields[SPANS_FIELD] != NULL:
        write_row_spans(writer, at, run.count, &text.places, (run.ids - text.places.ids) // 4)
    return run.count


cdef inline void write_filler(
    const RowWriter* writer, size_t at, size_t count, int64_t token, int64_t type_id
) noexcept nogil:
    """Writes padding, or a token of the template."""
    fill(writer, IDS_FIELD, at, count, token)
    fill(writer, TYPES_FIELD, at, count, type_id)
    fill(writer, SPANS_FIELD, 2 * at, 2 * count, 0)
    fill(writer, WORDS_FIELD, at, count, -1)
    fill(writer, SEQUENCES_FIELD, at, count, -1)


cdef void* write_rows(void* argument) noexcept nogil:
    cdef const RowShare* share = <RowShare*>argument
    cdef const RowWriter* writer = share.writer
    cdef size_t row, slot, length, at, padding
    for row in range(share.start, share.stop):
        length = writer.lengths[row]
        at = row * writer.width + (writer.width - length if writer.pads_left else 0)
        padding = row * writer.width + (0 if writer.pads_left else length)
        write_filler(writer, padding, writer.width - length, writer.pad_id, 0)
        fill(writer, MASK_FIELD, padding, writer.width - length, 0)
        fill(writer, MASK_FIELD, at, length, 1)
        for slot in range(writer.slot_count):
            if writer.slots[slot].token < 0:
                at += write_row_text(writer, at, &writer.slots[slot], row)
            else:
                write_filler(writer, at, 1, writer.slots[slot].token, writer.slots[slot].type_id)
                at += 1
    return NULL


cdef void write_on_threads(const RowWriter* writer, size_t rows, size_t threads) noexcept nogil:
    cdef RowShare shares[MAX_ROW_THREADS]
    cdef size_t i, count = max(min(threads, rows * writer.width // CELLS_PER_THREAD, <size_t>MAX_ROW_THREADS), 1)
    for i in range(count):
        shares[i].writer = writer
        shares[i].start = rows * i // count
        shares[i].stop = rows * (i + 1) // count
        shares[i].started = i > 0 and start_thread(&shares[i].thread, write_rows, &shares[i])
    for i in range(count):
        if shares[i].started:
            join_thread(&shares[i].thread)
        else:
            write_rows(&shares[i])


@cython.final
cdef class Rows:
    """A template, as the fields of a Slot for each of its places, with the texts of each row."""

    cdef Column first, second
    cdef Block slots, lengths
    cdef bytes trims
    cdef readonly size_t count, shortest, longest

    def __cinit__(self, tuple template not None, Column first not None, Column second not None, bytes trims not None):
        cdef size_t i, length, tokens = 0, firsts = 0, slot_count = len(template)
        if first.count != second.count:
            raise ValueError("The two columns must have the same number of rows.")
        self.first = first
        self.second = second
        self.trims = trims
        self.count = first.count
        self.slots = new_block(slot_count * sizeof(Slot))
        cdef Slot* slots = <Slot*>self.slots.buffer.data
        for i in range(slot_count):
            slots[i].token, slots[i].type_id, slots[i].later_type_id = template[i]
            tokens += slots[i].token >= 0
            firsts += slots[i].token == FIRST_TEXT
        self.lengths = new_block(self.count * sizeof(size_t))
        for i in range(self.count):
            length = tokens + firsts * first.run(i).count + (slot_count - tokens - firsts) * second.run(i).count
            (<size_t*>self.lengths.buffer.data)[i] = length
            self.shortest = min(self.shortest, length) if i else length
            self.longest = max(self.longest, length)

    cdef int describe(self, RowWriter* writer, size_t which, Column column) except -1:
        if column.is_int64 and writer.item_size != 8:
            raise ValueError("Ids of 64 bits cannot be written as 32.")
        cdef bint needs_places = writer.fields[SPANS_FIELD] != NULL or writer.fields[WORDS_FIELD] != NULL
        cdef size_t row
        for row in range(column.count if needs_places and column.places.spans == NULL else 0):
            if column.run(row).count:
                raise ValueError("These texts were encoded without their spans.")
        writer.texts[which] = RowText(column.run(0), column.is_int64, column.places)
        return 0

    def padded(self, size_t width, int64_t pad_id, bint pads_left, tuple fields, size_t item_size, size_t threads):
        """Returns an array for each of the `fields`, with `width` items to a row. The ids must be among them."""
        if width < self.longest:
            raise ValueError(f"A row has {self.longest} ids, which do not fit in {width}.")
        if width and self.count > (<size_t>1 << 56) // width:
            raise MemoryError(f"Could not allocate {self.count:,} rows of {width:,} ids.")
        if item_size not in (4, 8) or IDS_FIELD not in fields or not set(fields) <= set(range(FIELD_COUNT)):
            raise ValueError("These fields cannot be written.")
        cdef RowWriter writer
        memset(&writer, 0, sizeof(writer))
        writer.slots = <Slot*>self.slots.buffer.data
        writer.slot_count = self.slots.size // sizeof(Slot)
        writer.lengths = <size_t*>self.lengths.buffer.data
        writer.trims = self.trims
        writer.trim_count = len(self.trims)
        writer.item_size = item_size
        writer.width = width
        writer.pad_id = pad_id
        writer.pads_left = pads_left
        cdef list blocks = [new_block(self.count * width * item_size * (1 + (one == SPANS_FIELD))) for one in fields]
        for field, block in zip(fields, blocks):
            writer.fields[<size_t>field] = (<Block>block).buffer.data
        self.describe(&writer, 0, self.first)
        self.describe(&writer, 1, self.second)
        with nogil:
            write_on_threads(&writer, self.count, threads)
        return blocks
