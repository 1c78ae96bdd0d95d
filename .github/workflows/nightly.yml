name: Nightly

on:
  schedule:
    - cron: "23 3 * * *"
  workflow_dispatch:
    inputs:
      ref:
        description: A Triton branch or tag. By default, what the newest torch on TORCH_INDEX pins, or else main
        default: ""
      build-number:
        description: A number such as 1, to replace wheels that were withdrawn
        default: ""
      accept:
        description: Regressions to publish in spite of, as the failed run's summary names them, such as file.lost,size.grown
        default: ""

permissions: {}

concurrency: nightly

env:
  TRITONPACK_CACHE_DIR: ~/tritonpack-cache
  TORCH_INDEX: ${{ vars.TORCH_INDEX }}
  # With no ref, the run follows torch.
  REF: ${{ inputs.ref || (vars.TORCH_INDEX == '' && 'main') || '' }}
  BUILD_NUMBER: ${{ inputs.build-number }}
  ACCEPT: ${{ inputs.accept }}

jobs:
  plan:
    name: Resolve, lock and fan out
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pages: read # the site's address
    outputs:
      commit: ${{ steps.resolve.outputs.commit }}
      triton: ${{ steps.resolve.outputs.triton }}
      state: ${{ steps.published.outputs.state }}
      matrix: ${{ steps.resolve.outputs.matrix || steps.matrix.outputs.matrix }}
      # These are empty unless the run follows torch.
      name: ${{ steps.resolve.outputs.name }}
      version: ${{ steps.resolve.outputs.version }}
      gates: ${{ steps.resolve.outputs.gates }}
      wheels: ${{ steps.resolve.outputs.wheels }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - if: inputs.accept
        run: python .github/scripts/publish.py check-accept "$ACCEPT"
      - id: resolve
        name: Find the commit of the ref, or the one that torch pins
        run: |
          if [ -n "$REF" ]; then
            tritonpack resolve --ref "$REF" --github-output
          else
            python .github/scripts/follow_torch.py
          fi
      - id: published
        run: python .github/scripts/publish.py state "$COMMIT" --pin "$NAME==$VERSION" --gates "$GATES" --build-number "$BUILD_NUMBER"
        env:
          NAME: ${{ steps.resolve.outputs.name }}
          VERSION: ${{ steps.resolve.outputs.version }}
          GATES: ${{ steps.resolve.outputs.gates }}
          COMMIT: ${{ steps.resolve.outputs.commit }}
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
      - if: steps.published.outputs.state == 'new'
        run: tritonpack lock --triton "$TRITON" --source --commit "$COMMIT"
        env:
          COMMIT: ${{ steps.resolve.outputs.commit }}
          TRITON: ${{ steps.resolve.outputs.triton }}
      - id: matrix
        if: steps.published.outputs.state == 'new' && env.REF != ''
        run: tritonpack matrix --triton "$TRITON" --from source --json --github-output
        env:
          TRITON: ${{ steps.resolve.outputs.triton }}
      - if: steps.published.outputs.state == 'new'
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          # A re-run may find that the ref has moved, and must not meet another commit's files.
          name: manifests-${{ steps.resolve.outputs.commit }}
          path: manifests
          overwrite: true

  build:
    name: Python ${{ matrix.python }} on ${{ matrix.arch }}
    needs: plan
    if: needs.plan.outputs.state == 'new'
    runs-on: ${{ matrix.arch == 'aarch64' && (vars.ARM_RUNNER || 'ubuntu-24.04-arm') || vars.X86_RUNNER || 'ubuntu-24.04' }}
    timeout-minutes: 360
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.matrix) }}
    env:
      COMMIT: ${{ needs.plan.outputs.commit }}
      NAME: ${{ needs.plan.outputs.name }}
      VERSION: ${{ needs.plan.outputs.version }}
      TRITON: ${{ matrix.triton }}
      PYTHON: ${{ matrix.python }}
      ARCH: ${{ matrix.arch }}
      CUDA_VERSIONS: ${{ matrix.cuda }}
      # A cache's key can be written only once, so each attempt has its own, and restores the newest before it.
      ATTEMPT: ${{ github.run_id }}-${{ github.run_attempt }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          python: ${{ matrix.python }}
      - run: .github/scripts/make-room.sh
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: manifests-${{ needs.plan.outputs.commit }}
          path: manifests
      # Three caches, since a repository has 10 GB: the large downloads are shared by every Python.
      - id: downloads
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/tritonpack-cache/v1/downloads
            ~/tritonpack-cache/v1/names
          key: downloads-${{ matrix.arch }}-${{ hashFiles('manifests/*') }}-success
          restore-keys: downloads-${{ matrix.arch }}-
      - id: cores
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/tritonpack-cache/v1/cores
            ~/tritonpack-cache/v1/notes
          key: cores-${{ matrix.python }}-${{ matrix.arch }}-${{ env.COMMIT }}-${{ env.ATTEMPT }}
          restore-keys: cores-${{ matrix.python }}-${{ matrix.arch }}-${{ env.COMMIT }}-
      - id: compiler
        uses: actions/cache/restore@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ~/tritonpack-cache/v1/compiler
          key: compiler-${{ matrix.python }}-${{ matrix.arch }}-${{ env.ATTEMPT }}
          restore-keys: compiler-${{ matrix.python }}-${{ matrix.arch }}-
      # These two stop well before the job does, which leaves time to save the caches. With `exec`, the runner's
      # signal reaches tritonpack, which stops the container that is writing to them.
      - name: Configure, and compile one file
        timeout-minutes: 30
        run: exec .github/scripts/build.sh "${CUDA_VERSIONS%%,*}" --preflight
      - id: build
        name: Compile the base wheel once, then assemble and prove its wheels
        timeout-minutes: 300
        run: exec .github/scripts/build.sh "$CUDA_VERSIONS"
      - id: others
        if: matrix.other_cuda
        name: Assemble and prove a wheel for each of torch's other CUDA versions
        run: for cuda in $OTHER_CUDA; do .github/scripts/build.sh "$cuda"; done
        env:
          OTHER_CUDA: ${{ matrix.other_cuda }}
      - run: tritonpack cache prune --days 7
      - if: ${{ always() && steps.compiler.outcome == 'success' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: ~/tritonpack-cache/v1/compiler
          key: ${{ steps.compiler.outputs.cache-primary-key }}
      # After a success the wheels are an artifact, and their base wheel would only crowd out other caches.
      - if: ${{ always() && steps.cores.outcome == 'success' && (steps.build.outcome != 'success' || steps.others.outcome == 'failure') }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/tritonpack-cache/v1/cores
            ~/tritonpack-cache/v1/notes
          key: ${{ steps.cores.outputs.cache-primary-key }}
      # The outcome is in the key, so that a failed job's part of the downloads cannot take the place of the whole.
      - if: ${{ always() && steps.downloads.outcome == 'success' && steps.downloads.outputs.cache-hit != 'true' }}
        uses: actions/cache/save@55cc8345863c7cc4c66a329aec7e433d2d1c52a9 # v6.1.0
        with:
          path: |
            ~/tritonpack-cache/v1/downloads
            ~/tritonpack-cache/v1/names
          key: downloads-${{ matrix.arch }}-${{ hashFiles('manifests/*') }}-${{ steps.build.outcome }}
      - uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: wheels-${{ needs.plan.outputs.commit }}-${{ matrix.python }}-${{ matrix.arch }}
          path: dist/**/*.whl
          compression-level: 0
          retention-days: 3
          if-no-files-found: error
          overwrite: true
      - if: failure()
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: log-${{ matrix.python }}-${{ matrix.arch }}-${{ github.run_attempt }}
          path: ~/tritonpack-cache/v1/logs

  # A job for each wheel, since a CUDA build of torch takes half of a runner's disk.
  gate:
    name: torch.compile with ${{ matrix.label }}, Python ${{ matrix.python }} on ${{ matrix.arch }}
    needs: [plan, build]
    if: needs.plan.outputs.gates != ''
    runs-on: ${{ matrix.arch == 'aarch64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    timeout-minutes: 60
    permissions:
      contents: read
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.gates) }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
        with:
          python: ${{ matrix.python }}
      - run: .github/scripts/make-room.sh
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          name: wheels-${{ needs.plan.outputs.commit }}-${{ matrix.python }}-${{ matrix.arch }}
          path: dist
      # torch's dependencies come from its own index alone: on a public one, anyone may take a nightly's name.
      - run: tritonpack verify "dist/$LABEL" --check torch --torch "$TORCH" --index-url "$TORCH_INDEX" --html reports/torch.html
        env:
          LABEL: ${{ matrix.label }}
          TORCH: ${{ matrix.torch }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: reports-${{ matrix.label }}-${{ matrix.python }}-${{ matrix.arch }}-${{ github.run_attempt }}
          path: reports

  verify:
    name: Verify the whole set
    needs: [plan, build]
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
          name: manifests-${{ needs.plan.outputs.commit }}
          path: manifests
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: wheels-${{ needs.plan.outputs.commit }}-*
          merge-multiple: true
          path: dist
      - if: env.REF == ''
        run: tritonpack verify dist/cu* --html reports/wheels.html --junit reports/junit.xml
      - if: env.REF != ''
        run: tritonpack verify dist --triton "$TRITON" --from source --html reports/wheels.html --junit reports/junit.xml
        env:
          TRITON: ${{ needs.plan.outputs.triton }}
      - id: previous
        name: Find the last published nightly
        run: python .github/scripts/publish.py previous --ref "$REF"
        env:
          GH_REPO: ${{ github.repository }}
          GH_TOKEN: ${{ github.token }}
      - if: steps.previous.outputs.tag != ''
        name: Stop at a regression. To publish anyway, start this workflow by hand with its accept input
        run: tritonpack diff previous dist --fail-on regression --accept "$ACCEPT"
      - id: count
        run: echo "wheels=$(find dist -name '*.whl' | wc -l)" >> "$GITHUB_OUTPUT"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@043fb46d1a93c77aae656e7c1c64a875d1fc6a0a # v7.0.1
        with:
          name: reports-${{ github.run_attempt }}
          path: reports

  publish:
    name: Attest and publish
    needs: [plan, gate, verify]
    # A commit that is listed but not live needs no build, only the rest of its publishing.
    if: >-
      !cancelled() && (needs.plan.outputs.state == 'listed' ||
      (needs.verify.result == 'success' && (needs.gate.result == 'success' || needs.plan.outputs.gates == '')))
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
      TAG: nightly-${{ needs.plan.outputs.commit }}-${{ github.run_id }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - run: .github/scripts/make-room.sh
      - if: needs.plan.outputs.state == 'new'
        uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: wheels-${{ needs.plan.outputs.commit }}-*
          merge-multiple: true
          path: dist
      - id: prepare
        name: Fetch the listing, and leave out what it already has
        run: python .github/scripts/publish.py prepare --state "$STATE" --verified "$VERIFIED"
        env:
          GH_TOKEN: ${{ github.token }}
          STATE: ${{ needs.plan.outputs.state }}
          VERIFIED: ${{ needs.plan.outputs.wheels || needs.verify.outputs.wheels }}
      - if: steps.prepare.outputs.wheels != '0'
        run: python .github/scripts/publish.py index "$TAG" --keep 14
      - if: steps.prepare.outputs.wheels != '0'
        uses: actions/attest-build-provenance@4d101475d8b20a2381f78447822ac1eab6504dd8 # v4.2.2
        with:
          subject-path: dist/**/*.whl
      - id: release
        name: Fill a draft, push the listing, and publish the draft
        run: python .github/scripts/publish.py release "$TAG" --prerelease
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

  report:
    name: Open or update the failure issue
    needs: [plan, build, gate, verify, publish]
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
