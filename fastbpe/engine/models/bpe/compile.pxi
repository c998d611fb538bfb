# Building a vocabulary's tables from its tokens.
#
# In a rank file, any split of a token into two tokens may merge. But the merges inside a token
# happen in the same order wherever it stands, so only one split is ever used: the last merge when
# the token's own bytes are merged. Keeping that one alone halves the pair table. The same holds
# for a list of merges, which may name several splits of a token.

cdef enum:
    MAX_PAIR_TABLE_TRIES = 100


cdef struct Listing:
    # Merge i is symbol 256 + i. The characters' symbols come after those.
    const Merge* merges
    size_t count
    const uint8_t* uses  # by token; NULL for a rank file
    bint by_character
    uint32_t* last  # by row: 1 + its last merge, or 0
    uint32_t* earlier  # by merge: the same for the one before it


cdef uint32_t bits_for(size_t count) noexcept nogil:
    """The size, as a power of two, of a hash table that is at most 80% full."""
    cdef uint32_t bits = 4
    while (<size_t>4 << bits) < 5 * count:
        bits += 1
    return bits


cdef int index_token(Tables* tables, size_t row, const uint8_t* text, size_t length) except -1:
    cdef uint64_t hashed = hash_bytes(text, length)
    cdef size_t at = find_slot(tables, first_slot(tables, hashed), text, length, hashed)
    if tables.slots[at]:
        raise ValueError(f"The token {text[:length]!r} is in the vocabulary twice. Keep one of its ranks.")
    tables.slots[at] = <uint32_t>(hashed >> (32 + SLOT_TAG_SHIFT) << SLOT_TAG_SHIFT) | (row + 1)
    if length == 1:
        tables.ids[text[0]] = id_of_row(tables, row)
    note_joins(tables, text, length)
    return 0


cdef int store_tokens(
    Tables* tables, const Listing* listing, const uint8_t* text, const uint32_t* lengths, const uint32_t* ids
) except -1:
    cdef size_t i, row, length
    cdef uint32_t long_offset = 0
    memset(tables.rows, 0xFF, sizeof(Row) * tables.row_count)
    memset(tables.ids, 0xFF, sizeof(uint32_t) * 256)
    for i in range(tables.header.token_count):
        length = lengths[i]
        row = i if tables.sparse else ids[i]
        if tables.sparse:
            tables.row_ids[row] = ids[i]
        if listing.uses != NULL:
            tables.uses[row] = listing.uses[i]
        elif tables.sparse:
            tables.ids[256 + row] = ids[i]
        if listing.uses == NULL or listing.uses[i] == ORDINARY:
            index_token(tables, row, text, length)
        elif listing.uses[i] == FALLBACK and length == 1 and tables.ids[text[0]] == NO_ID:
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
        text += length
    return 0


cdef inline bint is_wide_character(const uint8_t* text, size_t length) noexcept nogil:
    return length > 1 and length == character_size(text[0])


cdef int number_symbols(Tables* tables, Listing* listing) except -1:
    """Gives symbols to a listed vocabulary's merges and characters."""
    cdef const Merge* merges = listing.merges
    cdef size_t i, length, symbol = 256 + listing.count, first = 0
    cdef const uint8_t* text
    cdef Py_ssize_t row
    cdef bint tied
    for i in range(listing.count):
        row = row_of(tables, merges[i].token)
        if row < 0 or not is_ordinary(tables, row):
            raise ValueError(
                f"The vocabulary is damaged: merge {i} gives the id {merges[i].token}, which is not a token."
            )
        tables.ids[256 + i] = merges[i].token
        listing.earlier[i] = listing.last[row]
        listing.last[row] = i + 1
        if tables.tied:
            first = first if merges[i].priority == merges[first].priority else i
            tied = first != i or (i + 1 < listing.count and merges[i + 1].priority == merges[i].priority)
            tables.priorities[256 + i] = 256 + first | TIED * tied
    for i in range(tables.character_count):
        tables.characters[i] = NO_SYMBOL
    if listing.by_character:
        for row in range(tables.row_count):
            text = row_text(tables, row, &length)
            if is_ordinary(tables, row) and is_wide_character(text, length):
                tables.characters[decode_character(text)] = symbol
                tables.ids[symbol] = id_of_row(tables, row)
                symbol += 1
    return 0


