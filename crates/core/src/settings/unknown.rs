//! Finds what the files hold that no setting read.

use super::{Key, Leaf, Settings, Source, key, normal, same_path, starts_with};

impl Settings {
    /// Warns once about those of these keys in `config.yaml` that are set, with all below them, and not again as unknown.
    pub fn pass_over(&mut self, paths: &[&str], why: &str) {
        let mut is_set =
            |path: &&str| self.leaves.extract_if(.., |leaf| starts_with(&leaf.path, &key(path, &[]).path)).count() > 0;
        let set = Vec::from_iter(paths.iter().copied().filter(&mut is_set).map(String::from));
        self.report.warnings.extend((!set.is_empty()).then(|| format!("{why}: {}", set.join(", "))));
        self.report.ignored.extend(set);
    }

    pub(super) fn report_unknown(&mut self) {
        let keys = || self.single_keys.iter().chain(&self.collection_keys);
        let mut warnings = Vec::new();
        let mut errors = Vec::new();

        let names: Vec<&str> = keys().flat_map(|key| &key.variables).map(String::as_str).collect();
        for variable in self.layers.iter().flatten() {
            if matches!(variable.source, Source::File { .. }) && !names.iter().any(|name| variable.is_named(name)) {
                let candidates = names.iter().map(|name| ((*name).to_owned(), (*name).to_owned()));
                warnings.push(unknown(&variable.source, &variable.name, &variable.name, candidates));
                self.report.ignored.push(variable.name.clone());
            }
        }

        let mut reported: Vec<&[String]> = Vec::new();
        let single_keys = || self.single_keys.iter().filter(|key| !key.path.is_empty());
        for Leaf { path, path_sources, text, source } in &self.leaves {
            if single_keys().any(|key| same_path(path, &key.path)) {
                continue;
            }
            // The leading part of the path that some setting shares.
            let is_known = |length: &usize| keys().any(|key| starts_with(&key.path, &path[..*length]));
            let known = (1..=path.len()).take_while(is_known).count();
            let name = &path[..path.len().min(known + 1)];
            if let Some(key) = single_keys().find(|key| starts_with(path, &key.path)) {
                errors.push(format!("{source}: {}: give one value here, not a list or a section", key.path.join(".")));
            } else if known == path.len() && !text.is_empty() {
                errors
                    .push(format!("{source}: {}: this is a section; put its keys below it, indented", path.join(".")));
            } else if known < path.len() && !reported.contains(&name) {
                reported.push(name);
                self.report.ignored.push(name.join("."));
                let last = name.last().map_or("", String::as_str);
                warnings.push(unknown(
                    &path_sources[known],
                    &name.join("."),
                    last,
                    yaml_candidates(keys(), &path[..known]),
                ));
            }
        }
        self.report.warnings.extend(warnings);
        self.report.errors.extend(errors);
    }
}

/// Pairs of what someone may have typed below `parent`, and the key that they meant. Siblings come first, to win ties.
fn yaml_candidates<'a>(
    keys: impl Iterator<Item = &'a Key> + Clone,
    parent: &[String],
) -> impl Iterator<Item = (String, String)> {
    let depth = parent.len();
    let siblings = keys.clone().filter(move |key| key.path.len() > depth && starts_with(&key.path, parent));
    let siblings = siblings.map(move |key| (key.path[depth].clone(), key.path[..=depth].join(".")));
    let misplaced = keys.filter(|key| !key.path.is_empty()).flat_map(|key| {
        let dotted = key.path.join(".");
        let forms = key.variables.iter().cloned().chain(key.path.last().cloned());
        forms.map(move |form| (form, dotted.clone()))
    });
    siblings.chain(misplaced)
}

fn unknown(source: &Source, name: &str, typed: &str, candidates: impl Iterator<Item = (String, String)>) -> String {
    let typed = normal(typed);
    let nearest = candidates
        .map(|(form, meant)| (strsim::damerau_levenshtein(&typed, &normal(&form)), meant))
        .filter(|(distance, _)| *distance <= (typed.len() / 3).max(1))
        .min_by_key(|(distance, _)| *distance);
    match nearest {
        Some((_, meant)) => format!("{source}: unknown key {name} is ignored; did you mean {meant}?"),
        None => format!("{source}: unknown key {name} is ignored; `banto config` lists the keys"),
    }
}
