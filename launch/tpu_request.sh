# shellcheck shell=bash disable=SC2154,SC2034
# The part of tpu.sh that requests a TPU as a queued resource, reads its state and deletes it.

NOT_OURS=4
owner='' launch='' foreign=false

# A name says nothing about whose a TPU is, so each request carries two marks in its metadata:
# $owner says who made it with this script, and $launch for which run `all` made it.
choose_marks() {
    local user=you
    $dry_run || user=$(gcloud config get-value account 2>/dev/null) || user=''
    owner=$(git hash-object --stdin <<<"${user:-${USER:-}@$HOSTNAME}")
    launch=$(git hash-object --stdin <<<"$owner ${run%/}")
}

stored() {
    tpus queued-resources describe "$name" "--format=value(tpu.nodeSpec[0].node.metadata.$1)"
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

# The only place where this script deletes. It does so if the mark $1 has the value $2.
delete_if() {
    local now mark
    now=$(state) || return 1
    if ! $dry_run && [ "$now" != ABSENT ]; then
        mark=$(stored "$1") || return 1
        if [ "$mark" != "$2" ]; then
            mark=$(stored owner) || return 1
            [ "$mark" = "$owner" ] || foreign=true
            return $NOT_OURS
        fi
    fi
    if $dry_run || [ "$now" != ABSENT ]; then
        tpus queued-resources delete "$name" --force --quiet || return 1
    fi
    billed=false
}

delete() {
    local status=0
    delete_if owner "$owner" || status=$?
    [ $status = $NOT_OURS ] || return $status
    die "$name is not yours to delete or to replace. Choose another --name."
}

# Sets $existing. A TPU that was made without a request would share its name with the new one's.
check_name() {
    local now nodes
    if $dry_run; then return; fi
    now=$(state) # Bad credentials or a bad zone end the launch here.
    case $now in
        ABSENT)
            nodes=$(tpus tpu-vm list '--format=value(name.basename())')
            ! grep -qx -- "$name" <<<"$nodes" ||
                die "This script did not make the TPU named $name. Choose another --name."
            ;;
        PREEMPTED | SUSPEND* | FAILED) ;;
        *) existing=true ;;
    esac
}

# A request that is there already keeps its deadline, so launching again cannot extend the cap.
# The exception is one that has ended and whose time is up, since that launch is over.
adopt_deadline() {
    local now kept
    if $dry_run; then return; fi
    now=$(state)
    case $now in ABSENT | FAILED | SUSPEND*) return ;; esac
    kept=$(stored deadline)
    [[ $kept =~ ^[0-9]+$ ]] || kept=''
    if [ "$now" = PREEMPTED ]; then
        [ -n "$kept" ] && [ "$(seconds_left "$kept")" -gt 0 ] || return 0
    fi
    deadline=$kept
    case $action in
        all | create) say "$name exists already and keeps its cap. To change that, delete it." ;;
    esac
}

out_of_time() { [ -n "$deadline" ] && [ "$(seconds_left "$deadline")" -le 0 ]; }

# The guard comes with the request, so it starts even if this script is gone by then.
request() {
    local cap=() marks=owner=$owner
    if [ "$action" = all ] && ! $keep; then marks=$marks,launch=$launch; fi
    # A call that lost its connection may have made the request all the same.
    $dry_run || [ "$(patient_state)" = ABSENT ] || return 0
    if [ -n "$deadline" ]; then
        {
            echo '#!/usr/bin/env bash'
            quote declare "name=$name" "zone=$zone" "project=$(project_id)" "deadline=$deadline"
            cat launch/tpu_guard.sh
        } >"$scratch/guard.sh" || return
        marks=$marks,deadline=$deadline
        cap=("--valid-until-duration=$(seconds_left "$deadline")s"
            "--metadata-from-file=startup-script=$scratch/guard.sh")
    fi
    tpus queued-resources create "$name" "--node-id=$name" "--accelerator-type=$type" \
        "--runtime-version=$runtime" ${spot:+"$spot"} ${account:+"--service-account=$account"} \
        "--metadata=$marks" ${cap[@]+"${cap[@]}"}
}

create() {
    local now last=''
    now=$(patient_state)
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
        if out_of_time; then return "$CAPPED"; fi
        patiently request || return 1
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
        if out_of_time; then return "$CAPPED"; fi
        last=$now
        sleep "$pause"
    done
}
