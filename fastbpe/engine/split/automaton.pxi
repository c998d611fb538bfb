# A pass that takes linear time on any text. _compile/splitting/bimachine.py explains the tables.
#
# One array holds first each byte's class, then its symbol, and then its mark.

cdef enum:
    FIRST_CONTINUATION = 0x110000  # the point that stands for the byte 0x80
    POINTS = FIRST_CONTINUATION + 64
    BLOCK_BYTES = 8192  # roughly how much text is marked at a time
    SPLIT_LANES = 4  # each step waits for a load, so this many parts of the text take turns
    MIN_LANE_BYTES = 48
    CHECK_BYTES = 1 << 20


cdef struct Transition:
    uint32_t row  # of the next state, as an offset in bytes
    uint32_t output


cdef struct AutomatonTables:
    uint8_t* classes  # by point
    const uint8_t* pair_classes  # by a byte and the next, unless it starts a character of three or four
    const Transition* backward
    const Transition* forward
    const uint8_t* divisions  # by pair of classes
    size_t class_count
    bint divides  # some pair does
    bint by_byte


cdef inline bint automaton_divides(const AutomatonTables* tables, uint32_t left, uint32_t right) noexcept nogil:
    if tables.by_byte and left >= 0x80:
        left = FIRST_CONTINUATION + (left & 0x3F)
    return tables.divisions[tables.classes[left] * tables.class_count + tables.classes[right]]


cdef size_t next_automaton_division(
    const AutomatonTables* tables, const uint8_t* text, size_t at, size_t stop, InterruptCheck* interrupt
) noexcept nogil:
    """The first from `at` on, or else `stop`. A character must start before `at`."""
    cdef uint32_t left, right
    if not tables.divides or at >= stop:
        return stop
    left = decode_character(text + previous_character(text, at))
    while at < stop and not should_stop_at(interrupt, at):
        if not is_continuation(text[at]):
            right = decode_character(text + at)
            if automaton_divides(tables, left, right):
                return at
            left = right
        at += 1
    return stop


cdef inline void classify(const AutomatonTables* tables, const uint8_t* text, size_t size, uint8_t* out) noexcept nogil:
    """Reads one byte past the text."""
    cdef const uint8_t* classes = tables.classes
    cdef const uint8_t* pair_classes = tables.pair_classes
    cdef size_t at = 0, i
    cdef uint64_t word
    while at + 8 <= size:
        word = load64(text + at)
        if not word & 0x8080_8080_8080_8080ULL:
            for i in range(8):
                out[at + i] = classes[text[at + i]]
        else:
            for i in range(8):
                out[at + i] = pair_classes[load16(text + at + i)]
            word &= word << 1 & word << 2 & 0x8080_8080_8080_8080ULL
            while word:
                i, word = at + trailing_zeros(word) // 8, word & word - 1
                out[i] = classes[decode_character(text + i)]
        at += 8
    for i in range(at, size):
        out[i] = pair_classes[load16(text + i)] if text[i] < 0xE0 else classes[decode_character(text + i)]


cdef Block classes_of_pairs(const uint8_t* classes):
    cdef Block block = zeroed_block(1 << 16)
    cdef size_t first, second, point
    for second in range(256):
        for first in range(0xE0):
            point = first if first < 0x80 else FIRST_CONTINUATION + first - 0x80
            point = (first & 0x1F) << 6 | second & 0x3F if first >= 0xC0 else point
            block.buffer.data[second << 8 | first] = classes[point]
    return block


cdef inline size_t take_step(const Transition* table, size_t row, uint8_t* value) noexcept nogil:
    cdef Transition found = (<const Transition*>(<const uint8_t*>(table + value[0]) + row))[0]
    value[0] = found.output
    return found.row


cdef inline bint finish_lane(
    const Transition* table, size_t row, uint8_t* value, Py_ssize_t stride, size_t count, InterruptCheck* interrupt
) noexcept nogil:
    cdef size_t steps
    while count:
        steps = min(count, <size_t>CHECK_BYTES)
        count -= steps
        for _ in range(steps):
            row = take_step(table, row, value)
            value += stride
        if unlikely(count != 0) and should_stop(interrupt):
            return False
    return True


