import importlib.util
import re

from tests.conftest import ROOT

SPEC = importlib.util.spec_from_file_location("gpu_check", ROOT / "scripts/gpu_check.py")
SPEC.loader.exec_module(gpu_check := importlib.util.module_from_spec(SPEC))


def test_a_check_that_fails_or_hangs_is_reported_with_its_output():
    results = [
        gpu_check.run("hangs", ["-uc", "import time; print('began'); time.sleep(60)"], 1),
        gpu_check.run("fails", ["-c", "1 / 0"], 30),
        gpu_check.run("late", ["-c", "pass"], 0),
        gpu_check.run("works", ["-c", "print('torch 1.0')"], 30),
    ]
    assert [x.outcome.split()[0] for x in results] == ["stopped", "failed", "not", "passed"]
    text = gpu_check.report(results[-1], results, 2)
    assert results[0].seconds < 30 and "began" in text and "ZeroDivisionError" in text


def test_each_check_names_tests_that_exist():
    names = " ".join(re.findall(r"^def (test_\w+)", (ROOT / "tests/test_gpu.py").read_text(), re.M))
    assert all(words.split()[0] in names for words in gpu_check.TESTS.values())
