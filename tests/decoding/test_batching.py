import pytest

from t2t_jax import Transformer, load_config
from t2t_jax.config import DecodeConfig
from t2t_jax.decoding import batching
from t2t_jax.parallel import Layout, hardware


@pytest.mark.parametrize(
    ("platform", "gigabytes", "setting", "shapes"),
    [
        ("cuda", 60, None, [(8 * 128, 128), (8 * 256, 64)]),
        ("cuda", 16, None, [(8 * 32, 128), *[(8 * 64, 64)] * 5, (8 * 32, 64)]),
        ("cuda", 60, 32, [(8 * 16, 128), *[(8 * 32, 64)] * 12]),
        ("cpu", 60, None, [(8 * 16, 128), *[(8 * 32, 64)] * 12]),
    ],
)
def test_an_accelerators_batch_follows_its_memory(
    platform, gigabytes, setting, shapes, monkeypatch
):
    monkeypatch.setattr(hardware, "device_memory", lambda: gigabytes * 10**9)
    config, layout = load_config("base").with_values({"decode.batch_size": setting}), Layout()
    layout.platform = platform
    size = batching.batch_size(
        [Transformer(config.model, 37000, "bfloat16")], config.decode, layout, "usual"
    )
    groups = batching.groups([40] * 3000 + [100] * 3, size, layout, "usual")
    assert [group[1:] for group in groups] == shapes


def test_a_few_sentences_join_a_longer_pool_unless_that_is_far_longer():
    lengths = [90] + [30] * 2 + [20] * 3 + [10] * 50
    found = batching.pools(lengths, DecodeConfig(), fewest=10)
    assert sorted((pool.length, len(pool.chosen)) for pool in found) == [(16, 50), (32, 5), (96, 1)]
