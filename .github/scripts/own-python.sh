#!/usr/bin/env bash
# A step of action.yml: make a virtual environment in $2, from the Python in $1, that starts with no variable set.
#
# setup-python's builds look for libpython where a hosted runner keeps it. Anywhere else they need LD_LIBRARY_PATH,
# which would reach the job's own Python and the user's command. So our copies of the program get the real path.
set -euo pipefail

libraries=$(dirname -- "$(dirname -- "$(realpath -- "$1")")")/lib

export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
"$1" -m venv --clear --copies "$2"
"$2/bin/python" -m pip install --quiet --only-binary :all: patchelf==0.17.2.4
for program in "$2"/bin/python*; do
    # An RPATH comes before the job's own LD_LIBRARY_PATH, which may hold another libpython of the same name.
    "$2/bin/patchelf" --force-rpath --set-rpath "$libraries" "$program"
done
