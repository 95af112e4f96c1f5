//! Lays one TOML file over a policy.

use std::ops::Range;

use leasefs_api::printable;
use serde_json::{Value, json};
use toml_edit::{Document, TableLike};

use super::keys::{AGENT_KEYS, KEYS, nearest};
use super::{Policy, PolicyError, Setting, Source};

/// What web pages and word processors put in place of spaces and quotes.
const LOOK_ALIKES: &str = "\u{a0}\u{200b}\u{202f}\u{3000}“”‘’";

/// A value, or a table with nothing in it, under its full key.
struct Entry<'a> {
    key: Vec<&'a str>,
    value: Option<Value>,
    span: Option<Range<usize>>,
}

pub(super) fn apply(
    policy: &mut Policy,
    text: &str,
    file: &str,
    source: Source,
) -> Result<(), PolicyError> {
    let text = text.strip_prefix('\u{feff}').unwrap_or(text);
    let error = |span: Option<Range<usize>>, problem: &str| PolicyError {
        file: file.to_owned(),
        line: span.map(|span| {
            1 + text
                .bytes()
                .take(span.start)
                .filter(|byte| *byte == b'\n')
                .count()
        }),
        problem: printable(problem.trim()),
    };
    let document = Document::parse(text).map_err(|cause| {
        let mut failed = error(
            cause.span(),
            &format!("not valid TOML: {}", cause.message()),
        );
        let line = failed.line.and_then(|number| text.lines().nth(number - 1));
        if let Some(pasted) = line.and_then(|line| line.chars().find(|c| LOOK_ALIKES.contains(*c)))
        {
            failed.problem += &format!(
                "; the line holds U+{:04X}, so retype its spaces and quotes",
                u32::from(pasted)
            );
        }
        failed
    })?;
    for mut entry in entries(document.as_table(), &[]) {
        // Users of Aura write the same keys inside this table.
        if entry.key[0] == "sentinel" && (entry.key.len() > 1 || entry.value.is_none()) {
            entry.key.remove(0);
        }
        set(policy, &entry, source).map_err(|problem| error(entry.span, &problem))?;
    }
    Ok(())
}

