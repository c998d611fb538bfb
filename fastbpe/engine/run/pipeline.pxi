# The one path from text to ids, spans or counts of pieces: copy, find added tokens, normalize, split, look up, write.

cdef inline void clear_batch(Worker* worker) noexcept nogil:
    cdef Batch* batch = &worker.batch
    memset(batch.roles, PIECE, batch.count + 1)
    batch.bounds[0] = batch.bounds[batch.count]
    batch.count = worker.preset_count = worker.ended_count = 0


cdef inline bint write_batch(Worker* worker) noexcept nogil:
    """Turns the batch into ids. Here and below, False means that the batch's fault is set."""
    cdef Batch* batch = &worker.batch
    cdef size_t i, piece = 0, first_id = worker.id_count
    cdef size_t most = worker.id_count + (batch.bounds[batch.count] - batch.bounds[0]) + batch.count + 8
    if not reserve(&worker.ids, most * sizeof(uint32_t)):
        return fail(worker, NO_MEMORY, 0)
    look_up(&worker.lookup, worker.request.kernel, worker.request.model, batch)
    if unlikely(worker.request.has_running_score) and not batch.fault.kind:
        follow_running_score(worker)
    if unlikely(batch.fault.kind):
        batch.fault.section = worker.sections_written
        for i in range(worker.ended_count):
            batch.fault.section += worker.ended_at[i] <= batch.faulty_piece
        return False
    for i in range(worker.preset_count):
        batch.values[worker.presets[i].piece] = worker.presets[i].value

    cdef uint32_t* ids = <uint32_t*>worker.ids.data
    cdef uint32_t* out = ids + worker.id_count
    for i in range(worker.ended_count):
        out = write_ids(batch.values + piece, batch.values + worker.ended_at[i], out)
        piece = worker.ended_at[i]
        worker.sections[worker.sections_written + i].ids_end = out - ids
    worker.id_count = write_ids(batch.values + piece, batch.values + batch.count, out) - ids
    return worker.request.wanted == IDS or write_spans(worker, first_id)


cdef bint flush(Worker* worker) noexcept nogil:
    if worker.batch.interrupt != NULL and should_stop(worker.batch.interrupt):
        return fail(worker, RAISED, 0)
    if unlikely(worker.request.wanted == PIECE_COUNTS):
        if not count_batch(worker):
            return fail(worker, NO_MEMORY, 0)
    elif not write_batch(worker):
        return False
    worker.sections_written += worker.ended_count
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
    cdef const Model* model = worker.request.model
    cdef size_t at = start, stop, count
    while True:
        stop = min(at + SPLIT_BYTES, end)
        count = model.find_cuts(model.data, batch.text, at, stop, batch.bounds + batch.count + 1)
        if model.parts_differ and (count or batch.bounds[batch.count] != start):
            memset(batch.roles + batch.count, PART, count + 1)
        batch.count += count
        if stop == end:
            return add_piece(worker, end)
        if not make_room(worker):
            return False
        at = previous_character(batch.text, stop)


cdef bint add_and_cut(Worker* worker, const uint32_t* ends, size_t count) noexcept nogil:
    """Adds pieces and gaps, and lets the model cut the long ones."""
    cdef const Model* model = worker.request.model
    cdef const uint8_t* text = worker.batch.text
    cdef size_t i, start = worker.batch.bounds[worker.batch.count], end
    for i in range(count):
        end = ends[i] & MAX_STAGED
        if ends_gap(ends[i]):
            if not add_preset(worker, end, value_elsewhere(no_ids, 0)):
                return False
        elif end - start > KEY_BYTES and model.may_cut(model.data, text + start, end - start):
            if not add_parts(worker, start, end):
                return False
        elif not add_piece(worker, end):
            return False
        start = end
    return True


