# The commonest operations of a compiled chat template. Each has a shortcut for exact built-in types, with the result
# that jinja2's sandbox would give. Everything else goes to the methods of the subclass in `rendering/run.py`.

cdef enum:
    KEPT_UNDEFINED = 1024

cdef frozenset dict_attributes = frozenset(dir(dict))
cdef frozenset loop_attributes = LOOP_ATTRIBUTES
cdef dict undefined_by_key = {}  # what a dict gives for a key that it lacks; making one takes a microsecond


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

    @cython.final
    cdef joined(self, tuple values):
        cdef TextBuilder builder = TextBuilder.__new__(TextBuilder, self)
        for value in values:
            builder.append(value if is_text(value) else self.convert(value))
        return builder.finish()

    def concatenate(self, *values):
        """`a ~ b`"""
        return self.joined(values)

    def add(self, *operands):
        """`a + b + c`"""
        cdef bint only_texts = True
        for operand in operands:
            only_texts &= is_text(operand)
        if only_texts:
            return self.joined(operands)
        total = operands[0]
        for operand in operands[1:]:
            total = total + operand if is_small(total) and is_small(operand) else self.calculate("+", total, operand)
        return total

    def subtract(self, left, right):
        return left - right if is_small(left) and is_small(right) else self.calculate("-", left, right)

    cdef inline entry(self, dict mapping, key):
        """The key must not be the name of an attribute of dict, which the sandbox would consider too."""
        value = mapping.get(key, undefined_by_key)
        if value is not undefined_by_key:
            return value
        value = undefined_by_key.get(key)
        if value is None:
            value = self.undefined(None, {}, key)
            if len(undefined_by_key) < KEPT_UNDEFINED:
                undefined_by_key[key] = value
        self.charge(20)
        return value

    def attribute(self, value, str name):
        """`value.name`"""
        if type(value) is dict and name not in dict_attributes:
            return self.entry(value, name)
        if type(value) is Namespace and name in (<Namespace>value).values:
            return (<Namespace>value).values[name]
        if (type(value) is ListLoop or type(value) is self.loop_class) and name in loop_attributes:
            self.charge(15)
            return getattr(value, name)
        return self.look_up_attribute(value, name)

    def item(self, value, key):
        """`value[key]`"""
        if type(value) is dict and is_text(key) and PyUnicode_GET_LENGTH(key) < 256 and key not in dict_attributes:
            return self.entry(value, key)
        if type(value) is list and type(key) is int and -len(<list>value) <= key < len(<list>value):
            return (<list>value)[key + len(<list>value) if key < 0 else key]
        return self.look_up_item(value, self.compared(key))

    def slice(self, value, start, stop, step):
        """`value[start:stop:step]`"""
        if type(value) is list:
            return self.kept(value[start:stop:step])
        return self.slice_other(value, start, stop, step)

    def strip(self, text, str method, characters):
        """`text.strip(characters)`, and likewise `lstrip` and `rstrip`."""
        return self.stripped(text, method, characters)

    @cython.final
    cdef stripped(self, text, str method, characters):
        cdef Py_ssize_t length = len(text), start = 0, end = length
        if characters is None and length and not (text[0].isspace() or text[length - 1].isspace()):
            return text
        self.charge(length // COMPARED_PER_STEP * (1 + (0 if characters is None else len(characters) // 4)))
        if method != "rstrip":
            start = length - len(str.lstrip(text, characters))
        if method != "lstrip":
            end = len(str.rstrip(text, characters))
        return text if end - start == length else self.part(text, start, end)

    def trim(self, value):
        return self.stripped(value, "strip", None) if is_text(value) else self.apply_filter("trim", value)

    def call_method(self, value, str name, *arguments):
        """`value.name(a, b)`"""
        cdef Py_ssize_t count = len(arguments)
        if type(value) is dict:
            if name == "get" and 1 <= count <= 2:
                self.charge_comparison(arguments[0])
                return (<dict>value).get(arguments[0], arguments[1] if count == 2 else None)
            if name == "items" and not count:
                self.charge(50)
                return value.items()
        elif is_text(value) and (not count or (count == 1 and is_text(arguments[0]))):
            if name in ("strip", "lstrip", "rstrip"):
                return self.stripped(value, name, arguments[0] if count else None)
            if count and name in ("startswith", "endswith"):
                self.charge_comparison(arguments[0])
                return getattr(value, name)(arguments[0])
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
