use std::path::Path;
use std::sync::Arc;

use leasefs_api::{Conflict, ConflictKind};

use crate::{Change, ChangedNode, FileDiff, Interest, Repository, Stage, find, reverted};

type Files<'a> = &'a [(&'a str, &'a str)];

struct Base<'a>(Files<'a>);

impl Base<'_> {
    fn text(&self, path: &Path) -> Option<Arc<[u8]>> {
        let file = self.0.iter().find(|it| Path::new(it.0) == path);
        file.map(|it| it.1.as_bytes().into())
    }

    fn change(&self, name: &str, files: Files) -> Change {
        let diff = |(path, text): &(&str, &str)| {
            let path = Path::new(path);
            let after = Some(text.as_bytes().into()).filter(|_| !text.is_empty());
            (
                path.to_owned(),
                Arc::new(FileDiff::new(path, self.text(path), after)),
            )
        };
        Change {
            name: name.to_owned(),
            stage: Stage::Open,
            files: files.iter().map(diff).collect(),
        }
    }
}

impl Repository for Base<'_> {
    fn will_meet(&self, _: [usize; 2]) -> bool {
        true
    }

    fn shares_tree(&self, _: [usize; 2]) -> bool {
        true
    }

    fn is_contested(&self, _: [usize; 2], _: &ChangedNode) -> bool {
        true
    }

    fn common_text(&self, _: [usize; 2], path: &Path) -> Option<Arc<[u8]>> {
        self.text(path)
    }

    fn common_names(&self, _: [usize; 2], folder: &Path) -> Vec<String> {
        let inside = self
            .0
            .iter()
            .filter_map(|it| Path::new(it.0).strip_prefix(folder).ok());
        inside
            .map(|it| it.iter().next().unwrap().to_str().unwrap().to_owned())
            .collect()
    }
}

fn conflicts(base: Files, anns: Files, bens: Files) -> Vec<Conflict> {
    let base = Base(base);
    let changes = [base.change("ann", anns), base.change("ben", bens)];
    find(&changes, &base).into_iter().map(|it| it.1).collect()
}

fn kinds(base: Files, anns: Files, bens: Files) -> Vec<ConflictKind> {
    conflicts(base, anns, bens)
        .iter()
        .map(|it| it.kind)
        .collect()
}

