//! Users' own programs: making one, checking one, and shipping files with one.

use std::io::Write;

use crate::daemons::Cluster;
use crate::examples::example;
use crate::support::{Sandbox, gzip, sorted};

fn tar(entries: &[(&str, tar::EntryType, &str)]) -> Vec<u8> {
    let mut archive = tar::Builder::new(Vec::new());
    for &(name, kind, content) in entries {
        let (mut header, body) = (tar::Header::new_gnu(), if kind.is_file() { content } else { "" });
        // The setters would refuse these names.
        header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
        header.set_link_name_literal(if kind.is_file() { "" } else { content }).unwrap();
        header.set_entry_type(kind);
        header.set_size(body.len() as u64);
        header.set_mode(0o555);
        header.set_cksum();
        archive.append(&header, body.as_bytes()).unwrap();
    }
    archive.into_inner().unwrap()
}

fn zip(name: &str, content: &str) -> Vec<u8> {
    let mut archive = zip::ZipWriter::new(std::io::Cursor::new(Vec::new()));
    archive.start_file(name, zip::write::SimpleFileOptions::default()).unwrap();
    archive.write_all(content.as_bytes()).unwrap();
    archive.finish().unwrap().into_inner()
}

#[test]
fn files_and_archives_reach_the_tasks() {
    use tar::EntryType::{Directory, Regular};
    let cluster = Cluster::new(1);
    cluster.here.write("a.txt", "1").write("b.txt", "2").write("c.zip", zip("d/e", "3"));
    cluster.here.write("f.tgz", gzip(&tar(&[("g/", Directory, ""), ("g/h", Regular, "4")])));
    for master in ["local", "@state/join"] {
        let options = format!("-files a.txt,b.txt#link -archives c.zip,f.tgz#dir --master {master}");
        cluster.faulty("show a.txt\nshow link\nshow c.zip/d/e\nshow dir/g/h\n", &options).finish().succeeds();
        assert_eq!(sorted(cluster.here.parts("out").lines()), ["1", "2", "3", "4"]);
        cluster.here.remove("out");
    }
    cluster.faulty("a\n", "-files missing").finish().fails(&["cannot ship missing"]);
    cluster.assert_clean();
    assert!(cluster.here.names("tmp").is_empty());
}

#[test]
fn an_archive_cannot_write_outside_its_folder() {
    use tar::EntryType::{Link, Regular, Symlink};
    let cluster = Cluster::new(1);
    cluster.here.write("outside/kept", "kept");
    let outside = cluster.here.path("outside").display().to_string();
    for (name, archive) in [
        ("up.tar", tar(&[("../../../../../outside/new", Regular, "x")])),
        ("symlink.tar", tar(&[("link", Symlink, &outside), ("link/new", Regular, "x")])),
        ("hardlink.tar", tar(&[("link", Link, &format!("{outside}/kept")), ("link", Regular, "x")])),
        ("up.zip", zip("../../../../../outside/new", "x")),
    ] {
        cluster.here.write(name, archive);
        cluster.faulty("a\n", &format!("-archives {name}")).finish().fails(&[&format!("cannot ship {name}")]);
    }
    cluster.faulty("a\n", "-files up.tar#../new").finish().fails(&["cannot name a shipped file"]);
    assert_eq!(cluster.here.tree("outside"), [("kept".into(), "kept".into())].into());
}

#[test]
fn a_program_for_another_machine_or_protocol_is_refused() {
    let (here, program) = (Sandbox::new(), std::fs::read(example("wordcount")).unwrap());
    let replacing = |old: &[u8], new: &[u8]| {
        let mut changed = program.clone();
        memchr::memmem::find_iter(&program, old).for_each(|at| changed[at..][..new.len()].copy_from_slice(new));
        changed
    };
    let mut foreign = program.clone();
    foreign[18..20].copy_from_slice(&243u16.to_le_bytes());
    for (bytes, cause) in [
        (foreign, "built for RISC-V"),
        (replacing(b"/ld-linux", b"/ld-musl-"), "built for another libc"),
        (replacing(mr_proto::GREETING.as_bytes(), b"<mr program, protocol 9>"), "speaks protocol 9"),
        (zip("Main.class", ""), "Java code does not run"),
        (std::fs::read("/bin/sh").unwrap(), "not a job program"),
    ] {
        here.write("program", bytes).mr("jar program in out").fails(&["cannot run program", cause]);
    }
}
