# From a batch of pieces to their ids: the cache, then the vocabulary, then merges.
#
# The work is bound by memory latency, so each stage runs over the whole batch and prefetches
# what the next one reads.

cdef enum:
    BATCH_CAPACITY = 4352
    SEEN_BITS = 10
    # Roles
    PIECE = 0
    PART = 1  # cut from a piece, so encoded by merges alone; marked only if that can matter
    PRESET = 2  # its value is given: a special token, or text that the pattern skips
    # Faults
    NO_MEMORY = 1
    MISSING_BYTE = 2
    INVALID_UTF8 = 3
    REFUSED_SPECIAL = 4
    TOO_LONG = 5
    RAISED = 6  # by the splitter or a signal handler; the request has the exception


cdef struct Miss:
    uint64_t hashed
    uint32_t piece
    uint32_t place  # in the arena or the vocabulary's slots


cdef struct Repeat:
    uint16_t piece
    uint16_t earlier


cdef struct Fault:
    int kind
    size_t span
    size_t detail  # the byte, or the index of the special token


cdef struct Batch:
    const Tables* tables
    const Kernel* kernel
    Watch* watch  # or NULL
    const uint8_t* text
    PieceCache cache
    Buffer spill  # the ids of merged pieces
    size_t spilled
    Buffer heap
    Fault fault
    size_t faulty_piece
    size_t count
    size_t repeat_count
    uint32_t bounds[BATCH_CAPACITY + 1]  # piece i is text[bounds[i]:bounds[i + 1]]
    uint8_t roles[BATCH_CAPACITY]
    Value values[BATCH_CAPACITY]
    uint32_t missed[BATCH_CAPACITY]
    Miss uncached[BATCH_CAPACITY]
    Miss long_pieces[BATCH_CAPACITY]
    uint16_t seen[1 << SEEN_BITS]  # by hash, a likely place in `uncached`
    Repeat repeats[BATCH_CAPACITY]
    Lane lanes[LANES]


cdef inline const uint8_t* piece_text(const Batch* batch, size_t piece) noexcept nogil:
    return batch.text + batch.bounds[piece]


cdef inline size_t piece_length(const Batch* batch, size_t piece) noexcept nogil:
    return batch.bounds[piece + 1] - batch.bounds[piece]


cdef inline size_t probe_cache(Batch* batch) noexcept nogil:
    """Sets every value from the piece's first place, and lists the pieces for which that is wrong."""
    cdef const Entry* entries = batch.cache.entries
    cdef const uint8_t* text = batch.text
    cdef uint32_t shift = batch.cache.shift
    cdef size_t i, place, count = batch.count, missed = 0
    cdef Key key
    if batch.kernel.probe:
        memset(batch.bounds + count + 1, 0, 8 * sizeof(uint32_t))
        return batch.kernel.probe(entries, shift, text, batch.bounds, count, batch.values, batch.missed)
    # Between the loops, `values` holds keys and `missed` holds places.
    for i in range(count):
        key = make_key(text + batch.bounds[i], piece_length(batch, i))
        place = entry_index(key, shift)
        prefetch(&entries[place])
        batch.missed[i] = place
        batch.values[i] = Value(key.low, key.high)
    for i in range(count):
        place = batch.missed[i]
        batch.missed[missed] = i
        missed += differ16(&entries[place].key, &batch.values[i])
        copy16(&batch.values[i], &entries[place].value)
    return missed


cdef inline bint same_pieces(const Batch* batch, size_t a, size_t b) noexcept nogil:
    cdef size_t length = piece_length(batch, a)
    if length != piece_length(batch, b) or batch.roles[a] != batch.roles[b]:
        return False
    if length > KEY_BYTES:
        # A huge piece's ids can be written only once.
        return length < HUGE_IDS and same_long_bytes(piece_text(batch, a), piece_text(batch, b), length)
    cdef Key first = make_key(piece_text(batch, a), length), second = make_key(piece_text(batch, b), length)
    return (first.low ^ second.low) | (first.high ^ second.high) == 0


cdef inline size_t add_uncached(Batch* batch, size_t count, size_t piece, uint64_t hashed) noexcept nogil:
    """Lists a piece, unless it is listed already: a new word tends to come several times at once."""
    cdef uint16_t* seen = &batch.seen[hashed >> 64 - SEEN_BITS]
    cdef const Miss* earlier = &batch.uncached[seen[0]]
    if (seen[0] < count) & (earlier.hashed == hashed) and same_pieces(batch, earlier.piece, piece):
        batch.repeats[batch.repeat_count] = Repeat(piece, earlier.piece)
        batch.repeat_count += 1
        return count
    seen[0] = count
    batch.uncached[count] = Miss(hashed, piece, 0)
    prefetch(&batch.tables.slots[first_slot(batch.tables, hashed)])
    return count + 1