/// The function's file and text, its parameters, those with a required and with an optional one
/// more, and a new caller's file and text.
#[rustfmt::skip]
const LANGUAGES: [[&str; 7]; 19] = [
    ["shop.py", "def label(@):\n    return 1\n", "name", "name, style", "name, style=None", "sign.py", "from shop import label\n\ndef sign():\n    return label('x')\n"],
    ["store/shop.py", "class Shop:\n    def label(@):\n        return 1\n", "self, name", "self, name, *, style", "self, name, *more", "sign.py", "from store.shop import Shop\n\ndef sign():\n    it = Shop()\n    return it.label(name='x')\n"],
    ["shop.js", "export function label(@) {\n  return 1;\n}\n", "name", "name, style", "name, style = 1", "sign.js", "import { label } from './shop.js';\nexport const sign = () => label('x');\n"],
    ["shop.ts", "export const label = (@) => {\n  return 1;\n};\n", "name: Map<A, B>", "name: Map<A, B>, style: number", "name: Map<A, B>, style?: number", "ui/sign.tsx", "import * as shop from '../shop';\nexport function sign() { return shop.label(m); }\n"],
    ["src/shop.rs", "pub fn label(@) -> u8 {\n    1\n}\n", "name: &str", "name: &str, style: u8", "title: &str", "src/sign.rs", "use crate::shop::{label, other};\nfn sign() -> u8 { label(\"x\") }\n"],
    ["src/shop.rs", "pub struct Shop;\nimpl Shop {\n    pub fn label(@) -> u8 {\n        1\n    }\n}\n", "&self, name: &str", "&self", "&mut self, name: &str", "src/sign.rs", "use crate::shop::Shop;\nfn sign(it: &Shop) -> u8 { it.label(\"x\") }\n"],
    ["shop/shop.go", "package shop\n\nfunc label(@) int {\n\treturn 1\n}\n", "name string", "name, style string", "name string, more ...int", "shop/sign.go", "package shop\n\nfunc sign() int {\n\treturn label(\"x\")\n}\n"],
    ["Shop.java", "class Shop {\n    static int label(@) {\n        return 1;\n    }\n}\n", "String name", "String name, int style", "String name, int... more", "Sign.java", "class Sign {\n    int sign() { return Shop.label(\"x\"); }\n}\n"],
    ["Shop.kt", "fun label(@): Int {\n    return 1\n}\n", "name: String", "name: String, style: Int", "name: String, style: Int = 1", "Sign.kt", "fun sign(): Int {\n    return label(\"x\")\n}\n"],
    ["Shop.scala", "object Shop {\n  def label(@): Int = 1\n}\n", "name: String", "name: String, style: Int", "name: String, style: Int = 1", "Sign.scala", "object Sign {\n  def sign(): Int = Shop.label(\"x\")\n}\n"],
    ["shop.c", "int label(@) {\n    return 1;\n}\n", "char *name", "char *name, int style", "char *name, ...", "sign.c", "#include \"shop.h\"\nint sign(void) { return label(*names); }\n"],
    ["shop.cpp", "int label(@) {\n    return 1;\n}\n", "char *name", "char *name, int style", "char *name, int style = 1", "sign.cpp", "#include \"shop.h\"\nint sign() { return label(\"x\"); }\n"],
    ["Shop.cs", "class Shop {\n    public int label(@) {\n        return 1;\n    }\n}\n", "string name", "string name, int style", "string name, int style = 1", "Sign.cs", "class Sign {\n    int Make(Shop it) { return it.label(\"x\"); }\n}\n"],
    ["shop.rb", "def label(@)\n  1\nend\n", "name", "name, style:", "name, style: 1, &block", "sign.rb", "require_relative 'shop'\ndef sign\n  label 'x'\nend\n"],
    ["shop.php", "<?php\nfunction label(@) {\n    return 1;\n}\n", "$name", "$name, $style", "$name, $style = 1", "sign.php", "<?php\nfunction sign() { return label('x'); }\n"],
    ["Shop.swift", "func label(@) -> Int {\n    return 1\n}\n", "name: String", "name: String, style: Int", "name: String, style: Int = 1", "Sign.swift", "func sign() -> Int {\n    return label(name: \"x\")\n}\n"],
    ["shop.dart", "int label(@) {\n  return 1;\n}\n", "String name", "String name, {required int style}", "String name, {int style = 1}", "sign.dart", "import 'shop.dart';\nint sign() {\n  return label('x');\n}\n"],
    ["shop.ex", "defmodule Shop do\n  def label(@) do\n    1\n  end\nend\n", "name", "name, style", "name, style \\\\ 1", "sign.ex", "defmodule Sign do\n  def sign do\n    Shop.label(\"x\")\n  end\nend\n"],
    ["shop.lua", "local M = {}\nfunction M.label(@)\n  return 1\nend\nreturn M\n", "name", "name, style", "name, ...", "sign.lua", "local shop = require('shop')\nfunction sign()\n  return shop.label('x')\nend\n"],
];

#[test]
fn a_new_call_conflicts_only_with_a_function_that_it_no_longer_fits() {
    let mut wrong = Vec::new();
    for [home, function, old, required, optional, caller, call] in LANGUAGES {
        for line_end in ["\n", "\r\n"] {
            let with = |parameters| function.replace('@', parameters).replace('\n', line_end);
            let changes = [
                ("required", with(required), true),
                ("renamed", with(old).replace("label", "caption"), true),
                ("optional", with(optional), false),
                ("body", with(old).replace('1', "2"), false),
            ];
            for (what, new, is_broken) in changes {
                let found = kinds(&[(home, &with(old))], &[(home, &new)], &[(caller, call)]);
                if found != Vec::from_iter(is_broken.then_some(ConflictKind::BrokenReference)) {
                    wrong.push(format!("{home} ({old}): {what}"));
                }
            }
        }
    }
    assert_eq!(wrong, [""; 0]);
}

