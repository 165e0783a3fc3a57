#!/usr/bin/env bash
# Builds the image t2t-jax from the files that git tracks. Other options go to docker build, as in:
#   launch/docker.sh --build-arg ACCELERATOR=tpu
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=launch/common.sh
. launch/common.sh
# shellcheck source=launch/upload.sh
. launch/upload.sh

need_program docker
need_checkout
context=$(stage)
trap 'rm -rf "$context"' EXIT
docker build --file "$context/launch/Dockerfile" --tag t2t-jax "$@" "$context"
