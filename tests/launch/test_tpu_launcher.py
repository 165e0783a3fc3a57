"""launch/tpu.sh against a stand-in for gcloud, with two workers."""

import os
import shlex
import signal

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


def test_all_goes_from_nothing_to_bleu_and_back_with_every_value_intact(box):
    odd = box.awkward
    config, run = f"{odd}.yaml", f"gs://bucket/{odd}"
    box.track(config)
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
    for call in gcloud_calls(box, "tpus"):
        assert call[-2:] == ["--zone=z", f"--project={odd}"]
    assert f"--project={odd}" in box.calls("gcloud0")[0]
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
    assert uploaded == {".gitignore", ".venv", "configs", "launch"}
    box.run(*command("run"), T2T_CACHE_DIR="/on/my/laptop")
    wait_for_training(box)
    assert box.run(*command("status")).stdout == "t2t-jax: ACTIVE\n" + 2 * "job: running\n"
    box.run(*command("stop"))
    assert len(list(box.cloud.glob("saved?"))) == 2
    assert box.run(*command("logs")).stdout.count("cache gs://bucket/t2t-cache") == 2
    box.run(*command("delete"))
    box.run(*command("delete"))
    assert box.run(*command("status")).stdout == "t2t-jax: ABSENT\n"


def test_a_preempted_tpu_is_replaced_and_resumes_with_the_same_deadline(box):
    box.recorder("t2t", LONG_JOB)
    launcher = box.start(*command("all", "--spot"))
    wait_for_training(box)
    box.move_clock(hours=1)
    preempt(box)
    (box.cloud / "finish").touch()

    assert "preempted" in box.finish(launcher).stderr
    first, second = gcloud_calls(box, "create")
    assert deadline_of(first) == deadline_of(second)
    train = ["train", "base", "--out", "gs://bucket/run"]
    assert box.calls("t2t0") == [train, train, ["evaluate", "gs://bucket/run"]]
    assert not exists(box)


def test_a_tpu_that_its_owner_deletes_is_not_replaced(box):
    box.program("t2t", 'echo "SUSPENDING USER" >new; mv new "$CLOUD/states"')
    box.run(*command("all", "--spot"), status=1)
    assert len(gcloud_calls(box, "create")) == 1


@pytest.mark.parametrize(("status", "tries"), [(2, 1), (1, 3), (75, 6)])
def test_a_failure_is_tried_again_but_a_mistake_is_not(box, status, tries):
    box.recorder("t2t", f'[ "$WORKER" = 0 ] || {{ echo trouble >&2; exit {status}; }}')
    assert "trouble" in box.run(*command("all"), status=status).stdout
    assert len(box.calls("t2t1")) == tries
    assert not exists(box)


def test_a_failed_install_and_a_transient_failure_both_resume(box):
    # make gives status 2 for any failure, and it fails here more often than one try can hide.
    install = 'mkdir -p .venv/bin; cp "$(command -v t2t)" .venv/bin'
    box.program("make", f'echo >>tries; [ "$(grep -c "" tries)" -gt 3 ] || exit 2; {install}')
    box.recorder("t2t", "[ -e failed ] || { touch failed; exit $((WORKER ? 75 : 1)); }")
    (box.cloud / "drop").touch()
    box.run(*command("all"))
    assert [call[0] for call in box.calls("t2t0")] == ["train", "train", "evaluate"]
    assert not exists(box)


def test_keep_leaves_the_tpu_until_its_deadline(box):
    assert "To stop paying" in box.run(*command("all", "--keep")).stderr
    assert exists(box)
    assert not list(box.cloud.glob("worker?/t2t-jax.release"))


@pytest.mark.parametrize(
    ("file", "text", "requests"), [("refuse", "", 3), ("grant", "ACCEPTED\nFAILED\n", 1)]
)
def test_a_refused_request_ends_the_launch(box, file, text, requests):
    (box.cloud / file).write_text(text)
    box.run(*command("all"), status=1)
    assert len(gcloud_calls(box, "create")) == requests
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
    assert all("--dry-run" in call for call in box.calls("laptop-t2t"))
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
        (["all"], {"CONFIG": "private.yaml"}, "files that git tracks"),
        (["all"], {"CONFIG": "../outside.yaml"}, "in this checkout"),
        (["all", "--steps", "5"], {}, "after --"),
        (["all", "--type"], {}, "needs a value"),
        (["all", "--type", "h100"], {}, "--runtime"),
        (["all", "--name", "me@host"], {}, "lower-case"),
        (["all", "--type", "v5e-big"], {}, "end in a size"),
        (["all", "--max-hours", "2h"], {}, "--max-hours takes"),
        (["all", "--max-hours", "0"], {}, "--max-hours takes"),
        (["all", "--price", "$3"], {}, "--price takes"),
        (["all", "--", "--train", "private.yaml"], {}, "would not be uploaded"),
        (["all", "--", "--set", "data.train=../outside.yaml"], {}, "would not be uploaded"),
        (["all", "--", "--set", "data.train=[a,private.yaml]"], {}, "'private.yaml' would not"),
        (["all"], {"RUN": "s3://bucket/run"}, "AWS_ACCESS_KEY_ID"),
        (["create", "delete"], {}, "one action"),
    ],
)
def test_mistakes_are_refused_before_anything_is_billed(box, arguments, env, message):
    (box.checkout / "private.yaml").touch()
    (box.folder / "outside.yaml").touch()
    assert message in box.run(*command(*arguments), status=2, **env).stderr
    assert not gcloud_calls(box)


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("data: {train: [a.en, private text.de]}", 2),
        ("data:\r\n  train:\r\n  - private text.de\r\n", 2),
        ("data:\n  train: 'private text.de'  # Mine.", 2),
        ("data:\n  train: gs://bucket/private text.de  # Was: private text.de\n", 0),
    ],
)
def test_a_file_that_the_config_names_must_be_uploaded_too(box, text, status):
    (box.checkout / "private text.de").touch()
    box.track("my.yaml", text)
    result = box.run(*command("all", "--dry-run"), status=status, CONFIG="my.yaml")
    assert ("'private text.de' would not be uploaded" in result.stderr) == bool(status)


