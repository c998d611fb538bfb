# Keeping sentencepiece's running sum over cached words, for the few whose ids depend on it. See unigram_words.pxi.

cdef bint encode_in_place(Worker* worker, size_t piece, uint32_t** spare) noexcept nogil:
    """Encodes a word from the running score, and moves both that and `spare` past it."""
    cdef const Piecewise* model = <const Piecewise*>worker.request.model.data
    cdef Batch* batch = &worker.batch
    cdef PieceCall call = call_for(model, batch, piece)
    call.ids = spare[0]
    unigram_encode(model.functions.data, &call)
    batch.fault.kind = call.fault
    batch.faulty_piece = piece
    batch.values[piece] = value_elsewhere(call.ids, call.count)
    worker.running_score = call.score
    spare[0] += call.count
    return not call.fault


cdef void follow_running_score(Worker* worker) noexcept nogil:
    """It may set the batch's fault."""
    cdef Batch* batch = &worker.batch
    cdef const Piecewise* model = <const Piecewise*>worker.request.model.data
    cdef const UnigramTables* tables = <const UnigramTables*>model.functions.data
    cdef size_t piece, i, ended = 0, most_ids = batch.bounds[batch.count] - batch.bounds[0] + 8
    cdef float score = worker.running_score
    cdef const uint32_t* ids
    cdef const Value* value
    if not reserve(&worker.undecided_ids, most_ids * sizeof(uint32_t)):
        batch.fault.kind = NO_MEMORY
        return
    cdef uint32_t* spare = <uint32_t*>worker.undecided_ids.data
    for piece in range(batch.count):
        while unlikely(ended < worker.ended_count and worker.ended_at[ended] <= piece):
            ended += 1
            score = 0
        if unlikely(batch.roles[piece] == PRESET):
            score = 0
            continue
        batch.scores[piece] = score
        value = &batch.values[piece]
        ids = <const uint32_t*>value.low if form_of(value) == ELSEWHERE else <const uint32_t*>value
        if ids[0] == UNDECIDED or fabs(score) + piece_length(batch, piece) * tables.greatest_score >= SCORE_RESET:
            if not encode_in_place(worker, piece, &spare):
                return
            score = worker.running_score
            continue
        for i in range(count_of(value)):
            score += <float>tables.scores[ids[i] & UNDECIDED]
    worker.running_score = score if ended == worker.ended_count else 0
