"""The probes, run for real against a fake torch and a fake nvidia-smi."""

import ast
import os
import signal
import subprocess
import sys
from importlib.machinery import EXTENSION_SUFFIXES
from pathlib import Path

import psutil
import pytest

from tests.doctor.conftest import H100
from triage import Report, limits
from triage.data import locations
from triage.doctor import gpus, probing
from triage.jobs.processes import is_alive

RTX_5090, T4 = ("NVIDIA GeForce RTX 5090", 12, 0), ("Tesla T4", 7, 5)
OTHER_TORCH = "raise ImportError('/site/flash_attn_2_cuda.so: undefined symbol: _ZN3c104cuda9SetDeviceEi')"
NO_KERNELS = "cuda.set_device = fail('CUDA error: no kernel image is available for execution on the device')"


def test_a_healthy_machine_raises_no_alarm(machine):
    machine.gpus(H100, H100)
    machine.torch()
    machine.package("flash_attn", "2.8.3", "import warnings; warnings.warn('deprecated')", compiled=True)
    report = machine.doctor()
    assert (report["status"], report["verdict"], report["exit"], report["warned"]) == ("ok", "passed", 0, [])
    passed = {name for name, result in report["results"].items() if result == "passed"}
    assert passed >= {"driver", "gpu-memory", "shm", "disk", "xids", "versions", "torch", "import flash_attn"}
    assert passed >= {"fp32", "bf16", "fp8", "cudnn", "all-reduce"}
    assert machine.touched() == {"0", "1"}
    assert Report.model_validate(report).environment["flash_attn"] == "2.8.3"


@pytest.mark.parametrize("has_torch", [False, True])
def test_a_machine_without_a_gpu_is_neither_failed_nor_cleared(machine, has_torch):
    if has_torch:
        machine.torch()
    machine.package("vllm", "0.11.0", "raise ImportError('libcuda.so.1: cannot open shared object file')")
    status, printed, progress = machine.call("--exit-code")
    assert status == 0 and "doctor: " in progress
    assert printed.startswith("? No problem found, but not checked: driver") and "✗" not in printed
    assert "vllm: importing it needs a free GPU" in printed


def test_a_broken_extension_gets_the_corpus_fix_even_without_a_gpu(machine):
    machine.torch()
    machine.package("flash_attn", "2.7.0", f"print('libcuda.so.1 was not found, going on')\n{OTHER_TORCH}")
    report = machine.doctor()
    assert (report["causes"], report["exit"]) == (["flash-attn-built-for-other-torch"], 10)
    assert report["failures"][0]["primary"]["file"] == "import flash_attn"
    assert machine.doctor("--skip", "flash_attn")["results"]["import flash_attn"] == "not checked"


def test_a_broken_package_that_no_gpu_job_needs_is_only_a_warning(machine):
    machine.package("cv2", code="raise ImportError('libGL.so.1: cannot open shared object file')", compiled=True)
    machine.package("plain", code="raise SystemExit(1)")
    report = machine.doctor()
    assert (report["status"], report["exit"], report["warned"]) == ("ok", 0, ["opencv-needs-desktop-libraries"])
    assert "import plain" not in report["results"]


def test_an_extension_that_does_not_declare_torch_is_imported_after_it(machine):
    machine.torch()
    needs_torch = (
        "import sys\nif 'torch' not in sys.modules: raise ImportError('libc10.so: cannot open shared object')\n"
    )
    for name, code in (("sound", needs_torch), ("stale", needs_torch + OTHER_TORCH.replace("flash_attn_2", "own"))):
        machine.package(name, code=code, compiled=True)
        machine.write(f"site/{name}/_C.so", "\0libc10.so\0")
    report = machine.doctor()
    assert (report["results"]["import sound"], report["results"]["import stale"]) == ("passed", "failed")
    assert report["causes"] == ["extension-built-for-other-torch"]


