//! Markdown, JSON, TOML and YAML.

use crate::nodes::language::{Language, Layout, frame, node};

const BLOCKS: &str = "paragraph|list|block_quote|fenced_code_block|indented_code_block|html_block\
    |pipe_table|thematic_break|link_reference_definition";

pub static MARKDOWN: Language = Language {
    files: ".md|.markdown",
    // The grammar makes sections of `#` headings only, so underlined ones are gathered here.
    transparent: "section",
    transparent_when: "<atx_heading",
    trailing: BLOCKS,
    rules: &[
        node("section", "section")
            .named("atx_heading/.heading_content")
            .opens("<section|setext_heading"),
        node("section", "setext_heading").named(".heading_content"),
        node("section", "minus_metadata|plus_metadata").named(""),
        node("section", BLOCKS).named(""),
    ],
    shallow_scanner: true,
    layout: Layout {
        verbatim: "fenced_code_block|indented_code_block|html_block",
        prose: "inline|pipe_table_cell",
        optional: "block_continuation",
        ..Layout::PLAIN
    },
    ..Language::new("md", || tree_sitter_md::LANGUAGE.into())
};

pub static JSON: Language = Language {
    files: ".json|.jsonc",
    rules: &[
        frame("object", "{").commas(),
        node("key", "pair")
            .named(".key")
            .opens(".value is object/{")
            .commas(),
    ],
    layout: Layout {
        verbatim: "string",
        ..Layout::PLAIN
    },
    ..Language::new("json", || tree_sitter_json::LANGUAGE.into())
};

pub static TOML: Language = Language {
    files: ".toml",
    swallows_comments: true,
    rules: &[
        node("table", "table").named("*").opens("]"),
        node("table", "table_array_element")
            .owner("*")
            .named("pair/bare_key says name|id/^/string"),
        node("key", "pair").named("*"),
    ],
    layout: Layout {
        quoted: "string",
        quotes_differ: true,
        ..Layout::PLAIN
    },
    ..Language::new("toml", || tree_sitter_toml_ng::LANGUAGE.into())
};

pub static YAML: Language = Language {
    files: ".yaml|.yml",
    transparent: "document|block_node|block_mapping|block_sequence",
    rules: &[
        node("key", "block_mapping_pair")
            .when(".value/block_mapping")
            .named(".key")
            .opens(".value/anchor|tag or :"),
        node("key", "block_mapping_pair").named(".key"),
    ],
    indented: true,
    swallows_comments: true,
    shallow_scanner: true,
    layout: Layout {
        verbatim: "block_scalar",
        quoted: "single_quote_scalar|double_quote_scalar",
        quotes_differ: true,
        ..Layout::PLAIN
    },
    ..Language::new("yaml", || tree_sitter_yaml::LANGUAGE.into())
};
