use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, Lists, block, function, import, key, node};

pub static RUST: Language = Language {
    files: ".rs",
    leading: "attribute_item",
    annotations: "attribute_item",
    ranks: &[
        (Rank::Directive, "inner_attribute_item", "@"),
        (Rank::Last, "base_field_initializer", "@"),
        (Rank::Last, "mod_item", ".body/^/.name says tests|test"),
    ],
    lists: Lists {
        literals: "array_expression|field_initializer_list",
        arguments: "arguments|token_tree",
        holders: "const_item|static_item|reference_expression|struct_expression|field_initializer\
            |call_expression|expression_statement|macro_invocation|attribute_item|inner_attribute_item\
            |attribute",
        rules: &[
            key("field_initializer", ".field"),
            key("shorthand_field_initializer", "*"),
        ],
        ..Lists::NONE
    },
    rules: &[
        function("function_item|function_signature_item"),
        node("impl", "impl_item")
            .named("@")
            .scope(".type/~type_identifier or .type")
            .opens(".body/{"),
        node("class", "trait_item").opens(".body/{"),
        node("class", "struct_item|union_item|enum_item")
            .opens(".body/{")
            .commas(),
        node("field", "field_declaration|enum_variant"),
        node("module", "mod_item").when(".body").opens(".body/{"),
        block("foreign_mod_item", ".body/{"),
        node("variable", "const_item|static_item"),
        node("type", "type_item|associated_type"),
        node("macro", "macro_definition"),
        import(
            "use_declaration",
            ".argument is use_as_clause/.path/.path or .argument/.path or .argument/* or .argument",
        ),
        import("mod_item|extern_crate_declaration", ".name"),
    ],
    // The arguments of a macro are only tokens, in which a call is a name before brackets.
    calls: &[
        ("call_expression", ".function"),
        ("token_tree", "- is identifier"),
    ],
    layout: Layout {
        verbatim: "string_literal|raw_string_literal",
        redundant: &[
            ("parenthesized_expression", "@"),
            ("block", "^ is match_arm|closure_expression"),
            (
                "expression_statement",
                "!; or * is return_expression|break_expression|continue_expression",
            ),
        ],
        // `(a.b)()` calls a field, and `a.b()` a method.
        significant: &[(
            "parenthesized_expression",
            "^ is call_expression/.function/field_expression",
        )],
        lone_comma: &[
            ("tuple_pattern|tuple_type", "@"),
            ("token_tree", "^ is token_tree/token_tree/("),
        ],
        ..Layout::PLAIN
    },
    ..Language::new("rs", || tree_sitter_rust::LANGUAGE.into())
};
