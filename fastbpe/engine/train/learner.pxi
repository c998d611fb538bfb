# Learning merges from words and their counts.
#
# The words lie end to end in `cells`, a cell for each first symbol, with a GAP between words. A
# merged symbol stands in its first and its last cell, so both neighbours are one step away. Each
# pair lists the places where it starts. A merge visits only those, and every pair that it brings
# about holds the new symbol, so a pair's list is complete as soon as the pair exists.

cdef enum:
    WEIGHT_CELLS = 16  # the words in each run of so many cells have the same count, kept once
    CELLS_AT_ONCE = 1 << 22  # between two checks for Ctrl-C

cdef enum:
    # Which pair is merged next. With the last two, a tie goes to the smallest pair. As in training/merging.py.
    MOST_FREQUENT_FIRST_MET, MOST_FREQUENT, MOST_LIKELY


cdef struct Neighbour:
    # One symbol on one side of the merge under way.
    int64_t weight
    uint32_t places
    uint32_t next_place  # where the next goes in `places`; 0 if the new pair can never be merged


@cython.final
cdef class Learner:
    """For one thread at a time. Methods that return bint give False if memory ran out."""

    cdef Buffer cells
    cdef Buffer weights  # int64, one for each WEIGHT_CELLS cells: the count of their words
    cdef Buffer sizes  # uint32 by symbol: the cells that it spans
    cdef Buffer places  # uint32: every pair's list of cells, end to end
    cdef Buffer neighbours  # two for each symbol, one for either side of the merge under way
    cdef Buffer touched  # uint32: which of those are in use
    cdef size_t cell_count, symbol_count, place_count, touched_count
    cdef size_t dead_places  # those of pairs whose count is 0
    cdef Pairs pairs
    cdef int64_t min_count
    cdef size_t max_size
    cdef int choice
    cdef Gains gains  # for MOST_LIKELY
    cdef bint started, broken

    def __cinit__(self, uint32_t alphabet, int64_t min_count, size_t max_size, int choice):
        """The first symbols are the numbers below `alphabet`. A merged one holds at most `max_size` of them."""
        cdef size_t symbol
        if alphabet > MAX_ROWS:
            raise ValueError(f"There may be at most {MAX_ROWS:,} symbols.")
        self.min_count = self.gains.min_count = max(min_count, 1)
        self.max_size = max_size
        self.choice = choice
        self.place_count = 1
        for symbol in range(alphabet):
            self.check(self.add_symbol(1))
        self.check(grow_pair_slots(&self.pairs))

    def __dealloc__(self):
        release(&self.cells)
        release(&self.weights)
        release(&self.sizes)
        release(&self.places)
        release(&self.neighbours)
        release(&self.touched)
        release_pairs(&self.pairs)
        release_gains(&self.gains)

    cdef int check(self, bint succeeded) except -1:
        if not succeeded:
            raise MemoryError("Ran out of memory while learning merges. Raise min_count, or train on less text.")
        return 0

    cdef bint add_symbol(self, uint32_t size) noexcept nogil:
        cdef size_t count = self.symbol_count + 1
        if not reserve(&self.sizes, count * sizeof(uint32_t)) or not reserve(&self.touched, 2 * count * 4):
            return False
        if not reserve(&self.neighbours, 2 * count * sizeof(Neighbour)):
            return False
        if not reserve(&self.gains.uses, count * sizeof(SymbolUse)):
            return False
        memset(use_of(&self.gains, self.symbol_count), 0, sizeof(SymbolUse))
        (<uint32_t*>self.sizes.data)[self.symbol_count] = size
        memset(<Neighbour*>self.neighbours.data + 2 * self.symbol_count, 0, 2 * sizeof(Neighbour))
        self.symbol_count = count
        return True

    cdef inline int64_t weight_at(self, size_t at) noexcept nogil:
        return (<int64_t*>self.weights.data)[at // WEIGHT_CELLS]

    # Words

    cdef uint32_t* open_word(self, size_t length, int64_t count) except NULL:
        """Returns the cells for its symbols. Words of equal count in a row take the least room."""
        cdef size_t at, start = max(self.cell_count, <size_t>1)
        if self.started:
            raise ValueError("Words cannot be added once learning has begun.")
        if self.cell_count != 0 and start % WEIGHT_CELLS != 0 and self.weight_at(start) != count:
            start += WEIGHT_CELLS - start % WEIGHT_CELLS
        if start + length >= MAX_CELLS:
            raise ValueError("The distinct pieces total more than 1.4 GB, which is the limit. Train on a sample.")
        self.check(reserve(&self.cells, (start + length + 1) * sizeof(uint32_t)))
        self.check(reserve(&self.weights, ((start + length) // WEIGHT_CELLS + 1) * sizeof(int64_t)))
        cdef uint32_t* cells = <uint32_t*>self.cells.data
        for at in range(self.cell_count, start):
            cells[at] = GAP
        for at in range(start // WEIGHT_CELLS, (start + length) // WEIGHT_CELLS + 1):
            (<int64_t*>self.weights.data)[at] = count
        cells[start + length] = GAP
        self.cell_count = start + length + 1
        return cells + start

    def add_word(self, symbols, int64_t count):
        cdef Block word = uint32_block(symbols)
        cdef size_t i, length = word.size // sizeof(uint32_t)
        for i in range(length):
            if (<uint32_t*>word.buffer.data)[i] >= self.symbol_count:
                raise ValueError("A symbol is not in the alphabet.")
        if count > 0:
            memcpy(self.open_word(length, count), word.buffer.data, word.size)

    def add_pieces(self, Pieces pieces not None, list units not None, bint by_byte, bint marks_inner, bint marks_last):
        """Each piece becomes a word. A unit's symbol is its index in `units`, and no merge spans any other unit."""
        cdef UnitRules rules = UnitRules(by_byte, marks_inner, marks_last)
        cdef Block table = symbol_table(rules, units, 0, GAP), word = new_block(0)
        cdef size_t i, at, length, count
        cdef const uint8_t* text
        cdef uint32_t* symbols
        if <size_t>len(units) > self.symbol_count:
            raise ValueError("A symbol is not in the alphabet.")
        for i in range(pieces.count):
            text = pieces.piece(i, &length)
            require(&word.buffer, length * sizeof(uint32_t))
            symbols = <uint32_t*>word.buffer.data
            at = count = 0
            while at < length:
                symbols[count] = (<uint32_t*>table.buffer.data)[take_unit(rules, text, length, &at)]
                count += 1
            memcpy(self.open_word(count, pieces.count_at(i)), symbols, count * sizeof(uint32_t))
            if i % PIECES_AT_ONCE == 0:
                give_way()

    def add_encoded(self, Pieces pieces not None, Engine engine not None, bytes usable not None):
        """Each piece becomes a word of its ids in the engine. `usable` tells for each id whether it may merge."""
        cdef size_t i, start, piece = 0, id_limit = min(<size_t>len(usable), self.symbol_count)
        cdef const uint8_t* is_usable = usable
        cdef uint32_t* ids
        cdef Block block
        while piece < pieces.count:
            block = pieces.encoded(engine, piece)
            ids = <uint32_t*>block.buffer.data
            start = 0
            for i in range(block.size // sizeof(uint32_t)):
                if ids[i] == GAP and piece < pieces.count:
                    memcpy(self.open_word(i - start, pieces.count_at(piece)), ids + start, 4 * (i - start))
                    start = i + 1
                    piece += 1
                elif ids[i] >= id_limit or not is_usable[ids[i]]:
                    ids[i] = GAP

    # The first pairs

    cdef bint note_pairs(self, size_t start, size_t end, bint counted) noexcept nogil:
        """Counts the pairs, or if they are `counted`, lists their places."""
        cdef const uint32_t* cells = <uint32_t*>self.cells.data
        cdef Pair* pair
        cdef size_t at
        for at in range(start, end):
            if cells[at - 1] != GAP and cells[at] != GAP:
                pair = find_counted_pair(&self.pairs, both_symbols(cells[at - 1], cells[at]))
                if unlikely(pair == NULL):
                    pair = new_pair(&self.pairs, both_symbols(cells[at - 1], cells[at]))
                    if pair == NULL:
                        return False
                if counted:
                    (<uint32_t*>self.places.data)[pair.first + pair.size] = at - 1
                else:
                    pair.count += self.weight_at(at)
                pair.size += 1
        return True

    cdef int note_all_pairs(self, bint counted) except -1:
        cdef size_t start
        cdef bint noted
        for start in range(1, self.cell_count, CELLS_AT_ONCE):
            with nogil:
                noted = self.note_pairs(start, min(start + CELLS_AT_ONCE, self.cell_count), counted)
            self.check(noted)
            PyErr_CheckSignals()
        return 0

    cdef void count_symbols(self) noexcept:
        cdef const uint32_t* cells = <uint32_t*>self.cells.data
        cdef size_t at
        with nogil:
            for at in range(self.cell_count):
                if cells[at] != GAP:
                    use_of(&self.gains, cells[at]).count += self.weight_at(at)
                    self.gains.total += self.weight_at(at)

    cdef int start(self) except -1:
        cdef size_t index
        cdef Pair* pair
        self.started = True
        if self.choice == MOST_LIKELY:
            self.count_symbols()
        self.note_all_pairs(False)
        for index in range(self.pairs.count):
            pair = pair_at(&self.pairs, index)
            pair.first, self.place_count, pair.size = self.place_count, self.place_count + pair.size, 0
        self.check(reserve(&self.places, self.place_count * sizeof(uint32_t)))
        self.note_all_pairs(True)
        if self.max_size > 1:
            for index in range(self.pairs.count):
                self.check(self.offer(pair_at(&self.pairs, index)))
        return 0

    # Merging

    cdef inline bint stands_at(self, uint64_t symbols, size_t at) noexcept nogil:
        cdef const uint32_t* cells = <uint32_t*>self.cells.data
        cdef uint32_t left = symbols >> 32
        return cells[at] == left and cells[at + (<uint32_t*>self.sizes.data)[left]] == <uint32_t>symbols

    cdef inline bint offer(self, Pair* pair) noexcept nogil:
        cdef const uint32_t* places = <uint32_t*>self.places.data
        cdef uint64_t order = pair.symbols
        if pair.count < self.min_count:
            return True
        if self.choice == MOST_FREQUENT_FIRST_MET:
            while not self.stands_at(pair.symbols, places[pair.first]):
                pair.first += 1
                pair.size -= 1
            order = both_symbols(places[pair.first], pair - pair_at(&self.pairs, 0))
        return enqueue(&self.pairs, Queued(pair.count, order))

    cdef Pair* take_from_queue(self) noexcept nogil:
        """Returns the most frequent pair, or NULL if the top of the queue was out of date."""
        cdef Queued top = dequeue(&self.pairs)
        cdef Pair* pair
        if self.choice == MOST_FREQUENT_FIRST_MET:
            pair = pair_at(&self.pairs, <uint32_t>top.order)
        else:
            pair = find_counted_pair(&self.pairs, top.order)
        if pair.count == top.count:
            return pair
        self.offer(pair)  # into the room just made
        return NULL

    cdef bint take_most_likely(self, Pair** best) noexcept nogil:
        cdef double gain = best_gain(&self.gains, &self.pairs)
        cdef Pair* pair
        while self.pairs.queued != 0 and most_gain(&self.gains, (<Queued*>self.pairs.queue.data).count) >= gain:
            pair = self.take_from_queue()
            if pair != NULL:
                if not start_ranking(&self.gains, &self.pairs, pair):
                    return False
                gain = (<Ranked*>self.gains.heap.data).gain
        if gain != -INFINITY:
            best[0] = pair_at(&self.pairs, (<Ranked*>self.gains.heap.data).pair)
            set_gain(&self.gains, 0, -INFINITY)
        return True

    cdef bint take_best(self, Pair** best) noexcept nogil:
        """Sets NULL if no pair is left. A pair is taken only once."""
        best[0] = NULL
        if self.choice == MOST_LIKELY:
            return self.take_most_likely(best)
        while best[0] == NULL and self.pairs.queued != 0:
            best[0] = self.take_from_queue()
        return True

    cdef size_t replace(self, const Pair* pair, uint32_t merged) noexcept nogil:
        """Leftmost first. Keeps in the pair's list the places where it still stood, and returns how many."""
        cdef uint32_t* cells = <uint32_t*>self.cells.data
        cdef uint32_t* places = <uint32_t*>self.places.data + pair.first
        cdef const uint32_t* sizes = <uint32_t*>self.sizes.data
        cdef size_t i, at, count = 0
        for i in range(pair.size):
            prefetch(cells + places[min(i + 16, <size_t>pair.size - 1)])
            at = places[i]
            if self.stands_at(pair.symbols, at):
                cells[at + sizes[pair.symbols >> 32]] = GAP
                cells[at] = cells[at + sizes[merged] - 1] = merged
                places[count] = at
                count += 1
        return count

    cdef inline void meet(self, size_t index, size_t at, bint counted) noexcept nogil:
        cdef Neighbour* neighbour = <Neighbour*>self.neighbours.data + index
        if not counted:
            if neighbour.places == 0:
                (<uint32_t*>self.touched.data)[self.touched_count] = index
                self.touched_count += 1
            neighbour.places += 1
            neighbour.weight += self.weight_at(at)
        elif neighbour.next_place:
            (<uint32_t*>self.places.data)[neighbour.next_place] = at
            neighbour.next_place += 1

    cdef inline void meet_neighbours(self, size_t first, size_t count, uint32_t merged, bint counted) noexcept nogil:
        """Counts the new symbol's neighbours, or if they are `counted`, lists the places of the new pairs."""
        cdef const uint32_t* cells = <uint32_t*>self.cells.data
        cdef const uint32_t* places = <uint32_t*>self.places.data + first
        cdef const uint32_t* sizes = <uint32_t*>self.sizes.data
        cdef size_t i, at
        cdef uint32_t before, after
        for i in range(count):
            prefetch(cells + places[min(i + 16, count - 1)])
            at = places[i]
            before, after = cells[at - 1], cells[at + sizes[merged]]
            if before != GAP:
                self.meet(2 * before, at - sizes[before], counted)
            # Two new symbols side by side are one pair, which the second one counts.
            if after != GAP and after != merged:
                self.meet(2 * after + 1, at, counted)

    cdef bint move_count(self, size_t index, uint64_t symbols, uint32_t merged) noexcept nogil:
        """Takes a neighbour's count from its pair with a half of the new symbol, to its pair with the whole."""
        cdef Neighbour* neighbour = <Neighbour*>self.neighbours.data + index
        cdef const uint32_t* sizes = <uint32_t*>self.sizes.data
        cdef uint32_t other = index // 2, left = symbols >> 32, right = <uint32_t>symbols
        cdef uint64_t old = both_symbols(right, other), new = both_symbols(merged, other)
        if index % 2 == 0:
            old, new = both_symbols(right if other == merged else other, left), both_symbols(other, merged)
        cdef Pair* pair = find_counted_pair(&self.pairs, old)
        if pair != NULL:
            pair.count -= neighbour.weight
            rank_again(&self.gains, &self.pairs, pair - pair_at(&self.pairs, 0))
            self.dead_places += pair.size if pair.count == 0 else 0
        if neighbour.weight < self.min_count or <size_t>sizes[other] + sizes[merged] > self.max_size:
            return True
        pair = new_pair(&self.pairs, new)
        if pair == NULL:
            return False
        pair.count, pair.first, pair.size = neighbour.weight, self.place_count, neighbour.places
        neighbour.next_place = self.place_count
        self.place_count += neighbour.places
        return True

    cdef void drop_dead_places(self) noexcept nogil:
        cdef uint32_t* places = <uint32_t*>self.places.data
        cdef Pair* pair
        cdef size_t index
        self.place_count, self.dead_places = 1, 0
        for index in range(self.pairs.count):
            pair = pair_at(&self.pairs, index)
            pair.size = pair.size if pair.count else 0
            memmove(places + self.place_count, places + pair.first, pair.size * sizeof(uint32_t))
            pair.first = self.place_count
            self.place_count += pair.size

    cdef bint merge(self, size_t chosen) noexcept nogil:
        cdef Pair pair = pair_at(&self.pairs, chosen)[0]
        cdef const uint32_t* sizes = <uint32_t*>self.sizes.data
        cdef uint32_t merged = self.symbol_count
        cdef size_t i, old_pairs = self.pairs.count
        if not self.add_symbol(sizes[pair.symbols >> 32] + sizes[<uint32_t>pair.symbols]):
            return False
        cdef const uint32_t* touched = <uint32_t*>self.touched.data
        cdef size_t count = self.replace(&pair, merged)
        self.touched_count = 0
        self.meet_neighbours(pair.first, count, merged, False)
        for i in range(self.touched_count):
            if not self.move_count(touched[i], pair.symbols, merged):
                return False
        if not reserve(&self.places, self.place_count * sizeof(uint32_t)):
            return False
        self.meet_neighbours(pair.first, count, merged, True)
        for i in range(self.touched_count):
            (<Neighbour*>self.neighbours.data)[touched[i]] = Neighbour(0, 0, 0)
        for i in range(old_pairs, self.pairs.count):
            if not self.offer(pair_at(&self.pairs, i)):
                return False
        pair_at(&self.pairs, chosen).count = 0
        if self.choice == MOST_LIKELY:
            for i in range(count):
                use_of(&self.gains, merged).count += self.weight_at((<uint32_t*>self.places.data)[pair.first + i])
            count_merge(&self.gains, &self.pairs, pair.symbols, use_of(&self.gains, merged).count)
        self.dead_places += pair.size
        if self.dead_places > self.place_count // 4 + self.pairs.count:
            self.drop_dead_places()
        return True

    def next_merge(self, accepts=None):
        """Makes the best merge, and returns its two symbols and its count; or None, if no pair is left.

        `accepts` is called with the two symbols first, and can rule that pair out for good.
        """
        cdef Pair* best = NULL
        cdef bint succeeded
        if self.broken or self.symbol_count >= MAX_ROWS:
            raise ValueError(f"Learning cannot continue after an error, or past {MAX_ROWS:,} symbols.")
        self.broken = True
        if not self.started:
            self.start()
        self.check(self.take_best(&best))
        while best != NULL and accepts is not None and not accepts(best.symbols >> 32, <uint32_t>best.symbols):
            self.check(self.take_best(&best))
        if best == NULL:
            self.broken = False
            return None
        cdef Pair chosen = best[0]
        with nogil:
            succeeded = self.merge(best - pair_at(&self.pairs, 0))
        self.check(succeeded)
        self.broken = False
        return chosen.symbols >> 32, <uint32_t>chosen.symbols, chosen.count
