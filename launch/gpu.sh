#!/usr/bin/env bash
# Trains on GPU VMs as a SkyPilot managed job. See docs/cloud.md.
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

usage() {
    cat <<'END'
Usage: [CONFIG=base] RUN=gs://BUCKET/FOLDER launch/gpu.sh ACTION [OPTIONS]
           [-- OPTIONS FOR t2t train]

RUN may also be s3://BUCKET/FOLDER.

Actions:
  all      check, prepare the data, get machines, train or resume, score and release them
  logs     follow the job's output
  status   list the managed jobs
  delete   cancel the job and release its machines

Options:
  --gpus TYPE:COUNT    on each machine; default: A100:8
  --nodes N            machines; default: 1
  --spot               cheaper, but may be taken away at any time
  --infra CLOUD        such as gcp or gcp/us-central1; default: the cloud that has RUN's bucket
  --network-tier TIER  best or standard; default: best between machines that can have it
  --name NAME          default: t2t-jax
  --max-hours HOURS    the job ends this long after the launch, or never if `none`;
                       default: the planned time with a margin
  --price DOLLARS      of all the machines for an hour; default: an assumed on-demand price
  --yes                do not ask before spending
  --no-preflight       do not check the bucket and the data's source
  --no-prepare         leave preparing the data to the rented machines
  --dry-run            check the settings, print the command and run none
END
}

action='' gpus='' nodes='' spot='' infra='' tier='' name=t2t-jax yes=''
while [ $# -gt 0 ]; do
    case $1 in
        --*=*) set -- "${1%%=*}" "${1#*=}" "${@:2}" && continue ;;
        --gpus | --nodes | --infra | --network-tier | --name | --max-hours | --price)
            [ -n "${2:-}" ] || die "$1 needs a value."
            printf -v "${1##*-}" %s "$2" && shift
            ;;
        --spot) spot=--use-spot ;;
        --yes) yes=--yes ;;
        --no-preflight) preflight=false ;;
        --no-prepare) prepare=false ;;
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
[[ $tier =~ ^(best|standard)?$ ]] || die "--network-tier takes best or standard."
check_cap_options

# Sets $hardware to the name that t2t plans with, and $price unless it was given.
describe_machines() {
    local each=${gpus:-A100:8} kind count=1 rate
    kind=$(tr '[:upper:]' '[:lower:]' <<<"${each%%:*}")
    if [[ $each =~ :([1-9][0-9]*)$ ]]; then count=${BASH_REMATCH[1]}; fi
    count=$((count * ${nodes:-1}))
    hardware=$kind-$count
    # Dollars for a GPU and an hour, on the high side. SkyPilot shows the real price before it asks.
    case $kind in
        t4 | l4) rate=1 ;;
        v100 | a100) rate=4 ;;
        a100-80gb) rate=5 ;;
        h100 | h200) rate=11 ;;
        *) return ;;
    esac
    : "${price:=$((rate * count))}"
}

# Without the best tier, gradients cross between machines over plain TCP. It cannot be set for
# every job: SkyPilot refuses it on Azure, Lambda and RunPod, and Google's needs H100s or later.
choose_network_tier() {
    [ "${nodes:-1}" -gt 1 ] || return 0
    case ${infra%%/*}:$hardware in
        aws:* | k8s:* | kubernetes:* | gcp:[hb]* | nebius:[hb]*) : "${tier:=best}" ;;
    esac
}

# SkyPilot copies your credentials to its machines, and by itself would take the cheapest cloud.
choose_cloud() {
    case $run in
        gs://*) : "${infra:=gcp}" ;;
        *)
            # An endpoint means that the bucket and its keys are another provider's, not Amazon's.
            [ -n "$infra" ] || [ -z "${AWS_ENDPOINT_URL:-}${AWS_ENDPOINT_URL_S3:-}" ] ||
                die "Give --infra, the cloud to rent from. It gets the keys for your bucket."
            : "${infra:=aws}"
            ;;
    esac
}

# It also copies the credentials of clouds that the job does not use, unless told not to for each.
# Only on Google and Amazon is it certain to need none of them: elsewhere, it may bring the checkout
# through a bucket of any cloud.
withhold_credentials() {
    local cloud used=${infra%%/*}
    case $used in gcp | aws) ;; *) return ;; esac
    if uses_scheme gs "$@"; then used="$used gcp"; fi
    if uses_scheme s3 "$@"; then used="$used aws"; fi
    for cloud in aws azure gcp kubernetes nebius oci ssh vast; do
        [[ " $used " == *" $cloud "* ]] || access+=("--config=$cloud.remote_identity=NO_UPLOAD")
    done
}

access=() checkout=''
if [ "$action" = all ]; then
    check_settings "$@"
    choose_cloud
fi
need_program sky
if [ "$action" = all ]; then
    check_bucket_and_data "$@"
    refuse_run_in_use
    prepare_data "$@"
    describe_machines
    choose_network_tier
    plan_job "$hardware" "$@"
    choose_deadline
    announce_cap
    if uses_s3 "$config" "$run" "$cache" "$@"; then
        # Given only a name, sky reads the value from the environment and keeps it out of its logs.
        for variable in $(s3_variables); do access+=("--secret=$variable"); done
    fi
    withhold_credentials "$config" "$run" "$cache" "$@"
    checkout=$(stage)
    # With this file, SkyPilot does not go on to leave out what a .gitignore names.
    touch "$checkout/.skyignore"
fi

goodbye() {
    if $dry_run && [ -n "$checkout" ]; then
        say "What would be uploaded is in $checkout"
    else
        rm -rf ${checkout:+"$checkout"}
    fi
    say "" "The GPUs are billed until the job ends. Ctrl-C only stops following it." \
        "To stop paying: $(quote launch/gpu.sh delete "--name=$name")" \
        "SkyPilot's controller VM stops itself when idle, but its disk is billed until you" \
        "remove it: see its name in sky status, then run sky down NAME." \
        "What is in a bucket is billed until you remove it."
}

trap goodbye EXIT
case $action in
    all)
        act sky jobs launch launch/skypilot.yaml "--name=$name" "--workdir=$checkout" \
            "--infra=$infra" ${gpus:+"--gpus=$gpus"} ${nodes:+"--num-nodes=$nodes"} \
            ${spot:+"$spot"} ${tier:+"--network-tier=$tier"} ${yes:+"$yes"} \
            ${access[@]+"${access[@]}"} \
            "--env=DEADLINE=$deadline" "--env=CONFIG=$config" "--env=RUN=$run" \
            "--env=T2T_CACHE_DIR=$cache" "--env=TRAIN_OPTIONS=$(quote "$@")"
        ;;
    logs) act sky jobs logs "--name=$name" ;;
    status) act sky jobs queue ;;
    delete) act sky jobs cancel "--name=$name" ${yes:+"$yes"} ;;
esac
