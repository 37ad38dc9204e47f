pub fn run(_: &super::Invocation, _: crate::cli::Plan) -> anyhow::Result<u8> {
    Err(gate_core::usage("this build lacks that command"))
}
