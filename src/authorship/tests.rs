use std::collections::HashMap;
use std::path::Path;

use jiff::Timestamp;
use leasefs_api::ids::{SessionId, TextId};

use super::settle::Head;
use super::*;

const HEAD: &str =
    "import os\n\n\ndef f():\n    a = 1\n    b = 2\n    return a\n\n\ndef g():\n    return 0\n";

#[derive(Default)]
struct Memory {
    texts: HashMap<TextId, Text>,
    saves: Vec<PastSave>,
    reads: usize,
}

impl Texts for Memory {
    fn get(&mut self, id: TextId) -> Result<Text, Unavailable> {
        self.reads += 1;
        Ok(self.texts[&id].clone())
    }

    fn put(&mut self, text: Text) -> TextId {
        let id = TextId::of(&text);
        self.texts.insert(id, text);
        id
    }

    fn past_saves(&mut self, _: &Path) -> Result<Vec<PastSave>, Unavailable> {
        Ok(self.saves.iter().rev().cloned().collect())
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
        tree.work = Work::new(tree.state(head), None);
        tree
    }

    fn state(&mut self, text: &str) -> State {
        let text = self.texts.put(text.as_bytes().into());
        let mode = FileMode::Regular;
        Some(FileId { text, mode })
    }

    fn text(&self, state: State) -> String {
        String::from_utf8(self.texts.texts[&state.unwrap().text].to_vec()).unwrap()
    }

    fn now(&self) -> String {
        self.text(self.work.top())
    }

    fn write(&mut self, owner: &str, text: &str, how: How) {
        let (old, states) = (self.now(), [self.work.top(), self.state(text)]);
        let owner = Some(owner.into()).filter(|_| how != How::Pull);
        let at = Timestamp::from_second(self.texts.saves.len() as i64).unwrap();
        let is_append = old.ends_with('\n') && text.starts_with(&old);
        let save = Save {
            appended: is_append.then_some(old.len()..text.len()),
            ..Save::new(owner.clone(), states[1], how, at)
        };
        self.work.record(states[0], save);
        self.texts.saves.push(PastSave {
            owner,
            states,
            how,
            at,
        });
    }

    fn edit(&mut self, owner: &str, old: &str, new: &str) {
        assert!(self.now().contains(old));
        self.write(owner, &self.now().replacen(old, new, 1), How::Edit);
    }

    fn settle(&mut self, head: Option<Head>) -> Vec<String> {
        settle::settle(self.path, &mut self.work, head, &mut self.texts).unwrap();
        let stored = serde_json::to_string(&self.work).unwrap();
        assert_eq!(serde_json::from_str::<Work>(&stored).unwrap(), self.work);
        self.work.owners().iter().map(ToString::to_string).collect()
    }

    fn only(&mut self, owner: &str) -> (String, Vec<Owner>) {
        self.settle(None);
        let is_owner = |session: &SessionId| &**session == owner;
        let view = views::only(self.path, &self.work, &is_owner, &mut self.texts).unwrap();
        (self.text(view.state), view.entangled)
    }

    fn without(&mut self, owner: &str) -> String {
        self.settle(None);
        let is_owner = |session: &SessionId| &**session == owner;
        let view = views::without(self.path, &self.work, &is_owner, &mut self.texts).unwrap();
        self.text(view.state)
    }

    fn undo(&mut self, owner: &str) -> Vec<String> {
        let text = self.without(owner);
        views::give_up_shared(self.path, &mut self.work, &owner.into(), &mut self.texts).unwrap();
        self.write("asker", &text, How::Undo);
        self.settle(None)
    }

    fn head_moves(&mut self, text: &str, drops_commits: bool) -> Vec<String> {
        let (state, top, origin) = (self.state(text), self.work.top(), None);
        let owners = self.settle(Some(Head {
            state,
            origin,
            drops_commits,
        }));
        assert_eq!((self.work.base, self.work.top()), (state, top));
        owners
    }

