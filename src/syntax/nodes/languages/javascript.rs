//! JavaScript and TypeScript, whose grammars name most things alike, and their components.

use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, Lists, Rule, block, function, import, node};

/// The name of whatever a value is assigned to.
const TARGET: &str = ".name or .left or .key or .property";
const ASSIGNMENTS: &str =
    "variable_declarator|assignment_expression|pair|field_definition|public_field_definition";
const CALLBACK_BODY: &str = ".arguments/$ is arrow_function|function_expression/.body/{";

const RULES: &[Rule] = &[
    function("function_declaration|generator_function_declaration|function_signature"),
    function("method_definition|method_signature|abstract_method_signature").suffix("set"),
    function("function_expression|arrow_function|generator_function").named(".name or ^/default"),
    node("class", "class_declaration|abstract_class_declaration|class|interface_declaration")
        .named(".name or ^/default")
        .opens(".body/{"),
    node("class", "enum_declaration").opens(".body/{").commas(),
    node("module", "internal_module|module").opens(".body/{"),
    node("type", "type_alias_declaration").opens(".value is object_type/{"),
    block("lexical_declaration|variable_declaration", ".kind or var").when(",").commas(),
    import("import_statement", ".source"),
    import("export_statement", ".source").when(".source or export_clause"),
    import("variable_declarator", ".name is identifier or .value/.arguments/*").when(".value/.function is identifier says require"),
    function(ASSIGNMENTS)
        .when(".value is arrow_function|function_expression|generator_function \
             or .right is arrow_function|function_expression|generator_function \
             or .right/.right is arrow_function|function_expression")
        .named(TARGET)
        .parameters(".value/.parameters or .right/.parameters or .value/.parameter or .right/.parameter"),
    node("class", ASSIGNMENTS)
        .when(".value is class or .right is class")
        .named(TARGET)
        .opens(".value/.body/{ or .right/.body/{"),
    node("object", ASSIGNMENTS)
        .when(".value is object or .right is object or .value is as_expression|satisfies_expression/* is object")
        .named(TARGET)
        .opens(".value/{ or .right/{ or .value/*/{")
        .commas(),
    // `var Shape = (function () { ... })()`
    node("module", ASSIGNMENTS)
        .when(".value/.function/* is function_expression|arrow_function")
        .named(TARGET)
        .opens(".value/.function/*/.body/{")
        .only_if_defining(),
    // `const View = Base.extend({ ... })`
    node("variable", ASSIGNMENTS)
        .when(".value/.arguments/$ is object or .right/.arguments/$ is object")
        .named(TARGET)
        .opens(".value/.arguments/$/{ or .right/.arguments/$/{")
        .commas()
        .only_if_defining(),
    node("key", "pair").named(".key"),
    node("variable", ASSIGNMENTS).named(TARGET),
    node("field", "property_signature|enum_assignment"),
    node("key", "shorthand_property_identifier|property_identifier").named("@"),
    node("object", "object").named("^/default").opens("{").commas(),
    node("suite", "call_expression")
        .when(".function says describe|context|suite|fdescribe|xdescribe|test.describe|QUnit.module")
        .named(".arguments/*")
        .opens(CALLBACK_BODY),
    node("test", "call_expression")
        .when(".function says it|test|specify|fit|xit|QUnit.test|Deno.test/^/.arguments/arrow_function|function_expression")
        .named(".arguments/* is string|template_string"),
    // A file wrapped in one closure: UMD and AMD, then a function called on the spot.
    block("call_expression", CALLBACK_BODY)
        .when(".function is parenthesized_expression|function_expression/^/.arguments/$ is function_expression|arrow_function \
             or .function is identifier says define|$|jQuery")
        .only_if_defining(),
    block("call_expression", ".function/.body/{ or .function/*/.body/{ or .function/.object/*/.body/{")
        .when(".function is parenthesized_expression|function_expression or .function/.object is parenthesized_expression")
        .only_if_defining(),
    // `app.get("/users", function () { ... })`
    node("callback", "call_expression")
        .when(".arguments/$ is arrow_function|function_expression")
        .owner(".function")
        .named(".arguments/string"),
    // `Object.assign(View.prototype, { ... })`
    block("call_expression", ".arguments/$ is object/{").commas().only_if_defining(),
    block("if_statement", ".consequence/{").only_if_defining(),
    block("try_statement", ".body/{").only_if_defining(),
    block("statement_block", "{").only_if_defining(),
];

