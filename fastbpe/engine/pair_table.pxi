# The hash map from two symbols to the symbol that they merge into. It is a cuckoo table:
# a pair is in one of two places, so a look-up has no branch and both reads can be prefetched.

cdef enum:
    MAX_EVICTIONS = 500


cdef inline uint64_t pair_key(uint64_t left, uint64_t right) noexcept nogil:
    return (left << SYMBOL_BITS | right) << SYMBOL_BITS


cdef inline uint64_t* first_home(const PairTable* table, uint64_t key) noexcept nogil:
    return &table.entries[(key >> SYMBOL_BITS) * table.multiplier >> table.shift]


cdef inline uint64_t* second_home(const PairTable* table, uint64_t key) noexcept nogil:
    return &table.entries[fold(key, table.multiplier) * table.multiplier >> table.shift]


cdef inline uint32_t read_homes(uint64_t key, const uint64_t* first, const uint64_t* second) noexcept nogil:
    # Only in the right entry does the key cancel out, leaving the merged symbol.
    return <uint32_t>min(first[0] ^ key, second[0] ^ key, <uint64_t>NO_SYMBOL)


cdef inline uint32_t find_pair(const PairTable* table, uint32_t left, uint32_t right) noexcept nogil:
    cdef uint64_t key = pair_key(left, right)
    return read_homes(key, first_home(table, key), second_home(table, key))


cdef bint insert_pair(PairTable* table, uint32_t left, uint32_t right, uint32_t merged) noexcept nogil:
    """False if there was no room, in which case the table must be built again."""
    cdef uint64_t key = pair_key(left, right), entry = key | merged
    cdef uint64_t* home = first_home(table, key)
    for _ in range(MAX_EVICTIONS):
        entry, home[0] = home[0], entry
        if entry == ~<uint64_t>0:
            return True
        key = entry & ~<uint64_t>NO_SYMBOL
        home = second_home(table, key) if home == first_home(table, key) else first_home(table, key)
    return False
