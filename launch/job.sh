#!/usr/bin/env bash
# What every host of a cloud job runs: train or resume, then score.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=launch/common.sh
. launch/common.sh

if [ "${1:-}" = --dry-run ]; then dry_run=true && shift; fi
[ $# -ge 2 ] || die "Usage: launch/job.sh [--dry-run] CONFIG RUN [TRAIN OPTIONS]"
run=$2
train=(train "$1" --out "$run" "${@:3}")

# With a trap, the shell stays until training has saved.
trap 'exit 143' TERM
if uses_s3 "$@" "${T2T_CACHE_DIR:-}" || [ -n "${AWS_ACCESS_KEY_ID:-}" ]; then
    patiently act make "$venv/.installed-s3"
fi
if ! $dry_run && needs_tensorflow "${train[@]}"; then patiently make "$venv/.installed-tfds"; fi
prefer_pip_cuda
# Not `make train`, which would parse the options once more as make's code and as a shell's.
act "$t2t" "${train[@]}"
act "$t2t" evaluate "$run"
