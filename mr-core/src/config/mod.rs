//! Hadoop's configuration: XML files, and properties set over them.

mod names;

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Display;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use anyhow::{Context, anyhow, ensure};
use serde::{Deserialize, Serialize};

pub use self::names::*;
use crate::Result;

/// Properties by name. Values are trimmed, and their `${name}` and `${env.NAME}` are expanded when read.
///
/// ```
/// # use mr_api::{prelude::*, test};
/// let mut config = mr_api::Config::default();
/// config.set("mapred.reduce.tasks", 4);
/// assert_eq!(config.parse::<u32>("mapreduce.job.reduces")?, Some(4));
/// # Result::Ok(())
/// ```
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Config {
    values: BTreeMap<String, String>,
    finals: BTreeSet<String>,
}

/// Hadoop's bound on substitutions in one value; it serves for nested includes too.
const MAX_DEPTH: usize = 20;

impl Config {
    /// The site files in `$HADOOP_CONF_DIR`, or else in `$HADOOP_HOME/etc/hadoop`, if either is set.
    pub fn from_site_files() -> Result<Config> {
        let variable = |name: &str| std::env::var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
        let mut config = Config::default();
        let folder = match (variable("HADOOP_CONF_DIR"), variable("HADOOP_HOME")) {
            (Some(folder), _) => {
                // Going on without it would quietly turn HDFS paths into local ones.
                ensure!(folder.is_dir(), "HADOOP_CONF_DIR is {}, which is not a folder", folder.display());
                folder
            }
            (None, Some(home)) => home.join("etc/hadoop"),
            (None, None) => return Ok(config),
        };
        for name in ["core-site.xml", "hdfs-site.xml", "mapred-site.xml", "yarn-site.xml"] {
            if folder.join(name).exists() {
                config.load(&folder.join(name))?;
            }
        }
        Ok(config)
    }

    /// Adds the properties of an XML file, except those that an earlier file made final.
    pub fn load(&mut self, file: &Path) -> Result {
        self.load_nested(file, 0).with_context(|| format!("cannot read the configuration in {}", file.display()))
    }

    fn load_nested(&mut self, file: &Path, depth: usize) -> Result {
        ensure!(depth < MAX_DEPTH, "its includes nest more than {MAX_DEPTH} deep");
        let text = std::fs::read_to_string(file)?;
        let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
        for node in roxmltree::Document::parse_with_options(&text, options)?.descendants() {
            let part = |name: &str| match node.children().find(|child| child.has_tag_name(name)) {
                Some(child) => {
                    Some(child.text().unwrap_or_default()).map(|text| if name == "value" { text } else { text.trim() })
                }
                None => node.attribute(name),
            };
            if let ("include", Some(href)) = (node.tag_name().name(), node.attribute("href")) {
                let included = file.with_file_name("").join(href.strip_prefix("file://").unwrap_or(href));
                if included.exists() || !node.children().any(|child| child.tag_name().name() == "fallback") {
                    self.load_nested(&included, depth + 1).with_context(|| format!("it includes {href}"))?;
                }
            } else if let ("property", Some(name), Some(value)) = (node.tag_name().name(), part("name"), part("value"))
                && !self.finals.contains(current_name(name))
            {
                self.set(name, value);
                self.finals.extend((part("final") == Some("true")).then(|| current_name(name).to_owned()));
            }
        }
        Ok(())
    }

    /// Sets a property, final or not.
    pub fn set(&mut self, name: &str, value: impl Display) {
        self.values.insert(current_name(name.trim()).to_owned(), value.to_string());
    }

    /// A property's value.
    pub fn get(&self, name: &str) -> Option<String> {
        let mut value = self.values.get(current_name(name))?.trim().to_owned();
        for _ in 0..MAX_DEPTH {
            let Some(start) = value.find("${") else { break };
            let Some(end) = value[start..].find('}').map(|length| start + length) else { break };
            let start = value[..end].rfind("${").unwrap_or(start);
            let Some(bound) = self.variable(&value[start + 2..end]) else { break };
            value.replace_range(start..=end, &bound);
        }
        Some(value)
    }

    /// A property's value, parsed.
    pub fn parse<T: FromStr<Err: Display>>(&self, name: &str) -> Result<Option<T>> {
        self.get(name).map(|value| value.parse().map_err(|error| anyhow!("{name} is `{value}`: {error}"))).transpose()
    }

    /// A property that is `true` or `false`, in any case. Anything else counts as unset, as in Hadoop.
    pub fn flag(&self, name: &str) -> Option<bool> {
        self.get(name)?.to_ascii_lowercase().parse().ok()
    }

    /// A property's value with the white space around it, as a separator needs.
    pub fn get_exact(&self, name: &str) -> Option<String> {
        self.values.get(current_name(name)).filter(|value| !value.contains("${")).cloned().or_else(|| self.get(name))
    }

    /// Every property, with its value expanded.
    pub fn iter(&self) -> impl Iterator<Item = (&str, String)> {
        self.values.keys().filter_map(|name| Some((name.as_str(), self.get(name)?)))
    }

    fn variable(&self, name: &str) -> Option<String> {
        let environment = |name: &str| std::env::var(name).ok();
        match name.strip_prefix("env.") {
            None if name == "user.name" => whoami::username().ok(),
            None => self.values.get(current_name(name)).map(|value| value.trim().into()),
            Some(name) => match (name.split_once(":-"), name.split_once('-')) {
                (Some((name, default)), _) => environment(name).filter(|set| !set.is_empty()).or(Some(default.into())),
                (None, Some((name, default))) => environment(name).or(Some(default.into())),
                (None, None) => environment(name),
            },
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn files_include_expand_and_keep_their_finals() {
        let folder = tempfile::tempdir().unwrap();
        let write = |name: &str, body: &str| {
            let xml = format!("<configuration xmlns:xi='http://www.w3.org/2001/XInclude'>{body}</configuration>");
            std::fs::write(folder.path().join(name), xml).unwrap();
            folder.path().join(name)
        };
        write("host.xml", "<property><name>host</name><value> nn </value><final>true</final></property>");
        let first = "<xi:include href='host.xml'/><property><name>fs.default.name</name><value>
            hdfs://${host}:${env.MR_UNSET:-8020}</value></property>";
        let mut config = Config::default();
        config.load(&write("first.xml", first)).unwrap();
        config.load(&write("second.xml", "<property><name>host</name><value>other</value></property>")).unwrap();
        assert_eq!(config.get(DEFAULT_FS).unwrap(), "hdfs://nn:8020");

        config.set("host", "${unbound}");
        assert_eq!(config.get(DEFAULT_FS).unwrap(), "hdfs://${unbound}:${env.MR_UNSET:-8020}");
        let error = config.load(&write("loop.xml", "<xi:include href='loop.xml'/>")).unwrap_err();
        assert!(format!("{error:#}").contains("nest more than 20 deep"));
    }
}
