//! Java, Kotlin and Scala.

use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, Lists, function, import, key, node};

pub static JAVA: Language = Language {
    files: ".java",
    transparent: "enum_body_declarations",
    annotations: "annotation|marker_annotation",
    ranks: &[(Rank::Directive, "package_declaration", "@")],
    lists: Lists {
        literals: "array_initializer|element_value_array_initializer",
        arguments: "argument_list|annotation_argument_list",
        holders: "field_declaration|constant_declaration|variable_declarator|array_creation_expression\
            |method_invocation|object_creation_expression|annotation|element_value_pair",
        rules: &[key("element_value_pair", ".key")],
        ..Lists::NONE
    },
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

    annotations: "annotation",
    ranks: &[
        (Rank::Pragma, "file_annotation", "@"),
        (Rank::Directive, "package_header", "@"),
    ],
    lists: Lists {
        literals: "collection_literal",
        arguments: "value_arguments",
        holders: "property_declaration|assignment|call_expression|value_argument|infix_expression\
            |annotation|constructor_invocation",
        rules: &[
            key("value_argument", "*").when("="),
            key("value_argument", "infix_expression/*").when("infix_expression/identifier says to"),
        ],
        ..Lists::NONE
    },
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
        node("class", "class_declaration|object_declaration").opens("class_body/{"),
        node("class", "companion_object")
            .named(".name or companion")
            .opens("class_body/{")
            .reopens(),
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

pub static SCALA: Language = Language {
    files: ".scala|.sc|.sbt",
    interpreters: "scala|scala-cli",
    annotations: "annotation",
    ranks: &[(Rank::Directive, "package_clause", "!template_body")],
    rules: &[
        function("function_definition|function_declaration"),
        node("class", "class_definition|trait_definition|enum_definition").opens(".body/{|:"),
        // A companion has the name of its class.
        node("class", "object_definition")
            .tagged("object")
            .scope(".name")
            .opens(".body/{|:"),
        node("module", "package_object|package_clause")
            .when(".body")
            .opens(".body/{|:"),
        node(
            "variable",
            "val_definition|var_definition|val_declaration|var_declaration|given_definition",
        )
        .named(".pattern or .name"),
        node("field", "enum_case_definitions").named("*/.name"),
        node("type", "type_definition"),
        import("import_declaration", "namespace_selectors/- or @"),
        node("suite", "call_expression")
            .when(".function/.function says describe|feature|Feature")
            .named(".function/.arguments/*")
            .opens(".arguments/{"),
        node("suite", "infix_expression")
            .when(".right is block/^/.operator says should|must|can|when")
            .named(".left")
            .opens(".right/{"),
        node("test", "call_expression")
            .when(
                ".arguments is block/^/.function/.function says test|it|property|scenario|Scenario",
            )
            .named(".function/.arguments/*"),
        node("test", "infix_expression")
            .when(".right is block/^/.operator says in")
            .named(".left"),
        // `get("/users") { ... }`
        node("callback", "call_expression")
            .when(".arguments is block|case_block|colon_argument")
            .owner(".function/.function")
            .named(".function/.arguments/string"),
    ],
    lists: Lists {
        arguments: "arguments",
        holders: "val_definition|var_definition|call_expression|infix_expression|assignment_expression\
            |field_expression|instance_expression|annotation",
        rules: &[
            key("assignment_expression", ".left"),
            key("infix_expression", ".left").when(".operator says ->|:="),
        ],
        ..Lists::NONE
    },
    calls: &[("call_expression", ".function")],
    overloads: true,
    layout: Layout {
        verbatim: "string|interpolated_string",
        optional: ";",
        spacing_counts: true,
        ..Layout::PLAIN
    },
    ..Language::new("scala", || tree_sitter_scala::LANGUAGE.into())
};
