# Unigram for a group of words at once, with the same sums as `find_best_paths` makes in doubles.
#
# For one word, the walk down the trie from each character ends at a depth that no processor could predict. Here all the
# walks of a group take one step at a time, and the tokens that they find are then put in order and scored.

cdef enum:
    GROUP_BYTES = 1024
    GROUP_EDGES = 16 << 10


# A node of the trie in the high 32 bits, and in 16 bits each, the start and the end of the text that leads to it. The
# node is 0 for an unknown character. One integer takes far fewer instructions to extend and copy than a struct.
ctypedef uint64_t GroupEdge


cdef inline GroupEdge edge_of(uint64_t node, size_t start, size_t end) noexcept nogil:
    return node << 32 | start << 16 | end


cdef inline size_t edge_start(GroupEdge edge) noexcept nogil:
    return <uint32_t>edge >> 16


cdef inline size_t edge_end(GroupEdge edge) noexcept nogil:
    return <uint16_t>edge


cdef struct WordGroup:
    size_t word_count
    size_t size
    size_t edge_count
    uint16_t starts[GROUP_BYTES + 1]  # by word
    uint8_t text[GROUP_BYTES + PADDING]  # each word is followed by WORD_END
    uint16_t in_word[GROUP_BYTES]  # each character's position in its word
    uint16_t places[GROUP_BYTES]  # by position: where its edges go in `ordered`
    GroupEdge walks[GROUP_BYTES]  # these hold a node's base
    Unit reached[GROUP_BYTES]  # by walk
    BestPath paths[GROUP_BYTES]
    double runners_up[GROUP_BYTES]
    GroupEdge edges[GROUP_EDGES]
    GroupEdge ordered[GROUP_EDGES]


cdef inline void fill_group(
    WordGroup* group, const Piecewise* model, Batch* batch, PieceCall* call, const Miss* misses, size_t count
) noexcept nogil:
    """Takes as many of the misses as fit, which may be none."""
    cdef size_t taken = 0, size = 0
    group.starts[0] = 0
    while taken < count and size + piece_length(batch, misses[taken].piece) + 2 <= GROUP_BYTES:
        if select_piece(call, model, batch, misses[taken].piece):
            memcpy(group.text + size, call.text, call.length)
            size += call.length
        group.text[size] = WORD_END
        size += 1
        taken += 1
        group.starts[taken] = size
    group.word_count, group.size = taken, size


cdef inline size_t start_walks(const UnigramTables* tables, WordGroup* group) noexcept nogil:
    """Gives each character its own edge, and a walk that starts after it. Returns how many there are."""
    cdef size_t at = 0, word_start = 0, count = 0, size = group.size, end
    cdef FirstStep step
    cdef uint8_t byte
    while at < size:
        byte = group.text[at]
        end = at + 1
        step = tables.first_steps[byte]
        if 0x80 <= byte < WORD_END and not tables.by_byte:
            end = at + character_size(byte)
            step = first_step(tables.units, group.text + at, end - at)
        group.in_word[at] = at - word_start
        group.edges[count] = edge_of(step.node, at, end)
        group.walks[count] = edge_of(step.base, at, end)
        count += byte != WORD_END
        word_start = end if byte == WORD_END else word_start
        at = end
    return count


cdef inline bint find_edges(const UnigramTables* tables, WordGroup* group) noexcept nogil:
    """False if there are too many."""
    cdef const Unit* units = tables.units
    cdef size_t i, kept, matches, active = start_walks(tables, group), count = active
    cdef GroupEdge walk
    cdef Unit unit
    cdef uint64_t byte
    while active:
        if count + active > GROUP_EDGES:
            return False
        # The reads have a loop of their own, so that none waits to learn where an earlier write goes.
        for i in range(active):
            group.reached[i] = units[(group.walks[i] >> 32) + group.text[edge_end(group.walks[i])]]
        kept = 0
        for i in range(active):
            walk, unit = group.walks[i], group.reached[i]
            byte = group.text[edge_end(walk)]
            matches = <uint8_t>unit.link == byte
            walk += 1
            group.edges[count] = walk + (byte << 32)
            count += matches & (unit.score == unit.score)
            group.walks[kept] = <uint64_t>(unit.link >> BASE_SHIFT) << 32 | <uint32_t>walk
            kept += matches & (unit.link >> BASE_SHIFT != 0)
        active = kept
    group.edge_count = count
    return True