const fn dialect(prefix: &'static str, grammar: fn() -> tree_sitter::Language) -> Language {
    Language {
        rules: RULES,
        wrappers: &[
            ("export_statement", ".declaration or .value"),
            (
                "expression_statement|parenthesized_expression|ambient_declaration",
                "*",
            ),
            ("unary_expression", ".argument"),
            (
                "lexical_declaration|variable_declaration",
                "variable_declarator",
            ),
        ],
        leading: "decorator",
        annotations: "decorator",
        ranks: &[
            (Rank::Directive, "expression_statement", "* is string"),
            (
                Rank::Last,
                "expression_statement",
                "assignment_expression/.left/.property says exports",
            ),
            (
                Rank::Last,
                "export_statement",
                ".value is identifier|call_expression",
            ),
            (
                Rank::Last,
                "if_statement",
                ".condition/* says require.main|import.meta.main",
            ),
            // A route that takes every path.
            (
                Rank::Last,
                "object",
                "pair/.key says path/^/.value says '*'|\"*\"|'**'|\"**\"",
            ),
            (
                Rank::Last,
                "expression_statement",
                "call_expression/.arguments/* says '*'|\"*\"",
            ),
        ],
        lists: Lists {
            literals: "array|object",
            spaced: "object_type",
            arguments: "arguments",
            objects: "object|object_type",
            holders: "variable_declarator|assignment_expression|pair|field_definition\
                |public_field_definition|call_expression|new_expression|member_expression|as_expression\
                |satisfies_expression|parenthesized_expression|await_expression|decorator|export_statement\
                |type_alias_declaration|intersection_type|generic_type|type_arguments|property_signature\
                |type_annotation",
            rules: &[],
        },
        calls: &[
            ("call_expression", ".function"),
            ("new_expression", ".constructor"),
            ("jsx_opening_element|jsx_self_closing_element", ".name"),
        ],
        layout: Layout {
            quoted: "string",
            bare_keys: true,
            caseless: "number",
            optional: ";",
            redundant: &[
                ("parenthesized_expression", "@"),
                ("formal_parameters", "^ is arrow_function"),
                ("required_parameter", "@"),
            ],
            // They end an optional chain, make a directive a mere string, or are a JSDoc cast.
            significant: &[(
                "parenthesized_expression",
                "^ is member_expression|subscript_expression|call_expression|non_null_expression/*/~optional_chain|?. \
                 or ^ is expression_statement/*/string or - is comment",
            )],
            ..Layout::PLAIN
        },
        ..Language::new(prefix, grammar)
    }
}

pub static JAVASCRIPT: Language = Language {
    files: ".js|.jsx|.mjs|.cjs",
    interpreters: "node|nodejs|bun",
    ..dialect("js", || tree_sitter_javascript::LANGUAGE.into())
};

pub static TYPESCRIPT: Language = Language {
    files: ".ts|.mts|.cts",
    interpreters: "deno|ts-node|tsx",
    ..dialect("ts", || tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into())
};

pub static TSX: Language = Language {
    files: ".tsx",
    ..dialect("tsx", || tree_sitter_typescript::LANGUAGE_TSX.into())
};

const fn component(prefix: &'static str, files: &'static str) -> Language {
    Language {
        files,
        is_component: true,
        ..dialect(prefix, || {
            tree_sitter_typescript::LANGUAGE_TYPESCRIPT.into()
        })
    }
}

pub static VUE: Language = component("vue", ".vue");
pub static SVELTE: Language = component("svelte", ".svelte");
