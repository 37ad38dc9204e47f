#!/bin/sh
# Expects to be refused a closed file.
set -eu
file=$(mktemp)
chmod 0 "$file"
if cat "$file"; then exit 1; fi
