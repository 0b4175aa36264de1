//! Stops a run at every change that it makes to storage, and runs it again.

use std::sync::Mutex;

use mr_api::storage::{Entry, Location, Storage};

use crate::support::{Ran, Sandbox, Tree};

const DAYS: &str = "run date-split --field 2 --max-rejects 1";

/// Each kind of commit: whether it needs an old output, and its command.
const COMMITS: [(bool, &str); 6] = [
    (false, "new"),
    (true, "new --overwrite"),
    (false, "new --mode append --again"),
    (true, "new --mode append"),
    (true, "new --mode append --again"),
    (true, "new --mode replace-days"),
];

struct Trial<'t> {
    here: &'t Sandbox,
    storage: &'t Storage,
    /// The parent of the output.
    folder: Location,
    command: &'static str,
}

impl Trial<'_> {
    fn run(&self, arguments: &str, fault: &str) -> Ran {
        let line = format!("{DAYS} {arguments} {}/out -D mr.lock.timeout=200", self.folder.uri());
        self.here.command(&line).env("MR_FAULT", fault).output().unwrap().into()
    }

    /// Every file beside and in the output, and every hidden folder.
    fn tree(&self) -> Tree {
        let (mut tree, mut folders) = (Tree::new(), vec![String::new()]);
        while let Some(folder) = folders.pop() {
            for (name, entry) in self.storage.list(&self.folder.join(&folder)).unwrap_or_default() {
                let path = format!("{folder}{name}");
                match entry {
                    Entry::Folder if name.starts_with('.') => drop(tree.insert(path, String::new())),
                    Entry::Folder => folders.push(path + "/"),
                    _ => {
                        let bytes = self.storage.read_whole(&self.folder.join(&path)).unwrap().unwrap();
                        tree.insert(path, String::from_utf8(bytes).unwrap());
                    }
                }
            }
        }
        tree
    }

    fn visible(&self) -> Tree {
        self.tree().into_iter().filter(|(path, _)| !path.starts_with('.')).collect()
    }

    /// Returns whether the fault struck.
    fn survives(&self, kind: &str, step: u32, [old, clean]: &[Tree; 2]) -> bool {
        let context = format!("`{}` with {kind} {step}", self.command);
        let check_between = |tree: &Tree| {
            let is_whole = |(path, text)| old.get(path) == Some(text) || clean.get(path) == Some(text);
            assert!(tree.iter().all(is_whole), "{context}: a file is neither old nor new: {tree:?}");
            assert!(
                !tree.contains_key("out/_SUCCESS") || tree == old || tree == clean,
                "{context}: _SUCCESS over {tree:?}"
            );
        };
        let mut ran = self.run(self.command, &format!("{kind} {step}"));
        let struck = ran.stderr.contains("The fault strikes");
        check_between(&self.visible());
        assert!(kind != "lost-reply" || ran.code == Some(0), "{context}: {}", ran.stderr);
        assert!(kind != "terminate" || [old, clean].contains(&&self.tree()), "{context}: it did not clean up");

        // Once a run has removed its own folder it is done, and to run `--again` again is to ask for the rows twice.
        let has_folder = |hidden: &String| !self.storage.list(&self.folder.join(hidden)).unwrap().is_empty();
        let is_over =
            || self.visible() == *clean && !self.tree().keys().filter(|path| path.starts_with('.')).any(has_folder);
        let asks_twice = || self.command.contains("--again") && is_over();
        for fault in [format!("kill-after {}", step * 7 % 12), String::new()] {
            if ran.code != Some(0) && !asks_twice() {
                ran = self.run(self.command, &fault);
                check_between(&self.visible());
            }
        }
        assert!(
            ran.code == Some(0) || ran.stderr.contains("already exists") || asks_twice(),
            "{context}: {}",
            ran.stderr
        );
        assert_eq!(self.visible(), *clean, "{context}: {}", ran.stderr);
        assert!(kind == "full" || asks_twice() || self.tree() == *clean, "{context}: something hidden is left");
        struck
    }
}

/// Tries each kind of fault at each step of each kind of commit, under `root`, in `threads` trials at once.
pub fn try_every_step(root: &str, threads: usize) {
    let (here, storage) = (&Sandbox::new(), &Storage::new(Default::default(), 0));
    here.write("old", "a\t2018-01-20\nb\t2018-01-21\nbad\n").write("new", "c\t2018-01-21\nd\t2019-02-02\nworse\n");
    let trial = |name: String, (needs_old, command): (bool, &'static str)| {
        let trial =
            Trial { here, storage, folder: storage.locate(&format!("{root}/crashes/{name}")).unwrap(), command };
        needs_old.then(|| _ = trial.run("old", "").succeeds());
        trial
    };
    let kinds = ["kill-before", "kill-after", "terminate", "full", "lost-reply"];
    let series = Mutex::new(
        kinds.into_iter().flat_map(|kind| COMMITS.into_iter().enumerate().map(move |commit| (kind, commit))),
    );
    let work = || {
        while let Some((kind, (number, commit))) = { series.lock().unwrap().next() } {
            let reference = trial(format!("{kind}-{number}"), commit);
            let old = reference.tree();
            reference.run(commit.1, "").succeeds();
            let trees = [old, reference.tree()];
            let steps =
                (0..).take_while(|&step| trial(format!("{kind}-{number}-{step}"), commit).survives(kind, step, &trees));
            assert!(steps.count() > 3, "{kind} hardly struck");
        }
    };
    std::thread::scope(|scope| (0..threads).for_each(|_| _ = scope.spawn(work)));
}

#[test]
fn a_run_that_is_stopped_at_any_step_and_run_again_gives_a_clean_runs_result() {
    let here = Sandbox::new();
    try_every_step(here.path("").to_str().unwrap(), 4);
}
