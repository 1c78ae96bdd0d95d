#!/bin/sh
# pyproject.toml has the GPUs and the command.
set -eu

if [ -e known.json ]; then
    tritonpack rehearse --baseline known.json --junit kernels.xml "$@"
else
    # Commit this file. Delete it to accept a change.
    tritonpack rehearse --json "$@" >new.json
    mv new.json known.json
fi
