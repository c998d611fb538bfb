# The distinct pieces of a corpus with their counts, end to end. Every trainer starts from these.
#
# A *unit* is what a piece is made of before any merge: a byte or a character, as its number shifted left by two bits,
# with INNER_UNIT and LAST_UNIT for a model that marks those.

cdef enum:
    GAP = 0x7FFF_FFFF  # in place of a symbol: the end of a piece, or something that no token may span
    LAST_UNIT = 1
    INNER_UNIT = 2
    UNIT_LIMIT = 0x110000 << 2  # it is also the unit for a part of a character
    MAX_CELLS = 1_400_000_000  # the learner lists three places for a cell at most, and numbers them in 32 bits
    PIECES_AT_ONCE = 1 << 15  # between two checks for Ctrl-C


cdef struct UnitRules:
    bint by_byte
    bint marks_inner
    bint marks_last


cdef inline uint32_t take_unit(UnitRules rules, const uint8_t* text, size_t length, size_t* at) noexcept nogil:
    cdef size_t start = at[0], size = 1 if rules.by_byte else character_size(text[start])
    if not rules.by_byte and (is_continuation(text[start]) or start + size > length):
        at[0] += 1
        return UNIT_LIMIT
    at[0] += size
    cdef uint32_t unit = (text[start] if rules.by_byte else decode_character(text + start)) << 2
    if rules.marks_inner and start != 0:
        unit |= INNER_UNIT
    if rules.marks_last and at[0] == length:
        unit |= LAST_UNIT
    return unit


cdef inline size_t unit_count(UnitRules rules) noexcept:
    return 256 << 2 if rules.by_byte else UNIT_LIMIT + 1


cdef Block symbol_table(UnitRules rules, list units, uint32_t first, uint32_t missing):
    """Numbers the units from `first`."""
    cdef Block table = new_block(unit_count(rules) * sizeof(uint32_t))
    cdef uint32_t* symbols = <uint32_t*>table.buffer.data
    cdef size_t unit
    for unit in range(unit_count(rules)):
        symbols[unit] = missing
    for unit in units:
        if unit >= min(unit_count(rules), <size_t>UNIT_LIMIT):
            raise ValueError(f"There is no unit {unit}.")
        symbols[unit] = first
        first += 1
    return table


@cython.final
cdef class Pieces:
    """It takes over a PieceCounts, which is left empty. Pieces with the same count are together."""

    cdef Block text, bounds, counts
    cdef size_t count

    def __cinit__(self, PieceCounts table not None):
        cdef size_t i, length, size = TEXT_START
        try:
            with nogil:
                self.count = table.line_up()
                for i in range(self.count):
                    table.piece_of(&table.slots[i], &length)
                    size += length
            if size + self.count >= MAX_CELLS:
                raise ValueError("The distinct pieces total more than 1.4 GB, which is the limit. Train on a sample.")
            self.text = zeroed_block(size + PADDING)
            self.bounds = new_block((self.count + 1) * sizeof(uint32_t))
            self.counts = new_block(self.count * sizeof(int64_t))
            self.copy_from(table)
        finally:
            table.free_all()

    cdef void copy_from(self, PieceCounts table) noexcept:
        cdef uint32_t* bounds = <uint32_t*>self.bounds.buffer.data
        cdef const uint8_t* text
        cdef size_t i, length
        bounds[0] = TEXT_START
        with nogil:
            for i in range(self.count):
                text = table.piece_of(&table.slots[i], &length)
                memcpy(self.text.buffer.data + bounds[i], text, length)
                bounds[i + 1] = bounds[i] + length
                (<int64_t*>self.counts.buffer.data)[i] = table.slots[i].count

    def __len__(self):
        return self.count

    cdef inline const uint8_t* piece(self, size_t index, size_t* length) noexcept nogil:
        cdef const uint32_t* bounds = <uint32_t*>self.bounds.buffer.data
        length[0] = bounds[index + 1] - bounds[index]
        return self.text.buffer.data + bounds[index]

    cdef inline int64_t count_at(self, size_t index) noexcept nogil:
        return (<int64_t*>self.counts.buffer.data)[index]

    def units(self, bint by_byte, bint marks_inner, bint marks_last):
        """Returns how often each unit occurs in the corpus, in the order of the units."""
        cdef UnitRules rules = UnitRules(by_byte, marks_inner, marks_last)
        cdef Block table = zeroed_block(unit_count(rules) * sizeof(int64_t))
        cdef int64_t* counts = <int64_t*>table.buffer.data
        cdef const uint8_t* text
        cdef size_t i, at, length
        for i in range(self.count):
            text = self.piece(i, &length)
            at = 0
            while at < length:
                counts[take_unit(rules, text, length, &at)] += self.count_at(i)
            if i % PIECES_AT_ONCE == 0:
                give_way()
        return {i: counts[i] for i in range(min(unit_count(rules), <size_t>UNIT_LIMIT)) if counts[i]}

    cdef bint run_model(self, Worker* worker, const Request* request, size_t first, size_t stop) noexcept nogil:
        cdef const uint32_t* bounds = <uint32_t*>self.bounds.buffer.data
        cdef size_t i
        start_worker(worker, request, NULL)
        worker.batch.text = self.text.buffer.data
        worker.batch.bounds[0] = bounds[first]
        for i in range(first + 1, stop + 1):
            if not add_and_cut(worker, &bounds[i], 1) or not add_preset(worker, bounds[i], value_of_id(GAP)):
                return False
        return flush(worker)

    cdef Block encoded(self, Engine engine, size_t first):
        """Returns the ids that the engine's model gives to PIECES_AT_ONCE pieces, with a GAP after each."""
        cdef Worker* worker = engine.take_worker()
        cdef bint succeeded
        if worker == NULL:
            engine.raise_fault(Fault(NO_MEMORY, 0, 0), NULL, True)
        try:
            with nogil:
                succeeded = self.run_model(worker, &engine.request, first, min(first + PIECES_AT_ONCE, self.count))
            if not succeeded:
                engine.raise_fault(worker.batch.fault, NULL, True)
            PyErr_CheckSignals()
            return copied_block(worker.ids.data, worker.id_count * sizeof(uint32_t))
        finally:
            engine.return_worker(worker)

    def id_counts(self, Engine engine not None, size_t id_limit):
        """Returns an int64 for each id: how often the engine's model gives it for the corpus."""
        cdef Block counts = zeroed_block(min(id_limit, <size_t>GAP) * sizeof(int64_t)), block
        cdef const uint32_t* ids
        cdef size_t i, piece = 0
        while piece < self.count:
            block = self.encoded(engine, piece)
            ids = <uint32_t*>block.buffer.data
            for i in range(block.size // sizeof(uint32_t)):
                if ids[i] == GAP:
                    piece += 1
                elif ids[i] < id_limit and piece < self.count:
                    (<int64_t*>counts.buffer.data)[ids[i]] += self.count_at(piece)
        return counts
