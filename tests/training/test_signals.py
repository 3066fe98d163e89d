import os
import signal
import subprocess
import sys
import time
from contextlib import suppress
from pathlib import Path

import pytest

from tests.helpers import status


def has_a_starting_rank(group):
    for folder in Path("/proc").glob("[0-9]*"):
        with suppress(OSError):
            if (
                os.getpgid(int(folder.name)) == group
                and b"spawn_main" in (folder / "cmdline").read_bytes()
            ):
                return True
    return False


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_signal_while_a_rank_starts_ends_the_launcher(tmp_path):
    command = Path(sys.executable).with_name("seqlab-train"), "trainer=ddp_sim", "hydra.run.dir=run"
    launcher = subprocess.Popen(command, cwd=tmp_path, start_new_session=True)
    try:
        while launcher.poll() is None and not has_a_starting_rank(launcher.pid):
            time.sleep(0.05)
        time.sleep(0.5)  # the launcher is now writing to the rank, which is busy with its imports
        os.killpg(launcher.pid, signal.SIGTERM)
        assert launcher.wait(60) == 128 + signal.SIGTERM
    finally:
        with suppress(ProcessLookupError):
            os.killpg(launcher.pid, signal.SIGKILL)
    assert status(tmp_path / "run")["state"] == "interrupted"
