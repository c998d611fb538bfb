"""vLLM's HTTP server on loopback, for the tests and the benchmark."""

import contextlib
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

import requests


@contextlib.contextmanager
def serving(folder, log, plugin, *flags):
    """Yields the server's URL and its process. The model's folder needs no weights."""
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
    variables = os.environ | {
        "FASTBPE_VLLM": str(int(plugin)), "VLLM_NO_USAGE_STATS": "1", "DO_NOT_TRACK": "1", "HF_HUB_OFFLINE": "1",
        "VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": "", "VLLM_HOST_IP": "127.0.0.1",
        "PYTHONPATH": str(Path(__file__).parent),
        "VLLM_LOGGING_LEVEL": "INFO",  # importing TRL raises it, and the tests read the log
    }  # fmt: skip
    command = [
        sys.executable, "-m", "vllm.entrypoints.cli.main", "serve", folder, "--host", "127.0.0.1", "--port", str(port),
        "--served-model-name", "model", "--distributed-executor-backend", "echo_executor.EchoExecutor",
        "--enforce-eager", "--no-enable-prefix-caching", "--no-enable-chunked-prefill", "--no-async-scheduling",
        "--disable-uvicorn-access-log", *flags,
    ]  # fmt: skip
    url = f"http://127.0.0.1:{port}"
    with open(log, "wb") as file, subprocess.Popen(command, env=variables, stdout=file, stderr=file) as process:
        try:
            while True:
                assert process.poll() is None, Path(log).read_text()[-5000:]
                with contextlib.suppress(requests.ConnectionError):
                    if requests.get(f"{url}/health", timeout=60).ok:
                        break
                time.sleep(0.2)
            yield url, process
        finally:
            process.terminate()


def model_folder(folder, tokenizer=None):
    """A tiny Llama's settings, with a tokenizer of transformers."""
    import transformers

    sizes = {"hidden_size": 64, "intermediate_size": 64, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = transformers.LlamaConfig(vocab_size=160_000, max_position_embeddings=131_072, **sizes)
    config.architectures = ["LlamaForCausalLM"]
    config.save_pretrained(folder)
    if tokenizer:
        tokenizer.save_pretrained(folder)
    return folder
