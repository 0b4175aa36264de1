//! Programs and shipped files, kept and sent by the hash of their content.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result, anyhow, ensure};
use futures::{Stream, StreamExt, TryStreamExt};
use tokio::task::block_in_place;
use tokio_util::io::ReaderStream;
use tonic::{Code, Status, Streaming};

use crate::{MasterClient, describe, pb};

/// The most that a cache keeps, beside what is in use, and the most in one file.
const CAPACITY: u64 = 2 << 30;

fn chunks(file: File) -> impl Stream<Item = Result<pb::Chunk, Status>> {
    ReaderStream::with_capacity(tokio::fs::File::from_std(file), 1 << 20).map_ok(|bytes| pb::Chunk { bytes }).err_into()
}

/// The name that a file's content gives it.
pub fn hash_of(path: &Path) -> Result<String> {
    Ok(blake3::Hasher::new().update_reader(File::open(path)?)?.finalize().to_string())
}

/// Gives the master a file unless it has it, and returns its hash.
pub async fn upload(master: &mut MasterClient, path: &Path) -> Result<String, Status> {
    let refusal =
        |cause: &dyn std::fmt::Display| Status::failed_precondition(format!("cannot ship {}: {cause}", path.display()));
    let hash = hash_of(path).map_err(|error| refusal(&error))?;
    match master.has(pb::Blob { hash: hash.clone() }).await {
        Err(status) if status.code() == Code::NotFound => {
            let file = File::open(path).map_err(|error| refusal(&error))?;
            match master.upload(chunks(file).filter_map(async |chunk| chunk.ok())).await {
                Ok(kept) if kept.get_ref().hash != hash => Err(refusal(&"it changed while it was being read")),
                Err(status) if status.code() == Code::Internal => Err(refusal(&status.message())),
                kept => kept.map(|_| hash),
            }
        }
        answer => answer.map(|_| hash),
    }
}

/// A folder of read-only files that are named by their hashes.
pub struct Blobs(PathBuf);

impl Blobs {
    /// Makes the folder if it is missing, and removes what was only partly received.
    pub fn open(folder: PathBuf) -> Result<Blobs> {
        fs::create_dir_all(&folder)?;
        let partial = fs::read_dir(&folder)?.flatten().filter(|file| file.file_name().as_encoded_bytes()[0] == b'.');
        partial.into_iter().try_for_each(|file| fs::remove_file(file.path()))?;
        Ok(Blobs(folder))
    }

    /// Takes a file that is already on this machine for the blob with this hash.
    pub fn link(&self, hash: &str, file: &Path) -> Result<()> {
        Ok(std::os::unix::fs::symlink(file.canonicalize()?, self.0.join(hash))?)
    }

    /// The path of a blob that is here. It counts as just used.
    pub fn find(&self, hash: &str) -> Option<PathBuf> {
        let path = self.0.join(blake3::Hash::from_hex(hash).ok()?.to_string());
        File::open(&path).map(|file| drop(file.set_modified(SystemTime::now()))).ok().map(|()| path)
    }

    /// Streams a blob.
    pub fn send(&self, hash: &str) -> Result<impl Stream<Item = Result<pb::Chunk, Status>> + use<>> {
        Ok(chunks(File::open(self.find(hash).context("the master does not have the file")?)?))
    }

    /// Keeps a blob, and returns its hash.
    pub async fn receive(&self, mut chunks: Streaming<pb::Chunk>) -> Result<String> {
        let (mut file, mut hasher) = (tempfile::NamedTempFile::new_in(&self.0)?, blake3::Hasher::new());
        while let Some(pb::Chunk { bytes }) = chunks.message().await.map_err(|status| anyhow!(describe(&status)))? {
            block_in_place(|| hasher.write_all(&bytes).and(file.write_all(&bytes)))?;
            ensure!(hasher.count() <= CAPACITY, "a shipped file may have at most 2 GiB");
        }
        file.as_file().set_permissions(Permissions::from_mode(0o500))?;
        block_in_place(|| file.as_file().sync_data())?;
        file.into_temp_path().persist(self.0.join(hasher.finalize().to_string()))?;
        Ok(hasher.finalize().to_string())
    }

    /// Removes the blobs that were used longest ago, until the rest fit.
    pub fn trim(&self, is_in_use: impl Fn(&str) -> bool) -> Result<()> {
        let mut idle = Vec::new();
        for file in fs::read_dir(&self.0)?.flatten() {
            if let (Some(name), Ok(about)) = (file.file_name().to_str(), file.metadata())
                && !name.starts_with('.')
                && !is_in_use(name)
            {
                idle.push((about.modified()?, about.len(), file.path()));
            }
        }
        idle.sort();
        let mut total: u64 = idle.iter().map(|(_, length, _)| length).sum();
        for (_, length, path) in idle {
            if total > CAPACITY {
                fs::remove_file(path)?;
                total -= length;
            }
        }
        Ok(())
    }
}
