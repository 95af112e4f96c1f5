//! Replays a repository's merges as two sessions, and counts what lands beside `git merge-file`.
//!
//! For each file that both sides of a merge changed, both sessions read the merge base. The first
//! saves its side, and then the second saves its own without reading again.

mod replay_conflicts;

use std::collections::{BTreeMap, HashMap, HashSet};
use std::error::Error;
use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};
use std::sync::Arc;

use clap::Parser;
use leasefs_host::policy::Policy;
use leasefs_syntax::nodes::{Node, NodeId, Version};
use leasefs_syntax::verdict::{Conflict, Context, Landing, NodeChange, Past, changes, judge};

type Result<T, E = Box<dyn Error>> = std::result::Result<T, E>;

#[derive(Parser)]
#[command(name = "replay", about)]
struct Options {
    /// A git repository, bare or not
    repo: PathBuf,
    /// Look at no more than this many merges, newest first
    #[arg(long, default_value_t = 2000)]
    merges: usize,
    /// Only files with these extensions, such as `c,h`; otherwise all but lock files
    #[arg(long, value_delimiter = ',')]
    only: Vec<String>,
    /// Write every pair's versions here, in a folder for each outcome
    #[arg(long)]
    keep: Option<PathBuf>,
    /// Take each side as a workspace, and count broken references and doubled numbers instead
    #[arg(long, conflicts_with_all = ["only", "keep"])]
    conflicts: bool,
}

/// One file that both sides of a merge changed.
struct Pair {
    merge: String,
    path: PathBuf,
    base: Vec<u8>,
    first: Vec<u8>,
    second: Vec<u8>,
    /// What the merge commit has, if it has the file.
    human: Option<Vec<u8>>,
}

#[derive(Default)]
struct Tally {
    pairs: usize,
    git_merged: usize,
    landed: usize,
    /// Git merged it, and leasefs did not.
    needlessly_refused: usize,
}

/// What both sides changed, to different ends.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Shared {
    Function,
    /// What stands for a function where there are none, and is no more to be blended.
    Block,
    Neither,
}

impl Shared {
    fn label(self) -> &'static str {
        match self {
            Self::Function => "a function",
            Self::Block => "a block",
            Self::Neither => "neither",
        }
    }
}

#[derive(Default)]
struct Report {
    tallies: BTreeMap<Shared, Tally>,
    outcomes: BTreeMap<String, usize>,
    faults: usize,
}

fn main() -> ExitCode {
    match replay(&Options::parse()) {
        Ok(None) => ExitCode::SUCCESS,
        Ok(Some(report)) => {
            report.print();
            ExitCode::from(u8::from(report.faults > 0))
        }
        Err(error) => {
            eprintln!("replay: {error}");
            ExitCode::from(2)
        }
    }
}

fn replay(options: &Options) -> Result<Option<Report>> {
    let repo = Repo(&options.repo);
    let limit = format!("--max-count={}", options.merges);
    let merges = repo.git(&[
        "rev-list",
        "--all",
        "--min-parents=2",
        "--max-parents=2",
        "--parents",
        &limit,
    ])?;
    let merges = String::from_utf8(merges)?;
    if options.conflicts {
        return replay_conflicts::run(&options.repo, &merges).map(|()| None);
    }
    let policy = Policy::default();
    let wanted = |path: &Path| {
        let listed = |only: &String| path.extension() == Some(OsStr::new(only));
        !policy.is_unleased(path) && (options.only.is_empty() || options.only.iter().any(listed))
    };
    let mut report = Report::default();
    let mut seen = HashSet::new();
    for line in merges.lines() {
        for pair in repo.pairs(line, &wanted, &mut seen)? {
            report.add(&pair, options.keep.as_deref())?;
        }
    }
    Ok(Some(report))
}

struct Repo<'a>(&'a Path);

