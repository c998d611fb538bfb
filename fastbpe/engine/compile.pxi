# Building a vocabulary's tables from its tokens.
#
# In a rank file, any split of a token into two tokens may merge. But the merges inside a token
# happen in the same order wherever it stands, so only one split is ever used: the last merge when
# the token's own bytes are merged. Keeping that one alone halves the pair table.

cdef enum:
    MAX_PAIR_TABLE_TRIES = 100


cdef uint32_t bits_for(size_t count) noexcept nogil:
    """The size, as a power of two, of a hash table that is at most 80% full."""
    cdef uint32_t bits = 4
    while (<size_t>4 << bits) < 5 * count:
        bits += 1
    return bits


cdef int store_tokens(
    Tables* tables, const uint8_t* text, const uint32_t* lengths, const uint32_t* ids
) except -1:
    cdef size_t i, row, at, length
    cdef uint32_t long_offset = 0
    cdef uint64_t hashed
    memset(tables.rows, 0xFF, sizeof(Row) * tables.row_count)
    memset(tables.ids, 0xFF, sizeof(uint32_t) * 256)
    for i in range(tables.header.token_count):
        length = lengths[i]
        row = i if tables.sparse else ids[i]
        hashed = hash_bytes(text, length)
        at = find_slot(tables, first_slot(tables, hashed), text, length, hashed)
        if tables.slots[at]:
            raise ValueError(f"The token {text[:length]!r} is in the vocabulary twice. Keep one of its ranks.")
        tables.slots[at] = <uint32_t>(hashed >> (32 + SLOT_TAG_SHIFT) << SLOT_TAG_SHIFT) | (row + 1)
        if tables.sparse:
            tables.ids[256 + row] = ids[i]
        if length == 1:
            tables.ids[text[0]] = ids[i]
        if length <= SHORT_ROW:
            memcpy(tables.rows[row].text, text, length)
            tables.rows[row].length = length
        else:
            memcpy(tables.long_text + long_offset, text, length)
            memcpy(tables.rows[row].text, &long_offset, 4)
            memcpy(tables.rows[row].text + 4, &lengths[i], 4)
            tables.rows[row].length = LONG_ROW
            long_offset += length
        note_joins(tables, text, length)
        text += length
    return 0


cdef Block rows_by_length(const Tables* tables):
    """The rows of tokens of two or more bytes, shortest first."""
    cdef Block counts = zeroed_block(sizeof(uint32_t) * (tables.header.longest_token + 3))
    cdef Block order = new_block(sizeof(uint32_t) * tables.row_count)
    cdef uint32_t* starts = <uint32_t*>counts.buffer.data
    cdef size_t row, length
    for row in range(tables.row_count):
        row_text(tables, row, &length)
        if tables.rows[row].length != EMPTY_ROW and length > 1:
            starts[length + 1] += 1
    for length in range(tables.header.longest_token + 1):
        starts[length + 1] += starts[length]
    order.size = sizeof(uint32_t) * starts[tables.header.longest_token + 1]
    for row in range(tables.row_count):
        row_text(tables, row, &length)
        if tables.rows[row].length != EMPTY_ROW and length > 1:
            (<uint32_t*>order.buffer.data)[starts[length]] = row
            starts[length] += 1
    return order


