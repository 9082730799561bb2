//! The settings at the top of a Markdown file, read loosely: a line splits at its first colon, so `*/5 * * * *` needs no quotes.

/// A line's number, from 1, and what is wrong with it.
pub type Fault = (usize, &'static str);

pub struct Document<'a> {
    /// The lines between the two `---`.
    pub front: Vec<&'a str>,
    /// The number of the first of those.
    pub first_line: usize,
    pub body: String,
}

#[derive(Clone)]
pub struct Field {
    /// See [`normal`].
    pub key: String,
    pub value: String,
    pub line: usize,
}

impl<'a> Document<'a> {
    /// A text that does not open with `---` is all body.
    pub fn split(text: &'a str) -> Result<Self, Fault> {
        let first_line = text.lines().take_while(|line| line.trim().is_empty()).count() + 2;
        let mut lines = text.trim_start().lines();
        if lines.next().map(str::trim_end) != Some("---") {
            return Ok(Self { front: Vec::new(), first_line, body: text.into() });
        }
        let closing = lines.clone().position(|line| line.trim_end() == "---");
        let front = lines.by_ref().take(closing.ok_or((1, "the front matter has no closing ---"))?).collect();
        Ok(Self { front, first_line, body: lines.skip(1).collect::<Vec<_>>().join("\n") })
    }

    /// A line that is indented, or is an item of a list, goes on with the value before it.
    pub fn fields(&self) -> Result<Vec<Field>, Fault> {
        let mut fields: Vec<Field> = Vec::new();
        let is_blank = |text: &str| text.trim().is_empty() || text.starts_with('#');
        for (line, text) in (self.first_line..).zip(&self.front).filter(|(_, text)| !is_blank(text)) {
            let goes_on = text.starts_with([' ', '\t', '-']);
            match (fields.last_mut().filter(|_| goes_on), text.split_once([':', '：'])) {
                (Some(Field { value, .. }), _) => *value = format!("{value} {}", text.trim().trim_start_matches("- ")),
                (None, Some((key, value))) => {
                    let (key, value) = (normal(key), value.trim());
                    if fields.iter().any(|earlier| earlier.key == key) {
                        return Err((line, "this key is set twice; keep one"));
                    }
                    let value = if ["|", ">", "|-", ">-"].contains(&value) { "" } else { unquoted(value) };
                    fields.push(Field { key, value: value.into(), line });
                }
                (None, None) => return Err((line, "write `key: value`")),
            }
        }
        Ok(fields)
    }
}

/// In lower case, with hyphens.
pub fn normal(key: &str) -> String {
    key.trim().to_lowercase().replace('_', "-")
}

pub fn unquoted(value: &str) -> &str {
    let pairs = [('"', '"'), ('\'', '\''), ('“', '”')];
    pairs.iter().find_map(|(open, close)| value.strip_prefix(*open)?.strip_suffix(*close)).unwrap_or(value)
}

/// Commas or spaces separate them, except within brackets, as in `Bash(git add:*)`.
pub fn tool_names(list: &str) -> Vec<String> {
    let mut depth = 0;
    let names = list.split(|c: char| {
        depth += i32::from(c == '(') - i32::from(c == ')');
        depth <= 0 && (c.is_whitespace() || ",、[]\"'".contains(c))
    });
    names.filter(|name| !name.is_empty()).map(String::from).collect()
}
