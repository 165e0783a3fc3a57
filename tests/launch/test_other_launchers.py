"""The GPU, Slurm and set-up scripts against recorders. tests/extra has the real tools."""

import shlex

import pytest
import yaml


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
    sandbox.run("bash", "-c", task["run"], **env)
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
    assert direct == pasted


@pytest.mark.parametrize(
    ("arguments", "run", "message"),
    [
        (["all"], "s3://bucket/run", "RUN=gs://"),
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
    sandbox.program(str(sandbox.checkout / ".venv/bin/t2t"), "true")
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
    srun = ["srun", ".venv/bin/t2t"]
    train = [*srun, "train", "base", "--out", odd, "--set", odd]
    assert shlex.split(result.stdout) == [*train, *srun, "evaluate", odd]
    assert "scancel" in result.stderr


@pytest.mark.parametrize(
    ("srun", "state", "restarts", "status", "requeued"),
    [
        ("exit 0", "RUNNING", 0, 0, False),
        ("exit 2", "RUNNING", 0, 2, False),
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
