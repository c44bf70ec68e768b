"""The driver, shared memory, disk and the kernel's log."""

import time

import pytest

from tests.doctor.conftest import GIB, H100, room
from triage.doctor import host
from triage.doctor.host import measure_room
from triage.jobs.kernel_log import past_messages

NO_DRIVER = "NVIDIA-SMI has failed because it couldn't communicate with the NVIDIA driver."
XID = "2026-01-05T10:00:00+0000 node1 kernel: NVRM: Xid (PCI:0000:3b:00): {}, pid=20417, name=python, Ch 00000008"


@pytest.mark.parametrize(
    ("says", "has_card", "causes"),
    [
        ("Failed to initialize NVML: Driver/library version mismatch", True, ["driver-upgraded-without-reboot"]),
        ("Unable to determine the device handle for GPU0000:3B:00.0: Unknown Error", True, ["gpu-not-responding"]),
        (NO_DRIVER, True, ["kernel-module-not-loaded"]),
        (NO_DRIVER, False, []),
        ("No devices were found", True, []),
    ],
)
def test_what_nvidia_smi_complains_of(machine, says, has_card, causes):
    machine.program("nvidia-smi", f'echo "{says}"; exit 9')
    machine.has_card = has_card
    report = machine.doctor()
    assert (report["causes"], report["results"]["driver"]) == (causes, "failed" if causes else "not checked")


def test_an_nvidia_smi_that_hangs_blames_the_node(machine, monkeypatch):
    monkeypatch.setattr(host, "NVIDIA_SMI_SECONDS", 0.2)
    monkeypatch.setenv("TRIAGE_NODE", "node7")
    machine.program("nvidia-smi", "[ $1 = --query ] || exec /bin/sleep 600")
    report = machine.doctor()
    assert (report["causes"], report["exit"]) == (["gpu-not-responding"], 12)
    assert report["failures"][0]["origin"]["host"] == "node7"


@pytest.mark.parametrize(
    ("folder", "figures", "causes", "warned"),
    [
        ("/dev/shm", room(64 << 20), [], ["dataloader-shared-memory-full"]),
        ("/dev/shm", room(0), ["dataloader-shared-memory-full"], []),
        ("/tmp", room(GIB), [], ["disk-full"]),
        ("/tmp", room(0), ["disk-full"], []),
        ("/tmp", room(50 * GIB, free_inodes=0), ["disk-full"], []),
    ],
)
def test_room(machine, folder, figures, causes, warned):
    machine.gpus(H100)
    machine.room[folder] = figures
    report = machine.doctor()
    assert (report["causes"], report["warned"]) == (causes, warned)
    assert folder in [*report["failures"], *report["warnings"]][0]["primary"]["text"]


def test_each_file_system_is_measured_once(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in ("TMPDIR", "HF_HOME"):
        (tmp_path / name).mkdir()
        monkeypatch.setenv(name, str(tmp_path / name))
    assert measure_room().keys() - {"/dev/shm"} == {str(tmp_path)}


@pytest.mark.parametrize(
    ("xid", "hours_ago", "result", "status"),
    [(79, 0, "failed", 12), (79, 5, "warning", 0), (79, 50, "passed", 0), (31, 0, "passed", 0)],
)
def test_only_a_fresh_hardware_fault_drains_the_node(machine, xid, hours_ago, result, status):
    machine.gpus(H100)
    machine.kernel += [(time.time() - hours_ago * 3600, XID.format(xid))]
    report = machine.doctor()
    assert (report["results"]["xids"], report["exit"]) == (result, status)


def test_no_more_is_claimed_than_the_kernel_log_covers(machine):
    machine.gpus(H100)
    assert machine.doctor()["details"]["xids"] == "none in the last 24 hours"
    machine.kernel = [(time.time() - 3.5 * 3600, "eth0: link up")]
    assert machine.doctor()["details"]["xids"] == "none in the last 3 hours"


def test_an_unreadable_kernel_log_is_no_pass(machine):
    machine.gpus(H100)
    machine.kernel = None
    assert machine.doctor()["results"]["xids"] == "not checked"


def test_past_messages_come_from_the_device_or_else_the_journal(machine):
    device = machine.write("kmsg", "4,1,5000000,-;NVRM: Xid (PCI:0000:3b:00): 79\n")
    ((_, line),) = past_messages(str(device))
    assert line.endswith("kernel: NVRM: Xid (PCI:0000:3b:00): 79")
    machine.program("journalctl", "exit 0")
    assert past_messages("/no/such/device") is None
    machine.program("journalctl", f"echo '{XID.format(79)}'")
    assert past_messages("/no/such/device") == [(1767607200.0, XID.format(79))]


@pytest.mark.parametrize(
    ("value", "causes"),
    [
        ("GPU requires reset", ["gpu-needs-reset"]),
        ("GPU is lost", ["gpu-fell-off-the-bus"]),
        ("Insufficient Permissions", []),
        ("N/A", []),
    ],
)
def test_a_fault_that_stands_in_place_of_a_value_is_found(machine, value, causes):
    machine.program("nvidia-smi", f"echo '0, GPU-0abc, NVIDIA H100 80GB HBM3, [{value}], [{value}], Default'")
    assert machine.doctor()["causes"] == causes
