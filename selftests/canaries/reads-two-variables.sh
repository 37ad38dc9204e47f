#!/bin/sh
# Fails only when two settings meet.
set -eu
test -z "${WIDGET_REGION:-}" || test -z "${WIDGET_ZONE:-}"
