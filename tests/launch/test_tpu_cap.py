"""The time cap of launch/tpu.sh, which must hold without the launcher."""

import os
import shlex
import signal
import time

import pytest

from tests.launch.tpu import (
    LONG_JOB,
    command,
    deadline_of,
    exists,
    gcloud_calls,
    preempt,
    wait_for_training,
)


@pytest.mark.parametrize(
    ("plan", "options", "cap"),
    [
        ({}, [], "3.0 hours and cost $28.8"),
        ({"data": "download"}, ["--price=2"], "3.0 hours and cost $6.00"),
        ({"data": "download"}, ["--price=2", "--no-prepare"], "4.0 hours and cost $8.00"),
        ({"seconds": 14400, "time_method": "minutes"}, ["--price=1"], "6.0 hours and cost $6.00"),
        ({"seconds": None, "time_method": None}, [], "24.0 hours"),
        ({}, ["--max-hours", "1.5", "--type=v4-8", "--price=2"], "1.5 hours and cost $3.00"),
    ],
)
def test_the_cap_comes_from_the_plan_and_is_printed_with_its_cost(box, plan, options, cap):
    box.plan(**plan)
    box.program("date", "echo 1000000")
    result = box.run(*command("all", "--dry-run", *options))
    assert f"run for {cap}" in result.stderr
    create = shlex.split(result.stdout.splitlines()[0])
    seconds = 3600 * float(cap.split()[0])
    assert deadline_of(create) == 1000000 + seconds
    assert f"--valid-until-duration={seconds - 300:.0f}s" in create


def test_hardware_that_t2t_cannot_plan_for_still_launches(box):
    box.plan("[[ $* != *--hardware* ]] || exit 2", seconds=None, time_method=None)
    result = box.run(*command("all", "--dry-run", "--type=v3-8", "--runtime=old"))
    assert "run for 24.0 hours." in result.stderr


def killed_launcher(box, *options):
    box.recorder("t2t", LONG_JOB)
    launcher = box.start(*command("all", *options))
    wait_for_training(box)
    os.killpg(launcher.pid, signal.SIGKILL)
    launcher.wait()
    launcher.stdout.close()
    launcher.stderr.close()


def test_a_killed_launcher_leaves_a_tpu_that_ends_itself_at_the_deadline(box):
    killed_launcher(box, "--max-hours=2")
    box.move_clock(hours=1.9)
    time.sleep(0.7)  # The guard looks twice.
    assert exists(box)
    box.move_clock(hours=2)
    box.wait_until(lambda: not exists(box))
    assert not gcloud_calls(box, "delete")


def test_a_killed_launcher_leaves_a_tpu_that_ends_itself_soon_after_the_job(box):
    killed_launcher(box, "--max-hours=20")
    (box.cloud / "finish").touch()
    box.wait_until(lambda: list(box.cloud.glob("worker?/t2t-jax.release")))
    box.move_clock(hours=0.3)
    box.wait_until(lambda: not exists(box))


def test_a_tpu_that_is_granted_but_never_set_up_ends_itself(box):
    box.run(*command("create"), RUN="")
    box.move_clock(hours=24)
    box.wait_until(lambda: not exists(box))


def test_a_new_launcher_keeps_the_deadline_of_a_preempted_tpu(box):
    box.run(*command("create"))
    box.kill("worker?/guard-group")
    (box.cloud / "states").write_text("SUSPENDED SERVICE\n")
    box.move_clock(hours=1)
    box.run(*command("create"))
    first, second = gcloud_calls(box, "create")
    assert deadline_of(first) == deadline_of(second)


def test_no_tpu_is_requested_after_the_deadline(box):
    box.recorder("t2t", LONG_JOB)
    launcher = box.start(*command("all", "--spot"))
    wait_for_training(box)
    box.move_clock(hours=2.95)
    preempt(box)
    assert "time cap" in box.finish(launcher, 124).stderr
    assert len(gcloud_calls(box, "create")) == 1
    assert not exists(box)


def test_a_tpu_that_could_not_delete_itself_runs_only_without_a_cap(box):
    (box.cloud / "forbid").touch()
    assert "roles/tpu.admin" in box.run(*command("all"), status=2).stderr
    assert not exists(box)
    assert not box.calls("t2t0")
    assert "no time cap" in box.run(*command("all", "--max-hours=none")).stderr
