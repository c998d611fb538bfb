# Merging short pieces, many at once. Each merge waits for the pair table, which is far from the
# CPU, so the pieces take turns: all make one merge, then all fetch their new pairs, then all read them.

cdef enum:
    LANE_BYTES = 64
    LANES = 64
    POSITION_BITS = 7
    CANDIDATE_BIAS = 1 << 29  # keeps candidates in the range that `least` needs
    NO_CANDIDATE = CANDIDATE_BIAS | NO_SYMBOL << POSITION_BITS


cdef struct LaneNode:
    uint32_t symbol
    uint16_t previous
    uint16_t next


cdef struct Probe:
    # A new pair on its way through the table.
    uint64_t key
    const uint64_t* home
    uint32_t* candidate
    uint64_t hashed


cdef struct Lane:
    # Byte i is node i + 1. Node 0 and the node after the last merge with nothing.
    uint32_t candidates[LANE_BYTES + 2]  # by node: bias | merged symbol << POSITION_BITS | node
    LaneNode nodes[LANE_BYTES + 2]


cdef inline uint32_t candidate(uint32_t merged, uint32_t node) noexcept nogil:
    return CANDIDATE_BIAS | merged << POSITION_BITS | node


cdef void link_characters(const Tables* tables, Lane* lane, const uint8_t* text, size_t length) noexcept nogil:
    cdef size_t node = 1, before = 0, after
    cdef uint32_t symbol
    while node <= length:
        after = node + first_symbol(tables, text + node - 1, length + 1 - node, &symbol)
        lane.nodes[node] = LaneNode(symbol, before, after)
        if before:
            lane.candidates[before] = candidate(first_pair(tables, lane.nodes[before].symbol, symbol), before)
        before = node
        node = after


cdef inline bint is_all_ascii(const uint8_t* text, size_t length) noexcept nogil:
    cdef uint64_t bits = 0
    while length > 8:
        bits, text, length = bits | load64(text), text + 8, length - 8
    return (bits | load64(text) << 64 - 8 * length) & 0x8080808080808080ULL == 0


cdef inline void fill_lane(
    const Tables* tables, Lane* lane, const uint8_t* text, size_t length, size_t width
) noexcept nogil:
    cdef size_t at
    for at in range(width):
        lane.candidates[at + 1] = NO_CANDIDATE
    if tables.character_count and not is_all_ascii(text, length):
        link_characters(tables, lane, text, length)
    else:
        for at in range(length):
            lane.nodes[at + 1] = LaneNode(text[at], at, at + 2)
            lane.candidates[at + 1] = candidate(tables.byte_pairs[load16(text + at)], at + 1)
    lane.candidates[length] = NO_CANDIDATE
    lane.nodes[0].symbol = NO_SYMBOL
    lane.nodes[length + 1].symbol = NO_SYMBOL


cdef inline Probe* add_probe(Probe* probe, Lane* lane, size_t node, uint64_t key, uint32_t neighbour) noexcept nogil:
    lane.candidates[node] = NO_CANDIDATE | node
    probe.key = key
    probe.candidate = &lane.candidates[node]
    return probe + (neighbour != NO_SYMBOL)


cdef inline Probe* merge_once(Lane* lane, uint32_t best, Probe* probe) noexcept nogil:
    cdef uint32_t merged = (best >> POSITION_BITS) & NO_SYMBOL
    cdef size_t at = best & ((1 << POSITION_BITS) - 1)
    cdef size_t before = lane.nodes[at].previous, taken = lane.nodes[at].next
    cdef size_t after = lane.nodes[taken].next
    cdef uint32_t left = lane.nodes[before].symbol, right = lane.nodes[after].symbol
    lane.candidates[taken] = NO_CANDIDATE
    lane.nodes[at].symbol = merged
    lane.nodes[at].next = after
    lane.nodes[after].previous = at
    probe = add_probe(probe, lane, before, pair_key(left, merged), left)
    return add_probe(probe, lane, at, pair_key(merged, right), right)


cdef inline void finish_probe(const Probe* probe, const uint64_t* home) noexcept nogil:
    probe.candidate[0] ^= (NO_SYMBOL ^ merged_symbol(probe.key, home[0])) << POSITION_BITS


cdef inline void merge_alone(const Tables* tables, Lane* lane, size_t width) noexcept nogil:
    """With no other lane to take turns with, it is branches that keep the CPU going while it waits."""
    cdef PairTable pairs = tables.pairs
    cdef Probe probes[3]
    cdef uint32_t best = least(lane.candidates + 1, width)
    cdef uint64_t hashed
    cdef Py_ssize_t i
    while best < NO_CANDIDATE:
        for i in range(merge_once(lane, best, probes) - probes):
            hashed = hash_pair(&pairs, probes[i].key)
            if may_hold(&pairs, hashed):
                finish_probe(&probes[i], pair_home(&pairs, hashed))
        best = least(lane.candidates + 1, width)


cdef void merge_lanes(const Tables* tables, Lane* lanes, size_t count, size_t width) noexcept nogil:
    """Merges filled lanes to the end. `width` is a multiple of 16 that no lane's length exceeds."""
    cdef PairTable pairs = tables.pairs
    cdef Lane* active[LANES]
    cdef uint32_t best[LANES]
    cdef Probe probes[2 * LANES + 1]
    cdef Probe* probe
    cdef Lane* lane
    cdef uint32_t found
    cdef size_t i, remaining
    if count == 1:
        merge_alone(tables, lanes, width)
        return
    for i in range(count):
        active[i] = &lanes[i]
    while count:
        remaining = 0
        for i in range(count):
            lane = active[i]
            found = least(lane.candidates + 1, 16) if width == 16 else least(lane.candidates + 1, width)
            active[remaining] = lane
            best[remaining] = found
            remaining += found < NO_CANDIDATE
        count = remaining
        probe = probes
        for i in range(count):
            probe = merge_once(active[i], best[i], probe)
        remaining = probe - probes
        for i in range(remaining):
            probes[i].hashed = hash_pair(&pairs, probes[i].key)
            prefetch(&pairs.buckets[bucket_of(&pairs, probes[i].hashed)])
        for i in range(remaining):
            probes[i].home = pair_home(&pairs, probes[i].hashed)
            prefetch(probes[i].home)
        for i in range(remaining):
            finish_probe(&probes[i], probes[i].home)


cdef inline size_t read_lane(const Lane* lane, size_t length, uint32_t* symbols) noexcept nogil:
    cdef size_t at = 1, count = 0
    while at <= length:
        symbols[count] = lane.nodes[at].symbol
        count += 1
        at = lane.nodes[at].next
    return count


cdef inline bint met_a_tie(const Tables* tables, const uint32_t* symbols, size_t count) noexcept nogil:
    """A lane breaks ties by symbol, not by place, so its result stands only if it made no tied merge."""
    cdef uint32_t flags = 0
    cdef size_t i
    for i in range(count):
        flags |= tables.priorities[symbols[i]]
    return flags & TIED != 0