def test_a_crash_is_diagnosed_and_a_silent_exit_is_no_pass(machine):
    machine.package("triton", code="import os, signal; os.kill(os.getpid(), signal.SIGSEGV)")
    machine.package("apex", code="import os; os._exit(0)")
    machine.package("cupy", code="import os; os._exit(3)")
    report = machine.doctor()
    assert "killed-by-sigsegv" in report["causes"]
    assert (report["results"]["import apex"], report["results"]["import cupy"]) == ("not checked", "failed")


def test_a_broken_torch_is_one_failure(machine):
    machine.gpus(H100)
    machine.torch(plant="raise ImportError('libcudnn.so.9: cannot open shared object file: No such file or directory')")
    machine.package("torchvision", "0.24.0", "import torch", compiled=True, requires="torch (==2.9.0)")
    report = machine.doctor()
    assert len(report["failures"]) == 1 and "libcudnn.so.9" in report["details"]["torch"]
    assert report["results"]["gpu-probes"] == report["results"]["import torchvision"] == "not checked"


def test_probes_and_versions_that_show_one_fault_give_one_failure(machine):
    machine.gpus(RTX_5090)
    machine.torch("2.5.1+cu124", "12.4", NO_KERNELS, architectures=("sm_80", "sm_90"))
    report = machine.doctor()
    assert report["causes"] == ["torch-build-older-than-gpu"]
    assert report["results"]["fp32"] == report["results"]["versions"] == "failed"
    assert report["failures"][0]["remedy"][0]["command"].endswith("/cu128")


def test_when_the_plainest_product_fails_other_libraries_errors_are_fallout(machine):
    machine.gpus(H100, H100)
    vague = "fail('CUDA error: CUBLAS_STATUS_INTERNAL_ERROR when calling `cublasCreate(handle)`')"
    second = f"if 'float32' in ARGUMENTS: cuda.set_device = lambda index: index and {vague}()"
    machine.torch(plant=f"{NO_KERNELS}\n{second}")
    (failure,) = machine.doctor()["failures"]
    assert failure["cause"]["id"] == "kernels-not-built-for-gpu" and "cublasCreate" in failure["fallout"][-1]["text"]
    assert "It failed on cuda:1." in failure["circumstances"]


def test_a_probe_that_passes_refutes_the_versions(machine):
    machine.gpus(H100, driver="535.161.08", cuda="12.2")
    machine.torch()
    assert machine.doctor()["causes"] == []
    assert machine.doctor("--skip", "fp32")["causes"] == ["driver-older-than-runtime"]


def test_a_skipped_package_foretells_nothing(machine):
    machine.gpus(RTX_5090)
    machine.package("deepspeed", "0.14.5")
    assert machine.doctor()["causes"] == ["deepspeed-misreads-two-digit-arch"]
    assert machine.doctor("--skip", "deepspeed")["causes"] == []


def test_a_cpu_build_is_a_failure_only_beside_a_gpu(machine):
    machine.torch("2.9.0", None)
    assert machine.doctor()["causes"] == []
    machine.gpus(H100)
    assert machine.doctor()["causes"] == ["torch-is-cpu-only-build"]


def test_a_gpu_without_bf16_or_fp8_is_healthy(machine):
    machine.gpus(T4)
    machine.torch(plant="_scaled_mm = fail('not on this GPU')")
    report = machine.doctor()
    assert report["verdict"] == "passed"
    assert report["results"]["bf16"] == report["results"]["fp8"] == "not applicable"


def test_a_wrong_result_fails_and_a_missing_function_does_not(machine):
    machine.gpus(H100)
    machine.torch(plant="allclose = lambda *a, **k: PROBE != 'cudnn'\ndel _scaled_mm")
    report = machine.doctor()
    (failure,) = report["failures"]
    assert "A convolution on GPU 0 differs" in failure["primary"]["text"]
    assert failure["remedy"][-1]["command"].endswith("probe.py cudnn 0")
    assert report["results"]["fp8"] == "not checked"


def test_a_failing_rank_ends_the_all_reduce(machine):
    machine.gpus(H100, H100)
    error = "NCCL error: unhandled system error. Error while creating shared memory segment /dev/shm/nccl-x"
    waits = "if PROBE == 'rank' and ARGUMENTS[2] == '0': __import__('time').sleep(600)"
    machine.torch(plant=f"{waits}\ndistributed.all_reduce = fail({error!r})")
    assert machine.doctor()["causes"] == ["nccl-shm-too-small"]