cdef inline bint run_lanes(
    const Transition* table, uint8_t* values, const size_t* cuts, Py_ssize_t stride, InterruptCheck* interrupt
) noexcept nogil:
    """Runs over each part between two cuts, forwards if `stride` is 1 and backwards if it is -1."""
    cdef uint8_t* starts[SPLIT_LANES]
    cdef size_t rows[SPLIT_LANES]
    cdef size_t lane, shortest = cuts[SPLIT_LANES]
    cdef Py_ssize_t offset = 0
    for lane in range(SPLIT_LANES):
        starts[lane], rows[lane] = values + (cuts[lane] if stride > 0 else cuts[lane + 1] - 1), 0
        shortest = min(shortest, cuts[lane + 1] - cuts[lane])
    for _ in range(shortest):
        for lane in range(SPLIT_LANES):
            rows[lane] = take_step(table, rows[lane], starts[lane] + offset)
        offset += stride
    for lane in range(SPLIT_LANES):
        if not finish_lane(
            table, rows[lane], starts[lane] + offset, stride, cuts[lane + 1] - cuts[lane] - shortest, interrupt
        ):
            return False
    return True


cdef bint mark_by_automaton(
    const void* data, SplitCursor* cursor, size_t start, size_t end, uint8_t* marks
) noexcept nogil:
    cdef const AutomatonTables* tables = <const AutomatonTables*>data
    cdef size_t cuts[SPLIT_LANES + 1]
    cdef size_t size = end - start, at = 0, lane, share = min(size, <size_t>BLOCK_BYTES) // SPLIT_LANES
    cdef bint done
    while at < size:
        classify(tables, cursor.text + start + at, min(size - at, <size_t>CHECK_BYTES), marks + at)
        at += CHECK_BYTES
        if unlikely(at < size) and should_stop(cursor.interrupt):
            return fail_split(cursor, RAISED, 0)
    if share < MIN_LANE_BYTES:
        finish_lane(tables.backward, 0, marks + size - 1, -1, size, NULL)
        return finish_lane(tables.forward, 0, marks, 1, size, NULL)
    cuts[0], cuts[SPLIT_LANES] = 0, size
    for lane in range(1, SPLIT_LANES):
        at = start + lane * share
        at = next_automaton_division(tables, cursor.text, at, at + share, NULL) - start
        cuts[lane] = at if at < (lane + 1) * share else cuts[lane - 1]
    done = run_lanes(tables.backward, marks, cuts, -1, cursor.interrupt)
    done = done and run_lanes(tables.forward, marks, cuts, 1, cursor.interrupt)
    return done or fail_split(cursor, RAISED, 0)


cdef Block transitions(bytes entries, size_t width, size_t outputs):
    """An entry has the index of the next state's row, above a byte for the output. None if one is out of range."""
    cdef size_t i, size = len(entries) // 4
    cdef Block block = new_block(size * sizeof(Transition))
    cdef uint32_t entry
    for i in range(size):
        entry = load32(<const uint8_t*>entries + 4 * i)
        if (entry >> 8) + width > size or entry & 0xFF >= outputs:
            return None
        (<Transition*>block.buffer.data)[i] = Transition((entry >> 8) * sizeof(Transition), entry & 0xFF)
    return block if 0 < width <= size else None


@cython.final
cdef class Automaton(Pass):
    """Made from a plan of `_compile.splitting.compiler`."""

    cdef AutomatonTables tables
    cdef Block backward, forward, divisions, pair_classes

    def __cinit__(
        self, bytes starts not None, bytes classes not None, bytes backward not None, bytes forward not None,
        size_t symbol_count, bytes divisions not None, bint by_byte,
    ):
        cdef size_t i, start, end, count = len(classes), class_count = max(classes) + 1
        self.backward = transitions(backward, class_count, symbol_count)
        self.forward, self.divisions = transitions(forward, symbol_count, STARTS_GAP + 1), padded_copy(divisions)
        fit = len(starts) == 4 * count and len(divisions) == class_count * class_count
        if self.backward is None or self.forward is None or not fit:
            raise ValueError("The automaton's tables do not fit together.")
        self.tables = AutomatonTables(
            <uint8_t*>map_memory(POINTS), NULL, <Transition*>self.backward.buffer.data,
            <Transition*>self.forward.buffer.data, self.divisions.buffer.data, class_count, 1 in divisions, by_byte,
        )
        if self.tables.classes == NULL:
            raise MemoryError("Could not allocate memory for the split pattern.")
        for i in range(count):
            start = load32(<const uint8_t*>starts + 4 * i)
            end = load32(<const uint8_t*>starts + 4 * i + 4) if i + 1 < count else POINTS
            # Fresh pages hold zeros, and cost nothing until they are touched.
            if classes[i] and start < end <= POINTS:
                memset(self.tables.classes + start, classes[i], end - start)
        self.pair_classes = classes_of_pairs(self.tables.classes)
        self.tables.pair_classes = self.pair_classes.buffer.data
        self.functions = PassFunctions(&self.tables, mark_by_automaton)
        self.drops, self.by_byte = STARTS_GAP in forward[::4], by_byte
        self.description = "automaton"

    def __dealloc__(self):
        unmap_memory(self.tables.classes, POINTS)
