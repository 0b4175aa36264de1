//! Hadoop's own classes as the judge.

use std::fs::read_to_string;

use fastrand::Rng;

use super::hdfs::HDFS;
use crate::generate::{self, lines};
use crate::support::{ROOT, Ran, Sandbox, Tree, data};

fn oracle(here: &Sandbox, arguments: &str) {
    HDFS.java(here, &format!("-Dfile.encoding=UTF-8 {ROOT}/tests/programs/Oracle.java {arguments}")).succeeds();
}

fn example(here: &Sandbox, name: &str, arguments: &str) {
    HDFS.java(here, &format!("org.apache.hadoop.examples.ExampleDriver {name} -fs file:/// {arguments}")).succeeds();
}

fn without_checksums(mut tree: Tree) -> Tree {
    tree.retain(|name, _| !name.ends_with(".crc"));
    tree
}

#[test]
fn the_examples_give_hadoops_bytes() {
    let here = Sandbox::new();
    here.write("text", generate::text(&mut Rng::with_seed(1), 2000));
    // Hadoop leaves equal counts in no order.
    here.write("ranks", lines(40, |at| format!("é{at} x{at}y ").repeat(at)));
    for (name, arguments) in [
        ("wordcount", "-D mapreduce.job.reduces=5 text OUT"),
        ("grep", r"ranks OUT \bx(\d+)\w 1"),
        ("teragen", "3001 OUT"),
    ] {
        example(&here, name, &arguments.replace("OUT", &format!("their-{name}")));
        here.mr(&format!("run {name} {}", arguments.replace("OUT", name))).succeeds();
        // Its local runner has one map whatever it is told.
        assert!(here.parts(name) == here.parts(&format!("their-{name}")), "{name}");
    }
    assert_eq!(here.tree("wordcount"), without_checksums(here.tree("their-wordcount")));
    here.mr("run terasort teragen sorted --reducers 4").succeeds();
    here.mr("run teravalidate sorted ours").succeeds();
    example(&here, "teravalidate", "sorted theirs");
    assert_eq!(here.parts("ours"), here.parts("theirs"));
}

#[test]
fn key_fields_partition_and_sort_as_hadoops_do() {
    let (here, rng) = (Sandbox::new(), &mut Rng::with_seed(1));
    let words = ["ab", "abc", "ba", "éa", "Zz"];
    let number = |rng: &mut Rng| {
        format!(
            "{}{}{}",
            rng.choice(["", "", "-"]).unwrap(),
            rng.u32(1..130),
            rng.choice(["", "", ".5", ".25", ".50"]).unwrap()
        )
    };
    let whole = |rng: &mut Rng| format!("{}{}", rng.choice(["", "0", "00"]).unwrap(), rng.u32(9..14));
    here.write(
        "keys",
        lines(300, |_| {
            format!("{}:{}:{}:{}", rng.choice(words).unwrap(), number(rng), whole(rng), rng.choice(words).unwrap())
        }),
    );
    let mut field = || {
        let (start, flags) = (rng.u32(1..=4), rng.choice(["", "", "r", "n", "nr"]).unwrap());
        match rng.u32(..4) {
            _ if flags.contains('n') => format!("-k{0},{0}{flags}", 2 + start % 2),
            0 => format!("-k{start}{flags}"),
            1 => format!("-k{start}.2,{start}.3{flags}"),
            _ => format!("-k{start},{}{flags}", start + rng.u32(..3)),
        }
    };
    let specs = lines(40, |at| {
        format!("{} {}|{} {} {}", field(), ["", "-k9,9", "-k1,1"][at % 3], ["", "-r"][at % 2], field(), field())
    });
    oracle(here.write("specs", &specs), "keys keys specs");
    for (index, (partition, order)) in specs.lines().map(|spec| spec.split_once('|').unwrap()).enumerate() {
        let mut command = here.command("streaming -input keys -output out --overwrite -mapper cat -numReduceTasks 3");
        command.args([
            "-partitioner",
            "org.apache.hadoop.mapred.lib.KeyFieldBasedPartitioner",
            "-Dmap.output.key.field.separator=:",
        ]);
        command.arg("-Dmapred.output.key.comparator.class=org.apache.hadoop.mapred.lib.KeyFieldBasedComparator");
        command.args([
            format!("-Dmapred.text.key.partitioner.options={partition}"),
            format!("-Dmapred.text.key.comparator.options={order}"),
        ]);
        Ran::of(&mut command).succeeds();
        let ours = Vec::from_iter(data(here.tree("out")).into_values()).join("-\n");
        assert_eq!(ours, read_to_string(here.path(&format!("theirs{index}"))).unwrap(), "{partition}|{order}");
    }
}

