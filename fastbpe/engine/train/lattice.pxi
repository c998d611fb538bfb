# Every way to divide each word of a corpus into tokens, for training Unigram.
#
# The tokens that start at a place are the longest one and its prefixes, so a place holds one number, and no text is
# searched again. Expected counts are summed as integers, so neither threads nor the order of the words change them.

cdef enum:
    # A longer piece is cut into words. With SYMBOL_SCALE, this keeps a word's probability within a double's range.
    MAX_WORD_SYMBOLS = 48
    SYMBOL_SCALE_BITS = 20
    COUNT_SCALE = 1 << 16  # an expected count is in these parts of one


cdef struct Edge:
    double weight  # the token's probability, scaled by its length
    uint32_t shorter
    uint32_t length


cdef struct LatticeWord:
    int64_t count
    uint32_t start
    uint32_t length


cdef void expect_in_word(const Edge* edges, const uint32_t* longest, LatticeWord word, int64_t* counts) noexcept nogil:
    """The forward-backward algorithm."""
    cdef double rest[MAX_WORD_SYMBOLS + 1]  # the probability of the word from each place on
    cdef double flow[MAX_WORD_SYMBOLS + 1]  # how often a token is expected to start there
    cdef double total, amount
    cdef size_t at = word.length
    cdef uint32_t token
    longest += word.start
    rest[at] = 1
    flow[at] = 0
    while at:
        at -= 1
        prefetch(edges + longest[at + word.length])
        total = flow[at] = 0
        token = longest[at]
        while token != NO_SUBSTRING:
            total += edges[token].weight * rest[at + edges[token].length]
            token = edges[token].shorter
        rest[at] = total
    flow[0] = <double>word.count * COUNT_SCALE
    for at in range(word.length):
        token = longest[at] if flow[at] >= 0.5 else NO_SUBSTRING
        while token != NO_SUBSTRING:
            amount = flow[at] * (edges[token].weight * rest[at + edges[token].length] / rest[at])
            flow[at + edges[token].length] += amount
            counts[token] += <int64_t>(amount + 0.5)
            token = edges[token].shorter


