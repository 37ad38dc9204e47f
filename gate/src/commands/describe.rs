pub fn completions(_: clap_complete::Shell) -> anyhow::Result<u8> {
    Err(gate_core::usage("this build lacks that command"))
}
pub fn man() -> anyhow::Result<u8> {
    Err(gate_core::usage("this build lacks that command"))
}
pub fn schema(_: crate::cli::Schema) -> anyhow::Result<u8> {
    Err(gate_core::usage("this build lacks that command"))
}
