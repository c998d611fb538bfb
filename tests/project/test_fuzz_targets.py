"""The fuzz targets pass on their seeds, and on each input that once made them fail."""

import io
import struct

import engine_targets
import file_targets
import pytest
import resources
import template_targets

from fastbpe import _core
from fastbpe._compile import table_cache

MODULES = {name: module for module in (engine_targets, file_targets, template_targets) for name in module.TARGETS}
FINDINGS = sorted((resources.ROOT / "fuzz" / "findings").glob("*/*"))


@pytest.mark.parametrize("name", MODULES)
def test_seeds(name):
    for seed in MODULES[name].seeds(name):
        MODULES[name].TARGETS[name](seed)


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_findings(path):
    MODULES[path.parent.name].TARGETS[path.parent.name](path.read_bytes())


def test_a_stored_priority_must_be_a_symbol():
    """The heap merge would take a stale entry for a live one, and then look up a symbol that is none."""
    data = file_targets._stored_tables(2)[0]
    digest = table_cache._for_this_build(file_targets._small_spec(2).model.tokens.digest)
    tied = struct.pack("<I", 2**21 | 256)

    def read(priority):
        changed = data.replace(tied * 2, tied + struct.pack("<I", priority), 1)
        assert changed != data
        return _core.read_vocabulary(io.BytesIO(struct.pack("<Q", _core.table_checksum(changed)) + changed[8:]), digest)

    assert read(257) is not None
    assert read(2**21 - 1) is None
