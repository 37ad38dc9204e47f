#!/bin/sh
# Checks the mode of a new file.
set -eu
file=$(mktemp -u)
: >"$file"
test "$(stat -c %a "$file")" = 644
