//! The advice for a terminal.

use super::advice::Advice;

const WIDTH: usize = 96;

pub fn of(advice: &Advice) -> String {
    let buffers = advice.buffers.iter().map(|buffer| {
        let flag = if buffer.must_change { "CHANGE THIS. " } else { "" };
        format!("{}: {flag}{}", buffer.name.replace(char::is_control, " "), buffer.note)
    });
    let mut text = wrap(&advice.summary, "", "");
    text += &section("It gives up", [advice.gives_up]);
    text += &section("The arithmetic", &advice.arithmetic);
    text += &section("What to do", &advice.steps);
    text += &section("Your buffers", buffers);
    text += &section("Still to answer", &advice.open_questions);
    for (heading, language, snippet) in [
        ("For `jettison proxy --config FILE`, with your own addresses and paths", "toml", &advice.config),
        ("In Rust, with the jettison and tokio crates", "rust", &advice.rust),
    ] {
        text.extend(snippet.as_ref().map(|snippet| format!("\n{heading}:\n\n```{language}\n{snippet}```\n")));
    }
    text
}

fn section(heading: &str, items: impl IntoIterator<Item = impl AsRef<str>>) -> String {
    let items: String = items.into_iter().map(|item| wrap(item.as_ref(), "- ", "  ")).collect();
    if items.is_empty() { items } else { format!("\n{heading}\n{items}") }
}

fn wrap(text: &str, first: &str, rest: &str) -> String {
    let mut lines: Vec<String> = Vec::new();
    for word in text.split_whitespace() {
        match lines.last_mut() {
            Some(line) if line.chars().count() + word.chars().count() < WIDTH => *line += &format!(" {word}"),
            Some(_) => lines.push(format!("{rest}{word}")),
            None => lines.push(format!("{first}{word}")),
        }
    }
    lines.join("\n") + "\n"
}
