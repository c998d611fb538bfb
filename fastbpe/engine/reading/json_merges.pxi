# The merges of a tokenizer.json, read from its text with no Python object for each.
#
# This gives up on anything invalid or unusual. The caller then lets Python's `json` module parse the text, and
# `resolve_merges` finds the fault.

cdef enum:
    MAX_NAME_PROBES = 128


cdef struct Name:
    uint32_t start  # in the table's text
    uint32_t size
    uint32_t token


@cython.final
@cython.internal
cdef class NameTable:
    """A hash table from the UTF-8 of a token's string form to its id."""

    cdef Block text, names
    cdef Block slots  # each has 1 + a name's index, or 0
    cdef size_t count, mask

    def __cinit__(self, size_t capacity):
        self.mask = (<size_t>2 << bits_for(capacity)) - 1
        self.slots = zeroed_block((self.mask + 1) * sizeof(uint32_t))
        self.names = new_block(0)
        self.text = new_block(0)

    cdef inline uint32_t* slot_for(self, const uint8_t* text, size_t size) noexcept:
        """The name's slot, or else an empty one. NULL if too many names collide."""
        cdef size_t probe, home = hash_bytes(text, size) >> 32
        cdef uint32_t* slot
        cdef const Name* name
        for probe in range(MAX_NAME_PROBES):
            slot = <uint32_t*>self.slots.buffer.data + ((home + probe) & self.mask)
            if not slot[0]:
                return slot
            name = <Name*>self.names.buffer.data + slot[0] - 1
            if name.size == size and memcmp(self.text.buffer.data + name.start, text, size) == 0:
                return slot
        return NULL

    cdef int add(self, str name, uint32_t token) except -1:
        cdef Text text
        text_of_str(name, &text)
        cdef size_t at, start = self.text.size
        require(&self.text.buffer, start + most_bytes(&text) + PADDING)
        require(&self.names.buffer, (self.count + 1) * sizeof(Name))
        cdef uint8_t* end = self.text.buffer.data + start
        for at in range(text.length):
            end = write_character(end, unit_at(&text, at))  # a surrogate becomes bytes that no merge has
        self.text.size = end - self.text.buffer.data
        (<Name*>self.names.buffer.data)[self.count] = Name(start, self.text.size - start, token)
        self.count += 1
        return 0

    cdef bint index(self) noexcept:
        """Fills the slots, after the last `add`. False if it gives up."""
        cdef const Name* names = <Name*>self.names.buffer.data
        cdef uint32_t* slot
        cdef size_t i
        for i in range(self.count):
            slot = self.slot_for(self.text.buffer.data + names[i].start, names[i].size)
            if slot == NULL:
                return False
            slot[0] = i + 1
        return self.text.size < NO_ID

    cdef inline uint32_t find(self, const uint8_t* text, size_t size) noexcept:
        """NO_ID if it is absent."""
        cdef const uint32_t* slot = self.slot_for(text, size)
        return (<Name*>self.names.buffer.data)[slot[0] - 1].token if slot != NULL and slot[0] else NO_ID


cdef inline bint read_merge(JsonScanner* scanner, size_t* left_size) noexcept:
    """Writes the two halves at `out`, with nothing between them."""
    cdef uint8_t* left = scanner.out
    cdef uint8_t symbol = next_symbol(scanner)
    cdef uint8_t* space
    if symbol == c'"':
        if not read_string(scanner) or (scanner.out - left >= 8 and memcmp(left, b"#version", 8) == 0):
            return False
        space = <uint8_t*>memchr(left, c" ", scanner.out - left)
        if space == NULL or memchr(space + 1, c" ", scanner.out - space - 1) != NULL:
            return False
        left_size[0] = space - left
        scanner.out -= 1
        memmove(space, space + 1, scanner.out - space)
        return True
    if symbol != c"[" or next_symbol(scanner) != c'"' or not read_string(scanner):
        return False
    left_size[0] = scanner.out - left
    if next_symbol(scanner) != c"," or next_symbol(scanner) != c'"' or not read_string(scanner):
        return False
    return next_symbol(scanner) == c"]"


def find_json_merges(bytes text not None):
    """The start and end of the list at `model.merges` in a JSON object, or None."""
    cdef const uint8_t* start = text
    cdef Block room = new_block(len(text) + PADDING)
    cdef JsonScanner scanner = JsonScanner(start, start + len(text), room.buffer.data, False, NULL)
    if next_symbol(&scanner) != c"{" or find_field(&scanner, b"model.merges", 12, 0) == GAVE_UP:
        return None
    if scanner.value == NULL or scanner.value[0] != c"[":
        return None
    scanner.at, scanner.out = scanner.value + 1, room.buffer.data
    if not skip_value(&scanner, c"[") or not is_valid_utf8(scanner.value, scanner.at - scanner.value):
        return None
    return scanner.value - start, scanner.at - start


def resolve_json_merges(text, dict vocab not None):
    """What `resolve_merges` gives with no prefix, from a list that `find_json_merges` found. None if it gives up."""
    cdef View view = View(text, PyBUF_SIMPLE)
    cdef const uint8_t* start = <const uint8_t*>view.buffer.buf
    cdef Block room = new_block(view.buffer.len + PADDING), block = new_block(0)
    cdef uint8_t* halves = room.buffer.data
    cdef JsonScanner scanner = JsonScanner(start, start + view.buffer.len, halves, False, NULL)
    cdef NameTable names = NameTable(len(vocab))
    cdef size_t left = 0, size, count = 0
    cdef ResolvedMerge merge
    cdef uint8_t symbol = c","
    for name, token in vocab.items():
        names.add(name, token)
    if not names.index() or next_symbol(&scanner) != c"[":
        return None
    while symbol == c",":
        scanner.out = halves
        if not read_merge(&scanner, &left) or scanner.replaced:
            return None
        size = scanner.out - halves
        merge = ResolvedMerge(
            names.find(halves, left), names.find(halves + left, size - left), names.find(halves, size), count
        )
        if NO_ID in (merge.left, merge.right, merge.merged):
            return None
        require(&block.buffer, (count + 1) * sizeof(ResolvedMerge))
        (<ResolvedMerge*>block.buffer.data)[count] = merge
        count += 1
        symbol = next_symbol(&scanner)
    return block.buffer.data[:sizeof(ResolvedMerge) * count] if symbol == c"]" else None
