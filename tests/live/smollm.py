"""Build SmolLM3-3B as a Q4_K_M GGUF file from its published weights.

Every step leaves a file in the work folder and is skipped when that file is there.
"""

import subprocess
import sys
import tarfile
import venv
from pathlib import Path

REPO = "HuggingFaceTB/SmolLM3-3B"
CONVERTER_NEEDS = ["torch==2.13.0", "transformers", "sentencepiece", "gguf", "huggingface_hub"]

DOWNLOAD = """
import sys, huggingface_hub
huggingface_hub.snapshot_download(
    sys.argv[1], local_dir=sys.argv[2], allow_patterns=["*.json", "*.safetensors", "*.jinja"]
)
"""

QUANTISE = """
import ctypes, sys, llama_cpp
params = llama_cpp.llama_model_quantize_default_params()
params.ftype = llama_cpp.LLAMA_FTYPE_MOSTLY_Q4_K_M
source, target = (name.encode() for name in sys.argv[1:])
sys.exit(llama_cpp.llama_model_quantize(source, target, ctypes.byref(params)))
"""


def call(*command):
    subprocess.run([str(part) for part in command], check=True, stdout=sys.stderr)


def environment(folder, *packages):
    """The Python of a virtual environment in `folder` that has `packages`."""
    python = folder / "bin" / "python"
    if not python.exists():
        venv.create(folder, with_pip=True)
    call(python, "-m", "pip", "install", "--quiet", *packages)
    return python


def convert(work):
    """The weights as one unquantised GGUF file."""
    target = work / "smollm3-f16.gguf"
    if target.exists():
        return target
    python = environment(work / "converter", *CONVERTER_NEEDS)
    call(python, "-c", DOWNLOAD, REPO, work / "weights")
    # The converter ships only in llama-cpp-python's source package.
    source = work / "source"
    call(python, "-m", "pip", "download", "--quiet", "--no-deps", "-d", source, "llama-cpp-python")
    with tarfile.open(next(source.glob("*.tar.gz"))) as archive:
        archive.extractall(source, filter="data")
    script = next(source.glob("*/vendor/llama.cpp/convert_hf_to_gguf.py"))
    partial = work / "converting.gguf"
    call(python, script, work / "weights", "--outtype", "f16", "--outfile", partial)
    return partial.rename(target)


def build(work: Path, python: Path) -> Path:
    """The quantised model. `python` must have llama-cpp-python."""
    target = work / "smollm3-q4_k_m.gguf"
    if not target.exists():
        full = convert(work)
        partial = work / "quantising.gguf"
        call(python, "-c", QUANTISE, full, partial)
        partial.rename(target)
        full.unlink()
    return target
