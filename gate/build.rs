//! Links the binary at a fixed address, because it starts once for every faked call.
//!
//! Relocating a position-independent one writes to hundreds of pages that the shim never reads,
//! which is over half of its page faults. Libraries, heap and stack still get random addresses.

use std::env::var;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    let is = |key, value| var(key).is_ok_and(|found| found.split(',').any(|item| item == value));
    if is("CARGO_CFG_TARGET_OS", "linux") && !is("CARGO_CFG_TARGET_FEATURE", "crt-static") {
        println!("cargo::rustc-link-arg-bins=-no-pie");
        // No such folder exists. It keeps room for the one that a copy needs on an OCI image.
        println!("cargo::rustc-link-arg-bins=-Wl,--disable-new-dtags,-rpath,/gate/---");
    }
}
