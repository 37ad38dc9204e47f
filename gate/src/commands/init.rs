pub fn run(_: &super::Invocation) -> anyhow::Result<u8> {
    Err(gate_core::usage("this build lacks that command"))
}
