#!/usr/bin/env bash
# Trains on a Cloud TPU VM or pod slice. See docs/cloud.md.
set -euo pipefail
cd "$(dirname "$0")/.."
# shellcheck source=launch/common.sh
. launch/common.sh
# shellcheck source=launch/upload.sh
. launch/upload.sh
# shellcheck source=launch/checks.sh
. launch/checks.sh
# shellcheck source=launch/cap.sh
. launch/cap.sh
# shellcheck source=launch/tpu_checks.sh
. launch/tpu_checks.sh
# shellcheck source=launch/tpu_request.sh
. launch/tpu_request.sh

usage() {
    cat <<'END'
Usage: [CONFIG=base] RUN=gs://BUCKET/FOLDER launch/tpu.sh ACTION --zone ZONE [OPTIONS]
           [-- OPTIONS FOR t2t train]

RUN may also be s3://BUCKET/FOLDER, with your keys in the AWS_* variables.

Actions:
  all      check, prepare the data, create, setup, run, logs and delete; survives preemption
  create   request the TPU and wait for it; replaces a preempted one
  setup    upload the files that git tracks to every worker and install them
  run      train or resume, then score, in the background
  logs     follow the job's output until it ends
  status   print the state of the TPU and of each worker's job
  stop     save a checkpoint and end the job; the TPU is still billed
  delete   delete the TPU and its request, if you made it with this script

Options:
  --zone ZONE              required
  --type TYPE              default: v5e-8
  --spot                   cheaper, but may be taken away at any time
  --name NAME              default: t2t-jax
  --project PROJECT        default: gcloud's
  --runtime VERSION        default: the one for TYPE
  --service-account EMAIL  default: the project's Compute Engine account
  --max-hours HOURS        the TPU deletes itself this long after the launch, or never if `none`;
                           default: the planned time with a margin
  --price DOLLARS          of the whole TPU for an hour; default: an assumed on-demand price
  --keep                   with `all`, keep the TPU after the job, until --max-hours have passed
  --no-preflight           do not check the bucket, the data's source, SSH and the quota
  --no-prepare             leave preparing the data to the TPU
  --dry-run                check the settings, print the commands and run none
END
}

action='' zone='' type=v5e-8 spot='' name=t2t-jax project='' runtime='' account='' keep=false
while [ $# -gt 0 ]; do
    case $1 in
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        --zone | --type | --name | --project | --runtime | --service-account | \
            --max-hours | --price)
            [ -n "${2:-}" ] || die "$1 needs a value."
            printf -v "${1##*-}" %s "$2" && shift
            ;;
        --spot) spot=--spot ;;
        --keep) keep=true ;;
        --no-preflight) preflight=false ;;
        --no-prepare) prepare=false ;;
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
check_cap_options
type=${type/#v5e-/v5litepod-}
# The rate is in dollars an hour for each unit of the size. A v4 or v5p chip counts as two.
case $type in
    v4-*) rate=1.61 runtime=${runtime:-tpu-ubuntu2204-base} ;;
    v5litepod-*) rate=1.20 runtime=${runtime:-v2-alpha-tpuv5-lite} ;;
    v5p-*) rate=2.10 runtime=${runtime:-v2-alpha-tpuv5} ;;
    v6e-*) rate=2.70 runtime=${runtime:-v2-alpha-tpuv6e} ;;
    *) rate='' ;;