cdef size_t search_cache(Batch* batch, size_t missed) noexcept nogil:
    """Tries the rest of the cache, and lists the pieces that are not in it."""
    cdef PieceCache* cache = &batch.cache
    cdef size_t i, piece, length, uncached = 0, long_count = 0
    cdef const uint8_t* text
    cdef Miss* miss
    for i in range(missed):
        piece = batch.missed[i]
        if unlikely(batch.roles[piece] == PRESET):
            continue
        text, length = piece_text(batch, piece), piece_length(batch, piece)
        if length > KEY_BYTES:
            miss = &batch.long_pieces[long_count]
            miss[0] = Miss(hash_bytes(text, length), piece, 0)
            prefetch(index_slots(cache, miss.hashed))
            long_count += 1
        elif not recall_displaced(cache, make_key(text, length), &batch.values[piece]):
            uncached = add_uncached(batch, uncached, piece, hash_bytes(text, length))
    for i in range(long_count):
        miss = &batch.long_pieces[i]
        miss.place = likely_record(cache, miss.hashed)
        prefetch(cache.arena + miss.place)
        prefetch(cache.arena + miss.place + 63)
    for i in range(long_count):
        miss = &batch.long_pieces[i]
        piece = miss.piece
        if not recall_long(
            cache, miss.place, piece_text(batch, piece), piece_length(batch, piece), &batch.values[piece]
        ):
            uncached = add_uncached(batch, uncached, piece, miss.hashed)
    return uncached


cdef size_t search_vocabulary(Batch* batch, size_t uncached) noexcept nogil:
    """Settles the pieces that are one token, and leaves the others in `uncached`."""
    cdef const Tables* tables = batch.tables
    cdef size_t i, length, unmerged = 0
    cdef const uint8_t* text
    cdef uint32_t slot
    cdef Miss miss
    for i in range(uncached):
        miss = batch.uncached[i]
        miss.place = next_candidate(tables, first_slot(tables, miss.hashed), miss.hashed)
        batch.uncached[i].place = miss.place
        prefetch(tables.rows + (tables.slots[miss.place] & NO_SYMBOL) - 1)
    for i in range(uncached):
        miss = batch.uncached[i]
        text, length = piece_text(batch, miss.piece), piece_length(batch, miss.piece)
        slot = tables.slots[find_slot(tables, miss.place, text, length, miss.hashed)]
        if unlikely(slot & UNREACHABLE) and not tables.header.whole_pieces:
            slot = 0
        # A token that merges cannot reach means one thing as a piece and another as a part,
        # so it stays out of the cache. `place` now says whether to cache.
        miss.place = not slot & UNREACHABLE
        if slot and (miss.place or batch.roles[miss.piece] == PIECE):
            batch.values[miss.piece] = value_of_id(slot_id(tables, slot))
            if miss.place:
                remember(&batch.cache, text, length, miss.hashed, batch.values[miss.piece])
        else:
            batch.uncached[unmerged] = miss
            unmerged += 1
    return unmerged


cdef inline uint32_t* spill_top(const Batch* batch) noexcept nogil:
    return <uint32_t*>batch.spill.data + batch.spilled


cdef inline void spill_ids(Batch* batch, const Miss* miss, size_t count) noexcept nogil:
    """Keeps the symbols at the top of the spill, as ids."""
    cdef Py_ssize_t missing = symbols_to_ids(batch.tables, spill_top(batch), count)
    if unlikely(missing >= 0) and (not batch.fault.kind or miss.piece < batch.faulty_piece):
        batch.fault = Fault(MISSING_BYTE, 0, missing)
        batch.faulty_piece = miss.piece
    batch.values[miss.piece] = value_elsewhere(spill_top(batch), count)
    batch.spilled += count


cdef inline void settle(Batch* batch, const Miss* miss) noexcept nogil:
    """Moves a merged piece's ids inline if they fit, and caches them."""
    cdef Value value = value_of_ids(<uint32_t*>batch.values[miss.piece].low, <uint32_t>batch.values[miss.piece].high)
    batch.values[miss.piece] = value
    if miss.place and not batch.fault.kind:
        remember(&batch.cache, piece_text(batch, miss.piece), piece_length(batch, miss.piece), miss.hashed, value)


