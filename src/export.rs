//! What stands behind the pages' export form: `mr run user-vectors`, as a child of the master.

use std::io::{BufRead, BufReader};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::Arc;

use mr_api::storage::{Location, Storage};
use mr_api::{Config, Context, Result, bail, ensure};
use mr_connectors::db::{DatabaseOptions, PASSWORD_VARIABLE, Properties};
use mr_master::web::Launcher;

const MAX_RUNNING: usize = 4;

#[derive(clap::Args)]
#[command(next_help_heading = "The export form")]
#[group(id = "export")]
pub struct Options {
    /// Offers the form, for outputs under this folder
    #[arg(long, value_name = "PATH", requires = "export-database")]
    export_folder: Option<String>,
    /// Its database, as db-import's --config
    #[arg(long, value_name = "FILE", group = "export-database", requires = "export_folder")]
    export_config: Option<PathBuf>,
    /// Its database, as db-import's --url
    #[arg(long, value_name = "URL", group = "export-database", requires = "export_folder")]
    export_url: Option<String>,
    /// A file with the password [default: the URL's, the properties', or MR_DB_PASSWORD]
    #[arg(long, value_name = "FILE", requires = "export_folder")]
    export_password_file: Option<PathBuf>,
}

struct Export {
    /// The child reads them on stdin, since its arguments and environment must hold no password.
    properties: Properties,
    password_file: Option<PathBuf>,
    join_file: PathBuf,
    storage: Storage,
    folder: Location,
    shown: [String; 2],
    /// Each running export holds a handle.
    running: Arc<()>,
}

impl Options {
    pub fn launcher(self, join_file: PathBuf) -> Result<Option<Arc<dyn Launcher>>> {
        let Some(folder) = self.export_folder else { return Ok(None) };
        let options = DatabaseOptions {
            url: self.export_url,
            config: self.export_config,
            password_file: self.export_password_file,
            connections: 1,
        };
        let ((database, properties), storage) = (options.read_under("")?, Storage::new(Config::from_site_files()?, 0));
        let folder = storage.locate(&folder)?;
        let shown =
            [format!("{} in {database}", properties.get("tableName").unwrap_or("userdata".into())), folder.to_string()];
        Ok(Some(Arc::new(Export {
            properties,
            password_file: options.password_file,
            join_file,
            storage,
            folder,
            shown,
            running: Arc::default(),
        })))
    }
}

impl Launcher for Export {
    fn describe(&self) -> [&str; 2] {
        [&self.shown[0], &self.shown[1]]
    }

    fn check(&self, output: &str) -> Result<String> {
        let Export { storage, folder, .. } = self;
        let (outside, path) = (format!("the output must be under {folder}"), folder.path().trim_end_matches('/'));
        let prefixes =
            [folder.uri(), folder.to_string(), path.into()].map(|prefix| format!("{}/", prefix.trim_end_matches('/')));
        let relative =
            prefixes.iter().find_map(|prefix| output.strip_prefix(prefix)).unwrap_or(output).trim_end_matches('/');
        ensure!(!relative.is_empty(), "name a new folder");
        ensure!(
            !relative.starts_with('/') && !relative.contains(":/") && relative.split('/').all(|name| name != ".."),
            outside
        );
        ensure!(
            relative.split('/').all(|name| !name.is_empty() && !name.starts_with(['.', '_'])),
            "a name cannot be empty, or start with a dot or an underscore"
        );
        if let Some(letter) = relative.chars().find(|&letter| letter.is_control() || ":*?[]{},\\".contains(letter)) {
            bail!("a name cannot hold {letter:?}");
        }
        // A link could lead out of the folder, and an earlier output must stay as it is.
        let mut target = storage.resolve(folder)?;
        for name in relative.split('/') {
            target = target.join(name);
            ensure!(storage.resolve(&target)? == target, outside);
            ensure!(
                storage.entry(&target)?.is_none() || storage.entry(&target.join("_SUCCESS"))?.is_none(),
                "{target} is an earlier output; choose another name"
            );
        }
        ensure!(storage.entry(&target)?.is_none(), "{target} exists; choose another name");
        Ok(target.uri())
    }

    fn start(&self, output: &str, parts: u32) -> Result<String> {
        let running = self.running.clone();
        ensure!(
            Arc::strong_count(&running) <= MAX_RUNNING + 1,
            "{MAX_RUNNING} exports are running; wait for one to end"
        );
        let mut command = Command::new("/proc/self/exe");
        command.args(["run", "user-vectors", "--config", "/dev/stdin", "--parts", &parts.to_string(), output]);
        command.arg("--master").arg(format!("@{}", self.join_file.display())).env_remove(PASSWORD_VARIABLE);
        self.password_file.iter().for_each(|file| _ = command.arg("--password-file").arg(file));
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::piped()).spawn()?;
        // A child that has died says why below.
        let _ = self.properties.write(child.stdin.take().context("it has no stdin")?);
        let (mut lines, mut said) = (
            BufReader::new(child.stderr.take().context("it has no stderr")?).lines().map_while(|line| line.ok()),
            Vec::new(),
        );
        let id = lines.find_map(|line| said.push_mut(line).split_once("Running job: ").map(|(_, id)| id.to_owned()));
        // From here on, the run tells the master all that it would print.
        std::thread::spawn(move || (lines.count(), child.wait(), running));
        id.with_context(|| format!("the export did not start: {}", said.join(" ")))
    }
}
