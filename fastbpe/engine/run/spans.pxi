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


cdef bint write_spans(Worker* worker, size_t first_id) noexcept nogil:
    """Adds a span for each of the batch's ids, which start at `first_id` in the worker's."""
    cdef Batch* batch = &worker.batch
    cdef const Model* model = worker.request.model
    if not reserve(&worker.spans, worker.id_count * sizeof(Trace)):
        return fail(worker, NO_MEMORY, 0)
    cdef const uint32_t* ids = <uint32_t*>worker.ids.data + first_id
    cdef Trace* spans = <Trace*>worker.spans.data + first_id
    cdef const Trace* traces
    cdef size_t piece, i, count, start
    for piece in range(batch.count):
        count = count_of(&batch.values[piece])
        if not count:
            continue
        if unlikely(piece_length(batch, piece) == 0):  # a marker
            spans[0] = Trace(0, 0)
        elif count == 1 and model.covers_pieces and batch.roles[piece] != PRESET:
            start = batch.bounds[piece]
            if model.skips_blanks:
                start += leading_space(batch.text + start, piece_length(batch, piece))
            traces = <Trace*>worker.preparer.out.traces.data
            spans[0] = Trace(traces[start].start, traces[batch.bounds[piece + 1] - 1].end)
        else:
            if unlikely(batch.roles[piece] == PRESET):
                spans[0] = Trace(0, piece_length(batch, piece))
            elif not model.find_ranges(model.data, batch, piece, ids, count, <uint32_t*>spans):
                return fail(worker, batch.fault.kind, 0)
            traces = <Trace*>worker.preparer.out.traces.data + batch.bounds[piece]
            for i in range(count):
                spans[i] = Trace(traces[spans[i].start].start, traces[spans[i].end - 1].end)
        ids += count
        spans += count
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
