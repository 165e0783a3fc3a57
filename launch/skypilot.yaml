# A managed job: SkyPilot replaces lost machines and runs it again, which resumes from the bucket.
# launch/gpu.sh fills it in. By hand, from the root of the checkout:
#   sky jobs launch launch/skypilot.yaml --use-spot --env RUN=gs://BUCKET/base \
#     --env T2T_CACHE_DIR=gs://BUCKET/t2t-cache
name: t2t-jax
workdir: .
num_nodes: 1

resources:
  accelerators: A100:8
  disk_size: 200
  job_recovery:
    # A process that loses another host fails, perhaps before SkyPilot sees the preemption.
    max_restarts_on_errors: 2

envs:
  CONFIG: base
  RUN:  # Required, like the next.
  T2T_CACHE_DIR:
  TRAIN_OPTIONS: ""  # Shell words, quoted as on a command line.

setup: |
  set -e
  # The checkout may have come through a bucket, which keeps no file modes.
  chmod +x launch/*.sh scripts/*.sh
  launch/setup_vm.sh

run: |
  # JAX would prefer an image's own CUDA libraries to the ones that it was built for.
  unset LD_LIBRARY_PATH
  eval "set -- $TRAIN_OPTIONS"
  bash launch/job.sh "$CONFIG" "$RUN" "$@"
