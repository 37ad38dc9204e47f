#!/bin/sh
# Expects to get the example config.
set -eu
test ! -e agent.conf
