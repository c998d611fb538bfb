import os
import shutil
import signal
import tempfile

import pytest
import resources
from hypothesis import HealthCheck, settings

from fastbpe import _core

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_configure(config):
    """Nothing reads the home folder or the machine's own caches."""
    scratch = tempfile.mkdtemp(prefix="fastbpe-tests-")
    config.add_cleanup(lambda: shutil.rmtree(scratch))
    for name in ("FASTBPE_DIR", "FASTBPE_KERNEL", "DATA_GYM_CACHE_DIR", "OMP_NUM_THREADS"):
        os.environ.pop(name, None)
    resources.use_offline_vocabularies()
    os.environ.update(XDG_CACHE_HOME=scratch, HF_HOME=str(resources.DATA / "huggingface"))
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", TOKENIZERS_PARALLELISM="false")
    # A shell's background job ignores Ctrl-C, and so would the children that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture(params=_core.KERNELS)
def kernel(request):
    return request.param


@pytest.fixture
def online(monkeypatch):
    monkeypatch.delenv("FASTBPE_OFFLINE")
