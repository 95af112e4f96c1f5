//! Whether a pull fast-forwards, merges or rebases.

use super::{Options, PullError};
use crate::git::Git;

/// How upstream's commits and ours come together.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Way {
    FastForward,
    Merge,
    Rebase { keeps_merges: bool },
}

fn is_false(setting: &str) -> bool {
    matches!(&*setting.to_lowercase(), "false" | "no" | "off" | "0")
}

/// As `git pull` chooses from its `rebase` and `ff` settings.
fn choose(rebase: Option<&str>, ff: Option<&str>, has_diverged: bool) -> Result<Way, &'static str> {
    let rebase = rebase.map(|it| (!is_false(it)).then_some(matches!(it, "merges" | "m")));
    match (rebase, ff) {
        (_, Some("only")) if has_diverged => Err("only a fast-forward is allowed"),
        (Some(Some(keeps_merges)), _) if has_diverged => Ok(Way::Rebase { keeps_merges }),
        (None | Some(None), Some(ff)) if is_false(ff) => Ok(Way::Merge),
        _ if !has_diverged => Ok(Way::FastForward),
        (None, None) => Err("git's pull.rebase does not say what to do"),
        _ => Ok(Way::Merge),
    }
}

/// `branch` is the one that is being updated.
pub fn find(
    git: &Git,
    options: &Options,
    branch: Option<&str>,
    has_diverged: bool,
) -> Result<Way, PullError> {
    let asked = &options.rebase;
    let of_branch = || git.setting(&format!("branch.{}.rebase", branch?));
    let rebase = (asked.clone().or_else(of_branch)).or_else(|| git.setting("pull.rebase"));
    let by_setting = || {
        git.setting("pull.ff")
            .filter(|it| it != "only" || asked.is_none())
    };
    let ff = options.fast_forward.clone().or_else(by_setting);
    choose(rebase.as_deref(), ff.as_deref(), has_diverged).map_err(PullError::Diverged)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn gits_settings_choose_the_way() {
        let rebase = |keeps_merges| Some(Way::Rebase { keeps_merges });
        for (settings, when_behind, when_diverged) in [
            ((None, None), Way::FastForward, None),
            ((Some("true"), None), Way::FastForward, rebase(false)),
            (
                (Some("merges"), Some("false")),
                Way::FastForward,
                rebase(true),
            ),
            ((Some("false"), None), Way::FastForward, Some(Way::Merge)),
            ((None, Some("true")), Way::FastForward, Some(Way::Merge)),
            ((None, Some("false")), Way::Merge, Some(Way::Merge)),
            ((Some("true"), Some("only")), Way::FastForward, None),
        ] {
            let ways = [false, true].map(|it| choose(settings.0, settings.1, it).ok());
            assert_eq!(ways, [Some(when_behind), when_diverged], "{settings:?}");
        }
    }
}
