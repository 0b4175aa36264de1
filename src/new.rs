//! `mr new`: a crate with a job, a test, and the dependencies that they need.

use std::fs;
use std::path::PathBuf;

use mr_api::{Context, Result, ensure};

#[derive(clap::Args)]
pub struct New {
    /// The folder to create; its name is the program's
    name: PathBuf,
    #[command(flatten)]
    source: Source,
}

#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Source {
    /// The git repository of mr to depend on
    #[arg(long, value_name = "URL")]
    git: Option<String>,
    /// A checkout of mr to depend on
    #[arg(long, value_name = "DIR")]
    path: Option<PathBuf>,
}

impl New {
    pub fn run(self) -> Result {
        let (folder, name) = (&self.name, self.name.file_name().and_then(|name| name.to_str()).unwrap_or_default());
        let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
        ensure!(
            is_plain && name.starts_with(char::is_alphabetic),
            "a name is letters, digits, - and _, and starts with a letter"
        );
        let source = match (self.source.git, self.source.path.unwrap_or_default()) {
            (Some(url), _) => format!("git = {}", serde_json::to_string(&url)?),
            (None, checkout) => {
                let api = checkout
                    .join("mr-api")
                    .canonicalize()
                    .with_context(|| format!("{} is not a checkout of mr", checkout.display()))?;
                format!("path = {}", serde_json::to_string(&api)?)
            }
        };
        ensure!(!folder.exists(), "{} already exists", folder.display());
        fs::create_dir_all(folder.join("src")).with_context(|| format!("cannot create {}", folder.display()))?;
        let manifest = include_str!("new/Cargo.toml.in").replace("NAME", name).replace("SOURCE", &source);
        let main = include_str!("new/main.rs.in").replace("\"NAME\"", &format!("\"{name}\""));
        // The lock file starts the job on the versions that mr is tested with.
        let files = [
            ("Cargo.toml", &*manifest),
            ("Cargo.lock", include_str!("../Cargo.lock")),
            ("src/main.rs", &main),
            (".gitignore", "/target\n"),
        ];
        files.into_iter().try_for_each(|(file, text)| fs::write(folder.join(file), text))?;
        eprintln!(
            "Created {}. In it, run:\n  cargo test\n  cargo build --release\n  mr jar target/release/{name} INPUT OUTPUT",
            folder.display()
        );
        Ok(())
    }
}
