# Where each token lies in the caller's text. The model says which bytes of its piece a token covers, and the prepared
# text has a trace for each byte. Spans are found after the lookup, so the piece cache holds only ids.

cdef inline bint starts_word(const Worker* worker, size_t start, size_t end, bint starts_segment) noexcept nogil:
    cdef const uint8_t* text = worker.batch.text + start
    cdef int rule = worker.request.word_starts
    if rule == PIECES_WITH_TEXT:
        return leading_space(text, end - start) < end - start
    return rule == EACH_PIECE or starts_segment or (rule == AT_BLANKS and text[0] == c" ")


cdef inline void number_word(Worker* worker, bint is_new) noexcept nogil:
    """Gives the next piece the number of its word."""
    worker.word_count += is_new
    worker.word_of[worker.batch.count] = worker.word_count - 1


cdef bint write_words(Worker* worker, size_t first_id) noexcept nogil:
    cdef size_t piece, i, at = first_id
    if not reserve(&worker.words, worker.id_count * sizeof(uint32_t)):
        return fail(worker, NO_MEMORY, 0)
    for piece in range(worker.batch.count):
        for i in range(count_of(&worker.batch.values[piece])):
            (<uint32_t*>worker.words.data)[at] = worker.word_of[piece]
            at += 1
    return True


cdef inline size_t write_whole_spans(Worker* worker, Trace* spans) noexcept nogil:
    """Gives each piece's first id the span of the whole piece. Returns how many it leaves in `unspanned`."""
    cdef const Batch* batch = &worker.batch
    cdef const Model* model = worker.request.model
    cdef const Trace* traces = <Trace*>worker.preparer.out.traces.data
    cdef const uint8_t* text = batch.text
    cdef size_t piece, count, start, end, at = 0, listed = 0
    cdef bint is_whole, covers_pieces = model.covers_pieces, skips_blanks = model.skips_blanks
    for piece in range(batch.count):
        count = count_of(&batch.values[piece])
        start, end = batch.bounds[piece], batch.bounds[piece + 1]
        is_whole = (count == 1) & covers_pieces & (batch.roles[piece] != PRESET)
        if start < end:  # a marker has no text
            if skips_blanks:
                start += (text[start] == c" ") & (start + 1 < end)
                is_whole &= <uint8_t>(text[start] - 0x21) < 0x5F  # printable ASCII is not white space
            spans[at] = Trace(traces[start].start, traces[end - 1].end)
        worker.unspanned[listed] = PieceIds(piece, at)
        listed += (not is_whole) & (count != 0)
        at += count
    return listed


cdef inline bint write_piece_spans(Worker* worker, size_t piece, const uint32_t* ids, Trace* spans) noexcept nogil:
    cdef Batch* batch = &worker.batch
    cdef const Model* model = worker.request.model
    cdef size_t i, count = count_of(&batch.values[piece])
    if unlikely(piece_length(batch, piece) == 0):
        spans[0] = Trace(0, 0)
        return True
    if unlikely(batch.roles[piece] == PRESET):
        spans[0] = Trace(0, piece_length(batch, piece))
    elif not model.find_ranges(model.data, batch, piece, ids, count, <uint32_t*>spans):
        return fail(worker, batch.fault.kind, 0)
    cdef const Trace* traces = <Trace*>worker.preparer.out.traces.data + batch.bounds[piece]
    for i in range(count):
        spans[i] = Trace(traces[spans[i].start].start, traces[spans[i].end - 1].end)
    return True


cdef bint write_spans(Worker* worker, size_t first_id) noexcept nogil:
    """Adds a span for each of the batch's ids, which start at `first_id` in the worker's."""
    if not reserve(&worker.spans, (worker.id_count + 1) * sizeof(Trace)):  # a piece with no ids writes one too
        return fail(worker, NO_MEMORY, 0)
    cdef const Model* model = worker.request.model
    cdef const uint32_t* ids = <uint32_t*>worker.ids.data + first_id
    cdef Trace* spans = <Trace*>worker.spans.data + first_id
    cdef size_t i, listed = write_whole_spans(worker, spans)
    cdef PieceIds one
    for i in range(listed):
        one = worker.unspanned[min(i + 8, listed - 1)]
        prefetch(model.by_id + <size_t>ids[one.first_id] * model.by_id_size)
        prefetch(model.by_id + <size_t>ids[one.first_id + 1] * model.by_id_size)  # the ids have spare room
        one = worker.unspanned[i]
        if not write_piece_spans(worker, one.piece, ids + one.first_id, spans + one.first_id):
            return False
    return worker.request.wanted != ALIGNMENT or write_words(worker, first_id)


cdef void copy_spans(
    int64_t* out, const Worker* worker, const Request* request, const Section* section, size_t first_id
) noexcept nogil:
    """Writes the spans of a section's ids, which start at `first_id`, as positions in its document."""
    cdef const uint32_t* edges = <uint32_t*>worker.spans.data + 2 * first_id
    cdef size_t i, count = section.ids_end - first_id
    cdef size_t markers = request.markers.after if section.closes else 0
    cdef int64_t base = section.first_character
    for i in range(2 * (count - markers)):
        out[i] = base + edges[i]
    memset(out + 2 * (count - markers), 0, 2 * markers * sizeof(int64_t))
