# The one way from text to ids: copy, find special tokens, normalise, split, cut, look up, write.

cdef enum:
    FLUSH_PIECES = 2048  # with SPLIT_BYTES, this must leave a batch 80 spare places
    TEXT_START = 16  # zeros before the text, which the UTF-8 check and the cutter look back at
    MAX_STAGED = 0x7FFF_FFFF  # positions in a batch have 32 bits


cdef struct Request:
    const Tables* tables
    const Kernel* kernel
    const Rules* rules  # or NULL, for `splitter`
    PyObject* splitter
    PyObject* errors  # a list that takes an exception from Python code
    PyObject* gaps  # a list that takes the start and end, in bytes, of what the splitter skips; or NULL
    const Shape* shape  # or NULL, if the text is split as it stands
    const SpecialTable* specials
    const uint8_t* actions  # or NULL, if special tokens are plain text
    int64_t bos  # or -1, as is eos
    int64_t eos
    bint continues  # the text was divided from a longer one, whose start it is not


cdef struct Span:
    # A document, or a stretch of one that encodes alone as it does in place.
    Text text
    size_t document
    size_t start  # in the document, in code units
    bint closes  # the document ends with it
    size_t ids_end  # set by the pipeline: where its ids end in the worker's


cdef struct Preset:
    size_t piece
    Value value


cdef struct Worker:
    Buffer text
    Shaper shaper
    Buffer ids
    size_t id_count
    Span* spans
    size_t spans_written  # spans whose ids are all in `ids`
    size_t ended_count  # spans after those that end within the batch
    size_t preset_count
    Batch batch
    uint32_t ended_at[FLUSH_PIECES]
    Preset presets[FLUSH_PIECES]
    uint32_t uncut[BATCH_CAPACITY]


cdef uint32_t no_ids[8]


cdef Worker* new_worker(const Request* request, size_t cache_bytes) noexcept nogil:
    cdef Worker* worker = <Worker*>map_memory(sizeof(Worker))
    if worker == NULL:
        return NULL
    worker.batch.tables = request.tables
    worker.batch.kernel = request.kernel
    if not open_cache(&worker.batch.cache, cache_bytes):
        free_worker(worker)
        return NULL
    return worker


cdef void free_worker(Worker* worker) noexcept nogil:
    if worker != NULL:
        close_cache(&worker.batch.cache)
        release(&worker.text)
        release_shaper(&worker.shaper)
        release(&worker.ids)
        release(&worker.batch.spill)
        release(&worker.batch.heap)
        unmap_memory(worker, sizeof(Worker))


cdef inline bint fail(Worker* worker, int kind, size_t detail) noexcept nogil:
    worker.batch.fault = Fault(kind, worker.spans_written + worker.ended_count, detail)
    return False


cdef inline void clear_batch(Worker* worker) noexcept nogil:
    cdef Batch* batch = &worker.batch
    memset(batch.roles, PIECE, batch.count + 1)
    batch.bounds[0] = batch.bounds[batch.count]
    batch.count = worker.preset_count = worker.ended_count = 0


cdef bint flush(Worker* worker) noexcept nogil:
    """Turns the batch into ids. Here and below, False means that the batch's fault is set."""
    cdef Batch* batch = &worker.batch
    cdef size_t i, piece = 0
    cdef size_t most = worker.id_count + (batch.bounds[batch.count] - batch.bounds[0]) + worker.preset_count + 8
    if not reserve(&worker.ids, most * sizeof(uint32_t)):
        return fail(worker, NO_MEMORY, 0)
    if batch.watch != NULL and should_stop(batch.watch):
        return fail(worker, RAISED, 0)
    look_up(batch)
    if unlikely(batch.fault.kind):
        batch.fault.span = worker.spans_written
        for i in range(worker.ended_count):
            batch.fault.span += worker.ended_at[i] <= batch.faulty_piece
        return False
    for i in range(worker.preset_count):
        batch.values[worker.presets[i].piece] = worker.presets[i].value

    cdef uint32_t* ids = <uint32_t*>worker.ids.data
    cdef uint32_t* out = ids + worker.id_count
    for i in range(worker.ended_count):
        out = write_ids(batch.values + piece, batch.values + worker.ended_at[i], out)
        piece = worker.ended_at[i]
        worker.spans[worker.spans_written + i].ids_end = out - ids
    worker.id_count = write_ids(batch.values + piece, batch.values + batch.count, out) - ids
    worker.spans_written += worker.ended_count
    clear_batch(worker)
    return True