def test_a_hang_on_the_gpu_fails_a_slow_import_does_not_and_no_process_is_left(machine, monkeypatch):
    # Over half of the time limit, which must not stop the probe before it can be called hung.
    monkeypatch.setattr(probing, "HANG_SECONDS", 8)
    machine.gpus(H100, H100)
    machine.torch(plant="distributed.all_reduce = lambda _: __import__('time').sleep(600)")
    machine.package("vllm", "0.12.0", "import time; time.sleep(600)")
    skipped = [word for name in ("fp32", "bf16", "fp8", "cudnn") for word in ("--skip", name)]
    report = machine.doctor("--timeout", 15, *skipped)
    assert (report["causes"], report["exit"]) == (["first-collective-carries-no-data"], 13)
    assert report["results"]["import vllm"] == "not checked"
    left = [one for one in psutil.process_iter(["cmdline"]) if machine.python in (one.info["cmdline"] or ())]
    assert not any(map(is_alive, psutil.wait_procs(left, timeout=30)[1]))


def test_imports_that_hang_leave_the_others_their_turn(machine, monkeypatch):
    monkeypatch.setattr(probing, "granted_cores", lambda: 1)
    os.mkfifo(gate := machine.folder / "gate")
    # They go on only once the last in line has begun, so it must get a turn while they wait.
    for name in ("apex", "cupy", "jax"):
        machine.package(name, code=f"import os, time\nwhile os.path.exists({str(gate)!r}): time.sleep(0.2)")
    machine.package("last", code=f"import os; os.remove({str(gate)!r})", compiled=True)
    results = machine.doctor()["results"]
    assert {results[f"import {name}"] for name in ("apex", "cupy", "jax", "last")} == {"passed"}


def test_a_torch_that_hangs_leaves_time_for_the_other_packages(machine):
    machine.torch(plant="__import__('time').sleep(600)")
    machine.package("apex", code="import torch")
    machine.package("cupy", code="raise ImportError('broken')")
    results = machine.doctor("--timeout", 8)["results"]
    assert (results["torch"], results["import apex"]) == ("not checked", "not checked")
    assert results["import cupy"] == "failed"


@pytest.mark.parametrize("hanging", ["PROBE == 'rank'", "PROBE != 'devices'"])
def test_a_probe_that_waits_behind_a_hang_is_not_blamed(machine, monkeypatch, hanging):
    monkeypatch.setattr(probing, "HANG_SECONDS", 0)
    machine.gpus(H100)
    blocked = "PROBE == 'multiply' and not os.path.exists(once := __file__ + '~') and not os.mkdir(once)"
    machine.torch(plant=f"if {hanging} or {blocked}: cuda.set_device = lambda _: __import__('time').sleep(600)")
    skipped = [word for name in ("bf16", "fp8", "cudnn") for word in ("--skip", name)]
    report = machine.doctor("--timeout", 12, *skipped)
    expected = ("passed", "failed") if "rank" in hanging else ("failed", "not checked")
    assert (report["results"]["fp32"], report["results"]["all-reduce"], len(report["failures"])) == (*expected, 1)


@pytest.mark.parametrize(
    "code",
    [
        "import argparse; argparse.ArgumentParser().parse_args()",
        "import sys; sys.stdout.close(); sys.stderr = None",
        "import sys; sys.stdin.read(); print('{\"status\": 1}', end=''); sys.stdout.buffer.write(bytes([255, 0]))",
    ],
)
def test_what_a_sound_package_does_with_its_streams_and_arguments_is_no_alarm(machine, code):
    machine.package("apex", code=code)
    assert machine.doctor()["results"]["import apex"] == "passed"


def test_advice_does_not_take_the_probe_for_the_users_code(machine):
    machine.package("apex", code="input('Do you accept the licence?')")
    (failure,) = machine.doctor()["failures"]
    assert failure["remedy"] and not any("probe.py" in step["text"] for step in failure["remedy"])


