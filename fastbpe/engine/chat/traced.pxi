# The values that a chat template works with: text that knows where each character came from, and namespaces.

cdef enum:
    # The source of a character. From 0 up, it is the number of a text in the conversation.
    FROM_TEMPLATE = -1
    FROM_CALLER = -2  # anything else that the caller passed
    FROM_EITHER = -3  # an operation mixed the template's text with other text, and could not be followed
    NO_OWNER = -1
    FEW_STRETCHES = 3

TEMPLATE_SOURCE = FROM_TEMPLATE
CALLER_SOURCE = FROM_CALLER
UNKNOWN_SOURCE = FROM_EITHER


cdef struct Origin:
    int32_t source
    int32_t owner  # the message in whose turn it was written, or NO_OWNER
    bint tagged  # it was written inside a `generation` tag


cdef struct Stretch:
    # Neighbouring characters with the same origin.
    uint32_t end
    Origin origin


@cython.final
cdef class TracedStr(str):
    """A str with the origins of its characters. It has no attribute of its own that a template could reach."""

    cdef Stretch* stretches
    cdef size_t count
    cdef Stretch few[FEW_STRETCHES]  # spares most texts an allocation

    def __dealloc__(self):
        if self.stretches != self.few:
            free(self.stretches)


cdef inline bint is_text(value) noexcept:
    """Markup is not included, because its operations escape their arguments."""
    return type(value) is TracedStr or type(value) is str


cdef inline const Stretch* stretches_of(text, Stretch* only, size_t* count) noexcept:
    """An ordinary str comes from the caller. `only` is the room for its one stretch."""
    if type(text) is TracedStr and (<TracedStr>text).count:
        count[0] = (<TracedStr>text).count
        return (<TracedStr>text).stretches
    only[0] = Stretch(PyUnicode_GET_LENGTH(text), Origin(FROM_CALLER, NO_OWNER, False))
    count[0] = only.end != 0
    return only


cdef TracedStr new_traced(text, const Stretch* stretches, size_t count):
    cdef TracedStr copy = TracedStr.__new__(TracedStr, text)
    copy.stretches = &copy.few[0] if count <= FEW_STRETCHES else <Stretch*>realloc(NULL, count * sizeof(Stretch))
    if copy.stretches == NULL:
        raise MemoryError("Could not allocate memory to render the conversation.")
    if count:
        memcpy(copy.stretches, stretches, count * sizeof(Stretch))
    copy.count = count
    return copy


cpdef traced(text, int32_t source, int32_t owner=NO_OWNER):
    """Returns a copy of a text in which every character has this origin."""
    cdef Stretch only
    if not is_text(text):
        raise TypeError(f"Expected str, not {type(text).__name__}.")
    check_length(PyUnicode_GET_LENGTH(text))
    only = Stretch(PyUnicode_GET_LENGTH(text), Origin(source, owner, False))
    return new_traced(text, &only, only.end != 0)


def stretches(text):
    """Returns (start, end, source, owner, tagged) for each stretch of characters with the same origin."""
    cdef Stretch only
    cdef size_t i, count, start = 0
    cdef list found = []
    if not is_text(text):
        raise TypeError(f"Expected str, not {type(text).__name__}.")
    cdef const Stretch* parts = stretches_of(text, &only, &count)
    for i in range(count):
        found.append((start, parts[i].end, parts[i].origin.source, parts[i].origin.owner, parts[i].origin.tagged))
        start = parts[i].end
    return found


def groups(TracedStr text not None):
    """Returns (owner, start, end, text_start, text_end) for each run of characters with the same owner.

    The last two are the bounds of the conversation's text within it. Both are `end` if it has none.
    """
    cdef Stretch only
    cdef size_t i, count, start = 0, at = 0, text_start = 0, text_end = 0
    cdef const Stretch* parts = stretches_of(text, &only, &count)
    cdef list found = []
    for i in range(count):
        if parts[i].origin.source >= 0:
            text_start = at if text_end <= start else text_start
            text_end = parts[i].end
        at = parts[i].end
        if i + 1 == count or parts[i + 1].origin.owner != parts[i].origin.owner:
            if text_end <= start:
                text_start = text_end = at
            found.append((parts[i].origin.owner, start, at, text_start, text_end))
            start = at
    return found


cdef int check_namespace_name(name) except -1:
    if isinstance(name, str) and name.startswith("_"):
        raise ValueError(f"A name in a namespace may not start with an underscore, as {name!r:.60} does.")
    return 0


@cython.final
cdef class Namespace:
    """The result of `namespace()` in a template. It behaves as jinja2's class does under transformers."""

    cdef dict values

    def __cinit__(self, /, *arguments, **values):
        self.values = dict(*arguments, **values)
        for name in self.values:
            check_namespace_name(name)

    def __getattr__(self, name):
        if name not in self.values:
            raise AttributeError(name)
        return self.values[name]

    def __setitem__(self, name, value):
        check_namespace_name(name)
        self.values[name] = value

    def __repr__(self):
        return f"<Namespace {self.values!r}>"


@cython.final
cdef class Replay:
    """Stands for a generator that has already been run, so that its items can be measured before they are used."""

    cdef list items
    cdef Py_ssize_t position
    cdef object error

    def __cinit__(self, list items not None, error):
        self.items = items
        self.error = error

    def __iter__(self):
        return self

    def __next__(self):
        if self.position >= len(self.items):
            raise self.error or StopIteration
        self.position += 1
        return self.items[self.position - 1]
