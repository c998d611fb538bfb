# The texts of one call, held so that they can be read without the GIL.

cdef class Documents:
    cdef const Text* listed  # all the texts, if they can be read without the GIL
    cdef size_t count
    cdef size_t units  # in all documents
    cdef bint single  # errors need not say which document
    cdef size_t first_unit  # added to the positions in errors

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
cdef class OneDocument(Documents):
    """One str or bytes, or a segment of it."""

    cdef object source
    cdef Text text

    def __cinit__(self, source, size_t start, size_t end):
        self.source = source
        text_of_object(source, &self.text, -1)
        self.text = slice_text(&self.text, start, end)
        self.count = 1
        self.units = end - start
        self.single = True
        self.first_unit = start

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
        self.views.append(data)
        require(&self.texts.buffer, (self.count + count) * sizeof(Text))
        self.listed = <const Text*>self.texts.buffer.data
        if count > MANY_DOCUMENTS:
            with nogil:
                i = self.list_texts(&data.buffer, bounds, count)
        else:
            i = self.list_texts(&data.buffer, bounds, count)
        if i == count:
            return 0
        cdef int64_t end = <int64_t>load64(bounds + i * sizeof(int64_t))
        if not i or not 0 <= end <= data.buffer.len:
            raise ValueError(
                f"Document {self.count} is out of range: offsets[{i}] is {end}, and the data has "
                f"{data.buffer.len} bytes. Offsets count bytes, not characters."
            )
        raise ValueError(
            f"Document {self.count} has offsets out of order: it starts at "
            f"{<int64_t>load64(bounds + (i - 1) * sizeof(int64_t))} and ends at {end}. Offsets must not decrease."
        )

    cdef size_t list_texts(self, const Py_buffer* data, const uint8_t* bounds, size_t count) noexcept nogil:
        """Returns the number of offsets before the first bad one."""
        cdef int64_t start = 0, end
        cdef size_t i
        for i in range(count):
            end = <int64_t>load64(bounds + i * sizeof(int64_t))
            if not start <= end <= data.len:
                return i
            if i:
                (<Text*>self.listed)[self.count] = Text(<const uint8_t*>data.buf + start, end - start, UTF8)
                self.count += 1
                self.units += end - start
            start = end
        return count

    cdef int fetch(self, size_t index, Text* text) except -1:
        text[0] = (<Text*>self.texts.buffer.data)[index]
        return 0
