//! CSS. SCSS has no well-kept grammar, and is cut into the same rules as plain text.

use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, import, key, node};

pub static CSS: Language = Language {
    files: ".css",
    rules: &[
        node("table", "rule_set")
            .when("selectors says :root")
            .named("selectors")
            .opens("block/{"),
        node("rule", "rule_set").named("selectors"),
        node("rule", "keyframes_statement")
            .named("keyframes_name")
            .tagged("keyframes"),
        node(
            "module",
            "media_statement|supports_statement|scope_statement",
        )
        .named("@")
        .opens("block/{"),
        node("module", "at_rule")
            .when("at_keyword says @layer|@container|@theme")
            .named("@")
            .opens("block/{"),
        key("declaration", "property_name"),
        import("import_statement", "*"),
    ],
    ranks: &[
        (Rank::Shebang, "charset_statement", "@"),
        (
            Rank::Directive,
            "at_rule",
            "at_keyword says @layer/^/!block",
        ),
    ],
    layout: Layout {
        verbatim: "string_value",
        caseless: "color_value",
        optional: ";",
        spacing_counts: true,
        ..Layout::PLAIN
    },
    ..Language::new("css", || tree_sitter_css::LANGUAGE.into())
};
