//! From what a user typed (files, folders, globs, comma lists) to the files that it means.

use std::collections::BTreeMap;

use anyhow::{Context, bail, ensure};
use globset::GlobBuilder;

use super::{Entry, Location, Storage, descriptor_share};
use crate::{Refusal, Result, parallel};

const MAX_PATH: usize = 8192;
const MAX_ALTERNATIVES: usize = 10_000;

fn is_hidden(name: &str) -> bool {
    name.starts_with(['_', '.'])
}

impl Storage {
    /// Every file under `paths`, once, in path order, with its length. Names that start with `_` or `.` are passed over
    /// unless they are spelt out.
    pub fn files(&self, paths: &str) -> Result<Vec<(Location, u64)>> {
        let mut files = BTreeMap::new();
        let mut found = self.matches(paths)?;
        while !found.is_empty() {
            let mut folders = Vec::new();
            for (location, entry) in found {
                match entry {
                    Entry::File(length) => drop(files.insert(location, length)),
                    Entry::Folder => folders.push(location),
                    Entry::Other => bail!("the input {location} is a pipe, a device or a broken link, not a file"),
                }
            }
            found = self.children(&folders, |name| !is_hidden(name))?;
        }
        Ok(files.into_iter().collect())
    }

    /// The files and folders that `paths` names. Each path of a comma list must name one.
    pub fn matches(&self, paths: &str) -> Result<Vec<(Location, Entry)>> {
        // A name that really has a comma or a brace in it is not a pattern.
        if paths.contains([',', '{'])
            && let Ok(location) = self.locate(paths)
            && let Ok(Some(entry)) = self.entry(&location)
        {
            return Ok(vec![(location, entry)]);
        }
        let mut matches = Vec::new();
        for path in split_outside_braces(paths) {
            let before = matches.len();
            for pattern in expand_braces(path)? {
                matches.extend(self.glob(&self.locate(&pattern)?, false)?);
            }
            if matches.len() == before {
                let problem = if path.contains(['*', '?', '[', '{']) { "matches no file" } else { "does not exist" };
                bail!(Refusal::MissingInput(format!("the input {} {problem}", self.locate(path)?)));
            }
        }
        Ok(matches)
    }

    /// What one path or glob names, hidden or not, in order.
    pub fn expand(&self, path: &str) -> Result<Vec<Location>> {
        let mut found = std::collections::BTreeSet::new();
        for pattern in expand_braces(path)? {
            found.extend(self.glob(&self.locate(&pattern)?, true)?.into_iter().map(|(location, _)| location));
        }
        Ok(found.into_iter().collect())
    }

    fn glob(&self, pattern: &Location, hidden_too: bool) -> Result<Vec<(Location, Entry)>> {
        let is_pattern = |text: &str| text.contains(['*', '?', '[', '\\']);
        if let Some(entry) = self.entry(pattern)? {
            return Ok(vec![(pattern.clone(), entry)]);
        }
        let Some(parent) = pattern.parent().filter(|_| is_pattern(&pattern.path)) else { return Ok(Vec::new()) };
        let folders: Vec<Location> = self
            .glob(&parent, hidden_too)?
            .into_iter()
            .filter(|(_, entry)| *entry == Entry::Folder)
            .map(|(at, _)| at)
            .collect();
        let name = pattern.name();
        if !is_pattern(name) {
            let look = |folder: &Location| Ok(self.entry(&folder.join(name))?.map(|entry| (folder.join(name), entry)));
            return Ok(parallel::map(&folders, listers(), look)?.into_iter().flatten().collect());
        }
        let glob = GlobBuilder::new(name).backslash_escape(true).build();
        let matcher = glob.with_context(|| format!("the input {pattern} is not a valid pattern"))?.compile_matcher();
        self.children(&folders, |child| matcher.is_match(child) && (hidden_too || is_hidden(name) || !is_hidden(child)))
    }

