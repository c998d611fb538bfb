# The splitter for any pattern or chain. It marks a block of text, one pass after another, and reads off the ends.

cdef enum:
    MAX_PASSES = 128


cdef struct General:
    PassFunctions passes[MAX_PASSES]
    size_t count
    const AutomatonTables* divider  # the first pass, or NULL if that backtracks
    bint drops, by_byte


# For each set of eight bits: the positions of those that are 1, and their number.
cdef uint32_t bit_positions[256][8]
cdef uint8_t bit_counts[256]


cdef void list_bits() noexcept:
    cdef size_t bits, position
    for bits in range(256):
        for position in range(8):
            bit_positions[bits][bit_counts[bits]] = position
            bit_counts[bits] += bits >> position & 1


list_bits()


cdef inline size_t write_positions(uint32_t* out, size_t bits, uint32_t base) noexcept nogil:
    cdef uint32_t positions[8]
    cdef size_t i
    for i in range(8):
        positions[i] = bit_positions[bits][i] + base
    memcpy(out, positions, sizeof(positions))
    return bit_counts[bits]


cdef inline size_t next_marked(const uint8_t* marks, size_t at) noexcept nogil:
    while marks[at] == CONTINUES:
        at += 8 if load64(marks + at) == 0 else 1
    return at


cdef bint mark_block(const General* general, SplitCursor* cursor) noexcept nogil:
    cdef size_t start = cursor.at, end = cursor.end, i, at, stop, done = 0
    cdef PassFunctions one
    if general.divider != NULL:
        end = next_automaton_division(general.divider, cursor.text, start + BLOCK_BYTES, end, cursor.interrupt)
    if not reserve(&cursor.memory.marks, end - start + 24):
        return fail_split(cursor, NO_MEMORY, 0)
    cdef uint8_t* marks = cursor.memory.marks.data
    memset(marks + end - start, CONTINUES, 24)
    marks[end - start] = STARTS_PIECE
    if not general.passes[0].mark(general.passes[0].data, cursor, start, end, marks):
        return False
    for i in range(1, general.count):
        one, at = general.passes[i], 0
        while at < end - start:
            stop = next_marked(marks, at + 1)
            if marks[at] == STARTS_PIECE and not one.mark(one.data, cursor, start + at, start + stop, marks + at):
                return False
            at, done = stop, done + 1
            if should_stop_at(cursor.interrupt, done):
                return fail_split(cursor, RAISED, 0)
    cursor.marked_from, cursor.marked_until = start, end
    return True


cdef inline bint has_wide(const uint8_t* text, size_t size) noexcept nogil:
    cdef size_t i
    cdef uint8_t found = 0
    for i in range(size):
        # 0xE2 starts the dashes and quotes of any English text.
        found |= (text[i] >= 0xE0) & (text[i] != 0xE2)
    return found


cdef size_t split_general(const void* data, SplitCursor* cursor, uint32_t* ends) noexcept nogil:
    cdef const General* general = <const General*>data
    if cursor.at >= cursor.marked_until and not mark_block(general, cursor):
        return 0
    cdef size_t start = cursor.at, size = min(<size_t>SPLIT_BYTES, cursor.marked_until - start), count = 0, i, at = 0
    cdef const uint8_t* marks = cursor.memory.marks.data + (start - cursor.marked_from)
    cdef bint is_gap
    cdef uint32_t bits
    for i in range(1, size + 1, 16):
        bits = nonzero_bits(marks + i)
        count += write_positions(ends + count, bits & 0xFF, start + i)
        count += write_positions(ends + count, bits >> 8, start + i + 8)
    if not count:
        ends[0], count = start + next_marked(marks, size), 1
    cursor.at = ends[count - 1]
    if not general.by_byte:
        cursor.saw_wide |= has_wide(cursor.text + start, cursor.at - start)
    if general.drops and memchr(marks, STARTS_GAP, cursor.at - start) != NULL:
        cursor.saw_gap = True
        for i in range(count):
            is_gap, at = marks[at] == STARTS_GAP, ends[i] - start
            ends[i] |= <uint32_t>is_gap << 31
    return count


cdef bint general_always_splits(const void* data, uint32_t left, uint32_t right) noexcept nogil:
    cdef const AutomatonTables* divider = (<const General*>data).divider
    # A surrogate may be half of any character.
    return divider != NULL and not is_surrogate(left) and not is_surrogate(right) and automaton_divides(
        divider, left, right
    )


@cython.final
cdef class GeneralSplitter(Splitter):
    cdef General general
    cdef tuple passes  # keeps their data alive

    def __cinit__(self, passes):
        cdef General* general = &self.general
        cdef Pass one
        cdef bint backtracks = False
        self.passes = tuple(passes)
        if not 0 < len(self.passes) <= MAX_PASSES or None in self.passes:
            raise ValueError(f"A chain has from 1 to {MAX_PASSES} splits.")
        for one in self.passes:
            if one.functions.mark == NULL or general.by_byte > one.by_byte:
                raise ValueError("A split of characters cannot follow a split of bytes.")
            general.passes[general.count] = one.functions
            general.count += 1
            general.drops |= one.drops
            general.by_byte |= one.by_byte
            backtracks |= isinstance(one, Backtracker)
        if isinstance(self.passes[0], Automaton):
            general.divider = &(<Automaton>self.passes[0]).tables
        self.functions = SplitFunctions(
            general, split_general, general_always_splits, general.drops, general.by_byte, backtracks
        )
        self.description = ", then ".join([one.description for one in self.passes])
