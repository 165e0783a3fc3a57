"""What launch/gpu.sh asks for, as SkyPilot's own command line and task parser read it."""

import json
import os
import shlex
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
VERSION = "0.14.1"
VENV = ROOT / ".venv-skypilot"  # Its pins and ours need not agree.
AWKWARD = "a b 'c' \"d\" $(e) `f` $HOME = ü"

# Runs `sky` up to the call that would go to its API server, and prints that call.
PARSE = """
import json, sys

def refuse(event, arguments):
    if event in ("socket.connect", "socket.getaddrinfo", "socket.sendto"):
        raise SystemExit(f"The parser tried to use the network: {arguments}")

sys.addaudithook(refuse)
import sky.jobs
from sky.client.cli import command

def show_launch(dag, name, *_, **__):
    [task] = dag.tasks
    # This is how SkyPilot decides whose credentials to leave out.
    identity = sky.skypilot_config.get_effective_workspace_region_config
    clouds = sorted(sky.utils.registry.CLOUD_REGISTRY)
    withheld = [x for x in clouds if identity(x, ("remote_identity",)) == "NO_UPLOAD"]
    print(json.dumps(task.to_yaml_config() | {"withheld": withheld}))
    sys.exit()

if sys.argv[2] == "launch":
    sky.jobs.launch = show_launch
else:
    command.jobs.commands[sys.argv[2]].callback = lambda **given: print(json.dumps(given))
command.cli(sys.argv[1:])
"""


@pytest.fixture(scope="module")
def python():
    installed = VENV / f".installed-{VERSION}"
    if not installed.exists():
        subprocess.run([sys.executable, "-m", "venv", VENV], check=True)
        subprocess.run([VENV / "bin/pip", "install", "-q", f"skypilot=={VERSION}"], check=True)
        installed.touch()
    return VENV / "bin/python"


@pytest.fixture
def sky(python, tmp_path):
    def parse(*arguments):
        # With no PATH and an empty home, it finds neither a cloud's tools nor credentials.
        env = {"PATH": "", "HOME": str(tmp_path), "SKYPILOT_DISABLE_USAGE_COLLECTION": "1"}
        env |= {"AWS_SECRET_ACCESS_KEY": "hush"}
        command = [python, "-c", PARSE, *arguments]
        return subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)

    return parse


@pytest.fixture
def launcher(sky, monkeypatch, tmp_path):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)

    def parse(*arguments, run=f"gs://bucket/{AWKWARD}"):
        monkeypatch.setenv("T2T", "true")  # It accepts any settings, and plans no time.
        monkeypatch.setenv("CONFIG", "big")
        monkeypatch.setenv("RUN", run)
        monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "hush")
        line = subprocess.check_output([ROOT / "launch/gpu.sh", "--dry-run", *arguments], text=True)
        result = sky(*shlex.split(line)[1:])
        assert result.returncode == 0, result.stdout + result.stderr
        return json.loads(result.stdout.splitlines()[-1])

    return parse


def test_every_option_arrives(launcher):
    options = ["--set", AWKWARD]
    machines = ["--spot", "--nodes=2", "--gpus=H100:8", "--infra=gcp/us-central1"]
    task = launcher("all", *machines, "--name=mine", "--yes", "--max-hours=2", "--", *options)
    assert (task["name"], task["num_nodes"]) == ("mine", 2)
    assert {"launch", ".skyignore"} < set(os.listdir(task["workdir"]))
    assert not Path(task["workdir"], VENV.name).exists()
    resources = task["resources"]
    assert resources["use_spot"]
    assert resources["accelerators"] == {"H100": 8}
    assert resources["infra"] == "gcp/us-central1"
    assert resources["network_tier"] == "best"
    assert resources["job_recovery"]["max_restarts_on_errors"] == 0
    assert resources["job_recovery"]["recover_on_exit_codes"] == [75, 143]
    assert int(task["envs"].pop("DEADLINE")) - time.time() == pytest.approx(7200, abs=120)
    assert shlex.split(task["envs"].pop("TRAIN_OPTIONS")) == options
    assert task["envs"] == {
        "CONFIG": "big",
        "RUN": f"gs://bucket/{AWKWARD}",
        "T2T_CACHE_DIR": "gs://bucket/t2t-cache",
    }


def test_the_default_is_one_machine_on_the_buckets_cloud(launcher):
    task = launcher("all")
    assert task["num_nodes"] == 1
    assert task["envs"]["TRAIN_OPTIONS"] == ""
    assert task["resources"]["accelerators"] == {"A100": 8}
    assert not task["resources"].get("use_spot")
    assert task["resources"]["infra"] == "gcp"
    assert task["withheld"] == ["aws", "azure", "kubernetes", "nebius", "oci", "ssh", "vast"]


def test_keys_for_s3_arrive_as_secrets(launcher):
    task = launcher("all", "--max-hours=none", run="s3://bucket/run")
    assert list(task["secrets"]) == ["AWS_SECRET_ACCESS_KEY"]
    assert task["envs"]["DEADLINE"] == ""
    assert "hush" not in str(task["envs"])


def test_the_other_actions(launcher):
    assert launcher("logs")["name"] == "t2t-jax"
    assert {"name": "t2t-jax", "yes": True}.items() < launcher("delete", "--yes").items()
    assert launcher("status")


def test_the_task_refuses_to_start_without_a_run(sky):
    result = sky("jobs", "launch", "launch/skypilot.yaml")
    assert result.returncode != 0
    assert "'RUN'" in result.stderr
