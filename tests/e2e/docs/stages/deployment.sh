# shellcheck shell=bash
mkdir -p ~/.local/share/bash-completion/completions ~/data
echo 'id,name' >~/data/table.csv
cat >build.sh <<EOF
#!/bin/sh
mkdir -p out
cat ~/data/table.csv | tee out/table.csv >/dev/null
EOF
chmod +x build.sh
echo '{"scripts": {"build": "echo built > dist/app.js"}}' >package.json
