use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, Lists, block, frame, function, import, key, node};

pub static GO: Language = Language {
    files: ".go",
    rules: &[
        function("function_declaration|method_elem"),
        node("method", "method_declaration").owner(".receiver/~type_identifier"),
        frame("import_declaration", "import_spec_list/(").when("import_spec_list"),
        import("import_declaration", "import_spec/.path"),
        import("import_spec", ".path"),
        block("const_declaration|type_declaration", "(").when("("),
        block("var_declaration", "var_spec_list/(").when("var_spec_list"),
        node("class", "type_declaration")
            .when("type_spec/.type is struct_type|interface_type")
            .named("type_spec/.name")
            .opens("type_spec/.type/field_declaration_list/{ or type_spec/.type/{"),
        node("class", "type_spec")
            .when(".type is struct_type|interface_type")
            .opens(".type/field_declaration_list/{ or .type/{"),
        node("type", "type_declaration|type_spec|type_alias").named(".name or */.name"),
        node(
            "variable",
            "const_declaration|var_declaration|const_spec|var_spec",
        )
        .named(".name or */.name"),
        node("field", "field_declaration").named(".name or .type"),
    ],
    ranks: &[
        (Rank::Directive, "package_clause", "@"),
        // The constants below it that have no value take its own.
        (Rank::Divider, "const_spec", "="),
    ],
    lists: Lists {
        literals: "literal_value",
        arguments: "argument_list",
        holders: "var_declaration|var_spec|expression_list|composite_literal|unary_expression\
            |call_expression|keyed_element|literal_element",
        rules: &[key("keyed_element", ".key")],
        ..Lists::NONE
    },
    calls: &[("call_expression", ".function")],
    layout: Layout {
        verbatim: "interpreted_string_literal|raw_string_literal",
        caseless: "int_literal|float_literal",
        optional: ";",
        redundant: &[("parenthesized_expression", "@")],
        ..Layout::PLAIN
    },
    ..Language::new("go", || tree_sitter_go::LANGUAGE.into())
};
