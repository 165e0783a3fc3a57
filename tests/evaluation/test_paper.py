from t2t_jax import load_config
from t2t_jax.evaluation.paper import published
from t2t_jax.parallel import Layout
from t2t_jax.runs import machine


def test_what_the_machine_decides_is_no_departure_from_the_paper():
    config = machine.settled(load_config("base"), Layout())
    assert config.train.attention_timed_on
    assert published(config, 3003).differences == []
    changed = config.with_values({"model.attention_dropout": 0.1})
    assert published(changed, 3003).differences == ["model.attention_dropout is 0.1, not 0.0"]
