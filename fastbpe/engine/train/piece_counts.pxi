# How often each distinct piece occurs, for training. The pieces are those that the engine's pipeline would give its
# model, so they are normalized, and added tokens are not among them. Each thread counts into a table of its own.

cdef enum:
    COUNT_UNITS = 32 << 10  # code units copied and split at a time
    LONG_PIECE = 0xFF
    PREFETCHED_PIECES = 512


cdef struct Counted:
    # A piece over KEY_BYTES has LONG_PIECE as its first byte and then its hash, and in `key.high`
    # its place in the arena, where its length comes before its bytes.
    Key key
    uint64_t count  # 0 in an empty slot


cdef inline bint is_long(const Counted* entry) noexcept nogil:
    return entry.key.low & 0xFF == LONG_PIECE


cdef inline Key counting_key(const uint8_t* text, size_t length) noexcept nogil:
    if length <= KEY_BYTES:
        return make_key(text, length)
    return Key(hash_bytes(text, length) | LONG_PIECE, 0)


cdef int by_count(const void* a, const void* b) noexcept nogil:
    cdef uint64_t first = (<const Counted*>a).count, second = (<const Counted*>b).count
    return (first < second) - (first > second)


@cython.final
cdef class PieceCounts:
    """For one thread at a time. Methods that return bint give False if memory ran out."""

    cdef Engine engine
    cdef Policy policy
    cdef Counted* slots
    cdef size_t bits
    cdef size_t used
    cdef Buffer arena
    cdef size_t arena_size
    cdef readonly uint64_t unmatched  # bytes that the pattern dropped
    cdef readonly uint64_t added  # occurrences of added tokens
    cdef readonly uint64_t text_bytes  # as UTF-8, before any normalizing

    def __cinit__(self, Engine engine not None, allowed_special=NO_SPECIALS):
        self.engine = engine
        self.policy = engine.specials.lenient(allowed_special)
        self.check(self.grow())

    def __dealloc__(self):
        self.free_all()

    def __len__(self):
        return self.used

    cdef void free_all(self) noexcept nogil:
        unmap_memory(self.slots, sizeof(Counted) << self.bits)
        release(&self.arena)
        self.slots = NULL
        self.bits = self.used = self.arena_size = 0

    cdef int check(self, bint succeeded) except -1:
        if not succeeded:
            raise MemoryError(f"Ran out of memory after {self.used:,} distinct pieces. Train on less text.")
        return 0

    cdef inline size_t home(self, Key key) noexcept nogil:
        # The size is hashed too, or filling a small table in the order of a large one would pile entries up.
        cdef uint64_t hashed = mix(key.low, 0 if key.low & 0xFF == LONG_PIECE else key.high, self.bits)
        return (hashed ^ hashed >> 32) & ((<size_t>1 << self.bits) - 1)

    cdef bint grow(self) noexcept nogil:
        cdef Counted* old = self.slots
        cdef size_t i, place, old_bits = self.bits, bits = max(self.bits + 1, <size_t>12)
        cdef Counted* slots = <Counted*>map_memory(sizeof(Counted) << bits)
        if slots == NULL:
            return False
        self.slots, self.bits = slots, bits
        if old != NULL:
            for i in range(<size_t>1 << old_bits):
                if old[i].count:
                    place = self.home(old[i].key)
                    while slots[place].count:
                        place = (place + 1) & ((<size_t>1 << bits) - 1)
                    slots[place] = old[i]
        unmap_memory(old, sizeof(Counted) << old_bits)
        return True

    cdef inline bint make_room(self, size_t more) noexcept nogil:
        while 4 * (self.used + more) >= <size_t>3 << self.bits:
            if not self.grow():
                return False
        return True

    cdef inline const uint8_t* piece_of(self, const Counted* entry, size_t* length) noexcept nogil:
        cdef const uint8_t* text = <const uint8_t*>&entry.key
        if is_long(entry):
            length[0] = load32(self.arena.data + entry.key.high)
            return self.arena.data + entry.key.high + 4
        length[0] = 1
        while length[0] < KEY_BYTES and text[length[0]] != 0xFF:
            length[0] += 1
        return text

    cdef inline bint add(self, size_t place, Key key, const uint8_t* text, uint32_t length, uint64_t n) noexcept nogil:
        """`place` is the key's home, and there must be room."""
        cdef Counted* entry = &self.slots[place]
        cdef const uint8_t* stored
        while entry.count:
            if entry.key.low == key.low:
                if length <= KEY_BYTES:
                    if entry.key.high == key.high:
                        break
                else:
                    stored = self.arena.data + entry.key.high
                    if load32(stored) == length and same_long_bytes(stored + 4, text, length):
                        break
            place = (place + 1) & ((<size_t>1 << self.bits) - 1)
            entry = &self.slots[place]
        if unlikely(entry.count == 0):
            if length > KEY_BYTES:
                if not reserve(&self.arena, self.arena_size + 4 + length):
                    return False
                key.high = self.arena_size
                memcpy(self.arena.data + self.arena_size, &length, 4)
                memcpy(self.arena.data + self.arena_size + 4, text, length)
                self.arena_size += 4 + <size_t>length
            entry.key = key
            self.used += 1
        entry.count += n
        return True

    cdef inline bint add_one(self, const uint8_t* text, size_t length, uint64_t count) noexcept nogil:
        cdef Key key = counting_key(text, length)
        if not self.make_room(1):
            return False
        return self.add(self.home(key), key, text, length, count)

    cdef bint add_pieces(self, const Batch* batch, size_t first, size_t count) noexcept nogil:
        cdef size_t places[PREFETCHED_PIECES]
        cdef Key keys[PREFETCHED_PIECES]
        cdef size_t i, piece
        if not self.make_room(count):
            return False
        for i in range(count):
            keys[i] = counting_key(piece_text(batch, first + i), piece_length(batch, first + i))
            places[i] = self.home(keys[i])
            prefetch(&self.slots[places[i]])
        for i in range(count):
            piece = first + i
            if batch.roles[piece] != PRESET:
                if not self.add(places[i], keys[i], piece_text(batch, piece), piece_length(batch, piece), 1):
                    return False
        return True

    cdef bint add_batch(self, const Worker* worker) noexcept nogil:
        cdef const Batch* batch = &worker.batch
        cdef size_t i, first = 0
        for i in range(worker.preset_count):
            if not count_of(&worker.presets[i].value):
                self.unmatched += piece_length(batch, worker.presets[i].piece)
            else:
                self.added += 1
        while first < batch.count:
            if not self.add_pieces(batch, first, min(batch.count - first, <size_t>PREFETCHED_PIECES)):
                return False
            first += PREFETCHED_PIECES
        return True

    def add_documents(self, Documents documents not None, size_t first_document, size_t first_unit):
        """The first has that number. If it is a later part of a longer text, it starts at `first_unit` in that."""
        cdef Block block = new_block(documents.count * sizeof(Section))
        cdef Section* sections = <Section*>block.buffer.data
        cdef Request request = self.engine.request_for(self.policy)
        cdef Text text
        cdef size_t i, failed
        for i in range(documents.count):
            documents.fetch(i, &text)
            sections[i] = Section(text, first_document + i, 0 if i else first_unit, False, 0, 0)
        request.wanted = PIECE_COUNTS
        request.counts = <PyObject*>self
        cdef Worker* worker = self.engine.take_worker()
        self.check(worker != NULL)
        with nogil:
            failed = count_sections(worker, &request, sections, documents.count)
            for i in range(documents.count):
                self.text_bytes += utf8_size(&sections[i].text)
        cdef Fault fault = worker.batch.fault
        self.engine.return_worker(worker)
        if failed < documents.count:
            self.check(fault.kind != NO_MEMORY)
            self.engine.raise_fault(fault, &sections[failed], False)

    def items(self):
        """Returns each piece's bytes with its count, in no particular order."""
        cdef size_t i, length
        cdef const uint8_t* text
        cdef list pieces = []
        for i in range(<size_t>1 << self.bits if self.used else 0):
            if self.slots[i].count:
                text = self.piece_of(&self.slots[i], &length)
                pieces.append((text[:length], self.slots[i].count))
        return pieces

    def absorb(self, PieceCounts other not None):
        """Moves the other's counts into this one."""
        cdef size_t i, length
        cdef const uint8_t* text
        cdef bint added = True
        if other is self:
            return
        self.unmatched += other.unmatched
        self.added += other.added
        self.text_bytes += other.text_bytes
        other.unmatched = other.added = other.text_bytes = 0
        if not other.used:
            return
        with nogil:
            for i in range(<size_t>1 << other.bits):
                if other.slots[i].count != 0 and added:
                    text = other.piece_of(&other.slots[i], &length)
                    added = self.add_one(text, length, other.slots[i].count)
            other.free_all()
        self.check(added)

    cdef size_t line_up(self) noexcept nogil:
        """Moves the entries to the front, with equal counts together, which ends the table's use as one."""
        cdef size_t i, count = 0, repeated = 0
        if self.used:
            for i in range(<size_t>1 << self.bits):
                if self.slots[i].count:
                    self.slots[count] = self.slots[i]
                    # Most occur once, and need no sorting.
                    if self.slots[count].count > 1:
                        self.slots[repeated], self.slots[count] = self.slots[count], self.slots[repeated]
                        repeated += 1
                    count += 1
        if repeated:
            qsort(self.slots, repeated, sizeof(Counted), by_count)
        return count


