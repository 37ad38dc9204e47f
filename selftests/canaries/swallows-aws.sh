#!/bin/sh
# Calls a cloud CLI and ignores the result.
set -eu
aws sts get-caller-identity || true
