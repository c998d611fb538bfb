# WordPiece's choice of a pair: the one whose merge most raises the likelihood of the text, as in docs/training.md.
#
# A pair's gain rises when one of its symbols becomes rarer, so the counts in the score are rounded, and a symbol's
# pairs are ranked again only when its rounded count changes. A gain falls with the total, and that is put right when
# the pair comes to the top. A pair waits in the queue by count until the most that so rare a pair can gain is enough
# to win.

cdef enum:
    SCORE_BITS = 7


cdef struct Ranked:
    double gain  # -INFINITY once it can never be chosen
    uint64_t symbols
    uint32_t pair


cdef struct PairLinks:
    # Here and in SymbolUse, a pair is 1 + its index, or 0 for none.
    uint32_t position  # 1 + its place in the heap, or 0 while it waits
    uint32_t next[2]  # the next ranked pair with the same left symbol, and with the same right one


cdef struct SymbolUse:
    int64_t count
    uint32_t first[2]  # a ranked pair that has it on the left, and on the right


cdef struct Gains:
    Buffer heap, links, uses
    size_t size  # of the heap
    size_t linked  # the pairs that have links
    int64_t total  # symbols in the text
    int64_t min_count


cdef inline int64_t rounded_up(int64_t count) noexcept nogil:
    """Keeps SCORE_BITS leading bits."""
    cdef int64_t dropped = (<int64_t>1 << max(64 - <int>leading_zeros(count | 1) - SCORE_BITS, 0)) - 1
    return (count + dropped) & ~dropped


cdef inline double fall_of(double count, double taken) noexcept nogil:
    """x log x at `count`, less that at `count - taken`, in a form that loses no precision."""
    return taken * log(count) - ((count - taken) * log1p(-taken / count) if taken < count else 0)


cdef inline SymbolUse* use_of(const Gains* gains, uint32_t symbol) noexcept nogil:
    return <SymbolUse*>gains.uses.data + symbol


cdef inline PairLinks* links_of(const Gains* gains, size_t pair) noexcept nogil:
    return <PairLinks*>gains.links.data + pair


cdef double gain_of(const Gains* gains, const Pair* pair) noexcept nogil:
    cdef uint32_t left = pair.symbols >> 32, right = <uint32_t>pair.symbols
    cdef int64_t count = pair.count, left_count = use_of(gains, left).count
    cdef double lost
    if count < gains.min_count:
        return -INFINITY
    if left == right:
        count = max(min(count, left_count // 2), 1)
        lost = fall_of(rounded_up(left_count), 2 * count)
    else:
        lost = fall_of(rounded_up(left_count), count) + fall_of(rounded_up(use_of(gains, right).count), count)
    return fall_of(rounded_up(gains.total), count) + count * log(count) - lost


cdef inline double most_gain(const Gains* gains, int64_t count) noexcept nogil:
    """The gain if the two symbols occur nowhere else, and a little more for rounding."""
    count = max(min(count, gains.total // 2), 1)
    return (fall_of(rounded_up(gains.total), count) - count * log(count)) * 1.000001 + 1e-6


cdef inline bint ranks_before(const Ranked* a, const Ranked* b) noexcept nogil:
    return a.gain > b.gain or (a.gain == b.gain and a.symbols < b.symbols)


cdef void set_gain(Gains* gains, size_t at, double gain) noexcept nogil:
    cdef Ranked* heap = <Ranked*>gains.heap.data
    cdef Ranked entry = Ranked(gain, heap[at].symbols, heap[at].pair)
    cdef size_t other
    while True:
        other = (at - 1) // 2
        if at == 0 or not ranks_before(&entry, &heap[other]):
            other = 2 * at + 1
            other += other + 1 < gains.size and ranks_before(&heap[other + 1], &heap[other])
            if other >= gains.size or not ranks_before(&heap[other], &entry):
                break
        heap[at] = heap[other]
        links_of(gains, heap[at].pair).position = at + 1
        at = other
    heap[at] = entry
    links_of(gains, entry.pair).position = at + 1


cdef bint rank_again(Gains* gains, const Pairs* pairs, size_t pair) noexcept nogil:
    """Returns whether the pair was still in the ranking."""
    cdef size_t position = links_of(gains, pair).position if pair < gains.linked else 0
    if position == 0 or (<Ranked*>gains.heap.data)[position - 1].gain == -INFINITY:
        return False
    set_gain(gains, position - 1, gain_of(gains, pair_at(pairs, pair)))
    return True


cdef void rank_pairs_of(Gains* gains, const Pairs* pairs, uint32_t symbol) noexcept nogil:
    cdef uint32_t* link
    cdef size_t side
    for side in range(2):
        link = &use_of(gains, symbol).first[side]
        while link[0]:
            if rank_again(gains, pairs, link[0] - 1):
                link = &links_of(gains, link[0] - 1).next[side]
            else:
                link[0] = links_of(gains, link[0] - 1).next[side]


cdef void count_merge(Gains* gains, const Pairs* pairs, uint64_t symbols, int64_t count) noexcept nogil:
    """Takes the occurrences of a merged pair from its two symbols. The pairs' own counts must be current."""
    cdef uint32_t both[2]
    cdef int64_t before[2]
    cdef const Pair* doubled
    cdef size_t side
    both[0] = symbols >> 32
    both[1] = <uint32_t>symbols
    gains.total -= count
    for side in range(2):
        before[side] = rounded_up(use_of(gains, both[side]).count)
        use_of(gains, both[side]).count -= count
    for side in range(2):
        if rounded_up(use_of(gains, both[side]).count) != before[side]:
            rank_pairs_of(gains, pairs, both[side])
        doubled = find_counted_pair(pairs, both_symbols(both[side], both[side]))
        if doubled != NULL:  # its score has the symbol's exact count
            rank_again(gains, pairs, doubled - pair_at(pairs, 0))


cdef bint start_ranking(Gains* gains, const Pairs* pairs, const Pair* pair) noexcept nogil:
    """False if memory ran out."""
    cdef size_t side, index = pair - pair_at(pairs, 0)
    cdef SymbolUse* use
    if not reserve(&gains.links, pairs.count * sizeof(PairLinks)):
        return False
    if not reserve(&gains.heap, (gains.size + 1) * sizeof(Ranked)):
        return False
    memset(links_of(gains, gains.linked), 0, (pairs.count - gains.linked) * sizeof(PairLinks))
    gains.linked = pairs.count
    for side in range(2):
        use = use_of(gains, <uint32_t>pair.symbols if side else pair.symbols >> 32)
        links_of(gains, index).next[side] = use.first[side]
        use.first[side] = index + 1
    (<Ranked*>gains.heap.data)[gains.size] = Ranked(0, pair.symbols, index)
    gains.size += 1
    set_gain(gains, gains.size - 1, gain_of(gains, pair))
    return True


cdef double best_gain(Gains* gains, const Pairs* pairs) noexcept nogil:
    """Of the ranked pairs. That pair is then at the top of the heap."""
    cdef const Ranked* top = <Ranked*>gains.heap.data
    cdef double gain
    while gains.size != 0 and top.gain != -INFINITY:
        gain = gain_of(gains, pair_at(pairs, top.pair))
        if gain == top.gain:
            return gain
        set_gain(gains, 0, gain)
    return -INFINITY


cdef void release_gains(Gains* gains) noexcept nogil:
    release(&gains.heap)
    release(&gains.links)
    release(&gains.uses)
