//! Markdown, JSON, notebooks, TOML, YAML and HCL.

use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, Lists, Rule, entry, frame, key, node, prose};

const BLOCKS: &str = "paragraph|list_item|block_quote|fenced_code_block|indented_code_block|html_block\
    |pipe_table|thematic_break|link_reference_definition";

pub static MARKDOWN: Language = Language {
    files: ".md|.markdown|.mdx|.mdc",
    // The grammar makes sections of `#` headings only, so underlined ones are gathered here.
    transparent: "section|list",
    transparent_when: "<atx_heading",
    trailing: BLOCKS,
    trailing_when: ["@", "@ is setext_heading"],
    ranks: &[(Rank::Shebang, "minus_metadata|plus_metadata", "@")],
    rules: &[
        node("section", "section")
            .named("atx_heading/.heading_content")
            .opens("atx_heading"),
        node("section", "setext_heading")
            .named(".heading_content")
            .opens("@"),
        node("section", "minus_metadata|plus_metadata").named(""),
        prose("bullet", "list_item").opens("paragraph or *"),
        prose("table", "pipe_table").opens("pipe_table_delimiter_row"),
        prose("row", "pipe_table_row"),
        prose("code", "fenced_code_block|indented_code_block"),
        prose("link", "link_reference_definition").named("link_label"),
        prose("paragraph", BLOCKS),
    ],
    is_prose: true,
    shallow_scanner: true,
    layout: Layout {
        verbatim: "fenced_code_block|indented_code_block|html_block",
        prose: "inline|pipe_table_cell",
        optional: "block_continuation",
        ..Layout::PLAIN
    },
    ..Language::new("md", || tree_sitter_md::LANGUAGE.into())
};

const JSON_RULES: &[Rule] = &[
    frame("object", "{").commas(),
    key("pair", ".key").opens(".value is object/{").commas(),
];

const fn json(prefix: &'static str, files: &'static str, entries: &'static [Rule]) -> Language {
    Language {
        files,
        rules: JSON_RULES,
        lists: Lists {
            literals: "array|object",
            objects: "object",
            holders: "pair",
            rules: entries,
            ..Lists::NONE
        },
        layout: Layout {
            verbatim: "string",
            ..Layout::PLAIN
        },
        ..Language::new(prefix, || tree_sitter_json::LANGUAGE.into())
    }
}

pub static JSON: Language = json("json", ".json|.jsonc", &[]);

pub static NOTEBOOK: Language = json(
    "ipynb",
    ".ipynb",
    &[node("cell", "object").named("pair/.key says \"id\"/^/.value")],
);
pub static TOML: Language = Language {
    files: ".toml",
    swallows_comments: true,
    rules: &[
        node("table", "table").named("*").opens("]"),
        node("table", "table_array_element")
            .owner("*")
            .named("pair/bare_key says name|id/^/string"),
        key("pair", "*"),
    ],
    ranks: &[(Rank::Divider, "table|table_array_element", "@")],
    lists: Lists {
        literals: "array|inline_table",
        holders: "pair",
        rules: &[key("pair", "*")],
        ..Lists::NONE
    },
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
        key("block_mapping_pair", ".key")
            .when(".value/block_sequence")
            .opens(".value/anchor|tag or :")
            .list(),
        key("block_mapping_pair", ".key"),
        entry("block_sequence_item")
            .when("block_node/block_mapping/block_mapping_pair/.value/block_mapping|block_sequence")
            .opens("block_node/anchor|tag or <block_node")
            .list(),
        entry("block_sequence_item"),
        node("divider", "---").named(""),
    ],
    lists: Lists {
        literals: "flow_sequence|flow_mapping",
        holders: "block_mapping_pair|flow_node|flow_pair",
        rules: &[key("flow_pair", ".key")],
        ..Lists::NONE
    },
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

pub static HCL: Language = Language {
    files: ".tf|.tfvars|.tofu|.hcl|.nomad",
    transparent: "body|function_arguments",
    rules: &[
        node("table", "block")
            .when("* says locals|terraform|required_providers")
            .named("*")
            .opens("block_start"),
        // `resource "aws_vpc" "main"` is `resource.aws_vpc.main`.
        node("resource", "block")
            .when("string_lit/- is string_lit")
            .owner("*")
            .named("string_lit")
            .suffix("block_start/-"),
        node("resource", "block").owner("*").named("string_lit"),
        key("attribute", "*"),
    ],
    lists: Lists {
        literals: "tuple",
        spaced: "object",
        arguments: "function_call",
        holders: "attribute|expression|collection_value|object_elem",
        rules: &[key("object_elem", ".key")],
        ..Lists::NONE
    },
    layout: Layout {
        verbatim: "string_lit|quoted_template|heredoc_template",
        ..Layout::PLAIN
    },
    ..Language::new("hcl", || tree_sitter_hcl::LANGUAGE.into())
};
