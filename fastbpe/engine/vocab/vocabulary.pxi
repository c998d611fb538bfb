# A compiled vocabulary as a Python object: its memory, its contents, and single look-ups.

TOKENS_LIMIT = MAX_ROWS
TOKEN_BYTES_LIMIT = MAX_TOKEN_BYTES


cdef struct Merge:
    uint32_t token
    uint32_t split  # the bytes in its left half; 0 if any split will do
    uint32_t priority


cdef int raise_missing_byte(uint8_t byte, str where) except -1:
    raise ValueError(
        f"The vocabulary has no token for the byte 0x{byte:02x} ({bytes([byte])!r}){where}. "
        "Add a rank for every byte that the text can contain."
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

    @property
    def joined_kinds(self):
        """For each kind of character, a bit for each kind that follows it in some token."""
        return self.tables.header.joined_kinds[:KINDS]

    @property
    def rare_joins(self):
        """By two bytes, not 0 if a token has them between two kinds of character that are not usually joined."""
        cdef Block joins = new_block(1 << 16)
        cdef size_t i
        for i in range(1 << 16):
            joins.buffer.data[i] = self.tables.joined_bytes[i] & RARE_JOIN
        return bytes(joins)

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
        cdef InterruptCheck interrupt = start_interrupt_check(&stopped, <PyObject*>errors)
        # A window may end inside a character, which must lie in the eighth that is not trusted.
        window = max(window, <size_t>(32 if self.tables.character_count else 8))
        if length <= FIRST_WINDOW:
            count = merge_long(&self.tables, &scratch.buffer, text.buffer.data, length, window, ids, NULL)
        else:
            with nogil:
                count = merge_long(&self.tables, &scratch.buffer, text.buffer.data, length, window, ids, &interrupt)
        if errors:
            raise errors.pop()
        if count < 0:
            raise MemoryError("Could not allocate memory to merge a piece.")
        missing = symbols_to_ids(&self.tables, ids, count)
        if missing >= 0:
            raise_missing_byte(missing, "")
        return to_list(ids, count)
