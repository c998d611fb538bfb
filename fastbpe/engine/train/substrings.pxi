# Finding the frequent substrings that Unigram starts from.
#
# The places that start with one symbol are sorted by what follows, a symbol at a time, which visits the substrings in
# lexicographic order. A substring is listed only if no longer one has the same places.

cdef enum:
    MAX_SUBSTRING = 16  # symbols
    NO_SUBSTRING = 0x7FFF_FFFF
    FEW_PLACES = 40  # up to so many are sorted by insertion


cdef struct Substring:
    int64_t count
    uint32_t place  # of one occurrence
    uint32_t shorter  # its longest proper prefix that is listed, or NO_SUBSTRING
    uint32_t length


cdef struct Occurrence:
    int64_t weight  # the count of its word
    uint32_t place
    uint32_t before  # the symbol before it
    uint32_t after  # the symbol after the substring that is being visited


cdef struct SubstringSearch:
    const uint32_t* cells  # the symbols of the words, from 1, with a 0 before and after each word
    const uint8_t* symbol_sizes  # in bytes
    uint32_t symbol_limit
    int64_t min_count
    size_t max_bytes
    uint32_t* longest  # by place: gets the longest listed substring that starts there
    Occurrence* spare  # as many as are being sorted
    Buffer* found
    size_t count  # of the substrings in `found`


cdef void sort_by_next_symbol(const SubstringSearch* search, Occurrence* places, size_t count) noexcept nogil:
    cdef uint32_t starts[257]
    cdef Occurrence* source = places
    cdef Occurrence* target = search.spare
    cdef Occurrence moved
    cdef size_t i, at, digit, shift = 0
    if count <= FEW_PLACES:
        for i in range(1, count):
            moved = places[i]
            at = i
            while at != 0 and places[at - 1].after > moved.after:
                places[at] = places[at - 1]
                at -= 1
            places[at] = moved
        return
    while search.symbol_limit >> shift:
        memset(starts, 0, sizeof(starts))
        for i in range(count):
            starts[(source[i].after >> shift & 0xFF) + 1] += 1
        for digit in range(256):
            starts[digit + 1] += starts[digit]
        for i in range(count):
            digit = source[i].after >> shift & 0xFF
            target[starts[digit]] = source[i]
            starts[digit] += 1
        source, target = target, source
        shift += 8
    if source != places:
        memcpy(places, source, count * sizeof(Occurrence))


cdef inline void end_at(SubstringSearch* search, const Occurrence* places, size_t count, uint32_t last) noexcept nogil:
    cdef size_t i
    for i in range(count):
        search.longest[places[i].place] = last


cdef bint visit_substring(
    SubstringSearch* search, Occurrence* places, size_t count, size_t length, size_t size, int64_t total,
    uint32_t shorter,
) noexcept nogil:
    """The places share `length` symbols of `size` bytes, and their weights sum to `total`. False if memory ran out."""
    cdef bint varies_before = places[0].before == 0, varies_after = False
    cdef size_t i, end, start = 0
    cdef uint32_t symbol
    for i in range(count):
        prefetch(search.cells + places[min(i + 12, count - 1)].place + length)
        symbol = search.cells[places[i].place + length]
        places[i].after = 0
        if length < MAX_SUBSTRING and size + search.symbol_sizes[symbol] <= search.max_bytes:
            places[i].after = symbol
        varies_before |= places[i].before != places[0].before
        varies_after |= places[i].after != places[0].after
    if length == 1 or length == MAX_SUBSTRING or (varies_before and (varies_after or places[0].after == 0)):
        if not reserve(search.found, (search.count + 1) * sizeof(Substring)):
            return False
        (<Substring*>search.found.data)[search.count] = Substring(total, places[0].place, shorter, length)
        shorter = search.count
        search.count += 1
    if varies_after:
        sort_by_next_symbol(search, places, count)
    while start < count:
        symbol = places[start].after
        total = 0
        end = start
        while end < count and places[end].after == symbol:
            total += places[end].weight
            end += 1
        if symbol == 0 or total < search.min_count:
            end_at(search, places + start, end - start, shorter)
        elif not visit_substring(
            search, places + start, end - start, length + 1, size + search.symbol_sizes[symbol], total, shorter
        ):
            return False
        start = end
    return True
