//! The model's own chat template, which turns messages into the text that it was trained on.

use banto_core::json::items;
use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{Environment, Error, ErrorKind};
use serde_json::{Value, json};
use tokenizers::Tokenizer;

use crate::fault::{Fault, Result};

/// Goes inside a control token that stands in someone's text, and the tokenizer reads either side of it apart. Unicode sets
/// this code aside for such uses.
const BREAK: char = '\u{fdd0}';
/// A template comes with the download, and must not loop for ever.
const MOST_STEPS: u64 = 50_000_000;
const NAME: &str = "its chat template";

pub(crate) struct Template {
    environment: Environment<'static>,
}

impl Template {
    pub fn new(source: Option<&str>, bos_token: &str, eos_token: &str) -> Result<Self> {
        let unusable = |error: Error| Fault::Unsupported(error.to_string());
        let source = source
            .ok_or_else(|| Fault::Unsupported("it has no chat template, so it is not an instruction model".into()))?;
        let mut environment = Environment::new();
        environment
            .set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build().map_err(unusable)?);
        environment.set_fuel(Some(MOST_STEPS));
        environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", to_json);
        environment
            .add_function("raise_exception", |why: String| Err::<(), _>(Error::new(ErrorKind::InvalidOperation, why)));
        environment.add_function("strftime_now", |format: &str| jiff::Timestamp::now().strftime(format).to_string());
        environment.add_global("bos_token", bos_token);
        environment.add_global("eos_token", eos_token);
        environment.add_template_owned(NAME, source.replace("\r\n", "\n")).map_err(unusable)?;
        Ok(Self { environment })
    }

    /// Whether a tool that is offered reaches the prompt.
    pub fn takes_tools(&self) -> bool {
        let function =
            json!({"name": "probe_tool", "description": "", "parameters": {"type": "object", "properties": {}}});
        let request = json!({"messages": [{"role": "user", "content": "?"}], "tools": [{"type": "function", "function": function}]});
        self.render(&request).is_ok_and(|prompt| prompt.contains("probe_tool"))
    }

    /// Only the template can write a control token, so no text can end its turn and speak as another.
    pub fn prompt(&self, request: &Value, tokenizer: &Tokenizer) -> Result<Vec<u32>> {
        let added = tokenizer.get_added_tokens_decoder().into_values();
        let controls = Vec::from_iter(
            added.filter(|token| token.special || token.content.starts_with('<')).map(|token| token.content),
        );
        let (mut request, mut tokens) = (request.clone(), Vec::new());
        break_up(&mut request, &controls);
        for part in self.render(&request)?.split(BREAK) {
            tokens.extend(tokenizer.encode_fast(part, false)?.get_ids());
        }
        Ok(tokens)
    }

    fn render(&self, request: &Value) -> Result<String> {
        let as_transformers = |message: &Value| {
            let mut message = message.clone();
            message["content"] = message["content"].as_str().unwrap_or_default().into();
            for (name, ours) in [("reasoning_content", "thinking"), ("name", "tool_name")] {
                if let Some(value) = message.get(ours).cloned() {
                    message[name] = value;
                }
            }
            message
        };
        let context = json!({
            "messages": Value::from_iter(items(&request["messages"]).iter().map(as_transformers)),
            "tools": request["tools"],
            "add_generation_prompt": true,
            // On a CPU, thinking takes minutes.
            "enable_thinking": request["think"] == true,
        });
        let rendered = self.environment.get_template(NAME).and_then(|template| template.render(Serde(&context)));
        rendered.map_err(|error| Fault::Refused(error.to_string()))
    }
}

fn break_up(value: &mut Value, controls: &[String]) {
    let broken = |text: &str| {
        controls.iter().fold(text.replace(BREAK, ""), |text, control| {
            let (first, rest) = control.split_at(control.ceil_char_boundary(1));
            if text.contains(control) { text.replace(control, &format!("{first}{BREAK}{rest}")) } else { text }
        })
    };
    match value {
        Value::String(text) => *text = broken(text),
        Value::Array(values) => values.iter_mut().for_each(|value| break_up(value, controls)),
        Value::Object(fields) => {
            *fields = std::mem::take(fields).into_iter().map(|(name, value)| (broken(&name), value)).collect();
            fields.values_mut().for_each(|value| break_up(value, controls));
        }
        _ => {}
    }
}

/// As Python writes it. Jinja's own filter would escape it for HTML, which is not what models were trained on.
fn to_json(value: &minijinja::Value, options: Kwargs) -> std::result::Result<String, Error> {
    let pretty = serde_json::to_string_pretty(value)
        .map_err(|error| Error::new(ErrorKind::BadSerialization, error.to_string()))?;
    // No text in JSON has a line break of its own.
    let lines = pretty.lines().map(|line| ((line.len() - line.trim_start().len()) / 2, line.trim_start()));
    Ok(match options.get::<Option<usize>>("indent")? {
        Some(indent) => Vec::from_iter(lines.map(|(depth, line)| " ".repeat(depth * indent.min(8)) + line)).join("\n"),
        None => lines.flat_map(|(_, line)| [line, if line.ends_with(',') { " " } else { "" }]).collect(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn render(source: &str, tools: Value) -> String {
        Template::new(Some(source), "", "").unwrap().render(&json!({"tools": tools})).unwrap()
    }

    #[test]
    fn json_is_written_as_python_writes_it() {
        let tools = json!({"z": "<東京>, 'a'\n", "a": [1, {}, null]});
        assert_eq!(render("{{ tools | tojson }}", tools), r#"{"z": "<東京>, 'a'\n", "a": [1, {}, null]}"#);
        assert_eq!(render("{{ tools | tojson(indent=4) }}", json!({"a": [1]})), "{\n    \"a\": [\n        1\n    ]\n}");
    }
}
