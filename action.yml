name: Verify Triton wheels
description: Prove that Triton wheels compile and launch kernels, with no GPU and no CUDA toolkit. For Linux runners.
inputs:
  wheels:
    description: What to verify, one to a line. Each is a wheel, a glob, a folder, a site, a URL or a requirement.
    required: true
  check:
    description: static, full or gpu. The last two run the wheels' code, and need their Python to be set up.
    default: full
  require-gpu:
    description: GPUs that every wheel must serve, such as sm_80,H100,gfx942.
    default: ""
  require-feature:
    description: Features that every wheel must have on those GPUs, such as fp8,tma.
    default: ""
  max-driver:
    description: The oldest driver that every wheel must run on.
    default: ""
  args:
    description: More flags for `tritonpack verify`, quoted as for a shell.
    default: ""
runs:
  using: composite
  steps:
    # The job's own Python stays on PATH, for the proof.
    - id: python
      uses: actions/setup-python@5fda3b95a4ea91299a34e894583c3862153e4b97 # v7.0.0
      with:
        python-version: "3.13"
        update-environment: false
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        [ "$RUNNER_OS" = Linux ] || { echo "::error::This action is for Linux. Install tritonpack with pip."; exit 2; }
        "$PYTHON" -m venv "$RUNNER_TEMP/tritonpack-action"
        "$RUNNER_TEMP/tritonpack-action/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - shell: bash
      env:
        WHEELS: ${{ inputs.wheels }}
        CHECK: ${{ inputs.check }}
        GPUS: ${{ inputs.require-gpu }}
        FEATURES: ${{ inputs.require-feature }}
        DRIVER: ${{ inputs.max-driver }}
        ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/.github/scripts/verify.sh" "$RUNNER_TEMP/tritonpack-action/bin/tritonpack"
