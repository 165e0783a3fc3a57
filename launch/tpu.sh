#!/usr/bin/env bash
# Trains on a Cloud TPU VM or pod slice. See docs/cloud.md.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=launch/common.sh
. launch/common.sh

usage() {
    cat <<'END'
Usage: [CONFIG=base] RUN=gs://BUCKET/FOLDER launch/tpu.sh ACTION --zone ZONE [OPTIONS]
           [-- OPTIONS FOR t2t train]

Actions:
  all      create, setup, run, logs and delete; starts again after preemption
  create   request the TPU and wait for it; replaces a preempted one
  setup    upload this checkout to every worker and install it
  run      train or resume, then score, in the background
  logs     follow the job's output until it ends
  status   print the state of the TPU and of each worker's job
  stop     save a checkpoint and end the job; the TPU is still billed
  delete   delete the TPU and its request

Options:
  --zone ZONE              required
  --type TYPE              default: v5e-8
  --spot                   cheaper, but may be taken away at any time
  --name NAME              default: t2t-jax
  --project PROJECT        default: gcloud's
  --runtime VERSION        default: the one for TYPE
  --service-account EMAIL  default: the project's Compute Engine account
  --keep                   with `all`, do not delete the TPU at the end
  --dry-run                print the commands and run none
END
}

config=${CONFIG:-base} run=${RUN:-} cache='' pause=${T2T_POLL_SECONDS:-30}
action='' zone='' type=v5e-8 spot='' name=t2t-jax project='' runtime='' account='' keep=false
while [ $# -gt 0 ]; do
    case $1 in
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        --zone | --type | --name | --project | --runtime | --service-account)
            [ -n "${2:-}" ] || die "$1 needs a value."
            printf -v "${1##*-}" %s "$2" && shift
            ;;
        --spot) spot=--spot ;;
        --keep) keep=true ;;
        --dry-run) dry_run=true ;;
        -h | --help) usage && exit ;;
        --) shift && break ;;
        all | create | setup | run | logs | status | stop | delete)
            [ -z "$action" ] || die "Give one action, not both $action and $1."
            action=$1
            ;;
        *) die "Unknown argument '$1'. Options for t2t train go after --. See --help." ;;
    esac
    shift
done
[ -n "$action" ] || { usage >&2 && exit 2; }
[ -n "$zone" ] || die "Give --zone, one that has $type and in which you have quota."
[[ $name =~ ^[[:lower:]][[:lower:][:digit:]-]*$ ]] ||
    die "--name takes lower-case letters, digits and hyphens, and starts with a letter."
type=${type/#v5e-/v5litepod-}
case $type in
    v4-*) : "${runtime:=tpu-ubuntu2204-base}" ;;
    v5litepod-*) : "${runtime:=v2-alpha-tpuv5-lite}" ;;
    v5p-*) : "${runtime:=v2-alpha-tpuv5}" ;;
    v6e-*) : "${runtime:=v2-alpha-tpuv6e}" ;;
    *) [ -n "$runtime" ] || die "--type is not v4-N, v5e-N, v5p-N or v6e-N, so give --runtime." ;;
esac
case $action in all | run) check_job "$config" "$run" ;; esac
need_program gcloud
where=("--zone=$zone" ${project:+"--project=$project"})
job=(env "T2T_CACHE_DIR=$cache" t2t-jax/launch/job.sh "$config" "$run" "$@")

tpus() { act gcloud compute tpus "$@" "${where[@]}"; }

# Without keep-alives, ssh would wait for hours on a preempted machine.
workers() {
    tpus tpu-vm ssh "$name" --worker=all --ssh-flag=-oServerAliveInterval=30 \
        --ssh-flag=-oConnectTimeout=30 "--command=$(quote bash tpu_worker.sh "$@")"
}

# Prints gcloud's name for the state, PREEMPTED or ABSENT. `describe` would fail for a missing
# request just as it does for a dropped connection.
state() {
    local rows
    rows=$(tpus queued-resources list \
        '--format=value(name.basename(),state.state,state.stateInitiator)') || return
    awk -v name="$name" 'BEGIN { state = "ABSENT" }
        $1 == name { state = ($2 ~ /^SUSPEND/ && $3 != "USER") ? "PREEMPTED" : $2 }
        END { print state }' <<<"$rows"
}

