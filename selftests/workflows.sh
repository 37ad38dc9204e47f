#!/usr/bin/env bash
# Runs actionlint on what it doesn't find by itself: the workflows in docs/ci.md, and the action's own steps.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd -P)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
git init --quiet
mkdir -p .github/workflows
cp "$repo/action.yml" .

# With the action local, its inputs are checked too.
sed 's|OWNER/gate@.*|./|' "$repo/docs/ci.md" |
    awk '/^```/ { file = "" } /^# \.github\// { file = $2 } file { print > file }'
compgen -G '.github/workflows/*.yml' >/dev/null || { echo "docs/ci.md has no workflow" >&2 && exit 1; }
{
    printf 'on:\n  workflow_call:\n    inputs:\n'
    sed -n '/^inputs:/,/^runs:/s/^  \([a-z-]*\):$/      \1: { type: string }/p' action.yml
    printf 'jobs:\n  action:\n    runs-on: ubuntu-24.04\n'
    sed -n '/^  steps:/,$s/^/  /p' action.yml
} >.github/workflows/action.yml
actionlint
