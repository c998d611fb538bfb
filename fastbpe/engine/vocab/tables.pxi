# The layout of a compiled vocabulary, and look-ups in it. It is one immutable block of memory
# that holds no pointer, so it is shared by all threads and stored on disk as it is.
#
# A token has a *row*, which is its id unless the ids are sparse. Merging works on *symbols*:
# 0 to 255 are the bytes, and the rest are numbered in order of priority, so that the least
# symbol is the merge to make next. In a rank file that is the order of the rows. A *listed*
# vocabulary brings its own order of merges, and a table gives each symbol's id.

cdef enum:
    TABLE_VERSION = 3  # only marks a file as tables: the digest in its header tells one build's from another's
    SYMBOL_BITS = 21
    NO_SYMBOL = (1 << SYMBOL_BITS) - 1
    MAX_ROWS = 2_000_000
    MAX_TOKEN_BYTES = 65_535
    SHORT_ROW = 15
    LONG_ROW = 0xFE
    EMPTY_ROW = 0xFF
    # A look-up slot is 0 if empty, and otherwise holds a row + 1, this flag, and 10 bits of hash.
    UNREACHABLE = 1 << SYMBOL_BITS  # merging the token's bytes does not give the token
    SLOT_TAG_SHIFT = SYMBOL_BITS + 1
    BUCKET_BITS = 2  # the pair table has four entries for each bucket
    JOINED_BITS = 20
    TIED = 1 << SYMBOL_BITS  # in a priority: this merge, or one that it is built on, shares its priority
    # The uses of a listed vocabulary's tokens
    ORDINARY = 0
    DECODE_ONLY = 1  # no text gives it
    FALLBACK = 2  # a byte of a character that has no token

cdef extern from *:
    const uint32_t NO_ID "UINT32_MAX"


cdef struct Row:
    uint8_t text[SHORT_ROW]  # filled out with 0xFF; in a long row, a 32-bit offset and length
    uint8_t length  # or LONG_ROW, or EMPTY_ROW for an id that no token has


cdef struct Header:
    uint64_t checksum  # of everything after it
    uint64_t version
    uint8_t digest[32]  # of the source, so that one vocabulary's file cannot pass for another's
    uint64_t pair_multiplier
    uint32_t token_count
    uint32_t row_count
    uint32_t max_id
    uint32_t longest_token
    uint32_t long_text_size
    uint32_t slot_bits
    uint32_t pair_bits
    uint32_t sparse
    uint64_t unreachable  # how many tokens have that flag
    uint32_t symbol_count  # after the bytes; 0 if each is its id plus 256
    uint32_t character_count  # 0 if merging starts from bytes, and otherwise the highest character's number + 1
    uint8_t listed
    uint8_t whole_pieces  # a piece that is a token gives that token, reachable or not
    uint8_t drops_bytes  # a byte that has no token is left out before merging, where a rank file would fail
    uint8_t tied
    uint8_t joined_kinds[KINDS]  # as in Rules


cdef struct PairTable:
    uint64_t* entries  # left symbol, right symbol, merged symbol; all ones if empty
    uint32_t* buckets  # a filter, above 8 bits of pilot
    uint64_t multiplier
    uint32_t shift


cdef struct Tables:
    Header* header
    size_t size
    size_t row_count
    size_t slot_mask
    bint sparse
    bint ids_by_table
    bint tied
    bint drops_bytes
    size_t character_count
    Row* rows
    uint32_t* row_ids  # if sparse
    uint8_t* uses  # by row, if listed
    uint8_t* long_text
    uint32_t* slots  # open addressing, from a token's bytes to its row
    uint32_t* ids  # by symbol; NO_ID for a byte that is no token
    uint32_t* characters  # by code point outside ASCII: its symbol, or NO_SYMBOL if it falls back to bytes
    uint32_t* priorities  # by symbol, if some are tied: the least symbol of the same priority, and the flag
    uint32_t* byte_pairs  # the merged symbol of two bytes, or NO_SYMBOL
    PairTable pairs
    uint8_t* joined_characters  # a bit set, by hash: some token holds these two side by side
    uint8_t* joined_bytes  # by two bytes, how tokens hold them: BROKEN_JOIN and RARE_JOIN


cdef inline size_t bucket_count(const PairTable* table) noexcept nogil:
    return <size_t>1 << 64 - table.shift - BUCKET_BITS


cdef inline void* carve(Tables* tables, size_t size) noexcept nogil:
    cdef uintptr_t start = <uintptr_t>tables.header + tables.size
    tables.size += (size + 63) & ~<size_t>63
    return <void*>start