cdef bint add_uncut(Worker* worker, const uint32_t* ends, size_t count, size_t segment_start) noexcept nogil:
    """Adds pieces and gaps as the splitter gave them, and numbers the words."""
    cdef Batch* batch = &worker.batch
    cdef size_t i, start
    for i in range(count):
        if ends_gap(ends[i]):
            if not add_preset(worker, ends[i] & MAX_STAGED, value_elsewhere(no_ids, 0)):
                return False
            continue
        start = batch.bounds[batch.count]
        number_word(worker, starts_word(worker, start, ends[i], start == segment_start))
        if not add_piece(worker, ends[i]):
            return False
    return True


cdef bint add_split(Worker* worker, const Request* request, size_t at, size_t end) noexcept nogil:
    cdef Batch* batch = &worker.batch
    cdef uint32_t* ends
    cdef size_t count
    cdef SplitCursor cursor = start_split(batch.text, at, end, &worker.split_memory, batch.interrupt)
    while cursor.at < end:
        ends = batch.bounds + batch.count + 1
        cursor.saw_wide = cursor.saw_gap = False
        count = request.splitter.split(request.splitter.data, &cursor, ends)
        if unlikely(count == 0):
            return fail(worker, cursor.fault.kind, cursor.fault.detail)
        if unlikely(request.wanted >= ALIGNMENT):
            memcpy(worker.uncut, ends, count * sizeof(uint32_t))
            if not add_uncut(worker, worker.uncut, count, at):
                return False
        elif cursor.saw_wide or cursor.saw_gap:
            memcpy(worker.uncut, ends, count * sizeof(uint32_t))
            if not add_and_cut(worker, worker.uncut, count):
                return False
        else:
            batch.count += count
            if not make_room(worker):
                return False
    return True


cdef inline bint add_until(Worker* worker, const Request* request, size_t at, Match match) noexcept nogil:
    """Adds the text from `at` up to a match, and then its token, if it has one."""
    if match.token >= 0 and request.actions[match.token] == REFUSE:
        return fail(worker, REFUSED_SPECIAL, match.token)
    if not add_split(worker, request, at, match.start):
        return False
    if match.token < 0:
        return True
    number_word(worker, True)
    return add_preset(worker, match.end, value_of_id(request.specials.ids[match.token]))


cdef inline bint add_unprepared(Worker* worker, const Request* request, size_t at, size_t end) noexcept nogil:
    cdef Match match
    if end > MAX_STAGED:
        return fail(worker, TOO_LONG, 0)
    while at < end:
        match = find_special(
            &request.specials.early, request.actions, worker.batch.text, at, end, worker.batch.interrupt
        )
        if not add_until(worker, request, at, match):
            return False
        at = match.end
    return True


cdef inline bint add_plain(Worker* worker, const Request* request, const Section* section) noexcept nogil:
    cdef size_t at = worker.batch.bounds[worker.batch.count]
    cdef Py_ssize_t size = copy_text(request.kernel, &section.text, worker.text.data + at)
    return fail(worker, INVALID_UTF8, 0) if size < 0 else add_unprepared(worker, request, at, at + size)


cdef inline bint start_preparer(Preparer* preparer, const Request* request, InterruptCheck* interrupt) noexcept nogil:
    preparer.normalization, preparer.specials = request.normalization, request.specials
    preparer.actions, preparer.interrupt = request.actions, interrupt
    preparer.aligns_exactly = request.normalization.aligns_exactly or request.wanted == ALIGNMENT
    preparer.out.size = 0
    return extend(&preparer.out, <const uint8_t*>no_ids, TEXT_START, False)


cdef inline bint joins_surrogates(const Text* original, TracedText source) noexcept nogil:
    cdef Text copy = Text(source.text, source.length, UTF8)
    return original.form > 1 and count_characters(&copy) != original.length


