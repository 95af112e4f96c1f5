//! A change in a shared checkout that works only because a peer's uncommitted work is there too.

use std::collections::{BTreeSet, HashMap};

use leasefs_api::wording::conflicts::{Finding, Place};
use leasefs_syntax::nodes::{Reference, text};

use crate::diff::FileDiff;
use crate::find::{Change, Found, Repository, files, place_of};
use crate::scope::{Definition, module_name};

pub fn needs_peers(changes: &[Change], repository: &dyn Repository) -> Found {
    let mut offers = HashMap::<Vec<u8>, Vec<(usize, &FileDiff)>>::new();
    for (peer, home) in files(changes) {
        let names = home.added.iter().map(|it| it.name.clone());
        for name in names.chain(home.is_new.then(|| module_name(home.path()))) {
            offers.entry(name.into()).or_default().push((peer, home));
        }
    }
    let mut found = Vec::new();
    for (user, file) in files(changes) {
        let lines = file
            .added_lines
            .iter()
            .map(|it| &file.scope.text[it.clone()]);
        let words: BTreeSet<&[u8]> = lines.flat_map(text::words).collect();
        let mut met = BTreeSet::new();
        for &(peer, home) in words.into_iter().filter_map(|it| offers.get(it)).flatten() {
            let pair = [user, peer];
            if user != peer
                && repository.shares_tree(pair)
                && met.insert((peer, home.path()))
                && let Some((name, at)) = needed(&changes[user], file, home)
            {
                let (path, line) = place_of(file, at);
                let finding = Finding::NeedsPeer {
                    name: &name,
                    user: Place { path: &path, line },
                };
                found.push((
                    pair,
                    finding.conflict(pair.map(|it| &*changes[it].name), home.path()),
                ));
            }
        }
    }
    found
}

/// What `file` uses of what the peer adds to `home`, and where.
fn needed(user: &Change, file: &FileDiff, home: &FileDiff) -> Option<(String, usize)> {
    let scope = &file.scope;
    let is_same_language = scope.family == home.scope.family;
    let is_imported = is_same_language && scope.imports_file(home.path());
    let used = |definition: &Definition| {
        let name = &definition.name;
        let at = added_places(file, name).find(|&at| {
            // A bare word that no import explains could be any local variable.
            let is_sure = is_imported
                || scope.path == home.scope.path
                || name.starts_with(char::is_uppercase)
                || file.calls.iter().any(|call| call.at == at);
            let named = Reference {
                name: name.clone(),
                at,
                arguments: None,
            };
            is_sure && scope.means(&named, definition, home.path())
        })?;
        let is_own = user
            .files
            .values()
            .any(|own| own.added.contains(definition));
        (!is_own).then(|| (name.clone(), at))
    };
    let added = home
        .added
        .iter()
        .filter(|it| is_same_language && !it.is_constructor);
    added.into_iter().find_map(used).or_else(|| {
        let name = home.path().file_name()?.to_str()?;
        // Prose may name any file without needing it.
        let is_code = !file.calls.is_empty() || scope.import_words().next().is_some();
        let word = match is_imported {
            true => module_name(home.path()),
            false => (is_code && name.contains('.')).then(|| name.to_owned())?,
        };
        let is_peers = home.is_new && !user.files.contains_key(home.path());
        Some((
            name.to_owned(),
            added_places(file, &word).next().filter(|_| is_peers)?,
        ))
    })
}

/// Where the whole word stands on the file's added lines, outside comment lines.
fn added_places<'a>(file: &'a FileDiff, word: &'a str) -> impl Iterator<Item = usize> {
    let source = &*file.scope.text;
    let places = file.added_lines.iter().flat_map(move |lines| {
        text::find_name(&source[lines.clone()], word).map(|at| lines.start + at)
    });
    places.filter(move |&at| {
        let line = source[text::line_start(source, at)..].trim_ascii_start();
        let is_comment = matches!(
            line,
            [b'#', b' ', ..] | [b'/', b'/' | b'*', ..] | [b'*', b' ', ..] | [b'-', b'-', ..]
        );
        !is_comment
    })
}
