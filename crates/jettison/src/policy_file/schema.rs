use jettison_core::Policy;
use schemars::Schema;
use schemars::generate::SchemaSettings;
use schemars::transform::RecursiveTransform;
use serde_json::Value;

/// The JSON Schema (draft 7) of a policy file, for editors and linters.
pub fn json_schema() -> Value {
    let settings = SchemaSettings::draft07().with_transform(RecursiveTransform(tidy));
    settings.into_generator().into_root_schema_for::<Policy>().into()
}

fn tidy(schema: &mut Schema) {
    // The descriptions give the defaults. The generated ones are in Rust's terms, not the file's.
    schema.remove("default");
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
}

/// Where in a file `key` belongs, if anywhere.
pub(super) fn home_of(key: &str) -> Option<String> {
    let settings = SchemaSettings::draft07().with(|settings| settings.inline_subschemas = true);
    let schema = settings.into_generator().into_root_schema_for::<Policy>();
    let keys = schema.get("properties")?.as_object()?;
    if keys.contains_key(key) {
        return Some("at the top of the file, before the first [table]".into());
    }
    let holds =
        |table: &Value, prefix: &str| table.pointer(prefix).is_some_and(|keys| keys.get(key).is_some());
    let homes = keys.iter().filter_map(|(name, table)| {
        (holds(table, "/properties").then(|| format!("under [{name}]")))
            .or_else(|| holds(table, "/items/properties").then(|| format!("under [[{name}]]")))
            .or_else(|| {
                holds(table, "/properties/critical/properties").then(|| format!("under [{name}.LEVEL]"))
            })
    });
    homes.reduce(|one, other| format!("{one} or {other}"))
}
