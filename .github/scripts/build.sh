#!/usr/bin/env bash
# A step of nightly.yml: build the job's commit for the CUDA versions in $1, with any further flags.
set -euo pipefail

flags=(--triton "$TRITON" --commit "$COMMIT" --python "$PYTHON" --arch "$ARCH" --slim --require-proof)
[ -z "$REF" ] || flags+=(--ref "$REF")
[ -z "$BUILD_NUMBER" ] || flags+=(--build-number "$BUILD_NUMBER")
# A version that torch pins has no CUDA label, so every CUDA version's wheel has the same file name.
[ -z "$VERSION" ] || flags+=(--name "$NAME" --wheel-version "$VERSION" --out "dist/cu${1/./}")

exec tritonpack build "${flags[@]}" --cuda "$@"
