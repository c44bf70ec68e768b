import json
import os
import sys
import venv
from pathlib import Path

import pytest

from triage.cli.main import dispatch
from triage.doctor import gpus, host
from triage.jobs import kernel_log

H100 = ("NVIDIA H100 80GB HBM3", 9, 0)
GIB = 1 << 30


def room(free_bytes, free_inodes=10**6):
    return os.statvfs_result((1, 1, 1000 * GIB, free_bytes, free_bytes, 10**7, free_inodes, free_inodes, 0, 255))


@pytest.fixture(scope="session")
def bare_python(tmp_path_factory):
    folder = tmp_path_factory.mktemp("venv")
    venv.create(folder, symlinks=True)
    return str(folder / "bin/python")


class Machine:
    """A Python with only the packages that a test gives it, and nothing of the real machine's."""

    def __init__(self, folder, python, capsys):
        self.folder, self.python, self._capsys = folder, python, capsys
        self.kernel = [(0.0, "Linux version 6.8.0")]
        self.room = {"/dev/shm": room(16 * GIB), "/scratch": room(500 * GIB)}
        self.has_card, self.devices = False, []

    def write(self, name, text):
        (path := self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        return path

    def program(self, name, script):
        (path := self.write(f"bin/{name}", f"#!/bin/sh\n{script}\n")).chmod(0o755)
        return str(path)

    def gpus(self, *devices, used=0, mode="Default", driver="580.65.06", cuda="13.0"):
        self.devices, self.has_card = list(devices), True
        used = used if isinstance(used, list) else [used] * len(devices)
        rows = "\n".join(f"{n}, GPU-{n}abc, {gpu[0]}, 81920, {used[n]}, {mode}" for n, gpu in enumerate(devices))
        names = "\n".join(f"Product Name : {gpu[0]}" for gpu in devices)
        self.program(
            "nvidia-smi",
            f"case $1 in --query) echo 'Driver Version : {driver}\nCUDA Version : {cuda}\n{names}';;"
            f" *compute_cap) echo {devices[0][1]}.{devices[0][2]};; *) echo '{rows}';; esac",
        )

    def package(self, name, version="1.0", code="", compiled=False, requires=""):
        self.write(f"site/{name}/__init__.py", code)
        info = f"site/{name}-{version}.dist-info"
        self.write(f"{info}/METADATA", f"Name: {name}\nVersion: {version}\nRequires-Dist: {requires}\n")
        self.write(f"{info}/RECORD", f"{name}/__init__.py,,\n" + f"{name}/_C.so,,\n" * compiled)

    def torch(self, version="2.9.0+cu130", cuda="13.0", plant="", architectures=("sm_75", "sm_90", "sm_120")):
        self.package("torch", version.partition("+")[0], Path(__file__).with_name("fake_torch.py").read_text())
        stated = {"__version__": version, "cuda": cuda, "devices": self.devices, "architectures": architectures}
        self.write("site/torch/version.py", "".join(f"{name} = {value!r}\n" for name, value in stated.items()))
        self.write("site/torch/plant.py", plant)

    def touched(self):
        path = self.folder / "site/torch/touched"
        return set(path.read_text().split()) if path.exists() else set()

    def call(self, *options):
        own = () if {"--python", "--env"} & set(options) else ("--python", self.python)
        status = dispatch(["doctor", *own, *map(str, options)])
        return status, *self._capsys.readouterr()

    def doctor(self, *options):
        status, printed, _ = self.call("--json", "--exit-code", *options)
        report = json.loads(printed)
        report["exit"] = status
        report["results"] = {check["name"]: check["result"] for check in report["checks"]}
        report["details"] = {check["name"]: check["detail"] for check in report["checks"]}
        for key, found in (("causes", "failures"), ("warned", "warnings")):
            report[key] = [one["cause"] and one["cause"]["id"] for one in report[found]]
        return report


@pytest.fixture
def machine(tmp_path, bare_python, monkeypatch, capsys):
    if sys.platform != "linux":
        pytest.skip("the fakes are Linux's")
    made = Machine(tmp_path, bare_python, capsys)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("PYTHONPATH", str(tmp_path / "site"))
    monkeypatch.setenv("CUDA_HOME", str(tmp_path))
    for name in ("CUDA_VISIBLE_DEVICES", "NVIDIA_PYTORCH_VERSION"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setattr(gpus, "has_card", lambda: made.has_card)
    monkeypatch.setattr(host, "measure_room", lambda: made.room)
    monkeypatch.setattr(kernel_log, "past_messages", lambda: made.kernel)
    return made
