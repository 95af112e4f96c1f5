//! Elixir, in which every definition is a call.

use crate::nodes::Rank;
use crate::nodes::language::{Language, Layout, Lists, docstring, function, import, key, node};

const BODY: &str = "do_block/do";

pub static ELIXIR: Language = Language {
    files: ".ex|.exs",
    interpreters: "elixir",
    transparent: "keywords|map_content",
    leading: "unary_operator",
    leading_when: ".operand/.target says doc|typedoc|spec|impl|tag|deprecated",
    ranks: &[
        (Rank::Import, "call", ".target says use|import|alias|require"),
        (Rank::OfTheNext, "call", ".target says attr|slot"),
        (Rank::Last, "call", ".target says import_config"),
    ],
    rules: &[
        // Each clause is a function, told from the others by its head.
        function("call")
            .when(".target says def|defp|defmacro|defmacrop|defguard|defguardp|defdelegate")
            .named(
                "arguments/* is identifier or arguments/*/.target or arguments/*/.left/.target \
                 or arguments/*/.left",
            )
            .parameters("arguments/* is binary_operator or arguments/*/arguments"),
        node("class", "call").when(".target says defmodule|defprotocol").named("arguments/*").opens(BODY),
        node("impl", "call").when(".target says defimpl").named("arguments").opens(BODY),
        node("suite", "call").when(".target says describe|scope|pipeline|schema").named("arguments/*").opens(BODY),
        node("test", "call").when(".target says test|property").named("arguments/*"),
        node("callback", "call").when("do_block").owner(".target").named("arguments/* is string"),
        import("call", "arguments/*/.left or arguments/*").when(".target says alias|require|import/^/arguments/!keywords"),
        docstring("unary_operator").when(".operand/.target says moduledoc"),
        node("statement", "unary_operator")
            .when(".operand/.target says behaviour|callback|macrocallback|type|typep|opaque|derive|compile|external_resource")
            .named(""),
        node("variable", "unary_operator").named(".operand/.target"),
    ],
    lists: Lists {
        literals: "list|map",
        arguments: "arguments",
        holders: "unary_operator|call|keywords|pair|binary_operator",
        rules: &[key("pair", ".key"), key("binary_operator", ".left").when(".operator is =>")],
        ..Lists::NONE
    },
    calls: &[("call", ".target")],
    overloads: true,
    layout: Layout {
        verbatim: "string|charlist|sigil|quoted_atom|quoted_keyword",
        spacing_counts: true,
        ..Layout::PLAIN
    },
    ..Language::new("ex", || tree_sitter_elixir::LANGUAGE.into())
};
