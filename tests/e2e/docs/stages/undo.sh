# shellcheck shell=bash
mkdir src
echo "print(1)" >src/app.py
