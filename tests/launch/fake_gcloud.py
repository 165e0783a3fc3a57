"""A stand-in for `gcloud compute tpus`. It records each call, and runs workers in local folders.

It knows only the flags that gcloud's reference gives for these commands. Files in $CLOUD steer it:
`states` holds the answers to the next `list` calls, the last of which stays; `refuse` fails
`create`; `grant` holds the states that the next new request goes through.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

CLOUD = Path(os.environ["CLOUD"])
WORKERS = [CLOUD / "worker0", CLOUD / "worker1"]
STATES = CLOUD / "states"
FLAGS = {
    "queued-resources create": "node-id accelerator-type runtime-version spot service-account",
    "queued-resources delete": "force",
    "queued-resources describe": "",
    "queued-resources list": "",
    "tpu-vm scp": "worker",
    "tpu-vm ssh": "worker command ssh-flag",
}


def main(arguments):
    with open(CLOUD / "calls", "a") as calls:
        print(json.dumps(arguments), file=calls)
    words = [word for word in arguments if not word.startswith("--")]
    flags = dict(word[2:].partition("=")[::2] for word in arguments if word.startswith("--"))
    command = " ".join(words[2:4])
    assert words[:2] == ["compute", "tpus"]
    assert flags["zone"]
    assert set(flags) <= {"zone", "project", "format", "quiet", *FLAGS[command].split()}
    states = STATES.read_text().splitlines() if STATES.exists() else []

    match words[3]:
        case "list":
            print("t2t-jax-other\tACTIVE\t")
            if states[1:]:
                STATES.write_text("\n".join(states[1:]))
            if states == [] or states[0] == "ABSENT":
                return 0
            if states[0] == "OFFLINE":
                return "ERROR: no connection"
            print("t2t-jax", *states[0].split(), sep="\t")
        case "create":
            if states or (CLOUD / "refuse").exists():
                return "ERROR: it exists already, or there is no quota"
            for home in WORKERS:
                home.mkdir()
            if (CLOUD / "grant").exists():
                (CLOUD / "grant").rename(STATES)
            else:
                STATES.write_text("WAITING_FOR_RESOURCES\nACTIVE")
        case "delete":
            assert {"force", "quiet"} <= set(flags)
            STATES.unlink()
            for home in WORKERS:
                shutil.rmtree(home, ignore_errors=True)
        case "scp" | "ssh" if states[:1] != ["ACTIVE"]:
            return "ERROR: the TPU is not ready"
        case "scp":
            assert (flags["worker"], words[-1]) == ("all", "t2t-jax:")
            for home in WORKERS:
                for source in words[4:-1]:
                    shutil.copy(source, home)
        case "ssh":
            assert flags["worker"] == "all"
            shells = [start(rank, flags["command"]) for rank in range(len(WORKERS))]
            return next(filter(None, [shell.wait() for shell in shells]), 0)
    return 0


def start(rank, command):
    """As under ssh, nothing of the caller's environment arrives."""
    home = WORKERS[rank]
    env = {"PATH": os.environ["PATH"], "HOME": str(home), "CLOUD": str(CLOUD), "WORKER": str(rank)}
    return subprocess.Popen(["sh", "-c", command], cwd=home, env=env)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
