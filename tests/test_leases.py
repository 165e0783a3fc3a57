"""The lease on a folder in a bucket, through the real gs:// and s3:// clients."""

import errno
import fcntl
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from t2t_jax import storage
from t2t_jax.checkpoint.run_folder import RunFolder
from t2t_jax.errors import UserError
from t2t_jax.storage import leases
from tests.buckets import bucket, served  # noqa: F401


@pytest.fixture
def run(bucket, monkeypatch):  # noqa: F811
    monkeypatch.setenv("T2T_LEASE_SECONDS", "1")
    monkeypatch.setattr(leases, "_leases", {})
    return storage.locate(bucket) / "run"


def holder_of(run):
    """Another job's lease, which nothing renews."""
    held = leases._Lease(run)
    assert held.wait_until_free()
    held.renew()
    return held


def test_a_live_job_keeps_its_lease_and_hands_it_back(run, monkeypatch):
    assert not storage.is_leased(run)
    monkeypatch.setenv("T2T_LEASE_SECONDS", "6")
    with storage.lease(run, "taken"):
        assert storage.is_leased(run)
        with pytest.raises(UserError, match="taken"), storage.lease(run, "taken"):
            pass
        storage.write_file(run / "file", "mine")
    monkeypatch.setattr(time, "sleep", lambda _: pytest.fail("It waited for a free lease."))
    with storage.lease(run, "taken"):
        pass
    assert len(storage.children(run / ".lock-lease")) == 2  # The last ticket and the clock.


def test_a_second_job_on_a_run_is_refused(run, monkeypatch):
    monkeypatch.setenv("T2T_LEASE_SECONDS", "6")
    with (
        RunFolder(run).lock(),
        pytest.raises(UserError, match="Another job"),
        RunFolder(run).lock(),
    ):
        pass
    RunFolder(run).require_usable()


def test_a_preflight_reports_a_run_that_is_in_use(run, monkeypatch, cli):
    monkeypatch.setenv("T2T_LEASE_SECONDS", "6")
    with RunFolder(run).lock():
        assert '"in_use": true' in cli("train", "demo", "--out", run, "--preflight")[1]


def test_a_disk_without_locks_has_a_lease_too(tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOSYS, "Function not implemented")

    monkeypatch.setattr(fcntl, "flock", no_locks)
    monkeypatch.setattr(leases, "_leases", {})
    run = tmp_path / "run"
    test_a_second_job_on_a_run_is_refused(run, monkeypatch)
    monkeypatch.setenv("T2T_LEASE_SECONDS", "1")
    leases._leases[f"{run}/"] = holder_of(run)
    holder_of(run)
    with pytest.raises(storage.LeaseLostError):
        storage.write_file(run / "file", "late")
    with pytest.raises(storage.LeaseLostError), storage.new_folder(run / "model", "model"):
        pass
    assert [path.name for path in storage.children(run)] == [".lock", ".lock-lease"]


def test_of_jobs_that_start_together_one_wins(run):
    rivals, together = [leases._Lease(run) for _ in range(6)], threading.Barrier(6)

    def wins(rival):
        together.wait()
        try:
            rival.renew()
        except storage.LeaseLostError:
            return False
        return True

    with ThreadPoolExecutor(6) as threads:
        assert sum(threads.map(wins, rivals)) == 1


@pytest.mark.parametrize("renewals", [0, 3])
def test_a_frozen_job_is_succeeded_and_then_writes_nothing(run, renewals):
    leases._leases[f"{run}/"] = holder_of(run)
    storage.write_file(run / "folder/file", "old")
    successor = holder_of(run)
    for _ in range(renewals):  # This frees the number that the frozen job will try next.
        successor.renew()
    for write in (
        lambda: storage.write_file(run / "folder/file", "late"),
        lambda: storage.remove_file(run / "folder/file"),
        lambda: storage.remove_folder(run / "folder"),
        lambda: storage.copy_within_bucket(run / "folder", run / "copy"),
    ):
        with pytest.raises(storage.LeaseLostError, match="Another job has taken over"):
            write()
    assert (run / "folder/file").read_text() == "old"
    assert not storage.children(run / "copy")
    storage.write_file(f"{run}-2/file", "elsewhere")
    successor.renew()


def test_a_frozen_job_that_nobody_succeeded_goes_on(run):
    held = leases._leases[f"{run}/"] = holder_of(run)
    held._renewed -= 3600
    storage.write_file(run / "file", "late")
    assert held._number == 2


def test_a_successor_goes_by_the_buckets_clock_and_the_holders_lifetime(run, monkeypatch):
    monkeypatch.setenv("T2T_LEASE_SECONDS", "600")
    holder_of(run)
    monkeypatch.setenv("T2T_LEASE_SECONDS", "1")
    monkeypatch.setattr(leases, "_now", lambda: time.time() + 3600)
    rival = leases._Lease(run)
    rival._number = 1
    assert 500 < rival._seconds_left() <= 601


@pytest.mark.parametrize("fault", [ConnectionResetError(), OSError(errno.ENOSYS, "no conditions")])
def test_a_lost_answer_or_a_simple_provider_does_not_cost_the_lease(run, monkeypatch, fault):
    held = leases._Lease(run)
    real, faults = held._bucket.pipe_file, [fault]

    def pipe_file(*arguments, **options):
        if not (faults and fault.errno == errno.ENOSYS):
            real(*arguments, **options)
        if faults:
            raise faults.pop()

    monkeypatch.setattr(held._bucket, "pipe_file", pipe_file)
    held.renew()
    assert held.hand_back()
