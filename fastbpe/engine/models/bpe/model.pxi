# BPE behind the model interface: a piece is looked up in the vocabulary, and merged if it is not a token.
#
# The work is bound by memory latency, so each stage runs over all the pieces and prefetches for the next.

cdef struct BpeWork:
    size_t spilled  # ids in the batch's spill
    Miss pending[BATCH_CAPACITY]  # the pieces that have no ids yet
    Lane lanes[LANES]


cdef size_t search_vocabulary(
    const Tables* tables, Batch* batch, const Miss* misses, size_t count, Miss* pending
) noexcept nogil:
    """Sets the values of the pieces that are one token, and lists the others in `pending`. Returns how many."""
    cdef size_t i, unmerged = 0
    cdef uint32_t slot
    cdef bint is_part
    cdef Miss miss
    for i in range(count):
        miss = misses[i]
        miss.place = next_candidate(tables, first_slot(tables, miss.hashed), miss.hashed)
        pending[i] = miss
        prefetch(tables.rows + (tables.slots[miss.place] & NO_SYMBOL) - 1)
    for i in range(count):
        miss = pending[i]
        slot = tables.slots[
            find_slot(tables, miss.place, piece_text(batch, miss.piece), piece_length(batch, miss.piece), miss.hashed)
        ]
        if unlikely(slot & UNREACHABLE):
            # A token that merges cannot reach is itself as a piece, and something else as a part.
            is_part = batch.roles[miss.piece] == PART
            if tables.header.whole_pieces:
                batch.roles[miss.piece] = UNCACHEABLE
            slot = 0 if is_part or not tables.header.whole_pieces else slot
        if slot:
            batch.values[miss.piece] = value_of_id(slot_id(tables, slot))
        else:
            pending[unmerged] = miss
            unmerged += 1
    return unmerged


cdef inline uint32_t* spill_top(const Batch* batch, const BpeWork* work) noexcept nogil:
    return <uint32_t*>batch.spill.data + work.spilled


cdef inline void keep_symbols(
    const Tables* tables, Batch* batch, BpeWork* work, size_t piece, size_t count
) noexcept nogil:
    """Turns the symbols at the top of the spill into the piece's ids."""
    cdef Py_ssize_t missing = symbols_to_ids(tables, spill_top(batch, work), count)
    if unlikely(missing >= 0) and (not batch.fault.kind or piece < batch.faulty_piece):
        batch.fault = Fault(MISSING_BYTE, 0, missing)
        batch.faulty_piece = piece
    batch.values[piece] = value_elsewhere(spill_top(batch, work), count)
    work.spilled += count


cdef bint merge_by_heap(const Tables* tables, Batch* batch, BpeWork* work, size_t piece) noexcept nogil:
    cdef Py_ssize_t symbols = merge_long(
        tables, &batch.scratch, piece_text(batch, piece), piece_length(batch, piece), FIRST_WINDOW,
        spill_top(batch, work), batch.interrupt,
    )
    if symbols < 0:
        batch.fault.kind = RAISED if symbols == WINDOWS_STOPPED else NO_MEMORY
        return False
    keep_symbols(tables, batch, work, piece, symbols)
    return True


cdef inline size_t merge_in_lanes(
    const Tables* tables, Batch* batch, BpeWork* work, size_t count, size_t width
) noexcept nogil:
    """Merges the pending pieces of up to `width` bytes. Returns how many others are left."""
    cdef uint32_t taken[LANES]
    cdef size_t i = 0, piece, lane, lanes, left = 0, length, symbols
    while i < count:
        lanes = 0
        while i < count and lanes < LANES:
            piece = work.pending[i].piece
            i += 1
            length = piece_length(batch, piece)
            if length <= width and not loses_bytes(tables, piece_text(batch, piece), length):
                fill_lane(tables, &work.lanes[lanes], piece_text(batch, piece), length, width)
                taken[lanes] = piece
                lanes += 1
            else:
                work.pending[left].piece = piece
                left += 1
        merge_lanes(tables, work.lanes, lanes, width)
        for lane in range(lanes):
            symbols = read_lane(&work.lanes[lane], piece_length(batch, taken[lane]), spill_top(batch, work))
            if tables.tied and met_a_tie(tables, spill_top(batch, work), symbols):
                merge_by_heap(tables, batch, work, taken[lane])
            else:
                keep_symbols(tables, batch, work, taken[lane], symbols)
    return left


