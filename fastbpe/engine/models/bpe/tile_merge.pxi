# Merging long pieces in lanes. A piece is covered with overlapping *tiles*, which are merged alone.
#
# Where two tiles give the same token in the same place, the result passes from one to the other. Each two
# neighbors then come from one tile, which makes the whole result right, as in window_merge.pxi.
# If the tiles share no token, the heap merges across the seam.

cdef enum:
    TILE_OVERLAP = 16
    COMMON_PERIOD = 840  # a multiple of every length up to 8


cdef struct Tile:
    uint32_t piece
    uint32_t start
    uint32_t stop


cdef struct Stitching:
    # symbols[:count] is the result for the piece's first `done` bytes.
    uint32_t* symbols
    size_t count
    size_t done
    uint64_t last_starts  # bit i: a token starts at done - 64 + i
    size_t anchor, anchor_index  # the start of a token that is a tile's length before `done`, and its index
    size_t heap_bytes  # merged by the heap so far


cdef inline size_t count_ones(uint64_t bits) noexcept nogil:
    """Not every x86-64 has an instruction for it."""
    cdef size_t count = 0
    while bits:
        bits, count = bits & bits - 1, count + 1
    return count


cdef inline bint suits_tiles(const Tables* tables, const uint8_t* text, size_t length) noexcept nogil:
    """Windows are quicker on text that repeats, since they reuse their result."""
    if length > 2 * FIRST_WINDOW and memcmp(text + length // 2, text + length // 2 + COMMON_PERIOD, 256) == 0:
        return False
    return not loses_bytes(tables, text, length)


cdef inline size_t tile_edge(const Tables* tables, const uint8_t* text, size_t at) noexcept nogil:
    return previous_character(text, at + 1) if tables.character_count else at


cdef inline Tile tile_after(const Tables* tables, const Batch* batch, size_t piece, size_t done) noexcept nogil:
    cdef const uint8_t* text = piece_text(batch, piece)
    cdef size_t start = tile_edge(tables, text, done - TILE_OVERLAP) if done else 0, stop = piece_length(batch, piece)
    return Tile(piece, start, stop if stop - start <= LANE_BYTES else tile_edge(tables, text, start + LANE_BYTES))


cdef inline bint stitch_lane(const Tables* tables, Stitching* result, const Lane* lane, Tile tile) noexcept nogil:
    """Extends the result with a merged tile. False if they share no token, and then nothing has changed."""
    cdef uint32_t symbols[LANE_BYTES]
    cdef size_t length = tile.stop - tile.start, overlap = result.done - tile.start, at = 0, count = 0, first = 0
    cdef uint64_t starts = 0, earlier = 0, shared, shared_ends = 1
    while at < length:
        symbols[count] = lane.nodes[at + 1].symbol
        count += 1
        starts |= <uint64_t>1 << at
        at = lane.nodes[at + 1].next - 1
    if tables.tied and met_a_tie(tables, symbols, count):
        return False
    if overlap:
        earlier = result.last_starts >> 64 - overlap
        shared = starts & (earlier | <uint64_t>1 << overlap)
        # The carry runs from each shared start to the next start on either side.
        shared_ends = ((shared << 1) + ~(starts | earlier | <uint64_t>1 << overlap)) & shared
        if not shared_ends:
            return False
    at = trailing_zeros(shared_ends)
    first = count_ones(starts & (<uint64_t>1 << at) - 1)
    result.anchor, result.anchor_index = tile.start + at, result.count - count_ones(earlier >> at)
    memcpy(result.symbols + result.anchor_index, symbols + first, (count - first) * sizeof(uint32_t))
    result.count = result.anchor_index + count - first
    result.done, result.last_starts = tile.stop, starts >> at << at << 64 - length
    return True


cdef bint stitch_by_heap(
    const Tables* tables, Stitching* result, Buffer* scratch, const uint8_t* text, Tile tile
) noexcept nogil:
    """Merges from the anchor to the tile's end. False if that changes the anchor, or tiles are not paying off."""
    cdef size_t at = 0, start = result.anchor, size = tile.stop - start
    result.heap_bytes += size
    if result.heap_bytes > tile.stop + 2 * LANE_BYTES:
        return False
    cdef const Node* nodes = heap_merge(tables, scratch, text + start, size)
    if nodes == NULL or (start and nodes[0].symbol != result.symbols[result.anchor_index]):
        return False
    result.count, result.done, result.last_starts = result.anchor_index, tile.stop, 0
    while at < size:
        if start + at <= tile.start + TILE_OVERLAP:
            result.anchor, result.anchor_index = start + at, result.count
        if size - at <= 64:
            result.last_starts |= <uint64_t>1 << 64 - (size - at)
        result.symbols[result.count] = nodes[at].symbol
        result.count += 1
        at = nodes[at].next
    return True
