#!/bin/sh
# Expects a setting to be missing.
set -eu
test -z "${WIDGET_BACKEND:-}"
