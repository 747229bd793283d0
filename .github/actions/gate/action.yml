name: oloproof gate
description: Check a pull request's eval results against main, and record main's.
inputs:
  results:
    description: The results of the eval, with one path or pattern on each line.
    required: true
  config:
    description: The project file.
    default: oloproof.yaml
  store:
    description: Where the history lives, as branch:BRANCH in this repository, or an s3://, gs:// or az:// URL. By default it is the branch NAME-store.
    default: ""
  show-cases:
    description: If true, the comment and the report quote questions and answers, for all who can read the repository.
    default: "false"
  force:
    description: If true, main is recorded even if it lacks over a tenth of the baseline's scores.
    default: "false"
  name:
    description: The name of the comment, the report's artifact and the store's branch. Give each gate of a repository its own.
    default: oloproof
  token:
    description: The token for the store's branch and for the comment.
    default: ${{ github.token }}
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install oloproof
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/oloproof-venv"
        "$RUNNER_TEMP/oloproof-venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH/../../..[cloud]"
    - name: Check or record
      shell: bash
      env:
        RESULTS: ${{ inputs.results }}
        CONFIG: ${{ inputs.config }}
        STORE: ${{ inputs.store }}
        SHOW_CASES: ${{ inputs.show-cases }}
        FORCE: ${{ inputs.force }}
        NAME: ${{ inputs.name }}
        GH_TOKEN: ${{ inputs.token }}
        DEFAULT_BRANCH: ${{ github.event.repository.default_branch }}
      run: PATH="$RUNNER_TEMP/oloproof-venv/bin:$PATH" bash "$GITHUB_ACTION_PATH/gate.sh"
    - name: Post the summary
      if: ${{ !cancelled() }}
      shell: bash
      env:
        NAME: ${{ inputs.name }}
        GH_TOKEN: ${{ inputs.token }}
        PULL_REQUEST: ${{ github.event.pull_request.number }}
      run: bash "$GITHUB_ACTION_PATH/comment.sh"
    - name: Keep the report
      if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v4
      with:
        name: ${{ inputs.name }}
        path: ${{ runner.temp }}/${{ inputs.name }}-output/report.html
        if-no-files-found: ignore
        overwrite: true
