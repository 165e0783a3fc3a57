import json

import pytest

from t2t_jax import load_config
from t2t_jax.parallel.catalog import chip_of, parse_hardware
from t2t_jax.planning import plan
from t2t_jax.planning.roofline import modelled
from t2t_jax.training import estimates


@pytest.fixture
def estimate(cli, monkeypatch):
    """`t2t plan` as it is without the cuda extra."""
    monkeypatch.setattr(plan, "can_compile_for_gpus", lambda: False)
    monkeypatch.setattr("jax.config.update", lambda *_: None)
    return lambda *arguments: cli("plan", *arguments)


def test_without_the_extra_a_gpu_gets_an_estimate(estimate):
    _, out, _ = estimate("big", "--hardware", "v100-1", "--set", "train.accumulate=1")
    assert "only with train.accumulate=" in out
    assert "an estimate" in out
    assert "75% of the card's 40 GiB, or 32.2 GB" in estimate("base", "--hardware", "a100-8")[1]


@pytest.mark.parametrize(
    ("chips", "idle", "batch"), [(1, 0, 26112), (8, 0, 26624), (32, 6, 32768), (256, 154, 65536)]
)
def test_idle_chips_are_named_and_do_not_count_as_working(estimate, chips, idle, batch):
    _, out, errors = estimate("base", "--hardware", f"h100-{chips}", "--price", "36", "--json")
    result = json.loads(out)
    assert (result["idle_devices"], result["full_batch_tokens"]) == (idle, batch)
    assert (f"{idle} of {chips} devices" in errors) == bool(idle)
    assert (f"train.batch_tokens={batch} would" in errors) == bool(idle)
    a_row = result["flops_per_step"] / 102 / 989e12
    assert result["seconds_per_step"] == pytest.approx(-(-102 // chips) * a_row)
    assert result["cost"] == pytest.approx(result["seconds_per_step"] * 100_000 / 100)
    assert (
        estimates.idle_devices(load_config("base", [f"train.batch_tokens={batch}"]), chips, 1) == 0
    )


def test_without_the_extra_the_time_is_called_a_bound_that_no_run_reaches(estimate):
    out = estimate("base", "--hardware", "h100-8")[1]
    assert "the chips' 2.3 minutes, a bound from their peak rate that no run reaches" in out


def test_the_bill_counts_all_that_a_rented_machine_does(estimate):
    def planned(*arguments):
        return json.loads(estimate(*arguments, "--hardware", "h100-8", "--price=36", "--json")[1])

    base, french = planned("base"), planned("base-enfr")
    assert list(base["bill"]) == [
        "preparing",
        "compiling",
        "training",
        "validating",
        "saving",
        "scoring",
    ]
    assert min(base["bill"].values()) > 0
    assert base["total_seconds"] == pytest.approx(sum(base["bill"].values()))
    assert base["total_cost"] == pytest.approx(base["total_seconds"] / 100)
    assert french["bill"]["preparing"] > 4 * base["bill"]["preparing"]
    assert base["bill"]["training"] == pytest.approx(100_000 * base["host_seconds_per_step"])
    timed = planned("base", "--set=train.minutes=10")
    assert timed["total_seconds"] == pytest.approx(600 + timed["bill"]["scoring"])
    often = planned("base", "--set=train.validate_every=300")
    assert often["bill"]["validating"] > 4 * base["bill"]["validating"]
    unknown = planned("base", "--set=data.dataset=tfds:ted_hrlr_translate/pt_to_en")
    assert unknown["bill"]["preparing"] is None
    assert unknown["bill"]["compiling"] > base["bill"]["compiling"]


def test_a_t4_is_planned_in_float16(estimate):
    results = [
        json.loads(estimate("base", "--hardware=t4-1", f"--set=train.precision={x}", "--json")[1])
        for x in ("auto", "float32")
    ]
    assert results[0]["precision"] == "float16"
    assert 7 < results[1]["seconds"] / results[0]["seconds"] < 9  # The data sheet's 65 / 8.1.


def test_accumulation_can_leave_a_device_idle():
    assert estimates.idle_devices(load_config("base"), 8, accumulate=4) == 1


@pytest.mark.parametrize(
    ("options", "message"),
    [(["--hardware", "h100-8"], "needs the cuda extra"), ([], "need --hardware")],
)
def test_a_program_that_cannot_be_compiled_is_refused(estimate, tmp_path, options, message):
    status, _, errors = estimate("base", "--program", tmp_path / "step.txt", *options)
    assert (status, message in errors, list(tmp_path.iterdir())) == (2, True, [])


@pytest.mark.parametrize("price", ["$3", "3,50", "-1", "nan"])
def test_a_price_is_a_plain_number(estimate, price):
    with pytest.raises(SystemExit, match="2"):
        estimate("base", "--hardware", "h100-8", f"--price={price}")


def test_devices_are_found_in_the_catalog_by_the_names_that_jax_gives_them():
    kinds = "TPU v5 lite", "TPU v5", "TPU v6 lite", "NVIDIA A100-SXM4-40GB", "NVIDIA L40S", "cpu"
    peaks = [chip and chip.flops for chip in map(chip_of, kinds)]
    assert peaks == [197e12, 459e12, 918e12, 312e12, None, None]
    assert chip_of("NVIDIA A100 80GB PCIe") == parse_hardware("a100-80gb").chip
    assert chip_of("NVIDIA H100 80GB HBM3") == parse_hardware("h100").chip


PROGRAM = """HloModule step

%rows (table: f32[9000000,8], at: s32[]) -> f32[1000000,8] {
  %table = f32[9000000,8]{1,0} parameter(0)
  %at = s32[] parameter(1)
  ROOT %part = f32[1000000,8]{1,0} dynamic-slice(%table, %at, %at)
}

%body (x: bf16[8192,8192]) -> bf16[8192,8192] {
  %x = bf16[8192,8192]{1,0} parameter(0)
  ROOT %y = bf16[8192,8192]{1,0} dot(%x, %x), lhs_contracting_dims={1}, rhs_contracting_dims={0}
}

ENTRY %main (a: bf16[8192,8192], b: f32[9000000,8]) -> bf16[8192,8192] {
  %a = bf16[8192,8192]{1,0} parameter(0)
  %b = f32[9000000,8]{1,0} parameter(1)
  %c = s32[] constant(0)
  %tiny = s32[] add(%c, %c)
  %some = f32[1000000,8]{1,0} fusion(%b, %c), kind=kLoop, calls=%rows
  %sum = bf16[8192,8192]{1,0} all-reduce-start(%a), to_apply=%add
  %done = bf16[8192,8192]{1,0} all-reduce-done(%sum)
  ROOT %loop = bf16[8192,8192]{1,0} while(%a), body=%body, config={"known_trip_count":{"n":"3"}}
}
"""


def test_the_model_counts_launches_traffic_exchanges_and_products():
    result, matrix = modelled(PROGRAM, parse_hardware("h100").chip, 8), 2 * 8192**2
    copy, exchange = 64e6 / (0.9 * 3352e9), 1e-5 + 2 * matrix * 7 / 8 / (0.82 * 450e9)
    products = 3 * 2 * 8192**3 / (0.81 * 989e12)
    assert result.seconds == pytest.approx(3e-6 + copy + exchange + products)
    assert (result.kernels, result.memory_traffic) == (6, 12 + 64_000_004 + 9 * matrix)