def test_a_crash_is_laid_on_the_package_in_which_it_happened(machine):
    crash = "import os, signal; os.kill(os.getpid(), signal.SIGSEGV)"
    for name, code in (("cupy", "import numpy"), ("numpy", crash), ("pandas", "import numpy"), ("other", crash)):
        machine.package(name, code=code, compiled=True)
    report = machine.doctor()
    (failure,), (warning,) = report["failures"], report["warnings"]
    assert "numpy/__init__.py:1" in failure["circumstances"][-1] and "other/" in warning["circumstances"][-1]


@pytest.mark.parametrize(("size", "cause"), [(0, "shared-library-damaged"), (4096, "bus-error-loading-library")])
def test_an_extension_that_is_cut_short_is_not_blamed_on_shared_memory(machine, size, cause):
    machine.package("cupy", code="from . import _C")
    whole = Path(psutil._psutil_linux.__file__).read_bytes()
    (machine.folder / "site/cupy/_C.so").write_bytes(whole[:size])
    assert machine.doctor()["causes"] == [cause]


def test_probes_find_the_systems_programs_in_a_prolog_that_has_no_path(machine, monkeypatch):
    monkeypatch.setattr(gpus, "QUERY", ("/no/such/nvidia-smi",))
    monkeypatch.delenv("PATH")
    machine.package("triton", code="import os, shutil; assert shutil.which('sh', path=os.environ['PATH'])")
    assert machine.doctor()["results"]["import triton"] == "passed"


def test_a_short_time_limit_makes_no_hang(machine):
    machine.gpus(H100)
    machine.torch(plant="distributed.all_reduce = lambda _: __import__('time').sleep(600)")
    report = machine.doctor("--timeout", 5)
    assert (report["causes"], report["verdict"]) == ([], "incomplete")


def test_a_killed_probe_gets_a_second_try_alone(machine):
    killed = "import os; os.kill(os.getpid(), 9)"
    machine.package("apex", code=f"import os\nif not os.path.exists(m := __file__ + '~'): os.mkdir(m); {killed}")
    machine.package("cupy", code=killed)
    results = machine.doctor()["results"]
    assert (results["import apex"], results["import cupy"]) == ("passed", "failed")


@pytest.mark.parametrize("editable", [False, True])
def test_an_extension_that_its_package_loads_late_is_loaded(machine, editable):
    machine.torch()
    for name, links in (("detector", "libc10.so"), ("plotter", "libpng.so")):
        machine.package(name, compiled=True)
        # No loader accepts this file, so the probe fails if it tries.
        machine.write(f"site/{name}/_C{EXTENSION_SUFFIXES[0]}", f"\0{links}\0PyInit__C\0")
        if editable:
            machine.write(f"site/{name}-1.0.dist-info/RECORD", f"__editable__.{name}-1.0.pth,,\n")
            machine.write(f"site/{name}-1.0.dist-info/top_level.txt", name)
    results = machine.doctor()["results"]
    assert (results["import detector"], results["import plotter"]) == ("failed", "passed")


def test_the_brief_holds_the_checks_and_the_error_within_its_size(machine):
    machine.torch()
    machine.package("flash_attn", "2.7.0", f"for n in range(3000): print('loading part', n)\n{OTHER_TORCH}")
    machine.package("cv2", code="raise ImportError('libGL.so.1: cannot open shared object file')", compiled=True)
    _, printed, _ = machine.call("--format", "brief")
    assert len(printed) <= limits.BRIEF_CHARS and "how the job ended" not in printed
    for part in (
        "- import flash_attn: failed",
        "- driver: not checked",
        "(flash-attn-built-for-other-torch)",
        "headless",
    ):
        assert part in printed


def test_stopping_doctor_stops_its_probes(machine):
    os.mkfifo(pipe := machine.folder / "held")
    machine.package("apex", code=f"import time\nheld = open({str(pipe)!r}, 'w')\ntime.sleep(600)")
    command = [sys.executable, "-m", "triage", "doctor", "--python", machine.python, "--timeout", "600"]
    with (
        subprocess.Popen(command, cwd=locations.PACKAGE.parent, stderr=subprocess.DEVNULL) as doctor,
        pipe.open() as held,
    ):
        doctor.terminate()
        # The pipe ends when the probe does.
        assert held.read() == ""
    assert doctor.returncode == 128 + signal.SIGTERM


