# A template: the ids that go before and after each document, such as BOS and EOS.

cdef struct TemplateIds:
    const uint32_t* ids  # those before, then those after
    size_t before
    size_t after


cdef Block set_template(TemplateIds* target, template):
    """From a `_spec.Template`. The caller keeps the result alive while it uses `target`."""
    cdef Block ids = uint32_block([*template.before, *template.after])
    target[0] = TemplateIds(<uint32_t*>ids.buffer.data, len(template.before), len(template.after))
    return ids
