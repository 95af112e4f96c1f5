//! What an agent's tool is about to do to files. When in doubt it predicts nothing: the mount judges
//! the real save in any case.

use serde_json::Value;

use super::change::{Edit, Replacement, ToolEdit};
use super::patch;
use super::payload::text;

const WORD_LIMIT: usize = 32;

pub(super) fn of_tool(name: &str, input: &Value) -> Vec<Edit> {
    let name = name.to_ascii_lowercase().replace('_', "");
    let script = input
        .as_str()
        .or_else(|| text(input, &["command", "input", "patch", "patchText"]));
    if let Some(patch) = script.filter(|script| {
        matches!(name.as_str(), "applypatch" | "patch" | "edit") && patch::is_patch(script)
    }) {
        return patch::parse(patch);
    }
    let Some(path) = text(
        input,
        &[
            "file_path",
            "filePath",
            "path",
            "absolute_path",
            "notebook_path",
        ],
    ) else {
        return script.map(files_named_in).unwrap_or_default();
    };
    let change = match name.as_str() {
        "write" | "writefile" | "create" | "edit" | "multiedit" | "replace" | "strreplace"
        | "strreplaceeditor" => {
            let whole = text(input, &["content", "contents", "file_text"])
                .map(|text| ToolEdit::Write(text.to_owned()));
            let steps = input["edits"]
                .as_array()
                .map_or(std::slice::from_ref(input), Vec::as_slice);
            whole.or_else(|| {
                steps
                    .iter()
                    .map(replacement)
                    .collect::<Option<_>>()
                    .map(ToolEdit::Replace)
            })
        }
        "delete" => Some(ToolEdit::Delete),
        _ => None,
    };
    vec![Edit {
        path: path.to_owned(),
        change: change.unwrap_or(ToolEdit::Unknown),
    }]
}

fn replacement(step: &Value) -> Option<Replacement> {
    Some(Replacement {
        old: text(step, &["old_string", "old_str", "oldString", "oldText"])
            .filter(|old| !old.is_empty())?
            .to_owned(),
        new: text(step, &["new_string", "new_str", "newString", "newText"])?.to_owned(),
        everywhere: ["replace_all", "replaceAll", "allow_multiple"]
            .iter()
            .any(|key| step[key] == true),
    })
}

/// The words of a shell command that look like files. They only help to tell subagents apart.
fn files_named_in(command: &str) -> Vec<Edit> {
    let words = command.split(|c: char| c.is_whitespace() || "'\"<>|;&()=".contains(c));
    let files = words.filter(|word| {
        word.len() < 256 && word.contains('.') && !word.starts_with('-') && !word.ends_with('.')
    });
    files
        .take(WORD_LIMIT)
        .map(|word| Edit {
            path: word.to_owned(),
            change: ToolEdit::Unknown,
        })
        .collect()
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn outcome(tool: &str, input: &Value, before: &str) -> Option<Option<String>> {
        of_tool(tool, input)[0]
            .change
            .outcome(|| Some(before.to_owned()))
    }

    #[test]
    fn a_replacement_is_predicted_only_when_it_is_unambiguous() {
        let mut input = json!({"file_path": "a.py", "old_string": "a\n", "new_string": "b\n"});
        assert_eq!(
            outcome("Edit", &input, "x\r\na\r\n"),
            Some(Some("x\r\nb\r\n".into()))
        );
        assert_eq!(outcome("Edit", &input, "a\na\n"), None);
        assert_eq!(outcome("Edit", &input, "x\n"), None);
        input["replace_all"] = json!(true);
        assert_eq!(
            outcome("Edit", &input, "a\na\n"),
            Some(Some("b\nb\n".into()))
        );
    }

    #[test]
    fn each_agents_spelling_of_an_edit_is_known() {
        let patch = "*** Begin Patch\n*** Update File: a\n-x\n+y\n*** End Patch";
        for (tool, input) in [
            ("ApplyPatch", json!(patch)),
            ("apply_patch", json!({"patchText": patch})),
            (
                "str_replace",
                json!({"path": "a", "old_str": "x", "new_str": "y"}),
            ),
            (
                "edit",
                json!({"filePath": "a", "oldString": "x", "newString": "y"}),
            ),
            (
                "edit",
                json!({"path": "a", "edits": [{"oldText": "x", "newText": "y"}]}),
            ),
        ] {
            assert_eq!(
                outcome(tool, &input, "x\n"),
                Some(Some("y\n".into())),
                "{tool}"
            );
        }
    }

    #[test]
    fn another_tool_with_the_same_arguments_predicts_nothing() {
        let input = json!({"path": "a.py", "content": "x"});
        assert_eq!(outcome("mcp__github__create_file", &input, ""), None);
        assert_eq!(outcome("write_file", &input, ""), Some(Some("x".into())));
    }

    #[test]
    fn a_shell_command_names_its_files() {
        let edits = of_tool(
            "Bash",
            &json!({"command": "cd .. && sed -i.bak s/a/b/ 'src/a.py'>out.txt"}),
        );
        assert_eq!(
            edits
                .iter()
                .map(|edit| edit.path.as_str())
                .collect::<Vec<_>>(),
            ["src/a.py", "out.txt"]
        );
    }
}
