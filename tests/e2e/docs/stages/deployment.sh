# shellcheck shell=bash
mkdir -p ~/.local/share/bash-completion/completions ~/data
echo 'id,name' >~/data/table.csv
cat >build.sh <<EOF
#!/bin/sh -e
mkdir -p dist
cp $HOME/data/table.csv dist/
EOF
chmod +x build.sh
echo '{"scripts": {"build": "echo built > dist/app.js"}}' >package.json
