# From a batch of pieces to their ids: first the piece cache, and then the model for whatever is missing.
#
# The work is bound by memory latency, so each stage runs over the whole batch and prefetches
# what the next one reads.

cdef enum:
    SEEN_BITS = 10


cdef struct Repeat:
    uint16_t piece
    uint16_t earlier


cdef struct Lookup:
    PieceCache cache
    size_t repeat_count
    uint32_t missed[BATCH_CAPACITY]
    Miss uncached[BATCH_CAPACITY]
    Miss long_pieces[BATCH_CAPACITY]
    uint16_t seen[1 << SEEN_BITS]  # by hash, a likely position in `uncached`
    Repeat repeats[BATCH_CAPACITY]


cdef inline size_t probe_cache(Lookup* lookup, const Kernel* kernel, Batch* batch) noexcept nogil:
    """Sets every value from the piece's first place, and lists the pieces for which that is wrong."""
    cdef const Entry* entries = lookup.cache.entries
    cdef const uint8_t* text = batch.text
    cdef uint32_t shift = lookup.cache.shift
    cdef size_t i, place, count = batch.count, missed = 0
    cdef Key key
    if kernel.probe:
        memset(batch.bounds + count + 1, 0, 8 * sizeof(uint32_t))
        return kernel.probe(entries, shift, text, batch.bounds, count, batch.values, lookup.missed)
    # Between the loops, `values` holds keys and `missed` holds places.
    for i in range(count):
        key = make_key(text + batch.bounds[i], piece_length(batch, i))
        place = entry_index(key, shift)
        prefetch(&entries[place])
        lookup.missed[i] = place
        batch.values[i] = Value(key.low, key.high)
    for i in range(count):
        place = lookup.missed[i]
        lookup.missed[missed] = i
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


cdef inline size_t add_uncached(
    Lookup* lookup, const Model* model, const Batch* batch, size_t count, size_t piece, uint64_t hashed
) noexcept nogil:
    """Lists a piece, unless it is listed already: a new word tends to come several times at once."""
    cdef uint16_t* seen = &lookup.seen[hashed >> 64 - SEEN_BITS]
    cdef const Miss* earlier = &lookup.uncached[seen[0]]
    if (seen[0] < count) & (earlier.hashed == hashed) and same_pieces(batch, earlier.piece, piece):
        lookup.repeats[lookup.repeat_count] = Repeat(piece, earlier.piece)
        lookup.repeat_count += 1
        return count
    seen[0] = count
    lookup.uncached[count] = Miss(hashed, piece, 0)
    prefetch(model.index + (hashed >> 32 & model.index_mask))
    return count + 1


cdef size_t search_cache(Lookup* lookup, const Model* model, Batch* batch, size_t missed) noexcept nogil:
    """Tries the rest of the cache, and lists the pieces that are not in it."""
    cdef PieceCache* cache = &lookup.cache
    cdef size_t i, piece, length, uncached = 0, long_count = 0
    cdef const uint8_t* text
    cdef Miss* miss
    for i in range(missed):
        piece = lookup.missed[i]
        if unlikely(batch.roles[piece] == PRESET):
            continue
        text, length = piece_text(batch, piece), piece_length(batch, piece)
        if length > KEY_BYTES:
            miss = &lookup.long_pieces[long_count]
            miss[0] = Miss(hash_bytes(text, length), piece, 0)
            prefetch(index_slots(cache, miss.hashed))
            long_count += 1
        elif not recall_displaced(cache, make_key(text, length), &batch.values[piece]):
            uncached = add_uncached(lookup, model, batch, uncached, piece, hash_bytes(text, length))
    for i in range(long_count):
        miss = &lookup.long_pieces[i]
        miss.place = likely_record(cache, miss.hashed)
        prefetch(cache.memory + miss.place)
        prefetch(cache.memory + miss.place + 63)
    for i in range(long_count):
        miss = &lookup.long_pieces[i]
        piece = miss.piece
        if not recall_long(
            cache, miss.place, piece_text(batch, piece), piece_length(batch, piece), &batch.values[piece]
        ):
            uncached = add_uncached(lookup, model, batch, uncached, piece, miss.hashed)
    return uncached


cdef inline void cache_values(Lookup* lookup, Batch* batch, size_t count) noexcept nogil:
    """Moves the new pieces' ids inline where they fit, and remembers them."""
    cdef const Miss* miss
    cdef Value value
    cdef size_t i
    for i in range(count):
        miss = &lookup.uncached[i]
        value = batch.values[miss.piece]
        if value.high >> 56 == ELSEWHERE:
            value = batch.values[miss.piece] = value_of_ids(<uint32_t*>value.low, <uint32_t>value.high)
        if batch.roles[miss.piece] != UNCACHEABLE:
            remember(&lookup.cache, piece_text(batch, miss.piece), piece_length(batch, miss.piece), miss.hashed, value)


cdef inline void look_up(Lookup* lookup, const Kernel* kernel, const Model* model, Batch* batch) noexcept nogil:
    """Sets the value of every piece that is not preset, or else the batch's fault."""
    tend_cache(&lookup.cache)
    cdef size_t i, count = probe_cache(lookup, kernel, batch)
    lookup.repeat_count = 0
    if count:
        count = search_cache(lookup, model, batch, count)
    if count:
        model.encode(model.data, batch, lookup.uncached, count)
        if unlikely(batch.fault.kind):
            return
        cache_values(lookup, batch, count)
    for i in range(lookup.repeat_count):
        batch.values[lookup.repeats[i].piece] = batch.values[lookup.repeats[i].earlier]
