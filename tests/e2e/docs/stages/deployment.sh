# shellcheck shell=bash
mkdir -p ~/.local/share/bash-completion/completions ~/tables
echo 'id,name' >~/tables/names.csv
cat >build.sh <<EOF
#!/bin/sh
mkdir -p out
cat ~/tables/names.csv | tee out/table.csv >/dev/null
EOF
chmod +x build.sh
echo '{"scripts": {"build": "echo built > dist/app.js"}}' >package.json
