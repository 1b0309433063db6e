#!/bin/sh
# Written by `ctxbox install --confine-shell`. Claude Code starts the model's commands through this, and also your hooks
# and MCP servers. Those run as before, if three signs agree that the model did not write the command. It can only add
# to the text, never take Claude Code's last step away.
case $1 in *' && pwd -P >| '*) is_models=yes ;; *) is_models= ;; esac
case ${AI_AGENT:-} in *_agent) is_models=yes ;; esac
[ -n "${CLAUDE_PROJECT_DIR:-}" ] || is_models=yes
[ -n "$is_models" ] || exec /bin/sh -c "$1"
exec ctxbox __shell CLIENT "$@"
