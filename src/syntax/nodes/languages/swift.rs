use crate::nodes::language::{Language, Layout, Lists, function, import, key, node};

pub static SWIFT: Language = Language {
    files: ".swift",
    interpreters: "swift",
    rules: &[
        function("function_declaration|protocol_function_declaration|init_declaration")
            .parameters("parameter"),
        function("subscript_declaration|deinit_declaration")
            .named("subscript|deinit")
            .parameters("parameter"),
        node("impl", "class_declaration")
            .when("extension")
            .owner("extension")
            .scope(".name")
            .opens(".body/{"),
        node("class", "class_declaration|protocol_declaration").opens(".body/{"),
        node("method", "property_declaration").when(".computed_value"),
        node(
            "variable",
            "property_declaration|protocol_property_declaration",
        )
        .named(".name/~simple_identifier"),
        node("field", "enum_entry"),
        node("type", "typealias_declaration|associatedtype_declaration"),
        import("import_declaration", "identifier"),
    ],
    annotations: "attribute",
    lists: Lists {
        literals: "array_literal|dictionary_literal",
        arguments: "value_arguments",
        holders: "property_declaration|call_expression|call_suffix|value_argument",
        rules: &[key("value_argument", ".name").when(".name")],
        ..Lists::NONE
    },
    calls: &[("call_expression", "*")],
    overloads: true,
    layout: Layout {
        verbatim: "line_string_literal|multi_line_string_literal|raw_string_literal",
        optional: ";",
        spacing_counts: true,
        ..Layout::PLAIN
    },
    ..Language::new("swift", || tree_sitter_swift::LANGUAGE.into())
};
