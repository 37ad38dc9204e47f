#!/bin/sh
# Commits in a scratch repository.
set -eu
cd "$(mktemp -d)"
git init --quiet
git commit --quiet --allow-empty --message=first
