"""launch/tpu.sh against a stand-in for gcloud, with two workers."""

import json
import os
import shlex
import signal
import time

import pytest

# Trains until it is told to stop, and takes a moment to save.
LONG_JOB = """
[ "$1" = train ] || exit 0
trap 'sleep 0.3; touch "$CLOUD/saved$WORKER"; exit 143' TERM
touch "$CLOUD/training$WORKER"
until [ -e "$CLOUD/finish" ] || [ $SECONDS -gt 60 ]; do sleep 0.05; done
"""


@pytest.fixture
def box(sandbox):
    sandbox.add_gcloud()
    sandbox.recorder("make", 'mkdir -p .venv/bin; cp "$(command -v t2t)" .venv/bin')
    sandbox.program("python3", "true")
    sandbox.recorder("t2t", '[ "$1$WORKER" != evaluate1 ] || echo "BLEU 27.3"')
    yield sandbox
    (sandbox.cloud / "finish").touch()


def command(*arguments):
    return "launch/tpu.sh", "--zone", "z", *arguments


def gcloud_calls(box, verb=None):
    log = box.cloud / "calls"
    calls = map(json.loads, log.read_text().splitlines() if log.exists() else [])
    return [call for call in calls if verb in (None, call[3])]


def exists(box):
    return (box.cloud / "states").exists()


def wait_for_training(box):
    deadline = time.monotonic() + 30
    while not all((box.cloud / f"training{rank}").exists() for rank in (0, 1)):
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_all_goes_from_nothing_to_bleu_and_back_with_every_value_intact(box):
    odd = box.awkward
    config, run = f"{odd}.yaml", f"gs://bucket/{odd}"
    (box.checkout / config).touch()
    options = ["--set", f"key={odd}", "", "--zone=not-ours"]
    arguments = ["all", "--spot", "--type=v5e-16", "--project", odd, "--", *options]
    result = box.run(*command(*arguments), CONFIG=config, RUN=run)

    assert "BLEU 27.3" in result.stdout
    for rank in (0, 1):
        assert box.calls(f"make{rank}") == [["install", "ACCELERATOR=tpu"]]
        assert box.calls(f"t2t{rank}") == [
            ["train", config, "--out", run, *options],
            ["evaluate", run],
        ]
    [create] = gcloud_calls(box, "create")
    assert {"--spot", "--accelerator-type=v5litepod-16"} < set(create)
    assert "--runtime-version=v2-alpha-tpuv5-lite" in create
    assert all(call[-2:] == ["--zone=z", f"--project={odd}"] for call in gcloud_calls(box))
    assert not exists(box)
    assert "no TPU named t2t-jax" in result.stderr


def test_one_action_at_a_time(box):
    for name in ("private.key", "untracked.txt", "deleted.txt"):
        (box.checkout / name).touch()
    box.run("git", "add", "deleted.txt")
    (box.checkout / "deleted.txt").unlink()
    box.program("t2t", f'echo "cache $T2T_CACHE_DIR"\n{LONG_JOB}')

    assert "launch/tpu.sh delete --name=t2t-jax --zone=z" in box.run(*command("create")).stderr
    assert "--spot" not in gcloud_calls(box, "create")[0]
    box.run(*command("setup"))
    uploaded = {path.name for path in (box.cloud / "worker1/t2t-jax").iterdir()}
    assert uploaded == {".gitignore", ".venv", "configs", "launch", "untracked.txt"}
    box.run(*command("run"), T2T_CACHE_DIR="/on/my/laptop")
    wait_for_training(box)
    assert box.run(*command("status")).stdout == "t2t-jax: ACTIVE\n" + 2 * "job: running\n"
    box.run(*command("stop"))
    assert len(list(box.cloud.glob("saved?"))) == 2
    assert box.run(*command("logs")).stdout.count("cache gs://bucket/t2t-cache") == 2
    box.run(*command("delete"))
    box.run(*command("delete"))
    assert box.run(*command("status")).stdout == "t2t-jax: ABSENT\n"


def test_a_preempted_tpu_is_replaced_and_the_same_command_runs_again(box):
    box.recorder("t2t", LONG_JOB)
    launcher = box.start(*command("all", "--spot"))
    wait_for_training(box)
    (box.cloud / "states").write_text("OFFLINE\nSUSPENDING SERVICE\nSUSPENDED SERVICE")
    for group in box.cloud.glob("worker?/.t2t-job/group"):
        os.killpg(int(group.read_text()), signal.SIGKILL)
    (box.cloud / "finish").touch()

    assert "preempted" in box.finish(launcher).stderr
    assert len(gcloud_calls(box, "create")) == 2
    train = ["train", "base", "--out", "gs://bucket/run"]
    assert box.calls("t2t0") == [train, train, ["evaluate", "gs://bucket/run"]]
    assert not exists(box)


