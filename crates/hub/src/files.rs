//! Which of the files in a repository or a folder make up the model.

use std::path::{Path, PathBuf};

use crate::HubError;

const NEEDED: [&str; 2] = ["config.json", "tokenizer.json"];
const USEFUL: [&str; 7] = [
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
    "sentence_bert_config.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
    INDEX,
];
const WEIGHTS: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";
/// Of several GGUF files, the first of these is taken. Q8_0 loses next to nothing, and reads a prompt fastest.
const VARIANTS: [&str; 3] = ["q8_0", "q4_k_m", "f16"];

/// The weights come last.
pub(crate) fn choose<'a>(names: &[&'a str], variant: Option<&str>) -> Result<Vec<&'a str>, HubError> {
    let has_weights = names.contains(&WEIGHTS) || names.contains(&INDEX);
    if variant.is_some() || !has_weights {
        return gguf(names, variant).map(|name| vec![name]);
    }
    if let Some(missing) = NEEDED.iter().find(|needed| !names.contains(needed)) {
        return Err(HubError::NoModel(format!("it has no {missing}")));
    }
    let is_weights = |name: &&str| if names.contains(&INDEX) { shard_count(name).is_some() } else { *name == WEIGHTS };
    let weights = Vec::from_iter(names.iter().copied().filter(is_weights));
    if weights.is_empty() || weights.iter().filter_map(|name| shard_count(name)).any(|count| count > weights.len()) {
        return Err(HubError::NoModel("some of its weights are missing".into()));
    }
    Ok(names.iter().copied().filter(|name| NEEDED.contains(name) || USEFUL.contains(name)).chain(weights).collect())
}

/// The folder itself, or the GGUF file in it.
pub(crate) fn find(folder: &Path, variant: Option<&str>) -> Result<PathBuf, HubError> {
    let entries = std::fs::read_dir(folder).map_err(|error| HubError::NoModel(error.to_string()))?;
    let present = entries.flatten().filter(|entry| entry.path().is_file());
    let mut names = Vec::from_iter(present.filter_map(|entry| entry.file_name().into_string().ok()));
    names.sort();
    Ok(match choose(&Vec::from_iter(names.iter().map(String::as_str)), variant)?[..] {
        [gguf] => folder.join(gguf),
        _ => folder.into(),
    })
}

fn gguf<'a>(names: &[&'a str], variant: Option<&str>) -> Result<&'a str, HubError> {
    // The others are parts of a split model, or its eyes.
    let is_whole =
        |name: &&str| name.ends_with(".gguf") && !["-of-", "mmproj", "/"].iter().any(|sign| name.contains(sign));
    let all = Vec::from_iter(names.iter().copied().filter(is_whole));
    let with = |part: &str| {
        let matching = all.iter().copied().filter(|name| name.to_lowercase().contains(&part.to_lowercase()));
        matching.min_by_key(|name| name.len())
    };
    let found = variant.map_or_else(|| VARIANTS.into_iter().find_map(with).or(all.first().copied()), with);
    found.ok_or_else(|| {
        HubError::NoModel(match variant {
            Some(variant) if !all.is_empty() => format!("`{variant}` is in none of these names: {}", all.join(", ")),
            Some(_) => "it has no GGUF files to pick from".into(),
            None => "it has no weights in either format".into(),
        })
    })
}

/// 3 for `model-00001-of-00003.safetensors`.
fn shard_count(name: &str) -> Option<usize> {
    name.strip_prefix("model")?.strip_suffix(".safetensors")?.rsplit_once("-of-")?.1.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_files_of_one_whole_model_are_chosen() {
        let ggufs = ["m-Q2_K.gguf", "m-Q4_K_M.gguf", "mmproj-Q8_0.gguf", "m-Q8_0-00001-of-00002.gguf", "README.md"];
        assert_eq!(choose(&ggufs, None), Ok(vec!["m-Q4_K_M.gguf"]));
        assert_eq!(choose(&ggufs, Some("q2_k")), Ok(vec!["m-Q2_K.gguf"]));
        assert!(choose(&ggufs, Some("Q8_0")).is_err());

        let [first, second] = ["model-00001-of-00002.safetensors", "model-00002-of-00002.safetensors"];
        let names = [first, "config.json", "pytorch_model.bin", "m-f16.gguf", INDEX, "tokenizer.json", second];
        assert_eq!(choose(&names, None), Ok(vec!["config.json", INDEX, "tokenizer.json", first, second]));
        assert_eq!(choose(&names, Some("F16")), Ok(vec!["m-f16.gguf"]));
        assert_eq!(choose(&names[..6], None), Err(HubError::NoModel("some of its weights are missing".into())));
        assert_eq!(choose(&names[..5], None), Err(HubError::NoModel("it has no tokenizer.json".into())));
    }
}
