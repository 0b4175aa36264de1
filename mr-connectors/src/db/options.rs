//! The ways in which users name a database.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use mr_api::{Context, Result, Secret};

use super::Database;

const PASSWORD_VARIABLE: &str = "MR_DB_PASSWORD";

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

    /// The database at `url`, with the `user` and `password` whose names start with `prefix`, or else the password in
    /// `MR_DB_PASSWORD`.
    pub fn database(&self, url: &str, prefix: &str) -> Result<Database> {
        let user = self.get(&format!("{prefix}user")).or(self.get(&format!("{prefix}username")));
        let password = self.0.get(&format!("{prefix}password")).filter(|text| !text.is_empty()).cloned();
        Ok(Database::parse(url)?.or_as(user, password.or(std::env::var(PASSWORD_VARIABLE).ok())))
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

    /// The database, by the properties whose names start with `prefix`, and all of the properties.
    pub fn read_under(&self, prefix: &str) -> Result<(Database, Properties)> {
        let properties = self.config.as_deref().map(Properties::read).transpose()?.unwrap_or_default();
        let url = self
            .url
            .clone()
            .or(properties.get(&format!("{prefix}url")))
            .with_context(|| format!("the --config file has no {prefix}url"))?;
        let mut database = properties.database(&url, prefix)?.connections(self.connections);
        if let Some(file) = &self.password_file {
            let text = std::fs::read_to_string(file)
                .with_context(|| format!("cannot read the password in {}", file.display()))?;
            database.password = Some(Secret::new(text.trim_end_matches(['\r', '\n'])));
        }
        Ok((database, properties))
    }
}