    fn commit(&mut self, text: &str) -> Vec<String> {
        self.head_moves(text, false)
    }
}

fn alone(text: impl Into<String>) -> (String, Vec<Owner>) {
    (text.into(), Vec::new())
}

fn with(other: &str, text: impl Into<String>) -> (String, Vec<Owner>) {
    (text.into(), vec![Some(other.into())])
}

#[test]
fn one_sessions_saves_and_its_version_read_no_text() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    tree.edit("ann", "b = 2", "b = 20");
    assert_eq!(tree.only("ann"), alone(tree.now()));
    assert_eq!(tree.undo("ann"), [""; 0]);
    assert_eq!(tree.texts.reads, 0);
}

#[test]
fn appends_by_turns_read_no_text() {
    let mut tree = Tree::at("log.txt", "start\n");
    for turn in 0..20 {
        tree.write(
            ["ann", "bob"][turn % 2],
            &format!("{}{turn}\n", tree.now()),
            How::Edit,
        );
        tree.settle(None);
        tree.texts.reads *= usize::from(turn > 1);
    }
    assert_eq!(tree.texts.reads, 0);
    assert_eq!(
        tree.only("bob").0,
        "start\n1\n3\n5\n7\n9\n11\n13\n15\n17\n19\n"
    );
}

#[test]
fn neighbouring_lines_of_one_function_stay_apart() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    tree.edit("bob", "b = 2", "b = 20");
    let (anns, bobs) = (HEAD.replace("a = 1", "a = 10"), HEAD.replace("2", "20"));
    assert_eq!(tree.only("bob"), alone(&bobs));
    assert_eq!(tree.without("ann"), bobs);
    assert_eq!(tree.without("bob"), anns);
    assert_eq!(tree.commit(&bobs), ["ann"]);
}

#[test]
fn an_edit_of_a_peers_line_shares_that_function_and_no_other() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "import os", "import re");
    tree.edit("ann", "f()", "f(n)");
    tree.edit("ann", "a = 1", "a = int(n)");
    tree.edit("bob", "int(n)", "float(n)");
    let bobs = tree.now().replace("import re", "import os");
    assert_eq!(tree.only("bob"), with("ann", &bobs));
    assert_eq!(tree.only("ann"), with("bob", tree.now()));
    assert_eq!(tree.commit(&bobs), ["ann"]);
}

#[test]
fn a_line_added_to_or_removed_from_a_peers_block_shares_the_function() {
    for (old, new) in [
        ("        c = 3\n", "        c = 3\n        e = 5\n"),
        ("        d = 4\n", ""),
    ] {
        let mut tree = Tree::at("m.py", HEAD);
        tree.edit(
            "ann",
            "    return a",
            "    if a:\n        c = 3\n        d = 4\n    return a",
        );
        tree.edit("bob", old, new);
        assert_eq!(tree.only("bob"), with("ann", tree.now()));
    }
}

#[test]
fn a_fix_takes_one_of_a_peers_new_functions_with_its_blank_lines() {
    let mut tree = Tree::at("m.py", HEAD);
    let [h, k] = ["h", "k"].map(|it| format!("\n\ndef {it}():\n    return '{it}'\n"));
    tree.write("ann", &format!("{HEAD}{h}{k}"), How::Edit);
    tree.edit("bob", "'k'", "'fixed'");
    assert_eq!(
        tree.only("bob"),
        with("ann", format!("{HEAD}{}", k.replace("'k'", "'fixed'")))
    );
    assert_eq!(tree.undo("ann"), ["bob"]);
    assert_eq!(tree.undo("bob"), [""; 0]);
    assert_eq!(tree.now(), HEAD);
}

