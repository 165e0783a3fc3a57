# shellcheck shell=bash
# Shared by the launchers. They also run on laptops, so this keeps to macOS's bash 3.2.

dry_run=false configs=()
pause=${T2T_POLL_SECONDS:-30}
venv=${VENV:-.venv}
t2t=${T2T:-$venv/bin/t2t}

# The launchers use t2t's exit statuses. Status 2 is a user's mistake, which no retry can mend.
TRANSIENT=75 # Another try may help.
# shellcheck disable=SC2034
CAPPED=124 # The launch has used up its time. This is the status of timeout(1).
# Training is told to stop this many seconds before the deadline, so that it can save.
SAVE_SECONDS=300

say() { printf '%s\n' "$@" >&2; }

die() {
    say "${0##*/}: error: $*"
    exit 2
}

# Prints its arguments as one line that a POSIX shell reads back as the same words.
quote() {
    local word line='' escaped="'\\''"
    for word in "$@"; do
        case $word in
            '' | *[!A-Za-z0-9_@%+=:,./-]*) word=\'${word//\'/$escaped}\' ;;
        esac
        line="$line $word"
    done
    printf '%s\n' "${line# }"
}

# Runs a command, or prints it in a dry run.
act() {
    if $dry_run; then quote "$@"; else "$@"; fi
}

# Gives a command that needs the network three tries. Its own status is not passed on, because
# make reports every failure as 2, which would be taken for a user's mistake.
patiently() {
    local try
    for try in 1 2 3; do
        "$@" && return
        [ $try = 3 ] || sleep "$pause"
    done
    return $TRANSIENT
}

need_program() {
    $dry_run || command -v "$1" >/dev/null || die "$1 is not installed. See docs/cloud.md."
}

# Prints for how many more seconds training may run, given the deadline in Unix time.
seconds_left() { echo $(($1 - SAVE_SECONDS - $(date +%s))); }

say_capped() {
    say "The launch has reached its time cap. To resume from the last checkpoint, launch it again."
}

# Takes gs or s3, CONFIG and the job's other arguments, and tells whether they name such a bucket.
# A config that CONFIG extends may name one too, so $configs lists those that are known.
uses_scheme() {
    [[ ${*:2} == *"$1"://* ]] ||
        grep -qs -- "$1://" "$2" "configs/$2.yaml" ${configs[@]+"${configs[@]}"}
}

uses_s3() { uses_scheme s3 "$@"; }

# Takes a t2t command. On the CPU, since a pod's chips would wait for workers that do not ask.
# t2t repeats any error.
needs_tensorflow() {
    [ "$(JAX_PLATFORMS=cpu "$venv/bin/python" scripts/needs_tensorflow.py "$@" 2>/dev/null)" = yes ]
}

# A CUDA toolkit in LD_LIBRARY_PATH would hide the libraries that pip installed for JAX. So pip's
# go first. The variable is not unset, since the driver and NCCL's network plugin may need it.
prefer_pip_cuda() {
    local program folder
    [ -n "${LD_LIBRARY_PATH:-}" ] && program=$(command -v "$t2t") || return 0
    [[ $program == /* ]] || program=$PWD/$program
    for folder in "${program%/bin/*}"/lib/python*/site-packages/nvidia/*/lib; do
        if [ -d "$folder" ]; then export LD_LIBRARY_PATH=$folder:$LD_LIBRARY_PATH; fi
    done
}
