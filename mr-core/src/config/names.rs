//! The names of properties: those that we read, their deprecated forms, and those that we cannot honour.

/// The file system of paths without a scheme.
pub const DEFAULT_FS: &str = "fs.defaultFS";
/// The property behind `--reducers`.
pub const REDUCERS: &str = "mapreduce.job.reduces";
/// The most bytes of input that one map reads, or 0 for no limit.
pub const MAX_SPLIT: &str = "mapreduce.input.fileinputformat.split.maxsize";
/// The fewest, where a file has them.
pub const MIN_SPLIT: &str = "mapreduce.input.fileinputformat.split.minsize";
/// What ends a record of plain text, in place of line ends.
pub const RECORD_DELIMITER: &str = "textinputformat.record.delimiter";
/// What stands between a key and its value in text output.
pub const OUTPUT_SEPARATOR: &str = "mapreduce.output.textoutputformat.separator";
/// How many milliseconds a task may go without progress, and the default.
pub const TASK_TIMEOUT: (&str, u64) = ("mapreduce.task.timeout", 600_000);
/// Whether output is compressed.
pub const COMPRESS: &str = "mapreduce.output.fileoutputformat.compress";
/// The codec that it is compressed with.
pub const COMPRESS_CODEC: &str = "mapreduce.output.fileoutputformat.compress.codec";
/// Whether a SequenceFile is compressed by `RECORD` or by `BLOCK`.
pub const COMPRESS_TYPE: &str = "mapreduce.output.fileoutputformat.compress.type";

/// Each deprecated name, and the current one.
pub const DEPRECATED: &[(&str, &str)] = &[
    ("fs.default.name", DEFAULT_FS),
    ("dfs.block.size", "dfs.blocksize"),
    ("io.sort.factor", "mapreduce.task.io.sort.factor"),
    ("io.sort.mb", "mapreduce.task.io.sort.mb"),
    ("key.value.separator.in.input.line", "mapreduce.input.keyvaluelinerecordreader.key.value.separator"),
    ("map.input.file", "mapreduce.map.input.file"),
    ("map.input.length", "mapreduce.map.input.length"),
    ("map.input.start", "mapreduce.map.input.start"),
    ("map.output.key.field.separator", "mapreduce.map.output.key.field.separator"),
    ("mapred.compress.map.output", "mapreduce.map.output.compress"),
    ("mapred.input.dir", "mapreduce.input.fileinputformat.inputdir"),
    ("mapred.input.dir.recursive", "mapreduce.input.fileinputformat.input.dir.recursive"),
    ("mapred.input.pathFilter.class", "mapreduce.input.pathFilter.class"),
    ("mapred.job.id", "mapreduce.job.id"),
    ("mapred.job.name", "mapreduce.job.name"),
    ("mapred.job.priority", "mapreduce.job.priority"),
    ("mapred.job.queue.name", "mapreduce.job.queuename"),
    ("mapred.line.input.format.linespermap", "mapreduce.input.lineinputformat.linespermap"),
    ("mapred.linerecordreader.maxlength", "mapreduce.input.linerecordreader.line.maxlength"),
    ("mapred.map.max.attempts", "mapreduce.map.maxattempts"),
    ("mapred.map.output.compression.codec", "mapreduce.map.output.compress.codec"),
    ("mapred.map.tasks", "mapreduce.job.maps"),
    ("mapred.map.tasks.speculative.execution", "mapreduce.map.speculative"),
    ("mapred.max.map.failures.percent", "mapreduce.map.failures.maxpercent"),
    ("mapred.max.reduce.failures.percent", "mapreduce.reduce.failures.maxpercent"),
    ("mapred.max.split.size", MAX_SPLIT),
    ("mapred.min.split.size", MIN_SPLIT),
    ("mapred.output.compress", COMPRESS),
    ("mapred.output.compression.codec", COMPRESS_CODEC),
    ("mapred.output.compression.type", COMPRESS_TYPE),
    ("mapred.output.dir", "mapreduce.output.fileoutputformat.outputdir"),
    ("mapred.output.key.comparator.class", "mapreduce.job.output.key.comparator.class"),
    ("mapred.output.value.groupfn.class", "mapreduce.job.output.group.comparator.class"),
    ("mapred.reduce.max.attempts", "mapreduce.reduce.maxattempts"),
    ("mapred.reduce.tasks", REDUCERS),
    ("mapred.reduce.tasks.speculative.execution", "mapreduce.reduce.speculative"),
    ("mapred.task.id", "mapreduce.task.attempt.id"),
    ("mapred.task.is.map", "mapreduce.task.ismap"),
    ("mapred.task.partition", "mapreduce.task.partition"),
    ("mapred.task.timeout", TASK_TIMEOUT.0),
    ("mapred.text.key.comparator.options", "mapreduce.partition.keycomparator.options"),
    ("mapred.text.key.partitioner.options", "mapreduce.partition.keypartitioner.options"),
    ("mapred.textoutputformat.separator", OUTPUT_SEPARATOR),
    ("mapred.tip.id", "mapreduce.task.id"),
    ("mapred.work.output.dir", "mapreduce.task.output.dir"),
];

pub(super) fn current_name(name: &str) -> &str {
    DEPRECATED.iter().find(|(old, _)| *old == name).map_or(name, |(_, current)| current)
}

/// What becomes of a property that a user sets for a job.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Support {
    /// It is honoured, or only means something to the job's own code.
    Accepted,
    /// It tunes a JVM or Hadoop's own machinery, and cannot change a result.
    Idle,
    /// Only Streaming honours it.
    Streaming,
    /// It would change the result, and is not honoured.
    Refused,
}

impl Support {
    /// That of `name` when it is set to `value`.
    pub fn of(name: &str, value: &str) -> Support {
        let name = current_name(name);
        let has = |parts: &[&str]| parts.iter().any(|part| name.contains(part));
        let is_hadoops = name.starts_with("mapreduce.") || name.starts_with("mapred.");
        match name {
            "mapreduce.job.output.key.comparator.class"
            | "mapred.partitioner.class"
            | "num.key.fields.for.partition" => Support::Streaming,
            _ if has(&["partition.keycomparator.", "partition.keypartitioner."]) => Support::Streaming,
            "mapreduce.fileoutputcommitter.marksuccessfuljobs" if value.eq_ignore_ascii_case("false") => {
                Support::Refused
            }
            "mapreduce.input.fileinputformat.input.dir.nonrecursive.ignore.subdirs"
                if value.eq_ignore_ascii_case("true") =>
            {
                Support::Refused
            }
            "mapreduce.input.linerecordreader.line.maxlength" | "mapreduce.output.basename" => Support::Refused,
            "stream.recordreader.class" | "stream.io.identifier.resolver.class" => Support::Refused,
            _ if is_hadoops && has(&[".failures.maxpercent", ".skip.max"]) && value != "0" => Support::Refused,
            _ if has(&[
                "java.opts",
                "command-opts",
                "io.sort.",
                "jvm.",
                "reduce.shuffle.",
                "reduce.merge.",
                "slowstart",
            ]) =>
            {
                Support::Idle
            }
            _ if has(&[
                "map.output.compress",
                "classpath",
                "classloader",
                "committer.algorithm",
                "ubertask",
                "shuffle.",
                "output.collector",
            ]) && is_hadoops =>
            {
                Support::Idle
            }
            _ if is_hadoops && has(&[".memory.mb", ".cpu.vcores"]) => Support::Idle,
            _ if is_hadoops && name.ends_with(".class") && !has(&["key.class", "value.class", "jobhistory"]) => {
                Support::Refused
            }
            _ => Support::Accepted,
        }
    }
}