fn entries<'a>(table: &'a dyn TableLike, above: &[&'a str]) -> Vec<Entry<'a>> {
    let mut found = Vec::new();
    for (name, item) in table.iter() {
        let key = [above, &[name]].concat();
        let span = table.key(name).and_then(toml_edit::Key::span);
        match item.as_table_like() {
            Some(inner) if !inner.is_empty() => found.extend(entries(inner, &key)),
            Some(_) => found.push(Entry {
                key,
                value: None,
                span,
            }),
            None => found.push(Entry {
                key,
                value: Some(item.as_value().map_or(json!([{}]), to_json)),
                span,
            }),
        }
    }
    found
}

fn to_json(value: &toml_edit::Value) -> Value {
    match value {
        toml_edit::Value::String(text) => json!(text.value()),
        toml_edit::Value::Boolean(flag) => json!(flag.value()),
        toml_edit::Value::Integer(number) => json!(number.value()),
        toml_edit::Value::Float(number) => json!(number.value()),
        toml_edit::Value::Array(items) => items.iter().map(to_json).collect(),
        toml_edit::Value::Datetime(_) | toml_edit::Value::InlineTable(_) => json!({}),
    }
}

fn set(policy: &mut Policy, entry: &Entry<'_>, source: Source) -> Result<(), String> {
    let name = entry.key.join(".");
    let Some(value) = &entry.value else {
        return if is_table(&entry.key) {
            Ok(())
        } else {
            Err(unknown(&entry.key))
        };
    };
    let outcome = if let ["agents", kind, last] = entry.key[..] {
        let (_, set) = AGENT_KEYS
            .iter()
            .find(|(name, _)| *name == last)
            .ok_or_else(|| unknown(&entry.key))?;
        set(policy.agents.entry(kind.to_owned()).or_default(), value)
    } else if source == Source::User && name == "session.locked" {
        Err("only a repository's policy can be locked; remove this line".to_owned())
    } else {
        let key = KEYS
            .iter()
            .find(|key| key.name == name)
            .ok_or_else(|| unknown(&entry.key))?;
        (key.set)(policy, value)
    };
    outcome.map_err(|problem| format!("{name}: {problem}"))?;
    policy.given.insert(
        name.clone(),
        Setting {
            key: name,
            value: value.clone(),
            source,
        },
    );
    Ok(())
}

fn is_table(key: &[&str]) -> bool {
    match key {
        [] | ["agents"] | ["agents", _] => true,
        [table] => KEYS.iter().any(|key| {
            key.name
                .split_once('.')
                .is_some_and(|(first, _)| first == *table)
        }),
        _ => false,
    }
}

fn unknown(key: &[&str]) -> String {
    let name = key.join(".");
    let kind = match key {
        [first, kind, _, ..] if first.starts_with("agent") => kind,
        _ => "KIND",
    };
    let per_agent = AGENT_KEYS.map(|(last, _)| format!("agents.{kind}.{last}"));
    let fixed = KEYS
        .iter()
        .map(|key| key.name)
        .filter(|_| key.first() != Some(&"agents"));
    let nearest = nearest(&name, fixed.chain(per_agent.iter().map(String::as_str)));
    match nearest.rsplit_once('.') {
        Some((table, last)) => {
            format!("unknown key `{name}`; the nearest is `{last}` under [{table}]")
        }
        None => format!("unknown key `{name}`; the nearest is `{nearest}`, above the first table"),
    }
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::super::Mode;
    use super::*;

    fn problem(text: &str) -> String {
        Policy::parse(text).unwrap_err().to_string()
    }

    #[test]
    fn a_typo_names_the_file_the_line_and_the_nearest_key() {
        assert_eq!(
            problem("enabled = true\n[collision]\nwindw = '5m'"),
            "leasefs.toml, line 3: unknown key `collision.windw`; the nearest is `window` under [collision]"
        );
        assert!(problem("mode = 'warn'").ends_with("`mode` under [collision]"));
        assert!(
            problem("[agents.codex]\nmode = 'warn'")
                .ends_with("`collision_mode` under [agents.codex]")
        );
        assert!(problem("[colision]").contains("line 1"));
    }

    #[test]
    fn a_wrong_value_names_what_would_do() {
        assert!(
            problem("[collision]\nmode = 'blok'").ends_with(r#"one of "block", "warn", "silent""#)
        );
        assert!(problem("[collision]\nwindow = 30").contains("a number and a unit"));
        assert!(problem("files.native = ['../x']").contains("inside the repository"));
        assert!(problem("enabled =\u{a0}true").contains("U+00A0"));
        assert!(problem("\n[collision\n").contains("line 2: not valid TOML"));
    }

    #[test]
    fn keys_may_stand_under_a_sentinel_table() {
        let text = "[sentinel]\nenabled = false\n[sentinel.collision]\nmode = 'warn'";
        let policy = Policy::parse(text).unwrap();
        assert_eq!((policy.enabled, policy.mode), (false, Mode::Warn));
        assert!(Policy::parse("[sentinel]").is_ok());
        assert!(problem("sentinel = true").contains("unknown key `sentinel`"));
    }

    #[test]
    fn values_may_be_in_capitals() {
        let text = "[collision]\nmode = 'WARN'\nwindow = '2 Hours'\nmin_node_kinds = ['Function']\n\
                    [agents.codex]\ncollision_mode = 'Silent'";
        let policy = Policy::parse(text).unwrap();
        assert_eq!(
            (policy.mode, policy.window),
            (Mode::Warn, Duration::from_secs(7200))
        );
        assert_eq!(policy.mode_of("codex"), Some(Mode::Silent));
        assert!(policy.leases_kind("function"));
    }

    #[test]
    fn crlf_and_a_bom_read_the_same() {
        let policy =
            Policy::parse("\u{feff}[collision]\r\nmode = \"warn\"\r\nwindow = \"2s\"\r\n").unwrap();
        assert_eq!(
            (policy.mode, policy.window),
            (Mode::Warn, Duration::from_secs(2))
        );
    }

    #[test]
    fn a_later_file_overrides_only_what_it_sets() {
        let mut policy = Policy::parse("[collision]\nmode = 'warn'\nwindow = '1h'").unwrap();
        apply(
            &mut policy,
            "collision.mode = 'silent'",
            "config.toml",
            Source::User,
        )
        .unwrap();
        let first: Vec<_> = policy
            .settings()
            .into_iter()
            .take(3)
            .map(|s| (s.value, s.source))
            .collect();
        assert_eq!(
            first,
            [
                (json!(true), Source::Default),
                (json!("1h"), Source::Repo),
                (json!("silent"), Source::User)
            ]
        );
    }
}
