# A trie over bytes, as a double array: the child of a node for a byte is at the node's base plus that byte.

cdef enum:
    BASE_SHIFT = 10
    MAX_TRIE_UNITS = 1 << 32 - BASE_SHIFT
    NO_LABEL = 0xFF  # no key has this byte, since UTF-8 does not
    TRIE_WINDOW = 1024  # free units further back than this are given up, which keeps building linear


cdef struct Unit:
    # The base, two bits for the trie's user, and the byte that leads here. No two nodes share a base; a leaf has 0.
    uint32_t link
    float score  # for the trie's user


cdef struct KeyRange:
    # The sorted keys that lie below a node.
    uint32_t node, first, last, depth


cdef inline uint32_t child_of(const Unit* units, uint32_t node, uint8_t byte) noexcept nogil:
    """0, which is also the root, if there is none."""
    cdef uint32_t child = (units[node].link >> BASE_SHIFT) + byte
    return child if <uint8_t>units[child].link == byte else 0


@cython.final
cdef class ByteTrie:
    """Made from a dict of bytes to ids."""

    cdef Buffer units_memory, values_memory, bases
    cdef Unit* units
    cdef uint32_t* values  # by node; NO_ID where no key ends
    cdef size_t size, first_free, longest
    cdef bint is_taken  # by a model, which may write its scores into the units

    def __cinit__(self, dict entries not None):
        cdef list keys = sorted([key for key in entries if key and NO_LABEL not in <bytes?>key])
        cdef Block stack = new_block(sizeof(KeyRange))
        cdef size_t waiting = 1
        if max([len(key) for key in keys], default=0) >= MAX_TOKEN_BYTES:
            raise ValueError(f"A token must have under {MAX_TOKEN_BYTES:,} bytes.")
        self.grow(512)
        self.first_free = 256
        (<KeyRange*>stack.buffer.data)[0] = KeyRange(0, 0, len(keys), 0)
        while waiting:
            require(&stack.buffer, (waiting + 256) * sizeof(KeyRange))
            waiting -= 1
            waiting += self.add_children(keys, entries, <KeyRange*>stack.buffer.data + waiting)
        release(&self.bases)

    def __dealloc__(self):
        release(&self.units_memory)
        release(&self.values_memory)
        release(&self.bases)

    def stored(self):
        """Returns the bytes for `read_trie`: the longest key's length, each unit's link, and each value."""
        cdef bytes data = PyBytes_FromStringAndSize(NULL, (1 + 2 * self.size) * sizeof(uint32_t))
        cdef uint32_t* numbers = <uint32_t*>PyBytes_AS_STRING(data)
        cdef size_t i
        numbers[0] = self.longest
        for i in range(self.size):
            numbers[1 + i] = self.units[i].link & ~<uint32_t>0x300
        memcpy(numbers + 1 + self.size, self.values, self.size * sizeof(uint32_t))
        return data

    cdef int grow(self, size_t size) except -1:
        cdef size_t i
        if size > MAX_TRIE_UNITS:
            raise ValueError(f"The vocabulary's trie would have over {MAX_TRIE_UNITS:,} nodes, which is the limit.")
        require(&self.units_memory, size * sizeof(Unit))
        require(&self.values_memory, size * sizeof(uint32_t))
        require(&self.bases, size)
        self.units, self.values = <Unit*>self.units_memory.data, <uint32_t*>self.values_memory.data
        for i in range(self.size, size):
            self.units[i], self.values[i], self.bases.data[i] = Unit(NO_LABEL, 0), NO_ID, False
        self.size = max(size, self.size)
        return 0

    cdef inline bint is_free(self, size_t node) noexcept:
        return <uint8_t>self.units[node].link == NO_LABEL

    cdef size_t find_base(self, const uint8_t* labels, size_t count) except 0:
        cdef size_t i, base
        self.first_free = max(self.first_free + TRIE_WINDOW, self.size) - TRIE_WINDOW
        while not self.is_free(self.first_free):
            self.first_free += 1
        base = self.first_free - labels[0]
        while True:
            if base + 257 > self.size:
                self.grow(base + 257)
            i = 0
            while i < count and self.is_free(base + labels[i]):
                i += 1
            if i == count and not self.bases.data[base]:
                self.bases.data[base] = True
                return base
            base += 1

    cdef Py_ssize_t add_children(self, list keys, dict entries, KeyRange* top) except -1:
        """Replaces a node's range by those of its children, and returns how many there are."""
        cdef KeyRange parent = top[0]
        cdef uint8_t labels[256]
        cdef size_t i, base, count = 0
        cdef uint8_t label
        if parent.first < parent.last and PyBytes_GET_SIZE(keys[parent.first]) == parent.depth:
            self.values[parent.node] = entries[keys[parent.first]]
            self.longest = max(self.longest, <size_t>parent.depth)
            parent.first += 1
        for i in range(parent.first, parent.last):
            label = PyBytes_AS_STRING(keys[i])[parent.depth]
            if not count or labels[count - 1] != label:
                labels[count], top[count] = label, KeyRange(0, i, i, parent.depth + 1)
                count += 1
            top[count - 1].last = i + 1
        if count:
            base = self.find_base(labels, count)
            self.units[parent.node].link |= base << BASE_SHIFT
            for i in range(count):
                top[i].node, self.units[base + labels[i]].link = base + labels[i], labels[i]
        return count


def read_trie(stored):
    """Checks that it is a tree whose every step stays within its memory, whatever wrote it."""
    cdef View view = View(stored, PyBUF_SIMPLE)
    cdef const uint8_t* data = <const uint8_t*>view.buffer.buf
    cdef size_t i, base, size = view.buffer.len // 8
    cdef ByteTrie trie = ByteTrie({})
    cdef bint is_wrong = view.buffer.len % 8 != 4 or size < trie.size or load32(data) >= MAX_TOKEN_BYTES
    if not is_wrong:
        trie.size = 0
        trie.grow(size)
        trie.longest = load32(data)
        memcpy(trie.values, data + 4 + 4 * size, 4 * size)
    for i in range(0 if is_wrong else size):
        trie.units[i].link = load32(data + 4 + 4 * i) & ~<uint32_t>0x300
        base = min(<size_t>(trie.units[i].link >> BASE_SHIFT), size - 256)
        is_wrong |= (base == size - 256) | ((base != 0) & trie.bases.data[base]) | ((i < 256) & (not trie.is_free(i)))
        trie.bases.data[base] = True
    release(&trie.bases)
    if is_wrong or trie.values[0] != NO_ID:
        raise ValueError("The stored trie is damaged.")
    return trie


cdef inline uint32_t descend(const Unit* units, uint32_t node, const uint8_t* text, size_t length) noexcept nogil:
    """The node at the end of the text, or 0."""
    cdef size_t i
    for i in range(length):
        node = child_of(units, node, text[i])
        if not node:
            break
    return node
