"""Installed as `torch` for the probes. It computes nothing; the test's `plant.py` may replace any part of it."""

import os
import sys
from types import SimpleNamespace

from . import version

__version__ = version.__version__
float32 = bfloat16 = float8_e4m3fn = float8_e5m2 = None


class Tensor:
    def __getattr__(self, name):
        return self

    def __call__(self, *arguments, **options):
        return self

    __matmul__ = __mul__ = __call__


randint = ones = zeros = _scaled_mm = nn = distributed = Tensor()


def allclose(*tensors, **tolerances):
    return True


def fail(message):
    def call(*arguments, **options):
        raise RuntimeError(message)

    return call


def _init():
    if not DEVICES:
        raise RuntimeError("Found no NVIDIA driver on your system.")


def _set_device(index):
    with open(os.path.join(os.path.dirname(__file__), "touched"), "a") as file:
        file.write(f"{index}\n")


def _properties(index):
    name, major, minor = DEVICES[index]
    return SimpleNamespace(name=name, major=major, minor=minor)


DEVICES = version.devices
ARGUMENTS = sys.orig_argv[2:]
PROBE = ARGUMENTS[0]
cuda = SimpleNamespace(
    init=_init,
    set_device=_set_device,
    current_device=lambda: 0,
    device_count=lambda: len(DEVICES),
    get_device_properties=_properties,
    get_arch_list=lambda: version.architectures,
)
with open(os.path.join(os.path.dirname(__file__), "plant.py")) as plant:
    exec(plant.read())