patient_state() {
    until state; do sleep "$pause"; done
}

delete() {
    local now
    now=$(state) || return
    if $dry_run || [ "$now" != ABSENT ]; then
        tpus queued-resources delete "$name" --force --quiet || return
    fi
    billed=false
}

create() {
    local now last=''
    now=$(state) || return
    case $now in
        PREEMPTED | SUSPEND* | FAILED) # These cannot restart, but keep their name and quota.
            for _ in {1..20}; do
                delete && now=ABSENT && break
                sleep "$pause"
            done
            ;;
    esac
    billed=true
    if [ "$now" = ABSENT ]; then
        created=true
        tpus queued-resources create "$name" "--node-id=$name" "--accelerator-type=$type" \
            "--runtime-version=$runtime" ${spot:+"$spot"} \
            ${account:+"--service-account=$account"} || return
    fi
    until $dry_run; do
        now=$(patient_state)
        [ "$now" = "$last" ] || say "$name is $now."
        case $now in
            ACTIVE) break ;;
            FAILED)
                tpus queued-resources describe "$name" '--format=yaml(state)' >&2
                return 1
                ;;
            PREEMPTED | SUSPEND* | DELETING | ABSENT) return 1 ;;
        esac
        last=$now
        sleep "$pause"
    done
}

pack() {
    git ls-files -z --cached --others --exclude-standard | while IFS= read -rd '' file; do
        if [ -e "$file" ]; then printf './%s\0' "$file"; fi
    done | COPYFILE_DISABLE=1 tar -czf "$1" --null -T -
}

setup() {
    $dry_run || pack "$scratch/t2t-jax.tar.gz" || return
    tpus tpu-vm scp "$scratch/t2t-jax.tar.gz" launch/tpu_worker.sh "$name:" --worker=all &&
        workers setup
}

# Follows the job to its end. Returns 0 if it finished, 1 if another try may help, 2 if not.
watch() {
    local report
    while true; do
        workers logs || true
        if $dry_run; then return 0; fi
        [ "$(patient_state)" = ACTIVE ] || return 1
        if report=$(workers status | grep '^job: ' | sort -u); then
            case $report in
                *running*) ;;
                'job: 0') return 0 ;;
                *stopped*) return 2 ;;
                *) grep -qx 'job: 2' <<<"$report" && return 2 || return 1 ;;
            esac
        fi
        sleep "$pause"
    done
}

all() {
    local failures=0 status
    $dry_run || state >/dev/null # Bad credentials or a bad zone end it here.
    while true; do
        status=0
        { create && setup && workers start "${job[@]}" && watch; } || status=$?
        [ $status != 0 ] || break
        [ $status != 3 ] || exit 2 # The TPU is busy with another job, so it is not ours to delete.
        sleep "$pause" # The state may lag behind a preemption.
        case $(patient_state) in
            PREEMPTED) failures=0 && say "$name was preempted. Requesting another." ;;
            ACTIVE)
                [ $status != 2 ] && [ $((++failures)) -lt 3 ] || break
                say "The job failed. Trying again from its last checkpoint."
                ;;
            *) break ;; # Refused, or deleted on purpose.
        esac
    done
    # A TPU that was here before may have failed because it is someone else's.
    if ! $keep && { $created || [ $status = 0 ]; }; then delete; fi
    return $status
}

goodbye() {
    rm -rf "$scratch"
    if $billed || $dry_run; then
        say "" "A TPU is billed from when it is granted until it is deleted, even when idle." \
            "To stop paying: $(quote launch/tpu.sh delete "--name=$name" "${where[@]}")"
    else
        say "" "There is now no TPU named $name in $zone to pay for."
    fi
    say "What is in a bucket is billed until you remove it, with gcloud storage rm --recursive."
}

billed=true created=false
scratch=$(mktemp -d)
trap goodbye EXIT
trap 'exit 130' INT
case $action in
    run) workers start "${job[@]}" ;;
    logs | stop) workers "$action" ;;
    status)
        now=ACTIVE
        if ! $dry_run; then
            now=$(state)
            echo "$name: $now"
        fi
        case $now in ACTIVE) workers status ;; ABSENT) billed=false ;; esac
        ;;
    *) "$action" ;;
esac
