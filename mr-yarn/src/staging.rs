//! A user's private folder on HDFS. It has programs by their hashes, and a folder for each application that is running.

use std::fs::File;

use anyhow::{Context, ensure};
use mr_core::storage::{Location, Status, Storage, user_name};
use mr_core::{Config, Result};

use crate::messages::{ApplicationId, FILE, LocalResource, PRIVATE, Url};

const PROGRAMS: &str = "programs";
/// The newest programs stay, and so do all that are younger than a week.
const KEPT_PROGRAMS: usize = 5;
const WEEK_MS: i64 = 7 * 24 * 3600 * 1000;

pub fn is_old(status: &Status) -> bool {
    jiff::Timestamp::now().as_millisecond() - status.modified > WEEK_MS
}

pub fn root(storage: &Storage, config: &Config) -> Result<Location> {
    let shared = config.get("yarn.app.mapreduce.am.staging-dir");
    let root = storage.locate(&shared.map_or(Ok(".mr-staging".into()), |folder| {
        user_name(config).map(|user| format!("{folder}/{user}/.mr-staging"))
    })?)?;
    ensure!(
        root.local_path().is_none(),
        "--master yarn stages the program on HDFS, and fs.defaultFS is local disk; is HADOOP_CONF_DIR set?"
    );
    Ok(root)
}

/// Puts this program under `root`, unless it is there. Returns its hash too.
pub fn stage_program(root: &Location, id: ApplicationId, storage: &Storage) -> Result<(LocalResource, String)> {
    // Whoever could write here would choose what runs in this user's name.
    storage.make_private_folder(root)?;
    let (own, staging, programs) = ("/proc/self/exe".as_ref(), root.join(&id.to_string()), root.join(PROGRAMS));
    storage.make_folders(&staging)?;
    let (hash, [theirs, ours]) = (mr_proto::hash_of(own)?, [root, &staging].map(|folder| storage.status(folder)));
    let (theirs, ours) = (theirs?, ours?);
    ensure!(
        theirs.owner == ours.owner && theirs.permissions & 0o077 == 0,
        "{root} must belong to {}, and be closed to others",
        ours.owner
    );

    // The copy is in a folder of its own, since a rename would replace a file that nodes are reading, and never that.
    let (folder, file) = (programs.join(&hash), programs.join(&hash).join("program"));
    if storage.entry(&file)?.is_none() {
        storage.write_whole(&staging.join("new/program"), File::open(own)?)?;
        storage.make_folders(&programs)?;
        storage.rename(&staging.join("new"), &folder).or_else(|error| storage.entry(&file)?.map(drop).ok_or(error))?;
        let mut all = storage.statuses(&programs)?;
        all.sort_by_key(|status| -status.modified);
        all.iter()
            .skip(KEPT_PROGRAMS)
            .filter(|status| is_old(status))
            .for_each(|old| drop(storage.remove_tree(&programs.join(&old.name))));
    }
    let (status, uri) = (storage.status(&file)?, file.uri());
    let (scheme, authority) =
        uri.strip_suffix(file.path()).and_then(|start| start.split_once("://")).context("it has no URL")?;
    let (host, port) = authority
        .rsplit_once(':')
        .and_then(|(host, port)| Some((host, Some(port.parse().ok()?))))
        .unwrap_or((authority, None));
    // Left out, the port would be read as 0.
    let url = Url { scheme: scheme.into(), host: host.into(), port: port.or(Some(-1)), file: file.path().into() };
    Ok((
        LocalResource { url, length: status.length as i64, modified: status.modified, form: FILE, visibility: PRIVATE },
        hash,
    ))
}
