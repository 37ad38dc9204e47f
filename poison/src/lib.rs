//! The isolation proof.

/// The argument that makes the binary a part of the made-up host.
pub const HOST_FLAG: &str = "--made-up-host";

pub fn serve(_args: &[std::ffi::OsString]) -> std::process::ExitCode {
    std::process::ExitCode::FAILURE
}
