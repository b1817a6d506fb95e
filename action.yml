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
    description: A folder that holds tally and pmucheck, in place of a package.
    default: ""
  package:
    description: >
      The path or address of a tarball from scripts/package. With none, an action that is used at a release's tag takes
      that release's tarball. Failing that, Tally is built and cached.
    default: ""
  sha256:
    description: The checksum that the tarball must have.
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
    # This gives a cache key only if Tally has to be built.
    - id: install
      shell: bash
      env:
        INPUT_BIN: ${{ inputs.bin }}
        INPUT_PACKAGE: ${{ inputs.package }}
        INPUT_SHA256: ${{ inputs.sha256 }}
        ACTION_REPOSITORY: ${{ github.action_repository }}
        ACTION_REF: ${{ github.action_ref }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" install'
    - id: restore
      if: steps.install.outputs.key != ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/tally-bin
        key: ${{ steps.install.outputs.key }}
    - if: steps.install.outputs.key != ''
      shell: bash
      run: '"$GITHUB_ACTION_PATH/scripts/action" build'
    # Saved here, since a job whose gate fails would save nothing at its end.
    - if: steps.install.outputs.key != '' && steps.restore.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/tally-bin
        key: ${{ steps.install.outputs.key }}
    - id: measure
      shell: bash
      env:
        INPUT_REQUIRE: ${{ inputs.require }}
        INPUT_SUITE: ${{ inputs.suite }}
        INPUT_FAIL_ABOVE: ${{ inputs.fail-above }}
        INPUT_BIN: ${{ inputs.bin }}
      run: '"$GITHUB_ACTION_PATH/scripts/action" measure'
