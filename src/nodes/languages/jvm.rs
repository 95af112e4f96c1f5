//! Java and Kotlin.

use crate::nodes::language::{Language, Layout, function, import, node};

pub static JAVA: Language = Language {
    files: ".java",
    transparent: "enum_body_declarations",
    rules: &[
        function("method_declaration|constructor_declaration|compact_constructor_declaration"),
        function("annotation_type_element_declaration"),
        node("class", "class_declaration|interface_declaration|record_declaration|annotation_type_declaration")
            .opens(".body/{"),
        node("class", "enum_declaration").opens(".body/{").commas(),
        node("constant", "enum_constant"),
        node("variable", "field_declaration|constant_declaration").named(".declarator/.name"),
        import("import_declaration", "*"),
    ],
    calls: &[("method_invocation", ".name"), ("object_creation_expression", ".type"), ("method_reference", "$")],
    overloads: true,
    layout: Layout { verbatim: "string_literal", ..Layout::PLAIN },
    ..Language::new("java", || tree_sitter_java::LANGUAGE.into())
};

pub static KOTLIN: Language = Language {
    files: ".kt|.kts",
    interpreters: "kotlin",
    trailing: "getter|setter",
    hangs_on: Some(b'@'),
    rules: &[
        function("function_declaration")
            .owner(".name/- is user_type")
            .parameters("function_value_parameters"),
        function("secondary_constructor")
            .named("constructor")
            .parameters("function_value_parameters"),
        node("class", "class_declaration")
            .when("enum_class_body")
            .opens("enum_class_body/{")
            .commas(),
        node(
            "class",
            "class_declaration|object_declaration|companion_object",
        )
        .named(".name or companion")
        .opens("class_body/{"),
        node("constant", "enum_entry").named("identifier"),
        node("variable", "property_declaration")
            .owner("user_type")
            .named("variable_declaration/identifier"),
        node("type", "type_alias").named(".type"),
        import("import", "*"),
        // `dependencies { ... }` in a build script.
        node("block", "call_expression")
            .when("annotated_lambda/^/* is identifier")
            .named("*")
            .opens("annotated_lambda/lambda_literal/{"),
    ],
    calls: &[("call_expression", "*"), ("callable_reference", "$")],
    overloads: true,
    layout: Layout {
        verbatim: "string_literal|multiline_string_literal",
        optional: ";",
        spacing_counts: true,
        ..Layout::PLAIN
    },
    ..Language::new("kt", || tree_sitter_kotlin_ng::LANGUAGE.into())
};
