"""The local model's process. Reads its key on stdin, prints `ready` or why not, and ends when stdin closes."""

import logging
import os
import shutil
import sys
import threading
from pathlib import Path

import xllamacpp  # type: ignore[import-untyped]
from filelock import FileLock

from chinwag.llm.local import CONTEXT_WINDOW


def prepare(file: Path) -> None:
    """Download the publisher's weights and keep only their GGUF form."""
    with FileLock(file.with_suffix(".lock")):
        if file.exists():
            return
        from huggingface_hub import hf_hub_download

        from chinwag.llm.local.convert import convert

        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
        weights = file.with_suffix(".download")
        for name in ("config.json", "tokenizer.json", "model.safetensors"):
            hf_hub_download(f"HuggingFaceTB/{file.stem}", name, local_dir=weights)
        print("Converting it for this machine.", file=sys.stderr)
        convert(weights, weights / file.name)
        (weights / file.name).rename(file)
        shutil.rmtree(weights)


def serve(file: Path, port: int, key: str) -> xllamacpp.Server:
    params = xllamacpp.CommonParams()
    params.model.path, params.hostnames, params.port, params.api_keys = str(file), ["127.0.0.1"], port, [key]
    params.n_ctx, params.n_parallel, params.chat_template, params.verbosity = CONTEXT_WINDOW, 1, "chatml", 0
    params.sampling.penalty_repeat = 1.1  # or it loops until its output limit
    # Its threads wait for each other, so one that shares a core slows them all.
    params.cpuparams.n_threads = params.cpuparams_batch.n_threads = min(4, max(1, (os.cpu_count() or 1) // 2))
    return xllamacpp.Server(params)


def _exit_with_parent() -> None:
    sys.stdin.read()
    os._exit(0)


if __name__ == "__main__":
    file, port, key = Path(sys.argv[1]), int(sys.argv[2]), input()
    threading.Thread(target=_exit_with_parent).start()
    try:
        prepare(file)
        server = serve(file, port, key)
    except Exception as error:  # the parent words it for the user
        print(" ".join(f"{type(error).__name__}: {error}".split())[:300], flush=True)
    else:
        print("ready", flush=True)
