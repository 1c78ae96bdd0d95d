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
      - run: tritonpack build --triton "$TRITON" --python "$PYTHON" --arch "$ARCH" --cuda "$CUDA_VERSIONS" --slim --require-proof
        env:
          PYTHON: ${{ matrix.python }}
          ARCH: ${{ matrix.arch }}
          CUDA_VERSIONS: ${{ matrix.cuda }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: wheels-${{ matrix.python }}-${{ matrix.arch }}
          path: dist/*.whl
          compression-level: 0
          retention-days: 30
          if-no-files-found: error
          overwrite: true

  verify:
    name: Verify the whole set
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: read
    outputs:
      wheels: ${{ steps.count.outputs.wheels }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: .github/scripts/make-room.sh
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: wheels-*
          merge-multiple: true
          path: dist
      - run: tritonpack verify dist --triton "$TRITON" ${PYTHONS:+--python "$PYTHONS"} --from release --html reports/wheels.html --junit reports/junit.xml
      - id: count
        run: echo "wheels=$(find dist -name '*.whl' | wc -l)" >> "$GITHUB_OUTPUT"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: reports-${{ github.run_attempt }}
          path: reports

  # Give the `release` environment required reviewers; they read wheels.html in the reports artifact, then approve.
  approve:
    name: Wait for approval
    needs: verify
    runs-on: ubuntu-24.04
    environment: release
    steps:
      - run: echo "Triton $TRITON was approved."

  publish:
    name: Attest and publish
    needs: [verify, approve]
    runs-on: ubuntu-24.04
    concurrency: publish
    environment: github-pages
    permissions:
      contents: write # release assets, and the listing's branch
      pages: write # the index
      id-token: write # signing the attestation and the deployment
      attestations: write # storing the attestation
    env:
      GH_REPO: ${{ github.repository }}
      # The run's number makes a tag that no release has had: an immutable one takes no more files.
      TAG: triton-${{ inputs.triton }}-${{ github.run_id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: .github/scripts/make-room.sh
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: wheels-*
          merge-multiple: true
          path: dist
      - id: prepare
        name: Fetch the listing, and leave out what it already has
        run: python .github/scripts/publish.py prepare --verified "$VERIFIED"
        env:
          VERIFIED: ${{ needs.verify.outputs.wheels }}
          GH_TOKEN: ${{ github.token }}
      - if: steps.prepare.outputs.wheels != '0'
        run: python .github/scripts/publish.py index "$TAG"
      - if: steps.prepare.outputs.wheels != '0'
        uses: actions/attest-build-provenance@4d101475d8b20a2381f78447822ac1eab6504dd8 # v4.2.2
        with:
          subject-path: dist/*.whl
      - id: release
        name: Fill a draft, push the listing, and publish the draft
        run: python .github/scripts/publish.py release "$TAG"
        env:
          GH_TOKEN: ${{ github.token }}
      - id: pages
        uses: actions/upload-pages-artifact@fc324d3547104276b827a68afc52ff2a11cc49c9 # v5.0.0
        with:
          name: github-pages-${{ github.run_attempt }}
          path: site
      - name: Deploy the site, and check that it is live
        run: python .github/scripts/publish.py deploy "$ARTIFACT" "$LISTING_COMMIT"
        env:
          GH_TOKEN: ${{ github.token }}
          ARTIFACT: ${{ steps.pages.outputs.artifact_id }}
          LISTING_COMMIT: ${{ steps.release.outputs.commit }}
