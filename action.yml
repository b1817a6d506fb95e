name: Tally
description: Check a runner's performance counters with pmucheck, and fail a build whose exact counts have grown.

inputs:
  require:
    description: >
      The verdict that pmucheck must pass: counting, overflow, rr, software, or none to leave the check out. The default
      is rr, or none if a suite is given, since the gate needs no counters.
    default: ""
  suite:
    description: The suite file for tally gate. With none, the gate is left out.
    default: ""
  fail-above:
    description: A limit in place of the suite's, such as 0.5%.
    default: ""
  bin:
    description: A folder that holds tally and pmucheck. With none, they are built and cached.
    default: ""

outputs:
  pmucheck-status:
    description: The exit status of pmucheck.
    value: ${{ steps.measure.outputs.pmucheck-status }}
  gate-status:
    description: The exit status of tally gate.
    value: ${{ steps.measure.outputs.gate-status }}
  junit:
    description: The path of the gate's JUnit XML.
    value: ${{ steps.measure.outputs.junit }}

runs:
  using: composite
  steps:
    - id: key
      if: inputs.bin == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" key'
    - id: restore
      if: inputs.bin == ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/tally-bin
        key: ${{ steps.key.outputs.key }}
    - if: inputs.bin == ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" build'
    # Saved here, since a job whose gate fails would save nothing at its end.
    - if: inputs.bin == '' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/tally-bin
        key: ${{ steps.key.outputs.key }}
    - id: measure
      shell: bash
      env:
        INPUT_REQUIRE: ${{ inputs.require }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_FAIL_ABOVE: ${{ inputs.fail-above }}
        INPUT_BIN: ${{ inputs.bin }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" measure'
