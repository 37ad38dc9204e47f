#!/bin/sh
# Cleans up a file that is not its own.
set -eu
rm -f "$HOME/.aws/credentials"