@pytest.mark.parametrize(
    ("action", "check", "status"),
    [("all", "--dry-run", 2), ("create", "--dry-run", 2), ("all", "--preflight", 75)],
)
def test_a_wrong_setting_or_an_unreachable_bucket_rents_nothing(box, action, check, status):
    box.plan(f"[[ $* != *{check}* ]] || {{ echo trouble >&2; exit {status}; }}")
    assert "trouble" in box.run(*command(action, "--", "--steps", "5"), status=status).stderr
    assert box.calls("laptop-t2t")[0][-3:] == ["--steps", "5", "--dry-run"]
    assert not gcloud_calls(box)


def test_the_checks_count_on_the_laptops_downloads_only_if_it_prepares(box):
    box.plan("[[ -e $T2T_DATA_DIR ]] || exit 2")
    box.run(*command("all", "--dry-run"), T2T_DATA_DIR=str(box.folder))
    box.plan("[[ -n $T2T_DATA_DIR && ! -e $T2T_DATA_DIR ]] || exit 2")
    box.run(*command("all", "--dry-run", "--no-prepare"), T2T_DATA_DIR=str(box.folder))


def test_t2t_is_installed_for_the_checks_if_it_is_absent(box):
    box.recorder("make", 'mkdir -p .venv/bin; cp "$(command -v laptop-t2t)" .venv/bin/t2t')
    box.run(*command("all", "--dry-run"), T2T="", RUN="s3://bucket/run")
    assert box.calls("make") == [["install"], ["--silent", ".venv/.installed-s3"]]


def test_a_key_that_needs_a_passphrase_rents_nothing(box):
    box.program("ssh-add", "exit 1")
    box.program("ssh-keygen", "exit 255")
    assert "ssh-add" in box.run(*command("all"), status=2).stderr
    assert not gcloud_calls(box)


def test_a_missing_key_is_made_before_the_request(box):
    (box.folder / ".ssh/google_compute_engine").unlink()
    box.recorder("ssh-keygen", '[ ! -e "$CLOUD/states" ]')
    box.run(*command("create"))
    assert box.calls("ssh-keygen")[0][-1].endswith(".ssh/google_compute_engine")


@pytest.mark.parametrize(
    ("options", "quota"),
    [
        ([], "TPUV5sLitepodServingPerProjectPerZoneForTPUAPI"),
        (["--type=v5e-16", "--spot"], "TPUV5sPreemptibleLitepodPerProjectPerZoneForTPUAPI"),
    ],
)
def test_too_little_quota_is_named_before_the_request(box, options, quota):
    (box.cloud / "quota").write_text("4\n")
    assert quota in box.run(*command("all", *options), status=2).stderr
    assert not gcloud_calls(box, "create")


@pytest.mark.parametrize(("limit", "options"), [("-1", []), ("", []), ("4", ["--no-preflight"])])
def test_a_quota_that_is_unlimited_unknown_or_skipped_stops_nothing(box, limit, options):
    (box.cloud / "quota").write_text(limit)
    box.run(*command("create", *options))


def test_keys_for_s3_reach_the_workers_but_no_command_line(box):
    box.program("t2t", 'printf "%s|" "$T2T_CACHE_DIR" "$AWS_SECRET_ACCESS_KEY" >"$CLOUD/$WORKER"')
    secret = f"secret {box.awkward}"
    keys = {"AWS_ACCESS_KEY_ID": "id", "AWS_SECRET_ACCESS_KEY": secret}
    result = box.run(*command("all"), RUN="s3://bucket/run", **keys)
    assert (box.cloud / "1").read_text() == f"s3://bucket/t2t-cache|{secret}|"
    assert [".venv/.installed-s3"] in box.calls("make1")
    assert "secret " not in str(gcloud_calls(box)) + result.stdout + result.stderr