cdef int find_pairs(Tables* tables) except -1:
    """Fills a draft table. Shortest first, a token's bytes merge to two symbols, its pair, or it has none."""
    cdef Block scratch = new_block(0), order = rows_by_length(tables)
    cdef size_t i, row, length
    cdef const uint8_t* text
    cdef const Node* nodes
    cdef uint64_t hashed, key
    memset(tables.pairs.entries, 0xFF, sizeof(uint64_t) << (64 - tables.pairs.shift))
    for i in range(1 << 16):
        tables.byte_pairs[i] = NO_SYMBOL
    for i in range(order.size // sizeof(uint32_t)):
        give_way()
        row = (<uint32_t*>order.buffer.data)[i]
        text = row_text(tables, row, &length)
        if length == 2:
            tables.byte_pairs[load16(text)] = 256 + row
            continue
        nodes = heap_merge(tables, &scratch.buffer, text, length)
        if nodes == NULL:
            raise MemoryError("Could not allocate memory to compile the vocabulary.")
        if nodes[nodes[0].next].next != length:
            hashed = hash_bytes(text, length)
            tables.slots[find_slot(tables, first_slot(tables, hashed), text, length, hashed)] |= UNREACHABLE
            tables.header.unreachable += 1
        else:
            key = pair_key(nodes[0].symbol, nodes[nodes[0].next].symbol)
            draft_home(&tables.pairs, key)[0] = key | (256 + row)
    return 0


cdef int build_pair_table(Tables* tables) except -1:
    cdef Block entries = new_block(sizeof(uint64_t) << tables.header.pair_bits + 1)
    cdef Tables draft = tables[0]
    cdef uint64_t attempt
    draft.pairs = PairTable(<uint64_t*>entries.buffer.data, NULL, 1, tables.pairs.shift - 1)
    find_pairs(&draft)
    for attempt in range(MAX_PAIR_TABLE_TRIES):
        tables.pairs.multiplier = tables.header.pair_multiplier = mix(attempt, 1, 0) | 1
        if fill_pair_table(&tables.pairs, &draft.pairs):
            return 0
    raise ValueError("The vocabulary's merges do not fit a hash table. Please report this vocabulary.")


cdef Header plan_tables(const uint32_t* lengths, const uint32_t* ids, size_t count, size_t text_size) except *:
    cdef Header header
    cdef size_t i, total = 0
    memset(&header, 0, sizeof(Header))
    if not 0 < count <= MAX_ROWS:
        raise ValueError(f"A vocabulary needs from 1 to {MAX_ROWS:,} tokens, and this one has {count:,}.")
    if text_size >= 1 << 28:
        raise ValueError("The vocabulary's tokens hold over 256 MiB of text, which is the limit.")
    for i in range(count):
        if i and ids[i] <= ids[i - 1]:
            raise ValueError(f"The rank {ids[i]} is repeated or out of order. Give each token its own rank.")
        if lengths[i] > MAX_TOKEN_BYTES:
            raise ValueError(
                f"The token of rank {ids[i]} has {lengths[i]:,} bytes, and the limit is {MAX_TOKEN_BYTES:,}."
            )
        total += lengths[i]
        header.longest_token = max(header.longest_token, lengths[i])
        header.long_text_size += lengths[i] if lengths[i] > SHORT_ROW else 0
    if total != text_size:
        raise ValueError("The vocabulary is damaged: its token lengths do not add up to its text.")
    header.max_id = ids[count - 1]
    if header.max_id == NO_ID:
        raise ValueError(f"The rank {NO_ID} is reserved. Use a smaller one.")
    header.version = TABLE_VERSION
    header.token_count = count
    header.sparse = header.max_id >= min(<size_t>MAX_ROWS, 2 * count + 4096)
    header.row_count = count if header.sparse else header.max_id + 1
    header.slot_bits = bits_for(2 * count)
    header.pair_bits = bits_for(count)
    return header


def compile_vocabulary(bytes text not None, bytes lengths not None, bytes ids not None, bytes digest not None):
    """Compiles tokens, given in order of id as their joined text and two arrays of uint32."""
    if len(lengths) != len(ids) or len(ids) % 4 or len(digest) != 32:
        raise ValueError("The vocabulary is damaged: it does not have one length for each id.")
    cdef const uint32_t* length_array = <const uint32_t*>PyBytes_AS_STRING(lengths)
    cdef const uint32_t* id_array = <const uint32_t*>PyBytes_AS_STRING(ids)
    cdef Header header = plan_tables(length_array, id_array, len(ids) // 4, len(text))
    cdef Block padded = padded_copy(text)
    cdef Vocabulary vocabulary = Vocabulary.__new__(Vocabulary)
    memcpy(header.digest, PyBytes_AS_STRING(digest), 32)
    vocabulary.allocate(&header)
    store_tokens(&vocabulary.tables, padded.buffer.data, length_array, id_array)
    build_pair_table(&vocabulary.tables)
    vocabulary.tables.header.checksum = checksum(&vocabulary.tables)
    return vocabulary
