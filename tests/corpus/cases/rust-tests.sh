# shellcheck shell=bash
# status: 101
# intent: which tests fail and why
# wanted: rounds_half_up
# wanted: left: 104
# wanted: right: 105
# wanted: parses_amount
# wanted: InvalidDigit
{
    for name in $(names 400); do echo "#[test] fn ${name}_reports_failure() {}"; done
    echo '#[test] fn rounds_half_up() { println!("pricing 3 items"); assert_eq!(209 / 2, 105, "half a cent"); }'
    echo '#[test] fn parses_amount() { "1,50".parse::<u32>().unwrap(); }'
} >shop.rs
rustc --test shop.rs && RUST_BACKTRACE=1 ./shop --test-threads 1
