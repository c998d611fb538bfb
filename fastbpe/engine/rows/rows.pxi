# The loops of `fastbpe._rows`: truncating a pair, and writing texts into padded rows by a template.

cdef enum:
    FIRST_TEXT = -1  # in a template, as in _spec/template.py


cdef struct Run:
    const uint8_t* ids
    size_t count


cdef struct Slot:
    int64_t token
    int64_t type_id


@cython.final
cdef class Column:
    """The ids of one text for each row."""

    cdef Block runs
    cdef size_t count
    cdef bint is_int64  # or else uint32
    cdef list owners  # of the ids

    def __cinit__(self, size_t count):
        if count > 1 << 40:
            raise MemoryError(f"Could not allocate {count:,} rows.")
        self.count = count
        self.runs = zeroed_block(count * sizeof(Run))
        self.owners = []

    cdef inline Run* run(self, size_t row) noexcept nogil:
        return <Run*>self.runs.buffer.data + row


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
        column.run(i)[0] = Run(<uint8_t*>data.buffer.buf + start * width, end - start)
    return column


cdef inline void truncate_counts(size_t* first, size_t* second, size_t room) noexcept nogil:
    """The longer loses ids first. If both must lose some, the longer keeps the odd one, or else the second does."""
    cdef size_t shorter = min(min(first[0], second[0]), room // 2)
    cdef size_t longer = min(max(first[0], second[0]), room - shorter)
    first[0], second[0] = (longer, shorter) if first[0] > second[0] else (shorter, longer)


def truncate_pair(size_t first, size_t second, size_t room):
    """Returns how many ids each of two texts keeps, given how many they have."""
    truncate_counts(&first, &second, room)
    return first, second


cdef inline void truncate_runs(Run* first, Run* second, size_t room, bint keeps_end) noexcept nogil:
    cdef size_t first_count = first.count, second_count = second.count
    truncate_counts(&first.count, &second.count, room)
    if keeps_end:
        first.ids += (first_count - first.count) * sizeof(uint32_t)
        second.ids += (second_count - second.count) * sizeof(uint32_t)


cdef inline void fill(int64_t* out, size_t count, int64_t value) noexcept nogil:
    cdef size_t i
    for i in range(count):
        out[i] = value


@cython.final
cdef class Rows:
    """A template, which is a sequence of `_spec.template.Slot`, with the texts of each row."""

    cdef Column first, second
    cdef Block slots, lengths
    cdef size_t slot_count
    cdef readonly size_t count, shortest, longest

    def __cinit__(self, tuple template not None, Column first not None, Column second not None):
        cdef size_t i, length, tokens = 0, firsts = 0
        if first.count != second.count:
            raise ValueError("The two columns must have the same number of rows.")
        self.first = first
        self.second = second
        self.count = first.count
        self.slot_count = len(template)
        self.slots = new_block(self.slot_count * sizeof(Slot))
        cdef Slot* slots = <Slot*>self.slots.buffer.data
        for i in range(self.slot_count):
            slots[i] = Slot(template[i].id, template[i].type_id)
            tokens += slots[i].token >= 0
            firsts += slots[i].token == FIRST_TEXT
        self.lengths = new_block(self.count * sizeof(size_t))
        for i in range(self.count):
            length = tokens + firsts * first.run(i).count + (self.slot_count - tokens - firsts) * second.run(i).count
            (<size_t*>self.lengths.buffer.data)[i] = length
            self.shortest = min(self.shortest, length) if i else length
            self.longest = max(self.longest, length)

    cdef void write_row(self, size_t row, int64_t* ids, int64_t* types) noexcept nogil:
        cdef const Slot* slots = <Slot*>self.slots.buffer.data
        cdef Run run
        cdef size_t slot, i, at = 0
        cdef bint is_int64
        for slot in range(self.slot_count):
            if slots[slot].token >= 0:
                run, is_int64 = Run(<const uint8_t*>&slots[slot].token, 1), True
            elif slots[slot].token == FIRST_TEXT:
                run, is_int64 = self.first.run(row)[0], self.first.is_int64
            else:
                run, is_int64 = self.second.run(row)[0], self.second.is_int64
            if not is_int64:
                for i in range(run.count):
                    ids[at + i] = load32(run.ids + i * sizeof(uint32_t))
            elif run.count:
                memcpy(ids + at, run.ids, run.count * sizeof(int64_t))
            if types != NULL:
                fill(types + at, run.count, slots[slot].type_id)
            at += run.count

    def padded(self, size_t width, int64_t pad_id, bint pads_left, bint with_types):
        """Returns the ids, the mask and the type ids, as int64 with `width` to a row."""
        if width < self.longest:
            raise ValueError(f"A row has {self.longest} ids, which do not fit in {width}.")
        if width and self.count > (<size_t>1 << 56) // width:
            raise MemoryError(f"Could not allocate {self.count:,} rows of {width:,} ids.")
        cdef size_t size = self.count * width * sizeof(int64_t)
        cdef Block ids = new_block(size), mask = new_block(size), types = new_block(size if with_types else 0)
        cdef size_t row, length, start, padding
        with nogil:
            for row in range(self.count):
                length = (<size_t*>self.lengths.buffer.data)[row]
                start = row * width + (width - length if pads_left else 0)
                padding = row * width + (0 if pads_left else length)
                fill(<int64_t*>ids.buffer.data + padding, width - length, pad_id)
                fill(<int64_t*>mask.buffer.data + padding, width - length, 0)
                fill(<int64_t*>mask.buffer.data + start, length, 1)
                if with_types:
                    fill(<int64_t*>types.buffer.data + padding, width - length, 0)
                self.write_row(
                    row, <int64_t*>ids.buffer.data + start, <int64_t*>types.buffer.data + start if with_types else NULL
                )
        return ids, mask, types
