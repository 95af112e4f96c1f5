//! What a formatter does is no change, and what only looks like it is one.

use leasefs_syntax::verdict::changes;

use crate::world::{next, version};

fn is_change(path: &str, before: &str, after: &str) -> bool {
    let first = version(path, before);
    let second = next(&first, after);
    assert_eq!(
        first.syntax_errors() + second.syntax_errors(),
        0,
        "{before}\n{after}"
    );
    !changes(&first, &second).is_empty()
}

#[test]
fn formatting_is_no_change() {
    let pairs = [
        (
            "a.py",
            "def f(a,b):\n  '''Doc.  '''\n  return a+u'it\\'s\\xFF' #note\n",
            "def f(\n    a,\n    b,\n):\n    \"\"\"Doc.\"\"\"\n    return (a + \"it's\\xff\")  # note\n",
        ),
        ("a.py", "x = 0XFF + \\\n  1\n", "x = 0xFF + 1\r\n"),
        (
            "a.js",
            "const f = x => { g({'a': 1}) // note\n}",
            "const f = (x) => {\n  g({ a: 1 }); // note\n};\n",
        ),
        ("a.js", "x = (a?.b) + (c.d).e", "x = a?.b + c.d.e"),
        (
            "a.py",
            "def f():\n  '''A\n\n    b \n  c'''\n",
            "def f():\n    '''A\n\n      b\n    c\n    '''\n",
        ),
        ("a.ts", "const f = x => x", "const f = (x) => x;\n"),
        (
            "a.rs",
            "fn f() { match a { A => return 1, B => g(|v| if v { 1 } else { 2 }) } }",
            "fn f() { match a { A => { return 1; } B => g(|v| { if v { 1 } else { 2 } }), } }",
        ),
        (
            "a.go",
            "package a\nfunc f() { a:=1; g(a) }\n",
            "package a\n\nfunc f() {\n\ta := 1\n\tg(\n\t\ta,\n\t)\n}\n",
        ),
        (
            "a.md",
            "# A\n\nOne two\nthree.\n",
            "# A\n\nOne two three.\n",
        ),
        (
            "a.json",
            "{\"a\":[1,2]}",
            "{\n  \"a\": [\n    1,\n    2\n  ]\n}\n",
        ),
    ];
    for (path, before, after) in pairs {
        assert!(!is_change(path, before, after), "{after}");
    }
}