cdef void merge_in_tiles(const Tables* tables, Batch* batch, BpeWork* work, size_t count) noexcept nogil:
    """Merges the pending pieces, of any length. Where tiles do not suit one, the heap takes it."""
    cdef Tile tiles[LANES]
    cdef Tile tile
    cdef Stitching result
    cdef size_t i, lane, lanes, piece, covered = 0, abandoned = SIZE_MAX, suited = 0
    for i in range(count):
        piece = work.pending[i].piece
        if suits_tiles(tables, piece_text(batch, piece), piece_length(batch, piece)):
            work.pending[suited].piece = piece
            suited += 1
        elif not merge_by_heap(tables, batch, work, piece):
            return
    i = 0
    while i < suited:
        lanes = 0
        while i < suited and lanes < LANES:
            piece = work.pending[i].piece
            tile = tiles[lanes] = tile_after(tables, batch, piece, covered)
            fill_lane(
                tables, &work.lanes[lanes], piece_text(batch, piece) + tile.start, tile.stop - tile.start, LANE_BYTES
            )
            lanes, covered = lanes + 1, tile.stop
            if covered == piece_length(batch, piece) or piece == abandoned:
                i, covered = i + 1, 0
        merge_lanes(tables, work.lanes, lanes, LANE_BYTES)
        for lane in range(lanes):
            tile = tiles[lane]
            if tile.piece == abandoned:
                continue
            if not tile.start:
                result = Stitching(spill_top(batch, work), 0, 0, 0, 0, 0, 0)
            if not stitch_lane(tables, &result, &work.lanes[lane], tile) and not stitch_by_heap(
                tables, &result, &batch.scratch, piece_text(batch, tile.piece), tile
            ):
                abandoned = tile.piece
                if not merge_by_heap(tables, batch, work, tile.piece):
                    return
            elif tile.stop == piece_length(batch, tile.piece):
                keep_symbols(tables, batch, work, tile.piece, result.count)
        if i < suited and should_stop(batch.interrupt):
            batch.fault.kind = RAISED
            return


cdef void bpe_encode(const void* data, Batch* batch, const Miss* misses, size_t count) noexcept nogil:
    cdef const Tables* tables = <const Tables*>data
    cdef size_t most_ids = <size_t>batch.bounds[batch.count] - batch.bounds[0] + 8
    if not reserve(&batch.work, sizeof(BpeWork)):
        batch.fault.kind = NO_MEMORY
        return
    cdef BpeWork* work = <BpeWork*>batch.work.data
    count = search_vocabulary(tables, batch, misses, count, work.pending)
    if not count:
        return
    if not reserve(&batch.spill, most_ids * sizeof(uint32_t)):
        batch.fault.kind = NO_MEMORY
        return
    work.spilled = 0
    count = merge_in_lanes(tables, batch, work, count, 16)
    count = merge_in_lanes(tables, batch, work, count, 32)
    count = merge_in_lanes(tables, batch, work, count, LANE_BYTES)
    if count:
        merge_in_tiles(tables, batch, work, count)


cdef inline size_t covered_bytes(
    const Tables* tables, uint32_t token, const uint8_t* text, size_t available
) noexcept nogil:
    """How much of the text the token covers, or 0 if the model dropped the first byte."""
    cdef Py_ssize_t row = row_of(tables, token)
    cdef size_t length = 0, matched = 0, at = 0
    cdef const uint8_t* token_text = row_text(tables, row, &length) if row >= 0 else NULL
    if not tables.drops_bytes or not length:
        return min(length, available)
    # A token that is a whole piece may hold a byte that is otherwise dropped.
    if is_dropped(tables, text[0]) and text[0] != token_text[0]:
        return 0
    while matched < length and at < available:
        matched += text[at] == token_text[matched]
        at += 1
    return at


cdef bint bpe_find_ranges(
    const void* data, Batch* batch, size_t piece, const uint32_t* ids, size_t count, uint32_t* ranges
) noexcept nogil:
    cdef const Tables* tables = <const Tables*>data
    cdef const uint8_t* text = piece_text(batch, piece)
    cdef size_t i, size, at = 0, length = piece_length(batch, piece)
    for i in range(count):
        # Most pieces are one token, whose length then needs no trip to memory.
        size = length - at if i + 1 == count and not tables.drops_bytes else 0
        while not size and at < length:
            size = covered_bytes(tables, ids[i], text + at, length - at)
            at += size == 0
        ranges[2 * i] = min(at, length - 1)
        at += size
        ranges[2 * i + 1] = at
    return True


cdef bint bpe_may_cut(const void* data, const uint8_t* piece, size_t length) noexcept nogil:
    """Only pieces that are unlikely to come again are worth it: CJK phrases, and very long words."""
    if piece[length - 3] < 0xE3 and (length <= LANE_BYTES or piece[length - 1] < 0x80):
        return False
    return not loses_bytes(<const Tables*>data, piece, length)  # dropping a byte brings others together


cdef size_t bpe_find_cuts(const void* data, const uint8_t* text, size_t at, size_t stop, uint32_t* cuts) noexcept nogil:
    return find_cuts(<const Tables*>data, text, at, stop, cuts)


cdef Model bpe_model(const Tables* tables) noexcept:
    return Model(
        tables, bpe_encode, bpe_find_ranges, bpe_may_cut, bpe_find_cuts, tables.header.unreachable != 0,
        0 if tables.drops_bytes else max(tables.header.longest_token, <uint32_t>1), tables.slots, tables.slot_mask,
        <const uint8_t*>tables.rows, sizeof(Row), not tables.drops_bytes, False,
    )
