"""The GPU, Slurm and set-up scripts against recorders. tests/extra has the real tools."""

import re
import shlex
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


def test_values_reach_t2t_through_the_skypilot_task(sandbox):
    sandbox.recorder("sky")
    sandbox.recorder(str(sandbox.checkout / ".venv/bin/t2t"))
    run, options = f"gs://bucket/{sandbox.awkward}", ["--set", sandbox.awkward, ""]
    launch = ["launch/gpu.sh", "all", "--spot", "--nodes", "2", "--gpus=H100:8", "--", *options]
    assert "launch/gpu.sh delete" in sandbox.run(*launch, RUN=run, CONFIG="big").stderr

    [call] = sandbox.calls("sky")
    assert {"--use-spot", "--num-nodes=2", "--gpus=H100:8"} < set(call)
    assert "--yes" not in call
    env = dict(word.split("=", 2)[1:] for word in call if word.startswith("--env="))
    task = yaml.safe_load((sandbox.checkout / call[2]).read_text())
    assert set(env) == set(task["envs"])
    sandbox.run("bash", "-c", task["run"], T2T="", **env)
    assert sandbox.calls("t2t") == [["train", "big", "--out", run, *options], ["evaluate", run]]


def test_gpu_dry_run_prints_the_call_and_makes_none(sandbox):
    sandbox.recorder("sky")
    options = ["--", sandbox.awkward]
    printed = sandbox.run("launch/gpu.sh", "all", "--dry-run", *options)
    assert not sandbox.calls("sky")
    assert "To stop paying" in printed.stderr
    sandbox.run("launch/gpu.sh", "all", *options)
    sandbox.run("sh", "-c", printed.stdout)
    direct, pasted = sandbox.calls("sky")
    lasting = [
        [x for x in call if not re.search("DEADLINE|workdir", x)] for call in (direct, pasted)
    ]
    assert lasting[0] == lasting[1]


@pytest.mark.parametrize(
    ("check", "options"), [("--dry-run", ["--dry-run"]), ("--dry-run", []), ("--preflight", [])]
)
def test_a_wrong_setting_or_bucket_rents_no_gpu(sandbox, check, options):
    sandbox.recorder("sky")
    sandbox.plan(f"[[ $* != *{check}* ]] || exit 2")
    assert not sandbox.run("launch/gpu.sh", "all", *options, status=2).stdout
    assert not sandbox.calls("sky")


def test_the_gpu_cap_is_planned_for_all_machines_and_printed_with_its_cost(sandbox):
    sandbox.program("date", "echo 1000000")
    result = sandbox.run("launch/gpu.sh", "all", "--dry-run", "--gpus=H100:8", "--nodes=2")
    assert sandbox.calls("laptop-t2t")[-1][-3:] == ["--dry-run", "--hardware", "h100-16"]
    assert "3.0 hours and cost $528.00" in result.stderr
    assert f"--env=DEADLINE={1000000 + 3 * 3600} " in result.stdout


@pytest.mark.parametrize(
    ("options", "best"),
    [
        ("--nodes=2 --gpus=H100:8", True),
        ("--nodes=2 --infra=aws/us-east-1", True),
        ("--nodes=2 --network-tier=best", True),
        ("--gpus=H100:8", False),
        ("--nodes=2 --infra=gcp", False),
        ("--nodes=2 --gpus=H100:8 --infra=lambda", False),
    ],
)
def test_several_machines_get_the_fast_network_where_there_is_one(sandbox, options, best):
    printed = sandbox.run("launch/gpu.sh", "all", "--dry-run", *options.split()).stdout
    assert ("--network-tier=best" in printed) == best


def test_keys_for_s3_go_to_skypilot_by_name_and_only_if_needed(sandbox):
    launch, keys = ["launch/gpu.sh", "all", "--dry-run"], {"AWS_SECRET_ACCESS_KEY": "hush"}
    printed = sandbox.run(*launch, RUN="s3://bucket/run", **keys).stdout
    assert "--secret=AWS_SECRET_ACCESS_KEY " in printed
    assert "T2T_CACHE_DIR=s3://bucket/t2t-cache" in printed
    assert "hush" not in printed
    assert "AWS" not in sandbox.run(*launch, **keys).stdout


