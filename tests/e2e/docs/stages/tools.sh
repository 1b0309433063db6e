# shellcheck shell=bash
echo 'ERROR: no belt' >app.log
printf 'lint test:\n\t@echo fine\ndev:\n\t@echo ready in 9 ms; sleep 100\n' >Makefile
base64 -d >plot.png <<<iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAYAAAAfFcSJAAAADUlEQVR42mNk+M9QDwADhgGAWjR9awAAAABJRU5ErkJggg==