def test_a_tpu_that_its_owner_deletes_is_not_replaced(box):
    box.program(
        "t2t", 'echo "SUSPENDING USER" >"$CLOUD/new$WORKER"; cp "$CLOUD"/{new$WORKER,states}'
    )
    box.run(*command("all", "--spot"), status=1)
    assert len(gcloud_calls(box, "create")) == 1


@pytest.mark.parametrize(("status", "tries"), [(2, 1), (1, 3)])
def test_a_crash_is_tried_again_but_a_mistake_is_not(box, status, tries):
    box.recorder("t2t", f'[ "$WORKER" = 0 ] || {{ echo trouble >&2; exit {status}; }}')
    assert "trouble" in box.run(*command("all"), status=status).stdout
    assert len(box.calls("t2t1")) == tries
    assert not exists(box)


@pytest.mark.parametrize("keep", [[], ["--keep"]])
def test_a_failed_install_leaves_a_tpu_only_on_request(box, keep):
    box.program("make", "exit 2")
    result = box.run(*command("all", *keep), status=2)
    assert exists(box) == ("To stop paying" in result.stderr) == bool(keep)


@pytest.mark.parametrize("status", [0, 2])
def test_a_tpu_that_was_there_before_is_deleted_only_after_success(box, status):
    box.program("t2t", f"exit {status}")
    box.run(*command("create"))
    result = box.run(*command("all"), status=status)
    assert exists(box) == ("To stop paying" in result.stderr) == bool(status)


@pytest.mark.parametrize(("file", "text"), [("refuse", ""), ("grant", "ACCEPTED\nFAILED")])
def test_a_refused_request_is_not_repeated(box, file, text):
    (box.cloud / file).write_text(text)
    box.run(*command("all"), status=1)
    assert len(gcloud_calls(box, "create")) == 1
    assert not exists(box)


def test_a_job_outlives_ctrl_c_and_another_launch_and_can_be_rejoined(box):
    box.recorder("t2t", LONG_JOB)
    launcher = box.start(*command("all"))
    wait_for_training(box)
    os.killpg(launcher.pid, signal.SIGINT)
    assert "To stop paying" in box.finish(launcher, 130).stderr

    assert "Another job" in box.run(*command("all"), status=2, CONFIG="big").stderr
    box.run(*command("run"))
    assert exists(box)
    assert len(box.calls("make0")) == len(box.calls("t2t0")) == 1


def test_a_dry_run_prints_commands_that_work(box):
    run = f"gs://bucket/{box.awkward}".replace("\n", "")
    result = box.run(*command("all", "--dry-run"), RUN=run)
    assert not gcloud_calls(box)
    assert "To stop paying" in result.stderr
    lines = [shlex.split(line) for line in result.stdout.splitlines()]
    assert [line[4] for line in lines] == ["create", "scp", "ssh", "ssh", "ssh", "delete"]
    [remote] = [word for word in lines[3] if word.startswith("--command=")]
    assert shlex.split(remote)[-2:] == ["base", run]


@pytest.mark.parametrize(
    ("arguments", "env", "message"),
    [
        ([], {}, "Usage"),
        (["all"], {"RUN": ""}, "RUN=gs://"),
        (["all"], {"RUN": "runs/base"}, "RUN=gs://"),
        (["all"], {"CONFIG": "bsae"}, "Give a preset"),
        (["all"], {"CONFIG": "private.yaml"}, "git does not ignore"),
        (["all"], {"CONFIG": "../outside.yaml"}, "in this checkout"),
        (["all", "--steps", "5"], {}, "after --"),
        (["all", "--type"], {}, "needs a value"),
        (["all", "--type", "h100"], {}, "--runtime"),
        (["all", "--name", "me@host"], {}, "lower-case"),
        (["create", "delete"], {}, "one action"),
    ],
)
def test_mistakes_are_refused_before_anything_is_billed(box, arguments, env, message):
    (box.checkout / "private.yaml").touch()
    (box.folder / "outside.yaml").touch()
    assert message in box.run(*command(*arguments), status=2, **env).stderr
    assert not gcloud_calls(box)