def run_task(sandbox, block, body, seconds, status, **env):
    """Runs a block of the task with `seconds` to train. Returns whether SkyPilot would retry."""
    task = yaml.safe_load((sandbox.checkout / "launch/skypilot.yaml").read_text())
    (sandbox.checkout / "scripts").mkdir()
    (sandbox.checkout / "scripts/make_env.sh").touch()
    sandbox.recorder("t2t", body)
    sandbox.program("date", "echo 1000000")
    env |= {"CONFIG": "base", "T2T": "t2t", "DEADLINE": str(1000300 + seconds)}
    sandbox.run("bash", "-c", task[block], status=status, **env)
    recovery = task["resources"]["job_recovery"]
    return bool(recovery["max_restarts_on_errors"]) or status in recovery["recover_on_exit_codes"]


@pytest.mark.parametrize(("status", "retried"), [(2, False), (1, False), (75, True), (143, True)])
def test_skypilot_retries_only_what_may_pass(sandbox, status, retried):
    assert run_task(sandbox, "run", f"exit {status}", 60, status, SKYPILOT_NUM_NODES="2") == retried


def test_a_job_saves_and_ends_at_its_deadline(sandbox):
    slow = """trap 'sleep 0.1; touch "$CLOUD/saved"; exit 143' TERM; sleep 30 & wait"""
    assert not run_task(sandbox, "run", slow, 1, 124)
    assert (sandbox.cloud / "saved").exists()
    assert len(sandbox.calls("t2t")) == 1


@pytest.mark.parametrize("block", ["setup", "run"])
def test_a_machine_that_arrives_after_the_deadline_ends_at_once(sandbox, block):
    assert not run_task(sandbox, block, "true", 0, 124)
    assert not sandbox.calls("t2t")


def test_a_job_reports_a_failed_install_as_transient(sandbox):
    sandbox.recorder("make", "exit 2")
    sandbox.program(str(sandbox.checkout / ".venv/bin/python"), "echo yes")
    sandbox.run("launch/job.sh", "base", "run", status=75)
    assert len(sandbox.calls("make")) == 3


@pytest.mark.parametrize("script", ["launch/job.sh", "launch/slurm.sbatch"])
def test_pips_cuda_comes_before_the_machines_own(sandbox, script):
    cublas = sandbox.checkout / ".venv/lib/python3.12/site-packages/nvidia/cublas/lib"
    cublas.mkdir(parents=True)
    sandbox.program(str(sandbox.checkout / ".venv/bin/t2t"), 'echo "$LD_LIBRARY_PATH"')
    sandbox.program("srun", '"$@"')
    env = {"T2T": "", "SLURM_JOB_ID": "7", "LD_LIBRARY_PATH": "/cuda:/driver"}
    assert sandbox.run(script, "base", "run", **env).stdout == 2 * f"{cublas}:/cuda:/driver\n"


def test_docker_commands_for_gpus_enlarge_shared_memory():
    text = "".join((ROOT / name).read_text() for name in ("docs/cloud.md", "launch/Dockerfile"))
    commands = [line for line in text.splitlines() if "docker run" in line]
    assert commands
    assert all("--shm-size" in line for line in commands)


@pytest.mark.parametrize(
    ("arguments", "run", "message"),
    [
        (["all"], "runs/base", "RUN=gs://"),
        (["all", "--network-tier=fast"], "gs://bucket/run", "--network-tier"),
        (["all", "--nodes", "0"], "gs://bucket/run", "--nodes"),
        (["all"], "gs://bucket/run", "sky is not installed"),
    ],
)
def test_gpu_mistakes(sandbox, arguments, run, message):
    assert message in sandbox.run("launch/gpu.sh", *arguments, status=2, RUN=run).stderr


