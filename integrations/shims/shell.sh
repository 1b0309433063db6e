#!/bin/sh
# Written by `ctxbox install --confine-shell`. The client starts this in place of a shell.
exec ctxbox __shell CLIENT "$@"
