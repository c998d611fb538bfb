# A compiled vocabulary as a Python object: its memory, its file, and single look-ups.

TABLE_FORMAT = TABLE_VERSION
MOST_TOKENS = MAX_ROWS
MOST_TOKEN_BYTES = MAX_TOKEN_BYTES


cdef struct Merge:
    uint32_t token
    uint32_t split  # the bytes in its left half; 0 if any split will do
    uint32_t priority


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


def table_checksum(bytes data not None):
    """For tests, which change stored tables on purpose."""
    return checksum(data, len(data)) if data and len(data) % 64 == 0 else 0


cdef inline size_t symbol_limit(const Tables* tables) noexcept nogil:
    return 256 + (tables.header.symbol_count if tables.ids_by_table else tables.row_count)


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
    for i in range(<size_t>1 << tables.header.pair_bits):
        wrong |= is_bad_pair(tables.pairs.entries[i], symbols)
    return empty_slots and not wrong


cdef inline bint is_bad_pair(uint64_t entry, uint32_t symbols) noexcept nogil:
    cdef uint32_t merged = entry & NO_SYMBOL, right = entry >> SYMBOL_BITS & NO_SYMBOL
    cdef uint32_t left = entry >> 2 * SYMBOL_BITS
    return (merged != NO_SYMBOL) & ((left >= symbols) | (right >= symbols) | (merged >= symbols))


cdef int raise_missing_byte(uint8_t byte, str where) except -1:
    raise ValueError(
        f"The vocabulary has no token for the byte 0x{byte:02x} ({bytes([byte])!r}){where}. "
        "Give every byte that the text can hold a rank."
    )