cdef bint count_batch(const Worker* worker) noexcept nogil:
    return (<PieceCounts>worker.request.counts).add_batch(worker)


cdef bint count_section(Worker* worker, const Request* request, const Section* whole) noexcept nogil:
    """Goes through it in parts that fit the processor's cache."""
    cdef const Text* text = &whole.text
    cdef size_t start = 0, end
    cdef Section part
    while start < text.length:
        end = next_division(request, text, min(start + COUNT_UNITS, text.length), text.length)
        part = Section(slice_text(text, start, end), whole.document, whole.start + start, False, 0, 0)
        if not encode_sections(worker, request, &part, 1):
            return False
        start = end
    return True


cdef size_t count_sections(Worker* worker, const Request* request, Section* sections, size_t count) noexcept nogil:
    """Takes short ones together. Returns the index of the one with a fault, or else `count`."""
    cdef size_t units, end, start = 0
    while start < count:
        units = sections[start].text.length
        end = start + 1
        while end < count and units + sections[end].text.length + SECTION_COST <= COUNT_UNITS:
            units += sections[end].text.length + SECTION_COST
            end += 1
        if end == start + 1:
            if not count_section(worker, request, &sections[start]):
                return start
        elif not encode_sections(worker, request, sections + start, end - start):
            return min(start + worker.batch.fault.section, end - 1)
        start = end
    return count