#[test]
fn functions_that_begin_and_end_alike_keep_their_own_lines() {
    let test = |name: &str| format!("#[test]\nfn {name}() {{\n    run();\n}}\n\n");
    let mut tree = Tree::at("m.rs", &test("z"));
    tree.write("ann", &["a", "z"].map(test).concat(), How::Edit);
    tree.write("bob", &["b", "a", "z"].map(test).concat(), How::Edit);
    assert_eq!(tree.only("bob"), alone(["b", "z"].map(test).concat()));
    assert_eq!(tree.only("ann"), alone(["a", "z"].map(test).concat()));
}

#[test]
fn functions_added_below_a_last_line_without_a_line_end_stay_apart() {
    let file = |names: &[&str]| {
        let function = |name: &&str| format!("function {name}() {{\n  return '{name}';\n}}");
        Vec::from_iter(names.iter().map(function)).join("\n\n")
    };
    let mut tree = Tree::at("m.js", &file(&["z"]));
    tree.write("ann", &file(&["z", "a"]), How::Edit);
    tree.write("bob", &file(&["z", "a", "b"]), How::Edit);
    assert_eq!(tree.only("bob"), alone(file(&["z", "b"])));
    assert_eq!(tree.only("ann"), alone(file(&["z", "a"]) + "\n"));
    let staged = file(&["z", "b"]);
    let owners = views::owners_within(&tree.work, staged.as_bytes(), &mut tree.texts);
    assert_eq!(owners.unwrap(), [SessionId::from("bob")]);
}

#[test]
fn a_method_in_a_peers_new_class_takes_the_class() {
    let mut tree = Tree::at("m.py", "X = 1\n");
    tree.edit(
        "ann",
        "X = 1\n",
        "X = 2\nclass A:\n    def m(self):\n        pass\n",
    );
    let anns = tree.now();
    tree.edit(
        "bob",
        "pass\n",
        "pass\n    def n(self):\n        return 1\n",
    );
    assert_eq!(
        tree.only("bob"),
        with("ann", tree.now().replace("X = 2", "X = 1"))
    );
    assert_eq!(tree.only("ann"), alone(anns));
}

#[test]
fn entries_of_a_list_or_an_import_have_their_own_owners() {
    // HEAD, then with ann's `y`, then with bob's `z` too, and with only that.
    for (path, [head, anns, both, bobs]) in [
        (
            "m.py",
            [
                "from a import x\n",
                "from a import x, y\n",
                "from a import x, y, z\n",
                "from a import x, z\n",
            ],
        ),
        (
            "m.py",
            [
                "import os\n",
                "import os\nfrom a import y\n",
                "import os\nfrom a import y, z\n",
                "import os\nfrom a import z\n",
            ],
        ),
        (
            "m.py",
            [
                "L = [\n    'x'\n]\n",
                "L = [\n    'x',\n    'y'\n]\n",
                "L = [\n    'x',\n    'y',\n    'z'\n]\n",
                "L = [\n    'x',\n    'z'\n]\n",
            ],
        ),
        (
            "m.py",
            ["L = []\n", "L = ['y']\n", "L = ['y', 'z']\n", "L = ['z']\n"],
        ),
        (
            "m.rs",
            [
                "use m::x;\n",
                "use m::{x, y};\n",
                "use m::{x, y, z};\n",
                "use m::{x, z};\n",
            ],
        ),
        (
            "m.ts",
            [
                "import { x } from 'm';\n",
                "import { y, x } from 'm';\n",
                "import { z, y, x } from 'm';\n",
                "import { z, x } from 'm';\n",
            ],
        ),
        (
            "m.json",
            [
                "{\n  \"x\": 1\n}\n",
                "{\n  \"x\": 1,\n  \"y\": 2\n}\n",
                "{\n  \"x\": 1,\n  \"y\": 2,\n  \"z\": 3\n}\n",
                "{\n  \"x\": 1,\n  \"z\": 3\n}\n",
            ],
        ),
        (
            "m.json",
            [
                "{\r\n  \"x\": 1\r\n}",
                "{\r\n  \"x\": 1,\r\n  \"y\": {\r\n    \"a\": 1\r\n  }\r\n}",
                "{\r\n  \"x\": 1,\r\n  \"y\": {\r\n    \"a\": 1\r\n  },\r\n  \"z\": 3\r\n}",
                "{\r\n  \"x\": 1,\r\n  \"z\": 3\r\n}",
            ],
        ),
    ] {
        let edited = || {
            let mut tree = Tree::at(path, head);
            tree.write("ann", anns, How::Edit);
            tree.write("bob", both, How::Edit);
            tree
        };
        assert_eq!(edited().only("ann"), alone(anns));
        assert_eq!(edited().only("bob"), alone(bobs));
        assert_eq!(edited().commit(anns), ["bob"], "{both}");
        assert_eq!(edited().commit(bobs), ["ann"], "{both}");
        assert_eq!(edited().undo("ann"), ["bob"], "{both}");
        assert_eq!(edited().undo("bob"), ["ann"], "{both}");
    }
}

