"""launch/slurm.sbatch under a real single-node Slurm that listens on loopback only."""

import ipaddress
import json
import os
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
STEPS = 400
SETTINGS = """
ClusterName=test
SlurmctldHost={host}(127.0.0.1)
SlurmctldPort={ports[0]}
SlurmdPort={ports[1]}
CommunicationParameters=NoCtldInAddrAny,NoInAddrAny
SlurmUser=root
AuthInfo=socket={folder}/munge.socket
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=none
MailProg=/bin/true
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SlurmdParameters=config_overrides
SchedulerParameters=sched_interval=1,batch_sched_delay=0
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName=localhost NodeHostname={host} NodeAddr=127.0.0.1 CPUs=2 RealMemory=4000
PartitionName=low Nodes=localhost Default=YES PriorityTier=1
PartitionName=high Nodes=localhost PriorityTier=2
"""
SLOW_TO_SAVE = """#!/bin/sh
trap 'trap "" TERM; sleep 4; echo Saved.; exit 143' TERM
echo Training:
sleep 600 &
wait
"""


def wait_until(condition, explain=str, seconds=180):
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline, explain()
        time.sleep(0.1)


def install_slurm():
    if os.geteuid() != 0:
        pytest.skip("Slurm's daemons need root.")
    if all(map(shutil.which, ("slurmctld", "slurmd", "munged"))):
        return
    if not shutil.which("apt-get"):
        pytest.skip("Slurm is not installed, and there is no apt-get to install it.")
    subprocess.run(["apt-get", "-q", "update"], check=True)
    install = ["apt-get", "-qy", "install", "--no-install-recommends", "slurm-wlm", "munge"]
    subprocess.run(install, env=os.environ | {"DEBIAN_FRONTEND": "noninteractive"}, check=True)


def free_ports():
    with socket.create_server(("127.0.0.1", 0)) as a, socket.create_server(("127.0.0.1", 0)) as b:
        return a.getsockname()[1], b.getsockname()[1]


@pytest.fixture(scope="module")
def slurm():
    """Runs a Slurm command against the private cluster, and returns its output."""
    host = socket.gethostname().split(".")[0]
    if not ipaddress.ip_address(socket.gethostbyname(host)).is_loopback:
        pytest.skip(f"Slurm listens on the address of {host}, which is not loopback.")
    install_slurm()
    with ExitStack() as cleanup:
        # Not pytest's folder, which is too deep for a socket's name.
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory()))
        for name in ("state", "spool"):
            (folder / name).mkdir()
        (folder / "slurm.conf").write_text(
            SETTINGS.format(host=host, ports=free_ports(), folder=folder)
        )
        (folder / "munge.key").write_bytes(os.urandom(128))
        (folder / "t2t").write_text(
            f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m t2t_jax "$@"'
        )
        (folder / "t2t").chmod(0o755)
        env = {"PATH": os.environ["PATH"], "SLURM_CONF": str(folder / "slurm.conf")}
        env |= {"T2T": str(folder / "t2t"), "T2T_CACHE_DIR": str(folder / "cache")}
        env |= {"HOME": str(folder), "JAX_PLATFORMS": "cpu"}

        def run(*command):
            done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
            assert done.returncode == 0, done.stderr
            return done.stdout.strip()

        def daemon(*command):
            process = subprocess.Popen(command, env=env, stdin=subprocess.DEVNULL)
            cleanup.callback(process.wait, 30)
            cleanup.callback(process.terminate)

        files = {"socket": "socket", "key-file": "key", "pid-file": "pid", "seed-file": "seed"}
        paths = [f"--{flag}={folder}/munge.{suffix}" for flag, suffix in files.items()]
        folder.chmod(0o755)
        (folder / "munge.key").chmod(0o600)
        daemon("munged", "--foreground", *paths)
        wait_until((folder / "munge.socket").exists, seconds=20)
        daemon("slurmctld", "-D")
        daemon("slurmd", "-D", "-N", "localhost")
        wait_until(lambda: run("sinfo", "-h", "-p", "low", "-o", "%T") == "idle", seconds=30)
        yield run
        run("scancel", "--user=root")
        wait_until(lambda: not run("squeue", "-h"), seconds=60)


class Job:
    def __init__(self, slurm, folder):
        self.slurm, self.log = slurm, folder / "log"
        self.run = folder / "a 'b' \"c\" $(d)"
        sizes = ["--ntasks-per-node=2", "--cpus-per-task=1", "--mem=1G", f"--output={self.log}"]
        options = ["--steps", str(STEPS), "--set", "train.log_every=1"]
        # Only a signal leads to a checkpoint before the end.
        options += ["--set", f"train.checkpoint_every={STEPS}"]
        script = ["launch/slurm.sbatch", "demo", str(self.run), *options]
        self.id = slurm("sbatch", "--parsable", *sizes, *script)

    def output(self):
        return self.log.read_text() if self.log.exists() else ""

    def state(self):
        return self.slurm("squeue", "-h", "--states=all", "-j", self.id, "-o", "%T")

    def wait_for(self, *states):
        wait_until(lambda: self.state() in (*states, "FAILED"), self.output)
        assert self.state() in states, self.output()

    def wait_for_a_step(self):
        before = self.output().count("Training:")
        wait_until(
            lambda: self.output().count("Training:") > before or self.state() == "FAILED",
            self.output,
        )
        assert self.state() == "RUNNING", self.output()

    def restart(self):
        self.wait_for("PENDING")
        # Slurm would hold a requeued job for two minutes. At once, it would refuse to start it.
        self.slurm("scontrol", "update", f"JobId={self.id}", "StartTime=now+3")


def test_two_processes_train_through_a_time_limit_and_a_preemption(slurm, tmp_path):
    job = Job(slurm, tmp_path)
    job.wait_for_a_step()
    slurm("scancel", "--batch", "--signal=USR1", job.id)  # The warning; the next test waits for it.
    job.restart()
    job.wait_for_a_step()
    slurm("sbatch", "--partition=high", "--ntasks=2", "--mem=1G", "-o", "/dev/null", "--wrap=true")
    job.restart()
    job.wait_for("COMPLETED")

    output = job.output()
    assert "on 2 hosts" in output
    assert output.count("Stopped and saved") == output.count("Resuming from step") == 2
    assert output.count("Requeueing") == 1  # The second time, Slurm did it.
    assert output.count("Translations:") == 1
    rows = map(json.loads, (job.run / "metrics.jsonl").read_text().splitlines())
    assert [row["step"] for row in rows if "loss" in row] == list(range(1, STEPS + 1))


def test_slurm_warns_before_the_limit_and_a_cancelled_job_stays_cancelled(slurm, tmp_path):
    sleeper = tmp_path / "t2t"
    sleeper.write_text(SLOW_TO_SAVE)
    sleeper.chmod(0o755)
    job = Job(lambda *command: slurm("env", f"T2T={sleeper}", *command), tmp_path)
    job.wait_for_a_step()
    slurm("scontrol", "update", f"JobId={job.id}", "TimeLimit=5")
    job.wait_for("PENDING")
    slurm("scontrol", "update", f"JobId={job.id}", "TimeLimit=60")
    job.restart()
    job.wait_for_a_step()
    slurm("scancel", job.id)
    job.wait_for("CANCELLED")
    assert job.output().count("Requeueing") == 1
    assert job.output().count("Saved.") == 4, job.output()  # Two processes, stopped twice.
