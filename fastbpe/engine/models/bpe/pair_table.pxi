# The hash map from two symbols to the symbol that they merge into.
#
# Reading it is most of the cost of a merge, so the hash is perfect: a key's bucket has a *pilot*,
# chosen at build time, that sends each of the bucket's keys to an entry of its own. The bucket's
# other 24 bits are a Bloom filter, which spares most absent pairs the read. A look-up has no branch.
# While the pairs are being found, they are in a *draft* with no buckets, which is probed linearly.

cdef enum:
    MAX_BUCKET = 32

cdef extern from *:
    const uint64_t NO_PAIR "UINT64_MAX"


cdef uint64_t pilot_multipliers[256]
cdef uint32_t filter_choices[256]
for _pilot in range(256):
    pilot_multipliers[<size_t>_pilot] = mix(_pilot, 2, 0) | 1
    _bits = 1 << _pilot % 8 | 0x100 << _pilot // 8 % 8 | 0x10000 << (_pilot // 32 + _pilot) % 8
    filter_choices[<size_t>_pilot] = _bits << 8


cdef inline uint64_t pair_key(uint64_t left, uint64_t right) noexcept nogil:
    return (left << SYMBOL_BITS | right) << SYMBOL_BITS


cdef inline uint64_t hash_pair(const PairTable* table, uint64_t key) noexcept nogil:
    return key * table.multiplier


cdef inline size_t home_by_pilot(const PairTable* table, uint64_t hashed, uint64_t pilot) noexcept nogil:
    return hashed * pilot_multipliers[pilot] >> table.shift


cdef inline size_t bucket_of(const PairTable* table, uint64_t hashed) noexcept nogil:
    return hashed >> table.shift >> BUCKET_BITS


cdef inline uint32_t filter_bits(uint64_t hashed) noexcept nogil:
    return filter_choices[hashed >> 35 & 0xFF]


cdef inline bint may_hold(const PairTable* table, uint64_t hashed) noexcept nogil:
    return filter_bits(hashed) & ~table.buckets[bucket_of(table, hashed)] == 0


cdef inline const uint64_t* pair_home(const PairTable* table, uint64_t hashed) noexcept nogil:
    cdef size_t home = home_by_pilot(table, hashed, table.buckets[bucket_of(table, hashed)] & 0xFF)
    return &table.entries[home & -<size_t>may_hold(table, hashed)]


cdef inline uint32_t merged_symbol(uint64_t key, uint64_t entry) noexcept nogil:
    # Only in the right entry does the key cancel out, leaving the symbol.
    return <uint32_t>min(entry ^ key, <uint64_t>NO_SYMBOL)


cdef uint64_t* draft_home(const PairTable* draft, uint64_t key) noexcept nogil:
    cdef size_t at = home_by_pilot(draft, hash_pair(draft, key), 0)
    while draft.entries[at] != NO_PAIR and merged_symbol(key, draft.entries[at]) == NO_SYMBOL:
        at = (at + 1) & (NO_PAIR >> draft.shift)
    return &draft.entries[at]


cdef inline uint32_t find_pair(const PairTable* table, uint32_t left, uint32_t right) noexcept nogil:
    cdef uint64_t key = pair_key(left, right)
    if unlikely(table.buckets == NULL):
        return merged_symbol(key, draft_home(table, key)[0])
    return merged_symbol(key, pair_home(table, hash_pair(table, key))[0])


cdef bint place_bucket(PairTable* table, size_t bucket, const uint64_t* pairs, size_t count) noexcept nogil:
    cdef size_t homes[MAX_BUCKET]
    cdef size_t pilot, placed, i
    for pilot in range(256):
        placed = 0
        while placed < count:
            homes[placed] = home_by_pilot(table, hash_pair(table, pairs[placed] & ~<uint64_t>NO_SYMBOL), pilot)
            if table.entries[homes[placed]] != NO_PAIR:
                break
            table.entries[homes[placed]] = pairs[placed]
            placed += 1
        if placed == count:
            table.buckets[bucket] = pilot
            for i in range(count):
                table.buckets[bucket] |= filter_bits(hash_pair(table, pairs[i] & ~<uint64_t>NO_SYMBOL))
            return True
        for i in range(placed):
            table.entries[homes[i]] = NO_PAIR
    return False


cdef int fill_pair_table(PairTable* table, const PairTable* draft) except -1:
    """Returns 0 if the table's multiplier does not suit these pairs."""
    cdef size_t buckets = bucket_count(table), draft_size = (NO_PAIR >> draft.shift) + 1, i, bucket, size
    cdef Block ends_block = zeroed_block(sizeof(uint32_t) * (buckets + 2))
    cdef Block pairs_block = new_block(sizeof(uint64_t) * draft_size)
    cdef uint32_t* ends = <uint32_t*>ends_block.buffer.data
    cdef uint64_t* pairs = <uint64_t*>pairs_block.buffer.data
    cdef int placing
    # A counting sort, after which bucket b is pairs[ends[b]:ends[b + 1]].
    for placing in range(2):
        for i in range(draft_size):
            if draft.entries[i] != NO_PAIR:
                bucket = bucket_of(table, hash_pair(table, draft.entries[i] & ~<uint64_t>NO_SYMBOL))
                if placing:
                    pairs[ends[bucket + 1]] = draft.entries[i]
                ends[bucket + 2 - placing] += 1
        if not placing:
            for bucket in range(buckets):
                if ends[bucket + 2] > MAX_BUCKET:
                    return 0
                ends[bucket + 2] += ends[bucket + 1]

    memset(table.entries, 0xFF, sizeof(uint64_t) << (64 - table.shift))
    memset(table.buckets, 0, sizeof(uint32_t) * buckets)
    # Large buckets go first, while there is the most room.
    for size in range(MAX_BUCKET, 0, -1):
        for bucket in range(buckets):
            if ends[bucket + 1] - ends[bucket] == size and not place_bucket(table, bucket, pairs + ends[bucket], size):
                return 0
    return 1
