use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, Lists, function, import, key, node};

pub static LUA: Language = Language {
    files: ".lua|.rockspec",
    interpreters: "lua|luajit",
    wrappers: &[("variable_declaration", "assignment_statement")],
    transparent: "block",
    ranks: &[(Rank::Last, "return_statement", "@")],
    rules: &[
        function("function_declaration"),
        function("assignment_statement")
            .when("expression_list/* is function_definition")
            .named("variable_list")
            .parameters("expression_list/*/.parameters"),
        import("assignment_statement", "variable_list")
            .when("expression_list/* is function_call/.name is identifier says require"),
        node("variable", "assignment_statement").named("variable_list"),
        node("suite", "function_call")
            .when(".name says describe|context")
            .named(".arguments/*")
            .opens(".arguments/$ is function_definition/.parameters"),
        node("test", "function_call")
            .when(".name says it|test")
            .named(".arguments/*"),
        node("callback", "function_call")
            .when(".arguments/$ is function_definition")
            .owner(".name")
            .named(".arguments/string"),
    ],
    lists: Lists {
        literals: "table_constructor",
        arguments: "arguments",
        holders: "assignment_statement|return_statement|expression_list|function_call|field",
        rules: &[
            function("field")
                .when(".name/^/.value is function_definition")
                .parameters(".value/.parameters"),
            key("field", ".name").when(".name"),
        ],
        ..Lists::NONE
    },
    calls: &[("function_call", ".name")],
    layout: Layout {
        verbatim: "string",
        ..Layout::PLAIN
    },
    ..Language::new("lua", || tree_sitter_lua::LANGUAGE.into())
};
