//! The ways in which users name a database.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mr_api::{Context, Result, Secret};

use super::Database;

/// The variable that has the password, where nothing else does.
pub const PASSWORD_VARIABLE: &str = "MR_DB_PASSWORD";

/// A Java properties file, in UTF-8.
#[derive(Default)]
pub struct Properties(BTreeMap<String, String>);

impl Properties {
    /// Reads a local file.
    pub fn read(file: &Path) -> Result<Properties> {
        let (mut all, cannot) = (BTreeMap::new(), || format!("cannot read the properties in {}", file.display()));
        let bytes = std::fs::read(file).with_context(cannot)?;
        let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
        java_properties::PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8)
            .read_into(|name, value| drop(all.insert(name.to_lowercase(), value)))
            .with_context(cannot)?;
        Ok(Properties(all))
    }

    /// A value, without the spaces after it, unless it is empty. Names match in any case.
    pub fn get(&self, name: &str) -> Option<String> {
        self.0.get(&name.to_lowercase()).map(|value| value.trim_end().to_owned()).filter(|value| !value.is_empty())
    }

    /// Writes them as a file would have them.
    pub fn write(&self, to: impl std::io::Write) -> Result {
        let mut writer = java_properties::PropertiesWriter::new_with_encoding(to, encoding_rs::UTF_8);
        self.0.iter().try_for_each(|(name, value)| writer.write(name, value))?;
        Ok(writer.finish()?)
    }
}

/// The options of a job that uses a database.
#[derive(Clone, clap::Args)]
#[command(next_help_heading = "The database")]
pub struct DatabaseOptions {
    /// postgres://USER@HOST/NAME, mysql://USER@HOST/NAME, or a JDBC URL
    #[arg(long, value_name = "URL", required_unless_present = "config")]
    pub url: Option<String>,
    /// A Java properties file with url, user, password and tableName
    #[arg(long, value_name = "FILE")]
    pub config: Option<PathBuf>,
    /// A file with the password [default: the URL's, the properties', or MR_DB_PASSWORD]
    #[arg(long, value_name = "FILE")]
    pub password_file: Option<PathBuf>,
    /// How many connections may move rows at once
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = clap::value_parser!(u32).range(1..=1024))]
    pub connections: u32,
}

impl DatabaseOptions {
    /// The database, and the `tableName` in the properties.
    pub fn read(&self) -> Result<(Database, Option<String>)> {
        let (database, properties) = self.read_under("")?;
        Ok((database, properties.get("tableName")))
    }

    /// The database, by the properties whose names start with `prefix`. They come with it, with `--url` and the password
    /// from the environment filled in.
    pub fn read_under(&self, prefix: &str) -> Result<(Database, Properties)> {
        let mut properties = self.config.as_deref().map(Properties::read).transpose()?.unwrap_or_default();
        let [url, user, username, password] =
            ["url", "user", "username", "password"].map(|name| format!("{prefix}{name}"));
        properties.0.retain(|_, value| !value.is_empty());
        properties.0.extend(self.url.clone().map(|given| (url.clone(), given)));
        if let Ok(text) = std::env::var(PASSWORD_VARIABLE) {
            properties.0.entry(password.clone()).or_insert(text);
        }
        let database =
            Database::parse(&properties.get(&url).with_context(|| format!("the --config file has no {url}"))?)?;
        let mut database = database
            .or_as(properties.get(&user).or(properties.get(&username)), properties.0.get(&password).cloned())
            .connections(self.connections);
        if let Some(file) = &self.password_file {
            let text = std::fs::read_to_string(file)
                .with_context(|| format!("cannot read the password in {}", file.display()))?;
            database.password = Some(Secret::new(text.trim_end_matches(['\r', '\n'])));
        }
        Ok((database, properties))
    }
}
