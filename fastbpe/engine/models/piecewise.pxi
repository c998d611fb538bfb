# The models that encode one piece at a time, and the one implementation of `Model` that they share.

cdef enum:
    # What the pieces are. The last two let one pattern stand for a chain that drops white space.
    EXACT_PIECES = 0
    SPACED_WORDS = 1  # white space may come before the word, or in place of it
    MARKED_WORDS = 2  # the same, and the word gets the space mark unless it starts with one
    SPACE_MARK = 0x2581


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


cdef struct PieceFunctions:
    const void* data
    void (*encode)(const void*, PieceCall*) noexcept nogil  # The text is never empty.


cdef class PieceModel:
    """The base of the models that Python can make. Each subclass fills in `functions`."""

    cdef PieceFunctions functions
    cdef Block guards
    cdef size_t id_limit
    cdef bint by_byte  # a character is one byte

    cdef int set_up(self, size_t id_limit, dict guards, bint by_byte) except -1:
        self.guards, self.id_limit, self.by_byte = new_block(id_limit * sizeof(int32_t)), id_limit, by_byte
        memset(self.guards.buffer.data, 0xFF, self.guards.size)
        for token, index in guards.items():
            (<int32_t*>self.guards.buffer.data)[self.checked(token)] = index
        return 0

    cdef int64_t checked(self, token) except -1:
        """None becomes NO_ID."""
        if token is not None and not 0 <= token < self.id_limit:
            raise ValueError(f"The model is damaged: it refers to the id {token}, which no token has.")
        return NO_ID if token is None else token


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


cdef inline bint take_word(PieceCall* call, int pieces, Buffer* copy) noexcept nogil:
    """False if there is none."""
    cdef size_t at = 0
    while at < call.length and is_white_space(call.text + at):
        at += character_size(call.text[at])
    call.text, call.length = call.text + at, call.length - at
    if pieces == SPACED_WORDS or not call.length:
        return call.length != 0
    at = 3 if decode_character(call.text) == SPACE_MARK else 0
    if not reserve(copy, call.length + PADDING):
        call.fault = NO_MEMORY
        return False
    copy.data[0] = c" "
    memcpy(copy.data + 1, call.text + at, call.length - at)
    call.text, call.length = copy.data, call.length - at + 1
    return True


cdef void piecewise_encode(const void* data, Batch* batch, const Miss* misses, size_t count) noexcept nogil:
    cdef const Piecewise* model = <const Piecewise*>data
    cdef size_t i, piece, most_ids = <size_t>batch.bounds[batch.count] - batch.bounds[0] + count + 8
    cdef PieceCall call = PieceCall(
        NULL, 0, NULL, NULL, 0, &batch.scratch, batch.interrupt, batch.actions, model.guards, False, 0
    )
    if not reserve(&batch.spill, most_ids * sizeof(uint32_t)):
        batch.fault.kind = NO_MEMORY
        return
    call.ids = <uint32_t*>batch.spill.data
    for i in range(count):
        piece = misses[i].piece
        call.text, call.length = piece_text(batch, piece), piece_length(batch, piece)
        call.count, call.guarded = 0, False
        if model.pieces == EXACT_PIECES or take_word(&call, model.pieces, &batch.work):
            model.functions.encode(model.functions.data, &call)
        if unlikely(call.fault):
            batch.fault, batch.faulty_piece = Fault(call.fault, 0, 0), piece
            return
        if unlikely(call.guarded):
            batch.roles[piece] = UNCACHEABLE
        batch.values[piece] = value_elsewhere(call.ids, call.count)
        call.ids += call.count


cdef bint never_cuts(const void* data, const uint8_t* piece, size_t length) noexcept nogil:
    return False


cdef Model piecewise_model(const Piecewise* model) noexcept:
    return Model(model, piecewise_encode, NULL, never_cuts, NULL, False, 0, <const uint32_t*>model, 0)