cdef bint add_prepared(Worker* worker, const Request* request, const Section* section) noexcept nogil:
    cdef Preparer* preparer = &worker.preparer
    cdef TracedText source = TracedText(section.text.data, section.text.length, NULL)
    cdef size_t i, at = preparer.out.size
    cdef bint continues = section.start or request.continues
    cdef Py_ssize_t size
    cdef Match match
    if section.text.form != ASCII:
        size = copy_text(request.kernel, &section.text, worker.text.data + TEXT_START)
        if size < 0:
            return fail(worker, INVALID_UTF8, 0)
        source = TracedText(worker.text.data + TEXT_START, size, NULL)
    if request.only_replaces and replaces_nothing(request.normalization, source, preparer.interrupt):
        if not append(&preparer.out, source):
            return fail(worker, NO_MEMORY, 0)
        worker.batch.text = preparer.out.text.data
        return add_unprepared(worker, request, at, preparer.out.size)
    preparer.trust = request.trust
    if request.trust.levels != NULL:
        preparer.trust.levels += section.start
        preparer.trust.by_trace |= joins_surrogates(&section.text, source)
    if wants_spans(request) or preparer.trust.by_trace:
        if not trace_characters(&source, &section.text, &preparer.traces, preparer.interrupt):
            return fail(worker, NO_MEMORY, 0)
    elif request.normalization.needs_traces and not continues:
        if not trace_first_character(&source, &preparer.traces):
            return fail(worker, NO_MEMORY, 0)
    if not prepare(preparer, source, continues):
        return fail(worker, preparer.fault.kind, preparer.fault.detail)
    if preparer.out.size > MAX_STAGED:
        return fail(worker, TOO_LONG, 0)
    worker.batch.text = preparer.out.text.data
    for i in range(preparer.found_count):
        match = (<Match*>preparer.found.data)[i]
        if not add_until(worker, request, at, match):
            return False
        at = match.end
    return add_until(worker, request, at, Match(preparer.out.size, preparer.out.size, -1))


cdef inline bint add_ids(Worker* worker, const uint32_t* ids, size_t count) noexcept nogil:
    cdef size_t i
    for i in range(count):
        if not add_preset(worker, worker.batch.bounds[worker.batch.count], value_of_id(ids[i])):
            return False
    return True


cdef inline bint add_section(Worker* worker, const Request* request, const Section* section) noexcept nogil:
    cdef const Markers* markers = &request.markers
    worker.word_count = 0
    if section.start == 0 and not add_ids(worker, markers.ids, markers.before):
        return False
    if request.normalization == NULL:
        if not add_plain(worker, request, section):
            return False
    elif not add_prepared(worker, request, section):
        return False
    if section.closes and markers.after and not add_ids(worker, markers.ids + markers.before, markers.after):
        return False
    worker.ended_at[worker.ended_count] = worker.batch.count
    worker.ended_count += 1
    return make_room(worker)


cdef inline void start_worker(Worker* worker, const Request* request, Section* sections) noexcept nogil:
    if unlikely(worker.batch.fault.kind):
        worker.batch.fault.kind = 0
        clear_batch(worker)
    worker.request = request
    # Where trust matters, only the search may give a special token, and never the model.
    worker.batch.actions = request.actions if request.trust.levels == NULL else NULL
    worker.sections = sections
    worker.sections_written = 0
    worker.running_score = 0


cdef bint encode_sections(Worker* worker, const Request* request, Section* sections, size_t count) noexcept nogil:
    """Appends the sections' ids to the worker's."""
    cdef size_t i, size = TEXT_START + PADDING
    start_worker(worker, request, sections)
    for i in range(count):
        if unlikely(sections[i].text.length > MAX_STAGED):
            worker.sections_written = i
            return fail(worker, TOO_LONG, 0)
        size += most_bytes(&sections[i].text)
    if not reserve(&worker.text, size):
        return fail(worker, NO_MEMORY, 0)
    memset(worker.text.data, 0, TEXT_START)
    worker.batch.text = worker.text.data
    if request.normalization != NULL:
        if not start_preparer(&worker.preparer, request, worker.batch.interrupt):
            return fail(worker, NO_MEMORY, 0)
        worker.batch.text = worker.preparer.out.text.data
    worker.batch.bounds[0] = TEXT_START
    for i in range(count):
        if not add_section(worker, request, &sections[i]):
            return False
    return flush(worker)
