#!/bin/sh
# Expects no saved state.
set -eu
test ! -e "$HOME/.widget/state.json"
