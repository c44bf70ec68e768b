# mypy: disable-error-code="import-not-found, import-untyped, misc, untyped-decorator, no-untyped-def, name-defined"
"""One probe, run by the job's own Python, which has no triage and may be 3.6: `python probe.py NAME ARGUMENT...`.

It fails as a job would, with a traceback or a signal. What else it has to tell goes on marked lines of JSON.
"""

import sys

if __name__ == "__main__":
    # This folder's modules must not stand in for the job's.
    sys.path[:] = [folder for folder in sys.path if folder != __file__.rpartition("/")[0]]

import contextlib
import faulthandler
import importlib.machinery
import importlib.util
import json
import mmap
import os
import resource
import signal
import subprocess
import tempfile
import time
import traceback
from typing import Any

MARK = "triage-probe: "
# So that a probe ends even if triage is killed.
SECONDS_VARIABLE = "TRIAGE_PROBE_SECONDS"
# Sums of so many products of -1, 0 and 1 are exact even in BF16, so a wrong result is no rounding.
SIZE, TOLERANCE = 128, 0.25
# 4 MiB: some faults of a transport spare small messages.
REDUCED_ELEMENTS = 1 << 20
# Every extension of torch names this library.
TORCH_LIBRARY = b"libc10.so"


def tell(**said: Any) -> None:
    os.write(1, f"\n{MARK}{json.dumps(said)}\n".encode())


def begin(device: str) -> Any:
    """Imports torch. Up to here a probe may merely be slow; from here on it waits for the GPU."""
    import torch

    tell(working=True, device=device)
    torch.cuda.set_device(int(device))
    return torch


def small_integers(torch: Any, *shape: int) -> Any:
    return torch.randint(-1, 2, shape or (SIZE, SIZE)).float()


def expect(torch: Any, got: Any, wanted: Any, what: str) -> None:
    if not torch.allclose(got.detach().cpu().float(), wanted, rtol=0, atol=TOLERANCE):
        raise ArithmeticError(f"{what} on GPU {torch.cuda.current_device()} differs from the same on the CPU")


def find_devices() -> None:
    import torch

    rocm = bool(getattr(torch.version, "hip", None))
    tell(version=str(torch.__version__), cuda=torch.version.cuda, rocm=rocm)
    if not (torch.version.cuda or rocm):
        return
    tell(working=True)
    # is_available() would hide the reason.
    torch.cuda.init()
    found = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
    tell(devices=[[one.name, f"{one.major}.{one.minor}", str(getattr(one, "uuid", ""))] for one in found])
    tell(architectures=torch.cuda.get_arch_list())


def import_modules(module: str, *submodules: str) -> None:
    # Unlike import_module, this leaves importlib's frames out of a traceback.
    __import__(module)
    for name in submodules:
        if importlib.util.find_spec(f"{module}.{name}"):
            __import__(f"{module}.{name}")
    load_an_extension(module)


def holds(path: str, *words: bytes) -> bool:
    try:
        with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as binary:
            return all(binary.find(word) >= 0 for word in words)
    except (OSError, ValueError):
        return False


def torch_extensions(package: str) -> Any:
    """Each one's name and file. Only those built for this very Python count: the others are often alternatives."""
    suffix = importlib.machinery.EXTENSION_SUFFIXES[0]
    for top in getattr(sys.modules[package], "__path__", ()):
        for folder, inner, files in os.walk(top):
            inner[:] = sorted(name for name in inner if os.path.exists(os.path.join(folder, name, "__init__.py")))
            for file in sorted(name for name in files if name.endswith(suffix)):
                path, name = os.path.join(folder, file), file[: -len(suffix)]
                if holds(path, TORCH_LIBRARY, f"PyInit_{name}".encode()):
                    yield f"{package}{folder[len(top) :].replace('/', '.')}.{name}", os.path.realpath(path)


def load_an_extension(package: str) -> None:
    """Many packages load theirs only when it is first used. They are built together, so one speaks for all."""
    extensions = [] if package == "torch" else list(torch_extensions(package))
    if not extensions:
        return
    with open("/proc/self/maps", errors="replace") as maps:
        loaded = maps.read()
    if not any(path in loaded for _, path in extensions):
        import torch  # noqa: F401

        tell(extension=extensions[0][0])
        __import__(extensions[0][0])


def import_after_torch(*modules: str) -> None:
    """An extension finds torch's libraries only once they are loaded."""
    import torch  # noqa: F401

    import_modules(*modules)


def multiply(dtype: str, *devices: str) -> None:
    for device in devices:
        torch = begin(device)
        a, b, upstream = (small_integers(torch) for _ in range(3))
        x, y = (matrix.cuda().to(getattr(torch, dtype)).requires_grad_() for matrix in (a, b))
        product = x @ y
        product.backward(upstream.cuda().to(product.dtype))
        expect(torch, product, a @ b, "A matrix product")
        expect(torch, x.grad, upstream @ b.t(), "A gradient")
        expect(torch, y.grad, a.t() @ upstream, "A gradient")


