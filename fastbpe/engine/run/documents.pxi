# The texts of one call, held so that they can be read without the GIL, and where to divide them.

cdef class Documents:
    cdef size_t count
    cdef size_t units  # in all documents
    cdef bint single  # errors need not say which document
    cdef size_t origin  # added to the positions in errors

    cdef int fetch(self, size_t index, Text* text) except -1:
        raise NotImplementedError

    def __len__(self):
        return self.count


@cython.final
cdef class ObjectDocuments(Documents):
    """A tuple of str and bytes. Neither it nor they can change."""

    cdef tuple texts

    def __cinit__(self, tuple texts not None):
        cdef Text text
        cdef size_t index
        self.texts = texts
        self.count = len(texts)
        for index in range(self.count):
            self.fetch(index, &text)
            self.units += text.length
            if index % 65_536 == 65_535:
                give_way()

    cdef int fetch(self, size_t index, Text* text) except -1:
        return text_of_object(self.texts[index], text, index)


@cython.final
@cython.internal
cdef class StretchDocument(Documents):
    """One str or bytes, or a stretch of it."""

    cdef object source
    cdef Text text

    def __cinit__(self, source, size_t start, size_t end):
        self.source = source
        text_of_object(source, &self.text, -1)
        self.text = slice_text(&self.text, start, end)
        self.count = 1
        self.units = end - start
        self.single = True
        self.origin = start

    cdef int fetch(self, size_t index, Text* text) except -1:
        text[0] = self.text
        return 0


@cython.final
cdef class BufferDocuments(Documents):
    """UTF-8 in buffers, each with the int64 offsets of its documents."""

    cdef list views
    cdef Block texts

    def __cinit__(self, chunks):
        self.views = []
        self.texts = new_block(0)
        for data, offsets in chunks:
            self.add(View(data, PyBUF_C_CONTIGUOUS), View(offsets, PyBUF_SIMPLE))

    cdef int add(self, View data, View offsets) except -1:
        cdef const uint8_t* bounds = <const uint8_t*>offsets.buffer.buf
        cdef size_t i, count = offsets.buffer.len // sizeof(int64_t)
        cdef int64_t start = 0, end
        self.views.append(data)
        require(&self.texts.buffer, (self.count + count) * sizeof(Text))
        for i in range(count):
            end = <int64_t>load64(bounds + i * sizeof(int64_t))
            if not 0 <= end <= data.buffer.len:
                raise ValueError(
                    f"Document {self.count} is out of range: offsets[{i}] is {end}, and the data has "
                    f"{data.buffer.len} bytes. Offsets count bytes, not characters."
                )
            if end < start:
                raise ValueError(
                    f"Document {self.count} has offsets out of order: it starts at {start} and ends at {end}. "
                    "Offsets must not decrease."
                )
            if i:
                (<Text*>self.texts.buffer.data)[self.count] = Text(
                    <const uint8_t*>data.buffer.buf + start, end - start, UTF8
                )
                self.count += 1
                self.units += end - start
            start = end
        return 0

    cdef int fetch(self, size_t index, Text* text) except -1:
        text[0] = (<Text*>self.texts.buffer.data)[index]
        return 0


cdef inline uint32_t character_at(const Text* text, size_t at) noexcept nogil:
    """In unchecked UTF-8, anything broken reads as U+FFFD."""
    if text.form != UTF8:
        return unit_at(text, at)
    cdef uint8_t copy[4]
    cdef size_t i
    for i in range(4):
        copy[i] = text.data[at + i] if at + i < text.length else 0
    return min(decode_character(copy), <uint32_t>0x10FFFF)


cdef inline bint survives_shaping(const Shape* shape, uint32_t left, uint32_t right) noexcept nogil:
    """Whether two characters stay as they are, side by side, whatever lies around them."""
    if shape.mark and (left == SPACE_MARK or right == SPACE_MARK):
        return False
    return shape.form == NULL or not (
        is_surrogate(left)
        or flags_of(shape.form, left) & (CHANGES | JOINS)
        or flags_of(shape.form, right) & (CHANGES | JOINS | COMPOSES)
    )


cdef inline bint can_divide(const Request* request, uint32_t left, uint32_t right) noexcept nogil:
    if not always_splits(request.rules, left, right):
        return False
    if request.shape != NULL and not survives_shaping(request.shape, left, right):
        return False
    if request.actions == NULL:
        return True
    # A surrogate stands for some other character, which a special token could hold.
    return not is_surrogate(left) and not test_bit(request.specials.neighbours, neighbour_index(left, right))


cdef size_t next_division(const Request* request, const Text* text, size_t at, size_t stop) noexcept nogil:
    """The first place after `at` where the text may be divided, or `stop` if there is none before it."""
    cdef uint32_t left = 0, right
    cdef bint started = False
    if request.rules == NULL:
        return stop
    while at < stop:
        if text.form != UTF8 or not is_continuation(text.data[at]):
            right = character_at(text, at)
            if started and can_divide(request, left, right):
                return at
            left = right
            started = True
            if right < 0x80 and unit_size(text) == 1:
                # A run of one class cannot be divided.
                at = skip_ascii(text.data, at + 1, stop, classes[right]) - 1
                left = text.data[at] & 0x7F
        at += 1
    return stop


cdef size_t next_distant_division(const Request* request, const Text* text, size_t at, Watch* watch) noexcept nogil:
    """`next_division` up to the end of the text. If the call is interrupted, it returns that end."""
    cdef size_t stop, found
    while request.rules != NULL and at < text.length and not should_stop(watch):
        stop = min(at + 64 * WATCH_STEPS, text.length)
        found = next_division(request, text, at, stop)
        if found < stop or stop == text.length:
            return found
        at = stop - 1
    return text.length
