//! Lists, prose and plain text merge, and no merge changes what code means.
//!
//! Each case is one text in which `«1old→new»` is the first session's edit and `«2old→new»` the
//! second's. Without an arrow, the text is added.

use leasefs_syntax::verdict::{Reason, changes};

use crate::world::{FORMS, Refusal, World, names, next, replaced, short, version};

/// The text with the edits of these `sides`.
fn with(marked: &str, sides: &str) -> String {
    let mut parts = marked.split('«');
    let mut text = parts.next().unwrap().to_owned();
    for part in parts {
        let (edit, rest) = part.split_once('»').unwrap();
        let (old, new) = edit[1..].split_once('→').unwrap_or(("", &edit[1..]));
        text += if sides.contains(&edit[..1]) { new } else { old };
        text += rest;
    }
    text
}

fn outcome(
    path: &str,
    marked: &str,
    order: [&str; 2],
    form: fn(&str) -> String,
) -> Result<String, Refusal> {
    let mut world = World::new(path, form(&with(marked, "")));
    assert_eq!(world.current().syntax_errors(), 0, "{:?}", world.text());
    world.read("alice");
    world.read("bob");
    world.save("alice", form(&with(marked, order[0]))).unwrap();
    world.save("bob", form(&with(marked, order[1])))?;
    Ok(world.text())
}

