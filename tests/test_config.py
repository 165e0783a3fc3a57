import dataclasses

import pytest
import yaml

from t2t_jax import UserError, load_config
from t2t_jax.config import differences, parse_config, preset_names, to_yaml
from t2t_jax.config.loading import PRESETS
from t2t_jax.planning.plan import plan


def load_text(tmp_path, text):
    (tmp_path / "c.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    return load_config(tmp_path / "c.yaml")


@pytest.mark.parametrize("name", preset_names())
def test_presets_load_come_back_and_repeat_nothing(name):
    config = load_config(name)
    assert parse_config(to_yaml(config), "stored") == config
    own = yaml.safe_load((PRESETS / f"{name}.yaml").read_text())
    parents = own.pop("extends", [])
    for parent in [parents] if isinstance(parents, str) else parents[:1]:
        keys = {f"{section}.{key}" for section in own for key in own[section]}
        keys -= {"data.langs"} if "data.dataset" in keys else set()  # A new corpus clears them.
        assert keys <= differences(load_config(parent), config).keys()


@pytest.mark.parametrize(
    ("name", "millions", "peak"), [("base", 63, 6.99e-4), ("big", 214, 4.94e-4)]
)
def test_the_papers_sizes_and_rates(name, millions, peak):
    result = plan(load_config(name))
    assert round(result["parameters"] / 1e6) == millions
    assert result["peak_learning_rate"] == pytest.approx(peak, abs=5e-7)


def test_the_papers_other_settings():
    keys = "vocab.size model.d_model model.heads model.dropout train.steps train.average_last"
    found = {
        name: (*map(load_config(name).value_of, keys.split()), load_config(name).data.langs[1])
        for name in ("base", "big", "base-enfr", "big-enfr")
    }
    assert found == {
        "base": (37000, 512, 8, 0.1, 100_000, 5, "de"),
        "big": (37000, 1024, 16, 0.3, 300_000, 20, "de"),
        "base-enfr": (32000, 512, 8, 0.1, 100_000, 5, "fr"),
        "big-enfr": (32000, 1024, 16, 0.1, 300_000, 20, "fr"),
    }
    train = load_config("big-enfr").train
    assert (train.adam_beta1, train.adam_beta2, train.adam_epsilon) == (0.9, 0.98, 1e-9)


@pytest.mark.parametrize(
    ("row", "millions"),
    [("b-dk-16", 58), ("c-layers-2", 36), ("c-dmodel-256", 28), ("c-dff-4096", 90)],
)
def test_table_3_is_within_three_million_of_its_printed_sizes(row, millions):
    assert plan(load_config(f"table3/{row}"))["parameters"] / 1e6 == pytest.approx(millions, abs=3)


def test_table_3_has_all_its_rows():
    assert sum(name.startswith("table3/") for name in preset_names()) == 18


def test_yaml_is_read_by_the_type_of_each_setting(tmp_path):
    text = "train: {adam_epsilon: 1e-9, steps: 1e5}\ndata: {langs: [en, no]}\nmodel:\n"
    config = load_text(tmp_path, text)
    assert (config.train.adam_epsilon, config.train.steps) == (1e-9, 100_000)
    assert config.data.langs == ("en", "no")


def test_a_file_extends_its_neighbour_and_is_no_preset(tmp_path):
    (tmp_path / "parent.yaml").write_text("extends: big\nmodel: {heads: 4}")
    config = load_text(tmp_path, "extends: parent.yaml\nmodel: {dropout: 0}")
    expected = load_config("big", ["model.heads=4", "model.dropout=0"])
    assert config == dataclasses.replace(expected, preset="")


def test_own_files_replace_the_presets_data_and_steps_its_minutes():
    config = load_config("multi30k", ["data.train=[a, b]", "train.steps=5"])
    assert (config.data.dataset, config.data.langs, config.train.minutes) == ("", (), None)
    assert load_config("demo", ["train.minutes=2"]).train.steps is None


BOMB = "a: &a [x, x]\n" + "".join(
    f"{'a' * (n + 1)}: &{'a' * (n + 1)} [*{'a' * n}, *{'a' * n}]\n" for n in range(1, 60)
)
NESTED = ", ".join(["&a0 [x, x]", *(f"&a{n + 1} [*a{n}, *a{n}]" for n in range(60))])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("model: {head: 4}", "Did you mean model.heads"),
        ("train: {dropout: 0.1}", "Did you mean model.dropout"),
        ("model: {dropout: 1.5}", "at least 0 and below 1"),
        ("model: {dropout: nan}", "at least 0 and below 1"),
        ("train: {minutes: inf}", "train.minutes is 'inf'"),
        ("model: {heads: 2.5}", "whole number"),
        ("model: {heads: 7}", "must divide"),
        ("model: {heads: [1]}", "whole number"),
        ("data: {encoding: [a]}", "single value"),
        ("data: {train: a.tsv}", "must be a list"),
        ("data: {corpora: [{files: a, wieght: 2}]}", "wieght.*must be a list such as .*weight"),
        ("model: {norm: group}", "one of layer, rms, batch"),
        ("model: {norm: batch}\ntrain: {accumulate: 2}", "train.accumulate must be 1"),
        ("model: {heads: 4}\nmodel: {d_ff: 4}", "line 2 .* model is set twice"),
        ("model:\n  heads: [4\n", "line 3 is not valid YAML"),
        ("- a", "must hold sections"),
        ("", "is empty"),
        ("extends: c.yaml", "extends itself"),
        ("extends: bsae", "Did you mean base"),
        (b"\xff\x00\x01", "not valid YAML"),
        pytest.param("#" * 1_000_001, "larger than 1 MB", id="huge"),
        pytest.param("a: " + "[" * 5000, "not valid YAML", id="deep"),
        pytest.param(BOMB, "Unknown key a", id="aliases"),
        pytest.param(f"data: {{train: [{NESTED}]}}", "must be a list", id="aliases in a setting"),
    ],
)
def test_mistakes_are_named(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        load_text(tmp_path, text)


@pytest.mark.parametrize(
    "text", ["model.heads: 4\nmodel: {heads: 8}", "train: {steps: 5}\ntrain.steps: 6"]
)
def test_a_key_that_is_set_in_two_spellings_is_refused(tmp_path, text):
    (tmp_path / "twice.yaml").write_text(text)
    with pytest.raises(UserError, match="is set twice"):
        load_config(tmp_path / "twice.yaml")
