//! Which files a command's pathspecs name, as gitglossary(7) has it.

use std::path::{Component, Path, PathBuf};

use globset::{GlobBuilder, GlobMatcher};

pub struct Pathspecs(Vec<Pathspec>);

struct Pathspec {
    path: PathBuf,
    glob: Option<GlobMatcher>,
    excludes: bool,
}

impl Pathspecs {
    /// `directory` is where they were typed, and `top` the top of the working tree. Paths to
    /// match are absolute, as those are.
    pub fn new(typed: &[String], directory: &Path, top: &Path) -> Self {
        let parse = |typed: &String| Pathspec::parse(typed, directory, top);
        Self(typed.iter().map(parse).collect())
    }

    pub fn matches(&self, path: &Path) -> bool {
        let of_kind = |excludes| self.0.iter().filter(move |it| it.excludes == excludes);
        (of_kind(false).next().is_none() || of_kind(false).any(|it| it.matches(path)))
            && !of_kind(true).any(|it| it.matches(path))
    }
}

impl Pathspec {
    fn parse(typed: &str, directory: &Path, top: &Path) -> Self {
        let long_form = typed.strip_prefix(":(").and_then(|it| it.split_once(')'));
        let (magic, pattern): (Vec<&str>, _) = match (long_form, typed.strip_prefix(':')) {
            (Some((magic, pattern)), _) => (magic.split(',').collect(), pattern),
            (None, Some(rest)) => {
                let pattern = rest.trim_start_matches(['/', '!', '^']);
                let signs = rest[..rest.len() - pattern.len()].chars();
                let magic = signs.map(|sign| if sign == '/' { "top" } else { "exclude" });
                (magic.collect(), pattern.trim_start_matches(':'))
            }
            (None, None) => (Vec::new(), typed),
        };
        let has = |word| magic.contains(&word);
        let start = if has("top") { top } else { directory };
        let is_glob = has("icase") || (!has("literal") && pattern.contains(['*', '?', '[']));
        let glob = || {
            let start = globset::escape(&start.to_string_lossy());
            GlobBuilder::new(&without_dots(&Path::new(&start).join(pattern)).to_string_lossy())
                .literal_separator(has("glob"))
                .case_insensitive(has("icase"))
                .build()
                .ok()
        };
        Self {
            path: without_dots(&start.join(pattern)),
            glob: is_glob.then(glob).flatten().map(|it| it.compile_matcher()),
            excludes: has("exclude"),
        }
    }

    fn matches(&self, path: &Path) -> bool {
        path.starts_with(&self.path) || self.glob.iter().any(|glob| glob.is_match(path))
    }
}

/// Resolves `.` and `..` by the text alone, as git does.
pub fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for part in path.components() {
        match part {
            Component::CurDir => {}
            Component::ParentDir => drop(plain.pop()),
            _ => plain.push(part),
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pathspecs_start_where_they_were_typed() {
        let files = ["a.py", "sub/b.py", "sub/c.md", "sub/deep/d.py"];
        for (typed, expected) in [
            (".", "sub/b.py sub/c.md sub/deep/d.py"),
            ("../a.py deep/", "a.py sub/deep/d.py"),
            ("/top/a.py b", "a.py"),
            ("*.py", "sub/b.py sub/deep/d.py"),
            (":(glob)*.py", "sub/b.py"),
            (":(literal)*.py", ""),
            (":(top,icase)A.PY", "a.py"),
            (":/ :!deep :(exclude)*.md", "a.py sub/b.py"),
            (":^b.py", "a.py sub/c.md sub/deep/d.py"),
        ] {
            let (top, words) = (Path::new("/top"), typed.split(' ').map(str::to_owned));
            let pathspecs = Pathspecs::new(&Vec::from_iter(words), &top.join("sub"), top);
            let found = files
                .into_iter()
                .filter(|it| pathspecs.matches(&top.join(it)));
            assert_eq!(Vec::from_iter(found).join(" "), expected, "{typed}");
        }
    }
}
