# Unigram: the sequence of tokens with the highest sum of scores, by the Viterbi algorithm.
#
# Near ties are settled by rounding, so the sums are made in the reference's own order and precision.

cdef enum:
    SCORE_RESET = 100_000  # sentencepiece brings its sums back to zero when they pass this
    WORD_END = 0xFE  # UTF-8 does not have it, so no token does


cdef struct BestPath:
    # The best way found so far to a position in the text.
    double score
    uint32_t start  # of its last token
    uint32_t node  # of that token in the trie; 0 for an unknown character


cdef struct FirstStep:
    # Where one character leads from the root.
    uint32_t node  # 0 unless it is a token
    uint32_t base


cdef struct UnigramTables:
    # A unit's score is NaN where no token ends, and infinite if `scores` and the guards must be asked.
    const Unit* units
    const uint32_t* values
    const double* scores  # by id
    double unknown_score
    uint32_t unknown
    double greatest_score  # in absolute value
    size_t longest
    bint as_sentencepiece
    bint by_byte
    uint32_t byte_ids[256]
    FirstStep first_steps[256]  # by byte


cdef inline FirstStep first_step(const Unit* units, const uint8_t* text, size_t size) noexcept nogil:
    cdef uint32_t node = descend(units, 0, text, size)
    cdef Unit unit = units[node]
    return FirstStep(node if unit.score == unit.score else 0, unit.link >> BASE_SHIFT if node else 0)


cdef inline double score_of(Unit unit) noexcept nogil:
    """Most scores are a float, or the double next to one: see json_floats.py. The two spare bits say which."""
    cdef double score = unit.score
    cdef int64_t bits = <int64_t>load64(&score) + (<int32_t>(unit.link << 22) >> 30)
    memcpy(&score, &bits, sizeof(double))
    return score


cdef void set_score(Unit* unit, double score) noexcept:
    cdef uint32_t step
    for step in range(4):
        if score_of(Unit(unit.link | step << 8, <float>score)) == score:
            unit[0] = Unit(unit.link | step << 8, <float>score)
            return


cdef inline void keep_better(BestPath* path, double score, uint32_t start, uint32_t node) noexcept nogil:
    """It has no branch, since no processor could predict one."""
    cdef uint32_t better = -<uint32_t>(score > path.score)
    path.start ^= (path.start ^ start) & better
    path.node ^= (path.node ^ node) & better
    path.score = score if score > path.score else path.score


cdef inline void find_best_paths(
    const UnigramTables* tables, PieceCall* call, BestPath* paths, bint in_floats, double* runners_up
) noexcept nogil:
    """Unless `runners_up` is NULL, it gets the score of the second best way to each position."""
    cdef const Unit* units = tables.units
    cdef const uint8_t* text = call.text
    cdef size_t start = 0, at, single, length = call.length, step = 0
    cdef uint32_t node, link
    cdef double so_far, score
    cdef bint has_single
    for at in range(length + 1):
        paths[at].score = -INFINITY if at else call.score
        if runners_up != NULL:
            runners_up[at] = -INFINITY
    while start < length and not is_stopped(call, step):
        so_far, link, has_single = paths[start].score, units[0].link, False
        single = start + (1 if tables.by_byte else character_size(text[start]))
        if in_floats and not -SCORE_RESET <= so_far <= SCORE_RESET:
            for at in range(start, min(start + tables.longest + 4, length) + 1):
                paths[at].score = <float>(paths[at].score - so_far)
            so_far = 0
        for at in range(start + 1, length + 1):
            node = (link >> BASE_SHIFT) + text[at - 1]
            link, score = units[node].link, score_of(units[node])
            if <uint8_t>link != text[at - 1]:
                break
            if unlikely(score > DBL_MAX):
                score = tables.scores[tables.values[node]] if may_give(call, tables.values[node]) else NAN
            has_single |= (at == single) & (score == score)
            score = <float>(score + so_far) if in_floats else score + so_far
            if runners_up != NULL and score == score:
                runners_up[at] = max(runners_up[at], min(score, paths[at].score))
            keep_better(&paths[at], score, start, node)
        if unlikely(not has_single):
            score = <float>(tables.unknown_score + so_far) if in_floats else tables.unknown_score + so_far
            if runners_up != NULL:
                runners_up[single] = max(runners_up[single], min(score, paths[single].score))
            if score > paths[single].score:
                paths[single] = BestPath(score, start, 0)
                call.fault = NO_UNKNOWN_TOKEN if tables.unknown == NO_ID else call.fault
        prefetch(tables.values + paths[single].node)
        start, step = single, step + 1


