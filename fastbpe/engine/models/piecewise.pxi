# The models that encode one piece at a time, and the implementation of `Model` that they share.

cdef struct PieceCall:
    const uint8_t* text
    size_t length
    uint32_t* ids  # has room for one for each byte
    uint32_t* ranges  # NULL, or room for the start and end of each id's bytes
    size_t count
    Buffer* scratch
    InterruptCheck* interrupt
    const uint8_t* actions  # as in Request
    const int32_t* guards  # by id: its index among the special tokens, or -1
    bint guarded  # the ids depend on `actions`
    int fault
    double score  # for Unigram: the sum before the piece, and then after it


cdef struct PieceFunctions:
    const void* data
    void (*encode)(const void*, PieceCall*) noexcept nogil  # The text is never empty.
    # For each id, the bytes that it covers at the start of a piece, and then elsewhere. 0 means that it varies.
    const uint32_t* lengths
    bint drops  # some text gets no id


cdef class PieceModel:
    """The base of the models that Python can make. Each subclass fills in `functions`."""

    cdef PieceFunctions functions
    cdef Block guards, lengths
    cdef size_t id_limit
    cdef bint by_byte  # a character is one byte

    cdef int set_up(self, size_t id_limit, dict guards, bint by_byte) except -1:
        self.guards, self.id_limit, self.by_byte = new_block(id_limit * sizeof(int32_t)), id_limit, by_byte
        memset(self.guards.buffer.data, 0xFF, self.guards.size)
        self.lengths = zeroed_block(2 * id_limit * sizeof(uint32_t))
        self.functions.lengths = <uint32_t*>self.lengths.buffer.data
        for token, index in guards.items():
            (<int32_t*>self.guards.buffer.data)[self.checked(token)] = index
        return 0

    cdef int take_trie(self, ByteTrie trie, bytes lengths) except -1:
        """`lengths` is from `token_lengths`."""
        cdef size_t i
        cdef uint32_t greatest = 0
        for i in range(trie.size):
            greatest = max(greatest, <uint32_t>(trie.values[i] + 1))
        if greatest > self.id_limit or len(lengths) != self.lengths.size or trie.is_taken:
            raise ValueError("The model is damaged: its trie has an id that no token has.")
        trie.is_taken = True
        memcpy(self.lengths.buffer.data, PyBytes_AS_STRING(lengths), self.lengths.size)
        return 0

    cdef int64_t checked(self, token) except -1:
        """None becomes NO_ID."""
        if token is not None and not 0 <= token < self.id_limit:
            raise ValueError(f"The model is damaged: it refers to the id {token}, which no token has.")
        return NO_ID if token is None else token


def token_lengths(dict starting not None, dict continuing not None, size_t id_limit):
    """Returns `PieceFunctions.lengths`, for the tokens that start a piece and those that may come later."""
    cdef Block lengths = zeroed_block(2 * min(id_limit, <size_t>NO_ID) * sizeof(uint32_t))
    cdef size_t later, token
    for later, tokens in enumerate((starting, continuing)):
        for text, token in (<dict>tokens).items():
            if token < id_limit:
                (<uint32_t*>lengths.buffer.data)[2 * token + later] = len(text)
    return bytes(lengths)


cdef inline void add_id(PieceCall* call, uint32_t token, size_t start, size_t end) noexcept nogil:
    if unlikely(token == NO_ID):
        call.fault = NO_UNKNOWN_TOKEN
    call.ids[call.count] = token
    if call.ranges != NULL:
        call.ranges[2 * call.count], call.ranges[2 * call.count + 1] = start, end
    call.count += 1


cdef inline bint may_give(PieceCall* call, uint32_t token) noexcept nogil:
    """Plain text gives a special token only if the call allows that token."""
    if call.guards[token] < 0:
        return True
    call.guarded = True
    return call.actions != NULL and call.actions[call.guards[token]] == ALLOW


cdef inline bint is_stopped(PieceCall* call, size_t step) noexcept nogil:
    if should_stop_at(call.interrupt, step):
        call.fault = RAISED
    return call.fault


cdef inline void* scratch_for(PieceCall* call, size_t size) noexcept nogil:
    if reserve(call.scratch, size):
        return call.scratch.data
    call.fault = NO_MEMORY
    return NULL


cdef bint has_fallback(const uint32_t* byte_ids, const uint8_t* text, size_t length) noexcept nogil:
    cdef size_t i
    for i in range(length):
        if byte_ids[text[i]] == NO_ID:
            return False
    return True


cdef struct Piecewise:
    PieceFunctions functions
    const int32_t* guards
    int pieces
    void (*encode_for_cache)(const void*, PieceCall*) noexcept nogil


cdef inline size_t leading_space(const uint8_t* text, size_t length) noexcept nogil:
    cdef size_t at = text[0] == c" " and length != 0
    if at < length and 0x20 < text[at] < 0x80:
        return at
    while at < length and is_white_space(text + at):
        at += character_size(text[at])
    return at


cdef inline size_t mark_size(const uint8_t* word) noexcept nogil:
    return 3 if decode_character(word) == SPACE_MARK else 0


cdef inline bint take_word(PieceCall* call, int pieces, Buffer* copy) noexcept nogil:
    """Replaces the call's piece by the word in it. False if there is none."""
    cdef size_t at = leading_space(call.text, call.length)
    call.text += at
    call.length -= at
    if pieces == SPACED_WORDS or not call.length:
        return call.length != 0
    at = mark_size(call.text)
    if not reserve(copy, call.length + PADDING):
        call.fault = NO_MEMORY
        return False
    copy.data[0] = c" "
    memcpy(copy.data + 1, call.text + at, call.length - at)
    call.text, call.length = copy.data, call.length - at + 1
    return True