#[test]
fn a_formatter_takes_no_lines() {
    for formatted in [
        "    a = call(1, 'x')\n",
        "    a = call(\n        1,\n        \"x\",\n    )\n",
    ] {
        let mut tree = Tree::at("m.py", HEAD);
        tree.edit("ann", "a = 1", "a = call( 1,'x' )");
        tree.edit("bob", "return 0", "return 9");
        tree.edit("bob", "    a = call( 1,'x' )\n", formatted);
        assert_eq!(
            tree.only("ann"),
            alone(HEAD.replace("    a = 1\n", formatted))
        );
        assert_eq!(
            tree.only("bob"),
            alone(HEAD.replace("return 0", "return 9"))
        );
    }
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    tree.write("bob", &tree.now().replace("    ", "  "), How::Edit);
    assert_eq!(
        tree.only("ann"),
        alone(tree.now().replace("return 0", "  return 0"))
    );
}

#[test]
fn sorting_takes_no_imports_and_a_change_inside_a_string_is_no_formatting() {
    let mut tree = Tree::at("m.py", "import m\nimport n\n\nS = 1\n");
    tree.edit("ann", "import n\n", "import n\nimport a\n");
    tree.edit("ann", "1", "'a b'");
    tree.write(
        "bob",
        "import a\nimport m\nimport n\n\nS = 'a b'\n",
        How::Edit,
    );
    assert_eq!(tree.settle(None), ["ann"]);
    tree.edit("bob", "a b", "a  b");
    assert_eq!(tree.settle(None), ["ann", "bob"]);
}

#[test]
fn what_was_staged_and_then_edited_stays_its_authors() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 3\n    gone = 1");
    tree.edit("bob", "return 0", "return 8");
    let staged = tree.now();
    tree.edit("ann", "    gone = 1\n", "");
    tree.edit("bob", "return 8", "return 0");
    assert_eq!(tree.commit(&staged), ["ann", "bob"]);
    assert_eq!(
        tree.only("ann"),
        alone(staged.replace("    gone = 1\n", ""))
    );
    assert_eq!(tree.only("bob"), alone(staged.replace('8', "0")));
}

#[test]
fn a_reset_gives_commits_back_to_their_authors_and_upstreams_lines_to_nobody() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    tree.edit("bob", "return 0", "return 9");
    let both = tree.now();
    assert_eq!(tree.commit(&both), [""; 0]);
    assert_eq!(tree.head_moves(HEAD, true), ["ann", "bob"]);
    assert_eq!(tree.only("ann"), alone(HEAD.replace("a = 1", "a = 10")));
    tree.commit(&both);
    assert_eq!(tree.commit(&both.replace("a = 10", "a = 77")), [""; 0]);
}

#[test]
fn a_pull_is_nobodys() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("bob", "import os\n", "# Mine.\nimport os\n");
    tree.write(
        "bob",
        &tree.now().replace("import", "# Upstream.\nimport"),
        How::Pull,
    );
    let upstream = format!("# Upstream.\n{HEAD}");
    assert_eq!(tree.commit(&upstream), ["bob"]);
    assert_eq!(tree.without("bob"), upstream);
}