impl Repo<'_> {
    fn git(&self, arguments: &[impl AsRef<OsStr>]) -> Result<Vec<u8>> {
        let output = Command::new("git")
            .arg("-C")
            .arg(self.0)
            .args(arguments)
            .output()?;
        match output.status.success() {
            true => Ok(output.stdout),
            false => Err(String::from_utf8_lossy(&output.stderr).trim().into()),
        }
    }

    /// The blobs before and after, of each file that was modified in place.
    fn modified(&self, from: &str, to: &str) -> Result<BTreeMap<PathBuf, [String; 2]>> {
        let raw = self.git(&["diff-tree", "-r", "-z", "--diff-filter=M", from, to])?;
        let mut fields = raw.split(|&byte| byte == 0);
        let mut files = BTreeMap::new();
        while let (Some(entry), Some(path)) = (fields.next(), fields.next()) {
            if let [_, mode, before, after, _] =
                std::str::from_utf8(entry)?.split(' ').collect::<Vec<_>>()[..]
                && mode.starts_with("100")
            {
                files.insert(
                    OsStr::from_bytes(path).into(),
                    [before.into(), after.into()],
                );
            }
        }
        Ok(files)
    }

    /// The pairs of the merge in `line`, leaving out any three blobs that were `seen` before.
    fn pairs(
        &self,
        line: &str,
        wanted: &dyn Fn(&Path) -> bool,
        seen: &mut HashSet<[String; 3]>,
    ) -> Result<Vec<Pair>> {
        let [merge, first, second] = line.split(' ').collect::<Vec<_>>()[..] else {
            return Err(format!("git listed a merge as {line:?}").into());
        };
        // Unrelated histories have no base.
        let base = String::from_utf8(self.git(&["merge-base", first, second]).unwrap_or_default())?;
        let base = base.trim();
        if base.is_empty() || base == first {
            return Ok(Vec::new());
        }
        let by_second = self.modified(base, second)?;
        let mut pairs = Vec::new();
        for (path, [before, ours]) in self.modified(base, first)? {
            let Some([_, theirs]) = by_second
                .get(&path)
                .filter(|[_, theirs]| *theirs != ours && wanted(&path))
            else {
                continue;
            };
            let blobs = [before, ours, theirs.clone()];
            if !seen.insert(blobs.clone()) {
                continue;
            }
            let read = |name: &OsStr| {
                self.git(&[OsStr::new("cat-file"), OsStr::new("blob"), name])
                    .ok()
            };
            // A partial clone lacks some blobs.
            if let [Some(base), Some(first), Some(second)] = blobs.map(|blob| read(blob.as_ref())) {
                let human = read(OsStr::from_bytes(
                    &[merge.as_bytes(), b":", path.as_os_str().as_bytes()].concat(),
                ));
                pairs.push(Pair {
                    merge: merge.to_owned(),
                    path,
                    base,
                    first,
                    second,
                    human,
                });
            }
        }
        Ok(pairs)
    }
}

impl Pair {
    /// What git makes of it, unless that has a conflict.
    fn merged_by_git(&self) -> Result<Option<Vec<u8>>> {
        let folder = tempfile::tempdir()?;
        for (name, text) in [
            ("first", &self.first),
            ("base", &self.base),
            ("second", &self.second),
        ] {
            fs::write(folder.path().join(name), text)?;
        }
        let mut merge = Command::new("git");
        merge
            .current_dir(&folder)
            .args(["merge-file", "-q", "-p", "first", "base", "second"]);
        let output = merge.output()?;
        Ok(output.status.success().then_some(output.stdout))
    }

    /// Whether `merged` shows no trace of a side's adding or removing some word, where the commit
    /// does. This counts words alone, so that it owes nothing to the outlines under test.
    fn drops_a_change(&self, merged: &[u8]) -> bool {
        let human = self.human.as_deref().unwrap_or_default();
        let [base, first, second, merged, human] =
            [&self.base[..], &self.first, &self.second, merged, human].map(count_words);
        first
            .keys()
            .chain(second.keys())
            .chain(base.keys())
            .any(|word| {
                let gain = |side: &HashMap<&[u8], i64>| {
                    side.get(word).unwrap_or(&0) - base.get(word).unwrap_or(&0)
                };
                // The sides may have made one change twice, so only its direction is known.
                let direction = (gain(&first).signum() + gain(&second).signum()).signum();
                gain(&merged) * direction <= 0 && gain(&human) * direction > 0
            })
    }

    fn keep(&self, folder: &Path, outcome: &Result<Landing, Conflict>) -> Result<()> {
        let name = self.path.file_name().unwrap_or_default().to_string_lossy();
        let folder = folder.join(format!("{}-{name}", &self.merge[..8]));
        fs::create_dir_all(&folder)?;
        // The file keeps its name, since that decides how it is read.
        let write =
            |side: &str, text: &[u8]| fs::write(folder.join(format!("{side}-{name}")), text);
        write("base", &self.base)?;
        write("first", &self.first)?;
        write("second", &self.second)?;
        write("human", self.human.as_deref().unwrap_or_default())?;
        match outcome {
            Ok(landing) => write("landed", landing.version.text())?,
            Err(conflict) => fs::write(
                folder.join("refused"),
                format!(
                    "{:?} {}\n",
                    conflict.reason,
                    conflict.address.as_deref().unwrap_or_default()
                ),
            )?,
        }
        Ok(())
    }
}

/// The text without blank space and commas, which a merge may place otherwise.
fn marks(text: &[u8]) -> impl Iterator<Item = &u8> {
    text.iter()
        .filter(|byte| !byte.is_ascii_whitespace() && **byte != b',')
}

fn count_words(text: &[u8]) -> HashMap<&[u8], i64> {
    let mut counts = HashMap::new();
    for word in text
        .split(|byte| !byte.is_ascii_alphanumeric() && *byte != b'_')
        .filter(|word| !word.is_empty())
    {
        *counts.entry(word).or_default() += 1;
    }
    counts
}

