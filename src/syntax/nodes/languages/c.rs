//! C and C++, whose grammars name most things alike, and C#.

use crate::nodes::Rank;
use crate::nodes::language::{
    Language, Layout, Lists, Rule, block, branch, frame, function, import, key, node,
};

const FUNCTION_NAME: &str = ".declarator/~function_declarator|operator_cast/.declarator";
const PARAMETERS: &str = ".declarator/~parameter_list";
const RECORDS: &str = "struct_specifier|union_specifier|class_specifier";

const RULES: &[Rule] = &[
    // `TEST(Suite, Name) { ... }` reads as a function without a return type.
    node("test", "function_definition")
        .when(".declarator/.declarator is identifier says TEST|TEST_F|TEST_P|TYPED_TEST|BOOST_AUTO_TEST_CASE")
        .owner(".declarator/.parameters/*")
        .named(".declarator/.parameters/$"),
    function("function_definition").named(FUNCTION_NAME).parameters(PARAMETERS),
    node("class", RECORDS).opens(".body/{"),
    node("class", "enum_specifier").opens(".body/{").commas(),
    node("class", "type_definition").when(".type is enum_specifier/.body").named(".declarator/~type_identifier").opens(".type/.body/{").commas(),
    node("class", "type_definition").when(".type/.body").named(".declarator/~type_identifier").opens(".type/.body/{"),
    node("class", "field_declaration").when("$ is struct_specifier|union_specifier|class_specifier/.body").named(".type/.name").opens(".type/.body/{"),
    node("type", "type_definition|alias_declaration|concept_definition").named(".name or .declarator/~type_identifier"),
    function("field_declaration").when(".declarator/~function_declarator/.declarator is field_identifier|operator_name")
        .named(FUNCTION_NAME).parameters(PARAMETERS),
    function("declaration").when(".declarator/~function_declarator/.declarator is identifier|qualified_identifier|operator_name|destructor_name")
        .named(FUNCTION_NAME).parameters(PARAMETERS).tagged("prototype"),
    node("variable", "declaration|field_declaration").named(".declarator/~identifier|field_identifier|qualified_identifier"),
    node("field", "enumerator"),
    node("macro", "preproc_def|preproc_function_def"),
    node("module", "namespace_definition").opens(".body/{"),
    node("label", "access_specifier").named(""),
    import("preproc_include", ".path"),
    import("using_declaration", "$"),
    block("linkage_specification", ".body is declaration_list/{"),
    block("preproc_if|preproc_ifdef", ".condition or .name"),
    branch("preproc_else|preproc_elif|preproc_elifdef", ".condition or .name or #else"),
];

const fn dialect(prefix: &'static str, grammar: fn() -> tree_sitter::Language) -> Language {
    Language {
        rules: RULES,
        wrappers: &[
            ("template_declaration", "$"),
            (
                "linkage_specification",
                ".body is function_definition|declaration",
            ),
        ],
        trailing: ":",
        ranks: &[
            (Rank::Directive, "preproc_call", ".argument says once"),
            (Rank::Last, "preproc_call", "@ says #undef"),
            // What ends an array.
            (Rank::Last, "null", "@"),
            (Rank::Last, "initializer_list", "* is null"),
        ],
        lists: Lists {
            literals: "initializer_list",
            holders: "declaration|field_declaration|init_declarator|initializer_pair|compound_literal_expression",
            rules: const {
                &[key(
                    "initializer_pair",
                    ".designator/field_identifier or .designator",
                )]
            },
            ..Lists::NONE
        },
        calls: &[
            ("call_expression", ".function"),
            ("new_expression", ".type"),
        ],
        layout: Layout {
            verbatim: "string_literal|raw_string_literal|char_literal",
            ..Layout::PLAIN
        },
        ..Language::new(prefix, grammar)
    }
}

pub static C: Language = Language {
    files: ".c",
    ..dialect("c", || tree_sitter_c::LANGUAGE.into())
};

/// A `.h` file may be either language, and this grammar reads both.
pub static CPP: Language = Language {
    files: ".cpp|.cc|.cxx|.c++|.h|.hpp|.hh|.hxx|.ipp|.inl",
    overloads: true,
    ..dialect("cpp", || tree_sitter_cpp::LANGUAGE.into())
};

pub static C_SHARP: Language = Language {
    files: ".cs|.csx",
    wrappers: &[("global_statement", "*")],
    leading: "#",
    annotations: "attribute_list",
    ranks: &[
        (
            Rank::Directive,
            "extern_alias_directive|preproc_define",
            "@",
        ),
        (Rank::Setup, "using_directive", "global"),
        (Rank::Preface, "global_attribute", "@"),
    ],
    lists: Lists {
        literals: "initializer_expression|collection_expression|attribute_list",
        arguments: "argument_list",
        holders: "field_declaration|variable_declaration|variable_declarator|object_creation_expression\
            |implicit_object_creation_expression|array_creation_expression|argument\
            |implicit_array_creation_expression|invocation_expression|assignment_expression",
        rules: &[
            key("assignment_expression", ".left"),
            key("argument", ".name").when(".name"),
        ],
        ..Lists::NONE
    },
    rules: &[
        function("method_declaration|constructor_declaration|local_function_statement")
            .owner("explicit_interface_specifier/*"),
        function("destructor_declaration").tagged("finalizer"),
        function("operator_declaration|conversion_operator_declaration")
            .owner("operator")
            .named(".operator or .type"),
        function("indexer_declaration").named("this"),
        node("method", "property_declaration|event_declaration")
            .owner("explicit_interface_specifier/*"),
        node(
            "class",
            "class_declaration|struct_declaration|interface_declaration|record_declaration",
        )
        .opens(".body/{"),
        node("class", "enum_declaration").opens(".body/{").commas(),
        node("field", "enum_member_declaration"),
        node("variable", "field_declaration|event_field_declaration")
            .named("variable_declaration/variable_declarator/.name"),
        node("type", "delegate_declaration"),
        node(
            "module",
            "namespace_declaration|file_scoped_namespace_declaration",
        )
        .opens(".body/{ or ;"),
        import("using_directive", "$"),
        frame("preproc_region|preproc_endregion", ""),
    ],
    calls: &[
        ("invocation_expression", ".function"),
        ("object_creation_expression", ".type"),
    ],
    overloads: true,
    layout: Layout {
        verbatim: "string_literal|verbatim_string_literal|raw_string_literal|interpolated_string_expression|character_literal",
        ..Layout::PLAIN
    },
    ..Language::new("cs", || tree_sitter_c_sharp::LANGUAGE.into())
};
