//! Gives copied scripts, settings and symlinks the workspace's path in place of the main checkout's.

use std::ffi::OsString;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use memchr::memmem::Finder;

use super::{FOLDER, normalized};

pub struct Rewriter<'a> {
    from: &'a Path,
    to: &'a Path,
    finder: Finder<'a>,
}

impl<'a> Rewriter<'a> {
    pub fn new(from: &'a Path, to: &'a Path) -> Self {
        let finder = Finder::new(from.as_os_str().as_bytes());
        Self { from, to, finder }
    }

    /// `None` if the text does not name the checkout.
    pub fn text(&self, text: &[u8]) -> Option<Vec<u8>> {
        let (mut new, mut copied) = (Vec::new(), 0);
        for start in self.finder.find_iter(text) {
            let end = start + self.finder.needle().len();
            if starts_path(&text[..start]) && stays_in_checkout(&text[end..]) {
                new.extend(&text[copied..start]);
                new.extend(self.to.as_os_str().as_bytes());
                copied = end;
            }
        }
        (copied > 0).then(|| [&new, &text[copied..]].concat())
    }

    /// Whether rustc's list of a crate's dependencies says that the crate holds the checkout's path,
    /// as a test does that runs `env!("CARGO_BIN_EXE_app")`. Cargo would not notice, and the test
    /// would run the main checkout's program. `OUT_DIR` serves to include files when compiling.
    pub fn is_compiled_in(&self, dependencies: &str) -> bool {
        let variables = dependencies
            .lines()
            .filter_map(|it| it.strip_prefix("# env-dep:"));
        let mut variables = variables.filter(|it| !it.starts_with("OUT_DIR="));
        variables.any(|it| self.text(it.as_bytes()).is_some())
    }

    /// The target for the copy of the symlink at `path`, which is from the checkout's top.
    pub fn link(&self, path: &Path, target: &Path) -> PathBuf {
        if target.is_absolute() {
            let new = self.text(target.as_os_str().as_bytes());
            return new.map_or_else(|| target.to_owned(), |it| OsString::from_vec(it).into());
        }
        // One that leaves the checkout would lead elsewhere from the workspace.
        let place = normalized(&self.from.join(path).with_file_name("").join(target));
        match place.starts_with(self.from) {
            true => target.to_owned(),
            false => place,
        }
    }
}

/// pytest's compiled tests keep the path that they were compiled at, and failures would show it.
pub fn is_compiled_test(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().as_bytes();
    name.ends_with(b".pyc") && memchr::memmem::find(name, b"-pytest-").is_some()
}

fn is_in_name(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"._-+@~".contains(byte) || !byte.is_ascii()
}

/// True after `file://` or a compiler's `-I`, and false in `/backup/home/me/repo`.
fn starts_path(before: &[u8]) -> bool {
    let word = before.iter().rev().take_while(|it| is_in_name(it)).count();
    let (rest, word) = before.split_at(before.len() - word);
    let is_option = word.starts_with(b"-") && !rest.ends_with(b"/");
    // In JSON, a path may follow the escape for a new line.
    word.is_empty() || is_option || (word.len() == 1 && rest.ends_with(b"\\"))
}

/// False for `repo-old`, for the git folder, and for a path that is in a workspace already.
fn stays_in_checkout(after: &[u8]) -> bool {
    let name = |text: &[u8]| text.iter().take_while(|it| is_in_name(it)).count();
    let Some(inside) = after.strip_prefix(b"/") else {
        return name(after) == 0;
    };
    ![FOLDER.as_bytes(), b".git"].contains(&&inside[..name(inside)])
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rewriter() -> Rewriter<'static> {
        Rewriter::new(Path::new("/app"), Path::new("/app/_leasefs/a"))
    }

    #[test]
    fn only_whole_paths_of_the_checkout_are_rewritten() {
        let new = |text: &str| rewriter().text(text.as_bytes());
        for text in [
            "#!/app/py",
            "'/app'",
            "file:///app",
            "-I/app/x:/app/y",
            "/app/.github",
        ] {
            let expected = text.replace("/app", "/app/_leasefs/a");
            assert_eq!(new(text), Some(expected.into()), "{text}");
        }
        for text in [
            "/apple",
            "/app-old",
            "/srv/app",
            "./app",
            "/app/.git/x",
            "/app/_leasefs/b",
        ] {
            assert_eq!(new(text), None, "{text}");
        }
    }

    #[test]
    fn a_link_leads_into_the_workspace_or_to_the_same_place_outside() {
        let link = |target| rewriter().link(Path::new("node_modules/ui"), Path::new(target));
        assert_eq!(link("../packages/ui"), Path::new("../packages/ui"));
        assert_eq!(link("/app/ui"), Path::new("/app/_leasefs/a/ui"));
        assert_eq!(link("../../sibling"), Path::new("/sibling"));
    }
}
