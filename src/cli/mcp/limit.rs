//! Cuts an answer down to what fits a model's context, and says what was left out.

use serde_json::{Map, Value, json};

/// For the text and the structured content together.
pub const DEFAULT_BYTES: usize = 24_000;
const ARGUMENT: &str = "max_bytes";
/// The tools whose answers grow with the repository, and which are safe to call again.
const TOOLS: [&str; 6] = ["diff", "drafts", "log", "nodes", "snapshot", "status"];
const NOTE_BYTES: usize = 400;

/// Adds the argument to the tool's schema.
pub fn offer(tool: &str, properties: &mut Map<String, Value>) {
    if TOOLS.contains(&tool) {
        let description = format!("Cut the answer at about this size. Default {DEFAULT_BYTES}.");
        properties.insert(
            ARGUMENT.to_owned(),
            json!({"type": "integer", "description": description}),
        );
    }
}

/// Removes the argument from a call, and gives the limit.
pub fn take(tool: &str, arguments: &mut Map<String, Value>) -> Result<usize, String> {
    let given = TOOLS
        .contains(&tool)
        .then(|| arguments.remove(ARGUMENT))
        .flatten();
    let given: Option<usize> = serde_json::from_value(given.unwrap_or_default())
        .map_err(|_| format!("`{ARGUMENT}` must be a whole number, such as {DEFAULT_BYTES}"))?;
    Ok(given.unwrap_or(DEFAULT_BYTES))
}

fn size(value: &Value) -> usize {
    value.to_string().len()
}

/// Adds `left_out` to `structured`, with a count for each list or text that was cut.
pub fn cut(tool: &str, text: &mut String, structured: &mut Value, most_bytes: usize) {
    let whole = text.len() + size(structured);
    if whole <= most_bytes {
        return;
    }
    let room = most_bytes.saturating_sub(NOTE_BYTES);
    let mut left_out = Map::new();
    let text_room = (room / 2).max(room.saturating_sub(size(structured)));
    shrink(
        structured,
        room - text.len().min(text_room),
        "",
        &mut left_out,
    );
    structured["left_out"] = left_out.into();
    let end = text.floor_char_boundary(text_room);
    let end = match end < text.len() {
        true => text[..end].rfind('\n').unwrap_or(end),
        false => end,
    };
    let lines = text.split_off(end).trim_start_matches('\n').lines().count();
    let how = match TOOLS.contains(&tool) {
        true => format!(
            "Call again with `{ARGUMENT}`: {} for all of it, ask about less, or search the output of `leasefs {tool}` in a shell.",
            whole + NOTE_BYTES
        ),
        false => "`status` and `log` show what was done.".to_owned(),
    };
    *text += &format!(
        "\n[Left out: {lines} lines here, and what `left_out` counts in the structured content. {how}]"
    );
}

/// Short fields stay whole, and the long ones share what room is left.
fn shrink(value: &mut Value, room: usize, name: &str, left_out: &mut Map<String, Value>) {
    let mut count = |more: usize| {
        let known = left_out
            .get(name)
            .and_then(Value::as_u64)
            .unwrap_or_default();
        left_out.insert(name.to_owned(), (known + more as u64).into());
    };
    match value {
        Value::String(text) if text.len() > room.max(NOTE_BYTES) => {
            count(text.split_off(text.floor_char_boundary(room)).len());
        }
        Value::Array(items) => {
            let mut used = 0;
            let fits = |item: &&Value| {
                used += size(item) + 1;
                used <= room
            };
            // A first item that is too large by itself is cut too.
            let kept = items.iter().take_while(fits).count().max(1);
            if kept < items.len() {
                count(items.split_off(kept).len());
            }
            if let [only] = &mut items[..] {
                shrink(only, room, name, left_out);
            }
        }
        Value::Object(fields) => {
            let mut fields = Vec::from_iter(fields.iter_mut());
            fields.sort_by_cached_key(|(_, field)| size(field));
            let (mut room, total) = (room, fields.len());
            for (done, (key, field)) in fields.into_iter().enumerate() {
                let name = format!("{name}.{key}");
                shrink(
                    field,
                    room / (total - done),
                    name.trim_start_matches('.'),
                    left_out,
                );
                room = room.saturating_sub(key.len() + size(field) + 4);
            }
        }
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_short_answer_stays_and_a_long_one_keeps_its_short_fields() {
        let (mut text, mut structured) = ("ok".to_owned(), json!({"you": "ann"}));
        cut("status", &mut text, &mut structured, DEFAULT_BYTES);
        assert_eq!((&*text, &structured), ("ok", &json!({"you": "ann"})));

        let mut text = "é line\n".repeat(20_000);
        let files = vec![json!({"path": "a.py"}); 5_000];
        let mut structured =
            json!({"leases": files, "you": "ann", "work": [{"files": files}], "diff": text});
        cut("status", &mut text, &mut structured, DEFAULT_BYTES);
        assert!(text.len() + size(&structured) <= DEFAULT_BYTES + NOTE_BYTES);
        assert_eq!(structured["you"], "ann");
        let shown = structured["leases"].as_array().unwrap().len() as u64;
        assert_eq!(
            shown + structured["left_out"]["leases"].as_u64().unwrap(),
            5_000
        );
        assert!(structured["left_out"]["work.files"].is_u64() && text.contains("`max_bytes`"));
    }
}