cdef inline bint start_calls(PieceCall* call, const Piecewise* model, Batch* batch, size_t count) noexcept nogil:
    """Prepares a call for `count` pieces in turn. False means that the batch's fault is set."""
    cdef size_t most_ids = <size_t>batch.bounds[batch.count] - batch.bounds[0] + count + 8
    if not reserve(&batch.spill, most_ids * sizeof(uint32_t)):
        batch.fault.kind = NO_MEMORY
        return False
    call[0] = PieceCall(
        NULL, 0, <uint32_t*>batch.spill.data, NULL, 0, &batch.scratch, batch.interrupt, batch.actions, model.guards,
        False, 0, 0,
    )
    return True


cdef inline void start_piece(PieceCall* call, const uint8_t* text, size_t length) noexcept nogil:
    call.text, call.length = text, length
    call.count = 0
    call.guarded = False
    call.score = 0


cdef inline bint select_piece(PieceCall* call, const Piecewise* model, Batch* batch, size_t piece) noexcept nogil:
    """False if it has no word."""
    start_piece(call, piece_text(batch, piece), piece_length(batch, piece))
    return model.pieces == EXACT_PIECES or take_word(call, model.pieces, &batch.work)


cdef inline void encode_piece(PieceCall* call, const Piecewise* model, Batch* batch, size_t piece) noexcept nogil:
    if select_piece(call, model, batch, piece):
        model.encode_for_cache(model.functions.data, call)


cdef inline bint keep_ids(PieceCall* call, Batch* batch, size_t piece) noexcept nogil:
    """Makes the call's ids the piece's value, or else returns False with the batch's fault set."""
    if unlikely(call.fault):
        batch.fault, batch.faulty_piece = Fault(call.fault, 0, 0), piece
        return False
    if unlikely(call.guarded):
        batch.roles[piece] = UNCACHEABLE
    batch.values[piece] = value_elsewhere(call.ids, call.count)
    call.ids += call.count
    return True


cdef void piecewise_encode(const void* data, Batch* batch, const Miss* misses, size_t count) noexcept nogil:
    cdef const Piecewise* model = <const Piecewise*>data
    cdef PieceCall call
    cdef size_t i
    if not start_calls(&call, model, batch, count):
        return
    for i in range(count):
        encode_piece(&call, model, batch, misses[i].piece)
        if not keep_ids(&call, batch, misses[i].piece):
            return


cdef inline bint ranges_by_lengths(
    const PieceFunctions* model, size_t length, const uint32_t* ids, size_t count, uint32_t* ranges
) noexcept nogil:
    """False if the ids alone do not tell, as with an unknown token."""
    cdef size_t i, size, at = 0
    for i in range(count):
        size = length if count == 1 and not model.drops else model.lengths[2 * <size_t>ids[i] + (i != 0)]
        if not size:
            return False
        ranges[2 * i] = at
        at += size
        ranges[2 * i + 1] = at
    return at == length


cdef inline PieceCall call_for(const Piecewise* model, Batch* batch, size_t piece) noexcept nogil:
    return PieceCall(
        piece_text(batch, piece), piece_length(batch, piece), NULL, NULL, 0, &batch.scratch, batch.interrupt,
        batch.actions, model.guards, False, 0, batch.scores[piece],
    )


cdef bint ranges_by_encoding(
    const Piecewise* model, Batch* batch, size_t piece, size_t count, uint32_t* ranges
) noexcept nogil:
    cdef PieceCall call = call_for(model, batch, piece)
    if model.pieces != EXACT_PIECES:
        take_word(&call, model.pieces, &batch.work)
    if call.fault or not reserve(&batch.spill, 3 * call.length * sizeof(uint32_t)):
        batch.fault.kind = NO_MEMORY
        return False
    call.ids = <uint32_t*>batch.spill.data
    call.ranges = call.ids + call.length
    model.functions.encode(model.functions.data, &call)
    memcpy(ranges, call.ranges, 2 * min(count, call.count) * sizeof(uint32_t))
    batch.fault.kind = call.fault
    return not call.fault


cdef bint piecewise_find_ranges(
    const void* data, Batch* batch, size_t piece, const uint32_t* ids, size_t count, uint32_t* ranges
) noexcept nogil:
    cdef const Piecewise* model = <const Piecewise*>data
    cdef const uint8_t* text = piece_text(batch, piece)
    cdef size_t i, length = piece_length(batch, piece)
    cdef size_t skipped = 0 if model.pieces == EXACT_PIECES else leading_space(text, length)
    cdef size_t mark = mark_size(text + skipped) if model.pieces == MARKED_WORDS else 0
    cdef size_t word_length = length - skipped - mark + (model.pieces == MARKED_WORDS)
    if not ranges_by_lengths(&model.functions, word_length, ids, count, ranges):
        if not ranges_by_encoding(model, batch, piece, count, ranges):
            return False
    if model.pieces == MARKED_WORDS:
        # The model saw a space in place of the mark, or before the word. It stands for the first character.
        for i in range(count):
            ranges[2 * i] = ranges[2 * i] + mark - 1 if ranges[2 * i] else 0
            ranges[2 * i + 1] = max(ranges[2 * i + 1] + mark - 1, <size_t>1)
    if skipped:
        for i in range(2 * count):
            ranges[i] += skipped
    return True


cdef bint never_cuts(const void* data, const uint8_t* piece, size_t length) noexcept nogil:
    return False


cdef Model piecewise_model(const Piecewise* model) noexcept:
    return Model(
        model, piecewise_encode, piecewise_find_ranges, never_cuts, NULL, False, 0, <const uint32_t*>model, 0,
        <const uint8_t*>model.functions.lengths, 2 * sizeof(uint32_t), not model.functions.drops,
        model.pieces != EXACT_PIECES,
    )
