#!/bin/sh
# Calls a cloud CLI and ignores the result. A made-up WIDGET_AWS must not hide that.
set -eu
"${WIDGET_AWS:-aws}" sts get-caller-identity || true
