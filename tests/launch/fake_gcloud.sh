# shellcheck shell=bash
# A stand-in for gcloud that runs two workers in local folders. It is not in Python because a
# launch calls it dozens of times. It knows only the flags that gcloud's reference gives.
#
# Files in $CLOUD steer it:
#   states  the answers to the next `list` calls, the last of which stays
#   grant   the states that the next new request goes through
#   refuse  fails every `create`
#   drop    fails the next `create` after the request has been made
#   forbid  denies the workers' own calls
#   quota   the zone's limit
#   account who is logged in
#   nodes   the names of TPUs that have no request
set -eu
declare -A flags=() known=(
    ['config get-value']=''
    ['quotas list']='service flatten filter'
    ['queued-resources create']='node-id accelerator-type runtime-version spot service-account
        valid-until-duration metadata metadata-from-file'
    ['queued-resources delete']='force async'
    ['queued-resources describe']=''
    ['queued-resources list']=''
    ['tpu-vm list']=''
    ['tpu-vm scp']='worker'
    ['tpu-vm ssh']='worker command ssh-flag'
)
fail() { echo "ERROR: $1" >&2 && exit 1; }

words=()
for word in "$@"; do
    name=${word%%=*}
    if [[ $word == --* ]]; then flags[${name#--}]=${word#*=}; else words+=("$word"); fi
done
case ${words[*]} in
    'config get-value project' | 'config get-value account') command='config get-value' ;;
    'beta quotas info list') command='quotas list' ;;
    'compute tpus '*) command="${words[2]} ${words[3]}" && : "${flags[zone]}" ;;
    *) fail "unknown command ${words[*]}" ;;
esac
for name in "${!flags[@]}"; do
    [[ " zone project format quiet ${known[$command]} " =~ [[:space:]]${name}[[:space:]] ]] ||
        fail "unknown flag --$name"
done
if [ -n "${WORKER:-}" ] && [ -e "$CLOUD/forbid" ]; then fail 'permission denied'; fi
states=()
if [ -e "$CLOUD/states" ]; then mapfile -t states <"$CLOUD/states"; fi

# As under ssh, nothing of the caller's environment arrives, and Ctrl-C ends the command.
on_worker() {
    local home=$CLOUD/worker$1
    cd "$home" && exec env -i --default-signal=INT "PATH=$PATH" "HOME=$home" "TMPDIR=$home" \
        "CLOUD=$CLOUD" "WORKER=$1" "T2T_POLL_SECONDS=0.3" "${@:2}"
}

case $command in
    'config get-value') cat "$CLOUD/${words[2]}" 2>/dev/null || echo "the-${words[2]}" ;;
    'tpu-vm list') cat "$CLOUD/nodes" 2>/dev/null || true ;;
    'quotas list') cat "$CLOUD/quota" 2>/dev/null || echo 512 ;;
    *list)
        printf 't2t-jax-other\tACTIVE\t\n'
        if [ ${#states[@]} -gt 1 ]; then printf '%s\n' "${states[@]:1}" >"$CLOUD/states"; fi
        [ "${states[0]:-}" != OFFLINE ] || fail 'no connection'
        if [ -n "${states[0]:-}" ]; then printf 't2t-jax\t%s\n' "${states[0]// /$'\t'}"; fi
        ;;
    *describe)
        key=${flags[format]:-} && key=${key##*.metadata.}
        tr , '\n' <"$CLOUD/metadata" | sed -n "s/^${key%)}=//p"
        ;;
    *create)
        [[ ${#states[@]} = 0 && ! -e $CLOUD/refuse ]] || fail 'it exists, or there is no quota'
        printf 'WAITING_FOR_RESOURCES\nACTIVE\n' >"$CLOUD/states"
        if [ -e "$CLOUD/grant" ]; then mv "$CLOUD/grant" "$CLOUD/states"; fi
        metadata=${flags[metadata]:-} script=${flags[metadata-from-file]:-}
        echo "$metadata" >"$CLOUD/metadata"
        mkdir "$CLOUD"/worker{0,1}
        for rank in ${script:+0 1}; do
            on_worker "$rank" setsid "$BASH" "${script#startup-script=}" &
            echo $! >"$CLOUD/worker$rank/guard-group"
            wait $!
        done
        if [ -e "$CLOUD/drop" ]; then rm "$CLOUD/drop" && fail 'connection reset'; fi
        ;;
    *delete)
        : "${flags[force]}" "${flags[quiet]}"
        groups=$(cat "$CLOUD"/worker?/guard-group 2>/dev/null) || true
        # A worker that deletes its own TPU is ended by this as well, so it must do so last.
        if [ -n "${WORKER:-}" ]; then rm -f "$CLOUD/states"; fi
        for group in $groups; do kill -KILL -- "-$group" 2>/dev/null || true; done
        rm -rf "$CLOUD"/{states,worker0,worker1}
        ;;
    *scp | *ssh)
        [[ ${states[0]:-} = ACTIVE && ${flags[worker]} = all ]] || fail 'the TPU is not ready'
        if [[ $command == *scp ]]; then
            [ "${words[-1]}" = t2t-jax: ]
            for home in "$CLOUD"/worker{0,1}; do cp "${words[@]:4:${#words[@]}-5}" "$home"; done
            exit
        fi
        on_worker 0 sh -c "${flags[command]}" &
        first=$! status=0
        on_worker 1 sh -c "${flags[command]}" &
        wait $! || status=$?
        wait $first
        exit $status
        ;;
esac