@cython.final
cdef class Lattice:
    """Made from pieces and the sorted characters that tokens may have. See training/unigram.py for the order of calls.

    `find_substrings` and `add_expected_counts` may run on several threads at once.
    """

    cdef Block cells, longest, words, symbol_sizes
    cdef Block places, symbol_starts  # while the substrings are being found: the places, in the order of their symbols
    cdef Block tokens, edges
    cdef list characters
    cdef size_t cell_count
    cdef readonly size_t word_count, token_count

    def __cinit__(self, Pieces pieces not None, list characters not None):
        self.characters = [chr(point).encode() for point in characters]
        self.symbol_sizes = padded_copy(bytes([0, *map(len, self.characters)]))
        self.cells = zeroed_block(sizeof(uint32_t))
        self.words = new_block(0)
        self.cell_count = 1
        self.add_words(pieces, symbol_table(UnitRules(False, False, False), [c << 2 for c in characters], 1, 0))
        self.list_places()

    cdef inline int end_word(self, size_t length, int64_t count) except -1:
        if length:
            require(&self.words.buffer, (self.word_count + 1) * sizeof(LatticeWord))
            (<LatticeWord*>self.words.buffer.data)[self.word_count] = LatticeWord(count, self.cell_count, length)
            self.word_count += 1
            self.cell_count += length + 1
            (<uint32_t*>self.cells.buffer.data)[self.cell_count - 1] = 0
        return 0

    cdef int add_words(self, Pieces pieces, Block table) except -1:
        cdef size_t i, at, size, length
        cdef const uint8_t* text
        cdef uint32_t symbol
        for i in range(pieces.count):
            text = pieces.piece(i, &size)
            require(&self.cells.buffer, (self.cell_count + size + size // MAX_WORD_SYMBOLS + 1) * sizeof(uint32_t))
            at = length = 0
            while at < size:
                symbol = (<uint32_t*>table.buffer.data)[take_unit(UnitRules(False, False, False), text, size, &at)]
                (<uint32_t*>self.cells.buffer.data)[self.cell_count + length] = symbol
                length += symbol != 0
                if symbol == 0 or length == MAX_WORD_SYMBOLS or at == size:
                    self.end_word(length, pieces.count_at(i))
                    length = 0
            if i % PIECES_AT_ONCE == 0:
                give_way()
        return 0

    cdef int list_places(self) except -1:
        """Until a place has its longest substring, it has the index of its word."""
        cdef size_t i, at, symbols = len(self.characters) + 1
        self.longest = zeroed_block((self.cell_count + MAX_WORD_SYMBOLS) * sizeof(uint32_t))
        self.places = new_block(self.cell_count * sizeof(uint32_t))
        self.symbol_starts = zeroed_block((symbols + 2) * sizeof(uint32_t))
        cdef const uint32_t* cells = <uint32_t*>self.cells.buffer.data
        cdef const LatticeWord* words = <LatticeWord*>self.words.buffer.data
        cdef uint32_t* starts = <uint32_t*>self.symbol_starts.buffer.data
        with nogil:
            for at in range(self.cell_count):
                starts[cells[at] + 1] += cells[at] != 0
            for i in range(symbols):
                starts[i + 1] += starts[i]
            # Each entry moves up to the start of the next symbol, which is that of the character with its index.
            for i in range(self.word_count):
                for at in range(words[i].start, words[i].start + words[i].length):
                    (<uint32_t*>self.places.buffer.data)[starts[cells[at]]] = at
                    starts[cells[at]] += 1
                    (<uint32_t*>self.longest.buffer.data)[at] = i
        return 0

    def find_substrings(self, size_t character, int64_t min_count, size_t max_bytes):
        """Returns those that start with the character of that index, for `set_tokens`. Call it once for each."""
        if self.places is None or character >= <size_t>len(self.characters):
            raise ValueError("There is no such character, or the tokens have been set.")
        cdef const uint32_t* starts = <uint32_t*>self.symbol_starts.buffer.data + character
        cdef const uint32_t* places = <uint32_t*>self.places.buffer.data + starts[0]
        cdef const LatticeWord* words = <LatticeWord*>self.words.buffer.data
        cdef size_t i, count = starts[1] - starts[0]
        cdef Block found = new_block(0), memory = new_block(2 * count * sizeof(Occurrence))
        cdef Occurrence* occurrences = <Occurrence*>memory.buffer.data
        cdef SubstringSearch search = SubstringSearch(
            <uint32_t*>self.cells.buffer.data, self.symbol_sizes.buffer.data, len(self.characters), min_count,
            max_bytes, <uint32_t*>self.longest.buffer.data, occurrences + count, &found.buffer, 0,
        )
        cdef int64_t total = 0
        cdef bint succeeded = True
        with nogil:
            for i in range(count):
                prefetch(search.longest + places[min(i + 12, count - 1)])
                prefetch(search.cells + places[min(i + 12, count - 1)])
                occurrences[i] = Occurrence(
                    words[search.longest[places[i]]].count, places[i], search.cells[places[i] - 1], 0
                )
                total += occurrences[i].weight
            if count:
                succeeded = visit_substring(
                    &search, occurrences, count, 1, search.symbol_sizes[character + 1], total, NO_SUBSTRING
                )
        if not succeeded:
            raise MemoryError("Ran out of memory while finding substrings. Raise min_count, or train on less text.")
        return shortened(found, search.count * sizeof(Substring))

    def set_tokens(self, list found not None):
        """Takes the substrings of each character, in order, and empties the list."""
        if self.places is None or len(found) != len(self.characters):
            raise ValueError("The tokens are set once, with a result for each character.")
        cdef Block firsts = zeroed_block((len(found) + 1) * sizeof(uint32_t)), block
        cdef uint32_t* first_of = <uint32_t*>firsts.buffer.data
        cdef Substring* token
        cdef size_t i, symbol, count
        self.tokens = new_block(sum([(<Block?>one).size for one in found]))
        for symbol in range(1, <size_t>len(found) + 1):
            block = found[symbol - 1]
            found[symbol - 1] = None
            count = block.size // sizeof(Substring)
            first_of[symbol] = self.token_count
            token = <Substring*>self.tokens.buffer.data + self.token_count
            memcpy(token, block.buffer.data, block.size)
            for i in range(1, count):
                token[i].shorter += self.token_count
            self.token_count += count
        for i in range(self.cell_count):
            (<uint32_t*>self.longest.buffer.data)[i] += first_of[(<uint32_t*>self.cells.buffer.data)[i]]
        self.places = self.symbol_starts = None
        found.clear()

    def counts_and_lengths(self):
        """Returns two int64 arrays: each token's occurrences as a substring, and its characters."""
        cdef Block counts = new_block(8 * self.token_count), lengths = new_block(8 * self.token_count)
        cdef size_t i
        for i in range(self.token_count):
            (<int64_t*>counts.buffer.data)[i] = (<Substring*>self.tokens.buffer.data)[i].count
            (<int64_t*>lengths.buffer.data)[i] = (<Substring*>self.tokens.buffer.data)[i].length
        return counts, lengths

    cdef View by_token(self, array, size_t item_size, int flags):
        cdef View view = View(array, PyBUF_C_CONTIGUOUS | flags)
        if <size_t>view.buffer.len != item_size * self.token_count or not self.token_count:
            raise ValueError("The array must have an item for each token.")
        return view

    def keep(self, kept):
        """Drops the tokens that are false in a bool array. The single characters must be true."""
        cdef View view = self.by_token(kept, 1, 0)
        cdef Block numbers = new_block(self.token_count * sizeof(uint32_t))
        cdef uint32_t* nearest = <uint32_t*>numbers.buffer.data  # the new number of a token, or else of its prefix
        cdef Substring* tokens = <Substring*>self.tokens.buffer.data
        cdef uint32_t* longest = <uint32_t*>self.longest.buffer.data
        cdef size_t i, count = 0
        with nogil:
            for i in range(self.token_count):
                nearest[i] = NO_SUBSTRING if tokens[i].length == 1 else nearest[tokens[i].shorter]
                if (<uint8_t*>view.buffer.buf)[i] != 0 or tokens[i].length == 1:
                    tokens[count] = Substring(tokens[i].count, tokens[i].place, nearest[i], tokens[i].length)
                    nearest[i] = count
                    count += 1
            for i in range(self.cell_count):
                longest[i] = nearest[longest[i]]
        self.token_count = count
        self.tokens = shortened(self.tokens, count * sizeof(Substring))
        self.edges = None

    def set_probabilities(self, probabilities):
        """Takes a double for each token, from 1e-12 to 1."""
        cdef View view = self.by_token(probabilities, sizeof(double), 0)
        cdef const Substring* tokens = <Substring*>self.tokens.buffer.data
        cdef size_t i
        if self.edges is None:
            self.edges = new_block(self.token_count * sizeof(Edge))
        for i in range(self.token_count):
            (<Edge*>self.edges.buffer.data)[i] = Edge(
                ldexp((<double*>view.buffer.buf)[i], SYMBOL_SCALE_BITS * tokens[i].length),
                tokens[i].shorter,
                tokens[i].length,
            )

    def add_expected_counts(self, size_t start, size_t stop, counts):
        """Adds those of a range of words to an int64 array, in parts of EXPECTED_COUNT_SCALE."""
        cdef View view = self.by_token(counts, sizeof(int64_t), PyBUF_WRITABLE)
        if self.edges is None:
            raise ValueError("The tokens have no probabilities.")
        cdef const Edge* edges = <Edge*>self.edges.buffer.data
        cdef const LatticeWord* words = <LatticeWord*>self.words.buffer.data
        cdef size_t i
        with nogil:
            for i in range(start, min(stop, self.word_count)):
                expect_in_word(edges, <uint32_t*>self.longest.buffer.data, words[i], <int64_t*>view.buffer.buf)

    def texts(self):
        """Returns each token's UTF-8."""
        cdef const uint32_t* cells = <uint32_t*>self.cells.buffer.data
        cdef Substring token
        cdef list texts = []
        cdef size_t i, at
        for i in range(self.token_count):
            token = (<Substring*>self.tokens.buffer.data)[i]
            texts.append(b"".join([self.characters[cells[token.place + at] - 1] for at in range(token.length)]))
        return texts


EXPECTED_COUNT_SCALE = COUNT_SCALE
