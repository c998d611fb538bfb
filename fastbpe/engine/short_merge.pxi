# Merging short pieces, many at once. Each merge waits for the pair table, which is far from the
# CPU, so the pieces take turns: all make one merge and prefetch, then all read what they fetched.

cdef enum:
    LANE_BYTES = 64
    LANES = 16
    POSITION_BITS = 7
    CANDIDATE_BIAS = 1 << 29  # keeps candidates in the range that `least` needs
    NO_CANDIDATE = CANDIDATE_BIAS | NO_SYMBOL << POSITION_BITS


cdef struct LaneNode:
    uint32_t symbol
    uint16_t previous
    uint16_t next


cdef struct Probe:
    uint64_t key
    const uint64_t* first
    const uint64_t* second
    size_t node


cdef struct Lane:
    # Byte i is node i + 1. Node 0 and the node after the last merge with nothing.
    uint32_t candidates[LANE_BYTES + 2]  # by node: bias | merged symbol << POSITION_BITS | node
    LaneNode nodes[LANE_BYTES + 2]
    Probe probes[2]  # the two pairs that the last merge made


cdef inline uint32_t candidate(uint32_t merged, uint32_t node) noexcept nogil:
    return CANDIDATE_BIAS | merged << POSITION_BITS | node


cdef inline void fill_lane(
    const Tables* tables, Lane* lane, const uint8_t* text, size_t length, size_t width
) noexcept nogil:
    cdef size_t at
    for at in range(width):
        lane.candidates[at + 1] = NO_CANDIDATE
    for at in range(length):
        lane.nodes[at + 1] = LaneNode(text[at], at, at + 2)
        lane.candidates[at + 1] = candidate(tables.byte_pairs[load16(text + at)], at + 1)
    lane.candidates[length] = NO_CANDIDATE
    lane.nodes[0].symbol = NO_SYMBOL
    lane.nodes[length + 1].symbol = NO_SYMBOL


cdef inline void start_probe(
    const PairTable* pairs, Probe* probe, size_t node, uint32_t left, uint32_t right
) noexcept nogil:
    cdef uint64_t key = pair_key(left, right)
    cdef const uint64_t* first = first_home(pairs, key)
    cdef const uint64_t* second = second_home(pairs, key)
    prefetch(first)
    prefetch(second)
    probe[0] = Probe(key, first, second, node)


cdef inline void finish_probe(Lane* lane, const Probe* probe) noexcept nogil:
    lane.candidates[probe.node] = candidate(read_homes(probe.key, probe.first, probe.second), probe.node)


cdef inline bint merge_once(const PairTable* pairs, Lane* lane, size_t width) noexcept nogil:
    cdef uint32_t best = least(lane.candidates + 1, width)
    if best >= NO_CANDIDATE:
        return False
    cdef uint32_t merged = (best >> POSITION_BITS) & NO_SYMBOL
    cdef size_t at = best & ((1 << POSITION_BITS) - 1)
    cdef size_t before = lane.nodes[at].previous, taken = lane.nodes[at].next
    cdef size_t after = lane.nodes[taken].next
    lane.candidates[taken] = NO_CANDIDATE
    lane.nodes[at].symbol = merged
    lane.nodes[at].next = after
    lane.nodes[after].previous = at
    start_probe(pairs, &lane.probes[0], before, lane.nodes[before].symbol, merged)
    start_probe(pairs, &lane.probes[1], at, merged, lane.nodes[after].symbol)
    return True


cdef inline void merge_lanes(const Tables* tables, Lane* lanes, size_t count, size_t width) noexcept nogil:
    """Merges filled lanes to the end. `width` is a multiple of 16 that no lane's length exceeds."""
    cdef PairTable pairs = tables.pairs
    cdef Lane* active[LANES]
    cdef size_t i, remaining
    for i in range(count):
        active[i] = &lanes[i]
    while count:
        remaining = 0
        for i in range(count):
            if merge_once(&pairs, active[i], width):
                active[remaining] = active[i]
                remaining += 1
        count = remaining
        for i in range(count):
            finish_probe(active[i], &active[i].probes[0])
            finish_probe(active[i], &active[i].probes[1])


cdef inline size_t read_lane(const Lane* lane, size_t length, uint32_t* symbols) noexcept nogil:
    cdef size_t at = 1, count = 0
    while at <= length:
        symbols[count] = lane.nodes[at].symbol
        count += 1
        at = lane.nodes[at].next
    return count
