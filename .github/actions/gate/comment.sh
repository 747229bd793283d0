#!/usr/bin/env bash
# Put the summary on the job's page and in one comment, which later runs update. The gate's outcome does not depend on it.
set -euo pipefail

summary="$RUNNER_TEMP/$NAME-output/summary.md"
mkdir -p "$(dirname "$summary")"
[ -s "$summary" ] || echo "**The gate did not run, so it fails.** The job's log says why." > "$summary"
cat "$summary" >> "$GITHUB_STEP_SUMMARY"
[ -n "$PULL_REQUEST" ] || exit 0

export MARKER="<!-- oloproof gate: $NAME -->"
{ echo "$MARKER"; cat "$summary"; } > "$summary.comment"
issues="repos/$GITHUB_REPOSITORY/issues"

post_comment() {
  local ids
  # A reply that quotes the comment does not start with the marker.
  ids=$(gh api --paginate "$issues/$PULL_REQUEST/comments" --jq '.[] | select(.body | startswith(env.MARKER)) | .id') || return
  if [ -n "$ids" ]; then
    gh api --silent --method PATCH "$issues/comments/${ids%%$'\n'*}" --field "body=@$summary.comment"
  else
    gh api --silent --method POST "$issues/$PULL_REQUEST/comments" --field "body=@$summary.comment"
  fi
}

post_comment || echo "::warning::No comment was posted, as from a fork. The summary is on the job's page."
