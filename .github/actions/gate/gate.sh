#!/usr/bin/env bash
# Pull the store, then record the default branch and push, or check anything else. Any failure fails the job.
set -euo pipefail

output_directory="$RUNNER_TEMP/$NAME-output"
rm -rf "$output_directory"
mkdir -p "$output_directory/clone"
export OLOPROOF_STORE="$output_directory/store"
clone="$output_directory/clone"
STORE="${STORE:-branch:$NAME-store}"
branch="${STORE#branch:}"
repository_url="$GITHUB_SERVER_URL/$GITHUB_REPOSITORY"

run_git() {
  git -C "$clone" -c credential.helper= -c credential.helper='!gh auth git-credential' -c core.autocrlf=false \
    -c user.name=oloproof -c user.email=oloproof@invalid -c commit.gpgsign=false "$@"
}

# Make a new clone of the store's branch, which is empty if there is no such branch yet.
clone_branch() {
  rm -rf "$clone"
  mkdir "$clone"
  run_git init --quiet --initial-branch store
  run_git remote add origin "$repository_url"
  local tip
  tip=$(run_git ls-remote origin "refs/heads/$branch")
  if [ -n "$tip" ]; then
    run_git fetch --quiet --depth 1 origin "refs/heads/$branch"
    run_git reset --quiet --hard FETCH_HEAD
  fi
}

# Stores merge by copying, so a push that loses a race starts again from the winner's commit.
push_branch() {
  local attempt
  for attempt in 1 2 3 4 5; do
    oloproof store push "$clone"
    run_git add --force --all
    run_git diff --cached --quiet && return
    run_git commit --quiet --message "Record $GITHUB_SHA"
    run_git push --quiet origin "HEAD:refs/heads/$branch" && return
    sleep "$((RANDOM % attempt)).$((RANDOM % 10))"
    clone_branch
  done
  echo "::error::The branch $branch cannot be pushed. Give the job the permission contents: write."
  return 1
}

if [ "$branch" = "$DEFAULT_BRANCH" ]; then
  echo "::error::The store cannot live on the default branch. Name another, such as branch:oloproof-store."
  exit 1
elif [ "$branch" != "$STORE" ]; then
  clone_branch
  oloproof store pull "$clone"
else
  oloproof store pull -- "$STORE"
fi

# Each line is a path or a pattern. One that matches nothing stays as it is, and oloproof refuses it.
IFS=$'\n'
# shellcheck disable=SC2206
files=($RESULTS)
options=(--config "$CONFIG")

case "$GITHUB_EVENT_NAME:$GITHUB_REF" in
  schedule:* | "push:refs/heads/$DEFAULT_BRANCH" | "workflow_dispatch:refs/heads/$DEFAULT_BRANCH")
    if [ "$GITHUB_RUN_ATTEMPT" != 1 ]; then
      tip=$(run_git ls-remote "$repository_url" "refs/heads/$DEFAULT_BRANCH")
      if [ "${tip%%$'\t'*}" != "$GITHUB_SHA" ]; then
        echo "This job was run again after $DEFAULT_BRANCH moved on, so it is not recorded." > "$output_directory/summary.md"
        exit 0
      fi
    fi
    [ "$FORCE" != true ] || options+=(--force)
    oloproof record "${options[@]}" --tag "commit=$GITHUB_SHA" --tag "job=$GITHUB_RUN_ID" -- "${files[@]}"
    if [ "$branch" != "$STORE" ]; then push_branch; else oloproof store push -- "$STORE"; fi
    oloproof history --config "$CONFIG" --html "$output_directory/report.html" > "$output_directory/history.txt"
    echo "This run is recorded." > "$output_directory/summary.md"
    ;;
  *)
    if [ "$SHOW_CASES" = true ]; then
      for file in "${files[@]}"; do options+=("--with=$file"); done
    fi
    oloproof check "${options[@]}" --summary markdown --html "$output_directory/report.html" -- "${files[@]}" \
      > "$output_directory/summary.md"
    ;;
esac
