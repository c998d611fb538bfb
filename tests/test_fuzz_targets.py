"""The fuzz targets pass on their seeds, and on each input that once made them fail."""

import engine_targets
import file_targets
import pytest
import resources

MODULES = {name: module for module in (engine_targets, file_targets) for name in module.TARGETS}
FINDINGS = sorted((resources.ROOT / "fuzz" / "findings").glob("*/*"))


@pytest.mark.parametrize("name", MODULES)
def test_seeds(name):
    for seed in MODULES[name].seeds(name):
        MODULES[name].TARGETS[name](seed)


@pytest.mark.parametrize("path", FINDINGS, ids=lambda path: f"{path.parent.name}/{path.name}")
def test_findings(path):
    MODULES[path.parent.name].TARGETS[path.parent.name](path.read_bytes())