const SHOP: &str =
    "def label(name):\n    return name\n\n\nclass Cart:\n    def add(self, item):\n        pass\n";

#[test]
fn the_detail_shows_the_old_and_the_new_and_the_call() {
    let new = SHOP.replace("label(name)", "label(name, style)");
    let call = "import shop\n\nshop.label('x')\n";
    let found = conflicts(
        &[("shop.py", SHOP)],
        &[("shop.py", &new)],
        &[("sign.py", call)],
    );
    assert_eq!(
        found[0].detail,
        "ann changed `label(name)` in shop.py to `label(name, style)`. \
         ben's new call in sign.py, line 3, would then fail: `shop.label('x')`"
    );
}

#[test]
fn an_unrelated_function_of_the_same_name_raises_nothing() {
    let new = SHOP.replace("label", "caption").replace("add", "put");
    for call in [
        "def label(name):\n    pass\n\nlabel('x')\n",
        "from other import label\nlabel('x')\n",
        "from other.shop import label\nlabel('x')\n",
        "from store.other import label\nlabel('x')\n",
        "import plot\nplot.label('x')\n",
        "label('x')\n",
        "seen = set()\nseen.add(1)\n",
        "from store.shop import Cart\nseen = set()\nseen.add(Cart())\n",
        "from store.shop import Cart\nbag = Bag()\nbag.add(Cart())\n",
    ] {
        let found = kinds(
            &[("store/shop.py", SHOP)],
            &[("store/shop.py", &new)],
            &[("sign.py", call)],
        );
        assert_eq!(found, [], "{call}");
    }
}

#[test]
fn a_name_that_is_kept_as_an_alias_or_an_import_raises_nothing() {
    let call = [("sign.py", "from shop import label\nlabel('x')\n")];
    let renamed = SHOP.replace("label", "caption");
    for kept in ["\nlabel = caption\n", "\nfrom labels import label\n"] {
        assert_eq!(
            kinds(
                &[("shop.py", SHOP)],
                &[("shop.py", &(renamed.clone() + kept))],
                &call
            ),
            []
        );
    }
    assert_eq!(
        kinds(&[("shop.py", SHOP)], &[("shop.py", "")], &call),
        [ConflictKind::BrokenReference]
    );
}

#[test]
fn a_call_that_fits_the_new_signature_already_raises_nothing() {
    let new = SHOP.replace("label(name)", "label(name, style)");
    for call in ["label('x', 1)", "label(*both)"] {
        let call = format!("from shop import label\n{call}\n");
        assert_eq!(
            kinds(
                &[("shop.py", SHOP)],
                &[("shop.py", &new)],
                &[("sign.py", &call)]
            ),
            []
        );
    }
}

#[test]
fn one_node_changed_twice_conflicts_unless_both_agree() {
    let [one, other] = ["name.title()", "name.upper()"].map(|it| SHOP.replace("return name", it));
    let changed = |anns: &str, bens: &str| {
        kinds(
            &[("shop.py", SHOP)],
            &[("shop.py", anns)],
            &[("shop.py", bens)],
        )
    };
    assert_eq!(changed(&one, &other), [ConflictKind::SameNode]);
    assert_eq!(changed(&one, &one), []);
    assert_eq!(changed(&one, &SHOP.replace("pass", "return")), []);
    let log = "# Unreleased\n\n- Old.\n";
    let [anns, bens] = ["- Tags.\n", "- Notes.\n"].map(|it| log.to_owned() + it);
    assert_eq!(
        kinds(
            &[("CHANGES.md", log)],
            &[("CHANGES.md", &anns)],
            &[("CHANGES.md", &bens)]
        ),
        []
    );
}

