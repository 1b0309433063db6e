# shellcheck shell=bash
# status: 8
# intent: which tests fail
# wanted: refund_total
# wanted: got 12 rows instead of 13
# wanted: slow_sync
# wanted: Timeout
{
    echo 'cmake_minimum_required(VERSION 3.20)'; echo 'project(shop NONE)'; echo 'enable_testing()'
    for name in $(names 150); do echo "add_test(NAME ${name}_error COMMAND true)"; done |
        sed -e '40a add_test(NAME refund_total COMMAND sh -c "seq -f loading-%g 30; echo got 12 rows instead of 13; echo closing the store; exit 1")' \
            -e '90a add_test(NAME slow_sync COMMAND sleep 9)'
} >CMakeLists.txt
cmake -B out >/dev/null && ctest --test-dir out --output-on-failure --timeout 2
