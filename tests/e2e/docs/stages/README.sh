# shellcheck shell=bash
cp -R "$CHECKOUT/samples" .
echo '{"scripts": {"build": "echo built > dist/app.js"}}' >package.json
mkdir ~/.claude
echo GH_TOKEN=made-up-github-token