cdef Block rows_by_length(const Tables* tables):
    """The rows of ordinary tokens of two or more bytes, shortest first."""
    cdef Block counts = zeroed_block(sizeof(uint32_t) * (tables.header.longest_token + 3))
    cdef Block order = new_block(sizeof(uint32_t) * tables.row_count)
    cdef uint32_t* starts = <uint32_t*>counts.buffer.data
    cdef size_t row, length
    for row in range(tables.row_count):
        row_text(tables, row, &length)
        if is_ordinary(tables, row) and length > 1:
            starts[length + 1] += 1
    for length in range(tables.header.longest_token + 1):
        starts[length + 1] += starts[length]
    order.size = sizeof(uint32_t) * starts[tables.header.longest_token + 1]
    for row in range(tables.row_count):
        row_text(tables, row, &length)
        if is_ordinary(tables, row) and length > 1:
            (<uint32_t*>order.buffer.data)[starts[length]] = row
            starts[length] += 1
    return order


cdef uint32_t symbol_for(const Listing* listing, size_t row, size_t split) noexcept nogil:
    """The symbol that two halves of a token merge to, if they may. Of two listings, the later counts."""
    if listing.uses == NULL:
        return 256 + row
    cdef size_t at = listing.last[row]
    while at and listing.merges[at - 1].split not in (split, 0):
        at = listing.earlier[at - 1]
    return 255 + at if at else NO_SYMBOL


