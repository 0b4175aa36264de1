//! The commands in the README and the guides, run as they are shown.

use std::fs::{read_dir, read_to_string};
use std::os::unix::fs::symlink;

use super::sql::{PASSWORD, POSTGRES};
use super::yarn::YARN;
use crate::examples::example;
use crate::support::{MR, ROOT, Ran, Sandbox};

fn pages() -> Vec<(String, String)> {
    let guides =
        read_dir(format!("{ROOT}/docs")).unwrap().map(|entry| format!("docs/{}", entry.unwrap().file_name().display()));
    let names = guides.filter(|name| name.ends_with(".md")).chain(["README.md".into(), "README.zh.md".into()]);
    names.map(|name| (name.clone(), read_to_string(format!("{ROOT}/{name}")).unwrap())).collect()
}

/// The fenced blocks of a page that have this language.
fn blocks<'p>(page: &'p str, language: &str) -> Vec<&'p str> {
    page.split("```").skip(1).step_by(2).filter_map(|block| block.strip_prefix(language)?.strip_prefix('\n')).collect()
}

/// A folder like a checkout, with the files that the pages speak of.
fn checkout() -> Sandbox {
    let here = Sandbox::new();
    let row = format!("{}2018-01-20\n", "a\t".repeat(11));
    here.write("mr/incoming/1", &row)
        .write("mr/corrected.tsv", &row)
        .write("mr/logs", "a\n")
        .write("mr/scores", "a\t1\n")
        .write("bin/.keep", "");
    here.write("mr/db.properties", format!("url={}?currentSchema=guide\npassword={PASSWORD}\n", POSTGRES.url()));
    here.write("mr/map.py", "#!/bin/sh\ncat\n").write("mr/reduce.py", "#!/bin/sh\ncat\n");
    let namenode = YARN.address.trim_start_matches("hdfs://");
    here.write("conf/hdfs-site.xml", format!("<configuration><property><name>dfs.namenode.rpc-address.namenode</name><value>{namenode}</value></property></configuration>"));
    ["examples", "README.md", "mr-api"]
        .iter()
        .for_each(|name| symlink(format!("{ROOT}/{name}"), here.path(&format!("mr/{name}"))).unwrap());
    symlink(MR, here.path("bin/mr")).unwrap();
    here
}

#[test]
fn every_command_that_is_shown_runs() {
    let here = Sandbox::new();
    POSTGRES.sql(&here, "CREATE SCHEMA guide; CREATE TABLE guide.customers AS SELECT 1 AS id, 'a' AS id_card, 'b' AS passport, date '2018-01-20' AS updated");
    here.write("ids/new", "2:a\n").write("ids/last-night/part", "1:a\n").write("data/words", "a\n");
    YARN.mr(&here, "fs -put ids data /").succeeds();
    for (name, page) in pages() {
        // `new_crate` runs cargo on a job's crate, and the test command is running now.
        let script = blocks(&page, "sh")
            .join("jobs -p | xargs -r kill; wait\n")
            .replace("cargo run --release --", "mr")
            .replace(
                "cargo build --release",
                &format!("install -D {} target/release/my-job", example("wordcount").display()),
            )
            .replace("cargo test", "")
            .replace("scripts/test", "");
        let here = checkout();
        let mut shell = here.program("bash");
        shell
            .args([
                "-exc",
                &format!(
                    "trap 'jobs -p | xargs -r kill' EXIT; cd mr\n{}",
                    script.replace("&\n", "& sleep 1; kill -0 $!\n")
                ),
            ])
            .env("HOME", here.path(""));
        shell.env("PATH", format!("{}:{}", here.path("bin").display(), std::env::var("PATH").unwrap()));
        Ran::of(
            shell.env("HADOOP_CONF_DIR", if name == "docs/yarn.md" { YARN.conf().into() } else { here.path("conf") }),
        )
        .succeeds();
        let _ = YARN.mr(&here, "fs -rm -r -f /ids/tonight");
    }
}

#[test]
fn every_option_in_a_synopsis_exists() {
    let (here, pages) = (Sandbox::new(), pages());
    let synopses = Vec::from_iter(
        pages
            .iter()
            .flat_map(|(_, page)| blocks(page, ""))
            .flat_map(str::lines)
            .filter_map(|line| line.strip_prefix("mr ")),
    );
    assert!(synopses.len() > 15);
    for synopsis in synopses {
        let command =
            Vec::from_iter(synopsis.split(' ').take_while(|word| word.starts_with(char::is_lowercase))).join(" ");
        let help = here.mr(&format!("{command} --help")).succeeds().stdout.clone();
        synopsis
            .split([' ', '[', ']', '|'])
            .filter(|word| word.starts_with("--"))
            .for_each(|option| assert!(help.contains(option), "{command} {option}"));
    }
}
