//! Ruby, PHP and Bash.

use crate::nodes::Rank;
use crate::nodes::language::{
    Language, Layout, Lists, block, branch, frame, function, import, key, node,
};

const RUBY_BLOCK: &str = ".block/.parameters or .block/do|{";

pub static RUBY: Language = Language {
    files: ".rb|.rake|.gemspec|.ru|Rakefile|Gemfile",
    interpreters: "ruby",
    transparent: "body_statement|block_body|then",
    trailing: "heredoc_body",
    ranks: &[
        (Rank::OfTheNext, "call", ".method says desc|sig"),
        (Rank::Last, "uninterpreted|block_argument", "@"),
        (
            Rank::Last,
            "if|if_modifier",
            ".condition/identifier says __FILE__",
        ),
    ],
    lists: Lists {
        literals: "array|hash",
        spaced: "string_array|symbol_array",
        arguments: "argument_list",
        holders: "assignment|operator_assignment|call|pair|binary",
        rules: &[key("pair", ".key")],
        ..Lists::NONE
    },
    rules: &[
        function("method"),
        function("singleton_method").owner(".object"),
        // `private def name`
        function("call")
            .when(".arguments/* is method")
            .named(".arguments/*/.name")
            .parameters(".arguments/*/.parameters"),
        node("class", "class").opens(".superclass or .name"),
        node("class", "module").opens(".name").reopens(),
        node("class", "singleton_class")
            .named(".value")
            .opens(".value")
            .reopens(),
        node("variable", "assignment").named(".left"),
        import("call", ".arguments/*").when(".method says require|require_relative"),
        node("suite", "call")
            .when(".method says describe|context|feature|shared_examples|namespace")
            .named(".arguments/*")
            .opens(RUBY_BLOCK),
        node("test", "call")
            .when(".method says it|specify|test|scenario|should")
            .named(".arguments/*"),
        function("call")
            .when(".block/^/.method says task|let|define_method")
            .owner(".method")
            .named(".arguments/*/.key or .arguments/*"),
        node("label", "identifier")
            .when("@ says private|protected|public|module_function")
            .named(""),
        // `get "/users" do ... end`
        node("callback", "call")
            .when(".block")
            .owner(".method")
            .named(".arguments/* is string|simple_symbol")
            .opens(RUBY_BLOCK)
            .only_if_defining(),
        block("if|unless|begin", ".condition or begin").only_if_defining(),
        branch(
            "else|elsif|rescue|ensure",
            ".condition or .variable or .exceptions or else|rescue|ensure",
        ),
    ],
    calls: &[("call", ".method")],
    layout: Layout {
        verbatim: "heredoc_body|regex|subshell|delimited_symbol",
        quoted: "string",
        quotes_differ: true,
        optional: ";",
        lone_comma: &[("block_parameters|destructured_parameter|array_pattern", "@")],
        spacing_counts: true,
        ..Layout::PLAIN
    },
    ..Language::new("rb", || tree_sitter_ruby::LANGUAGE.into())
};

pub static PHP: Language = Language {
    files: ".php|.phtml",
    interpreters: "php",
    preamble: "<?php\n",
    annotations: "attribute_group",
    ranks: &[
        (Rank::Shebang, "php_tag", "@"),
        (Rank::Directive, "declare_statement", "@"),
        (Rank::Setup, "namespace_definition", "!compound_statement"),
        (Rank::Last, "text_interpolation|return_statement", "@"),
    ],
    lists: Lists {
        literals: "array_creation_expression|attribute_group",
        arguments: "arguments",
        holders: "property_declaration|property_element|const_declaration|const_element\
            |assignment_expression|array_element_initializer|function_call_expression\
            |scoped_call_expression|member_call_expression|object_creation_expression|argument",
        rules: &[
            key("array_element_initializer", "*").when("=>"),
            key("argument", ".name").when(".name"),
        ],
        ..Lists::NONE
    },
    wrappers: &[("expression_statement", "*")],
    rules: &[
        function("function_definition|method_declaration"),
        function("assignment_expression")
            .when(".right is anonymous_function|arrow_function")
            .named(".left")
            .parameters(".right/.parameters"),
        node(
            "class",
            "class_declaration|interface_declaration|trait_declaration|enum_declaration",
        )
        .opens(".body/{"),
        node("module", "namespace_definition").opens(".body/{"),
        node("variable", "property_declaration").named("property_element/.name"),
        node("variable", "const_declaration").named("const_element/name"),
        node("variable", "assignment_expression").named(".left"),
        node("field", "enum_case"),
        node("test", "function_call_expression")
            .when(".function says it|test")
            .named(".arguments/*"),
        // A configuration file: `return [ 'key' => ... ];`
        block("return_statement", "array_creation_expression/[|(").commas(),
        key("array_element_initializer", "*").when("=>"),
        import("namespace_use_declaration|use_declaration", "*"),
        import(
            "require_expression|require_once_expression|include_expression|include_once_expression",
            "*",
        ),
        frame("php_tag", ""),
        block("if_statement", ".body/{").only_if_defining(),
    ],
    calls: &[
        ("function_call_expression", ".function"),
        (
            "member_call_expression|nullsafe_member_call_expression|scoped_call_expression",
            ".name",
        ),
        ("object_creation_expression", "name|qualified_name"),
    ],
    layout: Layout {
        verbatim: "heredoc|nowdoc|shell_command_expression|text_interpolation",
        quoted: "string|encapsed_string",
        quotes_differ: true,
        ..Layout::PLAIN
    },
    ..Language::new("php", || tree_sitter_php::LANGUAGE_PHP.into())
};

pub static BASH: Language = Language {
    files: ".sh|.bash|.bashrc|.bash_profile",
    interpreters: "sh|bash|dash|ksh",
    rules: &[
        function("function_definition"),
        node("variable", "variable_assignment"),
        node("variable", "declaration_command").named("variable_assignment/.name"),
        block("if_statement", "then").only_if_defining(),
        block("compound_statement|subshell", "{|(").only_if_defining(),
        branch("elif_clause|else_clause", "then|else"),
    ],
    ranks: &[
        (Rank::Directive, "command", ".name says set|shopt"),
        (Rank::Divider, "command", ".name says cd|pushd"),
        (Rank::Last, "command", ".name says main|exit|exec"),
        (
            Rank::Last,
            "if_statement|list",
            "~variable_name says BASH_SOURCE",
        ),
    ],
    lists: Lists {
        spaced: "array",
        holders: "variable_assignment|declaration_command",
        ..Lists::NONE
    },
    calls: &[("command", ".name")],
    layout: Layout {
        verbatim: "string|heredoc_body|expansion|concatenation|test_command",
        optional: ";",
        ..Layout::PLAIN
    },
    ..Language::new("sh", || tree_sitter_bash::LANGUAGE.into())
};
