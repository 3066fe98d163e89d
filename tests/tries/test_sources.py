import subprocess
import sys

from seqlab.tries import sources

SECRET = "hf_" + "a1B2" * 8


def test_a_version_runs_as_it_was_and_holds_no_secret(tmp_path):
    package = tmp_path / "project/src/lab"
    package.mkdir(parents=True)
    (package / "__init__.py").write_text("")
    (package / "gone.py").write_bytes(b"# coding: latin-1\r\nWORD = 'caf\xe9'\r\n")
    (tmp_path / "project/words.txt").write_text("beside")
    main = f"""from pathlib import Path
from lab.gone import WORD
KEY = "{SECRET}"
print(ascii(WORD), KEY, (Path(__file__).resolve().parents[2] / "words.txt").read_text(), 1)
"""
    (package / "main.py").write_text(main)
    modules = {f"lab.{x}": str(package / f"{x}.py") for x in ("gone", "main")}
    stored = sources.read_sources(package.iterdir())
    assert SECRET not in str(stored)

    (package / "gone.py").unlink()
    (package / "main.py").write_text(edited := main.replace(", 1)", ", 2)"))
    version = {"sources": stored, "modules": modules, "config_folders": []}
    version["working_dir"] = str(tmp_path / "project")
    (root,), _ = sources.restore_version(version, tmp_path / "project/logs/copy")
    output = subprocess.check_output([sys.executable, "-m", "lab.main"], cwd=root, text=True)
    assert output.split() == [r"'caf\xe9'", SECRET, "beside", "1"]
    assert (package / "main.py").read_text() == edited and not (package / "gone.py").exists()

    diff = sources.diff(stored, sources.read_sources(package.iterdir()))
    assert "read_text(), 2)" in diff and "-WORD" in diff and SECRET not in diff