cdef inline bint make_room(Worker* worker) noexcept nogil:
    return max(worker.batch.count, worker.ended_count) < FLUSH_PIECES or flush(worker)


cdef inline bint add_piece(Worker* worker, size_t end) noexcept nogil:
    worker.batch.count += 1
    worker.batch.bounds[worker.batch.count] = end
    return make_room(worker)


cdef bint add_preset(Worker* worker, size_t end, Value value) noexcept nogil:
    worker.presets[worker.preset_count] = Preset(worker.batch.count, value)
    worker.preset_count += 1
    worker.batch.roles[worker.batch.count] = PRESET
    return add_piece(worker, end)


cdef inline bint add_parts(Worker* worker, size_t start, size_t end) noexcept nogil:
    cdef Batch* batch = &worker.batch
    cdef size_t at = start, stop, count
    # Dropping a byte brings others together.
    if loses_bytes(batch.tables, batch.text + start, end - start):
        return add_piece(worker, end)
    while True:
        stop = min(at + SPLIT_BYTES, end)
        count = find_cuts(batch.tables, batch.text, at, stop, batch.bounds + batch.count + 1)
        if batch.tables.header.unreachable and (count or batch.bounds[batch.count] != start):
            memset(batch.roles + batch.count, PART, count + 1)
        batch.count += count
        if stop == end:
            return add_piece(worker, end)
        if not make_room(worker):
            return False
        at = previous_character(batch.text, stop)


cdef bint add_and_cut(Worker* worker, const uint32_t* ends, size_t count) noexcept nogil:
    """Adds pieces, cutting those that are unlikely to come again: CJK phrases, and very long words."""
    cdef const uint8_t* text = worker.batch.text
    cdef size_t i, start = worker.batch.bounds[worker.batch.count], end
    for i in range(count):
        end = ends[i]
        if end - start > KEY_BYTES and (text[end - 3] >= 0xE3 or (end - start > LANE_BYTES and text[end - 1] >= 0x80)):
            if not add_parts(worker, start, end):
                return False
        elif not add_piece(worker, end):
            return False
        start = end
    return True


cdef bint split_natively(Worker* worker, const Request* request, size_t at, size_t end) noexcept nogil:
    cdef Batch* batch = &worker.batch
    cdef uint32_t* ends
    cdef size_t count
    cdef int saw_wide
    while at < end:
        ends = batch.bounds + batch.count + 1
        saw_wide = False
        count = split_some(request.kernel, request.rules, batch.text, at, end, ends, &saw_wide)
        at = ends[count - 1]
        if saw_wide:
            memcpy(worker.uncut, ends, count * sizeof(uint32_t))
            if not add_and_cut(worker, worker.uncut, count):
                return False
        else:
            batch.count += count
            if not make_room(worker):
                return False
    return True


cdef int add_gap(Worker* worker, const Request* request, size_t end) except -1:
    if request.gaps != NULL:
        (<list>request.gaps).extend((worker.batch.bounds[worker.batch.count] - TEXT_START, end - TEXT_START))
    return add_preset(worker, end, value_elsewhere(no_ids, 0))


cdef bint split_by_regex(Worker* worker, const Request* request, size_t at, size_t end) noexcept with gil:
    cdef const uint8_t* text = worker.batch.text
    cdef size_t character = 0, stop
    cdef uint32_t piece_end
    cdef bint opens_run
    try:
        string = PyUnicode_DecodeUTF8(<const char*>text + at, end - at, NULL)
        for bounds in (<object>request.splitter)(string):
            opens_run = True
            for stop in <list?>bounds:
                if stop < character + (not opens_run) or stop > <size_t>len(string):
                    raise ValueError("The split pattern gave pieces that are out of order.")
                piece_end = at = skip_characters(text, at, stop - character)
                if stop > character and not (
                    add_gap(worker, request, at) if opens_run else add_and_cut(worker, &piece_end, 1)
                ):
                    return False
                character = stop
                opens_run = False
        return at == end or add_gap(worker, request, end)
    except BaseException as error:
        (<list>request.errors).append(error)
        return fail(worker, RAISED, 0)


cdef inline size_t skip_characters(const uint8_t* text, size_t at, size_t count) noexcept nogil:
    for _ in range(count):
        at += character_size(text[at])
    return at


