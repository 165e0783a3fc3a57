"""Against MLflow's own local store, and Weights & Biases in offline mode."""

import json
import os
import sys
import time

import mlflow
import pytest

from t2t_jax.config import Config
from t2t_jax.runs import trackers
from tests import support


def test_both_follow_a_run_through_a_kill(tiny, tiny_run, tmp_path):
    run, store = tmp_path / "run", f"sqlite:///{tmp_path}/mlflow.db"
    env = {"MLFLOW_TRACKING_URI": store, "WANDB_MODE": "offline"}
    env |= dict.fromkeys(("WANDB_DIR", "WANDB_CACHE_DIR", "WANDB_CONFIG_DIR"), str(tmp_path))
    command = "train", tiny, "--out", run, "--set=train.trackers=[mlflow, wandb]"
    process = support.start(*command, env=env)
    support.wait_for_step(process, run, 10)
    process.kill()
    process.communicate()  # This also waits for the trackers, which share its standard error.
    _, errors = support.t2t(*command, env=env)
    assert "failed" not in errors
    assert support.weights_of(run / "model") == support.weights_of(tiny_run / "model")

    client = mlflow.MlflowClient(store)
    [stored] = client.search_runs([client.get_experiment_by_name("t2t-jax").experiment_id])
    assert (stored.info.status, stored.data.params["model.d_model"]) == ("FINISHED", "16")
    for key in ("loss", "dev_bleu"):
        history = client.get_metric_history(stored.info.run_id, key)
        assert sorted((each.step, each.value) for each in history) == support.curve(run, key)

    identity = json.loads((run / "trackers.json").read_text())["id"]
    logs = sorted(tmp_path.glob("wandb/offline-run-*/*.wandb"))
    assert {path.name for path in logs} == {f"run-{identity}.wandb"}
    assert all(repr(loss).encode() in logs[-1].read_bytes() for _, loss in support.curve(run))


def test_a_tracker_that_fails_is_a_warning(tiny, tiny_run, tmp_path):
    env = {"MLFLOW_TRACKING_URI": "nonsense://store"}
    _, errors = support.t2t(
        "train", tiny, "--out", tmp_path, "--set=train.trackers=[mlflow]", env=env
    )
    assert "warning: mlflow failed" in errors
    assert support.weights_of(tmp_path / "model") == support.weights_of(tiny_run / "model")


@pytest.mark.parametrize("script", ["exec sleep 600", "kill -9 $$"])
def test_one_that_hangs_or_crashes_holds_nothing_up(script, tmp_path, monkeypatch):
    (tmp_path / "python").write_text(f"#!/bin/sh\n{script}\n")
    os.chmod(tmp_path / "python", 0o755)
    monkeypatch.setattr(sys, "executable", str(tmp_path / "python"))
    monkeypatch.setattr(trackers, "_SECONDS_TO_FINISH", 0.2)
    records = []
    tracker = trackers.Tracker("mlflow", trackers.storage.locate(tmp_path), Config(), records)
    for step in range(5000):  # Far more than a pipe holds.
        records.append({"step": step, "time": time.time(), "loss": 1.0})
        tracker.update()
    tracker.finish(Config(), ended=True)
    assert tracker._process.wait() == -9