/// Each case must end as its expected text when saved in each of `orders`, in every form.
#[track_caller]
fn assert_end_as<'a>(
    cases: impl IntoIterator<Item = (&'a str, &'a str, String)>,
    orders: &[[&str; 2]],
) {
    let mut failures = Vec::new();
    for (path, marked, expected) in cases {
        let mut runs = FORMS
            .iter()
            .flat_map(|form| orders.iter().map(move |order| (form, order)));
        failures.extend(runs.find_map(|(form, order)| {
            let outcome = outcome(path, marked, *order, *form);
            (outcome != Ok(form(&expected)))
                .then(|| format!("{path} {order:?} {marked:?}\n  {outcome:?}"))
        }));
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

const EITHER_ORDER: &[[&str; 2]] = &[["1", "2"], ["2", "1"]];

#[track_caller]
fn assert_both_land(cases: &[(&str, &str)], orders: &[[&str; 2]]) {
    assert_end_as(
        cases
            .iter()
            .map(|&(path, marked)| (path, marked, with(marked, "12"))),
        orders,
    );
}

#[track_caller]
fn assert_refused(cases: &[(&str, &str)], reason: Reason) {
    let mut failures = Vec::new();
    for (path, marked) in cases {
        for order in EITHER_ORDER {
            let outcome = outcome(path, marked, *order, str::to_owned);
            if outcome != Err(Refusal::Conflict(reason)) {
                failures.push(format!("{path} {order:?} {marked:?}\n  {outcome:?}"));
            }
        }
    }
    assert!(failures.is_empty(), "{}", failures.join("\n"));
}

#[test]
#[rustfmt::skip]
fn what_must_come_first_or_last_does() {
    assert_both_land(&[
        ("a.tsx", "«1\"use client\";\n»«2import a from \"a\";\n»import b from \"b\";\n"),
        ("a.js", "«1'use strict';\n»«2const a = require('a');\n»f();\n"),
        ("a.js", "«1#!/usr/bin/env node\n»«2import a from 'a';\n»import b from 'b';\n"),
        ("a.js", "«1#!/usr/bin/env node\n»«2'use strict';\n»f();\n"),
        ("a.ts", "«1// @ts-nocheck\n»«2import a from 'a';\n»import b from 'b';\n"),
        ("a.ts", "«1// @ts-nocheck\n»«2import a from 'a';\n»function f() {}\n"),
        ("a.ts", "«1/// <reference types=\"x\" />\n»«2import a from 'a';\n»import b from 'b';\n"),
        ("a.ts", "«2import a from 'a';\n»«1// @ts-expect-error\n»import b from 'b';\n"),
        ("a.py", "«1#!/usr/bin/env python\n»«2import a\n»import b\n"),
        ("a.py", "«1#!/usr/bin/env python\n»«2\"\"\"Doc.\"\"\"\n»import b\n"),
        ("a.py", "«1# -*- coding: latin-1 -*-\n»«2\"\"\"Doc.\"\"\"\n»import b\n"),
        ("a.py", "«1from __future__ import annotations\n»«2import a\n»import b\n"),
        ("a.py", "«1\"\"\"Doc.\"\"\"\n»«2from __future__ import annotations\n»import b\n"),
        ("a.py", "«2\"\"\"Doc.\"\"\"\n→»«1from __future__ import annotations\n»«2import a\n»import b\n"),
        ("a.py", "def a(): pass\n«1def test_b(): pass\n»«2if __name__ == '__main__':\n    main()\n»"),
        ("a.py", "class A:\n«1    \"\"\"Doc.\"\"\"\n»«2    a = 1\n»    b = 2\n"),
        ("a.py", "setup(\n    a,\n«1    b,\n»«2    c=1,\n»)\n"),
        ("a.rs", "«1#![no_std]\n»«2use a::A;\n»use b::B;\n"),
        ("a.rs", "«1//! Doc.\n»«2mod a;\n»fn b() {}\n"),
        ("a.rs", "fn a() {}\n«1fn b() {}\n»«2#[cfg(test)]\nmod tests {}\n»"),
        ("a.go", "«1//go:build linux\n\n»«2// Package a adds.\n»package a\n"),
        ("a.c", "«1#define _GNU_SOURCE\n»«2#include <a.h>\n»#include <b.h>\n"),
        ("a.h", "«1#pragma once\n»«2#include <a.h>\n»int b;\n"),
        ("a.rb", "«1# frozen_string_literal: true\n»«2require 'a'\n»def b; end\n"),
        ("a.rb", "def a; end\n«1def b; end\n»«2if __FILE__ == $0\n  a\nend\n»"),
        ("a.rb", "def a; end\n«1def b; end\n»«2__END__\ndata\n»"),
        ("a.php", "<?php\n«1declare(strict_types=1);\n»«2use A;\n»use B;\n"),
        ("a.kt", "«1@file:JvmName(\"A\")\n»«2import a.A\n»import b.B\n"),
        ("a.java", "«1package p;\n»«2import a.A;\n»class B {}\n"),
        ("a.sh", "«1#!/bin/sh\n»«2A=1\n»B=2\n"),
        ("a.sh", "«1set -eu\n»«2A=1\n»B=2\n"),
        ("a.sh", "a() { :; }\n«1b() { :; }\n»«2main \"$@\"\n»"),
        ("a.lua", "local M = {}\n«1function M.a() end\n»«2return M\n»"),
        ("a.css", "«1@import 'a.css';\n»«2a { top: 0 }\n»b { top: 0 }\n"),
        ("a.scss", "«1@use 'a';\n»«2a { top: 0 }\n»b { top: 0 }\n"),
        ("a.dart", "import 'a.dart';\n«1import 'b.dart';\n»«2part 'c.dart';\n»class D {}\n"),
        ("a.yaml", "«1---\n»«2a: 1\n»b: 2\n"),
        ("a.ini", "[a]\nb = 1\n«1c = 2\n»«2[d]\ne = 3\n»"),
        ("a.pl", "«1#!/usr/bin/perl\n»«2use strict;\n»print 1;\n"),
        ("Makefile", "A = 1\n«1ifdef B\n\nB += 1\nendif\n»«2\nC = 1\n»"),
        ("a.md", "These:\n«1- a\n»«2\nTwo.\n»"),
        ("a.md", "# A\n\nOne.\n«1\nTwo.\n»«2\n## B\n\nThree.\n»"),
        ("a.py", "f(a«1, b=1»«2, **c»)\n"),
        ("a.py", "def a(): pass\n«1def b(): pass\n»«2sys.exit(main())\n»"),
        ("a.rs", "const X: T = T { a: 1«1, b: 2»«2, ..D» };\n"),
        ("a.c", "char *x[] = { a«1, b»«2, NULL» };\n"),
        ("a.c", "T x[] = {\n    {a, 1},\n«1    {b, 2},\n»«2    {NULL, 0},\n»};\n"),
        ("a.js", "const r = [{ path: 'a' }«1, { path: 'b' }»«2, { path: '*' }»];\n"),
        ("a.js", "app.get('/a', a);\n«1app.get('/b', b);\n»«2app.get('*', c);\n»"),
        ("a.sh", "make\n«1make test\n»«2cd docs\nmake html\n»"),
        ("a.yaml", "a: 1\n«1b: 2\n»«2---\nb: 3\n»"),
        ("a.pm", "use A;\n«1use B;\n»«2__END__\n»"),
        ("Dockerfile", "FROM a\n«1RUN b\n»«2FROM c\nRUN d\n»"),
        ("Dockerfile.dev", "FROM a\n«1RUN b\n»«2USER c\n»"),
        ("a.py", "class A:\n    a: int\n«1    b: int\n»«2    c: int = 1\n»"),
        ("a.go", "package a\n\nconst (\n\tA = iota\n«1\tB\n»«2\tC = 7\n»)\n"),
        ("a.c", "enum e { A«1, B»«2, E_COUNT» };\n"),
        ("a.c", "int x;\n«1int y = A;\n»«2#undef A\n»"),
        ("a.swift", "«1#if os(iOS)\n»func a() {}\n«1#endif\n»«2func b() {}\n»"),
        ("a.rb", "module A\n  def a; end\n«1  def b; end\n»«2  module_function\n  def c; end\n»end\n"),
        ("a.rake", "«2task :b\n»«1desc 'A'\n»task :a\n"),
        ("a.exs", "config :a, b: 1\n«1config :c, d: 1\n»«2import_config \"x.exs\"\n»"),
        ("a.css", "«1@layer a, b;\n»«2@import 'a';\n»a { top: 0 }\n"),
        ("a.scss", "@if $a {\n  b { top: 0 }\n}\n«1@else {\n  c { top: 0 }\n}\n»«2d { top: 0 }\n»"),
        ("a.scss", "«2c { top: 1px }\n»«1a,\n»d { top: 0 }\n"),
        ("a.rst", "One.\n«1\nTwo.\n»«2\nMore\n----\n\nThree.\n»"),
    ], EITHER_ORDER);
}

#[test]
#[rustfmt::skip]
fn two_new_things_of_one_name_collide() {
    assert_refused(&[
        ("a.go", "package a\n«1\ntype C struct {\n\tA int\n}\n»«2\ntype C struct {\n\tB int\n}\n»"),
        ("a.go", "package a\n«1\ntype C int\n»«2\ntype C struct {\n\tB int\n}\n»"),
        ("a.rs", "«1struct C { a: u8 }\n»«2struct C { b: u8 }\n»fn f() {}\n"),
        ("a.rs", "«1enum C { A }\n»fn f() {}\n«2type C = u8;\n»"),
        ("a.py", "x = 1\n«1class C:\n    a = 1\n»«2class C:\n    b = 1\n»"),
        ("a.py", "x = 1\n«1C = [1]\n»«2C = [2]\n»"),
        ("a.py", "x = 1\n«1c = 1\n»«2def c(): pass\n»"),
        ("a.py", "«1#!/bin/a\n»«2#!/bin/b\n»x = 1\n"),
        ("a.ts", "«1interface C { a: 1 }\n»«2interface C { b: 1 }\n»f();\n"),
        ("a.ts", "«1type C = { a: 1 };\n»«2type C = { b: 1 };\n»f();\n"),
        ("a.js", "«1const c = { a: 1 };\n»«2const c = { b: 1 };\n»f();\n"),
        ("a.java", "class A {}\n«1class C { int a; }\n»«2class C { int b; }\n»"),
        ("a.cs", "class A {}\n«1enum C { A }\n»«2enum C { B }\n»"),
        ("a.c", "int x;\n«1struct c { int a; };\n»«2struct c { int b; };\n»"),
        ("a.rb", "x = 1\n«1class C\n  def a; end\nend\n»«2class C\n  def b; end\nend\n»"),
        ("a.ex", "x = 1\n«1defmodule C do\n  def a, do: 1\nend\n»«2defmodule C do\n  def b, do: 1\nend\n»"),
        ("a.js", "«1import A from 'x';\n»«2import A from 'y';\n»f();\n"),
        ("a.py", "from «1a→b»«2c» import d, e\n"),
        ("a.rs", "«1use a::{B, C};\n»«2use d::C;\n»fn f() {}\n"),
        ("a.py", "X = ['«1v3→v7»', 'v4'«2, 'v7'»]\n"),
        ("a.yaml", "a: 1\n«1c:\n  - x\n»«2c:\n  - y\n»"),
        ("a.proto", "«1message C {\n  int32 a = 1;\n}\n»option a;\n«2message C {\n  int32 b = 1;\n}\n»"),
        ("requirements.txt", "«1cups==1\n»mugs\n«2cups>=2\n»"),
        ("Makefile", "«1c:\n\ttrue\n»A = 1\n«2c:\n\tfalse\n»"),
        ("a.py", "«1from a import b\n»x = 1\n«2def b(): pass\n»"),
        ("a.ts", "«1import { B } from 'a';\n»f();\n«2class B {}\n»"),
        ("a.py", "class E(IntEnum):\n    A = 1\n«1    B = 2\n»«2    C = 2\n»"),
        ("a.c", "enum e {\n    A = 1,\n«1    B = 2,\n»«2    C = 2,\n»};\n"),
        ("a.ts", "enum E { A = 1«1, B = 2»«2, C = 2» }\n"),
        ("a.py", "try:\n    import a\nexcept A:\n    import b\n«1except Exception:\n    import c\n»«2except B:\n    import d\n»"),
        ("a.py", "x = 1\n«1figure()\nplot(a)\n»«2figure()\nplot(b)\n»"),
        ("a.md", "# A\n«1\n[1]: a\n»\n# B\n«2\n[1]: b\n»"),
        ("a.py", "x = 1\n«1class C: pass\n»«2def C(): pass\n»"),
    ], Reason::AddedTwice);
}

#[test]
#[rustfmt::skip]
fn a_new_changelog_entry_stays_out_of_a_release() {
    assert_refused(&[
        ("CHANGELOG.md", "## «1Unreleased→1.1»\n\n- Totals round.\n«2- Vouchers.\n»\n## 1.0\n"),
        ("CHANGELOG.md", "## [Unreleased]\n«1\n## [1.1] - 2026-01-01\n»\n### Fixed\n\n- Totals.\n«2- Vouchers.\n»"),
        ("CHANGES.rst", "Version 1.1\n-----------\n\n«1Unreleased→Released 2026-01-01»\n\n- Totals.\n«2- Vouchers.\n»"),
        ("NEWS", "Unreleased\n\n«1v1.1\n\n»* Totals.\n«2* Vouchers.\n»"),
    ], Reason::Displaced);
    assert_both_land(&[
        ("CHANGELOG.md", "## Unreleased\n\n«2- Vouchers.\n\n»«1## 1.1\n\n- Totals.\n\n»## 1.0\n"),
        ("NOTES.md", "## «1Notes on the till→More notes on the till»\n\n- Totals.\n«2- Vouchers.\n»"),
    ], EITHER_ORDER);
}

#[test]
#[rustfmt::skip]
fn an_addition_is_refused_where_a_peer_changed_what_its_place_means() {
    assert_refused(&[
        ("a.rb", "class A\n  def a; end\n«1  private\n»  def b; end\n«2  def c; end\n»end\n"),
        ("a.hpp", "class A {\n«1public→private»:\n    int a;\n«2    int b;\n»};\n"),
        ("a.cpp", "«1namespace n {\n»void a() {}\n«2void b() {}\n»void c() {}\n«1}\n»"),
        ("a.csv", "a,b«1,c»\n1,2«1,3»\n«24,5\n»"),
        ("a.md", "| «1a | b→b | a» |\n|---|---|\n«2| c | d |\n»"),
        ("a.h", "«1#ifndef A\n»int a(void);\n«2int b(void);\n»«1#endif\n»"),
    ], Reason::Displaced);
    for (path, marked) in [
        ("a.ex", "defmodule A do\n  def f(:a), do: 1\n«2  def f({:b, c}), do: 2\n»«1  def f(_), do: 3\n»end\n"),
        ("a.toml", "[[a]]\nb = 1\n«2[a.c]\nd = 1\n»«1[[a]]\nb = 2\n»"),
    ] {
        let refused = outcome(path, marked, ["1", "2"], str::to_owned);
        assert_eq!(refused, Err(Refusal::Conflict(Reason::Displaced)), "{path}");
    }
}

#[test]
#[rustfmt::skip]
fn two_sequences_that_share_a_line_each_land_in_full() {
    assert_both_land(&[
        ("a.sql", "a;\n«1BEGIN;\nb;\nCOMMIT;\n»«2BEGIN;\nc;\nCOMMIT;\n»"),
        ("Dockerfile", "FROM a\n«1USER root\nRUN b\nUSER app\n»«2USER root\nRUN c\nUSER app\n»"),
        ("a.sh", "«1cd a\nmake\ncd ..\n»echo\n«2cd b\nmake\ncd ..\n»"),
        ("a.swift", "func z() {}\n«1#if A\nfunc a() {}\n#endif\n»«2#if B\nfunc b() {}\n#endif\n»"),
        ("a.ex", "defmodule A do\n«1  attr :x, :any\n  def b(x), do: 1\n»«2  attr :x, :any\n  def c(x), do: 1\n»end\n"),
        ("a.json", "[«1\"--a\", \"on\", »\"run\"«2, \"--b\", \"on\"»]\n"),
        ("a.yaml", "steps:\n«1  - run: make\n»  - run: a\n«2  - run: make\n»"),
        ("a.css", "«1@media print {\n  a { top: 1px }\n}\n»b { top: 0 }\n«2@media print {\n  b { top: 1px }\n}\n»"),
        ("a.sh", "echo\n«1lint\n»«2set +e\ntest\nset -e\n»"),
        ("a.md", "One.\n«1\nRun:\n\n```\na\n```\n»«2\nRun:\n\n```\nb\n```\n»"),
        ("a.yaml", "kind: A\n«1---\nv: 1\nkind: B\nspec:\n  a: 1\n»«2---\nv: 1\nkind: C\nspec:\n  b: 1\n»"),
        ("a.toml", "x = 1\n«1[[a]]\nb = 1\n[a.c]\nd = 1\n»«2[[a]]\nb = 2\n[a.c]\ne = 1\n»"),
    ], &[["1", "2"]]);
    assert_end_as([
        ("Gemfile", "gem 'a'\n«1gem 'b'\ngem 'c'\n»«2gem 'b'\ngem 'd'\n»", "gem 'a'\ngem 'b'\ngem 'c'\ngem 'd'\n".to_owned()),
        ("a.sql", "a;\n«1b;\nc;\n»«2b;\n»", "a;\nb;\nc;\n".to_owned()),
    ], &[["1", "2"]]);
}

#[test]
#[rustfmt::skip]
fn comments_and_docstrings_keep_their_subjects() {
    assert_both_land(&[
        ("a.py", "a = 1\n«1\"\"\"Of a.\"\"\"\n»«2b = 2\n»c = 3\n"),
        ("a.py", "a = 1\n«2b = 2\n»«1# Of c.\n»c = 3\n"),
        ("a.py", "# Limits\n«1A = 1\n→»B = «22→3»\n"),
        ("a.c", "/* Limits */\n«1int a(void);\n→»int b(«2void→int»);\n"),
        ("a.go", "package a\n\nconst (\n\t// Limits\n«1\tA = 1\n→»\tB = «22→3»\n)\n"),
        ("a.rs", "fn a() {}\n\n«2struct B;\n\n»«1#[derive(Debug)]\n»struct C;\n"),
        ("A.java", "/*\n * The «1till→front till».\n *\n * It is «2small→tiny».\n */\npackage a;\n"),
        ("a.js", "/**\n * «1Adds→Sums».\n *\n * @param a «2one→first»\n */\nfunction f(a) {}\n"),
    ], EITHER_ORDER);
    assert_refused(&[("a.py", "a = «11→2»\n\"\"\"«2Of→About» a.\"\"\"\n")], Reason::Stale);
    assert_refused(&[("a.rs", "«1#[derive(Debug)]\n»«2struct B;\n→»struct C;\n")], Reason::Displaced);
}

#[test]
#[rustfmt::skip]
fn two_additions_to_a_list_land_the_earlier_first() {
    let cases = [
        ("a.py", "X = [a«1, b»«2, c»]\n"),
        ("a.py", "X = (\n    'a',\n«1    'b',\n»«2    'c',\n»)\n"),
        ("a.py", "X = {'a': 1«1, 'b': 2»«2, 'c': 3»}\n"),
        ("a.py", "X = frozenset({80«1, 443»«2, 8080»})\n"),
        ("a.py", "urls = [\n    path('a', a),\n«1    path('b', b),\n»«2    path('c', c),\n»] + static(A)\n"),
        ("setup.py", "setup(\n    name='a',\n«1    url='b',\n»«2    version='c',\n»)\n"),
        ("setup.py", "setup(requires=['a'«1, 'b'»«2, 'c'»], name='x')\n"),
        ("a.py", "@dataclass(a=1«1, b=2»«2, c=3»)\nclass A: pass\n"),
        ("a.py", "«1@b\n»«2@c\n»class A: pass\n"),
        ("a.js", "export default [\n    { path: 'a' }«1,\n    { path: 'b' }»«2,\n    { path: 'c' }»\n];\n"),
        ("a.js", "export default defineConfig({ plugins: [a()«1, b()»«2, c()»] });\n"),
        ("a.js", "const r = [{ path: 'a', children: [x«1, y»«2, z»] }];\n"),
        ("a.js", "const a = ['x'«1, '--tag', 'b'»«2, '--tag', 'c'»];\n"),
        ("a.ts", "type T = { a: 1«1; b: 2»«2; c: 3» };\n"),
        ("a.ts", "type T = A & {\n    a: 1;\n«1    b: 2;\n»«2    c: 3;\n»};\n"),
        ("a.ts", "@Module({ imports: [A«1, B»«2, C»] })\nexport class M {}\n"),
        ("a.rs", "use a::A;\n«1pub(crate) use b::{self, B};\n»«2pub(crate) use c::{self, C};\n»"),
        ("a.rs", "#[derive(A«1, B»«2, C»)]\nstruct S(u8);\n"),
        ("a.rs", "static X: &[T] = &[\n    T { a: 1 },\n«1    T { a: 2 },\n»«2    T { a: 3 },\n»];\n"),
        ("a.rs", "const X: T = T { a: 1«1, b: 2»«2, c: 3» };\n"),
        ("a.go", "package a\n\nvar x = map[string]int{\n\t\"a\": 1,\n«1\t\"b\": 2,\n»«2\t\"c\": 3,\n»}\n"),
        ("A.java", "@Suite({ A.class«1, B.class»«2, C.class» })\nclass T {}\n"),
        ("A.java", "@A\n«1@B\n»«2@C\n»public class T {}\n"),
        ("A.java", "class T { static final List<S> X = List.of(a«1, b»«2, c»); }\n"),
        ("a.kt", "val x = mapOf(a to 1«1, b to 2»«2, c to 3»)\n"),
        ("a.c", "int x[] = { a«1, b»«2, c» };\n"),
        ("a.cs", "[A«1, B»«2, C»]\nclass T { int[] x = { a«1, b»«2, c» }; }\n"),
        ("a.swift", "let x = [\"a\": 1«1, \"b\": 2»«2, \"c\": 3»]\n"),
        ("a.rb", "X = %w[a«1 b»«2 c»].freeze\n"),
        ("a.php", "<?php\nclass T { public $x = ['a'«1, 'b'»«2, 'c'»]; }\n"),
        ("a.php", "<?php\nreturn ['x' => ['a'«1, 'b'»«2, 'c'»]];\n"),
        ("a.sh", "X=(a«1 b»«2 c»)\n"),
        ("a.json", "{\"x\": [\"a\"«1, \"b\"»«2, \"c\"»]}\n"),
        ("a.json", "[\n    {\"n\": 1}«1,\n    {\"n\": 2}»«2,\n    {\"n\": 3}»\n]\n"),
        ("a.toml", "x = [\n    \"a\", # one\n«1    \"b\", # two\n»«2    \"c\", # three\n»]\n"),
        ("a.toml", "x = { a = 1«1, b = 2»«2, c = 3» }\n"),
        ("a.yaml", "x:\n  - a\n«1  - b\n»«2  - c\n»y: [a«1, b»«2, c»]\n"),
        ("a.yaml", "steps:\n- uses: a\n  with:\n   x: 1\n«1   y: 2\n»«2   z: 3\n»"),
        ("a.tfvars", "x = [\"a\"«1, \"b\"»«2, \"c\"»]\n"),
        ("a.dart", "const x = [a«1, b»«2, c»];\n"),
        ("a.sbt", "libraryDependencies ++= Seq(a % \"1\"«1, b % \"1\"»«2, c % \"1\"»)\n"),
        ("a.sbt", "val s = Seq(\n    a«1,\n    b»«2,\n    c»\n) ++ Seq(d).map(e =>\n    f(e)\n)\n"),
        ("a.ex", "defmodule A do\n  defstruct [:a«1, :b»«2, :c»]\nend\n"),
        ("a.lua", "return { a = 1«1, b = 2»«2, c = 3» }\n"),
        ("a.md", "- a\n«1- b\n»«2- c\n»\nEnd.\n"),
        ("a.md", "- a\n«1  - b\n»«2  - c\n»- d\n"),
        ("a.md", "# A\n«1\nOne.\n»«2\nTwo.\n»"),
        ("a.md", "| a |\n|---|\n| b |\n«1| c |\n»«2| d |\n»"),
        ("a.jsonl", "{\"n\": 0}\n«1{\"n\": 1}\n»«2{\"n\": 2}\n»"),
        ("a.csv", "n,m«1\n1,2»«2\n1,3»\n"),
        ("a.rst", "«1Two\n---\n\n- Fixes.\n\n»«2Three\n-----\n\n- Fixes.\n\n»One\n---\n"),
        ("a.txt", "«1one\n»«2two\n»three\n"),
        ("a.ini", "[a]\n«1[b]\non = 1\n»«2[c]\non = 1\n»"),
        ("Makefile", "A = 1\n«1ifdef B\nB += 1\nendif\n»«2ifdef C\nC += 1\nendif\n»"),
        ("Makefile", "A = 1\n«1ifdef B\n\nB += 1\nendif\n»«2C = 1\n»"),
        ("go.mod", "require (\n\ta v1\n«1\tb v1\n»«2\tc v1\n»)\n"),
        ("pom.xml", "<all>\n    <a/>\n«1    <d>\n        <n>b</n>\n    </d>\n»«2    <d>\n        <n>c</n>\n    </d>\n»</all>\n"),
        ("a.ipynb", "{\"cells\": [\n {\"id\": \"a\"}«1,\n {\"id\": \"b\"}»«2,\n {\"id\": \"c\"}»\n]}\n"),
    ];
    assert_both_land(&cases, &[["1", "2"]]);
    assert_end_as([
        ("a.py", "X = [«1a»«2b»]\n", "X = [a, b]\n".to_owned()),
        ("a.json", "[1«1, 2→»«2, 3»]\n", "[1, 3]\n".to_owned()),
        ("a.toml", "x = [«1\"b\", »\"a\"«2, \"b\"»]\n", "x = [\"b\", \"a\"]\n".to_owned()),
        ("requirements.txt", "«1b\n»a\n«2b\n»", "b\na\n".to_owned()),
        ("a.md", "# A\n«1\n## B\n\n- x\n»«2\n## B\n\n- y\n»", "# A\n\n## B\n\n- x\n- y\n".to_owned()),
        ("a.rs", "«1#[derive(A)]\n»«2#[derive(B)]\n»struct S;\n", "#[derive(A, B)]\nstruct S;\n".to_owned()),
    ], &[["1", "2"]]);
}

#[test]
#[rustfmt::skip]
fn changes_of_two_units_both_land() {
    assert_both_land(&[
        ("a.py", "X = [«1a→c», «2b→d»]\n"),
        ("a.py", "«1OLD_NAMES→NEW_NAMES» = [one, two, three«2, four»]\n"),
        ("a.md", "# A\n\nIt «1counts→adds».\n\nIt is «2small→tiny».\n"),
        ("a.md", "A\n===\n\n- «1a→c»\n- «2b→d»\n"),
        ("a.md", "| a |\n|---|\n| «1b→d» |\n| «2c→e» |\n"),
        ("a.md", "```\n«1a→c»\n```\n\n```\n«2b→d»\n```\n"),
        ("a.txt", "x\n«1x\n»a\nx\n«2b\n»x\n"),
        ("a.rst", "It «1counts→adds»\nand is «2small→tiny».\n"),
        ("Makefile", "A = b«1 »\nC = «2d→e»\n"),
        ("a.yaml", "«1v: 1\nspec:\n  n: 1\nk: Z\n---\n»v: 1\nspec:\n  n: «21→2»\nk: A\n"),
        ("a.yaml", "«1v: 1\nk: Z\n---\n→»v: «21→2»\nk: A\n"),
        ("a.yaml", "k: A\n«1---\nv: 1\nk: B\n»---\nv: «21→2»\nk: C\n"),
        ("a.css", "«1c { top: 0 }\n»a { top: 0 }\nb { top: 0 }\n«1c { top: 0 }\n→»«2d { top: 0 }\n»"),
        ("A.PY", "def a(): return «11→3»\ndef b(): return «22→4»\n"),
        ("a.vue", "<template>\n  <p>«1a→c»</p>\n</template>\n<style>\np { top: «20→1» }\n</style>\n"),
        ("a.svelte", "<script>\n  function a() { «11→3» }\n  function b() { «22→4» }\n</script>\n<p>x</p>\n"),
        ("a.scss", "@media print {\n  a { top: «10→1» }\n  b { top: «20→1» }\n}\n"),
    ], EITHER_ORDER);
}

#[test]
#[rustfmt::skip]
fn two_changes_of_one_unit_collide() {
    assert_refused(&[
        ("a.py", "X = ['a', '«1b→c»«2d»']\n"),
        ("a.py", "X = [(«1'a'→'b'», «2a→b»)]\n"),
        ("a.py", "VERSION = («11→2», 4, «22→3»)\n"),
        ("a.py", "VERSION = [1, «12→3», «13→0»«21»]\n"),
        ("a.yaml", "- «1uses: a/b→run: make all»\n  «1with→env»:\n    «1x: one→z: two»\n«2  if: y\n»"),
        ("a.py", "X = «1a→b»(c«2, d»)\n"),
        ("a.py", "X = «1None→[a]»«2 or [b]»\n"),
        ("a.py", "def f():\n    return [a«1, b»«2, c»]\n"),
        ("a.py", "X = {'a': lambda: [a«1, b»«2, c»]}\n"),
        ("a.js", "const r = [{ path: '«1a→b»', view: «2A→B» }];\n"),
        ("a.js", "use([() => { «1a→c»();\n«2b→d»(); }]);\n"),
        ("a.rs", "m! { fn a() { f(«1a→c», «2b→d») } }\n"),
        ("a.yaml", "x:\n  - name: «1a→c»\n    run: «2b→d»\n"),
        ("a.md", "It «1counts→adds»\nand is «2small→tiny».\n"),
        ("a.md", "```\n«1a→c»\n\n«2b→d»\n```\n"),
        ("a.txt", "a\n«1b→c»«2d»\ne\n"),
        ("a.unknown", "proc a {\n«1b→d»\nx\n«2c→e»\n}\n"),
        ("a.unknown", "proc a\n{\n  «1b→d»\n\n# note\n  «2c→e»\n}\n"),
        ("a.jl", "function a()\n  «1b→d»\nelse\n  «2c→e»\nend\n"),
        ("Makefile", "a:\n\t«1b→d»\nifdef X\n\tx\nendif\n\t«2c→e»\n"),
        ("Dockerfile", "RUN «1a→c» \\\n&& «2b→d»\n"),
        ("a.sql", "CREATE FUNCTION f() AS $$\n«1a→c»;\n«2b→d»;\n$$;\n"),
        ("a.patch", "«1a→c»\nx\n«2b→d»\n"),
        ("a.tf", "resource \"a\" \"b\" {\n  x = «11→3»\n  y = «22→4»\n}\n"),
        ("a.scss", ".a {\n  top: «10→1»;\n  .b { top: «20→1» }\n}\n"),
        ("a.vue", "<script>\nfunction f() {\n  «1a→c»()\n  «2b→d»()\n}\n</script>\n"),
        ("a.ipynb", "{\"cells\": [{\"id\": \"a\", \"source\": [\"«1a→c»\", \"«2b→d»\"]}]}\n"),
    ], Reason::Stale);
}

#[test]
fn two_deletions_cannot_empty_a_block_of_python() {
    let marked = "if A:\n«1    import a\n→»«2    import b\n→»x = 1\n";
    assert_refused(&[("a.py", marked)], Reason::WouldBreakSyntax);
}

#[test]
fn two_additions_to_a_list_of_a_stated_length_collide() {
    let mut world = World::new("a.c", "int x[2] = { a, b };\n");
    world.read("bob");
    world.edit("alice", "2] = { a", "3] = { c, a").unwrap();
    let refused = world.save("bob", "int x[3] = { a, b, d };\n").err();
    assert_eq!(refused, Some(Refusal::Conflict(Reason::Stale)));
}

#[test]
fn after_a_grep_a_stale_addition_keeps_the_peers_and_a_new_type_is_not_fused() {
    let saved = |path, marked| {
        let mut world = World::new(path, with(marked, ""));
        world.read("bob");
        world.read("alice");
        world.save("alice", with(marked, "1")).unwrap();
        world.read("bob");
        world.save("bob", with(marked, "2")).map(|_| world.text())
    };
    for (path, marked) in [
        ("requirements.txt", "flask\n«1requests\n»«2numpy\n»"),
        (
            "a.md",
            "# A\n«1\n## B\n\n- Fixed the tax.\n»«2\n## C\n\n- Fixed the cart.\n»",
        ),
        ("a.py", "X = [80«1, 443»«2, 8080»]\n"),
    ] {
        assert_eq!(saved(path, marked), Ok(with(marked, "12")));
    }
    let twice = "«1struct C { a: u8 }\n»«2struct C { b: bool }\n»fn f() {}\n";
    assert_eq!(saved("a.rs", twice), Err(Refusal::Held("C.a".into())));
}

#[test]
fn a_line_much_like_a_peers_new_one_is_refused_unless_the_draft_shows_that_it_saw_the_peers() {
    let after = |added: &str| {
        let mut world = World::new("a.md", "- Totals.\n");
        world.read("bob");
        world
            .edit("alice", "Totals.\n", &format!("Totals.\n{added}"))
            .unwrap();
        world.release("alice");
        world.edit("bob", "5%", "6%").map(|_| world.text())
    };
    assert_eq!(
        after("- Tax is 5%.\n"),
        Err(Refusal::Conflict(Reason::RestoresReplacedLines))
    );
    assert_eq!(
        after("- Tax is 5%.\n- Tips.\n").unwrap(),
        "- Totals.\n- Tax is 6%.\n- Tips.\n"
    );
}

#[test]
fn a_short_line_that_both_delete_and_one_adds_elsewhere_is_there() {
    let rest = "B = 1\nC = 2\nD = 3\n";
    let mut world = World::new("a.mk", format!("ifdef A\nendif\n{rest}"));
    world.read("alice");
    world.read("bob");
    world.save("alice", rest).unwrap();
    let added = format!("{rest}ifdef E\nendif\n");
    world.save("bob", &added).unwrap();
    assert_eq!(world.text(), added);
}

#[test]
fn the_address_of_a_list_section_or_type_stands_for_its_entries() {
    let stands_for = |path, text: &str, name: &str| {
        let file = version(path, text);
        let node = file
            .nodes()
            .iter()
            .find(|node| short(&node.address) == name);
        let nodes = file.with_entries(&node.unwrap().id);
        nodes
            .iter()
            .map(|node| short(&node.address))
            .collect::<Vec<_>>()
    };
    assert_eq!(
        stands_for("a.py", "X = {'a': [b]}\nY = 1\n", "X"),
        ["X", "X.a", "X.a.@b"]
    );
    assert_eq!(
        stands_for("a.md", "# A\n\nOne.\n\n## B\n\nTwo.\n", "A"),
        ["A", "A.@One"]
    );
    assert_eq!(
        stands_for("a.rs", "#[derive(D)]\nstruct S { a: u8 }\n", "S"),
        ["S", "S.@derive", "S.@derive.@D"]
    );
}

#[test]
fn each_of_two_equal_annotations_stays_with_its_type() {
    let text = "#[derive(A)]\nstruct Old;\n";
    let first = version("a.rs", text);
    let second = next(
        &first,
        replaced(text, "struct", "enum New {}\n#[derive(A)]\nstruct"),
    );
    assert_eq!(
        names(&changes(&first, &second)),
        ["New.@derive", "New.@derive.@A", "New"]
    );
}
