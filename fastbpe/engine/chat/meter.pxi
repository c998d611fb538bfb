# The limits on one rendering of a chat template, which is a stranger's code.
#
# Work is counted in steps of about 15 ns, so the same input always passes or fails. A small allocation costs a step for
# each byte. A large one is counted for as long as the template can still reach it.

cdef enum:
    MAX_RENDER_STEPS = 200_000_000
    MAX_RENDER_LENGTH = 1 << 25  # in characters, of any one text
    MAX_RENDER_BYTES = 1 << 28
    MAX_RENDER_DEPTH = 128  # of lists and dicts
    MAX_NUMBER_BITS = 4096
    SMALL_BYTES = 320
    SWEEP_BYTES = 1 << 22
    COPIED_PER_STEP = 64  # bytes
    COMPARED_PER_STEP = 16  # characters
    # What a measured value holds
    HOLDS_TEMPLATE_TEXT = 1
    HOLDS_MESSAGE_TEXT = 2
    HOLDS_CALLER_TEXT = 4
    HOLDS_OBJECT = 8  # anything but JSON's own types and tuples

TEMPLATE_TEXT = HOLDS_TEMPLATE_TEXT
MESSAGE_TEXT = HOLDS_MESSAGE_TEXT
CALLER_TEXT = HOLDS_CALLER_TEXT
OTHER_OBJECT = HOLDS_OBJECT
RENDER_DEPTH_LIMIT = MAX_RENDER_DEPTH
NUMBER_BITS_LIMIT = MAX_NUMBER_BITS

cdef tuple DICT_VIEWS = (type({}.keys()), type({}.values()), type({}.items()))


class RenderLimitError(ValueError):
    pass


cdef int check_length(double length) except -1:
    if length > MAX_RENDER_LENGTH:
        raise RenderLimitError(f"a text would have over {MAX_RENDER_LENGTH:,} characters")
    return 0


cdef inline size_t text_bytes(text) noexcept:
    cdef size_t count = (<TracedStr>text).count if type(text) is TracedStr else 0
    return 144 + PyUnicode_GET_LENGTH(text) * PyUnicode_KIND(text) + count * sizeof(Stretch)


cdef size_t own_bytes(value) except? 0:
    """Returns the size of an object, without the objects that it refers to."""
    if isinstance(value, str):
        return text_bytes(value)
    if isinstance(value, (list, tuple)):
        return 64 + 8 * len(value)
    if isinstance(value, (dict, set)):
        return 192 + 48 * len(value)
    if type(value) is Namespace:
        return own_bytes((<Namespace>value).values)
    if type(value) is Replay:
        return own_bytes((<Replay>value).items)
    return 64 + len(value) if isinstance(value, bytes) else 0


cdef struct Measure:
    uint64_t length  # about that of the value's text
    int holds
    int32_t owner  # that of the first text that has one


