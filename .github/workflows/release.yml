name: Release

on:
  workflow_dispatch:
    inputs:
      triton:
        description: The recipe, such as 3.6.0
        required: true
      python:
        description: Only these Pythons, such as 3.9,3.10. The proof needs one that the runners have.
        default: ""

permissions: {}

concurrency: release

env:
  TRITON: ${{ inputs.triton }}
  PYTHONS: ${{ inputs.python }}

jobs:
  plan:
    name: Check the manifests and fan out
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      matrix: ${{ steps.matrix.outputs.matrix }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: tritonpack lock --triton "$TRITON" --check
      - id: matrix
        run: tritonpack matrix --triton "$TRITON" ${PYTHONS:+--python "$PYTHONS"} --from release --json --github-output

  # No caches here: what is released comes only from files that the manifests pin.
  build:
    name: Python ${{ matrix.python }} on ${{ matrix.arch }}
    needs: plan
    runs-on: ${{ matrix.arch == 'aarch64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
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
      - run: tritonpack build --triton "$TRITON" --python "$PYTHON" --arch "$ARCH" --cuda "$CUDA_LINES" --slim --require-proof
        env:
          PYTHON: ${{ matrix.python }}
          ARCH: ${{ matrix.arch }}
          CUDA_LINES: ${{ matrix.cuda }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: wheels-${{ matrix.python }}-${{ matrix.arch }}
          path: dist/*.whl
          compression-level: 0
          retention-days: 30
          if-no-files-found: error

  verify:
    name: Verify the whole set
    needs: build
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
          pattern: wheels-*
          merge-multiple: true
          path: dist
      - run: tritonpack verify dist --triton "$TRITON" ${PYTHONS:+--python "$PYTHONS"} --from release --html reports/wheels.html --junit reports/junit.xml
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: reports
          path: reports

  # Give the `release` environment required reviewers; they read reports/wheels.html, then approve.
  approve:
    name: Wait for approval
    needs: verify
    runs-on: ubuntu-24.04
    environment: release
    steps:
      - run: echo "Triton $TRITON was approved."

  publish:
    name: Attest and publish
    needs: approve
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
      TAG: triton-${{ inputs.triton }}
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
      - run: tritonpack index dist --out site --sidecars --base-url "$GITHUB_SERVER_URL/$GH_REPO/releases/download/$TAG"
      - run: .github/scripts/releases.sh upload "$TAG"
        env:
          GH_TOKEN: ${{ github.token }}
      - uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          path: site
      - uses: actions/deploy-pages@cd2ce8fcbc39b97be8ca5fce6e763baed58fa128 # v5.0.0
