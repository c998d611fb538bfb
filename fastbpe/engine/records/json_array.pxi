# Turning a JSON array into JSONL, a chunk at a time, so that a huge array needs no more memory than one record.
#
# Only the commas between the array's items are found here. Each item is checked later, as a line of JSONL is.

cdef enum:
    # The faults of a JsonArrayScanner
    BREAK_IN_STRING = 1
    TEXT_OUTSIDE_ARRAY = 2


@cython.final
cdef class JsonArrayScanner:
    """Takes the chunks of one array in order. It is for one thread."""

    cdef size_t depth
    cdef bint in_string, is_escaped
    cdef int fault_kind
    cdef readonly bint is_closed  # the array's last bracket has been read

    @property
    def fault(self):
        """Why the scanner has stopped, or None."""
        if self.fault_kind == BREAK_IN_STRING:
            return "a string has no closing quote on its line"
        return "other text follows the array" if self.fault_kind == TEXT_OUTSIDE_ARRAY else None

    def lines(self, bytes chunk not None):
        """The chunk with a line feed after each item and nowhere else. It ends early at a fault."""
        cdef const uint8_t* data = chunk
        cdef size_t at, size = len(chunk), written = 0
        cdef Block result = new_block(size + 1)
        cdef uint8_t* out = result.buffer.data
        cdef int byte
        with nogil:
            for at in range(size):
                if self.fault_kind:
                    break
                byte = self.in_string_byte(data[at]) if self.in_string else self.outside_string_byte(data[at])
                out[written] = byte
                written += byte >= 0
        return (<char*>out)[:written]

    cdef inline int in_string_byte(self, uint8_t byte) noexcept nogil:
        """Here and below, the result is the byte to write, or -1 for none."""
        if byte == c"\n":
            self.fault_kind = BREAK_IN_STRING
            return -1
        if self.is_escaped:
            self.is_escaped = False
        elif byte == c"\\":
            self.is_escaped = True
        elif byte == c'"':
            self.in_string = False
        return byte

    cdef inline int outside_string_byte(self, uint8_t byte) noexcept nogil:
        if byte == c" " or byte == c"\t" or byte == c"\n" or byte == c"\r":
            return c" " if self.depth else -1
        if self.depth == 0:
            if self.is_closed or byte != c"[":
                self.fault_kind = TEXT_OUTSIDE_ARRAY
            else:
                self.depth = 1
            return -1
        if byte == c'"':
            self.in_string = True
        elif byte == c"[" or byte == c"{":
            self.depth += 1
        elif self.depth > 1:
            self.depth -= byte == c"]" or byte == c"}"
        elif byte == c",":
            return c"\n"
        elif byte == c"]":
            self.depth = 0
            self.is_closed = True
            return c"\n"
        return byte
