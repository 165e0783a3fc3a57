#!/usr/bin/env bash
# Sets up a bare Debian or Ubuntu VM for training. It is safe to run again.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=launch/common.sh
. launch/common.sh

usage() {
    cat <<'END'
Usage: launch/setup_vm.sh [--install-driver] [--tpu] [--dry-run]

  --install-driver  if there is no working NVIDIA driver, install the one that Ubuntu recommends
  --tpu             this is a TPU VM, not a GPU VM
  --dry-run         print the commands and run none
END
}

accelerator=cuda install_driver=false
for option in "$@"; do
    case $option in
        --install-driver) install_driver=true ;;
        --tpu) accelerator=tpu ;;
        --dry-run) dry_run=true ;;
        -h | --help) usage && exit ;;
        *) die "Unknown option '$option'. See --help." ;;
    esac
done

as_root() {
    if [ "$(id -u)" = 0 ]; then act "$@"; else act sudo "$@"; fi
}

apt_install() {
    need_program apt-get
    # A new VM holds apt's locks for its own updates, and `update` cannot be told to wait.
    patiently as_root apt-get --quiet update
    patiently as_root env DEBIAN_FRONTEND=noninteractive \
        apt-get --quiet --yes --option DPkg::Lock::Timeout=600 install "$@"
}

say "This VM is billed until you delete it, even when idle. Once stopped, its disk still is."

if [ $accelerator = cuda ]; then
    driver=$(nvidia-smi --query-gpu=driver_version --format=csv,noheader 2>/dev/null) || driver=0
    # JAX brings its own CUDA 12 libraries, which need no more than this driver.
    if [ "${driver%%.*}" -lt 525 ]; then
        problem="There is no working NVIDIA driver of version 525 or later."
        if $install_driver; then
            grep -qs '^ID=ubuntu' /etc/os-release || $dry_run ||
                die "$problem Only on Ubuntu can this script install one."
            apt_install ubuntu-drivers-common
            as_root ubuntu-drivers install
            say "Reboot, then run launch/setup_vm.sh again."
            exit
        fi
        $dry_run || die "$problem Use an image that has one, or on Ubuntu add --install-driver."
        say "$problem A real run would stop here."
    fi
fi

if ! command -v make >/dev/null || ! python3 -c 'import ensurepip' 2>/dev/null; then
    apt_install make python3-venv
fi
patiently act make install ACCELERATOR=$accelerator
if [ $accelerator = cuda ]; then # A pod's chips start only on all workers at once.
    prefer_pip_cuda
    act "$venv/bin/python" -c 'import jax; print(jax.devices("cuda"))'
fi
