# Reading compiled tables back from a file, which may be stale, damaged or forged.

cdef uint64_t checksum(const uint8_t* data, size_t size) noexcept nogil:
    """Finds damage, not forgery. Four chains keep the multiplier busy."""
    cdef uint64_t a = 0, b = 1, c = 2, d = 3
    cdef size_t at
    for at in range(8, 64, 8):
        a = mix(load64(data + at), at, a)
    for at in range(64, size, 64):
        a += mix(load64(data + at), load64(data + at + 8), a)
        b += mix(load64(data + at + 16), load64(data + at + 24), b)
        c += mix(load64(data + at + 32), load64(data + at + 40), c)
        d += mix(load64(data + at + 48), load64(data + at + 56), d)
    return mix(a, b, mix(c, d, size))


def checksum_of(data):
    """Returns 8 bytes that any damage to the data is all but sure to change."""
    cdef View view = View(data, PyBUF_SIMPLE)
    cdef const uint8_t* start = <const uint8_t*>view.buffer.buf
    cdef size_t size = view.buffer.len, whole = size - size % 64
    cdef uint8_t ends[128]
    memset(ends, 0, sizeof(ends))
    memcpy(ends + 8, start, min(size, <size_t>8))
    memcpy(ends + 64, start + whole, size - whole)
    cdef uint64_t result = mix(checksum(ends, 128), checksum(start, whole) if whole else 0, size)
    return (<const char*>&result)[:8]


def table_checksum(bytes data not None):
    """For tests, which change stored tables on purpose."""
    return checksum(data, len(data)) if data and len(data) % 64 == 0 else 0


cdef bint is_in_bounds(const Tables* tables) noexcept nogil:
    """Whether every index in the tables is safe to follow, whatever wrote them."""
    cdef size_t i, symbols = symbol_limit(tables), empty_slots = 0
    cdef uint32_t value
    cdef bint wrong = False
    cdef const Row* row
    for i in range(tables.row_count):
        row = &tables.rows[i]
        if unlikely(row.length > SHORT_ROW) and row.length != EMPTY_ROW:
            wrong |= row.length != LONG_ROW or load32(row.text + 4) > MAX_TOKEN_BYTES
            wrong |= <size_t>load32(row.text) + load32(row.text + 4) > tables.header.long_text_size
    for i in range(tables.slot_mask + 1):
        value = tables.slots[i]
        empty_slots += value == 0
        wrong |= (value != 0) & (<uint32_t>((value & NO_SYMBOL) - 1) >= <uint32_t>tables.row_count)
    for i in range(1 << 16):
        wrong |= (tables.byte_pairs[i] >= <uint32_t>symbols) & (tables.byte_pairs[i] != NO_SYMBOL)
    for i in range(tables.character_count):
        wrong |= (tables.characters[i] >= <uint32_t>symbols) & (tables.characters[i] != NO_SYMBOL)
    if tables.tied:
        for i in range(symbols):
            wrong |= (tables.priorities[i] & NO_SYMBOL) >= symbols
    for i in range(<size_t>1 << tables.header.pair_bits):
        wrong |= is_bad_pair(tables.pairs.entries[i], symbols)
    return empty_slots and not wrong


cdef inline bint is_bad_pair(uint64_t entry, uint32_t symbols) noexcept nogil:
    cdef uint32_t merged = entry & NO_SYMBOL, right = entry >> SYMBOL_BITS & NO_SYMBOL
    cdef uint32_t left = entry >> 2 * SYMBOL_BITS
    return (merged != NO_SYMBOL) & ((left >= symbols) | (right >= symbols) | (merged >= symbols))


def read_vocabulary(file, bytes digest not None):
    """Reads tables from a binary file. None if they are stale, damaged or another vocabulary's."""
    cdef Header header
    cdef bytes head = file.read(sizeof(Header))
    if len(head) != sizeof(Header):
        return None
    memcpy(&header, PyBytes_AS_STRING(head), sizeof(Header))
    if (
        header.version != TABLE_VERSION
        or header.digest[:32] != digest
        or not 0 < header.row_count <= MAX_ROWS
        or header.symbol_count > MAX_ROWS
        or header.character_count > 0x110000
        or (header.tied and not header.listed)
        or not 0 < header.slot_bits <= 26
        or not BUCKET_BITS < header.pair_bits <= 26
    ):
        return None
    cdef Tables layout
    lay_out(&layout, &header, NULL)
    if file.seek(0, os.SEEK_END) != layout.size:
        return None

    cdef Vocabulary vocabulary = Vocabulary.__new__(Vocabulary)
    vocabulary.allocate(&header)
    cdef size_t rest = layout.size - sizeof(Header)
    file.seek(sizeof(Header))
    with PyMemoryView_FromMemory(<char*>(vocabulary.tables.header + 1), rest, PyBUF_WRITE) as memory:
        if file.readinto(memory) != rest:
            return None
    if checksum(<uint8_t*>vocabulary.tables.header, layout.size) != header.checksum:
        return None
    return vocabulary if is_in_bounds(&vocabulary.tables) else None
