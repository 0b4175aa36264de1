//! Compiles the protocol, without a system `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let descriptors = protox::compile(["mr.proto"], ["proto"])?;
    let mut builder = tonic_prost_build::configure().bytes(".").build_transport(false);
    // These are also the JSON of the pages.
    for message in ["RunInfo", "Status", "Counter", "Failure", "Profile", "StageProfile", "Lane", "Bar", "File"] {
        builder = builder.type_attribute(format!(".mr.{message}"), "#[derive(serde::Serialize)]");
    }
    for field in [".mr.RunInfo.state", ".mr.Bar.state"] {
        builder = builder.field_attribute(field, r#"#[serde(serialize_with = "crate::serialize_state")]"#);
    }
    Ok(builder.compile_fds(descriptors)?)
}
