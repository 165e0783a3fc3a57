# A managed job: SkyPilot replaces lost machines and runs it again, which resumes from the bucket.
# launch/gpu.sh fills it in, and gives it a cloud and a workdir with the files that git tracks.
# To launch it by hand, start from the command that `launch/gpu.sh all --dry-run` prints.
name: t2t-jax
num_nodes: 1

resources:
  accelerators: A100:8
  disk_size: 200
  job_recovery:
    # After a transient failure (75) or a signal to stop (143), the job resumes until its deadline.
    # A wrong setting or a bug would fail in the same way on new machines, so it does not. A host
    # that loses another also fails, but SkyPilot looks for a lost machine before it reads a status.
    max_restarts_on_errors: 0
    recover_on_exit_codes: [75, 143]

envs:
  CONFIG: base
  RUN:  # Required, like the next.
  T2T_CACHE_DIR:
  TRAIN_OPTIONS: ""  # Shell words, quoted as on a command line.
  DEADLINE: ""  # In Unix time. The job ends by then, and SkyPilot releases its machines.

setup: |
  set -e
  # The checkout may have come through a bucket, which keeps no file modes.
  chmod +x launch/*.sh scripts/*.sh
  launch/until.sh "$DEADLINE" launch/setup_vm.sh

run: |
  eval "set -- $TRAIN_OPTIONS"
  bash launch/until.sh "$DEADLINE" bash launch/job.sh "$CONFIG" "$RUN" "$@"
