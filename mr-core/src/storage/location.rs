//! Paths as users type them, made absolute.

use std::fmt;

use anyhow::{bail, ensure};
use serde::{Deserialize, Serialize};

use super::Storage;
use crate::Result;
use crate::config::DEFAULT_FS;

/// An absolute path on a file system. Locations sort as their text does.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Location {
    /// `hdfs://host:port`, or empty on local disk.
    pub(super) authority: String,
    pub(super) path: String,
}

impl Location {
    /// The location of `relative` within this folder.
    pub fn join(&self, relative: &str) -> Location {
        Location { authority: self.authority.clone(), path: format!("{}/{relative}", self.path.trim_end_matches('/')) }
    }

    /// The last component.
    pub fn name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }

    /// The folder that holds it, unless it is the root.
    pub fn parent(&self) -> Option<Location> {
        let (parent, _) = self.path.rsplit_once('/').filter(|(_, name)| !name.is_empty())?;
        Some(Location { authority: self.authority.clone(), path: if parent.is_empty() { "/" } else { parent }.into() })
    }

    /// The folder on its own file system that has the path of `other`, if it lies within that.
    pub(crate) fn within(&self, other: &Location) -> Option<Location> {
        let is_inside = self.path.strip_prefix(&other.path).is_some_and(|rest| rest.starts_with('/'));
        is_inside.then(|| Location { path: other.path.clone(), ..self.clone() })
    }

    /// Its path within its file system.
    pub fn path(&self) -> &str {
        &self.path
    }

    /// Its path, if it is on local disk.
    pub fn local_path(&self) -> Option<&str> {
        self.authority.is_empty().then_some(&self.path)
    }

    /// Text that [`Storage::locate`] turns back into this location, whatever the default file system.
    pub fn uri(&self) -> String {
        if self.authority.is_empty() { format!("file://{}", self.path) } else { self.to_string() }
    }
}

impl fmt::Display for Location {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", self.authority, self.path)
    }
}

/// A path that is local whatever `fs.defaultFS` says, as a URI.
pub fn local_uri(path: &str) -> Result<String> {
    Ok(if path.starts_with("file:") { path.into() } else { format!("file://{}", std::path::absolute(path)?.display()) })
}

/// The scheme, host and path of a URI. Nothing is percent-decoded, as in Hadoop.
fn split_uri(text: &str) -> Option<(String, &str, &str)> {
    let (scheme, rest) = text.split_once(':')?;
    let scheme = scheme.to_ascii_lowercase();
    match rest.strip_prefix("//") {
        _ if scheme.is_empty() || !scheme.bytes().all(|byte| byte.is_ascii_alphanumeric()) => None,
        Some(rest) => {
            let (host, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
            Some((scheme, host, if path.is_empty() { "/" } else { path }))
        }
        None => (rest.starts_with('/') && matches!(&*scheme, "file" | "hdfs")).then_some((scheme, "", rest)),
    }
}

impl Storage {
    /// Resolves a path or URI against `fs.defaultFS` and the working folder, which on HDFS is the user's home.
    pub fn locate(&self, text: &str) -> Result<Location> {
        ensure!(!text.is_empty(), "a path is empty");
        let default = self.config.get(DEFAULT_FS).filter(|uri| uri != "local").unwrap_or("file:///".into());
        // Hadoop takes a bare `host:port` for HDFS.
        let (default_scheme, default_host, _) = split_uri(&default).unwrap_or(("hdfs".into(), &default, ""));
        let (scheme, host, path) = split_uri(text).unwrap_or((default_scheme.clone(), "", text));
        let host = if host.is_empty() && scheme == default_scheme { default_host } else { host };
        let authority = match (&*scheme, host) {
            ("file", "" | "localhost") => String::new(),
            ("file", _) => bail!("{text} names a host; a local path is written file:///path"),
            ("hdfs", "") => {
                bail!("{text} names no NameNode, and neither does {DEFAULT_FS}; set HADOOP_CONF_DIR or -fs")
            }
            ("hdfs" | "viewfs", _) => format!("{scheme}://{host}"),
            _ => bail!("{text} is on {scheme}://, and only local disk and HDFS are supported"),
        };
        let start =
            if path.starts_with('/') { String::new() } else { self.file_system(&authority)?.working_folder()? };
        let mut components = Vec::new();
        for component in start.split('/').chain(path.split('/')) {
            match component {
                "" | "." => {}
                // On local disk a link may lead elsewhere, so the system follows `..`.
                ".." if !authority.is_empty() => drop(components.pop()),
                name => components.push(name),
            }
        }
        Ok(Location { authority, path: format!("/{}", components.join("/")) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Config;

    #[test]
    fn paths_follow_the_default_file_system() {
        let locate = |default: &str, text: &str| {
            let mut config = Config::default();
            config.set(DEFAULT_FS, default);
            Storage::new(config, 0).locate(text).map_or_else(|error| error.to_string(), |at| at.uri())
        };
        assert_eq!(locate("hdfs://nn:8020/", "/a//b/../c/."), "hdfs://nn:8020/a/c");
        assert_eq!(locate("nn:8020", "hdfs:///a"), "hdfs://nn:8020/a");
        assert_eq!(locate("hdfs://nn", "HDFS://other"), "hdfs://other/");
        assert_eq!(locate("hdfs://nn", "file:/a%20b"), "file:///a%20b");
        assert_eq!(locate("file:///", "/logs/10:30/"), "file:///logs/10:30");
        assert!(locate("file:///", "hdfs:///a").contains("names no NameNode"));
        assert!(locate("file:///", "s3a://bucket/a").contains("only local disk and HDFS"));
    }
}
