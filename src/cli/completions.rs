//! `completions`.

use std::process::ExitCode;

use clap::CommandFactory;
use clap_complete::Shell;

use super::output::write_out;
use super::{Cli, Outcome};

// Clap's scripts know only fixed words, so these ask for the names of workspaces.
const BASH: &str = r#"
_leasefs_with_workspaces() {
    local name removed=
    case "${COMP_WORDS[1]} $3" in
    "workspace restore") removed=--removed ;;
    "run -w" | "run --workspace" | *" --rival-of" | "workspace path" | "workspace remove" | "land land" | "check "[!-]*) ;;
    *) _leasefs "$@"; return ;;
    esac
    [[ $2 == -* ]] && { _leasefs "$@"; return; }
    COMPREPLY=()
    while read -r name; do
        [[ $name == "$2"* ]] && COMPREPLY+=("$(printf %q "$name")")
    done < <(leasefs workspace names $removed 2>/dev/null)
    return 0
}
complete -F _leasefs_with_workspaces -o bashdefault -o default leasefs
"#;
const ZSH: &str = r#"
_leasefs_workspaces() { compadd -- ${(f)"$(leasefs workspace names 2>/dev/null)"} }
_leasefs_removed() { compadd -- ${(f)"$(leasefs workspace names --removed 2>/dev/null)"} }
"#;
const FISH: &str = r#"
complete -c leasefs -n '__fish_seen_subcommand_from path remove land check' -f -a '(leasefs workspace names 2>/dev/null)'
complete -c leasefs -n '__fish_seen_subcommand_from restore' -f -a '(leasefs workspace names --removed 2>/dev/null)'
complete -c leasefs -n '__fish_seen_subcommand_from run' -s w -l workspace -x -a '(leasefs workspace names 2>/dev/null)'
complete -c leasefs -n '__fish_seen_subcommand_from run add' -l rival-of -x -a '(leasefs workspace names 2>/dev/null)'
"#;

#[derive(clap::Args)]
#[command(after_help = "For example, in ~/.bashrc: source <(leasefs completions bash)")]
pub struct Completions {
    shell: Shell,
}

impl Completions {
    pub fn run(self) -> Outcome {
        // The generator panics when a write fails, so it gets no pipe.
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "leasefs", &mut script);
        let script = String::from_utf8_lossy(&script).into_owned();
        let script = match self.shell {
            Shell::Bash => script + BASH,
            Shell::Fish => script + FISH,
            Shell::Zsh => String::from_iter(script.lines().map(with_zsh_names)),
            _ => script,
        };
        write_out(script.as_bytes())?;
        Ok(ExitCode::SUCCESS)
    }
}

/// An option is known by its value's name, and a positional argument by its own.
fn with_zsh_names(line: &str) -> String {
    let argument = line
        .trim_start_matches(['\'', '*', ':'])
        .split([':', ' '])
        .next();
    let line = match argument.filter(|_| line.starts_with('\'')) {
        _ if line.starts_with("#compdef") => format!("{line}{ZSH}"),
        Some("workspace") => line.replace(":_default'", ":_leasefs_workspaces'"),
        Some("removed") => line.replace(":_default'", ":_leasefs_removed'"),
        _ => line.replace(":WORKSPACE:_default'", ":WORKSPACE:_leasefs_workspaces'"),
    };
    line + "\n"
}