cdef bint merge_by_heap(Batch* batch, const Miss* miss) noexcept nogil:
    cdef Py_ssize_t symbols = merge_long(
        batch.tables, &batch.heap, piece_text(batch, miss.piece), piece_length(batch, miss.piece), FIRST_WINDOW,
        spill_top(batch), batch.watch,
    )
    if symbols < 0:
        batch.fault.kind = RAISED if symbols == WINDOWS_STOPPED else NO_MEMORY
        return False
    spill_ids(batch, miss, symbols)
    settle(batch, miss)
    return True


cdef inline size_t merge_narrow(Batch* batch, size_t count, size_t width) noexcept nogil:
    """Merges the uncached pieces of up to `width` bytes, and leaves the others."""
    cdef const Tables* tables = batch.tables
    cdef Miss taken[LANES]
    cdef Miss miss
    cdef size_t i = 0, lane, lanes, left = 0, length, symbols, kept
    while i < count:
        lanes = 0
        while i < count and lanes < LANES:
            miss = batch.uncached[i]
            i += 1
            length = piece_length(batch, miss.piece)
            if length <= width and not loses_bytes(tables, piece_text(batch, miss.piece), length):
                fill_lane(tables, &batch.lanes[lanes], piece_text(batch, miss.piece), length, width)
                taken[lanes] = miss
                lanes += 1
            else:
                batch.uncached[left] = miss
                left += 1
        merge_lanes(tables, batch.lanes, lanes, width)
        kept = 0
        for lane in range(lanes):
            symbols = read_lane(&batch.lanes[lane], piece_length(batch, taken[lane].piece), spill_top(batch))
            if tables.tied and met_a_tie(tables, spill_top(batch), symbols):
                merge_by_heap(batch, &taken[lane])
                continue
            spill_ids(batch, &taken[lane], symbols)
            taken[kept] = taken[lane]
            kept += 1
        # In a loop of its own, since a wide load of ids that were just stored one by one stalls.
        for lane in range(kept):
            settle(batch, &taken[lane])
    return left


cdef void merge_uncached(Batch* batch, size_t count) noexcept nogil:
    cdef size_t i
    if not reserve(&batch.spill, (<size_t>batch.bounds[batch.count] - batch.bounds[0] + 8) * sizeof(uint32_t)):
        batch.fault.kind = NO_MEMORY
        return
    batch.spilled = 0
    count = merge_narrow(batch, count, 16)
    count = merge_narrow(batch, count, 32)
    count = merge_narrow(batch, count, LANE_BYTES)
    for i in range(count):
        if not merge_by_heap(batch, &batch.uncached[i]):
            return


cdef inline void look_up(Batch* batch) noexcept nogil:
    """Sets the value of every piece that is not preset, or else the fault."""
    tend_cache(&batch.cache)
    cdef size_t i, count = probe_cache(batch)
    batch.repeat_count = 0
    if count:
        count = search_vocabulary(batch, search_cache(batch, count))
    if count:
        merge_uncached(batch, count)
    for i in range(batch.repeat_count):
        batch.values[batch.repeats[i].piece] = batch.values[batch.repeats[i].earlier]


cdef inline void store_ids(uint8_t* out, size_t width, const uint32_t* ids, size_t count) noexcept nogil:
    cdef size_t i
    if width == 4:
        memcpy(out, ids, count * 4)
    elif width == 2:
        for i in range(count):
            (<uint16_t*>out)[i] = ids[i]
    elif width == 8:
        for i in range(count):
            (<uint64_t*>out)[i] = ids[i]
    else:
        for i in range(count):
            out[i] = ids[i]


cdef void move_ids(uint8_t* out, size_t width, const uint32_t* ids, size_t count) noexcept nogil:
    """Like `store_ids`, but a huge source is given back to the system as it is read."""
    while count >= HUGE_IDS:
        store_ids(out, width, ids, HUGE_IDS)
        discard_memory(ids, HUGE_IDS * sizeof(uint32_t))
        out, ids, count = out + HUGE_IDS * width, ids + <size_t>HUGE_IDS, count - HUGE_IDS
    store_ids(out, width, ids, count)


cdef inline uint32_t* write_ids(const Value* value, const Value* stop, uint32_t* out) noexcept nogil:
    """Writes up to 8 ids of junk after the last."""
    cdef const uint32_t* ids
    cdef size_t at, count
    while value < stop:
        count = form_of(value)
        copy15(out, value)
        if unlikely(count == ELSEWHERE):
            ids, count = <const uint32_t*>value.low, <uint32_t>value.high
            copy16(out, ids)
            copy16(out + 4, ids + 4)
            if unlikely(count >= HUGE_IDS):
                move_ids(<uint8_t*>out, sizeof(uint32_t), ids, count)
            else:
                for at in range(8, count, 4):
                    copy16(out + at, ids + at)
        out += count
        value += 1
    return out
