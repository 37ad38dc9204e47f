name: gate
description: Runs each test in its own sandbox, with annotations and a step summary.
inputs:
  args:
    description: Arguments for the gate, separated by spaces or lines. No shell reads them.
    default: ""
  working-directory:
    description: The folder to run in.
    default: .
runs:
  using: composite
  steps:
    - name: Install the gate
      shell: bash
      # Away from the checkout, whose toolchain file and Cargo settings are not for this build.
      working-directory: ${{ runner.temp }}
      run: |
        cargo install --locked --quiet --path "$GITHUB_ACTION_PATH/gate" --root "$RUNNER_TEMP/gate"
        echo "$RUNNER_TEMP/gate/bin" >>"$GITHUB_PATH"
    - name: Allow user namespaces
      # A self-hosted machine's settings are its owner's to change.
      if: runner.os == 'Linux' && runner.environment == 'github-hosted'
      shell: bash
      run: |
        if [[ -e /proc/sys/kernel/apparmor_restrict_unprivileged_userns ]]; then
          sudo -n sysctl -q kernel.apparmor_restrict_unprivileged_userns=0 ||
            echo "::warning title=gate::User namespaces stay restricted, so the level may be lower than full."
        fi
    - name: Run the gate
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        GATE_ARGS: ${{ inputs.args }}
      run: |
        set -f
        # shellcheck disable=SC2086 # splitting it into words is the point
        gate $GATE_ARGS
