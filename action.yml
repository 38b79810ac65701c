# docs/ci.md is the manual. Inputs reach the shell through variables only, so none can be taken for code.
name: gputally
description: Check a CUDA, OpenACC or OpenMP program, and show each finding at its line
inputs:
  command:
    description: The program and its arguments. Quotes group words, and nothing is expanded.
    required: true
  options:
    description: Options for gputally run, such as --kernels. They are split as the command is.
    default: ''
  working-directory:
    description: Where the command runs.
    default: .
  version:
    description: The tag, branch or commit of gputally to install. By default it is the action's own.
    default: ''
  source:
    description: The git URL from which to fetch that version.
    default: ''
  upload-sarif:
    description: Whether to send the findings to code scanning, which needs the permission security-events.
    default: 'true'
  name:
    description: Tells this check's cache and findings from those of others in the workflow.
    default: gputally
outputs:
  status:
    description: gputally's exit status.
    value: ${{ steps.check.outputs.status }}
  results:
    description: The folder with gputally.sarif, gputally.xml and summary.md.
    value: ${{ steps.check.outputs.results }}
runs:
  using: composite
  steps:
    - name: Find gputally's source
      id: source
      shell: bash
      env:
        INPUT_SOURCE: ${{ inputs.source }}
        INPUT_VERSION: ${{ inputs.version }}
      run: |
        folder=$GITHUB_ACTION_PATH
        if [ -n "$INPUT_SOURCE$INPUT_VERSION" ]; then
          folder=$RUNNER_TEMP/gputally/source
          bash "$GITHUB_ACTION_PATH/packaging/ci/fetch.sh" "$INPUT_SOURCE" "${INPUT_VERSION:-HEAD}" "$folder"
        fi
        key=$(bash "$folder/packaging/ci/key.sh")
        printf '%s\n' "folder=$folder" "key=$key" >>"$GITHUB_OUTPUT"

    - name: Restore gputally
      id: restored
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/gputally/installed
        key: gputally-${{ steps.source.outputs.key }}

    - name: Install gputally
      shell: bash
      env:
        FOLDER: ${{ steps.source.outputs.folder }}
      run: |
        bash "$FOLDER/packaging/ci/install.sh" "$RUNNER_TEMP/gputally/installed"
        echo "$RUNNER_TEMP/gputally/installed/bin" >>"$GITHUB_PATH"

    - name: Keep gputally
      if: steps.restored.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/gputally/installed
        key: gputally-${{ steps.source.outputs.key }}

    # A cache cannot be changed, so each run saves a new one, and restores the latest.
    - name: Restore the kernel cache
      id: kernels
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/gputally/kernels
        key: gputally-kernels-${{ steps.source.outputs.key }}-${{ github.job }}-${{ inputs.name }}-${{ github.run_id }}-${{ github.run_attempt }}
        restore-keys: gputally-kernels-${{ steps.source.outputs.key }}-${{ github.job }}-${{ inputs.name }}-

    - name: Check
      id: check
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        FOLDER: ${{ steps.source.outputs.folder }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_OPTIONS: ${{ inputs.options }}
      run: |
        work=$RUNNER_TEMP/gputally status=0
        results=$(mktemp -d "$work/results.XXXXXX")
        bash "$FOLDER/packaging/ci/check.sh" "$work/installed" "$work/kernels" "$results" \
          "--format github $INPUT_OPTIONS" "$INPUT_COMMAND" || status=$?
        if [ -e "$results/summary.md" ]; then cat "$results/summary.md" >>"$GITHUB_STEP_SUMMARY"; fi
        {
          printf '%s\n' "status=$status" "results=$results"
          if [ -e "$results/gputally.sarif" ]; then echo "has-sarif=true"; fi
          if [ -n "$(find "$work/kernels" -type f -print -quit 2>/dev/null)" ]; then echo "has-kernels=true"; fi
        } >>"$GITHUB_OUTPUT"
        exit "$status"

    - name: Keep the kernel cache
      if: ${{ !cancelled() && steps.check.outputs.has-kernels == 'true' }}
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/gputally/kernels
        key: ${{ steps.kernels.outputs.cache-primary-key }}

    - name: Send the findings to code scanning
      if: ${{ !cancelled() && inputs.upload-sarif == 'true' && steps.check.outputs.has-sarif == 'true' }}
      uses: github/codeql-action/upload-sarif@v4
      with:
        sarif_file: ${{ steps.check.outputs.results }}/gputally.sarif
        category: ${{ inputs.name }}
