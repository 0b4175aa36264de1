//! The command line of Hadoop Streaming.

use mr_api::config::{DEFAULT_FS, REDUCERS};
use mr_api::input::Cutting;
use mr_api::prelude::*;
use mr_api::{Cancelled, Config, Context, Refusal, bail, ensure};

use super::{InputFormat, Keys, Output, OutputFormat, Pipes, Spec, Step};

/// Runs a Hadoop Streaming job, whose mapper and reducer are any programs
///
/// Options may have one dash or two. A command is split into words without a shell.
#[derive(Args)]
pub struct Streaming {
    /// Files, folders, globs or a comma list of them; it may be repeated
    #[arg(long, required = true, num_args = 1.., value_name = "PATH")]
    input: Vec<String>,
    /// The folder to create
    #[arg(long, value_name = "DIR")]
    output: String,
    /// The command that maps [default: none]
    #[arg(long, value_name = "COMMAND")]
    mapper: Option<String>,
    /// The command that combines a map's sorted output
    #[arg(long, value_name = "COMMAND")]
    combiner: Option<String>,
    /// The command that reduces, or `aggregate`, or `NONE` for no reducers [default: none]
    #[arg(long, value_name = "COMMAND")]
    reducer: Option<String>,
    /// TextInputFormat, KeyValueTextInputFormat, NLineInputFormat, CombineTextInputFormat, SequenceFileInputFormat or parquet
    #[arg(long, value_name = "CLASS", default_value = "TextInputFormat")]
    inputformat: String,
    /// TextOutputFormat, SequenceFileOutputFormat, NullOutputFormat or parquet
    #[arg(long, value_name = "CLASS", default_value = "TextOutputFormat")]
    outputformat: String,
    /// HashPartitioner or KeyFieldBasedPartitioner
    #[arg(long, value_name = "CLASS")]
    partitioner: Option<String>,
    /// The number of reducers [default: 1]
    #[arg(long = "numReduceTasks", value_name = "N")]
    reduce_tasks: Option<u32>,
    /// Sets a variable for the commands
    #[arg(long, value_name = "NAME=VALUE", num_args = 1..)]
    cmdenv: Vec<String>,
    /// How records are framed for the commands: text, keyonlytext, rawbytes or typedbytes
    #[arg(long, value_name = "FRAMING")]
    io: Option<String>,
    /// Leaves out empty parts
    #[arg(long = "lazyOutput")]
    lazy: bool,
    /// Ships a file, as -files does
    #[arg(long, value_name = "PATH", num_args = 1..)]
    file: Vec<String>,
    #[arg(long = "cacheFile", hide = true, num_args = 1..)]
    cache_files: Vec<String>,
    #[arg(long = "cacheArchive", hide = true, num_args = 1..)]
    cache_archives: Vec<String>,
    #[arg(long, hide = true, num_args = 1..)]
    jobconf: Vec<String>,
    #[arg(long, hide = true)]
    dfs: Option<String>,
    #[arg(long, hide = true)]
    additionalconfspec: Option<std::path::PathBuf>,
    #[arg(long, hide = true)]
    inputreader: Option<String>,
    #[arg(long, hide = true, aliases = ["reducedebug"])]
    mapdebug: Vec<String>,
    #[arg(long, hide = true, aliases = ["debug", "background"], action = clap::ArgAction::Count)]
    verbose: u8,
    #[arg(long, hide = true, action = clap::ArgAction::HelpLong)]
    info: Option<bool>,
}

/// The last part of the name of one of Hadoop's own classes.
pub fn simple_name(class: &str) -> &str {
    class
        .strip_prefix("org.apache.hadoop.")
        .or(class.strip_prefix("org.apache.parquet."))
        .and_then(|rest| rest.rsplit('.').next())
        .unwrap_or(class)
}

pub fn unknown(class: &str) -> anyhow::Error {
    mr_api::anyhow!("the Java class {class} is not one that mr knows, and Java code does not run")
}

/// Splits on spaces. Quotes group, and each of them also ends a word.
fn split(command: &str) -> Vec<String> {
    let mut open = None;
    let is_break = |character: char| match (open, character) {
        (None, '"' | '\'') => open.replace(character).is_none(),
        (Some(quote), _) if quote == character => open.take().is_some(),
        (quote, _) => quote.is_none() && character == ' ',
    };
    command.split(is_break).filter(|word| !word.is_empty()).map(String::from).collect()
}

impl Streaming {
    fn step(&self, command: &str) -> Result<Step> {
        let is_plain = |part: &str| !part.is_empty() && part.chars().all(|c| c.is_alphanumeric() || "_$".contains(c));
        let is_class = command.split('.').all(is_plain)
            && command.rsplit_once('.').is_some_and(|(_, last)| last.starts_with(char::is_uppercase) && last.len() > 1);
        let mut words = split(command);
        ensure!(!words.is_empty(), "a command is empty");
        if self.file.iter().any(|file| {
            std::fs::canonicalize(file)
                .is_ok_and(|file| std::fs::canonicalize(&words[0]).is_ok_and(|program| program == file))
        }) {
            words[0] = words[0].rsplit('/').next().unwrap_or_default().into();
        }
        Ok(match simple_name(command) {
            "IdentityMapper" | "IdentityReducer" | "NONE" => Step::Identity,
            "aggregate" | "ValueAggregatorReducer" => Step::Aggregate,
            _ if is_class => return Err(unknown(command)),
            _ => Step::Command(words),
        })
    }

