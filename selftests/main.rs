//! End-to-end tests, by feature. They run the real binary with real toolchains, inside
//! `contained.sh`.

mod support;

mod features {
    mod adoption;
    mod cargo;
    mod choosing;
    mod cli;
    mod config;
    mod discovery;
    mod editor;
    mod fakes;
    mod faults;
    mod ginkgo;
    mod go;
    #[cfg(target_os = "linux")]
    mod image;
    mod isolation;
    mod levels;
    mod machine;
    mod manual;
    mod plan;
    mod pytest;
    mod records;
    mod reports;
    mod results;
    mod rootfs;
    mod sandbox;
    mod seeds;
    mod services;
    mod stages;
    mod trace;
    mod tree;
    mod triage;
    mod trials;
    mod versions;
    mod write_back;
}
