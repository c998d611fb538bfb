# A template's `loop` variable, for a loop over a list. jinja2's own class takes any iterable, and is slower.

LOOP_ATTRIBUTES = frozenset(
    ["index", "index0", "revindex", "revindex0", "first", "last", "length", "previtem", "nextitem"]
)


@cython.final
cdef class ListLoop:
    """It has only LOOP_ATTRIBUTES, so it is for a template that uses `loop` in no other way."""

    cdef list items
    cdef object undefined
    cdef readonly Py_ssize_t index0
    cdef readonly Py_ssize_t length

    def __cinit__(self, list items not None, undefined):
        self.items = items
        self.undefined = undefined
        self.index0 = -1
        self.length = len(items)

    def __iter__(self):
        return self

    def __next__(self):
        if self.index0 + 1 >= len(self.items):
            raise StopIteration
        self.index0 += 1
        return self.items[self.index0], self

    cdef neighbor(self, Py_ssize_t position, str name):
        if 0 <= position < len(self.items):
            return self.items[position]
        return self.undefined(f"there is no {name} item")

    @property
    def index(self):
        return self.index0 + 1

    @property
    def revindex(self):
        return self.length - self.index0

    @property
    def revindex0(self):
        return self.length - self.index0 - 1

    @property
    def first(self):
        return self.index0 == 0

    @property
    def last(self):
        return self.index0 + 1 == self.length

    @property
    def previtem(self):
        return self.neighbor(self.index0 - 1, "previous")

    @property
    def nextitem(self):
        return self.neighbor(self.index0 + 1, "next")
