//! `leasefs --help`, with the commands grouped by job. Clap itself has only one list.

use std::fmt::Write;

use clap::Command;

const GROUPS: [(&str, &str); 7] = [
    ("Start here", "run workspace mount status check land"),
    (
        "In a shared checkout",
        "try commit pull diff undo batch adopt sync",
    ),
    ("After a refusal", "why wait yield handoff drafts retry"),
    (
        "Coordinating with other sessions",
        "intent claim release snapshot watch send inbox",
    ),
    ("Inspecting", "nodes log report dashboard"),
    (
        "Setting up",
        "demo init policy doctor purge restart unmount completions",
    ),
    ("For agents and tools", "mcp hook proxy simulate-collision"),
];

pub fn grouped(command: Command) -> Command {
    let names = GROUPS.iter().flat_map(|(_, names)| names.split(' '));
    let width = names.map(str::len).max().unwrap_or_default();
    let heading = command.get_styles().get_header();
    let mut template = "{about-with-newline}\n{usage-heading} {usage}\n".to_owned();
    for (title, names) in GROUPS {
        let _ = writeln!(template, "\n{heading}{title}:{heading:#}");
        for inner in names
            .split(' ')
            .filter_map(|name| command.find_subcommand(name))
        {
            let about = inner
                .get_about()
                .map(ToString::to_string)
                .unwrap_or_default();
            let _ = writeln!(template, "  {:width$}  {about}", inner.get_name());
        }
    }
    let _ = write!(
        template,
        "\n{heading}Options:{heading:#}\n{{options}}{{after-help}}"
    );
    command.help_template(template)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_command_is_in_one_group() {
        let command = crate::command();
        let shown = command.get_subcommands().filter(|it| !it.is_hide_set());
        let mut shown: Vec<_> = shown.map(clap::Command::get_name).collect();
        let mut grouped: Vec<_> = super::GROUPS
            .iter()
            .flat_map(|it| it.1.split(' '))
            .collect();
        shown.sort_unstable();
        grouped.sort_unstable();
        assert_eq!(shown, grouped);
    }
}
