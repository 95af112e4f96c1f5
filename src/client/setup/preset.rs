//! Ready-made policies, written into `leasefs.toml` around what it already says.

use std::fmt;

use clap::ValueEnum;
use leasefs_api::Failure;
use leasefs_host::policy::{self, Policy};
use toml_edit::{DocumentMut, Item, Value, table};

use super::Plan;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Preset {
    /// An idle agent's lease passes to the next that needs it
    Solo,
    /// Agents ask each other, and a person approves each handoff
    SmallTeam,
    /// No handoffs, unknown programs cannot write, and users cannot override it
    Compliance,
}

impl fmt::Display for Preset {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.to_possible_value()
            .map_or(Ok(()), |value| f.pad(value.get_name()))
    }
}

impl Preset {
    pub fn plan(self, plan: &mut Plan) -> Result<(), Failure> {
        plan.edit(policy::FILE_NAME, |text| self.written_into(text))
            .map(drop)
    }

    fn written_into(self, text: &str) -> Result<String, String> {
        Policy::parse(text)
            .map_err(|error| format!("line {}: {}", error.line.unwrap_or(1), error.problem))?;
        let (autonomy, unmanaged) = match self {
            Self::Solo => ("auto", "govern"),
            Self::SmallTeam => ("assist", "govern"),
            Self::Compliance => ("manual", "deny"),
        };
        let mut document: DocumentMut = text
            .parse()
            .map_err(|error: toml_edit::TomlError| error.to_string())?;
        // Comments in a file without keys would otherwise sink below the new tables.
        let header = if document.is_empty() {
            std::mem::take(&mut document).to_string()
        } else {
            String::new()
        };
        set(&mut document, "session", "autonomy_level", autonomy.into());
        set(
            &mut document,
            "session",
            "locked",
            (self == Self::Compliance).into(),
        );
        set(&mut document, "writers", "unmanaged", unmanaged.into());
        let header = if header.trim().is_empty() {
            String::new()
        } else {
            format!("{}\n\n", header.trim_end())
        };
        Ok(header + &document.to_string())
    }
}

fn set(document: &mut DocumentMut, section: &str, key: &str, mut value: Value) {
    // The key may stand under [sentinel] too, where it would win or lose by its place in the file.
    let twin = (document
        .get_mut("sentinel")
        .and_then(Item::as_table_like_mut))
    .and_then(|sentinel| sentinel.get_mut(section)?.as_table_like_mut());
    twin.and_then(|table| table.remove(key));
    let slot = &mut document.entry(section).or_insert_with(table)[key];
    if let Some(old) = slot.as_value() {
        *value.decor_mut() = old.decor().clone();
    }
    *slot = Item::Value(value);
}

#[cfg(test)]
mod tests {
    use super::*;
    use leasefs_host::policy::Autonomy;

    #[test]
    fn comments_and_other_keys_stay() {
        let before = "# Ours\n[session]\n# Why\nautonomy_level = \"auto\"  # for now\nprotect_holder = \"1m\"\n";
        let after = Preset::Compliance.written_into(before).unwrap();
        assert_eq!(
            after,
            before.replace("\"auto\"", "\"manual\"")
                + "locked = true\n\n[writers]\nunmanaged = \"deny\"\n"
        );
        assert!(
            Preset::Solo
                .written_into("# Only this")
                .unwrap()
                .starts_with("# Only this\n\n[session]\n")
        );
    }

    #[test]
    fn every_way_to_write_a_table_takes_a_preset() {
        for before in ["", "session.locked = true", "session = { locked = true }"] {
            let policy = Policy::parse(&Preset::Solo.written_into(before).unwrap()).unwrap();
            assert_eq!(
                (policy.autonomy_level, policy.is_locked()),
                (Autonomy::Auto, false),
                "{before}"
            );
        }
    }
}