cdef inline bint add_until(Worker* worker, const Request* request, size_t at, Match match) noexcept nogil:
    """Adds the text from `at` up to a match, and then its token, if it has one."""
    if match.token >= 0 and request.actions[match.token] == REFUSE:
        return fail(worker, REFUSED_SPECIAL, match.token)
    if request.rules != NULL:
        if not split_natively(worker, request, at, match.start):
            return False
    elif not split_by_regex(worker, request, at, match.start):
        return False
    return match.token < 0 or add_preset(worker, match.end, value_of_id(request.specials.ids[match.token]))


cdef inline bint add_plain(Worker* worker, const Request* request, const Span* span) noexcept nogil:
    cdef size_t at = worker.batch.bounds[worker.batch.count], end
    cdef Py_ssize_t size = copy_text(request.kernel, &span.text, worker.text.data + at)
    cdef Match match
    if size < 0:
        return fail(worker, INVALID_UTF8, 0)
    end = at + size
    if end > MAX_STAGED:
        return fail(worker, TOO_LONG, 0)
    while at < end:
        match = find_special(&request.specials.early, request.actions, worker.batch.text, at, end, worker.batch.watch)
        if not add_until(worker, request, at, match):
            return False
        at = match.end
    return True


cdef inline bint start_shaper(Shaper* shaper, const Request* request, Watch* watch) noexcept nogil:
    shaper.shape, shaper.specials, shaper.actions = request.shape, request.specials, request.actions
    shaper.watch = watch
    shaper.out.size = 0
    return extend(&shaper.out, <const uint8_t*>no_ids, TEXT_START, False)


cdef bint add_shaped(Worker* worker, const Request* request, const Span* span) noexcept nogil:
    cdef Shaper* shaper = &worker.shaper
    cdef Source source = Source(span.text.data, span.text.length, NULL)
    cdef size_t i, at = shaper.out.size
    cdef bint continues = span.start or request.continues
    cdef Py_ssize_t size
    cdef Match match
    if span.text.form != ASCII:
        size = copy_text(request.kernel, &span.text, worker.text.data + TEXT_START)
        if size < 0:
            return fail(worker, INVALID_UTF8, 0)
        source = Source(worker.text.data + TEXT_START, size, NULL)
    shaper.found_count = 0
    if not shape_text(shaper, source, False, not continues, continues):
        return fail(worker, NO_MEMORY, 0)
    if shaper.out.size > MAX_STAGED:
        return fail(worker, TOO_LONG, 0)
    worker.batch.text = shaper.out.text.data
    for i in range(shaper.found_count):
        match = (<Found*>shaper.found.data)[i].match
        if not add_until(worker, request, at, match):
            return False
        at = match.end
    return add_until(worker, request, at, Match(shaper.out.size, shaper.out.size, -1))


cdef inline bint add_marker(Worker* worker, int64_t token) noexcept nogil:
    return token < 0 or add_preset(worker, worker.batch.bounds[worker.batch.count], value_of_id(token))


cdef inline bint add_span(Worker* worker, const Request* request, const Span* span) noexcept nogil:
    if span.start == 0 and not add_marker(worker, request.bos):
        return False
    if not (add_plain(worker, request, span) if request.shape == NULL else add_shaped(worker, request, span)):
        return False
    if span.closes and not add_marker(worker, request.eos):
        return False
    worker.ended_at[worker.ended_count] = worker.batch.count
    worker.ended_count += 1
    return make_room(worker)


cdef bint encode_spans(Worker* worker, const Request* request, Span* spans, size_t count) noexcept nogil:
    """Appends the spans' ids to the worker's."""
    cdef size_t i, size = TEXT_START + PADDING
    if unlikely(worker.batch.fault.kind):
        worker.batch.fault.kind = 0
        clear_batch(worker)
    worker.spans = spans
    worker.spans_written = 0
    for i in range(count):
        if unlikely(spans[i].text.length > MAX_STAGED):
            worker.spans_written = i
            return fail(worker, TOO_LONG, 0)
        size += most_bytes(&spans[i].text)
    if not reserve(&worker.text, size):
        return fail(worker, NO_MEMORY, 0)
    memset(worker.text.data, 0, TEXT_START)
    worker.batch.text = worker.text.data
    if request.shape != NULL:
        if not start_shaper(&worker.shaper, request, worker.batch.watch):
            return fail(worker, NO_MEMORY, 0)
        worker.batch.text = worker.shaper.out.text.data
    worker.batch.bounds[0] = TEXT_START
    for i in range(count):
        if not add_span(worker, request, &spans[i]):
            return False
    return flush(worker)
