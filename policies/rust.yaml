# cargo and rustc, from the system or from your rustup, in the working directory.
# Downloaded crates go to the private $HOME, so a job cannot change what your own builds use.
version: 1
name: rust
extends: eval

vars:
  CARGO_DIR: $USER_HOME/.cargo
  RUSTUP_DIR: $USER_HOME/.rustup
  # Name your own with --var. No name under .invalid exists, so until then nothing is in reach.
  RUST_INDEX: rust-index.invalid
  RUST_FILES: $RUST_INDEX  # where downloads come from, if that is another host

network:
  allow: ["$RUST_INDEX:443", "$RUST_FILES:443"]

exec:
  allow: [$CARGO_DIR/bin, $RUSTUP_DIR/toolchains]

files:
  read:
    - $RUSTUP_DIR/settings.toml
    - $CARGO_DIR/config.toml  # cargo finds it above a project in your home, and must read it

env:
  keep: [RUSTFLAGS, RUST_BACKTRACE, RUSTUP_TOOLCHAIN]
  set: {RUSTUP_HOME: $RUSTUP_DIR}
