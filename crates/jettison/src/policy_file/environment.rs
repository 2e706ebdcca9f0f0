//! Fills `${NAME}` in. It works on parsed strings, so a variable's value can never change the file's structure.

/// Looks an environment variable up.
pub(super) type Variables<'a> = &'a dyn Fn(&str) -> Option<String>;

pub(super) fn expand(mut text: &str, variables: Variables<'_>) -> Result<String, String> {
    let mut expanded = String::new();
    while let Some((before, after)) = text.split_once("${") {
        expanded += before;
        text = after;
        if before.ends_with('$') {
            expanded.push('{');
            continue;
        }
        let malformed =
            || "expected `${NAME}` or `${NAME:-default}`; write `$${` for a literal `${`".to_owned();
        let (reference, rest) = after.split_once('}').ok_or_else(malformed)?;
        let (name, default) = reference.split_once(":-").map_or((reference, None), |(n, d)| (n, Some(d)));
        if name.is_empty() || !name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_') {
            return Err(malformed());
        }
        let value = variables(name).filter(|value| !value.is_empty()).or(default.map(String::from));
        expanded +=
            &value.ok_or_else(|| format!("the environment variable {name} is not set, or is empty"))?;
        text = rest;
    }
    Ok(expanded + text)
}
