# shellcheck shell=bash
# status: 1
# intent: which files are damaged
# wanted: part-0123.tar
# wanted: part-0456.tar
# wanted: part-0789.tar
for n in $(seq -w 1 1000); do echo "$n" >"part-$n.tar"; done
sha256sum ./*.tar >SUMS
echo >>part-0123.tar
echo >>part-0456.tar
rm part-0789.tar
sha256sum -c SUMS
