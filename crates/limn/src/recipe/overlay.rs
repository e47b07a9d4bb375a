//! Changing single keys of a recipe.

use toml::{Table, Value};

/// `a.b=1` as the table `{a = {b = 1}}`. A value that is not TOML is a string.
pub fn parse_setting(setting: &str) -> Result<Table, String> {
    let (path, text) = setting.split_once('=').ok_or("expected KEY=VALUE")?;
    let mut value = text.trim().parse().unwrap_or_else(|_| Value::from(text));
    let mut table = Table::new();
    for key in path.trim().rsplit('.') {
        table = Table::from_iter([(key.to_owned(), value)]);
        value = Value::Table(table.clone());
    }
    Ok(table)
}

/// Replaces values of `base`. It has every key, so any other is a mistake.
pub fn overlay(base: &mut Table, changes: Table, prefix: &str) -> Result<(), String> {
    for (key, value) in changes {
        let known = base.keys().map(|key| format!("{prefix}{key}")).collect::<Vec<_>>().join(", ");
        match (base.get_mut(&key), value) {
            (None, _) => return Err(format!("unknown key {prefix}{key}; the keys here are {known}")),
            (Some(Value::Table(base)), Value::Table(changes)) => overlay(base, changes, &format!("{prefix}{key}."))?,
            (Some(Value::Float(old)), Value::Integer(new)) => *old = new as f64,
            (Some(old), new) if old.same_type(&new) => *old = new,
            (Some(old), new) => {
                return Err(format!("{prefix}{key} takes a value of type {}, not {new}", old.type_str()));
            }
        }
    }
    Ok(())
}
