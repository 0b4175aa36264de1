//! Whether a file is a job program that can run here.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use elf::endian::AnyEndian;
use elf::{ElfBytes, abi};
use mr_core::Result;
use mr_proto::{GREETING, PROTOCOL};

/// Says why the program at `path` cannot run on this machine, if that shows in the file.
pub fn check_program(path: &Path) -> Result {
    let bytes = std::fs::read(path)?;
    ensure!(!bytes.starts_with(b"PK"), "it is a Java archive, and Java code does not run in mr");
    let program = ElfBytes::<AnyEndian>::minimal_parse(&bytes).ok().context("it is not a Linux executable")?;

    let mut own = Vec::new();
    File::open("/proc/self/exe")?.take(64).read_to_end(&mut own)?;
    let own = elf::file::FileHeader::parse_tail(elf::file::parse_ident::<AnyEndian>(&own)?, &own[abi::EI_NIDENT..])?;
    let name = |machine: u16| elf::to_str::e_machine_to_human_str(machine).unwrap_or("an unknown processor");
    let [theirs, ours] = [program.ehdr.e_machine, own.e_machine];
    ensure!(theirs == ours, "it is built for {}, and this machine is {}", name(theirs), name(ours));

    if let Some(segment) = program.segments().and_then(|all| all.iter().find(|one| one.p_type == abi::PT_INTERP)) {
        let loader = std::ffi::CStr::from_bytes_until_nul(program.segment_data(&segment)?)?.to_str()?;
        ensure!(Path::new(loader).exists(), "it is built for another libc: this machine has no {loader}");
    }

    let start = &GREETING.as_bytes()[..GREETING.len() - PROTOCOL.len() - 1];
    let version = |at: usize| {
        str::from_utf8(bytes[at + start.len()..].split(|&byte| byte == b'>').next()?).ok()?.parse::<u32>().ok()
    };
    match memchr::memmem::find_iter(&bytes, start).find_map(version) {
        Some(version) if version.to_string() == PROTOCOL => Ok(()),
        Some(version) => bail!("it speaks protocol {version}, and this mr speaks {PROTOCOL}; build it with this mr"),
        None => bail!("it is not a job program: those are built on mr-api, as `mr new` shows"),
    }
}