cdef class Meter:
    cdef int64_t steps
    cdef list large  # the large values that were made, and may still be in use
    cdef size_t large_bytes
    cdef size_t building_bytes  # of the texts that are not finished yet
    cdef size_t next_sweep
    cdef public tuple holder_classes  # jinja2's classes whose attributes can hold a template's values
    cdef public int32_t owner  # the message whose turn is being written, or NO_OWNER

    def __cinit__(self):
        self.large = []
        self.holder_classes = ()
        self.next_sweep = SWEEP_BYTES
        self.owner = NO_OWNER

    cdef inline int charge(self, uint64_t steps) except -1:
        self.steps += steps
        if unlikely(self.steps > MAX_RENDER_STEPS):
            raise RenderLimitError(f"it takes over {MAX_RENDER_STEPS:,} steps")
        return 0

    def spend(self, steps, length=0):
        """Refuses an operation before it runs, if it would take too many steps or make too long a text."""
        check_length(min(length, MAX_RENDER_LENGTH + 1))
        self.charge(min(int(steps), MAX_RENDER_STEPS + 1))

    def after_steps(self, uint32_t steps, value=None):
        self.charge(steps)
        return value

    cdef int sweep(self) except -1:
        """Frees the large values that only this list still refers to."""
        cdef list in_use = []
        cdef Py_ssize_t i
        self.large_bytes = 0
        for i in range(len(self.large)):
            if Py_REFCNT(PySequence_Fast_ITEMS(self.large)[i]) > 1:
                in_use.append(self.large[i])
                self.large_bytes += own_bytes(self.large[i])
        self.charge(len(self.large))
        self.large = in_use
        self.next_sweep = self.large_bytes + self.building_bytes + max(self.large_bytes // 8, <size_t>SWEEP_BYTES)
        if self.large_bytes + self.building_bytes > MAX_RENDER_BYTES:
            raise RenderLimitError(f"its values take over {MAX_RENDER_BYTES >> 20} MiB")
        return 0

    cdef inline int check_memory(self) except -1:
        return self.sweep() if self.large_bytes + self.building_bytes > self.next_sweep else 0

    def keep(self, value):
        """Accounts for a value that was just made, and returns it."""
        return self.kept(value)

    @cython.final
    cdef kept(self, value):
        cdef size_t size = own_bytes(value)
        if type(value) is int:
            size = value.bit_length() // 8
            if size > MAX_NUMBER_BITS // 8:
                raise RenderLimitError(f"a number has over {MAX_NUMBER_BITS:,} bits")
            self.charge(size)
        elif size < SMALL_BYTES:
            self.charge(size)
        elif not self.large or self.large[len(self.large) - 1] is not value:
            if isinstance(value, str):
                check_length(PyUnicode_GET_LENGTH(value))
            # Copying a list touches each of its items.
            self.charge(32 + (size // COPIED_PER_STEP if isinstance(value, str) else size // 16))
            self.large.append(value)
            self.large_bytes += size
            self.check_memory()
        return value

    cdef int measure_text(self, text, Measure* found) except -1:
        cdef Stretch only
        cdef size_t i, count
        cdef const Stretch* parts = stretches_of(text, &only, &count)
        found.length += PyUnicode_GET_LENGTH(text)
        for i in range(count):
            if parts[i].origin.source == FROM_TEMPLATE:
                found.holds |= HOLDS_TEMPLATE_TEXT
            else:
                found.holds |= HOLDS_CALLER_TEXT if parts[i].origin.source == FROM_CALLER else HOLDS_MESSAGE_TEXT
            if found.owner == NO_OWNER:
                found.owner = parts[i].origin.owner
        return self.charge(count)

    cdef int measure_object(self, value, size_t depth, Measure* found) except -1:
        found.holds |= HOLDS_OBJECT
        found.length += 64
        self.charge(20)
        if isinstance(value, (str, bytes, range)):
            found.length += len(value)
        elif type(value) is Namespace:
            self.add_to_measure((<Namespace>value).values, depth + 1, found)
        elif type(value) is Replay:
            self.add_to_measure((<Replay>value).items, depth + 1, found)
        elif type(value) in DICT_VIEWS or type(value) is set:
            self.add_to_measure(list(value), depth + 1, found)
        elif type(value) is MappingProxyType:
            self.add_to_measure(dict(value), depth + 1, found)
        elif isinstance(value, (list, tuple)):
            self.add_to_measure(list(value), depth + 1, found)
        elif type(value) is MethodType:  # its text includes that of its object
            self.add_to_measure(value.__self__, depth + 1, found)
        elif type(value) in self.holder_classes:
            self.add_to_measure(vars(value), depth + 1, found)
        return 0

    cdef int add_to_measure(self, value, size_t depth, Measure* found) except -1:
        """A list can hold the same list many times over, so each visit costs steps."""
        self.charge(3)
        found.length += 4 + depth
        if is_text(value):
            return self.measure_text(value, found)
        if depth > MAX_RENDER_DEPTH:
            raise RenderLimitError(f"a value is nested over {MAX_RENDER_DEPTH} levels deep")
        if type(value) is dict:
            for key, item in (<dict>value).items():
                self.add_to_measure(key, depth + 1, found)
                self.add_to_measure(item, depth + 1, found)
        elif type(value) is list or type(value) is tuple:
            for item in value:
                self.add_to_measure(item, depth + 1, found)
        elif type(value) is int:
            found.length += 4 if fb_small_int(<PyObject*>value) >= 0 else value.bit_length() // 3
        elif not (value is None or type(value) is bool or type(value) is float):
            self.measure_object(value, depth, found)
        return 0

    cdef inline Measure measured(self, value) except *:
        cdef Measure found = Measure(0, 0, NO_OWNER)
        self.add_to_measure(value, 0, &found)
        return found

    def measure(self, value):
        """Returns about the length of a value's text, and flags such as TEMPLATE_TEXT for what it holds."""
        cdef Measure found = self.measured(value)
        return found.length, found.holds

    cdef inline int charge_comparison(self, value) except -1:
        return 0 if type(value) is int else self.charge(self.measured(value).length // COMPARED_PER_STEP)

    def compared(self, value):
        """Accounts for comparing, searching or hashing a value, and returns it."""
        self.charge_comparison(value)
        return value

    def searched(self, container):
        if type(container) is not dict:
            self.charge_comparison(container)
        return container
