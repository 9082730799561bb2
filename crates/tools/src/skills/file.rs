//! Reads one skill file. Its front matter is YAML, or Karakuri-Agent's looser form in which a line splits at its first colon.

use std::path::Path;

use banto_core::front_matter::{Document, Fault, normal, tool_names};
use banto_core::settings::yaml;
use banto_core::text::preview;

use super::Skill;

const MAX_DESCRIPTION_CHARS: usize = 1024;

/// The error names the file and the line.
pub(super) fn parse(text: &str, path: &Path, is_shared: bool) -> Result<Skill, String> {
    let fault = |(line, why): Fault| format!("{}:{line}: {why}", path.display());
    let document = Document::split(text).map_err(fault)?;
    let loose = document.fields().map_err(fault);
    let loose = loose.map(|fields| Vec::from_iter(fields.into_iter().map(|field| (field.key, field.value))));
    let Document { front, body, .. } = document;
    let strict = yaml::parse(&front.join("\n"), path).ok().map(|leaves| {
        let fields = leaves.into_iter().filter(|leaf| leaf.path.len() == 1 || normal(&leaf.path[0]) == "allowed-tools");
        fields.map(|leaf| (normal(&leaf.path[0]), leaf.text)).collect::<Vec<_>>()
    });
    let fields = strict.map_or_else(|| loose.clone(), Ok)?;
    let field = |fields: &[(String, String)], name: &str| {
        let values = fields.iter().filter(|(key, _)| key == name).map(|(_, value)| value.trim());
        Some(values.collect::<Vec<_>>().join(" ")).filter(|value| !value.is_empty())
    };

    let named_after = if path.file_name().is_some_and(|name| name.eq_ignore_ascii_case("SKILL.md")) {
        path.parent().and_then(Path::file_name)
    } else {
        path.file_stem()
    };
    let name = field(&fields, "name").unwrap_or_else(|| named_after.unwrap_or_default().to_string_lossy().into());
    // YAML takes the end of `Fix issue #1` for a comment.
    let (strict, loose) = (field(&fields, "description"), field(&loose.unwrap_or_default(), "description"));
    let description = loose.filter(|loose| strict.as_ref().is_none_or(|strict| loose.starts_with(strict))).or(strict);
    let first_prose =
        || body.lines().find(|line| !line.trim().is_empty() && !line.starts_with('#')).map(|line| preview(line, 100));
    let description = description.or_else(first_prose).unwrap_or_default();
    if body.trim().is_empty() {
        return Err(fault((text.lines().count().max(1), "the skill has no instructions")));
    }
    let allowed_tools = tool_names(&field(&fields, "allowed-tools").unwrap_or_default());
    let (name, description) = (preview(&name, 64), preview(&description, MAX_DESCRIPTION_CHARS));
    Ok(Skill { name, description, allowed_tools, path: path.into(), is_shared, body: body.trim().into() })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(front: &str) -> Result<String, String> {
        let skill = parse(&format!("---\n{front}\n---\n# Title\nBody."), Path::new("tea/SKILL.md"), true)?;
        Ok(format!("{}|{}|{}", skill.name, skill.description, skill.allowed_tools.join(";")))
    }

    #[test]
    fn both_kinds_of_front_matter_load_whole() {
        let cases = [
            (
                "name: a\ndescription: >\n  Two\n  lines\nmetadata:\n  name: no\nallowed-tools: [x, y]",
                "a|Two lines|x;y",
            ),
            ("name: a\ndescription: 淹れ方: 湯温\nallowed-tools: x, y", "a|淹れ方: 湯温|x;y"),
            ("description: Use when: always\nallowed-tools:\n  - x\n  - y", "tea|Use when: always|x;y"),
            (
                "Name: 'a'\ndescription: Fix issue #1\nallowed_tools: Bash(git add:*) Read",
                "a|Fix issue #1|Bash(git add:*);Read",
            ),
            ("description: \"Say \\\"hi\\\"\"", "tea|Say \"hi\"|"),
            ("description: [beta]", "tea|[beta]|"),
            ("", "tea|Body.|"),
        ];
        for (front, expected) in cases {
            assert_eq!(read(front).as_deref(), Ok(expected), "{front}");
        }
        assert_eq!(read("name: a\njust words").unwrap_err(), "tea/SKILL.md:3: write `key: value`");
        assert_eq!(read("name: a\nname: b").unwrap_err(), "tea/SKILL.md:3: this key is set twice; keep one");
    }
}
