name: ctxbox
description: Runs one step in a kernel sandbox, and sums up what it was refused, reached and changed.

inputs:
  run:
    description: The step, as a bash script.
    required: true
  policy:
    description: A preset, or a policy file.
    default: strict
  write:
    description: Paths that the step may also write, one a line.
    default: ""
  allow-hosts:
    description: Hosts that the step may also reach, one a line.
    default: ""
  trust:
    description: Whether policy files in the checkout may widen the policy. Whoever can change the checkout then sets it.
    default: "false"
  working-directory:
    description: The project's root.
    default: .
  binary:
    description: A ctxbox that is already installed. Without it, this version is built with the runner's Rust.
    default: ""

outputs:
  report:
    description: The path of the JSON report.
    value: ${{ steps.confined.outputs.report }}

runs:
  using: composite
  steps:
    - id: confined
      shell: bash
      # Inputs go through variables, so that none becomes part of a script.
      env:
        INPUT_RUN: ${{ inputs.run }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_WRITE: ${{ inputs.write }}
        INPUT_ALLOW_HOSTS: ${{ inputs.allow-hosts }}
        INPUT_TRUST: ${{ inputs.trust }}
        INPUT_WORKING_DIRECTORY: ${{ inputs.working-directory }}
        INPUT_BINARY: ${{ inputs.binary }}
      run: exec python3 -I "$GITHUB_ACTION_PATH/integrations/github-action/step.py"