    fn spec(&self, run: &Run<'_>) -> Result<Spec> {
        let config = run.config();
        self.inputreader.as_deref().map_or(Ok(()), |class| Err(unknown(class)))?;
        let input_format = match simple_name(&self.inputformat) {
            "TextInputFormat" => InputFormat::Lines(Cutting::PerFile),
            "CombineTextInputFormat" => InputFormat::Lines(Cutting::Packed),
            "NLineInputFormat" => InputFormat::Lines(Cutting::Lines(
                config.parse("mapreduce.input.lineinputformat.linespermap")?.unwrap_or(1),
            )),
            "KeyValueTextInputFormat" => InputFormat::KeyValue,
            "SequenceFileInputFormat" | "CombineSequenceFileInputFormat" => InputFormat::Sequence { as_text: false },
            "SequenceFileAsTextInputFormat" => InputFormat::Sequence { as_text: true },
            "parquet" | "ParquetInputFormat" | "DeprecatedParquetInputFormat" | "MapredParquetInputFormat" => {
                InputFormat::Parquet
            }
            _ => return Err(unknown(&self.inputformat)),
        };
        let format = match simple_name(&self.outputformat) {
            "TextOutputFormat" => OutputFormat::Text,
            "SequenceFileOutputFormat" => OutputFormat::Sequence,
            "NullOutputFormat" => OutputFormat::Null,
            "parquet" | "ParquetOutputFormat" | "DeprecatedParquetOutputFormat" | "MapredParquetOutputFormat" => {
                OutputFormat::Parquet
            }
            _ => return Err(unknown(&self.outputformat)),
        };
        let step = |command: &Option<String>| command.as_deref().map(|command| self.step(command)).transpose();
        let variable = |text: &String| {
            text.split_once('=').map(|(name, value)| (name.into(), value.into())).context("-cmdenv takes NAME=VALUE")
        };
        let has_no_key = input_format == InputFormat::Lines(Cutting::PerFile) || input_format == InputFormat::Parquet;
        let mut spec = Spec {
            id: run.id().into(),
            input: self.input.join(","),
            input_format,
            output: Output {
                folder: self.output.clone(),
                format,
                class: mr_api::formats::Class::Text,
                lazy: self.lazy,
            },
            mapper: step(&self.mapper)?.unwrap_or(Step::Identity),
            combiner: step(&self.combiner)?.filter(|step| *step != Step::Identity),
            reducer: step(&self.reducer)?.unwrap_or(Step::Identity),
            map_pipes: Pipes::of(config, "map")?,
            reduce_pipes: Pipes::of(config, "reduce")?,
            ignores_key: config.flag("stream.map.input.ignoreKey").unwrap_or(has_no_key),
            keys: Keys::new(config)?,
            reducers: config.parse::<i32>(REDUCERS)?.and_then(|count| count.try_into().ok()).unwrap_or(1),
            environment: self.cmdenv.iter().map(variable).collect::<Result<_>>()?,
        };
        ensure!(spec.mapper != Step::Aggregate && spec.combiner != Some(Step::Aggregate), "`aggregate` is a reducer");
        spec.output.class = spec.output_class();
        Ok(spec)
    }
}

impl Driver for Streaming {
    const NAME: &str = "streaming";
    const STREAMS: bool = true;

    fn jobs(catalog: &mut Catalog) {
        catalog.add::<Spec>();
    }

    fn failure(error: &anyhow::Error) -> u8 {
        eprintln!("Streaming Command Failed!");
        match error.downcast_ref() {
            Some(Refusal::MissingFile(_)) => 2,
            Some(Refusal::Configuration(_)) => 3,
            Some(Refusal::OutputExists(_)) => 4,
            Some(Refusal::MissingInput(_)) => 5,
            None if error.is::<Cancelled>() => 6,
            None => 1,
        }
    }

    fn configure(&self, config: &mut Config, files: &mut Vec<String>, archives: &mut Vec<String>) -> Result {
        self.additionalconfspec.iter().try_for_each(|file| config.load(file))?;
        for setting in &self.jobconf {
            let Some((name, value)) = setting.split_once('=') else { bail!("-jobconf takes NAME=VALUE") };
            config.set(name, value);
        }
        self.dfs.iter().for_each(|uri| config.set(DEFAULT_FS, uri));
        self.partitioner.iter().for_each(|class| config.set("mapred.partitioner.class", class));
        self.reduce_tasks
            .iter()
            .chain((self.reducer.as_deref() == Some("NONE")).then_some(&0))
            .for_each(|count| config.set(REDUCERS, count));
        for (name, framing) in
            ["map.input", "map.output", "reduce.input", "reduce.output"].iter().zip(self.io.iter().cycle())
        {
            config.set(&format!("stream.{name}"), framing);
        }
        files.extend(self.file.iter().chain(&self.cache_files).cloned());
        archives.extend(self.cache_archives.iter().cloned());
        Ok(())
    }

    fn drive(self, run: &mut Run<'_>) -> Result {
        run.job(self.spec(run)?)?;
        run.note(format!("Output directory: {}", self.output));
        Ok(())
    }
}

#[test]
fn commands_split_as_in_hadoop() {
    assert_eq!(split(r#"sh  -c 'a "b" c' a"b c" '' \x"#), ["sh", "-c", r#"a "b" c"#, "a", "b c", r"\x"]);
}
