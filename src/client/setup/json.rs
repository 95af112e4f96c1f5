//! Edits a JSON file, and keeps every byte of the values that the edit leaves alone.

use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstArray, CstInputValue, CstNode, CstObject, CstRootNode};
use serde_json::{Map, Value};

pub(super) type Object = Map<String, Value>;

/// An empty text is an object with no keys.
pub(super) fn parse(text: &str) -> serde_json::Result<Object> {
    match text.trim() {
        "" => Ok(Object::new()),
        _ => serde_json::from_str(text),
    }
}

/// Changes `text`, which holds `before`, so that it holds `after`.
pub(super) fn rewrite(text: &str, before: &Object, after: &Object) -> Result<String, String> {
    if after == before {
        return Ok(text.to_owned());
    }
    if after.is_empty() {
        return Ok(String::new());
    }
    let text = if before.is_empty() { "{}\n" } else { text };
    let root = CstRootNode::parse(text, &ParseOptions::default()).map_err(|it| it.to_string())?;
    update_object(&root.object_value_or_set(), before, after);
    Ok(root.to_string())
}

/// Tells whether `node` holds `after` now. If not, it has to be replaced.
fn update(node: &CstNode, before: &Value, after: &Value) -> bool {
    match (before, after, node.as_object(), node.as_array()) {
        (Value::Object(before), Value::Object(after), Some(object), _) => {
            update_object(&object, before, after);
        }
        (Value::Array(before), Value::Array(after), _, Some(array)) => {
            update_array(&array, before, after);
        }
        _ => return before == after,
    }
    true
}

fn update_object(object: &CstObject, before: &Object, after: &Object) {
    let mut seen = Vec::new();
    // Of a key that is given twice, the last one counts.
    for property in object.properties().into_iter().rev() {
        let name = property.decoded_name().unwrap_or_default();
        match (property.value(), before.get(&name), after.get(&name)) {
            (_, _, None) => property.remove(),
            (Some(node), Some(old), Some(new))
                if seen.contains(&name) || update(&node, old, new) => {}
            (_, _, Some(new)) => property.set_value(input(new)),
        }
        seen.push(name);
    }
    for (name, value) in after.iter().filter(|(it, _)| !before.contains_key(*it)) {
        object.append(name, input(value));
    }
}

fn update_array(array: &CstArray, before: &[Value], after: &[Value]) {
    let mut at = 0;
    for (node, old) in array.elements().into_iter().zip(before) {
        let is_kept = after
            .get(at)
            .is_some_and(|new| new == old || (!before.contains(new) && update(&node, old, new)));
        if is_kept {
            at += 1;
        } else {
            node.remove();
        }
    }
    for value in &after[at..] {
        array.append(input(value));
    }
}

fn input(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(it) => CstInputValue::Bool(*it),
        Value::Number(it) => CstInputValue::Number(it.to_string()),
        Value::String(it) => it.into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(entries) => {
            let entries = entries.iter().map(|(name, it)| (name.clone(), input(it)));
            CstInputValue::Object(entries.collect())
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn edited(text: &str, edit: impl FnOnce(&mut Object)) -> String {
        let before = parse(text).unwrap();
        let mut after = before.clone();
        edit(&mut after);
        let text = rewrite(text, &before, &after).unwrap();
        assert_eq!(parse(&text).unwrap(), after, "{text}");
        text
    }

    #[test]
    fn what_is_left_alone_keeps_its_spelling() {
        let text = "{\n\t\"id\": 123456789012345678901234567890, \"a\": [1.10,\"\\u00e9\"],\n\n\t\"hooks\": {\n\t\t\"x\": [\n\t\t\t{\"n\": 1e3}\n\t\t]\n\t}\n}";
        let added = edited(text, |it| {
            let list = it["hooks"]["x"].as_array_mut().unwrap();
            list.insert(1, json!({"ours": [true, null, 2]}));
            it.insert("servers".into(), json!({"leasefs": "on"}));
        });
        let removed = edited(&added, |it| {
            it["hooks"]["x"].as_array_mut().unwrap().pop();
            it.shift_remove("servers");
        });
        assert_eq!(removed, text);
    }

    #[test]
    fn the_last_of_two_equal_keys_is_edited() {
        let text = edited(r#"{"a": [0], "a": [1, {"b": 2}, 3]}"#, |it| {
            it["a"] = json!([{"b": "c"}, 3]);
        });
        assert!(text.starts_with(r#"{"a": [0], "#), "{text}");
    }
}
