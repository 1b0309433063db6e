# shellcheck shell=bash
# status: 1
# intent: what does not compile
# wanted: E0308
# wanted: expected `u32`, found `&str`
# wanted: E0425
# wanted: totl
# wanted: E0502
{
    for name in $(names 60); do echo "pub fn $name() { let error = 1; }"; done
    echo 'pub fn a() -> u32 { "1" }'
    echo 'pub fn b(total: u8) -> u8 { totl }'
    echo 'pub fn c(v: &mut Vec<u8>) { let f = &v[0]; v.push(1); println!("{f}"); }'
} >shop.rs
rustc --crate-type lib --emit metadata shop.rs
