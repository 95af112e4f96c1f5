use std::collections::HashMap;
use std::path::Path;

use jiff::Timestamp;
use leasefs_api::ids::{SessionId, TextId};

use super::*;

const HEAD: &str =
    "import os\n\n\ndef f():\n    a = 1\n    b = 2\n    return a\n\n\ndef g():\n    return 0\n";

#[derive(Default)]
struct Memory(HashMap<TextId, Text>);

impl Texts for Memory {
    fn get(&mut self, id: TextId) -> Result<Text, Unavailable> {
        Ok(self.0[&id].clone())
    }

    fn put(&mut self, text: Text) -> TextId {
        let id = TextId::of(&text);
        self.0.insert(id, text);
        id
    }
}

struct Tree {
    path: &'static Path,
    work: Work,
    texts: Memory,
}

impl Tree {
    fn at(path: &'static str, head: &str) -> Self {
        let mut tree = Self {
            path: Path::new(path),
            work: Work::default(),
            texts: Memory::default(),
        };
        tree.work.base = tree.state(head);
        tree
    }

    fn state(&mut self, text: &str) -> State {
        let text = self.texts.put(text.as_bytes().into());
        Some(File {
            text,
            mode: FileMode::Regular,
        })
    }

    fn text(&mut self, state: State) -> String {
        String::from_utf8(self.texts.get(state.unwrap().text).unwrap().to_vec()).unwrap()
    }

    fn write(&mut self, owner: &str, text: &str, how: How) {
        let (before, after) = (self.work.top(), self.state(text));
        (self.work).record(
            Some(owner.into()),
            before,
            after,
            how,
            Timestamp::UNIX_EPOCH,
        );
    }

    fn edit(&mut self, owner: &str, old: &str, new: &str) {
        let text = self.text(self.work.top());
        assert!(text.contains(old));
        self.write(owner, &text.replacen(old, new, 1), How::Edit);
    }

    fn only(&mut self, owner: &str) -> (String, Vec<Owner>) {
        let is_owner = |session: &SessionId| &**session == owner;
        let view = views::only(self.path, &self.work, &is_owner, &mut self.texts).unwrap();
        (self.text(view.state), view.entangled)
    }

    fn without(&mut self, owner: &str) -> String {
        let is_owner = |session: &SessionId| &**session == owner;
        let view = views::without(self.path, &self.work, &is_owner, &mut self.texts).unwrap();
        self.text(view.state)
    }

    fn move_head(&mut self, text: &str) -> Vec<String> {
        let (head, top) = (self.state(text), self.work.top());
        settle::settle(self.path, &mut self.work, head, &mut self.texts).unwrap();
        assert_eq!((self.work.base, self.work.top()), (head, top));
        self.work.owners().iter().map(ToString::to_string).collect()
    }
}

#[test]
fn neighbouring_lines_of_one_function_stay_apart() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    tree.edit("bob", "b = 2", "b = 20");
    let (anns, bobs) = (HEAD.replace("a = 1", "a = 10"), HEAD.replace("2", "20"));
    assert_eq!(tree.only("bob"), (bobs.clone(), vec![]));
    assert_eq!(tree.without("ann"), bobs);
    assert_eq!(tree.without("bob"), anns);
    assert_eq!(tree.move_head(&bobs), ["ann"]);
}

#[test]
fn a_line_on_a_peers_line_takes_that_one_along_and_no_other() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "import os", "import re");
    tree.edit("ann", "a = 1", "a = int(1)");
    tree.edit("bob", "int(1)", "int(5)");
    let bobs = HEAD.replace("a = 1", "a = int(5)");
    assert_eq!(tree.only("bob"), (bobs.clone(), vec![Some("ann".into())]));
    assert_eq!(tree.move_head(&bobs), ["ann"]);
    assert_eq!(tree.only("ann").0, bobs.replace("os", "re"));
}

