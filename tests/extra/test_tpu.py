"""Compiles the real training step for TPUs. It needs libtpu, and no TPU."""

import json

from tests.support import t2t


def plan(*arguments):
    return json.loads(t2t("plan", *arguments, "--json")[0])


SHALLOW = "--set=model.encoder_layers=1", "--set=model.decoder_layers=1"


def test_base_fits_a_v5e_8():
    result = plan("base", "--hardware", "v5e-8")
    assert (result["method"], result["fits"], result["devices"]) == ("compiled", True, 8)
    assert 12 * result["parameters"] < result["bytes_per_device"] < result["device_memory"]


def test_fsdp_holds_less_than_whole_copies_on_a_pod_slice():
    whole, sharded = (
        plan("big", "--hardware", "v5e-16", *SHALLOW, f"--set=parallel.strategy={strategy}")
        for strategy in ("mesh", "fsdp")
    )
    assert sharded["bytes_per_device"] < whole["bytes_per_device"] - 4 * whole["parameters"]


def test_a_batch_that_is_too_large_gets_the_accumulation_that_it_needs():
    huge = "--set=train.batch_tokens=524288", "--set=train.accumulate=1"
    result = plan("base", "--hardware", "v5e-4", *SHALLOW, *huge)
    assert not result["fits"]
    assert result["accumulate"] > 1
