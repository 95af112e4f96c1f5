//! Every key of the policy, and how its value is checked.

use std::path::{Component, PathBuf};
use std::time::Duration;

use globset::{GlobBuilder, GlobSet, GlobSetBuilder};
use jiff::{SignedDuration, Span, SpanRelativeTo};
use leasefs_api::quoted;
use serde_json::{Value, json};

use super::{AgentPolicy, Choice, Policy};

/// Keeps sums of times and durations far from overflow.
const LONGEST: Duration = Duration::from_hours(24 * 3650);

const FOREVER: &str = "forever";

pub(super) struct Key {
    pub name: &'static str,
    pub set: fn(&mut Policy, &Value) -> Result<(), String>,
    /// The value while no file has set it.
    pub show: fn(&Policy) -> Value,
}

macro_rules! key {
    ($name:literal, $field:ident, $parse:expr, $show:expr) => {
        Key {
            name: $name,
            set: |policy, value| $parse(value).map(|parsed| policy.$field = parsed),
            show: |policy| $show(&policy.$field),
        }
    };
}

pub(super) const KEYS: [Key; 23] = [
    key!("enabled", enabled, boolean, plain),
    key!("collision.window", window, window, friendly),
    key!("collision.mode", mode, choice, plain),
    key!("collision.include_callers", include_callers, boolean, plain),
    key!(
        "collision.min_node_kinds",
        min_node_kinds,
        node_kinds,
        plain
    ),
    key!("files.unleased", unleased, globs, |_| json!([])),
    key!("files.whole", whole, globs, |_| json!([])),
    key!("files.native", native, folders, plain),
    key!("workspace.exclude", excluded, globs, |_| json!([])),
    key!("writers.unmanaged", unmanaged, choice, plain),
    key!("writers.human", human, choice, plain),
    key!("writers.finished_work", finished_work, choice, plain),
    key!("writers.commits", commits, choice, plain),
    key!("session.autonomy_level", autonomy_level, choice, plain),
    key!("session.on_request", on_request, choice, plain),
    key!("session.protect_holder", protect_holder, duration, friendly),
    key!(
        "session.reach_out_cooldown",
        reach_out_cooldown,
        duration,
        friendly
    ),
    key!("session.locked", locked, boolean, plain),
    key!("check.command", check_command, command, plain),
    key!("check.timeout", check_timeout, timeout, friendly),
    key!("fleet.worktrees", worktrees, boolean, plain),
    key!("fleet.id", fleet_id, fleet_id, plain),
    key!("log.retention", log_retention, retention, or_forever),
];

type SetForAgent = fn(&mut AgentPolicy, &Value) -> Result<(), String>;

/// The keys of each `[agents."KIND"]` table.
pub(super) const AGENT_KEYS: [(&str, SetForAgent); 2] = [
    ("collision_mode", |agent, value| {
        choice(value).map(|mode| agent.collision_mode = Some(mode))
    }),
    ("programs", |agent, value| {
        programs(value).map(|names| agent.programs = names)
    }),
];

/// Reads `90s`, `30m`, `1h30m`, `7d`, `2 weeks` and the like.
pub fn parse_duration(text: &str) -> Result<Duration, String> {
    let shown = quoted(text);
    let duration = (text.trim().to_ascii_lowercase().parse::<Span>())
        .and_then(|span| span.to_duration(SpanRelativeTo::days_are_24_hours()))
        .map_err(|_| format!("{shown} is not a duration; give a number and a unit, such as \"90s\", \"30m\", \"2h\" or \"7d\""))?;
    (Duration::try_from(duration).ok())
        .filter(|duration| *duration <= LONGEST)
        .ok_or_else(|| format!("{shown} is out of range; give a duration from 0s to ten years"))
}

/// The candidate most like `word`.
pub(super) fn nearest<'a>(word: &str, candidates: impl IntoIterator<Item = &'a str>) -> &'a str {
    let word = word.to_lowercase();
    let likeness = |candidate: &str| {
        // A key in the wrong table is likelier than a misspelling of one in the right table.
        let last = |key: &str| key.rsplit('.').next().unwrap_or(key).to_owned();
        let (typed, known) = (last(&word), last(candidate));
        let part = f64::from(u8::from(known.contains(&typed)));
        strsim::jaro_winkler(&word, candidate) + 2.0 * strsim::jaro_winkler(&typed, &known) + part
    };
    candidates
        .into_iter()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))
        .unwrap_or_default()
}

fn plain(value: &impl serde::Serialize) -> Value {
    json!(value)
}

fn friendly(duration: &Duration) -> Value {
    json!(format!(
        "{:#}",
        SignedDuration::try_from(*duration).unwrap_or(SignedDuration::MAX)
    ))
}

fn boolean(value: &Value) -> Result<bool, String> {
    value
        .as_bool()
        .ok_or_else(|| format!("{value} is not allowed; write true or false, without quotes"))
}

fn choice<T: Choice>(value: &Value) -> Result<T, String> {
    let given = value.as_str().unwrap_or_default().trim();
    let found = (T::ALL.iter()).find(|(word, _)| given.eq_ignore_ascii_case(word));
    found.map(|(_, choice)| *choice).ok_or_else(|| {
        let words: Vec<_> = T::ALL.iter().map(|(word, _)| quoted(word)).collect();
        format!("{value} is not allowed; write one of {}", words.join(", "))
    })
}

