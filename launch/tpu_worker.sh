#!/usr/bin/env bash
# The part of tpu.sh that runs on each worker, in the home folder.
# gcloud repeats a command when its connection drops, so each one here is safe to repeat.
set -euo pipefail
state=$PWD/.t2t-job
mkdir -p "$state" t2t-jax

# The job holds the lock. Unlike a process id, that cannot outlast a crash or a reboot.
running() { ! flock --shared --nonblock "$state/lock" true; }

case $1 in
    setup)
        if running; then
            echo "A job is running here, so its code stays as it is." >&2
            exit
        fi
        tar -xzf t2t-jax.tar.gz -C t2t-jax
        t2t-jax/launch/setup_vm.sh --tpu
        ;;
    start) # The rest is the job's command.
        shift
        exec 9>"$state/lock"
        if ! flock --wait 1 9; then
            printf '%s\0' "$@" | cmp -s - "$state/command" && exit
            echo "Another job is running on this TPU. Stop it, or choose another --name." >&2
            exit 3
        fi
        printf '%s\0' "$@" >"$state/command"
        rm -f "$state/status" "$state/stopped"
        : >"$state/log"
        # In a session of its own, to outlive ssh and to be signalled as a whole.
        # shellcheck disable=SC2016
        setsid bash -c 'trap : TERM; "${@:2}"; echo $? >"$1/status"' job "$state" "$@" \
            >>"$state/log" 2>&1 </dev/null &
        echo $! >"$state/group"
        ;;
    logs) # Until the job ends.
        flock --shared "$state/lock" true &
        tail --lines=100 --follow --sleep-interval=0.2 --pid=$! "$state/log"
        ;;
    status)
        if running; then
            status=running
        elif [ -e "$state/stopped" ]; then
            status=stopped
        else
            status=$(cat "$state/status" 2>/dev/null) || status=none
        fi
        echo "job: $status"
        ;;
    stop)
        running || exit 0
        touch "$state/stopped"
        kill -TERM -- "-$(cat "$state/group")" || true
        flock --shared --wait 300 "$state/lock" true
        ;;
esac