fn shared(base: &Version, first: &Version, second: &Version) -> Shared {
    let sort = |change: &NodeChange| {
        let is_tall = |node: &Node| base.node_text(node).contains(&b'\n');
        match change.kind {
            "function" | "method" | "test" | "callback" => Shared::Function,
            "resource" | "rule" | "cell" | "template" | "code" => Shared::Block,
            "text" if base.node(&change.id).is_some_and(is_tall) => Shared::Block,
            _ => Shared::Neither,
        }
    };
    let changed = |side| {
        // Two additions are one function only if they have a name to share.
        let named = changes(base, side)
            .into_iter()
            .filter(|change| change.before.is_some() || !change.address.contains(['@', '#']));
        let entry = |change: NodeChange| {
            let outcome = (change.after, sort(&change));
            (
                change.before.map_or(change.address, |_| change.id.0),
                outcome,
            )
        };
        named.map(entry).collect::<HashMap<_, _>>()
    };
    let by_first = changed(first);
    let of_both = changed(second)
        .into_iter()
        .filter_map(|(address, (ours, sort))| {
            let (theirs, their_sort) = by_first.get(&address)?;
            (*theirs != ours).then(|| sort.max(*their_sort))
        });
    of_both.min().unwrap_or(Shared::Neither)
}

impl Report {
    fn add(&mut self, pair: &Pair, keep: Option<&Path>) -> Result<()> {
        let mut allocated = 0;
        let allocate = &mut |address: &str, _| {
            allocated += 1;
            NodeId(format!("{address}~{allocated}").into())
        };
        let base = Arc::new(Version::first(&pair.path, pair.base[..].into(), allocate));
        let first = Arc::new(base.next(pair.first[..].into(), allocate));
        let second = base.next(pair.second[..].into(), allocate);
        let past = |version: &Arc<Version>, seen| Past {
            version: version.clone(),
            seen,
            by_saver: false,
            in_window: true,
        };
        let history = [past(&base, true), past(&first, false)];
        let outcome = judge(
            &Context {
                history: &history,
                own_draft: None,
                exact: false,
            },
            pair.second[..].into(),
            allocate,
        );

        let shared = shared(&base, &first, &second);
        let sharing = shared != Shared::Neither;
        let by_git = pair.merged_by_git()?;
        let git_merged = by_git.is_some();
        let kept_from_git = by_git.filter(|text| pair.human.as_ref() == Some(text));
        let tally = self.tallies.entry(shared).or_default();
        tally.pairs += 1;
        tally.git_merged += usize::from(git_merged);
        tally.landed += usize::from(outcome.is_ok());
        tally.needlessly_refused += usize::from(git_merged && outcome.is_err());

        let label = match outcome.as_ref().map(|landing| &landing.version) {
            Err(_) if sharing => format!("refused: shares {}", shared.label()),
            Err(conflict) if git_merged => {
                let id = conflict.id.as_ref();
                let node = [&base, &first].into_iter().find_map(|side| side.node(id?));
                let kind = node.map_or("gap", |node| node.kind);
                format!("refused where git merges: {:?} {kind}", conflict.reason)
            }
            Err(conflict) => format!("refused where git conflicts: {:?}", conflict.reason),
            Ok(merged) if pair.human.as_deref() == Some(merged.text()) && !sharing => {
                "landed: as committed".to_owned()
            }
            Ok(_) if sharing => format!("FAULT: blended {}", shared.label()),
            Ok(merged) if pair.drops_a_change(merged.text()) => {
                "FAULT: dropped a change".to_owned()
            }
            Ok(merged)
                if merged.syntax_errors() > 0
                    && first.syntax_errors() + second.syntax_errors() == 0 =>
            {
                "FAULT: added a syntax error".to_owned()
            }
            Ok(merged) if let Some(kept) = &kept_from_git => match merged.text() {
                text if marks(text).eq(marks(kept)) => "landed: as git but for layout",
                text if count_words(text) == count_words(kept) => "landed: as git but for order",
                _ => "landed: not as git",
            }
            .to_owned(),
            Ok(merged)
                if pair.human.as_deref().map(count_words) == Some(count_words(merged.text())) =>
            {
                "landed: as committed but for order or layout".to_owned()
            }
            Ok(_) => "landed: not as committed".to_owned(),
        };
        self.faults += usize::from(label.starts_with("FAULT"));
        if let Some(keep) = keep {
            pair.keep(
                &keep.join(label.replace(':', "").replace(' ', "-")),
                &outcome,
            )?;
        }
        *self.outcomes.entry(label).or_default() += 1;
        Ok(())
    }

    fn print(&self) {
        println!(
            "{:<20}{:>8}{:>16}{:>10}{:>10}",
            "", "pairs", "git merge-file", "leasefs", "git only"
        );
        for (shared, tally) in &self.tallies {
            let name = format!("share {}", shared.label());
            println!(
                "{name:<20}{:>8}{:>16}{:>10}{:>10}",
                tally.pairs, tally.git_merged, tally.landed, tally.needlessly_refused
            );
        }
        println!();
        for (label, count) in &self.outcomes {
            println!("{count:>6}  {label}");
        }
    }
}
