import gc
import importlib
import os
import secrets
import shutil
import signal
import tempfile
from pathlib import Path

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
    # The whole suite needs every vocabulary. A few files fetch only those that they use.
    is_whole = config.args_source != config.ArgsSource.ARGS
    resources.use_offline_vocabularies(lazily=not is_whole)
    os.environ.update(XDG_CACHE_HOME=scratch, HF_HOME=str(resources.DATA / "huggingface"))
    os.environ.update(HF_HUB_DISABLE_TELEMETRY="1", TOKENIZERS_PARALLELISM="false")
    # A shell's background job ignores Ctrl-C, and so would the children that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    """The references load millions of objects, which the garbage collector would otherwise visit again and again."""
    gc.freeze()
    gc.set_threshold(50_000, 20, 20)


@pytest.fixture(params=_core.KERNELS)
def kernel(request):
    return request.param


@pytest.fixture
def here(tmp_path, monkeypatch):
    """Makes an empty folder the current one."""
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def short_inputs_too(monkeypatch):
    """A wrapped tokenizer usually leaves the shortest inputs to the original."""
    monkeypatch.setattr("fastbpe.integrations.transformers.SHORT_TEXT", 0)
    monkeypatch.setattr("fastbpe.integrations.transformers.FEW_IDS", 0)


@pytest.fixture
def online(monkeypatch):
    monkeypatch.delenv("FASTBPE_OFFLINE")


@pytest.fixture(scope="session")
def s3_port(tmp_path_factory):
    use_minio = os.environ.get("FASTBPE_TEST_STORE") == "minio"
    with store_servers().minio(tmp_path_factory.mktemp("minio")) if use_minio else store_servers().moto() as port:
        yield port


@pytest.fixture
def bucket(s3_port, monkeypatch):
    """With dummy keys, so that no client looks for others."""
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setattr("fastbpe._documents.stores.base.PAUSES", [0.01] * 6)
    with store_servers().Bucket(s3_port) as made:
        for name, value in made.variables.items():
            monkeypatch.setenv(name, value)
        yield made


@pytest.fixture
def private_ray(monkeypatch, here):
    with tempfile.TemporaryDirectory(dir="/tmp") as home:  # short, since it holds sockets
        # Without this file Ray asks the clouds' metadata servers where it is, even with usage reporting off.
        Path(home, "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        Path(home, ".ray").mkdir(0o700)
        Path(home, ".ray", "auth_token").touch(0o600)
        Path(home, ".ray", "auth_token").write_text(secrets.token_hex(32))  # or Ray makes one, and says so
        monkeypatch.delenv("RAY_ADDRESS", raising=False)
        for name, value in {
            "HOME": home,
            "RAY_TMPDIR": home,
            "RAY_USAGE_STATS_ENABLED": "0",
            "RAY_DATA_USAGE_DISABLED": "1",
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",  # loopback only, on any system
        }.items():
            monkeypatch.setenv(name, value)
        yield


def store_servers():
    return importlib.import_module("store_servers")  # boto3 is slow to import, and most tests do not need it
