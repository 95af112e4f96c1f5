//! A function's parameters and a call's arguments, as far as they decide whether the call fits.
//!
//! Types are not looked at. Where a language's syntax is in doubt, the call is taken to fit.

use tree_sitter::Node;

use super::select::{descendants, descendants_within, fits, is_comment, select};
use super::{Version, parse, text};

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Arguments {
    pub positional: usize,
    pub keywords: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Signature {
    /// The parameter list on one line, with its brackets.
    pub text: String,
    parameters: Vec<Parameter>,
    takes_more_positional: bool,
    takes_more_keywords: bool,
}

#[derive(Clone, Debug, PartialEq, Eq)]
struct Parameter {
    /// The words before its default value, one of which is its name.
    words: Vec<String>,
    is_optional: bool,
    is_keyword_only: bool,
}

/// The syntax between two commas of a list.
type Item<'t> = Vec<Node<'t>>;

fn children(node: Node<'_>) -> Vec<Node<'_>> {
    let mut cursor = node.walk();
    let all = node.children(&mut cursor);
    all.filter(|child| !is_comment(*child)).collect()
}

/// Of a list's children, those between its brackets, or all where it has none.
fn items(list: Node<'_>) -> Vec<Item<'_>> {
    let all = children(list);
    let open = all
        .iter()
        .position(|it| matches!(it.kind(), "(" | "[" | "{"));
    let inside =
        all[open.map_or(0, |at| at + 1)..].split(|it| matches!(it.kind(), ")" | "]" | "}"));
    let inside = inside.into_iter().next().unwrap_or_default();
    let items = inside.split(|it| it.kind() == ",");
    items
        .filter(|it| !it.is_empty())
        .map(<[_]>::to_vec)
        .collect()
}

fn spelling(item: &[Node], source: &[u8]) -> String {
    let ends = item.first().zip(item.last());
    let range = ends.map_or(0..0, |(first, last)| first.start_byte()..last.end_byte());
    let written = String::from_utf8_lossy(&source[range]);
    written.split_whitespace().collect::<Vec<_>>().join(" ")
}

fn words(written: &str) -> Vec<String> {
    let words = text::words(written.as_bytes());
    words
        .map(|it| String::from_utf8_lossy(it).into_owned())
        .collect()
}

/// `name` for `name=1` or `name: 1`.
fn keyword(argument: &str) -> Option<String> {
    let end = argument.bytes().position(|it| !text::is_word_byte(it))?;
    let (name, rest) = argument.split_at(end);
    let is_keyword = match rest.trim_start().as_bytes() {
        [b'=', b'=' | b'>', ..] | [b':', b':' | b'=', ..] => false,
        rest => matches!(rest, [b'=' | b':', ..]),
    };
    (is_keyword && !name.is_empty()).then(|| name.to_owned())
}

impl Arguments {
    pub(super) fn of(call: Node, callee: Node, language: &str, source: &[u8]) -> Option<Self> {
        let is_list = |node: &Node| {
            node.is_named()
                && node.start_byte() >= callee.end_byte()
                && (source.get(node.start_byte()) == Some(&b'(')
                    || matches!(node.kind(), "argument_list" | "arguments"))
        };
        let mut list = [call].into_iter().chain(children(call)).find(is_list)?;
        while list.kind() == "call_suffix" {
            list = list.child(0)?;
        }
        let mut arguments = Self::default();
        for item in items(list) {
            let written = spelling(&item, source);
            let is_spread = written.starts_with("...")
                || written.ends_with("...")
                || (written.starts_with('*') && matches!(language, "py" | "rb" | "kt"))
                || (written.ends_with('*') && language == "scala");
            match keyword(&written) {
                _ if is_spread => return None,
                _ if item[0].kind() == "block_argument" => {}
                Some(name) if !matches!(language, "ex" | "c" | "cpp" | "rs") => {
                    arguments.keywords.push(name);
                }
                _ => arguments.positional += 1,
            }
        }
        Some(arguments)
    }
}

impl Signature {
    pub fn accepts(&self, arguments: &Arguments) -> bool {
        let mut unfilled: Vec<&Parameter> = self.parameters.iter().collect();
        for _ in 0..arguments.positional {
            match unfilled.iter().position(|it| !it.is_keyword_only) {
                Some(at) => _ = unfilled.remove(at),
                None if self.takes_more_positional => break,
                None => return false,
            }
        }
        for keyword in &arguments.keywords {
            match unfilled.iter().position(|it| it.words.contains(keyword)) {
                Some(at) => _ = unfilled.remove(at),
                None if self.takes_more_keywords => {}
                None => return false,
            }
        }
        unfilled.iter().all(|it| it.is_optional)
    }

    fn read(parameters: Option<Node>, language: &str, source: &[u8]) -> Self {
        let list = parameters.map(|first| match first.kind() {
            // Swift has no node for the list, and Elixir's may stand before a guard.
            "parameter" => first.parent().map_or_else(Vec::new, items),
            "binary_operator" => (descendants(first).find(|it| it.kind() == "arguments"))
                .map_or_else(Vec::new, items),
            "identifier" => vec![vec![first]],
            _ => items(first),
        });
        let list = list.unwrap_or_default();
        let written: Vec<String> = list.iter().map(|it| spelling(it, source)).collect();
        let mut signature = Self {
            text: format!("({})", written.join(", ")),
            ..Self::default()
        };
        let mut is_keyword_only = false;
        for (place, (item, written)) in list.iter().zip(&written).enumerate() {
            let declared = written.split('=').next().unwrap_or(written);
            let (kind, words) = (item[0].kind(), words(declared));
            let first_word = words.first().map_or("", String::as_str);
            let is_receiver = place == 0 && matches!(first_word, "self" | "cls" | "this");
            if is_receiver || matches!(kind, "self_parameter" | "block_parameter") {
                continue;
            }
            match declared.trim() {
                "void" | "/" => {}
                "*" => is_keyword_only = true,
                more if more.starts_with("**") => signature.takes_more_keywords = true,
                more if more.starts_with('*')
                    || more.contains("...")
                    || matches!(first_word, "vararg" | "params") && words.len() > 2
                    || (more.ends_with('*') && language == "scala") =>
                {
                    signature.takes_more_positional = true;
                    is_keyword_only = language != "rb";
                }
                _ if kind == "optional_formal_parameters" => {
                    let parameter = |item: Item| {
                        let words = self::words(&spelling(&item, source));
                        Parameter {
                            is_optional: !words.iter().any(|it| it == "required"),
                            is_keyword_only: written.starts_with('{'),
                            words,
                        }
                    };
                    (signature.parameters).extend(items(item[0]).into_iter().map(parameter));
                }
                _ => {
                    let parts = [item.clone(), children(item[0])].concat();
                    let is_default =
                        |it: &Node| matches!(it.kind(), "=" | "\\\\" | "optional_parameter");
                    let parameter = Parameter {
                        words,
                        is_optional: parts.iter().any(is_default)
                            || (kind == "keyword_parameter" && !written.ends_with(':')),
                        is_keyword_only: is_keyword_only || kind == "keyword_parameter",
                    };
                    // Go declares several at once: `a, b int`.
                    let commas = parts.iter().filter(|it| it.kind() == ",").count();
                    let count = if language == "go" { commas + 1 } else { 1 };
                    signature
                        .parameters
                        .extend(std::iter::repeat_n(parameter, count));
                }
            }
        }
        signature
    }
}

impl Version {
    /// The signature of the function that `node` is.
    pub fn signature(&self, node: &super::Node) -> Option<Signature> {
        let (language, tree) = self.syntax()?;
        let (source, range) = (&*parse::ended(self.text()), &node.range);
        let overlaps = |it: Node| it.start_byte() < range.end && range.start < it.end_byte();
        let inside = descendants_within(tree.root_node(), overlaps);
        inside
            .filter(|it| range.contains(&it.start_byte()))
            .find_map(|function| {
                let rules = language.rules.iter().chain(language.lists.rules);
                let mut rules = rules.filter(|rule| matches!(rule.kind, "function" | "method"));
                let rule = rules.find(|rule| fits(function, rule.syntax, rule.when, source))?;
                let parameters = select(function, rule.parameters, source);
                Some(Signature::read(parameters, language.prefix, source))
            })
    }
}
