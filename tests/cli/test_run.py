"""`fastbpe run`."""

import json
import os
import signal
import subprocess
import sys
import venv

import pytest

RUN = [sys.executable, "-m", "fastbpe", "run"]
WHICH = "from tiktoken.core import Encoding; import tiktoken; print(tiktoken.__name__, Encoding.__module__)"
on_posix = pytest.mark.skipif(os.name != "posix", reason="Windows has neither exec nor these signals")


def run(*command, stdin="", **variables):
    options = {"input": stdin, "capture_output": True, "text": True, "timeout": 120}
    return subprocess.run([*RUN, *map(str, command)], env=os.environ | variables, **options)


def test_the_program_and_its_children_get_fastbpe():
    code = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {WHICH!r}]); {WHICH}"
    assert run(sys.executable, "-c", code).stdout == "fastbpe fastbpe.core\n" * 2
    assert run(*RUN, sys.executable, "-c", WHICH).stdout == "fastbpe fastbpe.core\n"
    assert "nothing to compare" in run(sys.executable, "-m", "fastbpe", "check", __file__).stderr


@pytest.mark.parametrize("lazily", [False, True])
def test_a_program_that_imports_by_hand(lazily):
    code = f"""if True:
        import importlib.util as util, sys
        spec = util.find_spec("tiktoken")
        if {lazily}:
            spec.loader = util.LazyLoader(spec.loader)
        module = util.module_from_spec(spec)
        if {lazily}:
            sys.modules["tiktoken"] = module
        spec.loader.exec_module(module)
        print(module.Encoding.__module__, __import__("tiktoken.load").load.__name__)
    """
    assert run(sys.executable, "-c", code).stdout.split() == ["fastbpe.core", "fastbpe.load"]


def test_arguments_input_and_status_pass_through():
    arguments = ["--help", "--", "", "a b", "$HOME;*", '"\\', "-e", "é中"]
    code = "import json, sys; print(json.dumps([sys.argv[1:], input()])); sys.exit(42)"
    for start in ([], ["--"]):
        done = run(*start, sys.executable, "-c", code, *arguments, stdin="line\n")
        assert (done.returncode, json.loads(done.stdout), done.stderr) == (42, [arguments, "line"], "")
    assert (missing := run("no such\x1bprogram")).returncode == 127 and "\x1b" not in missing.stderr
    assert run().returncode == 2 and "COMMAND" in run("--help").stdout


def test_nothing_else_changes(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('mine'); VALUE = 1")
    code = "import os, sys, sitecustomize as s; print(s.VALUE, sys.path, 'fastbpe' in sys.modules, sorted(os.environ))"
    variables = {"PYTHONPATH": str(tmp_path)}
    usual = subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables, text=True)
    assert run(sys.executable, "-c", code, **variables).stdout.endswith(usual) and usual.startswith("mine\n1 ")
    (tmp_path / "sitecustomize.py").write_text("import absent_module")
    assert run(sys.executable, "-c", "pass", **variables).stderr.count("absent_module") == 2  # ours, and the child


@on_posix
def test_a_python_without_fastbpe_keeps_its_tiktoken(tmp_path, monkeypatch):
    venv.create(tmp_path / "other", symlinks=True)
    (tmp_path / "tiktoken.py").write_text("print('its own')")
    monkeypatch.chdir(tmp_path)
    done = run(tmp_path / "other/bin/python", "-c", "import tiktoken")
    assert done.stdout == "its own\n"
    assert done.stderr.count("\n") == 1 and "other/bin/python' has no fastbpe" in done.stderr


@on_posix
def test_signals(tmp_path):
    with subprocess.Popen([*RUN, "sh", "-c", "echo $$; exec yes"], stdout=subprocess.PIPE) as process:
        assert int(process.stdout.readline()) == process.pid
        process.stdout.close()
    assert process.returncode == -signal.SIGPIPE
    assert run("sh", "-c", "kill -TERM $$").returncode == -signal.SIGTERM and run(tmp_path).returncode == 126
