"""Run as text by the job's own Python, which may be 3.6: prints what it has installed, and imports none of it.

Its arguments are modules to look for. Only with some does it also list the compiled modules.
"""

import sys

# The working folder is not the job's.
sys.path[:] = filter(None, sys.path)

import glob  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
import platform  # noqa: E402
import re  # noqa: E402
from importlib.machinery import EXTENSION_SUFFIXES  # noqa: E402
from importlib.util import find_spec  # noqa: E402
from typing import Any  # noqa: E402

# How deep in a source tree's package its binaries are looked for; data may lie there too.
SOURCE_DEPTH = 3


def read(*parts: str) -> str:
    try:
        with open(os.path.join(*parts), encoding="utf-8", errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def distributions() -> Any:
    """As importlib.metadata would, which came with Python 3.8."""
    for site in sys.path:
        for entry in sorted(os.listdir(site)) if os.path.isdir(site) and os.access(site, os.R_OK) else ():
            if entry.lower().endswith((".dist-info", "egg-info")):
                info = os.path.join(site, entry)
                head = (read(info, "METADATA") or read(info, "PKG-INFO") or read(info)).partition("\n\n")[0]
                name, version = (re.search(rf"(?m)^{field}: *(\S+)", head) for field in ("Name", "Version"))
                if name and version:
                    yield re.sub(r"[-_.]+", "-", name[1]).lower(), version[1], site, info, head


def compiled_modules(site: str, info: str) -> Any:
    """For each module to import, the binaries that it holds."""
    files = {line.split(",")[0] for line in read(info, "RECORD").splitlines()}
    if not files or any(file.startswith("__editable__") for file in files):
        return dict(built_in_place(read(info, "top_level.txt").split()))
    modules: Any = {}
    for file in sorted(files):
        suffix = next((suffix for suffix in EXTENSION_SUFFIXES if file.endswith(suffix)), "")
        parts = file[: -len(suffix)].split("/")
        if not (suffix and all(part.isidentifier() for part in parts)) or parts[-1].endswith("__mypyc"):
            continue
        folders = (parts[:depth] for depth in range(1, len(parts)))
        package = next((folder for folder in folders if "/".join([*folder, "__init__.py"]) in files), None)
        # Outside a package, a file that ends in a plain .so is most often a library and no module.
        if package or suffix != ".so":
            modules.setdefault(".".join(package or parts), []).append(os.path.join(site, file))
    return modules


def built_in_place(names: Any) -> Any:
    """An editable install, or one by setup.py, lists no files."""
    suffix = EXTENSION_SUFFIXES[0]
    for name in filter(is_installed, filter(str.isidentifier, names)):
        spec: Any = find_spec(name)
        binaries = [spec.origin] if spec.origin.endswith(suffix) else []
        for folder in spec.submodule_search_locations or ():
            for depth in range(1, SOURCE_DEPTH + 1):
                binaries += glob.glob(glob.escape(folder) + "/*" * depth + suffix)
        if binaries:
            yield name, binaries


def is_installed(module: str) -> bool:
    """An uninstalled package often leaves an empty folder, which Python takes for a namespace."""
    try:
        spec = find_spec(module)
    except (ImportError, ValueError):
        return False
    return spec is not None and spec.origin not in (None, "namespace")


def main(sought: Any) -> None:
    found: Any = {"python": platform.python_version(), "packages": {}, "torch_build": {}, "compiled": {}}
    found["present"], found["need_torch"] = list(filter(is_installed, sought)), []
    for name, version, site, info, head in distributions():
        if name in found["packages"]:
            continue
        found["packages"][name] = version
        if name == "torch":
            # Only this file names torch's CUDA build.
            stated = re.findall(r"(?m)^(__version__|cuda)\b.*= *['\"](.+)['\"]", read(site, "torch", "version.py"))
            found["torch_build"] = dict(stated)
        modules = compiled_modules(site, info) if sought else {}
        found["compiled"].update(modules)
        if re.search(r"(?m)^Requires-Dist: torch(?![\w.-])(?!.*extra)", head):
            found["need_torch"] += modules
    print("\n" + json.dumps(found))


if __name__ == "__main__":
    main(sys.argv[1:])
