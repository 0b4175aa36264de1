//! Puts the files of `-files` and `-archives` in a run's folder.

use std::fs::{self, File, Permissions};
use std::io::{BufReader, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, bail, ensure};
use mr_core::Result;
use mr_proto::pb::Shipped;

/// Copies or unpacks `source` under its name in `folder`. Nothing in an archive can be written outside that name.
pub fn install(Shipped { name, archive, .. }: &Shipped, source: &Path, folder: &Path) -> Result {
    ensure!(!matches!(&**name, "" | "." | "..") && !name.contains('/'), "`{name}` cannot name a shipped file");
    let (target, format) = (folder.join(name), archive.to_ascii_lowercase());
    ensure!(target.symlink_metadata().is_err(), "two shipped files are named {name}");
    let is = |extensions: &[&str]| extensions.iter().any(|extension| format.ends_with(extension));
    let install = || {
        if archive.is_empty() {
            fs::copy(source, &target)?;
            return Ok(fs::set_permissions(&target, Permissions::from_mode(0o500))?);
        }
        fs::create_dir(&target)?;
        let file = BufReader::new(File::open(source)?);
        match () {
            () if is(&[".zip", ".jar"]) => Ok(zip::ZipArchive::new(file)?.extract(&target)?),
            () if is(&[".tgz", ".tar.gz"]) => untar(flate2::bufread::MultiGzDecoder::new(file), &target),
            () if is(&[".tar"]) => untar(file, &target),
            () => bail!("an archive's name must end in .zip, .jar, .tar, .tar.gz or .tgz"),
        }
    };
    install().with_context(|| format!("cannot ship {}", if archive.is_empty() { name } else { archive }))
}

fn untar(stream: impl Read, target: &Path) -> Result {
    for entry in tar::Archive::new(stream).entries()? {
        let mut entry = entry?;
        // A folder that cannot be written could be neither filled nor removed.
        entry.set_mask(0o022);
        ensure!(entry.unpack_in(target)?, "{} leads out of the archive", entry.path()?.display());
        if entry.header().entry_type().is_dir() {
            let folder = target.join(entry.path()?.strip_prefix("/").unwrap_or(&entry.path()?)).canonicalize()?;
            ensure!(folder.starts_with(target.canonicalize()?), "{} leads out of the archive", entry.path()?.display());
            fs::set_permissions(folder, Permissions::from_mode(0o755))?;
        }
    }
    Ok(())
}
