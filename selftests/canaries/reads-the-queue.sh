#!/bin/sh
# Expects the live queue to be empty.
set -eu
test ! -d queue
