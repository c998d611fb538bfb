# From texts, or pairs of them, to the padded arrays that a model takes.
#
# Truncation keeps the start of a text, so only a start is encoded: one that ends where the text can be divided. Any
# that turns out to be too short is encoded again, four times as long. Truncation on the left needs the whole text.

cdef enum:
    FIRST_TEXT = -1  # in a template, as in _spec.Template
    SECOND_TEXT = -2
    UNITS_PER_TOKEN = 6  # a generous guess


cdef struct Encoded:
    const uint32_t* ids
    size_t count
    size_t units  # of the text that they are for
    bint is_whole
    bint is_wanted  # in the next round


@cython.final
@cython.internal
cdef class Starts(Documents):
    """The starts of the documents that are wanted. The others are empty, so that errors have the right numbers."""

    cdef Documents whole
    cdef Block rows
    cdef list results  # keeps the rows' ids alive

    def __cinit__(self, Documents whole):
        cdef size_t i
        self.whole, self.count, self.results = whole, whole.count, []
        self.rows = new_block(whole.count * sizeof(Encoded))
        for i in range(self.count):
            self.row(i)[0] = Encoded(NULL, 0, 0, False, True)

    cdef inline Encoded* row(self, size_t index) noexcept nogil:
        return <Encoded*>self.rows.buffer.data + index

    cdef int fetch(self, size_t index, Text* text) except -1:
        self.whole.fetch(index, text)
        text.length = self.row(index).units if self.row(index).is_wanted else 0
        return 0

    cdef int encode_more(self, Engine engine, Policy policy, threads, size_t least_units) except -1:
        """Returns whether any row wanted it."""
        cdef Request request = engine.request_for(policy)
        cdef Encoded* row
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
        self.results.append(ids)
        for i in range(self.count):
            row = self.row(i)
            if row.is_wanted:
                row.ids, row.count = <uint32_t*>ids.buffer.data + offsets[i], offsets[i + 1] - offsets[i]
                row.is_wanted = False
        return True


cdef inline void truncate_pair(size_t* first, size_t* second, size_t room) noexcept nogil:
    """The longer loses ids first. If both must lose some, the longer keeps the odd one, or else the second does."""
    cdef size_t shorter = min(min(first[0], second[0]), room // 2)
    cdef size_t longer = min(max(first[0], second[0]), room - shorter)
    first[0], second[0] = (longer, shorter) if first[0] > second[0] else (shorter, longer)


cdef inline void truncate_row(Encoded* first, Encoded* second, size_t room, bint keeps_end) noexcept nogil:
    cdef size_t first_count = first.count, second_count = second.count
    truncate_pair(&first.count, &second.count, room)
    if keeps_end:
        first.ids += first_count - first.count
        second.ids += second_count - second.count


cdef inline bint needs_more(const Encoded* row, const Encoded* other, size_t room) noexcept nogil:
    if row.is_whole:
        return False
    if row.count < room - min(other.count, room // 2):
        return True
    # Which is longer decides who gets the odd id.
    return room % 2 == 1 and other.count > room // 2 and (row.count <= other.count or not other.is_whole)


cdef void fill_row(
    const int64_t* template, size_t items, const Encoded* first, const Encoded* second, int64_t* ids, int64_t* types
) noexcept nogil:
    cdef const Encoded* text
    cdef size_t item, i, at = 0
    for item in range(items):
        if template[2 * item] >= 0:
            ids[at], types[at], at = template[2 * item], template[2 * item + 1], at + 1
            continue
        text = first if template[2 * item] == FIRST_TEXT else second
        for i in range(text.count):
            ids[at + i], types[at + i] = text.ids[i], template[2 * item + 1]
        at += text.count


def model_inputs(
    Engine engine not None, Documents texts not None, Documents pairs, list template not None, size_t room, pad_id,
    bint pads_left, bint truncates_left, allowed_special, threads,
):
    """Returns the ids, the mask and the type ids as int64, and the length of a row.

    `template` is a list of (id, type id), and `room` how many ids the texts may have together.
    """
    if pairs is not None and pairs.count != texts.count:
        raise ValueError(f"There are {texts.count} texts and {pairs.count} pairs. Give one pair for each text.")
    cdef Policy policy = engine.specials.lenient(allowed_special)
    cdef Starts first = Starts(texts), second = Starts(ObjectDocuments(("",) * texts.count) if pairs is None else pairs)
    cdef size_t i, at, count = texts.count, width = 0, narrowest = SIZE_MAX, items = len(template)
    room = min(room, <size_t>1 << 40)
    cdef size_t units = SIZE_MAX if truncates_left else UNITS_PER_TOKEN * room + 64
    while first.encode_more(engine, policy, threads, units) | second.encode_more(engine, policy, threads, units):
        for i in range(count):
            first.row(i).is_wanted = needs_more(first.row(i), second.row(i), room)
            second.row(i).is_wanted = needs_more(second.row(i), first.row(i), room)

    cdef Block layout = new_block(16 * items), lengths_block = new_block(count * sizeof(size_t))
    cdef size_t* lengths = <size_t*>lengths_block.buffer.data
    cdef size_t firsts = 0, seconds = 0
    for i, (token, type_id) in enumerate(template):
        (<int64_t*>layout.buffer.data)[2 * i], (<int64_t*>layout.buffer.data)[2 * i + 1] = token, type_id
        firsts, seconds = firsts + (token == FIRST_TEXT), seconds + (token < FIRST_TEXT)
    for i in range(count):
        truncate_row(first.row(i), second.row(i), room, truncates_left)
        lengths[i] = items - firsts - seconds + firsts * first.row(i).count + seconds * second.row(i).count
        width, narrowest = max(width, lengths[i]), min(narrowest, lengths[i])
    if pad_id is None and narrowest < width:
        raise ValueError(
            f"The rows have from {narrowest} to {width} ids, and the model names no token to pad with. Pass pad_id."
        )
    cdef int64_t pad = pad_id or 0
    cdef size_t start
    cdef Block ids = new_block(8 * count * width), mask = new_block(8 * count * width), types = new_block(ids.size)
    with nogil:
        for i in range(count):
            start = i * width + (width - lengths[i] if pads_left else 0)
            for at in range(i * width, (i + 1) * width):
                (<int64_t*>ids.buffer.data)[at], (<int64_t*>types.buffer.data)[at] = pad, 0
                (<int64_t*>mask.buffer.data)[at] = start <= at < start + lengths[i]
            fill_row(
                <int64_t*>layout.buffer.data, items, first.row(i), second.row(i),
                <int64_t*>ids.buffer.data + start, <int64_t*>types.buffer.data + start,
            )
    return ids, mask, types, width