cdef void lay_out(Tables* tables, const Header* header, void* memory) noexcept nogil:
    """Points `tables` into `memory`, and works out its size."""
    tables.header = <Header*>memory
    tables.size = 0
    tables.row_count = header.row_count
    tables.slot_mask = (<size_t>1 << header.slot_bits) - 1
    tables.sparse = header.sparse != 0
    tables.ids_by_table = header.symbol_count or header.listed
    tables.tied = header.tied != 0
    tables.drops_bytes = header.drops_bytes != 0
    tables.character_count = header.character_count
    tables.pairs.multiplier = header.pair_multiplier
    tables.pairs.shift = 64 - header.pair_bits
    carve(tables, sizeof(Header))
    tables.rows = <Row*>carve(tables, sizeof(Row) * header.row_count)
    tables.long_text = <uint8_t*>carve(tables, header.long_text_size)
    tables.slots = <uint32_t*>carve(tables, sizeof(uint32_t) << header.slot_bits)
    tables.row_ids = <uint32_t*>carve(tables, sizeof(uint32_t) * tables.row_count * tables.sparse)
    tables.uses = <uint8_t*>carve(tables, tables.row_count if header.listed else 0)
    tables.ids = <uint32_t*>carve(tables, sizeof(uint32_t) * (256 + header.symbol_count))
    tables.characters = <uint32_t*>carve(tables, sizeof(uint32_t) * header.character_count)
    tables.priorities = <uint32_t*>carve(tables, sizeof(uint32_t) * (256 + header.symbol_count) * tables.tied)
    tables.byte_pairs = <uint32_t*>carve(tables, sizeof(uint32_t) << 16)
    tables.pairs.entries = <uint64_t*>carve(tables, sizeof(uint64_t) << header.pair_bits)
    tables.pairs.buckets = <uint32_t*>carve(tables, sizeof(uint32_t) * bucket_count(&tables.pairs))
    tables.joined_characters = <uint8_t*>carve(tables, (1 << JOINED_BITS) // 8)
    tables.joined_bytes = <uint8_t*>carve(tables, 1 << 16)


cdef inline const uint8_t* row_text(const Tables* tables, size_t row, size_t* length) noexcept nogil:
    cdef const Row* entry = &tables.rows[row]
    if entry.length == LONG_ROW:
        length[0] = load32(entry.text + 4)
        return tables.long_text + load32(entry.text)
    length[0] = entry.length
    return entry.text


cdef inline size_t count_below(const uint32_t* values, size_t count, uint32_t value) noexcept nogil:
    cdef size_t low = 0, high = count, middle
    while low < high:
        middle = (low + high) // 2
        if values[middle] < value:
            low = middle + 1
        else:
            high = middle
    return low


cdef inline bint is_member(const uint32_t* edges, size_t count, uint32_t point) noexcept nogil:
    """For a set that is given as the points at which membership changes."""
    return count_below(edges, count, point + 1) & 1


cdef inline Py_ssize_t find_sorted(const uint32_t* values, size_t count, uint32_t value) noexcept nogil:
    cdef size_t at = count_below(values, count, value)
    return <Py_ssize_t>at if at < count and values[at] == value else -1


cdef inline Py_ssize_t row_of(const Tables* tables, uint32_t token) noexcept nogil:
    if tables.sparse:
        return find_sorted(tables.row_ids, tables.row_count, token)
    if token < tables.row_count and tables.rows[token].length != EMPTY_ROW:
        return token
    return -1


cdef inline bint is_ordinary(const Tables* tables, size_t row) noexcept nogil:
    return tables.rows[row].length != EMPTY_ROW and not (tables.header.listed and tables.uses[row] != ORDINARY)


cdef inline size_t slot_row(uint32_t slot) noexcept nogil:
    return (slot & NO_SYMBOL) - 1


cdef inline uint32_t id_of_row(const Tables* tables, size_t row) noexcept nogil:
    return tables.row_ids[row] if tables.sparse else row


cdef inline uint32_t slot_id(const Tables* tables, uint32_t slot) noexcept nogil:
    return id_of_row(tables, slot_row(slot))


cdef inline size_t first_slot(const Tables* tables, uint64_t hashed) noexcept nogil:
    return (hashed >> 32) & tables.slot_mask


cdef inline size_t next_candidate(const Tables* tables, size_t at, uint64_t hashed) noexcept nogil:
    """The first slot from `at` on that is empty or has the hash's tag."""
    while tables.slots[at] and tables.slots[at] >> SLOT_TAG_SHIFT != hashed >> (32 + SLOT_TAG_SHIFT):
        at = (at + 1) & tables.slot_mask
    return at


cdef inline bint row_equals(const Tables* tables, size_t row, const uint8_t* text, size_t length) noexcept nogil:
    cdef const Row* entry = &tables.rows[row]
    cdef Key key
    if length <= SHORT_ROW:
        key = make_key(text, length)
        key.high ^= <uint64_t>(0xFF ^ length) << 56
        return (load64(entry.text) ^ key.low) | (load64(entry.text + 8) ^ key.high) == 0
    return (
        entry.length == LONG_ROW
        and load32(entry.text + 4) == length
        and same_long_bytes(tables.long_text + load32(entry.text), text, length)
    )


cdef inline size_t find_slot(
    const Tables* tables, size_t at, const uint8_t* text, size_t length, uint64_t hashed
) noexcept nogil:
    """The slot of the token with these bytes, or the empty one where it would go."""
    at = next_candidate(tables, at, hashed)
    while tables.slots[at] and not row_equals(tables, slot_row(tables.slots[at]), text, length):
        at = next_candidate(tables, (at + 1) & tables.slot_mask, hashed)
    return at


cdef inline uint32_t find_token(const Tables* tables, const uint8_t* text, size_t length) noexcept nogil:
    cdef uint64_t hashed = hash_bytes(text, length)
    return tables.slots[find_slot(tables, first_slot(tables, hashed), text, length, hashed)]


cdef inline size_t symbol_limit(const Tables* tables) noexcept nogil:
    return 256 + (tables.header.symbol_count if tables.ids_by_table else tables.row_count)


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