    fn children(&self, folders: &[Location], wanted: impl Fn(&str) -> bool + Sync) -> Result<Vec<(Location, Entry)>> {
        let children_of = |folder: &Location| {
            let children = self.list(folder)?.into_iter().filter(|(name, _)| wanted(name));
            Ok(children.map(|(name, entry)| (folder.join(&name), entry)).collect::<Vec<_>>())
        };
        Ok(parallel::map(folders, listers(), children_of)?.concat())
    }
}

fn listers() -> usize {
    descriptor_share().min(16)
}

/// Each unescaped character, with its offset and how many braces enclose it. A brace does not enclose itself.
fn nesting(text: &str) -> impl Iterator<Item = (usize, char, usize)> {
    let (mut depth, mut escaped) = (0usize, false);
    text.char_indices().filter_map(move |(at, character)| {
        if std::mem::take(&mut escaped) {
            return None;
        }
        escaped = character == '\\';
        depth = depth.saturating_sub(usize::from(character == '}'));
        let item = (at, character, depth);
        depth += usize::from(character == '{');
        Some(item)
    })
}

pub(crate) fn split_outside_braces(text: &str) -> Vec<&str> {
    let commas = nesting(text).filter(|&(_, character, depth)| (character, depth) == (',', 0)).map(|(at, ..)| at);
    let mut start = 0;
    commas.chain([text.len()]).map(|end| &text[std::mem::replace(&mut start, end + 1)..end]).collect()
}

pub(crate) fn expand_braces(path: &str) -> Result<Vec<String>> {
    ensure!(path.len() <= MAX_PATH, "an input path is longer than {MAX_PATH} bytes");
    let (mut pending, mut expanded) = (vec![path.to_owned()], Vec::new());
    while let Some(pattern) = pending.pop() {
        let find = |wanted: char, from: usize| {
            nesting(&pattern).find(|&(at, character, depth)| at >= from && (character, depth) == (wanted, 0))
        };
        let Some((open, ..)) = find('{', 0) else {
            expanded.push(pattern);
            continue;
        };
        let (close, ..) = find('}', open).with_context(|| format!("the input {path} has an unclosed brace"))?;
        let choices = split_outside_braces(&pattern[open + 1..close]);
        pending.extend(choices.iter().map(|choice| [&pattern[..open], choice, &pattern[close + 1..]].concat()));
        ensure!(
            pending.len() + expanded.len() <= MAX_ALTERNATIVES,
            "the braces in the input {path} make more than {MAX_ALTERNATIVES} alternatives"
        );
    }
    Ok(expanded)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_mean_the_files_that_users_expect() {
        let root = tempfile::tempdir().unwrap();
        for file in ["a/1", "a/2.gz", "a/_SUCCESS", "a/.crc", "a/_side/3", "a/deep/4", "b/1", "c[1]/x,y"] {
            std::fs::create_dir_all(root.path().join(file).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(file), "").unwrap();
        }
        let root = format!("{}/", root.path().display());
        let files = |paths: &str| match Storage::new(Default::default(), 0).files(&paths.replace('~', &root)) {
            Ok(files) => {
                files.iter().map(|(file, _)| file.to_string()).collect::<Vec<_>>().join(" ").replace(&root, "")
            }
            Err(error) => error.to_string().replace(&root, ""),
        };
        assert_eq!(files("~a"), "a/1 a/2.gz a/deep/4");
        assert_eq!(files("~b,~a/*,~a/1"), "a/1 a/2.gz a/deep/4 b/1");
        assert_eq!(files("~*/1"), "a/1 b/1");
        assert_eq!(files("~{b/1,a/{2.*,none}}"), "a/2.gz b/1");
        assert_eq!(files("~[^a]/?"), "b/1");
        assert_eq!(files("~a/_side,~a/_S*"), "a/_SUCCESS a/_side/3");
        assert_eq!(files("~c[1]/x,y"), "c[1]/x,y");
        assert_eq!(files("~c[1]/x*"), "c[1]/x,y");
        assert_eq!(files("~a,~none"), "the input none does not exist");
        assert_eq!(files("~a/*.txt"), "the input a/*.txt matches no file");
        assert!(files(&"{a,b}".repeat(40)).contains("more than 10000 alternatives"));
        assert!(files("/dev/null").contains("not a file"));
    }
}
