use crate::nodes::Rank;
use crate::nodes::language::{
    Language, Layout, Lists, block, branch, docstring, function, import, key, node,
};

pub static PYTHON: Language = Language {
    files: ".py|.pyi|.pyw",
    interpreters: "python|pypy",
    wrappers: &[
        ("decorated_definition", ".definition"),
        ("expression_statement", "assignment"),
    ],
    transparent: "block",
    // An attribute's docstring.
    trailing: "expression_statement",
    trailing_when: ["* is string", "@ is expression_statement/assignment"],
    annotations: "decorator",
    ranks: &[
        (Rank::Directive, "future_import_statement", "@"),
        (
            Rank::Last,
            "if_statement",
            ".condition/identifier says __name__",
        ),
        (
            Rank::Last,
            "expression_statement",
            "call/.function is identifier says main|exit or call/.function says sys.exit|unittest.main|app.run",
        ),
        // In a dataclass, no field without a default may follow one with.
        (
            Rank::Preface,
            "expression_statement",
            "assignment/.type/^/!=",
        ),
        (Rank::Last, "dictionary_splat", "^ is argument_list"),
    ],
    lists: Lists {
        literals: "list|tuple|set|dictionary",
        arguments: "argument_list",
        holders: "expression_statement|assignment|augmented_assignment|call|attribute|binary_operator\
            |parenthesized_expression|keyword_argument|pair|decorator",
        rules: &[key("keyword_argument", ".name"), key("pair", ".key")],
        ..Lists::NONE
    },
    rules: &[
        function("function_definition").suffix(
            "^ is decorated_definition/decorator/attribute/.attribute says setter|deleter|overload \
             or ^ is decorated_definition/decorator/identifier says overload",
        ),
        node("class", "class_definition").opens(":"),
        function("assignment")
            .when(".right is lambda")
            .named(".left")
            .parameters(".right/.parameters"),
        node("variable", "assignment").named(".left"),
        import("import_statement", ".name/.name or .name"),
        import("import_from_statement", ".module_name"),
        import("future_import_statement", "__future__"),
        docstring("expression_statement").when("* is string"),
        block("if_statement|try_statement|with_statement", ":").only_if_defining(),
        branch("elif_clause|else_clause|except_clause|finally_clause", ":"),
    ],
    calls: &[("call", ".function"), ("decorator", "identifier|attribute")],
    indented: true,
    layout: Layout {
        quoted: "string",
        docstrings: &[("expression_statement", "* is string")],
        caseless: "integer|float",
        optional: "(|)|;|line_continuation",
        redundant: &[
            ("parenthesized_expression", "@"),
            ("tuple_pattern", "!,"),
            ("decorated_definition", "@"),
            ("argument_list", "^ is class_definition"),
        ],
        // The grammar misjudges how tightly `^`, `await` and `:=` bind.
        significant: &[(
            "parenthesized_expression",
            "*/.operator is ^ or ^/.operator is ^ or ^ is await/*/* is binary_operator \
             or * is named_expression/^/^ is conditional_expression \
             or ^ is expression_statement/*/string",
        )],
        lone_comma: &[(
            "subscript|tuple_pattern|pattern_list|expression_statement|case_clause",
            "@",
        )],
        synonyms: &[
            ("tuple", "expression_list"),
            ("tuple_pattern", "pattern_list"),
        ],
        ..Layout::PLAIN
    },
    ..Language::new("py", || tree_sitter_python::LANGUAGE.into())
};
