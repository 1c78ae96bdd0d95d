#!/usr/bin/env bash
# A step of action.yml: rehearse with the program in $1 on the action's inputs, none of which is evaluated.
set -euo pipefail

refuse() {
    echo "::error::$1" >&2
    exit 2
}

# Add the words of an input, quoted as for a shell. $1 is its name, and $2 its text.
add_words() {
    local text=${2//$'\r'/}
    text=${text//$'\\\n'/ }
    xargs true <<<"$text" || refuse "A quote in the input '$1' is not closed."
    mapfile -d '' -t -O "${#words[@]}" words < <(xargs --no-run-if-empty printf '%s\0' <<<"$text")
}

# Add the flag in $1 for each line of $2.
add_lines() {
    local line
    while read -r line; do
        [ -z "$line" ] || words+=("$1=$line")
    done <<<"${2//$'\r'/}"
}

[ -n "$REHEARSE_GPU" ] || refuse "The input 'gpu' must name the GPUs to rehearse on, such as T4,RTX 4090,H100."
[ ! "$REHEARSE_JSON" -ef "$REHEARSE_BASELINE" ] || refuse "The inputs 'json' and 'baseline' must be two files."

words=()
add_lines --gpu "$REHEARSE_GPU"
add_lines --triton "$REHEARSE_TRITON"
add_lines --baseline "$REHEARSE_BASELINE"
add_words args "$REHEARSE_ARGS"
[ -z "$REHEARSE_JSON" ] || words+=(--json)
words+=(--)
add_words command "$REHEARSE_COMMAND"

if [ -n "$REHEARSE_JSON" ]; then
    mkdir -p -- "$(dirname -- "$REHEARSE_JSON")"
    exec >"$REHEARSE_JSON"
fi
# The command gets the job's environment: ours is never activated, and the inputs are no part of it.
unset REHEARSE_COMMAND REHEARSE_GPU REHEARSE_TRITON REHEARSE_BASELINE REHEARSE_JSON REHEARSE_ARGS
exec "$1" rehearse "${words[@]}"
