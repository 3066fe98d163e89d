"""A real SLURM with two nodes, in namespaces of its own. scripts/fetch_slurm.sh unpacks it.

It has no authentication, so its network namespace has only a loopback device. Its GPUs are empty
files, which lets the sbatch scripts ask for them.
"""

import os
import shutil
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path

import psutil
import pytest

from tests.conftest import ROOT

HOME = ROOT / ".venv/slurm/usr"
CONFIG = """
ClusterName=tests
SlurmctldHost=localhost
SlurmUser=root
AuthType=auth/none
CredType=cred/none
PluginDir={plugins}
StateSaveLocation={folder}
SlurmctldPidFile={folder}/slurmctld.pid
SlurmctldLogFile={folder}/slurmctld.log
SlurmdSpoolDir={folder}/%n
SlurmdPidFile={folder}/%n.pid
SlurmdLogFile={folder}/%n.log
SlurmdParameters=config_overrides
ProctrackType=proctrack/linuxproc
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
GresTypes=gpu
NodeName=127.0.0.1 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17001 CPUs=16 Gres=gpu:2
NodeName=127.0.0.2 NodeHostname=localhost NodeAddr=127.0.0.1 Port=17002 CPUs=16 Gres=gpu:2
PartitionName=all Nodes=ALL Default=YES
"""
START = """
# With no address but 127.0.0.1, getaddrinfo would deny that there is IPv4.
ip link set lo up && ip address add 127.0.0.2/8 dev lo && hostname localhost || exit
slurmctld -D &
for node in 127.0.0.1 127.0.0.2; do slurmd -D -N $node -d "$(which slurmstepd)" & done
wait -n
"""


def wait_for(condition, seconds):
    end = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < end:
        time.sleep(0.5)
    return found


class Cluster:
    def __init__(self, first_process, environment):
        self.first_process, self.environment = first_process, environment

    def run(self, *command, cwd="/", check=True):
        enter = ["nsenter", f"--target={self.first_process}", "--net", "--pid", "--mount", "--uts"]
        command = [*enter, f"--wd={cwd}", *map(str, command)]
        done = subprocess.run(
            command, env=self.environment, capture_output=True, text=True, timeout=400
        )
        assert not (check and done.returncode), done.stdout + done.stderr
        return done.stdout.strip()

    def field(self, job, name):
        words = self.run("scontrol", "show", "job", "--oneliner", job).split()
        return dict(x.split("=", 1) for x in words if "=" in x)[name]

    def end_of(self, job, seconds=240):
        """Its last state. A requeued job starts again soon, where SLURM would wait 2 minutes."""

        def ended():
            if (state := self.field(job, "JobState")) == "PENDING":
                time.sleep(2)  # a node refuses a job in the second in which it has revoked it
                self.run("scontrol", "update", f"JobId={job}", "StartTime=now", check=False)
            return state not in ("PENDING", "RUNNING", "COMPLETING") and state

        return wait_for(ended, seconds)


@contextmanager
def running(folder):
    if not (HOME / "sbin/slurmctld").exists():
        pytest.skip("needs SLURM's programs, which scripts/fetch_slurm.sh unpacks")
    if os.geteuid() or not all(map(shutil.which, ["unshare", "nsenter", "ip"])):
        pytest.skip("starting SLURM needs root, unshare, nsenter and ip")
    (plugins,) = HOME.glob("lib/*/slurm-wlm")
    (folder / "slurm.conf").write_text(CONFIG.format(folder=folder, plugins=plugins))
    (folder / "gres.conf").write_text(f"Name=gpu File={folder}/gpu[0-1]\n")
    for number in 0, 1:
        (folder / f"gpu{number}").touch()
    programs = HOME / "bin", HOME / "sbin", Path(sys.executable).parent, os.environ["PATH"]
    environment = os.environ | {
        "PATH": os.pathsep.join(map(str, programs)),
        "LD_LIBRARY_PATH": f"{plugins}:{plugins.parent}",
        "SLURM_CONF": str(folder / "slurm.conf"),
        "PYTHONPATH": str(ROOT),
    }
    # When the namespace's first process ends, so do the daemons and all jobs.
    namespaces = ["--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
    with (folder / "start.log").open("w") as log:
        command = ["unshare", *namespaces, "bash", "-c", START]
        outer = psutil.Popen(command, env=environment, stdout=log, stderr=log)
    try:
        children = wait_for(lambda: outer.poll() is None and outer.children(), 5)
        cluster = Cluster(children and children[0].pid, environment)
        idle = "sinfo", "--noheader", "--states=idle", "--format=%D"
        if not (children and wait_for(lambda: cluster.run(*idle, check=False) == "2", 40)):
            pytest.skip(f"SLURM did not start: {(folder / 'start.log').read_text()[-300:]}")
        yield cluster
    finally:
        outer.kill()