#[test]
fn space_and_punctuation_that_mean_something_are_changes() {
    let pairs = [
        (
            "a.py",
            "def f():\n    if a:\n        b()\n    c()\n",
            "def f():\n    if a:\n        b()\n        c()\n",
        ),
        ("a.py", "x = (a)\n", "x = (a,)\n"),
        ("a.py", "x = a[1]\n", "x = a[1,]\n"),
        ("a.py", "x = (a + b) * c\n", "x = a + b * c\n"),
        ("a.py", "x = {a: 1}\n", "x = {'a': 1}\n"),
        ("a.py", "x = '\\n\\n'\n", "x = '\\n \\n'\n"),
        ("a.py", "x = 1  # a part\n", "x = 1  # apart\n"),
        ("a.js", "x = `${a}${b}`", "x = `${a} ${b}`"),
        ("a.js", "f({a: b})", "f({a: 'b'})"),
        (
            "a.js",
            "function f() { for (;a;) g() }",
            "function f() { for (a;;) g() }",
        ),
        (
            "a.tsx",
            "const x = <p>{a}{b}</p>",
            "const x = <p>{a} {b}</p>",
        ),
        ("a.tsx", "const x = <p>is{b}</p>", "const x = <p>is {b}</p>"),
        ("a.rs", "fn f() { g() }", "fn f() { g(); }"),
        (
            "a.rs",
            "const A: &str = r\"a\";",
            "const A: &str = r\" a\";",
        ),
        ("a.rs", "const A: char = ' ';", "const A: char = '\t';"),
        ("a.rb", "x = 'a\\n'\n", "x = \"a\\n\"\n"),
        ("a.sh", "f() { g a$b; }\n", "f() { g a $b; }\n"),
        (
            "a.c",
            "int f() { return a - -b; }\n",
            "int f() { return a-- - b; }\n",
        ),
        ("a.yaml", "a: 1\n", "a: '1'\n"),
        ("a.yaml", "a: |\n  x\n  y\n", "a: |\n  x\n    y\n"),
        ("a.md", "# A\n\n```\nx\n```\n", "# A\n\n```\n  x\n```\n"),
        ("a.js", "x = (a?.b).c", "x = a?.b.c"),
        ("a.js", "x = (a?.b)()", "x = a?.b()"),
        ("a.js", "x = (a?.[0])[1]", "x = a?.[0][1]"),
        ("a.ts", "x = (a?.()).c", "x = a?.().c"),
        ("a.ts", "x = (a?.b)!.c", "x = a?.b!.c"),
        ("a.js", "x = new (a())()", "x = new a()()"),
        ("a.js", "x = (new a).b", "x = new a.b"),
        (
            "a.js",
            "function f() { ('use strict') }",
            "function f() { 'use strict' }",
        ),
        (
            "a.js",
            "function f() { return a }",
            "function f() { return\na }",
        ),
        (
            "a.js",
            "function f() { a;\n[b] = c }",
            "function f() { a\n[b] = c }",
        ),
        (
            "a.js",
            "function f() { if (a); b() }",
            "function f() { if (a) b() }",
        ),
        ("a.js", "function f() { g([,]) }", "function f() { g([]) }"),
        (
            "a.js",
            "function f() { g({'1e3': 1}) }",
            "function f() { g({1e3: 1}) }",
        ),
        ("a.js", "x = /** @type {A} */ (a)", "x = /** @type {A} */ a"),
        ("a.js", "x = [a,, b]", "x = [a, b]"),
        (
            "a.ts",
            "function f() { a // @ts-ignore\n b }",
            "function f() { a\n// @ts-ignore\n b }",
        ),
        ("a.tsx", "const x = <p>a,b</p>", "const x = <p>a, b</p>"),
        ("a.tsx", "const x = <p>'a'</p>", "const x = <p>\"a\"</p>"),
        ("a.md", "# A\n\none\ntwo\n", "# A\n\none  \ntwo\n"),
        ("a.md", "# A\n\none\\ two\n", "# A\n\none\\\ntwo\n"),
        ("a.md", "# A\n\n*a*\n", "# A\n\n* a *\n"),
        ("a.md", "# A\n\n[a](b)\n", "# A\n\n[a] (b)\n"),
        ("a.md", "# A\n\n`a b`\n", "# A\n\n`a  b`\n"),
        ("a.md", "# A\n\n`'a'`\n", "# A\n\n`\"a\"`\n"),
        ("a.md", "# A\n\n- a\n- b\n", "# A\n\n- a\n  - b\n"),
        ("a.md", "# A\n\na\nb\n", "# A\n\na\n\nb\n"),
        ("a.py", "x = a & (b ^ c)\n", "x = a & b ^ c\n"),
        ("a.py", "x = (a & b) ^ c\n", "x = a & (b ^ c)\n"),
        (
            "a.py",
            "async def f():\n    await (a ** b)\n",
            "async def f():\n    await a ** b\n",
        ),
        (
            "a.py",
            "def f():\n    g((a := b) if c else d)\n",
            "def f():\n    g(a := b if c else d)\n",
        ),
        ("a.py", "def f():\n    a,\n", "def f():\n    a\n"),
        (
            "a.py",
            "match a:\n    case b,: pass\n",
            "match a:\n    case b: pass\n",
        ),
        (
            "a.py",
            "def f():\n    '''\n    >>> a\n    1\n    '''\n",
            "def f():\n    '''\n    >>> a 1\n    '''\n",
        ),
        (
            "a.py",
            "def f():\n    \"\"\">>> a\n    'b'.\"\"\"\n",
            "def f():\n    \"\"\">>> a\n    \"b\".\"\"\"\n",
        ),
        ("a.py", "x = f'{a=}'\n", "x = f'{a = }'\n"),
        ("a.rs", "fn f() { (a.b)() }", "fn f() { a.b() }"),
        ("a.rs", "fn f() { m!(a, (b,)) }", "fn f() { m!(a, (b)) }"),
        (
            "a.go",
            "package a\n\n//go:noinline\nfunc f() {}\n",
            "package a\n\n// go:noinline\nfunc f() {}\n",
        ),
        (
            "a.go",
            "package a\nfunc f() { return g() }\n",
            "package a\nfunc f() { return\ng() }\n",
        ),
        (
            "a.kt",
            "fun f() { val a = b - c }\n",
            "fun f() { val a = b\n- c }\n",
        ),
        ("a.kt", "fun f() { g(a) }\n", "fun f() { g\n(a) }\n"),
        (
            "a.kt",
            "fun f() { return g() }\n",
            "fun f() { return\ng() }\n",
        ),
        (
            "a.swift",
            "func f() { let a = b - c }\n",
            "func f() { let a = b\n-c }\n",
        ),
        ("a.swift", "func f() { g(a) }\n", "func f() { g\n(a) }\n"),
        ("a.rb", "def f\n  g - 1\nend\n", "def f\n  g -1\nend\n"),
        (
            "a.rb",
            "def f\n  g { |a| a }\nend\n",
            "def f\n  g { |a,| a }\nend\n",
        ),
        (
            "a.rb",
            "def f\n  g(1) + 2\nend\n",
            "def f\n  g (1) + 2\nend\n",
        ),
        ("a.sh", "f() { [ $a = $b ]; }\n", "f() { [ $a=$b ]; }\n"),
        ("a.sh", "f() { g 2>a; }\n", "f() { g 2 >a; }\n"),
        ("a.c", "#define F(a) a\n", "#define F (a) a\n"),
        ("a.yaml", "a: 'it''s'\n", "a: \"it''s\"\n"),
        ("a.yaml", "a: |\n  x\nb: 1\n", "a: |\n  x  \nb: 1\n"),
    ];
    let missed: Vec<_> = pairs
        .iter()
        .filter(|(path, before, after)| !is_change(path, before, after))
        .collect();
    assert!(missed.is_empty(), "{missed:?}");
}
