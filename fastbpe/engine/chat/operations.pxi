# The commonest operations of a compiled chat template. Each has a shortcut for exact built-in types, with the result
# that jinja2's sandbox would give. Everything else goes to the methods of the subclass in `rendering/run.py`.

cdef frozenset DICT_ATTRIBUTES = frozenset(dir(dict))
cdef frozenset LOOP_ATTRIBUTES = frozenset(
    ["index", "index0", "revindex", "revindex0", "first", "last", "length", "previtem", "nextitem"]
)


cdef inline bint is_small(value) except -1:
    return type(value) is int and -(1 << 30) < value < 1 << 30


cdef class Operations(Meter):
    cdef public object undefined  # jinja2's class for missing values
    cdef public object loop_class
    cdef public dict other_owners  # by `id`, the owners of the dicts that count as messages though they have no role

    def builder(self):
        return TextBuilder.__new__(TextBuilder, self)

    def text(self, value):
        """Returns the text that `{{ value }}` writes."""
        return value if is_text(value) else self.convert(value)

    def part(self, text, Py_ssize_t start, Py_ssize_t end):
        """Returns `text[start:end]`. Neither bound may be negative."""
        if not isinstance(text, str) or start < 0 or end < 0:
            raise TypeError("Expected a str and two positions in it.")
        cdef TextBuilder builder = TextBuilder.__new__(TextBuilder, self)
        builder.add_part(text, start, min(end, PyUnicode_GET_LENGTH(text)))
        return builder.finish()

    def tag(self, text):
        cdef TextBuilder builder = TextBuilder.__new__(TextBuilder, self)
        builder.tags = True
        builder.append(text)
        return builder.finish()

    def concatenate(self, *values):
        """`a ~ b`"""
        cdef TextBuilder builder = TextBuilder.__new__(TextBuilder, self)
        for value in values:
            builder.append(value if is_text(value) else self.convert(value))
        return builder.finish()

    def add(self, first, *others):
        """`a + b + c`"""
        cdef bint only_texts = is_text(first)
        for other in others:
            only_texts &= is_text(other)
        cdef TextBuilder builder
        if only_texts:
            builder = TextBuilder.__new__(TextBuilder, self)
            builder.append(first)
            for other in others:
                builder.append(other)
            return builder.finish()
        for other in others:
            first = first + other if is_small(first) and is_small(other) else self.calculate("+", first, other)
        return first

    def subtract(self, left, right):
        return left - right if is_small(left) and is_small(right) else self.calculate("-", left, right)

    cdef inline missing(self, value, name):
        self.charge(60)
        return self.undefined(None, value, name)

    def attribute(self, value, str name):
        """`value.name`"""
        if type(value) is dict and name not in DICT_ATTRIBUTES:
            return (<dict>value)[name] if name in <dict>value else self.missing(value, name)
        if type(value) is Namespace and name in (<Namespace>value).values:
            return (<Namespace>value).values[name]
        if type(value) is self.loop_class and name in LOOP_ATTRIBUTES:
            self.charge(15)
            return getattr(value, name)
        return self.look_up_attribute(value, name)

    def item(self, value, key):
        """`value[key]`"""
        if type(value) is dict and is_text(key) and PyUnicode_GET_LENGTH(key) < 256:
            if key in <dict>value:
                return (<dict>value)[key]
            if key not in DICT_ATTRIBUTES:
                return self.missing(value, key)
        elif type(value) is list and type(key) is int and -len(<list>value) <= key < len(<list>value):
            return (<list>value)[key + len(<list>value) if key < 0 else key]
        return self.look_up_item(value, self.compared(key))

    def strip(self, text, str method, characters):
        """`text.strip(characters)`, and likewise `lstrip` and `rstrip`."""
        cdef Py_ssize_t length = len(text), start = 0, end = length
        self.charge(length // COMPARED_PER_STEP * (1 + (0 if characters is None else len(characters) // 4)))
        if method != "rstrip":
            start = length - len(str.lstrip(text, characters))
        if method != "lstrip":
            end = len(str.rstrip(text, characters))
        return text if end - start == length else self.part(text, start, end)

    def trim(self, value):
        return self.strip(value, "strip", None) if is_text(value) else self.apply_filter("trim", value)

    def call_method(self, value, str name, *arguments):
        """`value.name(a, b)`"""
        cdef Py_ssize_t count = len(arguments)
        if type(value) is dict:
            if name == "get" and 1 <= count <= 2:
                return (<dict>value).get(self.compared(arguments[0]), arguments[1] if count == 2 else None)
            if name == "items" and not count:
                self.charge(50)
                return value.items()
        elif is_text(value) and (not count or (count == 1 and is_text(arguments[0]))):
            if name in ("strip", "lstrip", "rstrip"):
                return self.strip(value, name, arguments[0] if count else None)
            if count and name in ("startswith", "endswith"):
                return getattr(value, name)(self.compared(arguments[0]))
        return self.call(self.attribute(value, name), *arguments)

    def claim(self, value):
        """If the value is a message, it owns what is written from now on. Returns the value."""
        self.take_owner(value)
        return value

    cdef inline int take_owner(self, value) except -1:
        cdef int32_t owner = NO_OWNER
        if type(value) is not dict:
            return 0
        if self.other_owners:
            owner = self.other_owners.get(id(value), NO_OWNER)
        if owner == NO_OWNER and "role" in <dict>value:
            owner = self.measured((<dict>value)["role"]).owner
            if owner == NO_OWNER:  # the template has built a message from the parts of another
                owner = self.measured(value).owner
        if owner != NO_OWNER:
            self.owner = owner
        return 0

    def start_round(self, uint32_t steps, int32_t outer_owner, item):
        self.charge(steps)
        self.owner = outer_owner
        self.take_owner(item)
