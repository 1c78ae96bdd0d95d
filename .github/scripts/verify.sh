#!/usr/bin/env bash
# The last step of action.yml: run the program in $1 on the action's inputs, none of which is evaluated.
set -euo pipefail

flags=()
[ -z "$CHECK" ] || flags+=(--check "$CHECK")
# A gate whose proof was skipped must not pass.
[ "$CHECK" = static ] || flags+=(--require-proof)
[ -z "$GPUS" ] || flags+=(--require-gpu "$GPUS")
[ -z "$FEATURES" ] || flags+=(--require-feature "$FEATURES")
[ -z "$DRIVER" ] || flags+=(--max-driver "$DRIVER")
words=$(xargs --no-run-if-empty printf '%s\n' <<<"$ARGS")
[ -z "$words" ] || mapfile -t -O "${#flags[@]}" flags <<<"$words"

targets=()
while read -r line; do
    [ -z "$line" ] || mapfile -t -O "${#targets[@]}" targets < <(compgen -G "$line" || printf '%s\n' "$line")
done <<<"${WHEELS//$'\r'/}"

exec "$1" verify "${flags[@]}" -- "${targets[@]}"