@pytest.mark.parametrize("answer", ["yes", ""])
def test_a_job_installs_tensorflow_only_to_build_data(sandbox, answer):
    sandbox.recorder("make")
    sandbox.program(str(sandbox.checkout / ".venv/bin/python"), f"echo {answer}")
    sandbox.run("launch/job.sh", "base", "run")
    assert sandbox.calls("make") == ([[".venv/.installed-tfds"]] if answer else [])


@pytest.fixture
def vm(sandbox):
    for name in ("make", "sudo", "apt-get", str(sandbox.checkout / ".venv/bin/python")):
        sandbox.recorder(name)
    sandbox.program("id", "echo 1000")
    return sandbox


def test_a_bare_vm_gets_its_tools_and_cuda_jax(vm):
    vm.program("nvidia-smi", "echo 550.54.15; echo 550.54.15")
    assert "billed" in vm.run("launch/setup_vm.sh").stderr
    assert vm.calls("sudo")[-1][-3:] == ["install", "make", "python3-venv"]
    assert vm.calls("make") == [["install", "ACCELERATOR=cuda"]]
    assert len(vm.calls("python")) == 1


@pytest.mark.parametrize("nvidia_smi", ["echo 470.82.01", "echo It has failed; exit 9"])
def test_a_driver_is_installed_only_on_request(vm, nvidia_smi):
    vm.program("nvidia-smi", nvidia_smi)
    assert "--install-driver" in vm.run("launch/setup_vm.sh", status=2).stderr
    assert "make install" in vm.run("launch/setup_vm.sh", "--dry-run").stdout
    printed = vm.run("launch/setup_vm.sh", "--install-driver", "--dry-run").stdout
    assert printed.endswith("sudo ubuntu-drivers install\n")
    assert not list(vm.cloud.iterdir())


def test_slurm_dry_run(sandbox):
    odd = sandbox.awkward
    result = sandbox.run("launch/slurm.sbatch", "--dry-run", "base", odd, "--set", odd)
    srun = ["srun", "laptop-t2t"]
    train = [*srun, "train", "base", "--out", odd, "--set", odd]
    assert shlex.split(result.stdout) == [*train, *srun, "evaluate", odd]
    assert "scancel" in result.stderr
    assert sandbox.calls("laptop-t2t") == [[*train[2:], "--dry-run"]]
    sandbox.plan("exit 2")
    sandbox.run("launch/slurm.sbatch", "--dry-run", "base", "run", status=2)


@pytest.mark.parametrize(
    ("srun", "state", "restarts", "status", "requeued"),
    [
        ("exit 0", "RUNNING", 0, 0, False),
        ("exit 2", "RUNNING", 0, 2, False),
        ("exit 75", "RUNNING", 0, 75, True),
        ("exit 143", "RUNNING", 0, 143, True),
        ("exit 143", "COMPLETING", 0, 143, False),
        ("exit 143", "RUNNING", 100, 2, False),
        ("sleep 0.1; kill -USR1 $PPID; sleep 0.1; exit 1", "RUNNING", 0, 1, True),
        ("sleep 0.1; kill -USR1 $PPID; sleep 0.1", "RUNNING", 0, 143, True),  # Yet to be scored.
    ],
)
def test_slurm_requeues_only_an_interrupted_job(sandbox, srun, state, restarts, status, requeued):
    sandbox.program("srun", srun)
    sandbox.program("squeue", f"echo {state}")
    sandbox.recorder("scancel")
    sandbox.recorder("scontrol")
    env = {"SLURM_JOB_ID": "7", "SLURM_RESTART_COUNT": str(restarts), "T2T": "true"}
    sandbox.run("launch/slurm.sbatch", "base", "run", status=status, **env)
    assert sandbox.calls("scontrol") == requeued * [["requeue", "7"]]
    assert sandbox.calls("scancel") == ("USR1" in srun) * [["--signal=TERM", "7"]]
