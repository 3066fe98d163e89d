"""Run the GPU's tests and benchmarks, each within a time limit, and write one report.

It needs no network, and only the standard library to start. With --wheels, it first installs what
this Python lacks into a folder of its own, and keeps the torch and the transformers that it finds.
"""

import argparse
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
import tomllib
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parents[1]
FOLDER = ROOT / "logs" / "gpu-check"
SITE = FOLDER / "site-packages"  # dill and seqlab know a library by this name in its path
FOR_THE_CHECKS = ["transformers", "peft", "pytest", "hypothesis"]
TESTS_END, ALL_END = 320, 520  # seconds from the start, so that the whole takes under 9 minutes
SLOWER_ON_CPU = 4  # the factor on each limit in a rehearsal
# By name, the words that select tests in tests/test_gpu.py. The slowest come first.
TESTS = {
    "compile, T5": "compiled and t5",
    "compile, BERT": "compiled and bert",
    "compile, GPT": "compiled and gpt",
    "learning in bf16": "learns_on and bf16",
    "learning in fp16": "float16",
    "exact resume": "resumes_exactly",
    "the parallel launcher": "launcher",
    "gradients as on the CPU": "gradient_is",
    "scores as on the CPU": "scores_are",
    "kernels, waits and memory": "cuda_",
}
TEST_LIMIT = 300
VERSIONS = """
import platform, torch
from importlib import metadata
print("Python", platform.python_version(), "on", platform.platform())
for name in "torch transformers peft trl lightning hydra-core datasets".split():
    print(name, next((x.version for x in metadata.distributions(name=name)), "is not installed"))
print("CUDA", torch.version.cuda)
for number in range(torch.cuda.device_count()):
    print(torch.cuda.get_device_properties(number), "cuDNN", torch.backends.cudnn.version())
print("GPUs:", torch.cuda.device_count())
"""


class Result(NamedTuple):
    name: str
    outcome: str
    seconds: float
    output: str


def run(name: str, arguments: list[str], limit: float) -> Result:
    """A check that outruns its limit is killed, with all that it has started."""
    if limit <= 0:
        return Result(name, "not started: no time was left", 0, "")
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        process = subprocess.Popen(
            [sys.executable, *arguments], cwd=ROOT, stdout=log, stderr=log, start_new_session=True
        )
        try:
            outcome = "failed" if process.wait(limit) else "passed"
        except subprocess.TimeoutExpired:
            outcome = f"stopped after {limit:.0f} seconds"
        finally:
            with suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
        log.seek(0)
        result = Result(name, outcome, time.monotonic() - start, log.read())
    print(f"{name}: ended after {result.seconds:.0f} seconds", flush=True)
    return result


def install(wheels: Path, site: Path) -> None:
    """With a --target, pip ignores what is installed. So it is first asked what is missing."""
    needed = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["dependencies"]
    pip = [sys.executable, "-m", "pip", "--isolated", "install", "--quiet", "--no-index"]
    asking = ["--find-links", wheels, "--dry-run", "--report", "-", *needed, *FOR_THE_CHECKS]
    plan = json.loads(subprocess.check_output([*pip, *asking]))["install"]
    shutil.rmtree(site, ignore_errors=True)
    if missing := [package["download_info"]["url"] for package in plan]:
        subprocess.run([*pip, "--no-deps", "--no-compile", "--target", site, *missing], check=True)


def benchmarks(device: str) -> dict[str, tuple[str, int]]:
    """By name: the module with its arguments, and the time limit."""
    if device == "cpu":
        beside, llama = "--size tiny --batch-sizes 2", "llama-small --tokens 64"
    else:
        beside, llama = "--batch-sizes 16", "llama-1b --tokens 2048 --steps 20"
    return {
        "LoRA with checkpointing": (f"memory {llama} --checkpointing --device {device}", 110),
        "T5 and BERT beside transformers": (f"gpu {beside} --device {device}", 90),
    }


def report(versions: Result, results: list[Result], seconds: float) -> str:
    lines = ["# seqlab's checks for a GPU", "", "```text", versions.output.strip(), "```", ""]
    lines += ["| Check | Outcome | Seconds |", "| --- | --- | --- |"]
    lines += [f"| {x.name} | {x.outcome} | {x.seconds:.0f} |" for x in results]
    lines += ["", f"In all: {seconds:.0f} seconds."]
    for result in results:
        shown = result.output.strip().splitlines()[-8 if result.outcome == "passed" else -300 :]
        lines += ["", f"## {result.name}", "", "```text", *shown, "```"]
    return "\n".join(lines) + "\n"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--wheels", type=Path, help="the folder that `make gpu-wheels` has filled")
    parser.add_argument("--device", choices=["cuda", "cpu"], default="cuda", help="cpu rehearses")
    parser.add_argument("--report", type=Path, default=FOLDER / "report.md")
    args = parser.parse_args()
    start, paths = time.monotonic(), [ROOT / "src"]
    if args.wheels:
        install(args.wheels.resolve(), SITE)
        paths.append(SITE)
    os.environ["PYTHONPATH"] = os.pathsep.join(map(str, paths))
    os.environ |= {
        "HF_HUB_OFFLINE": "1",
        "PYTHONUNBUFFERED": "1",
        "SEQLAB_TEST_DEVICE": args.device,
    }
    factor = SLOWER_ON_CPU if args.device == "cpu" else 1

    def within(limit: float, end: float) -> float:
        return min(limit * factor, start + end * factor - time.monotonic())

    def test(name: str) -> Result:
        options = ["-v", "--tb=short", "--show-capture=no", "--disable-warnings"]
        arguments = ["-m", "pytest", "tests/test_gpu.py", "-k", TESTS[name], *options]
        result = run(name, [*arguments, "-p", "no:cacheprovider"], within(TEST_LIMIT, TESTS_END))
        has_only_skipped = result.outcome == "passed" and "PASSED" not in result.output
        return result._replace(outcome="skipped") if has_only_skipped else result

    versions = run("versions", ["-c", VERSIONS], 120)
    if args.device == "cuda" and "GPUs: 0" in versions.output:
        sys.exit("torch finds no GPU here. To rehearse on the CPU, add DEVICE=cpu.")
    os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side, and the benchmarks alone
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        results = list(pool.map(test, TESTS))
    del os.environ["OMP_NUM_THREADS"]
    for name, (words, limit) in benchmarks(args.device).items():
        results.append(run(name, ["-m", *f"benchmarks.{words}".split()], within(limit, ALL_END)))

    args.report.parent.mkdir(parents=True, exist_ok=True)
    args.report.write_text(report(versions, results, time.monotonic() - start), encoding="utf-8")
    print("\n".join(f"{result.name}: {result.outcome}" for result in results))
    print(f"The report is in {args.report}")
    sys.exit(any(result.outcome not in ("passed", "skipped") for result in results))


if __name__ == "__main__":
    main()
