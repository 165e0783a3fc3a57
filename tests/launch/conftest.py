"""A small checkout, and a PATH on which no real cloud tool, installer or scheduler can be found."""

import contextlib
import json
import os
import shutil
import signal
import subprocess
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
HARMLESS = """awk bash cat chmod cmp cp date dirname env flock git grep gzip mkdir mktemp mv rm sed
    setsid sh sleep sort tail tar timeout touch tr true uniq"""
PLAN = {"seconds": 900.0, "time_method": "peak", "devices": 8, "data": "prepared"}


class Sandbox:
    awkward = "a b 'c' \"d\" $(touch pwned) `touch pwned` $HOME;\\ * & ü\nx"

    def __init__(self, folder):
        self.folder = folder
        self.bin, self.cloud, self.checkout = folder / "bin", folder / "cloud", folder / "my repo"
        self.bin.mkdir()
        self.cloud.mkdir()
        for name in HARMLESS.split():
            if not (program := shutil.which(name)):
                pytest.skip(f"The workers' side needs {name}.")
            (self.bin / name).symlink_to(program)
        for name in ("launch", "configs"):
            shutil.copytree(ROOT / name, self.checkout / name)
        (self.checkout / ".gitignore").write_text("/private*\n")
        self.env = {"PATH": str(self.bin), "CLOUD": str(self.cloud), "HOME": str(folder)}
        self.env |= {"RUN": "gs://bucket/run", "T2T_POLL_SECONDS": "0.02"}
        self.env |= {"T2T": "laptop-t2t", "TMPDIR": str(folder)}
        self.plan()
        self.run("git", "init", "--quiet")
        self.run("git", "add", ".")

    def track(self, name, text=""):
        (self.checkout / name).parent.mkdir(parents=True, exist_ok=True)
        (self.checkout / name).write_text(text)
        self.run("git", "--literal-pathspecs", "add", "--force", name)

    def program(self, name, body):
        path = self.bin / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.unlink(missing_ok=True)
        path.write_text(f"#!/usr/bin/env bash\n{body}\n")
        path.chmod(0o755)

    def recorder(self, name, then=""):
        """A program whose calls `calls` returns, by worker."""
        log = f'"$CLOUD/{Path(name).name}${{WORKER:-}}.calls"'
        self.program(name, f"printf '%s\\0' \"$@\" $'\\1' >>{log}\n{then}")

    def calls(self, name):
        log = self.cloud / f"{name}.calls"
        calls = log.read_text().split("\1\0")[:-1] if log.exists() else []
        return [call.split("\0")[:-1] for call in calls]

    def plan(self, first="", **changes):
        """Stands in for the t2t with which a launcher checks a job. `first` can make it fail."""
        self.recorder("laptop-t2t", f"{first}\necho '{json.dumps(PLAN | changes)}'")

    def add_gcloud(self):
        self.recorder("gcloud", Path(__file__).with_name("fake_gcloud.sh").read_text())

    def move_clock(self, hours):
        """Puts `date` ahead, for the launcher and the workers alike."""
        now = f"echo $((EPOCHSECONDS + {round(3600 * hours)}))"
        self.program("next", f'if [ "$1" = +%s ]; then {now}; else {shutil.which("date")} "$@"; fi')
        (self.bin / "next").replace(self.bin / "date")

    def kill(self, *patterns):
        """Ends the process groups whose numbers the stand-ins wrote to these files."""
        for file in (file for pattern in patterns for file in self.cloud.glob(pattern)):
            with contextlib.suppress(ProcessLookupError, FileNotFoundError):
                os.killpg(int(file.read_text()), signal.SIGKILL)

    def wait_until(self, condition):
        deadline = time.monotonic() + 30
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def start(self, *command, **env):
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "stdin": subprocess.DEVNULL}
        return subprocess.Popen(
            command,
            cwd=self.checkout,
            env=self.env | env,
            text=True,
            process_group=0,
            # Tests that run as a background job would hand down an ignored Ctrl-C.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
            **pipes,
        )

    def run(self, *command, status=0, **env):
        return self.finish(self.start(*command, **env), status)

    def finish(self, process, status=0):
        try:
            out, err = process.communicate(timeout=120)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, 9)
            raise
        assert process.returncode == status, out + err
        assert not list(self.folder.rglob("pwned"))
        return subprocess.CompletedProcess(process.args, status, out, err)


@pytest.fixture
def sandbox(tmp_path):
    return Sandbox(tmp_path)


@pytest.fixture
def box(sandbox):
    """A sandbox for launch/tpu.sh. Other test files set up a `box` of their own."""
    sandbox.add_gcloud()
    sandbox.recorder("make", 'mkdir -p .venv/bin; cp "$(command -v t2t)" .venv/bin')
    sandbox.program("python3", "true")
    sandbox.recorder("t2t", '[ "$1$WORKER" != evaluate1 ] || echo "BLEU 27.3"')
    for name in ("ssh", "ssh-add"):
        sandbox.program(name, "true")
    (sandbox.folder / ".ssh").mkdir()
    (sandbox.folder / ".ssh/google_compute_engine").touch()
    yield sandbox
    (sandbox.cloud / "finish").touch()
    sandbox.kill("worker?/guard-group")
