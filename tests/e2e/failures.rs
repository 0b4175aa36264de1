//! What goes wrong gets a clear error, and leaves neither output nor scratch files.

use std::process::Stdio;

use fastrand::Rng;
use rustix::process::{Pid, Signal, kill_process};

use crate::generate;
use crate::support::{Ran, Sandbox, gzip, wait_until};

#[track_caller]
fn assert_untouched(here: &Sandbox, input: &str) {
    assert_eq!(here.names(""), [input, "tmp"]);
    assert!(here.names("tmp").is_empty());
}

#[test]
fn a_bad_row_fails_the_job_or_is_set_aside() {
    let here = Sandbox::new();
    here.write("in", "a\t2018-01-20\n\nb\t2018-02-30\nc\t2018-01-21\n");
    let ran = here.mr("run date-split in deep/out --field 2 --json");
    ran.fails(&["/in, line 3 (byte 14)", "`2018-02-30` in field 2", "Likely cause", "--max-rejects"]);
    assert_eq!(ran.json()["state"], "FAILED");
    here.mr("run date-split in out --field 2 --max-rejects 20%").fails(&["--max-rejects is 20%"]);
    assert_untouched(&here, "in");

    here.mr("run date-split in out --field 2 --max-rejects 1").exits(0, &["4 read = 2 used + 1 skipped + 1 rejected"]);
    let rejected = here.parts("out/_rejected");
    assert!(rejected.contains("/in\tbyte 14\t") && rejected.ends_with("\tb\t2018-02-30\n"), "{rejected}");
}

#[test]
fn a_malformed_history_line_always_fails() {
    let here = Sandbox::new();
    here.write("in/new", "3:c\n").write("in/old", "1:a\n2 b\n");
    here.mr("run id-merge in/new out --history in/old --max-rejects 100%").fails(&["/old, line 2", "no colon"]);
    assert_untouched(&here, "in");
}

#[test]
fn stays_that_overflow_fail() {
    let here = Sandbox::new();
    here.write("in", format!("1\t2\t8\t2013-03-11\t5\t5\t{}\t5\n", i64::MAX).repeat(2));
    here.mr("run secondary-sort in out").fails(&["reduce task 0 (MergeStays) failed on", "phone `1`", "64 bits"]);
    assert_untouched(&here, "in");
}

#[test]
fn a_gzip_file_that_is_cut_short_or_damaged_fails() {
    let (here, whole) = (Sandbox::new(), gzip(generate::dated(&mut Rng::with_seed(1), 5000).as_bytes()));
    let mut damaged = whole.clone();
    damaged[whole.len() - 6] ^= 1;
    for (bytes, cause) in
        [(&whole[..whole.len() / 2], "cut short"), (&whole[..whole.len() - 3], "cut short"), (&damaged, "checksum")]
    {
        std::fs::write(here.path("in.gz"), bytes).unwrap();
        for job in ["date-split", "wordcount", "sort"] {
            here.mr(&format!("run {job} in.gz out")).fails(&["in.gz", cause]);
            assert_untouched(&here, "in.gz");
        }
    }
}

#[test]
fn a_full_disk_fails() {
    let here = Sandbox::new();
    here.write("in", generate::dated(&mut Rng::with_seed(1), 50_000));
    for (arguments, cause) in [("tmp/out", "cannot write"), ("out --memory 1M", "cannot spill to a scratch file")] {
        let script = format!(
            "mount -t tmpfs -o size=300k none tmp; $MR run date-split in {arguments}; s=$?; ls -A tmp; exit $s"
        );
        let ran = Ran::of(here.program("unshare").args(["-rm", "sh", "-c", &script]));
        assert_eq!(ran.fails(&[cause, "No space left on device"]).stdout, "");
        assert_untouched(&here, "in");
    }
}

#[test]
fn a_line_past_the_limit_is_refused() {
    let here = Sandbox::new();
    here.write("in", format!("short\n{}\n", "x".repeat(5000)));
    here.mr("run sort in out -D mr.input.line.max=4096").fails(&["/in", "at byte 6", "limit of 4096 bytes"]);
    assert_untouched(&here, "in");
}

#[test]
fn paths_are_checked_before_any_work() {
    let here = Sandbox::new();
    here.write("in/a", "a\n");
    here.mr("run sort in,missing out").fails(&["missing", "does not exist"]);
    here.mr("run sort in/*.txt out").fails(&["*.txt"]);
    here.mr("run sort in in/a").fails(&["already exists"]);
    assert_untouched(&here, "in");
}

#[test]
fn a_signal_cancels_and_cleans_up() {
    let here = Sandbox::new();
    // Gigabytes of text, in members that are compressed once.
    std::fs::write(here.path("in.gz"), gzip("a b\n".repeat(1 << 18).as_bytes()).repeat(4000)).unwrap();
    for signal in [Signal::INT, Signal::TERM] {
        let child = here.command("run wordcount in.gz out").stderr(Stdio::piped()).spawn().unwrap();
        wait_until("the output is staged", || here.names("").len() > 2);
        kill_process(Pid::from_child(&child), signal).unwrap();
        Ran::from(child.wait_with_output().unwrap()).fails(&["cancelled", "Nothing was published"]);
        assert_untouched(&here, "in.gz");
    }
}

#[test]
fn input_past_a_limit_is_refused_within_a_cap_on_memory_and_time() {
    let here = Sandbox::new();
    let gigabytes = |start: &str, line: &str| {
        [gzip(start.as_bytes()), gzip(line.repeat((1 << 20) / line.len()).as_bytes()).repeat(8000)].concat()
    };
    std::fs::write(here.path("line.gz"), gigabytes("", "x")).unwrap();
    std::fs::write(here.path("quote.gz"), gigabytes(&("a,2018-01-20\n".repeat(9000) + "\""), "b,2018-01-20\n"))
        .unwrap();
    std::fs::File::create(here.path("endless")).unwrap().set_len(1 << 36).unwrap();
    for (arguments, cause) in [
        ("sort line.gz", "longer than the limit of 67108864 bytes"),
        ("date-split line.gz", "longer than the limit"),
        ("id-merge endless", "longer than the limit"),
        ("wordcount endless", "longer than the limit"),
        ("date-split --field 2 quote.gz", "a quote is opened and not closed"),
        (&format!("sort '{}'", "{a,b}".repeat(60)), "more than 10000 alternatives"),
    ] {
        let ran =
            here.shell(&format!("ulimit -t 50; /usr/bin/time -f %M $MR run {arguments} out --memory 64M --threads 2"));
        let peak: u32 = ran.fails(&[cause]).stderr.lines().last().unwrap().parse().unwrap();
        assert!(peak < 600 << 10, "{arguments}: {peak} KiB");
    }
}
