//! Says where each workspace stands against its base.

use std::fmt;

use leasefs_api::{RepoPath, Request, Status, printable};
use serde::Serialize;

use super::{Error, Project, Workspace};
use crate::Client;
use crate::git::Git;

#[derive(Clone, Debug, Serialize)]
pub struct Summary {
    pub name: String,
    pub path: RepoPath,
    pub branch: Option<String>,
    pub base: String,
    pub ahead: usize,
    pub behind: usize,
    pub dirty: bool,
    pub landed: bool,
    pub port: u16,
    /// The live sessions that last acted in it.
    pub sessions: Vec<String>,
}

#[derive(Serialize)]
pub struct Listing {
    pub workspaces: Vec<Summary>,
}

pub fn summaries(project: &Project) -> Result<Listing, Error> {
    let status = status(project);
    let all = project.workspaces().into_iter();
    let workspaces = all.map(|it| it.summary(status.as_ref()));
    Ok(Listing {
        workspaces: workspaces.collect::<Result<_, _>>()?,
    })
}

/// `None` if the main checkout is not mounted.
pub(super) fn status(project: &Project) -> Option<Status> {
    let client = Client::find_from(&project.main).ok()?;
    client.ask(Request::Status).ok()
}

impl Workspace {
    pub fn summary(&self, status: Option<&Status>) -> Result<Summary, Error> {
        let (git, record) = (self.git(), &self.record);
        let range = format!("{}...HEAD", record.base);
        let counts = git.word(&["rev-list", "--left-right", "--count", &range, "--"]);
        // The base may have been deleted.
        let counts = counts.unwrap_or_default();
        let mut counts = counts.split('\t').map(|it| it.parse().unwrap_or(0));
        let is_here = |checkout: &str| {
            (checkout.split_once(':')).is_some_and(|(_, path)| *path == *self.path.as_os_str())
        };
        let sessions = status.iter().flat_map(|it| &it.sessions);
        let sessions = sessions.filter(|it| is_here(&it.checkout));
        Ok(Summary {
            name: record.name.clone(),
            path: self.path.as_path().into(),
            branch: self.branch(),
            base: record.base.clone(),
            behind: counts.next().unwrap_or(0),
            ahead: counts.next().unwrap_or(0),
            dirty: self.is_dirty()?,
            landed: self.has_landed(),
            port: record.port,
            sessions: sessions.map(|it| it.party.session.clone()).collect(),
        })
    }

    pub fn is_dirty(&self) -> Result<bool, Error> {
        let status = ["--no-optional-locks", "status", "--porcelain", "-unormal"];
        Ok(!self.git().output(&status, b"")?.is_empty())
    }

    /// It has made commits, and its base or the base's upstream holds them all, perhaps squashed.
    pub fn has_landed(&self) -> bool {
        let (git, base) = (self.git(), &self.record.base);
        let Some(tip) = git.commit("HEAD").filter(|it| *it != self.record.start) else {
            return false;
        };
        let bases = [base.clone(), format!("{base}@{{upstream}}")];
        let mut bases = bases.iter().filter_map(|it| git.commit(it));
        bases.any(|base| holds(&git, &base, &tip) == Some(true))
    }
}

fn holds(git: &Git, base: &str, tip: &str) -> Option<bool> {
    let fork = git.word(&["merge-base", base, tip]).ok()?;
    if fork == tip {
        return Some(true);
    }
    let changed = git.changed_paths(&fork, tip).ok()?;
    if fork == base || changed.is_empty() {
        return Some(false);
    }
    if changed.is_disjoint(&git.changed_paths(base, tip).ok()?) {
        return Some(true);
    }
    // The base has changed those files further, so look for the change among its commits.
    let patch_ids = |commits: &[u8]| {
        let patches = git.output(&["diff-tree", "--stdin", "-p", "--full-index"], commits);
        let ids = git
            .output(&["patch-id", "--verbatim"], &patches.ok()?)
            .ok()?;
        let ids = String::from_utf8_lossy(&ids).into_owned();
        let first_word = |line: &str| line.split(' ').next().map(str::to_owned);
        Some(Vec::from_iter(ids.lines().filter_map(first_word)))
    };
    let commits = |range: String, paths: Vec<u8>| {
        let input = [format!("{range}\n--\n").into_bytes(), paths].concat();
        let list = ["--literal-pathspecs", "rev-list", "--stdin"];
        git.output(&list, &input).ok()
    };
    let paths = changed.iter().map(|it| format!("{}\n", it.display()));
    let landed = patch_ids(&commits(
        format!("{fork}..{base}"),
        String::from_iter(paths).into(),
    )?)?;
    let all_landed = |ids: Vec<String>| !ids.is_empty() && ids.iter().all(|id| landed.contains(id));
    let is_squashed = all_landed(patch_ids(format!("{tip} {fork}\n").as_bytes())?);
    Some(is_squashed || all_landed(patch_ids(&commits(format!("{fork}..{tip}"), Vec::new())?)?))
}

impl Summary {
    fn state(&self) -> String {
        let counts = [(self.ahead, "ahead"), (self.behind, "behind")];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let mut parts = Vec::from_iter(counts.map(|(count, word)| format!("{count} {word}")));
        parts.extend(self.dirty.then(|| "uncommitted work".to_owned()));
        parts.extend(self.landed.then(|| "landed".to_owned()));
        if parts.is_empty() {
            return "unchanged".to_owned();
        }
        parts.join(", ")
    }
}

impl fmt::Display for Listing {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.workspaces.is_empty() {
            return f.write_str("There are no workspaces. `leasefs workspace add NAME` makes one.");
        }
        let mut table = "NAME\tBRANCH\tBASE\tSTATE\tPORT\tSESSIONS\tPATH".to_owned();
        for row in &self.workspaces {
            let cells = [
                &row.name,
                row.branch.as_deref().unwrap_or("(detached)"),
                &row.base,
                &row.state(),
                &row.port.to_string(),
                &row.sessions.join(", "),
                &row.path.to_string(),
            ];
            table = table + "\n" + &cells.map(printable).join("\t");
        }
        let mut aligned = tabwriter::TabWriter::new(Vec::new());
        std::io::Write::write_all(&mut aligned, table.as_bytes()).map_err(|_| fmt::Error)?;
        let aligned = aligned.into_inner().map_err(|_| fmt::Error)?;
        f.write_str(&String::from_utf8_lossy(&aligned))
    }
}
