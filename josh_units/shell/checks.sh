# The functions that checks.py calls from a script. dash must be able to parse
# them all, though only bash runs _josh_strict and what serves it.
# Failures go to the FIFO $_josh_notes as "KIND STATUS LINE COMMAND", for failures.py to read.
# Each return names its status, since in a trap a bare one gives the status from before the trap.

# Stop at the first failure. The arguments are the exit codes that are none.
_josh_strict() {
    _josh_ok=" $* "
    set -o errexit -o errtrace
    shopt -s inherit_errexit
    trap '{ _josh_failed $? $LINENO "$BASH_COMMAND"; } 2>/dev/null' ERR
    wait() { _josh_wait "$@" || _josh_fail wait; }
}

# Remember the last background job for a bare wait in this very process, with the codes to excuse.
_josh_started() { _josh_jobs[$!]="$BASHPID $1"; }

# The builtin gives the status of the last job that it is given, and 0 if it is given none.
_josh_wait() {
    local - job code status=0
    set +x
    if [[ ${1-} == -* ]]; then
        builtin wait "$@" || status=$?
        unset _josh_jobs
        return "$status"
    fi
    for job; do
        builtin wait "$job" || _josh_keep_worst $?
        [[ $job == *[!0-9]* ]] || unset "_josh_jobs[$job]"
    done
    [[ $# == 0 ]] || return "$status"
    for job in "${!_josh_jobs[@]}"; do
        [[ ${_josh_jobs[job]% *} != "$BASHPID" ]] || builtin wait "$job" || {
            code=$?
            _josh_is_among "$code" "${_josh_jobs[job]#* }" || _josh_keep_worst "$code"
        }
    done
    unset _josh_jobs
    builtin wait
    return "$status"
}

_josh_keep_worst() { [[ $status != 0 && $_josh_ok != *" $status "* ]] || status=$1; }

# STATUS LINE COMMAND. bash runs it only where errexit applies, but also when that is off.
_josh_failed() {
    [[ $- == *e* ]] || return 0
    if [[ $_josh_ok == *" $1 "* ]]; then
        # bash looks at errexit after this trap, so it is off until the next command.
        set +e
        trap 'set -e; trap - DEBUG' DEBUG
    else
        _josh_has_stopped=1
        [[ ${_josh_watched:--} != - ]] || _josh_note_stop "$@" # or else its judge names it
    fi
}

_josh_note_stop() {
    local command=${3//[[:space:]]/ } line=$2 frame=2
    [[ $3 != *_josh_status* ]] || command=$_josh_blamed
    while [[ ${BASH_SOURCE[frame]-} == "${BASH_SOURCE[0]}" ]]; do # out of this file
        line=${BASH_LINENO[frame++]}
    done
    printf 'stop %s %s %.2000s\t%.200s\n' "$1" "$line" "$command" "${BASH_SOURCE[frame]-}" >>"$_josh_notes"
}

# NAME. Repeat that command's status, now in a place where errexit heeds it.
_josh_fail() {
    _josh_status=$? _josh_blamed=$1
    return "$_josh_status"
}

# Take the last command's status 1 as an answer, and no failure.
_josh_answer() { return $(($? == 1 ? 0 : $?)); }

# Wait for the last background job, and keep nobody waiting for the end of our output.
_josh_await() {
    exec >/dev/null 2>&1
    command wait $!
}

# KIND LINE NAME OK_CODES CODES_IF_CUT_OFF. Judge this subshell when it ends. It leaves $? as it was.
_josh_watch() {
    _josh_status=$? _josh_watched=$3 _josh_has_stopped=
    # shellcheck disable=SC2064 # the arguments are plain words, and are known only now
    trap "{ _josh_judge \$? $1 $2 $3 $4 $5; } 2>/dev/null" EXIT
    return "$_josh_status"
}

# STATUS, and the arguments of _josh_watch. The kind "part" is a part of a pipe under pipefail.
_josh_judge() {
    if _josh_is_among "$1" "0,$5" || { _josh_is_among "$1" "$6" && _josh_is_cut_off; }; then
        [ "$2" = pipe ] || exit 0
        exit "$1"
    fi
    case $2 in
    part) [ -n "$_josh_has_stopped" ] || exit "$1" ;;
    # errexit is off after set +e, and wherever the script tests the result.
    substitution)
        set -- "$1" "$2" "$3" "$4" "$(trap - ERR; false; echo errexit is off)"
        [ -z "$5" ] || exit "$1"
        ;;
    esac
    echo "$2 $1 $3 $4" >>"$_josh_notes"
    exit "$1"
}

_josh_is_among() {
    case ,$2, in *,"$1",*) return 0 ;; esac
    return 1
}

# The writing end of a pipe counts as ready for reading once its reader has gone.
_josh_is_cut_off() { [ -p /dev/stdout ] && /bin/bash -c 'read -t 0' <&1; }

# Keep a reader's input open for a moment, so that a part which fails by itself is not taken for
# cut off. Only "drain" reads from it, since a child of the reader may. It leaves $? as it was.
_josh_linger() {
    set -- $? "${1-}"
    if [ "$2" = drain ]; then
        /bin/bash -c 'read -r -t 0.1 -N 4096'
    elif [ -z "${BASH_VERSION-}" ] || ! read -r -t 0; then
        /bin/bash -c 'for _ in {1..10}; do read -t 0 && exit; /bin/sleep 0.01; done'
    fi
    return "$1"
}
