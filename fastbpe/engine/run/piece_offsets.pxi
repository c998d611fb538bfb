# Offsets for a piecewise model. It says which bytes each token covers, so the text is encoded once, with no cache.

cdef enum:
    TRACED_UNITS = 1 << 20  # about how much text is traced at a time


@cython.final
@cython.internal
cdef class SpanJob:
    cdef Request request
    cdef const Piecewise* model
    cdef Preparer preparer
    cdef TextBuffer traced
    cdef SplitMemory memory
    cdef Buffer scratch, ranges
    cdef Block ids, spans, words
    cdef size_t count
    cdef uint32_t word  # the number of pieces and added tokens so far
    cdef Fault fault

    def __dealloc__(self):
        release_preparer(&self.preparer)
        release_text_buffer(&self.traced)
        release_split_memory(&self.memory)
        release(&self.scratch)
        release(&self.ranges)

    cdef inline bint make_room(self, size_t more) noexcept nogil:
        more += self.count
        if not reserve(&self.ids.buffer, 4 * more) or not reserve(&self.words.buffer, 4 * more):
            return False
        return reserve(&self.spans.buffer, 16 * more)

    cdef inline void add_span(self, int64_t base, Origin origin) noexcept nogil:
        (<int64_t*>self.spans.buffer.data)[2 * self.count] = base + origin.start
        (<int64_t*>self.spans.buffer.data)[2 * self.count + 1] = base + origin.end
        (<uint32_t*>self.words.buffer.data)[self.count] = self.word
        self.count += 1

    cdef bint add_piece(self, TracedText piece, int64_t base) noexcept nogil:
        if not self.make_room(piece.length) or not reserve(&self.ranges, 8 * piece.length):
            return False
        cdef uint32_t* ranges = <uint32_t*>self.ranges.data
        cdef PieceCall call = PieceCall(
            piece.text, piece.length, <uint32_t*>self.ids.buffer.data + self.count, ranges, 0, &self.scratch,
            self.preparer.interrupt, self.request.actions, self.model.guards, False, 0,
        )
        cdef size_t i
        self.model.functions.encode(self.model.functions.data, &call)
        for i in range(call.count):
            self.add_span(base, origin_of(part_of(piece, ranges[2 * i], ranges[2 * i + 1])))
        self.word += 1
        if call.fault:
            self.fault.kind = call.fault
        return not call.fault

    cdef bint add_segment(self, size_t at, size_t end, int64_t base) noexcept nogil:
        cdef TracedText text = content_of(&self.preparer.out, True)
        cdef SplitCursor cursor = start_split(text.text, at, end, &self.memory, self.preparer.interrupt)
        cdef uint32_t ends[SPLIT_PIECES]
        cdef size_t i, count
        while at < end:
            count = self.request.splitter.split(self.request.splitter.data, &cursor, ends)
            if not count or should_stop(self.preparer.interrupt):
                self.fault = cursor.fault
                return False
            for i in range(count):
                if not ends_gap(ends[i]) and not self.add_piece(part_of(text, at, ends[i]), base):
                    return False
                at = ends[i] & MAX_STAGED
        return True

    cdef bint add_section(self, Text section, int64_t base, bint continues, InterruptCheck* interrupt) noexcept nogil:
        cdef size_t i, at = TEXT_START
        cdef FoundToken found
        if most_bytes(&section) > MAX_STAGED:
            self.fault.kind = TOO_LONG
            return False
        if not start_preparer(&self.preparer, &self.request, interrupt):
            return False
        if not trace_text(self.request.kernel, &section, &self.traced):
            return False
        if not prepare(&self.preparer, content_of(&self.traced, True), continues):
            self.fault = self.preparer.fault
            return False
        if self.preparer.out.size > MAX_STAGED:
            self.fault.kind = TOO_LONG
            return False
        for i in range(self.preparer.found_count):
            found = (<FoundToken*>self.preparer.found.data)[i]
            if not self.add_segment(at, found.match.start, base) or not self.make_room(1):
                return False
            if found.match.token >= 0:
                (<uint32_t*>self.ids.buffer.data)[self.count] = self.request.specials.ids[found.match.token]
                self.add_span(base, found.origin)
                self.word += 1
            at = found.match.end
        return self.add_segment(at, self.preparer.out.size, base)

    cdef bint run(self, const Text* text, bint continues, InterruptCheck* interrupt) noexcept nogil:
        cdef size_t start = 0, end
        self.fault.kind = NO_MEMORY
        while start < text.length:
            end = next_distant_division(&self.request, text, start + TRACED_UNITS, interrupt)
            if not self.add_section(slice_text(text, start, end), start, continues, interrupt):
                return False
            start, continues = end, True
        return True


cdef tuple piecewise_spans(Engine engine, string, allowed_special, bint continues):
    cdef Policy policy = engine.specials.lenient(allowed_special)
    cdef SpanJob job = SpanJob.__new__(SpanJob)
    cdef Text text
    cdef list errors = []
    cdef size_t interrupted = False
    cdef InterruptCheck interrupt = start_interrupt_check(&interrupted, <PyObject*>errors)
    cdef bint done
    require_str(string, &text)
    job.request, job.model = engine.request_for(policy), &engine.piecewise
    job.ids, job.spans, job.words = new_block(0), new_block(0), new_block(0)
    job.request.normalization = &engine.normalizer.normalization
    if is_short(engine, &text):
        done = job.run(&text, continues, NULL)
    else:
        with nogil:
            done = job.run(&text, continues, &interrupt)
    if errors:
        raise errors.pop()
    if not done:
        engine.raise_fault(job.fault, NULL, True)
    job.ids.size, job.spans.size = job.count * sizeof(uint32_t), 2 * job.count * sizeof(int64_t)
    job.words.size = job.ids.size
    return job.ids, job.spans, job.words
