#!/bin/sh
# cargo build and cargo test, with a doctest.
set -eu
mkdir src
printf '[package]\nname = "tiny"\nversion = "1.0.0"\nedition = "2021"\n' >Cargo.toml
cat >src/lib.rs <<'END'
/// ```
/// assert_eq!(tiny::square(2), 4);
/// ```
pub fn square(n: u32) -> u32 { n * n }

#[test]
fn squares() { assert_eq!(square(3), 9); }
END
cargo build -q
cargo test -q
echo finished
