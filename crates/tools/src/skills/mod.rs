//! Skills: instructions that the model loads when it needs them. The folders are read anew for each run.

mod file;

use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use banto_core::arguments::{Args, spec};
use banto_core::{Call, Effect, Person, Run, Shelf, SkillIndex, SkillName, Tool, ToolOutput, ToolSpec, covers, text};
use serde::Serialize;
use serde_json::{Map, Value, json};

use crate::Workspace;
use crate::fence::Content;

const MAX_SKILL_BYTES: usize = 100_000;
/// Old homes have one, from before the world had a mode of its own.
const HIDDEN: &str = "karakuri-world";

#[derive(Clone, Debug, Serialize)]
pub struct Skill {
    pub name: String,
    pub description: String,
    pub allowed_tools: Vec<String>,
    pub path: PathBuf,
    /// For everyone, as opposed to admins and jobs.
    #[serde(rename = "shared")]
    pub is_shared: bool,
    #[serde(skip)]
    pub body: String,
}

impl Skill {
    /// For admins and jobs.
    pub fn built_in(name: String, description: String, allowed_tools: Vec<String>, body: String) -> Self {
        Self { name, description, allowed_tools, path: "built in".into(), is_shared: false, body }
    }

    fn allows(&self, tool: &str) -> bool {
        // A skill that was written for another agent may allow everything, and not mean an account.
        self.allowed_tools.iter().any(|allowed| allowed != "*" && covers(allowed, tool))
    }

    fn is_for(&self, person: &Person) -> bool {
        self.is_shared || person.is_trusted()
    }
}

pub struct Skills {
    workspace: Workspace,
    /// They win over files of the same name.
    built_in: Vec<Skill>,
    /// Those that a person has only if one of their skills allows them.
    tools: Vec<Arc<dyn Tool>>,
    logged: Mutex<HashSet<String>>,
}

#[derive(Default)]
pub struct Found {
    pub skills: Vec<Skill>,
    /// Each names its file.
    pub faults: Vec<String>,
    /// Those whose name an earlier skill has.
    pub shadowed: Vec<Skill>,
}

impl Found {
    /// A shared skill can have the name of a built-in one, for those who do not get that.
    pub fn for_person(&self, person: &Person) -> Vec<Skill> {
        let mut skills = Vec::<Skill>::new();
        for skill in self.skills.iter().chain(&self.shadowed).filter(|skill| skill.is_for(person)) {
            skills.extend(skills.iter().all(|other| other.name != skill.name).then(|| skill.clone()));
        }
        skills
    }
}

impl Skills {
    pub fn new(workspace: Workspace, built_in: Vec<Skill>) -> Self {
        Self { workspace, built_in, tools: Vec::new(), logged: Mutex::default() }
    }

    pub fn unlocking(self, tools: Vec<Arc<dyn Tool>>) -> Self {
        Self { tools, ..self }
    }

    pub fn scan(&self) -> Found {
        let Workspace { home, root, .. } = &self.workspace;
        let in_home =
            [("skills", true), ("system-skills", false)].map(|(name, is_shared)| (home.join(name), is_shared, false));
        let in_workspace = [".claude/skills", ".codex/skills", "skills"].map(|name| (root.join(name), false, true));
        let mut found = Found { skills: self.built_in.clone(), ..Found::default() };
        for (folder, is_shared, is_fenced) in in_home.into_iter().chain(in_workspace) {
            for path in skill_files(&folder) {
                match self.text_of(&path, is_fenced).and_then(|text| file::parse(&text, &path, is_shared)) {
                    Ok(skill) if skill.name.eq_ignore_ascii_case(HIDDEN) => {}
                    Ok(skill) if found.skills.iter().any(|other| other.name == skill.name) => {
                        found.shadowed.push(skill)
                    }
                    Ok(skill) => found.skills.push(skill),
                    Err(fault) => found.faults.push(fault),
                }
            }
        }
        found
    }

