"""Fill a folder with the wheels that `make gpu-check` needs on a node without a network.

They have this environment's versions. The node brings its own torch, with all that torch needs.
"""

import argparse
import subprocess
import sys
import tomllib
from importlib import metadata

from gpu_check import FOR_THE_CHECKS, ROOT
from packaging.requirements import Requirement

PLATFORMS = [f"manylinux_2_{minor}" for minor in range(17, 35)] + ["manylinux2014", "manylinux1"]


def needed(requirements: list[str], python: str) -> dict[str, metadata.Distribution]:
    found, seen = {}, set()
    waiting = [(Requirement(text), "") for text in requirements]
    for wanted, extra in waiting:  # which grows on the way
        applies = not wanted.marker or wanted.marker.evaluate(
            {"extra": extra, "python_version": python}
        )
        if applies and wanted.name != "torch" and (key := str(wanted)) not in seen:
            seen.add(key)
            package = metadata.distribution(wanted.name)
            found[f"{package.name}=={package.version}"] = package
            extras = "", *wanted.extras
            waiting += [(Requirement(x), own) for x in package.requires or [] for own in extras]
    return found


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder")
    parser.add_argument("--python-version", default="{}.{}".format(*sys.version_info))
    parser.add_argument("--machine", default="x86_64", help="the node's `uname -m`")
    args = parser.parse_args()
    project = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]
    packages = needed([*project["dependencies"], *FOR_THE_CHECKS], args.python_version)
    # Some pure packages are published as source alone, and have to be built here.
    pure = [x for x, package in packages.items() if "-none-any" in package.read_text("WHEEL")]
    pip = [sys.executable, "-m", "pip", "--quiet"]
    subprocess.run([*pip, "wheel", "--no-deps", "--wheel-dir", args.folder, *pure], check=True)
    options = ["--no-deps", "--only-binary=:all:", "--python-version", args.python_version]
    options += [f"--platform={name}_{args.machine}" for name in PLATFORMS]
    compiled = packages.keys() - pure
    subprocess.run([*pip, "download", *options, "--dest", args.folder, *compiled], check=True)


if __name__ == "__main__":
    main()
