# shellcheck shell=bash
# Shared by the launchers. They also run on laptops, so this keeps to macOS's bash 3.2.

dry_run=false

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

need_program() {
    $dry_run || command -v "$1" >/dev/null || die "$1 is not installed. See docs/cloud.md."
}

# Checks CONFIG and RUN before anything is billed, and sets $cache. Call it in the checkout.
check_job() {
    local config=$1 run=$2
    [[ $run == gs://?*/?* ]] ||
        die "RUN is '$run', but the run must outlive its machines. Give RUN=gs://BUCKET/FOLDER."
    local path=${run#gs://}
    cache=${T2T_CACHE_DIR:-}
    [[ $cache == gs://?* ]] || cache=gs://${path%%/*}/t2t-cache
    [ -f "configs/$config.yaml" ] || is_uploaded "$config" ||
        die "CONFIG is '$config'. Give a preset, or the relative path of a file in this" \
            "checkout that git does not ignore, since nothing else is uploaded."
}

is_uploaded() {
    [[ $1 != /* && /$1 != */../* && -f $1 ]] && ! git check-ignore --quiet -- "$1"
}
