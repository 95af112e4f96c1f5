use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, Lists, function, import, key, node};

const SIGNATURES: &str = "function_signature|getter_signature|setter_signature|constructor_signature\
    |constant_constructor_signature|redirecting_factory_constructor_signature";

pub static DART: Language = Language {
    files: ".dart",
    interpreters: "dart",
    wrappers: &[("member_declaration", "method_declaration|declaration")],
    annotations: "annotation",
    ranks: &[
        (Rank::Directive, "library_name|part_of_directive", "@"),
        (Rank::Preface, "part_directive", "@"),
    ],
    rules: &[
        function("function_declaration|getter_declaration|setter_declaration")
            .named(".signature/.name")
            .suffix(".signature/set")
            .parameters(".signature/.parameters"),
        // A named constructor has two names, of which the last is its own.
        function("method_declaration")
            .named(".signature/*/.parameters/- is identifier or .signature/*/.name or .signature/*/.operator")
            .suffix(".signature/*/set")
            .parameters(".signature/*/.parameters"),
        function("declaration")
            .when(SIGNATURES)
            .named("*/.parameters/- is identifier or */.name")
            .suffix("*/set")
            .parameters("*/.parameters"),
        node("class", "class_declaration|mixin_declaration|extension_type_declaration").opens(".body/{"),
        node("class", "enum_declaration").opens(".body/{").commas(),
        node("impl", "extension_declaration").named(".name or .class").opens(".body/{"),
        node("constant", "enum_entry"),
        node("variable", "declaration|top_level_variable_declaration")
            .named("~static_final_declaration|initialized_identifier/.name"),
        node("type", "type_alias").named("type_identifier"),
        import("import_or_export|part_directive", "~uri"),
    ],
    lists: Lists {
        literals: "list_literal|set_or_map_literal",
        arguments: "arguments|annotation_arguments",
        holders: "declaration|top_level_variable_declaration|static_final_declaration_list\
            |static_final_declaration|initialized_identifier_list|initialized_identifier|call_expression\
            |const_object_expression|named_argument|map_element|annotation",
        rules: &[key("named_argument", "label/identifier"), key("map_element", ".key")],
        ..Lists::NONE
    },
    calls: &[("call_expression", ".function")],
    layout: Layout {
        verbatim: "string_literal",
        ..Layout::PLAIN
    },
    ..Language::new("dart", || tree_sitter_dart::LANGUAGE.into())
};
