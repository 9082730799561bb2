//! The skills, as they are on disk now.

use super::prelude::*;

#[derive(Serialize, JsonSchema)]
pub struct SkillList {
    pub skills: Vec<SkillView>,
    /// What is wrong in skill files. Only admins get these.
    pub faults: Vec<String>,
}

#[derive(Serialize, JsonSchema)]
pub struct SkillView {
    pub name: String,
    pub description: String,
    /// For everyone, as opposed to admins and jobs.
    pub shared: bool,
    pub allowed_tools: Vec<String>,
    pub instructions: String,
    /// Only admins get it.
    pub path: Option<String>,
}

pub async fn list(visit: Arc<Visit>, (): ()) -> Result<Json<SkillList>> {
    let (found, redactor) = (visit.web.skills.scan(), &visit.web.redactor);
    let skills = found.for_person(&visit.person).into_iter().map(|skill| SkillView {
        name: skill.name,
        description: redactor.redact(skill.description),
        shared: skill.is_shared,
        allowed_tools: skill.allowed_tools,
        instructions: redactor.redact(skill.body),
        path: visit.is_admin().then(|| skill.path.display().to_string()),
    });
    let faults = found.faults.into_iter().filter(|_| visit.is_admin()).map(|fault| redactor.redact(fault));
    Ok(Json(SkillList { skills: skills.collect(), faults: faults.collect() }))
}
