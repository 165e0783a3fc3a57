#!/usr/bin/env bash
# Trains on GPU VMs as a SkyPilot managed job. See docs/cloud.md.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=launch/common.sh
. launch/common.sh

usage() {
    cat <<'END'
Usage: [CONFIG=base] RUN=gs://BUCKET/FOLDER launch/gpu.sh ACTION [OPTIONS]
           [-- OPTIONS FOR t2t train]

Actions:
  all      get machines, train or resume, score and release them; recovers from preemption
  logs     follow the job's output
  status   list the managed jobs
  delete   cancel the job and release its machines

Options:
  --gpus TYPE:COUNT  on each machine; default: A100:8
  --nodes N          machines; default: 1
  --spot             cheaper, but may be taken away at any time
  --infra CLOUD      such as gcp or gcp/us-central1; default: the cheapest that you have enabled
  --name NAME        default: t2t-jax
  --yes              do not ask before spending
  --dry-run          print the command and run none
END
}

config=${CONFIG:-base} run=${RUN:-} cache=''
action='' gpus='' nodes='' spot='' infra='' name=t2t-jax yes=''
while [ $# -gt 0 ]; do
    case $1 in
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        --gpus | --nodes | --infra | --name)
            [ -n "${2:-}" ] || die "$1 needs a value."
            printf -v "${1#--}" %s "$2" && shift
            ;;
        --spot) spot=--use-spot ;;
        --yes) yes=--yes ;;
        --dry-run) dry_run=true ;;
        -h | --help) usage && exit ;;
        --) shift && break ;;
        all | logs | status | delete)
            [ -z "$action" ] || die "Give one action, not both $action and $1."
            action=$1
            ;;
        *) die "Unknown argument '$1'. Options for t2t train go after --. See --help." ;;
    esac
    shift
done
[ -n "$action" ] || { usage >&2 && exit 2; }
[[ $nodes =~ ^([1-9][0-9]*)?$ ]] || die "--nodes takes a whole number of at least 1."
[ "$action" != all ] || check_job "$config" "$run"
need_program sky

goodbye() {
    say "" "The GPUs are billed until the job ends. Ctrl-C only stops following it." \
        "To stop paying: $(quote launch/gpu.sh delete "--name=$name")" \
        "SkyPilot's controller VM stops itself when idle, but its disk is billed until you" \
        "remove it: see its name in sky status, then run sky down NAME." \
        "What is in a bucket is billed until you remove it, with gcloud storage rm --recursive."
}

trap goodbye EXIT
case $action in
    all)
        act sky jobs launch launch/skypilot.yaml "--name=$name" ${gpus:+"--gpus=$gpus"} \
            ${nodes:+"--num-nodes=$nodes"} ${infra:+"--infra=$infra"} ${spot:+"$spot"} \
            ${yes:+"$yes"} "--env=CONFIG=$config" "--env=RUN=$run" "--env=T2T_CACHE_DIR=$cache" \
            "--env=TRAIN_OPTIONS=$(quote "$@")"
        ;;
    logs) act sky jobs logs "--name=$name" ;;
    status) act sky jobs queue ;;
    delete) act sky jobs cancel "--name=$name" ${yes:+"$yes"} ;;
esac
