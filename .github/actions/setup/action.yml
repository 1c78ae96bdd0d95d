name: Set up tritonpack
description: Install tritonpack from this checkout, beside the Python that the wheels are for.
inputs:
  python:
    description: Another Python to put on PATH, for the compile proof.
    default: ""
runs:
  using: composite
  steps:
    - if: inputs.python != ''
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: ${{ inputs.python }}
        allow-prereleases: true
    - uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.13"
    - shell: bash
      run: python -m pip install --editable .