def multiply_in_fp8(device: str) -> None:
    """torch has no gradient for its FP8 product, so the two backward products are written out, as libraries do."""
    torch = begin(device)
    a, b, upstream = (small_integers(torch) for _ in range(3))
    one, values, gradients = torch.ones(()).cuda(), torch.float8_e4m3fn, torch.float8_e5m2
    products = [(a, values, b, values), (upstream, gradients, b.t(), values), (a.t(), values, upstream, gradients)]
    for left, left_type, right, right_type in products:
        by_rows = left.contiguous().cuda().to(left_type)
        by_columns = right.t().contiguous().cuda().to(right_type).t()
        product = torch._scaled_mm(by_rows, by_columns, scale_a=one, scale_b=one, out_dtype=torch.bfloat16)
        expect(torch, product, left @ right, "An FP8 matrix product")


def train_transformer_engine(device: str) -> None:
    import transformer_engine.pytorch as te
    from transformer_engine.common import recipe

    torch = begin(device)
    layer, batch = te.Linear(SIZE, SIZE), small_integers(torch).cuda().requires_grad_()
    with te.fp8_autocast(enabled=True, fp8_recipe=recipe.DelayedScaling()):
        output = layer(batch)
    output.sum().backward()
    torch.cuda.synchronize()


def convolve(device: str) -> None:
    torch = begin(device)
    images, weights = small_integers(torch, 2, 8, 16, 16), small_integers(torch, 8, 8, 3, 3)
    output = torch.nn.functional.conv2d(images.cuda(), weights.cuda().requires_grad_())
    output.sum().backward()
    expect(torch, output, torch.nn.functional.conv2d(images, weights), "A convolution")


def compile_triton(device: str) -> None:
    # Triton looks a kernel's names up among the globals.
    global tl
    import triton
    import triton.language as tl

    torch = begin(device)

    @triton.jit
    def square(source, target):
        offsets = tl.arange(0, 32)[:, None] * 32 + tl.arange(0, 32)[None, :]
        block = tl.load(source + offsets)
        tl.store(target + offsets, tl.dot(block, block))

    matrix, result = small_integers(torch, 32, 32), torch.zeros(32, 32).cuda()
    square[(1,)](matrix.cuda().half(), result)
    expect(torch, result, matrix @ matrix, "A Triton kernel")


def all_reduce(*devices: str) -> None:
    """Starts a rank for each device, and ends as the first that fails."""
    store = os.path.join(tempfile.mkdtemp(), "store")
    ranks = [
        subprocess.Popen([sys.executable, __file__, "rank", device, str(rank), str(len(devices)), store])
        for rank, device in enumerate(devices)
    ]
    while not all(rank.poll() == 0 for rank in ranks):
        for status in filter(None, (rank.poll() for rank in ranks)):
            os._exit(status if status > 0 else 128 - status)
        time.sleep(0.05)


def reduce_as_rank(device: str, rank: str, size: str, store: str) -> None:
    torch = begin(device)
    if not (torch.distributed.is_available() and torch.distributed.is_nccl_available()):
        return tell(unfit="this torch is built without NCCL")
    torch.distributed.init_process_group("nccl", init_method=f"file://{store}", rank=int(rank), world_size=int(size))
    ones = torch.ones(REDUCED_ELEMENTS)
    total = ones.cuda()
    torch.distributed.all_reduce(total)
    expect(torch, total, ones * int(size), "An all-reduce")
    torch.distributed.destroy_process_group()


PROBES: Any = {
    "devices": find_devices,
    "import": import_modules,
    "import-after-torch": import_after_torch,
    "multiply": multiply,
    "fp8": multiply_in_fp8,
    "transformer_engine": train_transformer_engine,
    "cudnn": convolve,
    "triton": compile_triton,
    "all-reduce": all_reduce,
    "rank": reduce_as_rank,
}


def describe(error: Exception) -> str:
    """Without this file's leading frames, which would be taken for the job's own code."""
    frames = error.__traceback__
    while frames and frames.tb_frame.f_code.co_filename == __file__:
        frames = frames.tb_next
    return "".join(traceback.format_exception(type(error), error, frames or error.__traceback__))


def main(name: str, *arguments: str) -> None:
    signal.alarm(int(os.environ.get(SECONDS_VARIABLE, 0)))
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    faulthandler.enable()
    # Some packages parse the command line when they are imported.
    del sys.argv[1:]
    status = 0
    try:
        PROBES[name](*arguments)
    except Exception as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if frame.name != "__getattr__"]
        own_call = frames[-1].filename == __file__ and not name.startswith("import")
        if own_call and isinstance(error, (AttributeError, TypeError)):
            tell(unfit=f"the probe does not fit this release: {error}")
        else:
            # In one piece, since ranks share the stream.
            os.write(2, describe(error).encode(errors="replace"))
            status = 1
    tell(done=True)
    for stream in (sys.stdout, sys.stderr):
        # A package may have closed it, or put something else in its place.
        with contextlib.suppress(Exception):
            stream.flush()
    # Some libraries hang or crash while Python shuts down, which harms no job.
    os._exit(status)


if __name__ == "__main__":
    main(*sys.argv[1:])
