"""scripts/make_env.sh with stand-ins for Python, pip and uv, so that nothing is downloaded."""

from pathlib import Path

import pytest

SCRIPT = str(Path(__file__).parents[2] / "scripts/make_env.sh")
# Debian's Python without python3-venv. Its venv fails halfway, and like any pip, its pip does not
# replace a folder that is in --target already.
PYTHON = """
case "$*" in
    *ensurepip*) exit 1 ;;
    -c*) exit "${TOO_OLD:-0}" ;;
    '-m venv'*) mkdir -p "${@: -1}/bin"; touch "${@: -1}"/{pyvenv.cfg,bin/python}; exit 1 ;;
    '-m pip'*) [ -z "${NO_PIP:-}" ] || exit 1 ;;&
    '-m pip config list') "$CLOUD/pip" config list ;;
    '-m pip install'*) [ -d "$6/bin" ] || { mkdir -p "$6/bin"; cp "$CLOUD/uv" "$6/bin"; } ;;
esac
"""
UV = """
case "$*" in
    *--native-tls*) exit 2 ;;
    help) echo "${UV_FLAG:---system-certs}" ;;
    *' venv '*) mkdir -p "${@: -1}/bin"; cp "$CLOUD/pip" "${@: -1}/bin" ;;
    *' install '*)
        echo "$UV_INDEX_URL|$UV_EXTRA_INDEX_URL|$SSL_CERT_FILE"
        echo "${UV_SYSTEM_CERTS:-}|${UV_NATIVE_TLS:-}" >"$CLOUD/certificates"
        exit "${UV_FAILS:-0}"
        ;;
esac
"""
PIP = r"""
[ "$1" != config ] || cat <<'END'
global.cert='/ca.pem'
global.extra-index-url='\nfile:///a\nfile:///b'
global.index-url='file:///global'
install.index-url='file:///install'
END
[ "$1" != list ] || printf '%s\n' ${INSTALLED:-}
"""


@pytest.fixture
def box(sandbox):
    sandbox.program("python3", PYTHON)
    sandbox.recorder(str(sandbox.cloud / "uv"), UV)
    sandbox.recorder(str(sandbox.cloud / "pip"), PIP)
    sandbox.env["ACCELERATOR"] = "cuda"
    return sandbox


def installs(box, name):
    return [call for call in box.calls(name) if "install" in call]


@pytest.mark.parametrize("leftovers", [False, True])
def test_works_without_python3_venv_and_after_a_failed_try(box, leftovers):
    if leftovers:
        box.run("python3", "-m", "venv", ".tools", status=1)
        box.run("python3", "-m", "venv", ".venv", status=1)
        box.program(str(box.checkout / ".venv/bin/pip"), "exit 127")
        (box.checkout / ".venv/notes.txt").touch()
    box.run(SCRIPT, ".venv")
    [venv] = [call for call in box.calls("uv") if "venv" in call]
    assert venv[-2:] == [str(box.bin / "python3"), ".venv"]  # No other Python is downloaded.
    [install] = installs(box, "uv")
    assert {"--compile-bytecode", ".[cuda]"} < set(install)
    assert not installs(box, "pip")
    assert (box.checkout / ".venv/notes.txt").exists() == leftovers


@pytest.mark.parametrize(
    ("flag", "settings"), [("--system-certs", "true|\n"), ("--native-tls", "true|true\n")]
)
def test_a_new_and_an_old_uv_use_the_systems_certificates(box, flag, settings):
    box.run(SCRIPT, ".venv", UV_FLAG=flag)
    assert (box.cloud / "certificates").read_text() == settings


@pytest.mark.parametrize(("status", "project"), [(0, ".[cuda]"), (9, ".")])
def test_a_gpu_is_found_under_wsl(box, status, project):
    box.program(str(box.folder / "wsl/nvidia-smi"), f"exit {status}")
    box.run(SCRIPT, ".venv", ACCELERATOR="", T2T_WSL_LIB=str(box.folder / "wsl"))
    assert installs(box, "uv")[0][-1] == project


def test_an_old_python_is_replaced(box):
    box.run(SCRIPT, ".venv", TOO_OLD="1")
    assert any(call[-3:] == ["--python", "3.12", ".venv"] for call in box.calls("uv"))


def test_without_any_installer_it_says_what_to_get_and_can_be_run_again(box):
    assert "Install uv, pip" in box.run(SCRIPT, ".venv", status=2, NO_PIP="1").stderr
    box.run(SCRIPT, ".venv")


def test_uv_uses_pips_index(box):
    assert box.run(SCRIPT, ".venv").stdout == "file:///install|file:///a file:///b|/ca.pem\n"
    assert box.run(SCRIPT, ".venv", PIP_INDEX_URL="file:///env").stdout.startswith("file:///env|")


def test_pip_installs_when_uv_fails_or_is_absent(box):
    box.run(SCRIPT, ".venv", UV_FAILS="1")
    (box.checkout / ".tools/bin/uv").unlink()
    box.run(SCRIPT, ".venv")
    assert len(installs(box, "pip")) == 2


@pytest.mark.parametrize("jax_has_cuda", [True, False])
def test_the_torch_extra_leaves_jax_its_own_cuda_libraries(box, jax_has_cuda):
    box.run(SCRIPT, ".venv")
    installed = "nvidia-cudnn-cu13==9 nvidia-cusparselt-cu13==0 nvidia-nccl-cu13==2 torch==2"
    if jax_has_cuda:
        installed += " nvidia-cublas-cu12==12 nvidia-cudnn-cu12==9 nvidia-nccl-cu12==2"
    box.run(SCRIPT, ".venv", "torch", INSTALLED=installed)
    _, extra, *after = installs(box, "uv")
    assert extra[-1] == ".[torch]"
    repair = ["--force-reinstall", "--no-deps", "nvidia-cudnn-cu12", "nvidia-nccl-cu12"]
    assert [call[-4:] for call in after] == jax_has_cuda * [repair]