cdef void add_unknown(const UnigramTables* tables, PieceCall* call, size_t start, size_t end) noexcept nogil:
    """For a run of unknown characters. tokenizers first looks the whole run up."""
    cdef uint32_t token = tables.values[descend(tables.units, 0, call.text + start, end - start)]
    cdef size_t at
    if token != NO_ID and not tables.as_sentencepiece and may_give(call, token):
        add_id(call, token, start, end)
    elif has_fallback(tables.byte_ids, call.text + start, end - start):
        for at in range(start, end):
            if tables.as_sentencepiece:
                add_id(call, tables.byte_ids[call.text[at]], at, at + 1)
            else:
                add_id(call, tables.byte_ids[call.text[at]], start, end)
    else:
        add_id(call, tables.unknown, start, end)


cdef void add_best_path(const UnigramTables* tables, PieceCall* call, BestPath* paths) noexcept nogil:
    cdef size_t start, end = call.length, following = 0, known_until = 0
    cdef uint32_t token
    # Turn the links around, so that `start` leads to the end of the next token.
    while end:
        start, paths[end].start = paths[end].start, following
        following, end = end, start
    start, end = 0, following
    while end:
        token = tables.values[paths[end].node]
        if token != NO_ID and token != tables.unknown:
            if known_until < start:
                add_unknown(tables, call, known_until, start)
            add_id(call, token, start, end)
            known_until = end
        start, end = end, paths[end].start
    if known_until < call.length:
        add_unknown(tables, call, known_until, call.length)


cdef void unigram_encode(const void* data, PieceCall* call) noexcept nogil:
    cdef const UnigramTables* tables = <const UnigramTables*>data
    cdef BestPath* paths = <BestPath*>scratch_for(call, (call.length + 1) * sizeof(BestPath))
    if paths == NULL:
        return
    if tables.as_sentencepiece:
        find_best_paths(tables, call, paths, True, NULL)
    else:
        find_best_paths(tables, call, paths, False, NULL)
    call.score = paths[call.length].score
    if not call.fault:
        add_best_path(tables, call, paths)


@cython.final
cdef class UnigramModel(PieceModel):
    """It takes over the trie. `scores` has a double for each id, and `byte_ids` an id or None for each byte."""

    cdef UnigramTables tables
    cdef ByteTrie trie
    cdef Block scores

    def __cinit__(
        self, ByteTrie trie not None, bytes lengths not None, bytes scores not None, unknown, double unknown_score,
        list byte_ids not None, bint as_sentencepiece, dict guards not None, bint by_byte,
    ):
        cdef UnigramTables* tables = &self.tables
        cdef size_t i
        cdef uint32_t token
        cdef uint8_t byte
        self.set_up(len(scores) // sizeof(double), guards, by_byte)
        self.take_trie(trie, lengths)
        self.trie, self.scores = trie, padded_copy(scores)
        tables.units, tables.values, tables.longest = trie.units, trie.values, trie.longest
        tables.scores, tables.unknown_score = <double*>self.scores.buffer.data, unknown_score
        tables.unknown, tables.as_sentencepiece, tables.by_byte = self.checked(unknown), as_sentencepiece, by_byte
        for i in range(256):
            tables.byte_ids[i] = self.checked(byte_ids[i] if i < <size_t>len(byte_ids) else None)
        for i in range(self.id_limit + 1):
            if not fabs(tables.scores[i] if i < self.id_limit else unknown_score) <= 1e30:
                raise ValueError("The model is damaged: a score is not a number of a usable size.")
        tables.greatest_score = fabs(unknown_score)
        for i in range(trie.size):
            prefetch(tables.scores + trie.values[min(i + 32, trie.size - 1)])
            token = trie.values[i]
            if <uint8_t>trie.units[i].link == WORD_END:
                raise ValueError("The model is damaged: a token is not UTF-8.")
            trie.units[i].score = NAN if token == NO_ID else INFINITY
            if token != NO_ID:
                tables.greatest_score = max(tables.greatest_score, fabs(tables.scores[token]))
                if not guards or (<int32_t*>self.guards.buffer.data)[token] < 0:
                    set_score(&trie.units[i], tables.scores[token])
        for i in range(257):
            token = tables.byte_ids[i] if i < 256 else tables.unknown
            if token != NO_ID:
                memset(<uint32_t*>self.lengths.buffer.data + 2 * <size_t>token, 0, 2 * sizeof(uint32_t))
        for byte in range(NO_LABEL):
            tables.first_steps[byte] = first_step(trie.units, &byte, 1)
        self.functions.data = tables
        self.functions.encode = unigram_encode
