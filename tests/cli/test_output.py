"""Output that fails is an error, and long calls leave room for other threads, signals and forks."""

import os
import resource
import shlex
import subprocess
import threading
import xml.etree.ElementTree

import numpy as np
import pytest
from random_folders import MODELS
from real_models import ours as real_model
from real_models import path_of
from support import COMMAND, ours, run_command, run_python

import fastbpe
from fastbpe import cli


def shell(line, **options):
    done = subprocess.run(f"{shlex.quote(str(COMMAND))} {line}", shell=True, capture_output=True, text=True, **options)
    assert "Traceback" not in done.stdout + done.stderr and done.stderr.count("\n") <= 1
    return done.returncode, done.stdout, done.stderr


@pytest.mark.parametrize("unbuffered", ["", "1"])
@pytest.mark.parametrize("command", ["decode", "encode", "--help"])
def test_output_that_hits_a_size_limit(command, unbuffered, tmp_path):
    ours("gpt2")  # its tables are then cached, and need not be written
    status, _, error = shell(
        f"{command} > out",
        input="31373 " * 5000,
        cwd=tmp_path,
        env=os.environ | {"PYTHONUNBUFFERED": unbuffered},
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100, 100)),
    )
    assert status == 1 and "too large" in error


def test_closed_streams():
    status, _, error = shell("encode Hi >&-")
    assert status == 1 and "Standard output is closed" in error
    assert shell("encode Hi 2>&-") == (0, "17250\n", "")
    assert shell("decode x 2>&-") == shell("decode x 2>/dev/full") == (1, "", "")


def test_a_thread_that_cannot_be_started(tmp_path, monkeypatch, capsys):
    (tmp_path / "a.txt").write_text("Hello")
    monkeypatch.setenv("OPENBLAS_NUM_THREADS", "1")
    before = threading.stack_size(1 << 50)
    try:
        assert cli.main(["tokenize", str(tmp_path / "a.txt"), "-o", str(tmp_path / "out")]) == 1
    finally:
        threading.stack_size(before)
    assert capsys.readouterr().err.startswith("fastbpe: Could not start a thread.")


@pytest.mark.parametrize("name", ["page.html", "saved.json"])
def test_writing_through_a_link_and_a_pipe(name, tmp_path):
    def write(path):
        if name == "page.html":
            run_command("show", "Hi", "--html", path)
        else:
            fastbpe.from_file(MODELS / "byte_level.json").save(path)

    write(tmp_path / name)
    link, pipe = tmp_path / f"link-{name}", tmp_path / f"pipe-{name}"
    link.symlink_to("target")
    write(link)
    assert link.is_symlink() and (tmp_path / "target").read_bytes() == (tmp_path / name).read_bytes()
    os.mkfifo(pipe)
    with open(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK), "rb") as reader:
        write(pipe)
        assert pipe.is_fifo() and reader.read() == (tmp_path / name).read_bytes()


def test_a_bad_argument_cannot_command_the_terminal():
    for arguments in (["encode", "a", "\x1b[2J"], ["count", "--s=\x1b[2J", "--\x1b[2J"]):
        error = run_command(*arguments, status=2)
        assert "\x1b" not in error and "\\x1b[2J" in error


def test_a_charts_labels_are_valid_xml(tmp_path):
    (tmp_path / "a\ufffe\uffff.txt").write_text("Hello")
    run_command("compare", ".", "--plot", "chart.svg", cwd=tmp_path)
    assert "a\\ufffe\\uffff.txt" in "".join(xml.etree.ElementTree.parse(tmp_path / "chart.svg").getroot().itertext())


def test_forking_while_a_wrapped_tokenizer_is_in_use():
    code = f"""
        import os, signal, threading
        import transformers
        from fastbpe.integrations.transformers import wrap

        tokenizer = wrap(transformers.PreTrainedTokenizerFast(tokenizer_file={str(MODELS / "byte_level.json")!r}))

        def use():
            while True:
                tokenizer("the text " * 2000).word_ids()

        threading.Thread(target=use, daemon=True).start()
        for _ in range(40):
            if not os.fork():
                signal.alarm(10)
                os._exit(tokenizer("the text").word_ids()[-1] != 1)
            assert os.wait()[1] == 0
        print("done", flush=True)
        os._exit(0)
        """
    assert run_python(code, "-W", "ignore") == "done"


