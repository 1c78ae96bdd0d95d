#!/usr/bin/env bash
# The steps that concern GitHub itself. Wheels are release assets, since Pages holds only 1 GB, and the
# site's listing is the asset of a release named `index`. Needs GH_TOKEN and GH_REPO.
set -euo pipefail
listing=tritonpack-index.json

# Any answer but "not found" stops the job: taking an outage for an empty site would erase the site.
published() {
    local answer
    if answer=$(gh release view "$1" --json isDraft --jq .isDraft 2>&1); then
        [ "$answer" = false ]
    elif [[ $answer == *"release not found"* ]]; then
        return 1
    else
        echo "$answer" >&2
        exit 1
    fi
}

case $1 in
fetch-listing)
    if published index; then gh release download index --pattern $listing --dir site; fi
    ;;
is-new) # COMMIT
    "$0" fetch-listing
    if grep -qs "/nightly-$2/" site/$listing; then new=false; else new=true; fi
    echo "new=$new" >>"$GITHUB_OUTPUT"
    ;;
upload) # TAG [flags for gh release create]
    published "$2" || gh release create "${@:2}" --notes "Verified by tritonpack."
    gh release upload "$2" dist/*.whl dist/*.metadata --clobber
    if published index; then
        gh release upload index site/$listing --clobber
    else
        gh release create index site/$listing --prerelease --notes "What the package index lists."
    fi
    ;;
*)
    echo "usage: $0 fetch-listing | is-new COMMIT | upload TAG [FLAGS]" >&2
    exit 2
    ;;
esac
