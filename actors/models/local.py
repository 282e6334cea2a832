"""A GGUF model in this process, through llama-cpp-python."""

import atexit
import importlib
import importlib.util
import os
import threading
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from ...storage.errors import explain
from ..kernel.effects import Job
from ..settings import extras
from . import chat
from .base import ModelError, Overflow, Reply, Request, Usage

DEFAULT = "ggml-org/SmolLM3-3B-GGUF/SmolLM3-Q4_K_M.gguf"
CONTEXT = 16_384
# Agents take turns on one model. Keeping their states saves reading each prompt again.
STATE_CACHE_BYTES = 3 << 30


def installed() -> bool:
    return importlib.util.find_spec("llama_cpp") is not None


def _state_cache(llama_cpp: Any) -> Any:
    """Return a cache that counts each state's scores too, which the library's own leaves out."""

    class StateCache(llama_cpp.LlamaRAMCache):
        @property
        def cache_size(self) -> int:
            states: list[Any] = list(self.cache_state.values())
            return sum(state.llama_state_size + state.scores.nbytes for state in states)

    return StateCache(STATE_CACHE_BYTES)


class Local:
    def __init__(self, name: str, context: int) -> None:
        extras.require("local")
        self._name = name or DEFAULT
        self._context = context
        self._llama: Any = None
        self._lock = threading.Lock()

    def complete(self, request: Request, job: Job) -> Reply:
        job.progress = "waiting for the model"
        with self._lock:
            job.check()
            job.progress = "loading the model"
            self._llama = self._llama or self._load()
            llama = self._llama
            job.progress = "reading"
            llama_cpp: Any = importlib.import_module("llama_cpp")
            llama_cpp.llama_perf_context_reset(llama.ctx)
            if "enable_thinking" in llama.metadata.get("tokenizer.chat_template", ""):
                request = replace(request, system=request.system + "\n/no_think")
            shape = request.schema and {"type": "json_object", "schema": request.schema}
            try:
                stream: Iterator[chat.Json] = llama.create_chat_completion(
                    chat.messages(request),
                    response_format=shape,
                    max_tokens=request.max_output,
                    temperature=0.4,
                    seed=int.from_bytes(os.urandom(3)),
                    stream=True,
                )
                reply = chat.read(stream, job)
            except ValueError as error:
                if "exceed context window" in str(error):
                    raise Overflow from error
                raise ModelError(f"local:{self._name} failed: {explain(error)}") from error
            output = len(llama.tokenize(reply.text.encode(errors="replace"), add_bos=False))
            prompt = max(llama.n_tokens - output, 0)
            read = min(llama_cpp.llama_perf_context(llama.ctx).n_p_eval, prompt)
            return replace(reply, usage=Usage(input=read, cached=prompt - read, output=output))

    def _load(self) -> Any:
        llama_cpp: Any = importlib.import_module("llama_cpp")
        try:
            path = self._name
            if not Path(path).is_absolute():
                owner, repo, file = path.split("/", 2)
                hub: Any = importlib.import_module("huggingface_hub")
                path = hub.hf_hub_download(f"{owner}/{repo}", file)
            cores = os.cpu_count() or 1
            threads = cores if cores <= 4 else cores // 2
            llama = llama_cpp.Llama(
                path, n_ctx=self._context, n_threads=threads, n_gpu_layers=-1, verbose=False
            )
        except Exception as error:
            raise ModelError(
                f"local:{self._name} could not be loaded: {explain(error)[:300]}",
                "Name a GGUF file as local:PATH or local:OWNER/REPO/FILE.",
            ) from error
        llama.set_cache(_state_cache(llama_cpp))
        atexit.register(self._close)
        return llama

    def _close(self) -> None:
        """Left to the collector, it is freed after its library is, and prints a traceback."""
        if self._lock.acquire(timeout=1):
            self._llama.close()
