# Best-fit decreasing: each sequence, from the longest down, goes into the row that it leaves the least room in.
#
# The rows that have room for the current length form a stack, with the tightest on top: a row that takes a sequence
# only gets tighter, and a row that comes to have room as the length falls is tighter than all that had it before.
# So no search is needed. The other rows wait in a list for each amount of room.
#
# Any change here changes the rows that a seed gives.

cdef uint32_t NO_ROW = 0xFFFFFFFFU


cdef inline uint64_t next_random(uint64_t* state) noexcept nogil:
    """SplitMix64."""
    state[0] += 0x9E3779B97F4A7C15ULL
    cdef uint64_t word = state[0]
    word = (word ^ word >> 30) * 0xBF58476D1CE4E5B9ULL
    word = (word ^ word >> 27) * 0x94D049BB133111EBULL
    return word ^ word >> 31


cdef void shuffle_numbers(uint32_t* numbers, size_t count, uint64_t* state) noexcept nogil:
    cdef size_t i, other
    for i in range(1, count):
        other = next_random(state) % (i + 1)
        numbers[i], numbers[other] = numbers[other], numbers[i]


cdef void sort_by_length(
    const uint32_t* lengths, size_t count, size_t capacity, uint32_t* ends, uint32_t* order, uint64_t* state
) noexcept nogil:
    """The longest come first, and equal ones in random order. `ends` is zero, and gets where each length ends."""
    cdef size_t i, length, start = 0
    for i in range(count):
        ends[lengths[i]] += 1
    for length in range(capacity, 0, -1):
        ends[length], start = start, start + ends[length]
    for i in range(count):
        order[ends[lengths[i]]] = i
        ends[lengths[i]] += 1
    start = 0
    for length in range(capacity, 0, -1):
        shuffle_numbers(order + start, ends[length] - start, state)
        start = ends[length]


cdef size_t assign_rows(
    const uint32_t* ends, size_t capacity, uint32_t* waiting, uint32_t* below, uint32_t* room, uint32_t* row_of
) noexcept nogil:
    """Returns the number of rows. `below` links the rows of the stack, and those of each list in `waiting`."""
    cdef size_t length, i = 0, rows = 0
    cdef uint32_t row, top = NO_ROW
    for length in range(capacity, 0, -1):
        while waiting[length] != NO_ROW:
            row = waiting[length]
            waiting[length] = below[row]
            below[row] = top
            top = row
        while i < ends[length]:
            if top == NO_ROW:
                top = rows
                below[top] = NO_ROW
                room[top] = capacity
                rows += 1
            row = top
            row_of[i] = row
            room[row] -= length
            if room[row] < length:
                top = below[row]
                below[row] = waiting[room[row]]
                waiting[room[row]] = row
            i += 1
    return rows


cdef inline uint32_t* numbers_in(Block block) noexcept nogil:
    return <uint32_t*>block.buffer.data


def pack_lengths(lengths, uint32_t capacity, uint64_t seed):
    """Takes the uint32 lengths of sequences. Returns their numbers row by row, and the bounds of the rows among those.

    Both are uint32, and the rows are in random order.
    """
    cdef bytes copied = bytes(memoryview(lengths))  # another thread could change them after the check
    cdef const uint32_t* sizes = <const uint32_t*>PyBytes_AS_STRING(copied)
    cdef size_t i, rows, count = len(copied) // 4, width = 4 * (<size_t>capacity + 1)
    if count >= NO_ROW:
        raise ValueError("There are too many sequences to pack.")
    for i in range(count):
        if not 0 < sizes[i] <= capacity:
            raise ValueError("A sequence is empty, or longer than a row.")
    cdef Block ends = zeroed_block(width), waiting = new_block(width)
    cdef Block order = new_block(4 * count), row_of = new_block(4 * count)
    cdef Block below = new_block(4 * count), room = new_block(4 * count)
    memset(waiting.buffer.data, 0xFF, width)
    with nogil:
        sort_by_length(sizes, count, capacity, numbers_in(ends), numbers_in(order), &seed)
        rows = assign_rows(
            numbers_in(ends), capacity, numbers_in(waiting), numbers_in(below), numbers_in(room), numbers_in(row_of)
        )
    copied = below = room = None
    return group_by_row(order, row_of, rows, seed)


cdef tuple group_by_row(Block order, Block row_of, size_t rows, uint64_t seed):
    cdef Block grouped = new_block(order.size), bound_block = zeroed_block(4 * (rows + 1))
    cdef Block place_block = new_block(4 * rows)
    cdef uint32_t* places = numbers_in(place_block)
    cdef uint32_t* bounds = numbers_in(bound_block)
    cdef uint32_t* row = numbers_in(row_of)
    cdef size_t i, count = order.size // 4, start = 0
    with nogil:
        for i in range(rows):
            places[i] = i
        shuffle_numbers(places, rows, &seed)
        for i in range(count):
            row[i] = places[row[i]] + 1
            bounds[row[i]] += 1
        # Each entry starts at the start of the row before it, and so ends at that row's end.
        for i in range(1, rows + 1):
            bounds[i], start = start, start + bounds[i]
        for i in range(count):
            numbers_in(grouped)[bounds[row[i]]] = numbers_in(order)[i]
            bounds[row[i]] += 1
    return grouped, bound_block