@cython.final
cdef class Vocabulary:
    """Compiled tables. Made by `compile_vocabulary` or `read_vocabulary`."""

    cdef Tables tables
    cdef object __weakref__

    def __init__(self):
        raise TypeError("Use compile_vocabulary or read_vocabulary.")

    def __dealloc__(self):
        unmap_memory(self.tables.header, self.tables.size)

    cdef int allocate(self, const Header* header) except -1:
        lay_out(&self.tables, header, NULL)
        lay_out(&self.tables, header, map_memory(self.tables.size))
        if self.tables.header == NULL:
            raise MemoryError("Could not allocate the vocabulary's tables.")
        self.tables.header[0] = header[0]
        return 0

    def __getbuffer__(self, Py_buffer* view, int flags):
        PyBuffer_FillInfo(view, self, self.tables.header, self.tables.size, True, flags)

    def __len__(self):
        return self.tables.header.token_count

    @property
    def max_id(self):
        return self.tables.header.max_id

    @property
    def longest_token(self):
        return self.tables.header.longest_token

    @property
    def listed(self):
        return self.tables.header.listed != 0

    @property
    def by_character(self):
        return self.tables.character_count != 0

    @property
    def whole_pieces(self):
        return self.tables.header.whole_pieces != 0

    @property
    def has_unreachable(self):
        return self.tables.header.unreachable != 0

    def ranks(self):
        """Every ordinary token and its id, in order of id."""
        cdef size_t row, length
        cdef const uint8_t* text
        cdef dict ranks = {}
        for row in range(self.tables.row_count):
            if is_ordinary(&self.tables, row):
                text = row_text(&self.tables, row, &length)
                ranks[text[:length]] = id_of_row(&self.tables, row)
        return ranks

    def packed(self):
        """The tokens as `compile_vocabulary` takes them."""
        cdef Block text = new_block(0), lengths = new_block(4 * self.tables.row_count)
        cdef Block ids = new_block(4 * self.tables.row_count)
        cdef size_t row, length, count = 0
        cdef const uint8_t* token
        for row in range(self.tables.row_count):
            if self.tables.rows[row].length != EMPTY_ROW:
                token = row_text(&self.tables, row, &length)
                require(&text.buffer, text.size + length)
                memcpy(text.buffer.data + text.size, token, length)
                text.size += length
                (<uint32_t*>lengths.buffer.data)[count] = length
                (<uint32_t*>ids.buffer.data)[count] = id_of_row(&self.tables, row)
                count += 1
        lengths.size = ids.size = 4 * count
        return bytes(text), bytes(lengths), bytes(ids)

    def uses(self):
        """A byte for each of those tokens."""
        cdef size_t row
        return bytes([
            self.tables.uses[row] if self.tables.header.listed else ORDINARY
            for row in range(self.tables.row_count) if self.tables.rows[row].length != EMPTY_ROW
        ])

    def merges(self):
        """The merges that can happen, as `compile_vocabulary` takes them."""
        cdef const Tables* tables = &self.tables
        cdef Block splits_block = zeroed_block(sizeof(uint32_t) * symbol_limit(tables))
        cdef Block merges = new_block(sizeof(Merge) * symbol_limit(tables))
        cdef uint32_t* splits = <uint32_t*>splits_block.buffer.data
        cdef uint32_t symbol, priority = 0, last = NO_SYMBOL
        cdef size_t i, count = 0
        for i in range(1 << 16):
            if tables.byte_pairs[i] != NO_SYMBOL:
                splits[tables.byte_pairs[i]] = 1
        for i in range(<size_t>1 << tables.header.pair_bits):
            symbol = tables.pairs.entries[i] & NO_SYMBOL
            if symbol != NO_SYMBOL:
                splits[symbol] = symbol_size(tables, tables.pairs.entries[i] >> 2 * SYMBOL_BITS)
        for symbol in range(256, symbol_limit(tables)):
            if splits[symbol]:
                priority += priority_of(tables, symbol) != last
                last = priority_of(tables, symbol)
                (<Merge*>merges.buffer.data)[count] = Merge(id_of_symbol(tables, symbol), splits[symbol], priority)
                count += 1
        merges.size = sizeof(Merge) * count
        return bytes(merges)

    def find(self, bytes token not None):
        """The token's id, or None."""
        cdef Block text = padded_copy(token)
        cdef uint32_t slot = find_token(&self.tables, text.buffer.data, len(token))
        return slot_id(&self.tables, slot) if slot else None

    def merge(self, bytes piece not None, size_t window=FIRST_WINDOW):
        """Ids by merges alone. A window as long as the piece gives the plain heap merge."""
        cdef size_t length = len(piece)
        if length == 0:
            return []
        if length >= 1 << 31:
            raise ValueError("A single piece is limited to 2 GiB. Split the input.")
        cdef Block text = padded_copy(piece), symbols = new_block(length * sizeof(uint32_t))
        cdef Block scratch = new_block(0)
        cdef uint32_t* ids = <uint32_t*>symbols.buffer.data
        cdef Py_ssize_t count, missing
        cdef list errors = []
        cdef size_t stopped = False
        cdef Watch watch = start_watch(&stopped, <PyObject*>errors)
        # A window may end inside a character, which must lie in the eighth that is not trusted.
        window = max(window, <size_t>(32 if self.tables.character_count else 8))
        if length <= FIRST_WINDOW:
            count = merge_long(&self.tables, &scratch.buffer, text.buffer.data, length, window, ids, NULL)
        else:
            with nogil:
                count = merge_long(&self.tables, &scratch.buffer, text.buffer.data, length, window, ids, &watch)
        if errors:
            raise errors.pop()
        if count < 0:
            raise MemoryError("Could not allocate memory to merge a piece.")
        missing = symbols_to_ids(&self.tables, ids, count)
        if missing >= 0:
            raise_missing_byte(missing, "")
        return to_list(ids, count)


cdef inline uint32_t id_of_symbol(const Tables* tables, uint32_t symbol) noexcept nogil:
    # Arithmetic spares a read from far away.
    cdef uint32_t token = tables.ids[symbol if tables.ids_by_table else symbol & 0xFF]
    return token if tables.ids_by_table | (symbol < 256) else symbol - 256


cdef size_t symbol_size(const Tables* tables, uint32_t symbol) noexcept nogil:
    cdef Py_ssize_t row = row_of(tables, id_of_symbol(tables, symbol))
    cdef size_t length = 1
    if symbol >= 256 and row >= 0:
        row_text(tables, row, &length)
    return length


cdef inline Py_ssize_t symbols_to_ids(const Tables* tables, uint32_t* values, size_t count) noexcept nogil:
    """In place. Returns a byte that is left over and has no token, or -1."""
    cdef size_t i
    cdef uint32_t token, symbol
    for i in range(count):
        symbol = values[i]
        token = id_of_symbol(tables, symbol)
        if unlikely(token == NO_ID):
            return symbol & 0xFF
        values[i] = token
    return -1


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
