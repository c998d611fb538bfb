# Truncation as tokenizers does it: the window that a row keeps of each text, and the rows that overflow from it.

cdef enum:
    LONGEST_FIRST, ONLY_FIRST, ONLY_SECOND  # as in _rows/options.py


cdef inline void truncate_counts(size_t* first, size_t* second, size_t room) noexcept nogil:
    """The longer loses ids first. If both must lose some, the longer keeps the odd one, or else the second does."""
    cdef size_t shorter = min(min(first[0], second[0]), room // 2)
    cdef size_t longer = min(max(first[0], second[0]), room - shorter)
    first[0], second[0] = (longer, shorter) if first[0] > second[0] else (shorter, longer)


def truncate_pair(size_t first, size_t second, size_t room):
    """Returns how many ids each of two texts keeps, given how many they have."""
    truncate_counts(&first, &second, room)
    return first, second


cdef inline void truncate_runs(Run* first, Run* second, size_t room, bint keeps_end) noexcept nogil:
    cdef size_t first_count = first.count, second_count = second.count
    truncate_counts(&first.count, &second.count, room)
    if keeps_end:
        first.ids += (first_count - first.count) * sizeof(uint32_t)
        second.ids += (second_count - second.count) * sizeof(uint32_t)


cdef inline size_t window_count(size_t length, size_t kept, size_t stride) noexcept nogil:
    return 1 if kept == length else 2 + (length - kept - 1) // (kept - stride)


cdef inline Run window_of(const Run* text, size_t kept, size_t stride, size_t number, bint keeps_end) noexcept nogil:
    cdef size_t skipped = number * (kept - stride) if number else 0
    cdef size_t count = min(kept, text.count - skipped)
    cdef size_t start = text.count - skipped - count if keeps_end else skipped
    return Run(text.ids + start * sizeof(uint32_t), count, number > 0)


@cython.final
cdef class Windows:
    """Plans the rows for two Columns from `encode_column`. `count` is their number, and nothing large is allocated."""

    cdef Column first, second
    cdef Block kept  # two counts for each sample
    cdef size_t stride
    cdef bint overflows
    cdef readonly size_t count

    def __cinit__(
        self, Column first not None, Column second not None, size_t room, int strategy, size_t stride, bint overflows
    ):
        if first.count != second.count or first.is_int64 or second.is_int64:
            raise ValueError("The two columns must have uint32 ids, and the same number of rows.")
        self.first = first
        self.second = second
        self.stride = stride
        self.overflows = overflows
        self.kept = new_block(2 * first.count * sizeof(size_t))
        cdef size_t sample
        for sample in range(first.count):
            self.plan(sample, room, strategy)
            self.count = min(self.count + self.windows(sample, 0) * self.windows(sample, 1), <size_t>1 << 60)

    cdef inline const Run* text(self, size_t sample, size_t which) noexcept nogil:
        return self.second.run(sample) if which else self.first.run(sample)

    cdef inline size_t* kept_of(self, size_t sample) noexcept nogil:
        return <size_t*>self.kept.buffer.data + 2 * sample

    cdef inline size_t windows(self, size_t sample, size_t which) noexcept nogil:
        if not self.overflows:
            return 1
        return window_count(self.text(sample, which).count, self.kept_of(sample)[which], self.stride)

    cdef int plan(self, size_t sample, size_t room, int strategy) except -1:
        cdef size_t* kept = self.kept_of(sample)
        cdef size_t which = strategy == ONLY_SECOND
        kept[0] = self.first.run(sample).count
        kept[1] = self.second.run(sample).count
        if kept[0] + kept[1] <= room:
            return 0
        if strategy == LONGEST_FIRST or room == 0:
            truncate_counts(&kept[0], &kept[1], room)
        elif kept[1 - which] < room:
            kept[which] = room - kept[1 - which]
        else:
            raise ValueError(
                f"In row {sample}, the text that may not be truncated has {kept[1 - which]} ids, which leaves none of "
                f'{room} for the other. Give a larger max_length, or truncation="longest_first".'
            )
        for which in range(2):
            if self.overflows and kept[which] < self.text(sample, which).count and kept[which] <= self.stride:
                raise ValueError(
                    f"In row {sample}, a window has room for {kept[which]} ids of its text, so with a stride of "
                    f"{self.stride} it would never advance. Give a smaller stride, or a larger max_length."
                )
        return 0

    def columns(self, bint keeps_end, bint second_goes_first):
        """Returns the two texts' windows for each row, and the int64 number of the sample that each row is from."""
        cdef Column first = self.first.with_rows(self.count), second = self.second.with_rows(self.count)
        cdef Block samples = new_block(self.count * sizeof(int64_t))
        cdef size_t numbers[2]
        cdef size_t sample, i, inner, count, place, row = 0
        cdef size_t* kept
        with nogil:
            for sample in range(self.first.count):
                kept = self.kept_of(sample)
                inner = self.windows(sample, not second_goes_first)
                count = inner * self.windows(sample, second_goes_first)
                for i in range(count):
                    # The first row, then all with a later window of the leading text, and then the rest.
                    place = 0 if i == 0 else i + inner - 1 if i + inner <= count else i + inner - count
                    numbers[second_goes_first] = place // inner
                    numbers[not second_goes_first] = place % inner
                    first.run(row)[0] = window_of(self.text(sample, 0), kept[0], self.stride, numbers[0], keeps_end)
                    second.run(row)[0] = window_of(self.text(sample, 1), kept[1], self.stride, numbers[1], keeps_end)
                    (<int64_t*>samples.buffer.data)[row] = sample
                    row += 1
        return first, second, samples
