//! Says what a line of plain text is, and names the unit that it starts.

use super::Dialect;
use crate::nodes::comments;
use crate::nodes::outline::{first_words, label, tidy};
use crate::nodes::piece::{Form, Rank, Shape};
use crate::nodes::select::is_one_of;
use crate::nodes::text::{self, is_word_byte};

/// All of the shape of a unit but its fingerprint.
pub fn describe(dialect: &Dialect, head: &[u8], container: bool) -> Shape {
    let mut lines = text::lines(head).map(<[u8]>::trim_ascii);
    let (first, second) = (lines.next().unwrap_or_default(), lines.next());
    let is_table = container && is_section(first);
    let is_heading = second.is_some_and(|second| is_rule(first) || is_rule(second));
    let is_bullet = matches!(first, [b'-' | b'*' | b'+', b' ' | b'\t', ..]);
    let declared = match dialect.by_line || is_heading || is_bullet {
        true => None,
        false if is_table => first.get(1..first.len() - 1),
        false => declared_name(dialect, first, second, container),
    };
    let made_up = if container { first_words } else { label };
    let name = declared.map_or_else(|| made_up(head), tidy);
    let kind = match dialect.kind {
        _ if is_table => "table",
        _ if starts_with_word(first, dialect.dividers[0]) => "divider",
        "key" if first == b"---" => "divider",
        "text" if is_bullet => "bullet",
        kind => kind,
    };
    let rank = match first {
        _ if is_table || is_heading || kind == "divider" => Rank::Divider,
        _ if starts_with_word(first, dialect.dividers[1]) => Rank::Divider,
        b"__END__" | b"__DATA__" | b"1;" => Rank::Last,
        [b'<', b'?', ..] => Rank::Shebang,
        [b'#' | b'/', ..] => comments::rank(first).unwrap_or(Rank::Code),
        _ if starts_with_word(first, "syntax|edition|@charset|cmake_minimum_required") => {
            Rank::Directive
        }
        _ if starts_with_word(first, "@use|@forward") => Rank::Setup,
        _ if starts_with_word(first, "import|@import") && first.ends_with(b";") => Rank::Import,
        _ => Rank::Code,
    };
    Shape {
        declared: declared.is_some(),
        scope: name.clone(),
        container,
        form: if is_table { Form::Member } else { Form::Text },
        rank: Some(rank),
        reopens: true,
        broken: false,
        ..Shape::opaque(kind, name, b"")
    }
}

/// The name in `name = 1`, `name>=1`, `name:` above a body, or `message Name {`.
fn declared_name<'t>(
    dialect: &Dialect,
    first: &'t [u8],
    second: Option<&[u8]>,
    container: bool,
) -> Option<&'t [u8]> {
    let line = first.strip_prefix(b"export ").unwrap_or(first);
    let is_of_name = |byte: &&u8| is_word_byte(**byte) || b".-/$@%".contains(byte);
    let (name, rest) = line.split_at(line.iter().take_while(is_of_name).count());
    let has_body = second.is_some() || container;
    let is_set = dialect.kind == "entry";
    let is_declared = match rest.trim_ascii_start() {
        _ if text::words(name).next().is_none() || name.starts_with(b"-") => false,
        [b'=', ..] | [b'<' | b'>' | b'~' | b'!' | b':' | b'?', b'=', ..] => true,
        [b':', ..] => {
            (has_body && !name.starts_with(b".")) || dialect.has_keys || name.starts_with(b"$")
        }
        [] | [b'[' | b'<' | b'>' | b';' | b'#' | b'@', ..] => is_set,
        _ => false,
    };
    if is_declared {
        return Some(name);
    }
    let opens_below = second.is_some_and(opens_body).then_some(first);
    let header = first.strip_suffix(b"{").or(opens_below)?;
    let header = header
        .split(|&byte| byte == b'(')
        .next()
        .filter(|_| !container)
        .unwrap_or(header);
    // Outside a style sheet, one word such as `server` is a keyword that may well occur again.
    text::tokens(header)
        .nth(usize::from(dialect.kind != "rule"))
        .map(|_| header)
}

fn starts_with_word(line: &[u8], words: &str) -> bool {
    let length = line
        .iter()
        .take_while(|&&byte| is_word_byte(byte) || byte == b'@')
        .count();
    length > 0
        && str::from_utf8(&line[..length])
            .is_ok_and(|word| is_one_of(words, &word.to_ascii_lowercase()))
}

/// `[name]`, as in an INI file.
pub fn is_section(line: &[u8]) -> bool {
    matches!(line, [b'[', first, inner @ .., b']'] if first.is_ascii_alphabetic() && !inner.iter().any(|byte| b"[],".contains(byte)))
}

/// `=====`, above or below a heading.
pub fn is_rule(line: &[u8]) -> bool {
    line.len() >= 3 && b"=-~^*+".contains(&line[0]) && line.iter().all(|&byte| byte == line[0])
}

/// A line that starts the body of what the line before it declares.
pub fn opens_body(line: &[u8]) -> bool {
    line == b"{" || line.eq_ignore_ascii_case(b"begin")
}

/// A line that closes an element with nothing in it.
pub fn is_empty_close(line: &[u8]) -> bool {
    line.starts_with(b"</")
}

/// A line that ends a body, or goes on to the next part of it.
pub fn closes_body(line: &[u8]) -> bool {
    const WORDS: &str = "end|endif|endfunction|endmacro|endmodule|endforeach|endef|fi|done|esac|else|elif\
        |elsif|elseif|catch|except|finally|rescue|until|@else";
    let is_terse =
        || line.ends_with(b"{") || line.ends_with(b":") || text::words(line).nth(3).is_none();
    matches!(
        line,
        [b'}' | b')' | b']' | b'>', ..] | [b'<', b'/', ..] | [b'{', b'/' | b':', ..]
    ) || (starts_with_word(line, WORDS) && is_terse())
}

/// A comment or conditional, which may stand at the margin in the middle of a body.
pub fn is_aside(line: &[u8]) -> bool {
    matches!(
        line,
        [b'#' | b';' | b'%', ..] | [b'/', b'/', ..] | [b'-', b'-', b' ', ..]
    ) || starts_with_word(line, "ifeq|ifneq|ifdef|ifndef")
}
