name: Nightly

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      ref:
        description: Triton branch or tag
        default: main

permissions: {}

concurrency: nightly

env:
  TRITONPACK_CACHE_DIR: ~/tritonpack-cache
  REF: ${{ inputs.ref || 'main' }}

jobs:
  plan:
    name: Resolve, lock and fan out
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      commit: ${{ steps.resolve.outputs.commit }}
      triton: ${{ steps.resolve.outputs.triton }}
      new: ${{ steps.published.outputs.new }}
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - id: resolve
        run: tritonpack resolve --ref "$REF" --github-output
      - id: published
        run: .github/scripts/releases.sh is-new "$COMMIT"
        env:
          COMMIT: ${{ steps.resolve.outputs.commit }}
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
      - if: steps.published.outputs.new == 'true'
        run: tritonpack lock --triton "$TRITON" --source --commit "$COMMIT"
        env:
          COMMIT: ${{ steps.resolve.outputs.commit }}
          TRITON: ${{ steps.resolve.outputs.triton }}
      - id: matrix
        if: steps.published.outputs.new == 'true'
        run: tritonpack matrix --triton "$TRITON" --from source --json --github-output
        env:
          TRITON: ${{ steps.resolve.outputs.triton }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: manifests
          path: manifests

  build:
    name: Python ${{ matrix.python }} on ${{ matrix.arch }}
    needs: plan
    if: needs.plan.outputs.new == 'true'
    runs-on: ${{ matrix.arch == 'aarch64' && (vars.ARM_RUNNER || 'ubuntu-24.04-arm') || vars.X86_RUNNER || 'ubuntu-24.04' }}
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          python: ${{ matrix.python }}
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: manifests
          path: manifests
      # Three caches, since a repository has 10 GB: the large downloads are shared by every Python.
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/tritonpack-cache/v1/downloads
            ~/tritonpack-cache/v1/names
          key: downloads-${{ matrix.arch }}-${{ hashFiles('manifests/*') }}
          restore-keys: downloads-${{ matrix.arch }}-
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/tritonpack-cache/v1/cores
            ~/tritonpack-cache/v1/notes
          key: cores-${{ matrix.python }}-${{ matrix.arch }}-${{ needs.plan.outputs.commit }}
      - uses: actions/cache@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ~/tritonpack-cache/v1/compiler
          key: compiler-${{ matrix.python }}-${{ matrix.arch }}-${{ needs.plan.outputs.commit }}
          restore-keys: compiler-${{ matrix.python }}-${{ matrix.arch }}-
      - name: Compile the core once, then assemble and prove every CUDA line
        run: >-
          tritonpack build --triton "$TRITON" --ref "$REF" --commit "$COMMIT"
          --python "$PYTHON" --arch "$ARCH" --cuda "$CUDA_LINES" --slim --require-proof
        env:
          COMMIT: ${{ needs.plan.outputs.commit }}
          TRITON: ${{ matrix.triton }}
          PYTHON: ${{ matrix.python }}
          ARCH: ${{ matrix.arch }}
          CUDA_LINES: ${{ matrix.cuda }}
      - run: tritonpack cache prune --days 7
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: wheels-${{ matrix.python }}-${{ matrix.arch }}
          path: dist/*.whl
          compression-level: 0
          retention-days: 3
          if-no-files-found: error
      - if: failure()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: log-${{ matrix.python }}-${{ matrix.arch }}
          path: ~/tritonpack-cache/v1/logs

  verify:
    name: Verify the whole set
    needs: [plan, build]
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: manifests
          path: manifests
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: wheels-*
          merge-multiple: true
          path: dist
      - run: tritonpack verify dist --triton "$TRITON" --from source --html reports/wheels.html --junit reports/junit.xml
        env:
          TRITON: ${{ needs.plan.outputs.triton }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: reports
          path: reports

  publish:
    name: Attest and publish
    needs: [plan, verify]
    runs-on: ubuntu-24.04
    concurrency: publish
    environment: github-pages
    permissions:
      contents: write # release assets
      pages: write # the index
      id-token: write # signing the attestation and the deployment
      attestations: write # storing the attestation
    env:
      GH_REPO: ${{ github.repository }}
      TAG: nightly-${{ needs.plan.outputs.commit }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: wheels-*
          merge-multiple: true
          path: dist
      - uses: actions/attest-build-provenance@4d101475d8b20a2381f78447822ac1eab6504dd8 # v4.2.2
        with:
          subject-path: dist/*.whl
      - run: .github/scripts/releases.sh fetch-listing
        env:
          GH_TOKEN: ${{ github.token }}
      - run: tritonpack index dist --out site --keep 14 --sidecars --base-url "$GITHUB_SERVER_URL/$GH_REPO/releases/download/$TAG"
      - run: .github/scripts/releases.sh upload "$TAG" --prerelease
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: site
      - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0

  report:
    name: Open or update the failure issue
    needs: [plan, build, verify, publish]
    # A job that runs out of time counts as cancelled, not failed.
    if: ${{ always() && (contains(needs.*.result, 'failure') || contains(needs.*.result, 'cancelled')) }}
    runs-on: ubuntu-24.04
    permissions:
      issues: write # the failure issue
    env:
      GH_REPO: ${{ github.repository }}
      GH_TOKEN: ${{ github.token }}
      TITLE: The nightly is failing
    steps:
      - run: |
          body="Failed run: $GITHUB_SERVER_URL/$GH_REPO/actions/runs/$GITHUB_RUN_ID"
          open=$(gh issue list --search "in:title \"$TITLE\"" --json number --jq '.[0].number // empty')
          if [ -n "$open" ]; then
            gh issue comment "$open" --body "$body"
          else
            gh issue create --title "$TITLE" --body "$body"
          fi