def test_a_busy_gpu_is_left_alone(machine):
    machine.gpus(H100, H100, used=[81000, 0])
    machine.torch()
    report = machine.doctor()
    assert (report["causes"], report["warned"]) == ([], ["gpu-held-by-another-process"])
    assert machine.touched() == {"1"} and "GPU 0" in report["details"]["other-gpus"]


@pytest.mark.parametrize(
    ("state", "causes"),
    [({"used": 81000}, ["gpu-held-by-another-process"]), ({"used": 900, "mode": "Exclusive_Process"}, [])],
)
def test_with_no_free_gpu_none_is_touched(machine, state, causes):
    machine.gpus(H100, **state)
    machine.torch()
    report = machine.doctor()
    assert (report["causes"], report["results"]["gpu-probes"], machine.touched()) == (causes, "not checked", set())


def test_in_exclusive_mode_probes_take_turns(machine):
    machine.gpus(H100, mode="Exclusive_Process")
    lock = "import fcntl, time\nowner = open(__file__)\n"
    machine.torch(
        plant=lock + "cuda.set_device = lambda _: (fcntl.flock(owner, fcntl.LOCK_EX | fcntl.LOCK_NB), time.sleep(0.1))"
    )
    assert machine.doctor()["verdict"] == "passed"


def test_a_displays_gpu_beside_the_jobs_does_no_harm(machine):
    machine.gpus(("NVIDIA GeForce GT 1030", 6, 1), H100)
    machine.devices.reverse()
    machine.torch()
    report = machine.doctor()
    assert (report["causes"], report["environment"]["compute_capability"], machine.touched()) == ([], "9.0", {"0"})


@pytest.mark.parametrize(
    ("setting", "causes"),
    [
        ("", []),
        ("-1", []),
        ("7", ["no-gpu-visible"]),
        ("0", ["gpu-held-by-another-process"]),
        ("1", []),
        ("1 0", []),
        ("GPU-1a", []),
    ],
)
def test_only_visible_gpus_count(machine, monkeypatch, setting, causes):
    machine.gpus(H100, H100, used=[81000, 0])
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", setting)
    report = machine.doctor()
    assert (report["causes"], report["warned"]) == (causes, [])


def test_what_a_package_prints_stays_text_and_is_masked(machine):
    token = "hf_" + "aB3dE6gH9jK2mN5pQ8sT1vW4yZ7cF0iL3o"
    machine.package("apex", code=f"raise ImportError('\\x1b]0;title\\x07 <img src=x> bad token {token}')")
    for form in ("text", "markdown", "json", "brief"):
        _, printed, _ = machine.call("--format", form)
        assert "bad token" in printed and token not in printed and "\x1b" not in printed


@pytest.mark.parametrize(
    ("script", "complaint"),
    [
        ("exit 0", "is not a working Python"),
        ("echo '{}'; exit 1", "is not a working Python"),
        (None, "no such program"),
    ],
)
def test_a_python_that_is_none_gets_one_line(machine, script, complaint):
    program = machine.program("python", script) if script else "/no/such/python"
    status, printed, errors = machine.call("--python", program)
    assert (status, printed) == (2, "") and errors.startswith(f"triage: {program}: {complaint}")


def test_an_unknown_name_to_skip_is_refused(machine):
    status, _, errors = machine.call("--skip", "tritn")
    assert status == 2 and "--skip tritn" in errors


@pytest.mark.parametrize("script", ["doctor/probe.py", "jobs/package_list.py"])
def test_what_the_jobs_python_runs_needs_no_triage_and_no_new_syntax(script):
    source = Path(locations.PACKAGE, script).read_text()
    tree = ast.parse(source, feature_version=(3, 6))
    modules = {node.module for node in ast.walk(tree) if isinstance(node, ast.ImportFrom)}
    assert not any(module.startswith(("triage", "__future__")) for module in modules)