#[test]
fn each_side_reads_the_others_sequence_files_and_codecs() {
    let (here, text) = (Sandbox::new(), generate::text(&mut Rng::with_seed(1), 5000).replace('\t', " "));
    let codecs = ["Default", "Gzip", "BZip2", "Snappy", "Lz4"];
    oracle(here.write("lines", &text), &format!("write lines {}", codecs.join(" ")));
    let numbered: String = text.lines().enumerate().map(|(number, line)| format!("{number}\t{line}\n")).collect();
    let mut commands = Vec::new();
    for (codec, form) in codecs.iter().flat_map(|codec| ["NONE", "RECORD", "BLOCK"].map(|form| (codec, form))) {
        let read = format!(
            "streaming -inputformat SequenceFileInputFormat -input theirs/{codec}-{form} -reducer NONE --overwrite"
        );
        for size in [3001, 70_000] {
            here.mr(&format!("{read} -output text -D mapred.max.split.size={size}")).succeeds();
            assert!(here.parts("text") == numbered, "{codec} {form} {size}");
        }
        let compress =
            format!("--compress org.apache.hadoop.io.compress.{codec}Codec -D mapred.output.compression.type={form}");
        here.mr(&format!("{read} -output {codec}-{form} -outputformat SequenceFileOutputFormat {compress} -D io.seqfile.compress.blocksize=40000")).succeeds();
        here.mr(&format!("{read} -output {codec}-text {compress}")).succeeds();
        commands.extend(
            [form, "text"]
                .map(|name| format!("-text file://{}/part-*", here.path(&format!("{codec}-{name}")).display())),
        );
    }
    oracle(here.write("commands", commands.join("\n")), "fs commands");
    for (index, command) in commands.iter().enumerate() {
        let theirs = read_to_string(here.path(&format!("theirs{index}"))).unwrap();
        assert!(theirs == format!("0\n{numbered}"), "{command}: {theirs:.300}");
        assert!(here.mr(&format!("fs {command}")).stdout == numbered);
    }
    ["deflate", "gz", "bz2", "snappy", "lz4"]
        .into_iter()
        .for_each(|extension| _ = here.mr(&format!("diff lines theirs/text.{extension}")).succeeds());
}

#[test]
fn fs_prints_and_exits_as_hadoops_does() {
    let here = Sandbox::new();
    here.write("f", lines(500, |at| at.to_string()))
        .write("d/a", "a\n")
        .write("d/_b", "b")
        .write("d/e/z.gz", "zipped\n");
    let commands = "-mkdir ~/x;-mkdir -p ~/x/y;-mkdir ~/x;-mkdir -p ~/x;-put f ~;-put f ~;-put -f f ~/f;-put d ~/d;-put f d/a ~/x;\
        -put f d/a ~/none;-touchz ~/empty ~/f;-ls ~;-ls ~/x/y;-ls -R ~;-ls -d ~/d ~/none ~/f;-ls -C ~/d/*;-ls -h ~/f;-ls -S -r ~/d/a ~/x/f;\
        -cat ~/d/a ~/d/_b;-cat ~/d;-cat ~/none;-text ~/d/e/z.gz ~/d/a;-head ~/f;-tail ~/f;-du ~;-du -s -h ~;-count ~/d ~/f;\
        -stat %n:%b:%F:%r:%o:%u:%g:%a:%A ~/f ~/d;-test -e ~/f;-test -d ~/f;-test -z ~/empty;-test -s ~/empty;-test -e ~/none;\
        -cp ~/d ~/copy;-cp ~/f ~/x;-cp -f ~/d/a ~/x/f;-cp ~/d ~/d/e;-mv ~/f ~/g;-mv ~/g ~/empty;-mv ~/g ~/empty ~/x/y;-mv ~/none ~/x;\
        -rm ~/d;-rm ~/none;-rm -f ~/none;-rm ~/d/a*;-rm -r -skipTrash ~/d;-get ~/copy .~;-getmerge -nl ~/copy .~/merged;-ls -R ~";
    let commands: Vec<&str> = commands.split(';').collect();
    oracle(here.write("commands", commands.join("\n").replace('~', "/fs1")), "fs commands");
    let timeless = |text: &str| {
        Vec::from_iter(text.split(' ').filter(|word| word.len() != 5 || word.find(':') != Some(2))).join(" ")
    };
    let mut differences = String::new();
    for (index, command) in commands.iter().enumerate() {
        let ran = HDFS.mr(&here, &format!("fs {}", command.replace('~', "/fs2")));
        let ours = format!("{}\n{}{}", ran.code.unwrap(), ran.stdout, ran.stderr).replace("/fs2", "/fs1");
        let theirs = read_to_string(here.path(&format!("theirs{index}"))).unwrap();
        let [ours, theirs] =
            [ours, theirs].map(|text| crate::support::sorted(timeless(&text).lines().map(String::from)));
        differences.extend((ours != theirs).then(|| format!("{command}\n{ours:?}\n{theirs:?}\n")));
    }
    assert!(differences.is_empty(), "{differences}");
    assert_eq!(here.tree("fs2"), without_checksums(here.tree("fs1")));
    here.mr("fs -ls -z").exits(255, &["Illegal option -z"]);
}
