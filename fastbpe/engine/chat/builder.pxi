# Putting texts together while keeping their origins.

cdef enum:
    STEPS_PER_PART = 12  # the list of parts grows by 8 bytes for each


@cython.final
cdef class TextBuilder:
    """Collects what a template writes. Text that has no owner yet gets the meter's."""

    cdef Meter meter
    cdef list parts
    cdef Stretch* stretches
    cdef size_t capacity
    cdef Stretch few[16]
    cdef size_t count
    cdef size_t length
    cdef bint tags  # it marks its text as written inside a `generation` tag

    def __cinit__(self, Meter meter not None):
        self.meter = meter
        self.parts = []
        self.stretches = self.few
        self.capacity = sizeof(self.few) // sizeof(Stretch)

    def __dealloc__(self):
        if self.stretches != self.few:
            free(self.stretches)

    cdef int grow(self) except -1:
        cdef bint is_first = self.stretches == self.few
        cdef Stretch* larger = <Stretch*>realloc(NULL if is_first else self.stretches, 2 * self.count * sizeof(Stretch))
        if larger == NULL:
            raise MemoryError("Could not allocate memory to render the conversation.")
        if is_first:
            memcpy(larger, self.few, sizeof(self.few))
        self.stretches = larger
        self.capacity = 2 * self.count
        return 0

    cdef inline int add_stretch(self, size_t length, Origin origin) except -1:
        cdef Stretch* last = self.stretches + self.count - 1 if self.count else NULL
        self.length += length
        if origin.owner == NO_OWNER:
            origin.owner = self.meter.owner
        origin.tagged |= self.tags
        if last != NULL and memcmp(&last.origin, &origin, sizeof(Origin)) == 0:
            last.end = self.length
            return 0
        if self.count == self.capacity:
            self.grow()
        self.stretches[self.count] = Stretch(self.length, origin)
        self.count += 1
        self.meter.building_bytes += sizeof(Stretch)
        return 0

    cdef int add_part(self, text, size_t start, size_t end) except -1:
        """Adds `text[start:end]`, which must lie within the text."""
        cdef Stretch only
        cdef size_t count, stop, low = 0, high, middle
        cdef const Stretch* parts = stretches_of(text, &only, &count)
        self.meter.charge(STEPS_PER_PART)
        if start >= end:
            return 0
        check_length(self.length + end - start)
        self.parts.append(text if end - start == PyUnicode_GET_LENGTH(text) else PyUnicode_Substring(text, start, end))
        high = count if start else 0
        while low < high:
            middle = (low + high) // 2
            if parts[middle].end <= start:
                low = middle + 1
            else:
                high = middle
        while start < end:
            stop = min(<size_t>parts[low].end, end)
            self.add_stretch(stop - start, parts[low].origin)
            start = stop
            low += 1
        self.meter.charge(low - high)
        return self.meter.check_memory()

    cpdef append(self, text):
        if not isinstance(text, str):
            raise TypeError(f"Expected str, not {type(text).__name__}.")
        self.add_part(text, 0, PyUnicode_GET_LENGTH(text))

    def extend(self, texts):
        for text in texts:
            self.append(text)

    def append_from(self, text, int32_t source, int32_t owner, bint tagged):
        """Adds a text with a new origin."""
        if not isinstance(text, str):
            raise TypeError(f"Expected str, not {type(text).__name__}.")
        self.meter.charge(STEPS_PER_PART)
        check_length(self.length + PyUnicode_GET_LENGTH(text))
        if PyUnicode_GET_LENGTH(text):
            self.parts.append(text)
            self.add_stretch(PyUnicode_GET_LENGTH(text), Origin(source, owner, tagged))

    cpdef finish(self):
        """Returns the text, and empties the builder."""
        text = self.parts[0] if len(self.parts) == 1 and is_text(self.parts[0]) else "".join(self.parts)
        cdef TracedStr result = new_traced(text, self.stretches, self.count)
        self.meter.building_bytes -= self.count * sizeof(Stretch)
        self.parts = []
        self.count = self.length = 0
        return self.meter.kept(result)
