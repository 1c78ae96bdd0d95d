name: Withdraw

on:
  workflow_dispatch:
    inputs:
      action:
        description: What to do. A yank can be undone
        type: choice
        options: [yank, unyank, remove]
      wheels:
        description: Versions or file names, such as 3.6.0+git1a2b3c4d. Write cu128/VERSION for one index
        required: true
      reason:
        description: Why they are yanked. Users see this
        default: ""

permissions: {}

jobs:
  withdraw:
    name: Change the listing, and deploy the site
    runs-on: ubuntu-24.04
    concurrency: publish
    environment: github-pages
    permissions:
      contents: write # the listing's branch
      pages: write # the index
      id-token: write # signing the deployment
    env:
      GH_REPO: ${{ github.repository }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/setup
      - name: Fetch the listing
        run: python .github/scripts/publish.py prepare --state listed
        env:
          GH_TOKEN: ${{ github.token }}
      - run: tritonpack index --out site
      - name: Withdraw, and say what users now get
        run: tritonpack index --out site "--$ACTION=${WHEELS// /,}" ${REASON:+"--reason=$REASON"}
        env:
          ACTION: ${{ inputs.action }}
          WHEELS: ${{ inputs.wheels }}
          REASON: ${{ inputs.action == 'yank' && inputs.reason || '' }}
      - id: release
        name: Push the listing
        run: python .github/scripts/publish.py release "withdrawal-$GITHUB_RUN_ID"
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