def test_a_stopped_process_is_not_a_slow_pattern():
    code = r"""
        import os, signal, subprocess
        import fastbpe

        ranks = {bytes([byte]): byte for byte in range(256)}
        encoding = fastbpe.Encoding("x", pat_str=r"(x)\1|[a-z]+| ", mergeable_ranks=ranks, special_tokens={})

        def pause(*_):
            with subprocess.Popen(f"kill -STOP {os.getpid()}; sleep 1.2; kill -CONT {os.getpid()}", shell=True):
                pass

        signal.signal(signal.SIGALRM, pause)
        text = "ab " * 10_000_000
        signal.setitimer(signal.ITIMER_REAL, 0.02)
        print(encoding.count(text), signal.getitimer(signal.ITIMER_REAL)[0])
        """
    assert run_python(code) == "30000000 0.0"


@pytest.mark.parametrize("text", [r'"e\u0301" * 80_000_000', r'"a" + "\u0301\u0323" * 30_000_000'])
def test_ctrl_c_while_a_huge_text_is_normalized(text):
    """By CPU time, which a busy machine does not stretch."""
    code = f"""
        import signal, time
        import fastbpe

        encoding, text = fastbpe.from_file({str(path_of("qwen"))!r}), {text}
        signal.signal(signal.SIGPROF, signal.default_int_handler)
        for call in (encoding.count, encoding.encode_with_offsets):
            signal.setitimer(signal.ITIMER_PROF, 0.7)  # like `process_time`, it counts the time of page faults
            start = time.process_time()
            try:
                call(text)
            except KeyboardInterrupt:
                print(time.process_time() - start < 2.2)
        """
    assert run_python(code).split() == ["True", "True"]


def test_a_long_run_of_marks_is_put_in_order():
    import unicodedata

    text = "a" + "\u0301\u0323\u0316\u0307" * 300
    assert real_model("qwen").decode(real_model("qwen").encode(text)) == unicodedata.normalize("NFC", text)


@pytest.mark.parametrize("name", ["gpt2", "mistral_v1"])
@pytest.mark.parametrize("text", ["plain words ", "wörds 中文🦊 "])
def test_a_large_decode_gives_what_small_ones_give(name, text):
    encoding = real_model(name)
    ids = np.tile(encoding.encode(text), 800_000)
    assert encoding.decode(ids) == encoding.decode_bytes(ids).decode() and len(encoding.decode_bytes(ids)) > 8 << 20
    broken = np.append(ids, encoding.encode("🦊")[-1:])
    for errors in ("replace", "backslashreplace"):
        assert encoding.decode(broken, errors) == encoding.decode_bytes(broken).decode(errors=errors)
    with pytest.raises(UnicodeDecodeError, match=f"position {len(encoding.decode_bytes(ids))}"):
        encoding.decode(broken, "strict")


@pytest.mark.parametrize(
    ("method", "text"), [("decode", "words "), ("decode", "wörds 中 "), ("decode_bytes", "words ")]
)
def test_other_threads_run_during_a_large_decode(method, text):
    """The longest wait is measured in the decoding thread's CPU time, as a share of the whole call."""
    code = f"""
        import threading, time
        import fastbpe, numpy

        encoding = fastbpe.get_encoding("gpt2")
        ids = numpy.resize(encoding.encode({text!r}), 40_000_000)
        clock = time.pthread_getcpuclockid(threading.get_ident())
        shares = []
        for _ in range(3):
            turns, done = [time.clock_gettime(clock)], threading.Event()

            def take_turns():
                while not done.wait(0.001):
                    turns.append(time.clock_gettime(clock))

            threading.Thread(target=take_turns).start()
            result = encoding.{method}(ids)
            done.set()
            turns.append(time.clock_gettime(clock))
            shares.append(numpy.diff(turns).max() / (turns[-1] - turns[0]))
            del result
        print(min(shares))
        """
    assert float(run_python(code)) < 0.15
