# shellcheck shell=bash
echo DEPLOY_TOKEN=made-up-deploy-token
echo GH_TOKEN=made-up-github-token