#[test]
fn two_steps_of_one_number_conflict_only_in_a_sequence() {
    for (known, anns, bens, conflicts) in [
        (&["m/0003_a.sql"][..], "m/0004_b.sql", "m/0004_c.sql", true),
        (&["m/V3__a.sql"], "m/V4__b.sql", "m/V4__c.sql", true),
        (&["m/03_a/up.sql"], "m/04_b/up.sql", "m/04_c/up.sql", true),
        (&["m/0003_a.sql"], "m/0004_b.sql", "m/0005_c.sql", false),
        (
            &["m/0003_a.up.sql"],
            "m/0004_b.up.sql",
            "m/0004_b.down.sql",
            false,
        ),
        (
            &["m/10_a.conf", "m/10_b.conf"],
            "m/20_b.conf",
            "m/20_c.conf",
            false,
        ),
        (
            &["m/2026-01-01-a.md"],
            "m/2026-01-02-b.md",
            "m/2026-01-02-c.md",
            false,
        ),
        (
            &["m/12.bugfix.rst"],
            "m/13.bugfix.rst",
            "m/13.feature.rst",
            false,
        ),
    ] {
        let base = Vec::from_iter(known.iter().map(|it| (*it, "x\n")));
        let found = kinds(&base, &[(anns, "a\n")], &[(bens, "b\n")]);
        assert_eq!(
            found,
            Vec::from_iter(conflicts.then_some(ConflictKind::SameNumber)),
            "{anns}"
        );
    }
}

#[test]
fn a_change_needs_a_peer_for_the_names_and_files_that_only_it_has() {
    let more = format!("{SHOP}\n\nRATE = 2\n\n\ndef with_tax(n):\n    return n\n");
    let peer = [
        ("shop.py", &*more),
        ("caps.py", "pass\n"),
        ("rates.json", "{}\n"),
    ];
    for (text, needed) in [
        ("from shop import with_tax\nwith_tax(1)\n", Some("with_tax")),
        ("import shop\nprint(shop.RATE)\n", Some("RATE")),
        ("import caps\n", Some("caps.py")),
        ("open('rates.json')\n", Some("rates.json")),
        (
            "from shop import label\n# with_tax comes later\nlabel(1)\n",
            None,
        ),
        ("def with_tax(n):\n    pass\nwith_tax(1)\n", None),
    ] {
        let found = conflicts(&[("shop.py", SHOP)], &peer, &[("bill.py", text)]);
        let names = Vec::from_iter(found.iter().map(|it| it.subject.replace(" in bill.py", "")));
        assert_eq!(names, Vec::from_iter(needed), "{text}");
    }
}

#[test]
fn a_node_put_back_counts_as_reverted_unless_its_author_had_the_newer_text() {
    let (path, newer) = (Path::new("shop.py"), SHOP.replace("pass", "return"));
    let own = SHOP.replace("return name", "return 1");
    let [old, newer, own] = [SHOP, &newer, &own].map(|it| Some(Arc::<[u8]>::from(it.as_bytes())));
    let (diff, older) = (FileDiff::new(path, newer.clone(), own), [old]);
    assert_eq!(
        reverted(path, &diff, &older, &older),
        ["py:shop.py::Cart.add".into()]
    );
    assert_eq!(reverted(path, &diff, &older, &[newer]), []);
}

#[test]
fn a_large_change_is_parsed_only_where_it_has_a_broken_name() {
    let base = Base(&[("a.py", "def get():\n    return 1\n")]);
    let change = base.change("ann", &[("a.py", "def fetch():\n    return 1\n")]);
    let mut interest = Interest::default();
    change.files.values().for_each(|it| interest.add(it));
    assert!(!interest.wants_text(b"target = budget(get_all)"));
    assert!(interest.wants_text(b"target = a.get()"));
}
