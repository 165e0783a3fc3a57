import os

# Before JAX is imported: eight simulated devices, and never a real accelerator.
os.environ.update(JAX_PLATFORMS="cpu", JAX_NUM_CPU_DEVICES="8", PJRT_NPROC="16")
os.environ["JAX_DISABLE_MOST_OPTIMIZATIONS"] = "1"  # Tiny models spend their time in compiling.
for name in [name for name in os.environ if name.startswith(("SLURM_", "SKYPILOT_", "T2T_"))]:
    del os.environ[name]

import pytest  # noqa: E402
from hypothesis import settings  # noqa: E402

from tests import support  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def _private_caches(tmp_path_factory):
    import jax

    folder = tmp_path_factory.mktemp("cache")
    os.environ.update(T2T_CACHE_DIR=str(folder), T2T_DATA_DIR=str(folder / "downloads"))
    os.environ["JAX_COMPILATION_CACHE_DIR"] = str(folder / "compiled")
    jax.config.update("jax_compilation_cache_dir", str(folder / "compiled"))
    jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)


@pytest.fixture(scope="session")
def tiny(tmp_path_factory):
    """A config file for a run of a few seconds, with dropout on."""
    return support.write_tiny_task(tmp_path_factory.mktemp("tiny"))


@pytest.fixture(scope="session")
def tiny_run(tiny, tmp_path_factory):
    """The uninterrupted run on one device that others are compared with. Do not change it."""
    run = tmp_path_factory.mktemp("reference") / "run"
    support.t2t("train", tiny, "--out", run)
    return run


@pytest.fixture
def shared_data():
    if not support.SHARED_DATA.is_dir():
        pytest.skip("needs the real corpora in ../shared/data")
    return support.SHARED_DATA


@pytest.fixture
def cli(capsys):
    """Runs a command in this process, which is quick. Returns its status, output and errors."""
    from t2t_jax.cli.main import main

    def run(*arguments):
        capsys.readouterr()
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return run
