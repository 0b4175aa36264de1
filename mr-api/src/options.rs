//! The options that every job takes.

use std::path::PathBuf;

use anyhow::{Context, bail, ensure};
use clap::value_parser;
use mr_core::config::{COMPRESS, COMPRESS_CODEC, DEFAULT_FS, REDUCERS, Support};
use mr_core::input::{ENCODING, MAX_REJECTS, RejectLimit, encoding_named};
use mr_core::shuffle::Shape;
use mr_core::{Codec, Config, Refusal, Result};
use mr_worker::parse_memory;

pub(crate) const YARN: &str = "yarn";

/// Hadoop's options for the configuration.
#[derive(clap::Args)]
pub struct ConfigOptions {
    /// Sets a property
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = parse_property)]
    properties: Vec<(String, String)>,
    /// Reads properties from a Hadoop XML file (also -conf)
    #[arg(long, value_name = "FILE")]
    conf: Vec<PathBuf>,
    /// The file system of paths without a scheme (also -fs) [default: fs.defaultFS, or local disk]
    #[arg(long, value_name = "URI")]
    fs: Option<String>,
}

impl ConfigOptions {
    /// The site files, then `-conf`, then `-fs`, then `-D`.
    pub fn config(&self) -> Result<Config> {
        let mut config = Config::from_site_files()?;
        self.conf.iter().try_for_each(|file| config.load(file))?;
        self.fs.iter().for_each(|uri| config.set(DEFAULT_FS, uri));
        self.properties.iter().for_each(|(name, value)| config.set(name, value));
        Ok(config)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Generic options")]
pub(crate) struct Options {
    #[command(flatten)]
    config: ConfigOptions,
    #[arg(long, hide = true, value_parser = ["local"])]
    pub jt: Option<String>,
    #[arg(long, hide = true)]
    libjars: Vec<String>,
    /// Ships files to the tasks, each as PATH or PATH#NAME (also -files)
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub files: Vec<String>,
    /// Ships and unpacks zip, jar, tar and tar.gz files likewise (also -archives)
    #[arg(long, value_name = "LIST", value_delimiter = ',')]
    pub archives: Vec<String>,
    /// Runs on a cluster: `yarn`, a join string, or @FILE with one [default: in this process]
    #[arg(long, env = "MR_MASTER", hide_env_values = true, value_name = "JOIN")]
    pub master: Option<String>,
    /// On YARN, the most containers to ask for [default: 50]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=100_000))]
    pub workers: Option<u32>,
    /// The memory budget, such as 512M or 4G; on YARN, each container's size [default: half of what the machine or cgroup has]
    #[arg(long, value_name = "SIZE", value_parser = parse_memory)]
    pub memory: Option<usize>,
    /// How many tasks run at once; on YARN, in each container [default: one for each core]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=4096))]
    pub threads: Option<u32>,
    /// The number of parts [default: it follows the size of the input]
    #[arg(long, value_name = "N", value_parser = value_parser!(u32).range(1..=i64::from(Shape::MAX_PARTS)))]
    reducers: Option<u32>,
    /// Compresses the output: gzip, bzip2, zstd, deflate, snappy, lz4 or none
    #[arg(long, value_name = "CODEC", value_parser = Codec::named)]
    compress: Option<Codec>,
    /// Decodes the input from this encoding, such as gbk or latin1, to UTF-8 [default: bytes pass through]
    #[arg(long, value_name = "LABEL", value_parser = |label: &str| encoding_named(label).map(|_| label.to_owned()))]
    encoding: Option<String>,
    /// How many bad rows may be set aside in OUTPUT/_rejected before the job fails [default: 0]
    #[arg(long, value_name = "N|P%")]
    max_rejects: Option<RejectLimit>,
    /// Replaces an earlier output, once the new one is complete
    #[arg(long)]
    pub overwrite: bool,
    /// Reads a sample of the input, says what it found and would write, and changes nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Prints the summary and counters on stdout as JSON, after a failure too
    #[arg(long)]
    pub json: bool,
    /// Writes the run's page to this local file when it ends, after a failure too
    #[arg(long, value_name = "FILE.html")]
    pub report: Option<PathBuf>,
}

fn parse_property(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}

impl Options {
    /// The configuration, with the options that stand for properties.
    pub fn config(&self) -> Result<Config> {
        let mut config = self.config.config()?;
        let compressed = self.compress.map(|codec| codec != Codec::None);
        for (name, value) in [
            (REDUCERS, self.reducers.map(|count| count.to_string())),
            (COMPRESS, compressed.map(|yes| yes.to_string())),
            (COMPRESS_CODEC, self.compress.map(|codec| codec.name().into())),
            (ENCODING, self.encoding.clone()),
            (MAX_REJECTS, self.max_rejects.map(|limit| limit.to_string())),
        ] {
            value.into_iter().for_each(|value| config.set(name, value));
        }
        Ok(config)
    }

    /// Refuses what the user set that would change results and is not honoured. Returns what is set and has no effect.
    pub fn check(&self, config: &Config, streams: bool) -> Result<Vec<String>> {
        let (site, mut idle) =
            (Config::from_site_files()?, Vec::from_iter(self.libjars.first().map(|_| "-libjars".to_owned())));
        for (name, value) in config.iter().filter(|(name, value)| site.get(name).as_ref() != Some(value)) {
            match Support::of(name, &value) {
                Support::Idle
                    if self.master.as_deref() == Some(YARN)
                        && (name.ends_with(".memory.mb") || name.ends_with(".cpu.vcores")) => {}
                Support::Idle => idle.push(name.into()),
                Support::Streaming if !streams => {
                    bail!(Refusal::Configuration(format!("only mr streaming honours {name}")))
                }
                Support::Refused => bail!(Refusal::Configuration(format!(
                    "{name}={value} would change the result, and mr does not honour it"
                ))),
                _ => {}
            }
        }
        ensure!(
            streams || config.get(REDUCERS).as_deref() != Some("0"),
            "{REDUCERS} is 0, and only mr streaming can leave its reducer out"
        );
        Codec::of_output(config).map(|_| idle)
    }
}

/// The number of parts, if the user fixed it.
pub(crate) fn reducers(config: &Config) -> Result<Option<u32>> {
    // Hive and Pig sites say -1 for "work it out".
    let Some(count) = config.parse::<i64>(REDUCERS)?.filter(|&count| count != -1 && count != 0) else {
        return Ok(None);
    };
    ensure!(
        (1..=Shape::MAX_PARTS.into()).contains(&count),
        "{REDUCERS} is {count}, not from 1 to {}",
        Shape::MAX_PARTS
    );
    Ok(Some(count as u32))
}