#[test]
fn stashed_work_comes_back_with_its_owners_on_another_head() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    tree.edit("bob", "return 0", "return 9");
    let (both, newer) = (tree.now(), HEAD.replace("os", "re"));
    tree.write("person", HEAD, How::Replace);
    assert_eq!(tree.commit(HEAD), [""; 0]);
    tree.write("person", &newer, How::Replace);
    assert_eq!(tree.commit(&newer), [""; 0]);
    tree.write("person", &both.replace("os", "re"), How::Replace);
    assert_eq!(tree.settle(None), ["ann", "bob"]);
}

#[test]
fn undoing_a_save_gives_the_line_back_to_the_peer_who_wrote_it() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("bob", "return 0", "return 9");
    tree.edit("ann", "a = 1", "a = 10");
    let before = tree.now();
    tree.edit("cyd", "a = 10", "a = 11");
    tree.write("cyd", &before, How::Undo);
    assert_eq!(tree.settle(None), ["ann", "bob"]);
}

#[test]
fn a_change_that_is_taken_back_over_a_peers_leaves_no_work() {
    for [old, new] in [
        ["a = 1", "a = 10"],
        ["    a = 1\n    b", "    b"],
        ["    b = 2\n", "    b = 2\n    b = 2\n"],
    ] {
        let mut tree = Tree::at("m.py", HEAD);
        tree.edit("ann", old, new);
        tree.edit("bob", "return 0", "return 9");
        tree.edit("ann", new, old);
        assert_eq!(tree.settle(None), ["bob"], "{new}");
    }
}

#[test]
fn what_was_there_before_the_first_save_is_nobodys() {
    let dirty = HEAD.replace("return 0", "return 9");
    let mut tree = Tree::at("m.py", &dirty);
    tree.edit("ann", "a = 1", "a = 10");
    let head = tree.state(HEAD);
    tree.work.base_on(head);
    assert_eq!(tree.only("ann").0, HEAD.replace("a = 1", "a = 10"));
    tree.edit("ann", "return 9", "return 8");
    assert_eq!(tree.without("ann"), dirty);
}

#[test]
fn a_move_is_the_movers_and_changes_keep_their_owners() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    let (from, to, files) = (
        Path::new("m.py"),
        Path::new("n.py"),
        [tree.work.base, tree.work.top()],
    );
    let mut all = Authorship::new([(from.to_owned(), tree.work.clone())]);
    let (bob, now) = (Some("bob".into()), Timestamp::UNIX_EPOCH);
    all.record_move(&bob, [from, to], files, None, now);
    assert_eq!(*all.get(to).unwrap().moved.as_ref().unwrap().from, *from);
    assert_eq!(all.paths_of(|it| &**it == "ann"), [to]);
    assert_eq!(all.paths_of(|it| &**it == "bob"), [from, to]);
    all.record_move(&bob, [to, from], [None, files[1]], None, now);
    assert_eq!(all.get(from).unwrap().blame, tree.work.blame);
    assert_eq!(all.get(to), None);
}

#[test]
fn a_file_is_returning_from_gits_write_until_it_is_settled() {
    let mut tree = Tree::at("m.py", HEAD);
    tree.edit("ann", "a = 1", "a = 10");
    let path = tree.path;
    let mut all = Authorship::new([(path.to_owned(), tree.work.clone())]);
    assert!(all.returning().is_empty());
    tree.write(
        "person",
        &HEAD.replace("return 0", "return 9"),
        How::Replace,
    );
    all.put(path, tree.work.clone());
    assert_eq!(all.returning(), [path]);
    assert_eq!(
        Authorship::new([(path.to_owned(), tree.work.clone())]).returning(),
        [path]
    );
    tree.settle(None);
    all.put(path, tree.work);
    assert!(all.returning().is_empty());
}
