//! Compiles the protocol, without a system `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["mr.proto"], ["proto"])?;
    Ok(tonic_prost_build::configure().bytes(".").build_transport(false).compile_fds(descriptors)?)
}