    /// A link in the workspace may have come with a cloned project, so it is held to the fence.
    fn text_of(&self, path: &Path, is_fenced: bool) -> Result<String, String> {
        let name = path.display();
        let fenced = || {
            let (fence, given) = (self.workspace.fence()?, path.to_string_lossy());
            if !fence.is_in_skill_folder(&fence.locate(&given)?) {
                return Err(format!(
                    "{name}: it links to a place that commands can change; move it into the skill folder"
                ));
            }
            fence.read(&given)
        };
        let bytes = match is_fenced.then(fenced).transpose()? {
            Some(Content::File(bytes)) => bytes,
            _ => std::fs::read(path).map_err(|error| format!("{name}: {error}"))?,
        };
        if bytes.len() > MAX_SKILL_BYTES {
            return Err(format!(
                "{name}: it is over the limit of {MAX_SKILL_BYTES} bytes; move details into files beside it"
            ));
        }
        text::decode(&bytes).ok_or_else(|| format!("{name}: it is not text; save it as UTF-8"))
    }
}

/// `NAME/SKILL.md` and `NAME.md`, in order of name.
fn skill_files(folder: &Path) -> Vec<PathBuf> {
    let entries = |folder: &Path| std::fs::read_dir(folder).into_iter().flatten().flatten().map(|entry| entry.path());
    let is_named = |path: &Path, name: &str| path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name));
    let file_for = |path: PathBuf| match path.is_dir() {
        true => entries(&path).find(|file| is_named(file, "SKILL.md")),
        false => (path.extension().is_some_and(|end| end == "md") && !is_named(&path, "README.md")).then_some(path),
    };
    let mut files: Vec<_> = entries(folder).filter_map(file_for).filter(|path| path.is_file()).collect();
    files.sort();
    files
}

#[async_trait]
impl Shelf for Skills {
    fn catalogue(&self, run: &Run) -> Option<(String, Arc<dyn Tool>)> {
        let mut found = self.scan();
        if let Ok(mut logged) = self.logged.lock() {
            found
                .faults
                .drain(..)
                .filter(|fault| logged.insert(fault.clone()))
                .for_each(|fault| tracing::warn!("a skill is left out: {fault}"));
        }
        let mut skills = found.for_person(&run.person);
        for skill in skills.iter_mut().filter(|skill| skill.allowed_tools.iter().any(|name| name.ends_with('*'))) {
            let covered =
                Vec::from_iter(self.tools.iter().map(|tool| tool.spec().name).filter(|name| skill.allows(name)));
            skill.allowed_tools.extend(covered);
        }
        let list: String = skills.iter().map(|skill| format!("\n- {}: {}", skill.name, skill.description)).collect();
        let text = format!("Skills. When one fits the request, call loadSkill first and follow what it returns.{list}");
        (!skills.is_empty()).then(|| (text, Arc::new(LoadSkill(skills)) as Arc<dyn Tool>))
    }

    async fn tool(&self, name: &str, run: &Run) -> Option<Result<Arc<dyn Tool>, String>> {
        let tool = self.tools.iter().find(|tool| tool.spec().name == name)?;
        self.scan().for_person(&run.person).iter().any(|skill| skill.allows(name)).then(|| Ok(tool.clone()))
    }
}

impl SkillIndex for Skills {
    fn visible_to(&self, person: &Person) -> Vec<SkillName> {
        let skills = self.scan().for_person(person).into_iter();
        skills.map(|Skill { name, description, is_shared, .. }| SkillName { name, description, is_shared }).collect()
    }
}

/// Holds only the skills that its run's person may see.
struct LoadSkill(Vec<Skill>);

#[async_trait]
impl Tool for LoadSkill {
    fn spec(&self) -> ToolSpec {
        spec("loadSkill", "Load a skill's instructions.", &["name"], json!({"name": {"type": "string"}}))
    }

    fn effects(&self) -> &'static [Effect] {
        &[]
    }

    async fn call(&self, arguments: &Map<String, Value>, _: &Call) -> Result<ToolOutput, String> {
        let name = Args(arguments).text(&["name", "skill"])?;
        let skill = self.0.iter().find(|skill| skill.name.eq_ignore_ascii_case(name.trim()));
        let skill = skill.ok_or_else(|| format!("There is no skill named {name}. Use a name from the list."))?;
        let folder = skill.path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let files =
            folder.map(|folder| format!("\n\n[The skill's files are in {}]", folder.display())).unwrap_or_default();
        Ok(ToolOutput { unlocks: skill.allowed_tools.clone(), ..format!("{}{files}", skill.body).into() })
    }
}