esac
[ -n "$runtime" ] || die "--type is not v4-N, v5e-N, v5p-N or v6e-N, so give --runtime."
if [ -n "$rate" ]; then
    [[ ${type#*-} =~ ^[1-9][0-9]*$ ]] || die "--type must end in a size, as v5e-16 does."
    : "${price:=$(calculate %.2f "$rate * ${type#*-}")}"
fi
where=("--zone=$zone" ${project:+"--project=$project"})

project_id() { echo "${project:-$($dry_run || gcloud config get-value project 2>/dev/null)}"; }

tpus() { act gcloud compute tpus "$@" "${where[@]}"; }

# Without keep-alives, ssh would wait for hours on a preempted machine.
workers() {
    tpus tpu-vm ssh "$name" --worker=all --ssh-flag=-oServerAliveInterval=30 \
        --ssh-flag=-oConnectTimeout=30 "--command=$(quote bash tpu_worker.sh "$@")"
}

upload() { tpus tpu-vm scp "$@" "$name:" --worker=all || return $TRANSIENT; }

setup() {
    $dry_run || pack "$scratch/t2t-jax.tar.gz" || return 1
    upload "$scratch/t2t-jax.tar.gz" launch/tpu_worker.sh && workers setup "$deadline"
}

# Starts the job. $1 says whether the TPU should delete itself soon after the job has ended.
start() {
    local variable
    if $s3; then # The keys travel in a file, because a command line shows in logs and in ps.
        (umask 077 && for variable in $(s3_variables); do
            quote export "$variable=${!variable}"
        done >"$scratch/t2t-s3.env")
        upload "$scratch/t2t-s3.env" || return
    fi
    workers start "$deadline" "$1" "${job[@]}"
}

# Follows the job to its end. Returns 0 if it finished, 2 if another try cannot help, $TRANSIENT
# if it was interrupted, and 1 if it crashed.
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
                *)
                    # When one worker fails, the others lose it and report 1, which says nothing.
                    grep -qxE 'job: (2|stopped)' <<<"$report" && return 2
                    grep -qxE "job: ($TRANSIENT|143|none)" <<<"$report" && return $TRANSIENT
                    return 1
                    ;;
            esac
        fi
        sleep "$pause"
    done
}

# `all` ends only a TPU that it made for this run, in this launch or in one that it has rejoined.
ours() { ! $keep && { $dry_run || [ "$(patiently stored launch)" = "$launch" ]; }; }

release() {
    local status=0
    delete_if launch "$launch" || status=$?
    [ $status = "$NOT_OURS" ] || return $status
    say "$name was not made for this run, so it stays."
}

all() {
    local failures=0 status began tries
    while true; do
        status=0 began=$(date +%s)
        { create && setup && start "$(ours && echo true || echo false)" && watch; } || status=$?
        [ $status != 0 ] || break
        [ $status != 3 ] || exit 2 # The TPU is busy with another job, so it is not ours to delete.
        if out_of_time; then status=$CAPPED && say_capped && break; fi
        sleep "$pause" # The state may lag behind a preemption.
        case $(patient_state) in
            PREEMPTED) failures=0 && say "$name was preempted. Requesting another." ;;
            ACTIVE)
                # Failures that lie an hour apart do not add up, or no long run would finish.
                [ $(($(date +%s) - began)) -lt 3600 ] || failures=0
                case $status in
                    2) tries=1 ;;
                    "$TRANSIENT" | 255) tries=6 ;; # ssh gives 255 when it cannot connect.
                    *) tries=3 ;;
                esac
                [ $((++failures)) -lt $tries ] || break
                say "The job failed. Trying again from its last checkpoint."
                ;;
            *) break ;; # Refused, or deleted on purpose.
        esac
    done
    $keep || patiently release
    return $status
}

goodbye() {
    rm -rf "$scratch"
    if $foreign; then
        say "" "$name is billed until it is deleted. You did not make it with this script, which" \
            "therefore leaves it. If it is yours after all, run:" \
            "$(quote gcloud compute tpus queued-resources delete "$name" --force "${where[@]}")"
    elif $billed || $dry_run; then
        say "" "A TPU is billed from when it is granted until it is deleted, even when idle." \
            "To stop paying: $(quote launch/tpu.sh delete "--name=$name" "${where[@]}")"
    else
        say "" "There is now no TPU named $name in $zone to pay for."
    fi
    say "What is in a bucket is billed until you remove it."
}

# `create` needs no job, but takes its cap from one if RUN is set.
has_job=false s3=false existing=false
case $action in all | run) has_job=true ;; create) [ -z "$run" ] || has_job=true ;; esac
if $has_job; then
    check_settings "$@"
    job=(env "T2T_CACHE_DIR=$cache" t2t-jax/launch/job.sh "$config" "$run" "$@")
    if uses_s3 "$config" "$run" "$cache" "$@"; then
        s3=true
        $dry_run || [[ -n ${AWS_ACCESS_KEY_ID:-} && -n ${AWS_SECRET_ACCESS_KEY:-} ]] ||
            die "A TPU has no keys for S3. Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY."
    fi
fi
need_program gcloud
if [ "$action" = setup ]; then need_checkout; fi
if $has_job; then check_bucket_and_data "$@"; fi
case $action in
    all | create)
        if $preflight && ! $dry_run; then check_ssh; fi
        choose_marks
        check_name
        if $existing; then
            prepare=false # It is billed already, and has more cores than this machine.
        else
            refuse_run_in_use
            if $preflight && ! $dry_run; then check_quota; fi
        fi
        if $has_job; then
            prepare_data "$@"
            plan_job "$type" "$@"
        fi
        choose_deadline
        adopt_deadline
        announce_cap
        ;;
    setup | run) adopt_deadline ;;
    delete) choose_marks ;;
esac

billed=true
scratch=$(mktemp -d)
trap goodbye EXIT
trap 'exit 130' INT
case $action in
    run) start false ;;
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