#[test]
fn names_in_one_import_and_commas_between_entries_have_their_own_owners() {
    let mut tree = Tree::at("m.py", "from a import x\n");
    tree.edit("ann", "x", "x, y");
    tree.edit("bob", "y", "y, z");
    assert_eq!(tree.only("bob").0, "from a import x, z\n");
    assert_eq!(tree.move_head("from a import x, z\n"), ["ann"]);

    let mut tree = Tree::at("m.json", "{\n  \"a\": 1\n}\n");
    tree.edit("ann", "1", "1,\n  \"b\": 2");
    tree.edit("bob", "2", "2,\n  \"c\": 3");
    assert_eq!(tree.only("bob").0, "{\n  \"a\": 1,\n  \"c\": 3\n}\n");
}

#[test]
fn what_was_staged_and_then_edited_stays_its_authors() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 3");
    tree.edit("bob", "return 0", "return 8");
    tree.edit("ann", "a = 3", "a = 4");
    tree.edit("bob", "return 8", "return 9");
    let staged = HEAD
        .replace("a = 1", "a = 3")
        .replace("return 0", "return 7");
    assert_eq!(tree.move_head(&staged), ["ann", "bob"]);
    assert_eq!(tree.only("ann").0, staged.replace("3", "4"));
    assert_eq!(tree.only("bob").0, staged.replace("7", "9"));
}

#[test]
fn stashed_work_comes_back_with_its_owners_on_another_head() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    tree.edit("bob", "return 0", "return 9");
    let both = tree.text(tree.work.top());
    tree.write("person", HEAD, How::Replace);
    assert_eq!(tree.move_head(HEAD), [""; 0]);
    tree.write("person", &both.replace("os", "re"), How::Replace);
    assert_eq!(tree.move_head(&HEAD.replace("os", "re")), ["ann", "bob"]);
    assert!(tree.work.shelves.is_empty());
}

#[test]
fn a_change_that_is_taken_back_over_a_peers_leaves_no_work() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    tree.edit("bob", "return 0", "return 9");
    tree.edit("ann", "a = 10", "a = 1");
    assert_eq!(tree.move_head(HEAD), ["bob"]);
}

#[test]
fn what_was_there_before_the_first_save_is_nobodys() {
    let dirty = HEAD.replace("return 0", "return 9");
    let mut tree = Tree::at("m.py", &dirty);
    tree.edit("ann", "a = 1", "a = 10");
    let head = tree.state(HEAD);
    tree.work.base_on(head);
    assert_eq!(tree.only("ann").0, HEAD.replace("a = 1", "a = 10"));
    assert_eq!(tree.without("ann"), dirty);
}

#[test]
fn a_move_is_the_movers_and_takes_the_layers_along() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    let (from, to, file) = (Path::new("m.py"), Path::new("n.py"), tree.work.top());
    let mut all = Authorship::new([(from.to_owned(), tree.work.clone())]);
    let (bob, now) = (Some("bob".into()), Timestamp::UNIX_EPOCH);
    all.record_move(&bob, [from, to], [file; 2], None, now);
    let owners = |all: &Authorship, path| all.get(path).map(|work| format!("{:?}", work.owners()));
    assert_eq!(all.get(to).unwrap().moved_from, Some(from.into()));
    assert_eq!(all.paths_of(|it| &**it == "ann"), [to]);
    assert_eq!(all.paths_of(|it| &**it == "bob"), [from, to]);
    all.record_move(&bob, [to, from], [file; 2], None, now);
    assert_eq!(all.get(from).unwrap().layers, tree.work.layers);
    assert_eq!(owners(&all, to), None);
}

#[test]
fn a_file_is_returning_from_gits_write_until_it_is_settled() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    let (path, edited, head) = (tree.path, tree.work.top(), tree.state(HEAD));
    let mut all = Authorship::new([(path.to_owned(), tree.work.clone())]);
    assert!(all.returning().is_empty());
    let pulled = tree.state(&HEAD.replace("return 0", "return 9"));
    all.update(path, edited, None, |work| {
        let (person, now) = (Some("person".into()), Timestamp::UNIX_EPOCH);
        work.record(person, edited, pulled, How::Replace, now);
    });
    assert_eq!(all.returning(), [path]);
    let mut work = all.get(path).unwrap().clone();
    let reopened = Authorship::new([(path.to_owned(), work.clone())]);
    assert_eq!(reopened.returning(), [path]);
    settle::settle(path, &mut work, head, &mut tree.texts).unwrap();
    all.put(path, work);
    assert!(all.returning().is_empty());
}