cdef int find_pairs(Tables* tables, const Listing* listing) except -1:
    """Fills a draft table. Shortest first, a token's bytes merge to two symbols, its pair, or it has none."""
    cdef Block scratch = new_block(0), order = rows_by_length(tables)
    cdef size_t i, row, length = 0, split
    cdef const uint8_t* text
    cdef const Node* nodes
    cdef uint32_t symbol, left, right
    cdef uint64_t hashed
    memset(tables.pairs.entries, 0xFF, sizeof(uint64_t) << (64 - tables.pairs.shift))
    for i in range(1 << 16):
        tables.byte_pairs[i] = NO_SYMBOL
    for i in range(order.size // sizeof(uint32_t)):
        if i % 64 == 0 or length > LANE_BYTES:
            give_way()
        # The tables are far larger than the CPU's caches.
        row = (<uint32_t*>order.buffer.data)[min(i + 4, order.size // sizeof(uint32_t) - 1)]
        prefetch(tables.rows + row)
        if listing.last != NULL:
            prefetch(listing.last + row)
        row = (<uint32_t*>order.buffer.data)[i]
        text = row_text(tables, row, &length)
        nodes = heap_merge(tables, &scratch.buffer, text, length)
        if nodes == NULL:
            raise MemoryError("Could not allocate memory to compile the vocabulary.")
        split = nodes[0].next
        if split == length:  # a character
            continue
        symbol = symbol_for(listing, row, split) if nodes[split].next == length else NO_SYMBOL
        if symbol == NO_SYMBOL:
            hashed = hash_bytes(text, length)
            tables.slots[find_slot(tables, first_slot(tables, hashed), text, length, hashed)] |= UNREACHABLE
            tables.header.unreachable += 1
            continue
        left, right = nodes[0].symbol, nodes[split].symbol
        if length == 2:
            tables.byte_pairs[load16(text)] = symbol
        else:
            draft_home(&tables.pairs, pair_key(left, right))[0] = pair_key(left, right) | symbol
        if tables.tied:
            tables.priorities[symbol] |= (tables.priorities[left] | tables.priorities[right]) & TIED
        if listing.by_character:
            note_kinds(tables, text, length)
    return 0


cdef int build_pair_table(Tables* tables, const Listing* listing) except -1:
    cdef Block entries = new_block(sizeof(uint64_t) << tables.header.pair_bits + 1)
    cdef Tables draft = tables[0]
    cdef uint64_t attempt
    draft.pairs = PairTable(<uint64_t*>entries.buffer.data, NULL, 1, tables.pairs.shift - 1)
    find_pairs(&draft, listing)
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
    header.symbol_count = count if header.sparse else 0
    header.whole_pieces = True
    header.slot_bits = bits_for(2 * count)
    header.pair_bits = bits_for(count)
    return header


cdef int plan_listing(Header* header, const Listing* listing, const uint8_t* text, const uint32_t* lengths) except -1:
    cdef size_t i, symbols = listing.count
    header.listed = True
    header.character_count = listing.by_character
    for i in range(1, listing.count):
        if listing.merges[i].priority < listing.merges[i - 1].priority:
            raise ValueError("The vocabulary is damaged: its merges are out of order.")
        header.tied |= listing.merges[i].priority == listing.merges[i - 1].priority
    if listing.by_character:
        for i in range(header.token_count):
            if listing.uses[i] == ORDINARY:
                PyUnicode_DecodeUTF8(<const char*>text, lengths[i], NULL)  # so that its characters can be read
                if is_wide_character(text, lengths[i]):
                    header.character_count = max(header.character_count, decode_character(text) + 1)
                    symbols += 1
            text += lengths[i]
    if symbols > MAX_ROWS:
        raise ValueError(f"The vocabulary has {listing.count:,} merges, and the limit is {MAX_ROWS:,}.")
    header.symbol_count = symbols
    return 0


cdef bint lacks_a_byte(const Tables* tables) noexcept nogil:
    """Of those that UTF-8 uses."""
    cdef size_t byte
    for byte in range(0xF5):
        if tables.ids[byte] == NO_ID and byte != 0xC0 and byte != 0xC1:
            return True
    return False


def compile_vocabulary(
    bytes text not None, bytes lengths not None, bytes ids not None, bytes digest not None, merge_list=None
):
    """Compiles tokens, given in order of id as their joined text and two arrays of uint32.

    Without a `spec.MergeList`, an id is also a priority.
    """
    if len(lengths) != len(ids) or len(ids) % 4 or len(digest) != 32:
        raise ValueError("The vocabulary is damaged: it does not have one length for each id.")
    cdef const uint32_t* length_array = <const uint32_t*>PyBytes_AS_STRING(lengths)
    cdef const uint32_t* id_array = <const uint32_t*>PyBytes_AS_STRING(ids)
    cdef Header header = plan_tables(length_array, id_array, len(ids) // 4, len(text))
    cdef Block padded = padded_copy(text), links
    cdef Listing listing = Listing(NULL, 0, NULL, False, NULL, NULL)
    cdef bytes merges, uses
    if merge_list is not None:
        merges, uses = merge_list.merges, merge_list.uses
        if len(merges) % sizeof(Merge) or len(uses) != header.token_count:
            raise ValueError("The vocabulary is damaged: its list of merges is truncated.")
        listing.merges, listing.count = <const Merge*>PyBytes_AS_STRING(merges), len(merges) // sizeof(Merge)
        listing.uses, listing.by_character = uses, merge_list.by_character
        links = zeroed_block(sizeof(uint32_t) * (header.row_count + listing.count))
        listing.last = <uint32_t*>links.buffer.data
        listing.earlier = listing.last + header.row_count
        plan_listing(&header, &listing, padded.buffer.data, length_array)
        header.whole_pieces = bool(merge_list.whole_pieces)

    cdef Vocabulary vocabulary = Vocabulary.__new__(Vocabulary)
    cdef Tables* tables = &vocabulary.tables
    memcpy(header.digest, PyBytes_AS_STRING(digest), 32)
    vocabulary.allocate(&header)
    store_tokens(tables, &listing, padded.buffer.data, length_array, id_array)
    if header.listed:
        number_symbols(tables, &listing)
    build_pair_table(tables, &listing)
    if header.listed and not listing.by_character:
        tables.header.drops_bytes = tables.drops_bytes = lacks_a_byte(tables)
    tables.header.checksum = checksum(<uint8_t*>tables.header, tables.size)
    return vocabulary
