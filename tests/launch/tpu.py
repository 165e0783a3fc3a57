"""What the tests of launch/tpu.sh share."""

# Trains until it is told to stop, and takes a moment to save.
LONG_JOB = """
[ "$1" = train ] || exit 0
trap 'sleep 0.1; touch "$CLOUD/saved$WORKER"; exit 143' TERM
touch "$CLOUD/training$WORKER"
until [ -e "$CLOUD/finish" ] || [ $SECONDS -gt 60 ]; do sleep 0.2; done
"""


def command(*arguments):
    return "launch/tpu.sh", "--zone", "z", *arguments


def gcloud_calls(box, verb=None):
    """The launcher's calls, without those of the workers."""
    return [call for call in box.calls("gcloud") if verb is None or verb in call[:4]]


def deadline_of(create):
    [deadline] = [word for word in create if word.startswith("--metadata=")]
    return int(deadline.rpartition("=")[2])


def preempt(box):
    (box.cloud / "next").write_text("OFFLINE\nSUSPENDING SERVICE\nSUSPENDED SERVICE\n")
    (box.cloud / "next").replace(box.cloud / "states")
    box.kill("worker?/guard-group", "worker?/.t2t-job/group")


def exists(box):
    return (box.cloud / "states").exists()


def wait_for_training(box):
    box.wait_until(lambda: all((box.cloud / f"training{rank}").exists() for rank in (0, 1)))