cdef inline void order_edges(WordGroup* group) noexcept nogil:
    """A counting sort by their starts."""
    cdef size_t i, place = 0, count = group.edge_count, size = group.size
    cdef GroupEdge edge
    memset(group.places, 0, size * sizeof(uint16_t))
    for i in range(count):
        group.places[edge_start(group.edges[i])] += 1
    for i in range(size):
        group.places[i], place = place, place + group.places[i]
    for i in range(count):
        edge = group.edges[i]
        place = group.places[edge_start(edge)]
        group.places[edge_start(edge)] = place + 1
        group.ordered[place] = edge


cdef inline bint score_edges(
    const UnigramTables* tables, const int32_t* guards, WordGroup* group, bint with_runners_up
) noexcept nogil:
    """False if a word spells a special token, since only the call can say whether that counts."""
    cdef BestPath* paths = group.paths
    cdef const Unit* units = tables.units
    cdef size_t i, start, end, count = group.edge_count, size = group.size
    cdef uint32_t node
    cdef double score
    for i in range(size):
        paths[i] = BestPath(-INFINITY, 0, 0)
        if with_runners_up:
            group.runners_up[i] = -INFINITY
    for i in range(group.word_count):
        paths[group.starts[i]].score = 0
    for i in range(count):
        node, start, end = group.ordered[i] >> 32, edge_start(group.ordered[i]), edge_end(group.ordered[i])
        score = score_of(units[node])
        if unlikely(not score <= DBL_MAX):
            if node and guards[tables.values[node]] >= 0:
                return False
            score = tables.scores[tables.values[node]] if node else tables.unknown_score
        score += paths[start].score
        if with_runners_up:
            group.runners_up[end] = max(group.runners_up[end], min(score, paths[end].score))
        keep_better(&paths[end], score, group.in_word[start], node)
    for i in range(size):
        prefetch(tables.values + paths[i].node)
    return True


cdef inline bint find_group_paths(const Piecewise* model, WordGroup* group) noexcept nogil:
    """False if the words must be encoded one at a time."""
    cdef const UnigramTables* tables = <const UnigramTables*>model.functions.data
    if not group.word_count or not find_edges(tables, group):
        return False
    order_edges(group)
    if tables.as_sentencepiece:
        return score_edges(tables, model.guards, group, True)
    return score_edges(tables, model.guards, group, False)


cdef inline void add_word_ids(
    const UnigramTables* tables, PieceCall* call, WordGroup* group, size_t word
) noexcept nogil:
    cdef size_t start = group.starts[word]
    start_piece(call, group.text + start, group.starts[word + 1] - 1 - start)
    if tables.as_sentencepiece:
        add_decided_path(tables, call, group.paths + start, group.runners_up + start)
    else:
        add_best_path(tables, call, group.paths + start)


cdef bint suits_groups(const UnigramTables* tables, int pieces) noexcept:
    """With no unknown token, even a path that loses can be an error. sentencepiece sums floats over a whole text."""
    return tables.unknown != NO_ID and tables.as_sentencepiece == (pieces == SCORED_WORDS)


cdef void encode_in_groups(const void* data, Batch* batch, const Miss* misses, size_t count) noexcept nogil:
    """A `Model.encode`."""
    cdef const Piecewise* model = <const Piecewise*>data
    cdef PieceCall call
    cdef WordGroup* group
    cdef size_t word, taken
    cdef bint has_paths
    if not start_calls(&call, model, batch, count):
        return
    while count:
        group = <WordGroup*>scratch_for(&call, sizeof(WordGroup))
        if group == NULL:
            batch.fault.kind = NO_MEMORY
            return
        fill_group(group, model, batch, &call, misses, count)
        taken = max(group.word_count, <size_t>1)
        has_paths = find_group_paths(model, group)
        for word in range(taken):
            if has_paths:
                add_word_ids(<const UnigramTables*>model.functions.data, &call, group, word)
            else:
                encode_piece(&call, model, batch, misses[word].piece)
            if not keep_ids(&call, batch, misses[word].piece):
                return
        misses += taken
        count -= taken
