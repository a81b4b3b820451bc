# Starts the runner, which is root, with none of its unit's variables. `josh-units install` copies
# this file from the package, and overwrites edits.
#
#   start.sh UNIT BOOT REVISION=DIGEST [flock LOCK_FILE] RUNNER...
#
# The variables are the job's, so nothing here may depend on one, not even on PATH.

export LC_ALL=C

# The runner reads them from descriptor 8, for the job. A shell cannot hold their NUL bytes.
exec 8<<END
$(/usr/bin/base64 /proc/$$/environ)
END

unit=$1 boot=$2 revision=${3#REVISION=}
shift 3

if [ "$1" = flock ]; then
    # The lock stays on descriptor 9. If it is held, the runner still starts, to record the skip.
    exec 9<"$2"
    /usr/bin/flock --nonblock 9 || true
    shift 2
    name=${unit#josh-}
    name=${name%.service}
    case $name in
    *@*) set -- "$@" start "${name%%@*}" "${name#*@}" ;;
    *) set -- "$@" start "$name" ;;
    esac
fi

# The two variables that are kept only label the run.
exec /usr/bin/env -i INVOCATION_ID="$INVOCATION_ID" JOURNAL_STREAM="$JOURNAL_STREAM" \
    JOSH_UNITS_UNIT="$unit" JOSH_UNITS_BOOT="$boot" JOSH_UNITS_REVISION="$revision" \
    NOTIFY_SOCKET=/run/systemd/notify "$@"