fn duration(value: &Value) -> Result<Duration, String> {
    match value.as_str() {
        Some(text) => parse_duration(text),
        None => Err(format!(
            "{value} is not a duration; give a number and a unit in quotes, such as \"30m\""
        )),
    }
}

fn window(value: &Value) -> Result<Duration, String> {
    match duration(value)? {
        Duration::ZERO => {
            Err("no lease would last; to switch leases off, set `enabled = false`".to_owned())
        }
        window => Ok(window),
    }
}

fn command(value: &Value) -> Result<Option<String>, String> {
    match value.as_str() {
        Some(text) => Ok(Some(text.to_owned()).filter(|it| !it.trim().is_empty())),
        None => Err(format!(
            "{value} is not a shell command; write one in quotes, such as \"npm test\""
        )),
    }
}

fn timeout(value: &Value) -> Result<Duration, String> {
    match duration(value)? {
        Duration::ZERO => {
            Err("no command could finish; allow some time, such as \"30m\"".to_owned())
        }
        timeout => Ok(timeout),
    }
}

fn retention(value: &Value) -> Result<Option<Duration>, String> {
    if value
        .as_str()
        .is_some_and(|text| text.eq_ignore_ascii_case(FOREVER))
    {
        return Ok(None);
    }
    let kept = duration(value).map_err(|problem| format!("{problem}, or \"{FOREVER}\""));
    kept.map(Some)
}

fn or_forever(duration: &Option<Duration>) -> Value {
    duration.as_ref().map_or(json!(FOREVER), friendly)
}

fn fleet_id(value: &Value) -> Result<Option<String>, String> {
    match value.as_str().map(str::trim) {
        Some(id) if !id.is_empty() => Ok(Some(id.to_owned())),
        _ => Err(format!(
            "{value} is not a name; write one in quotes, such as \"team-a\""
        )),
    }
}

fn strings(value: &Value) -> Result<Vec<String>, String> {
    serde_json::from_value(value.clone())
        .map_err(|_| format!("{value} is not a list of strings, such as [\"a\", \"b\"]"))
}

fn node_kinds(value: &Value) -> Result<Option<Vec<String>>, String> {
    let mut kinds = strings(value)?;
    kinds
        .iter_mut()
        .for_each(|kind| kind.make_ascii_lowercase());
    if kinds.is_empty() {
        return Err(
            "an empty list would lease nothing; remove the key to lease every kind".to_owned(),
        );
    }
    let known = Vec::from_iter(leasefs_syntax::nodes::kinds());
    match kinds.iter().find(|kind| !known.contains(&kind.as_str())) {
        Some(unknown) => Err(format!(
            "{} is no kind of node; the kinds are {}",
            quoted(unknown),
            known.join(", ")
        )),
        None => Ok(Some(kinds)),
    }
}

fn programs(value: &Value) -> Result<Vec<String>, String> {
    let names = strings(value)?;
    match names
        .iter()
        .find(|name| name.is_empty() || name.contains('/'))
    {
        Some(path) => Err(format!(
            "{} is not a program's name; give the name without its folder",
            quoted(path)
        )),
        None => Ok(names),
    }
}

/// As in `.gitignore`, a pattern with no slash before its end matches at any depth.
fn globs(value: &Value) -> Result<GlobSet, String> {
    let mut set = GlobSetBuilder::new();
    for written in strings(value)? {
        if written.starts_with('!') {
            return Err(format!(
                "{} is negated, which is not supported; list narrower patterns",
                quoted(&written)
            ));
        }
        let pattern = written.trim_end_matches('/');
        let pattern = if pattern.contains('/') {
            pattern
                .trim_start_matches("./")
                .trim_start_matches('/')
                .to_owned()
        } else {
            format!("**/{pattern}")
        };
        let glob = GlobBuilder::new(&pattern).literal_separator(true).build();
        set.add(
            glob.map_err(|error| format!("{} is not a glob: {}", quoted(&written), error.kind()))?,
        );
    }
    set.build().map_err(|error| error.to_string())
}

fn folders(value: &Value) -> Result<Vec<PathBuf>, String> {
    let inside = |written: String| {
        let path: PathBuf = PathBuf::from(&written)
            .components()
            .filter(|part| *part != Component::CurDir)
            .collect();
        let descends = path
            .components()
            .all(|part| matches!(part, Component::Normal(_)));
        if descends && path.file_name().is_some() {
            return Ok(path);
        }
        Err(format!(
            "{} is not a folder inside the repository; write it like \"target\"",
            quoted(&written)
        ))
    };
    strings(value)?.into_iter().map(inside).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn durations_need_a_unit() {
        for (text, seconds) in [
            ("0s", 0),
            ("120s", 120),
            ("1h30m", 5400),
            ("30 min", 1800),
            ("30M", 1800),
            ("7d", 604_800),
            ("1w", 604_800),
        ] {
            assert_eq!(
                parse_duration(text),
                Ok(Duration::from_secs(seconds)),
                "{text}"
            );
        }
        for text in ["30", "", "-5m", "soon", "1 month", "99999d"] {
            assert!(parse_duration(text).is_err(), "{text}");
        }
    }
}
