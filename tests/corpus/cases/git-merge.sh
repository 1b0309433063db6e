# shellcheck shell=bash
# status: 1
# intent: which files conflict
# wanted: Merge conflict in ledger.txt
# wanted: modify/delete
# wanted: prices.txt
export GIT_CONFIG_GLOBAL=/dev/null GIT_{AUTHOR,COMMITTER}_{NAME,EMAIL}=dev@example.com
commit() { git add -A && git commit -qm "$1"; }
git init -qb main
for name in $(names 500) ledger prices; do seq 9 >"$name.txt"; done
commit base
git switch -qc topic
sed -i '1s/.*/topic/' ./*.txt
commit topic
git switch -q main
sed -i '9s/.*/main/' ./*.txt
sed -i '1s/.*/main/' ledger.txt
rm prices.txt
commit main
git merge topic
