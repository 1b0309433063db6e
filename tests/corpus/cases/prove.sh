# shellcheck shell=bash
# status: 1
# intent: which test fails
# wanted: weight in grams
# wanted: got: '1200'
# wanted: expected: '1250'
# wanted: t/parcel.t
mkdir t
for name in $(names 20); do
    echo "use Test::More; ok 1, \"$name fails on bad input \$_\" for 1..20; done_testing" >"t/$name.t"
done
echo 'use Test::More; ok 1; is 1200, 1250, "weight in grams"; done_testing' >t/parcel.t
prove -v
