name: Verify Triton wheels or rehearse kernels
description: Prove Triton wheels, or run your tests as each GPU would see them, with no GPU. For Linux runners.
inputs:
  wheels:
    description: What to verify, one to a line. Each is a wheel, a glob, a folder, a site, a URL or a requirement.
    default: ""
  check:
    description: >-
      static, full, torch or gpu; by default that of pyproject.toml, or else full.
      All but the first run the wheels' code, and need their Python to be set up.
    default: ""
  require-gpu:
    description: GPUs that every wheel must support, such as sm_80,H100,gfx942.
    default: ""
  require-feature:
    description: Features that every wheel must have on those GPUs, such as fp8,tma.
    default: ""
  max-driver:
    description: The oldest driver that every wheel must run on.
    default: ""
  command:
    description: >-
      In place of wheels, a command to rehearse, such as `pytest tests`. It runs in the job's own Python environment.
      It is quoted as for a shell, but no shell runs it.
    default: ""
  gpu:
    description: The GPUs to rehearse on, with commas or one to a line, such as T4,RTX 4090,H100.
    default: ""
  triton:
    description: Versions or wheels to rehearse with, in place of the installed Triton, with commas or one to a line.
    default: ""
  baseline:
    description: An earlier JSON report of the rehearsal. Only what is new then fails.
    default: ""
  json:
    description: A file for the rehearsal's JSON report, which then takes the place of the table in the log.
    default: ""
  working-directory:
    description: The folder in which to rehearse. The rehearsal's other paths start from it.
    default: .
  args:
    description: More flags for `tritonpack verify` or `tritonpack rehearse`, quoted as for a shell.
    default: ""
runs:
  using: composite
  steps:
    - if: (inputs.wheels == '') == (inputs.command == '')
      shell: bash
      run: |
        echo "::error::Give this action either wheels to verify or a command to rehearse."
        exit 2
    # The job's own Python stays on PATH, for the proof and for the command.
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
        bash "$GITHUB_ACTION_PATH/.github/scripts/own-python.sh" "$PYTHON" "$RUNNER_TEMP/tritonpack-action"
        "$RUNNER_TEMP/tritonpack-action/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - if: inputs.command != ''
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        REHEARSE_COMMAND: ${{ inputs.command }}
        REHEARSE_GPU: ${{ inputs.gpu }}
        REHEARSE_TRITON: ${{ inputs.triton }}
        REHEARSE_BASELINE: ${{ inputs.baseline }}
        REHEARSE_JSON: ${{ inputs.json }}
        REHEARSE_ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/.github/scripts/rehearse.sh" "$RUNNER_TEMP/tritonpack-action/bin/tritonpack"
    - if: inputs.wheels != ''
      shell: bash
      env:
        WHEELS: ${{ inputs.wheels }}
        CHECK: ${{ inputs.check }}
        GPUS: ${{ inputs.require-gpu }}
        FEATURES: ${{ inputs.require-feature }}
        DRIVER: ${{ inputs.max-driver }}
        ARGS: ${{ inputs.args }}
      run: bash "$GITHUB_ACTION_PATH/.github/scripts/verify.sh" "$RUNNER_TEMP/tritonpack-action/bin/tritonpack"
