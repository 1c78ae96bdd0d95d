#!/bin/sh
# Usage: gate.sh TONIGHT LAST_NIGHT [more flags for verify, such as --torch]
# pyproject.toml has the promises.
set -eu
tonight=$1 last_night=$2
shift 2

tritonpack verify "$tonight" "$@"
if [ -e "$last_night" ]; then
    tritonpack diff "$last_night" "$tonight"
fi
