//! Writes a task out as coding_agent kept it, for scripts that read `contexts/`.

use std::path::{Path, PathBuf};
use std::{fs, io};

use banto_core::Step;
use banto_core::text::tokens;
use serde_json::{Value, json};

use crate::Tasks;
use crate::config::Product;
use crate::task::{Status, Task};

impl Tasks {
    /// Returns the task's folder. Steps have no times of their own there, so all carry the task's.
    pub async fn write_context(&self, task: &Task, base: &Path) -> io::Result<PathBuf> {
        let (id, state) = (task.id.as_str(), state_of(task.status));
        let folder = base.join(state).join(id);
        for other in ["running", "paused", "completed"] {
            let _ = fs::remove_dir_all(base.join(other).join(id));
        }
        fs::create_dir_all(folder.join("planning"))?;
        let time = jiff::Timestamp::from_millisecond(task.created_at)
            .map_err(io::Error::other)?
            .strftime("%FT%T%.6f+00:00")
            .to_string();
        let (mut messages, mut summaries, mut model) = (Vec::new(), Vec::new(), String::new());
        for entry in self.parts.store.steps(&task.id).await.map_err(io::Error::other)? {
            let lines = match entry.step {
                Step::Said { text, .. } => vec![("user", text, None)],
                Step::Replied(reply) => {
                    model = reply.model;
                    let call = |call: &banto_core::ToolCall| json!({"role": "assistant", "content": null, "function_call": {"name": call.name, "arguments": call.arguments.to_json().to_string()}});
                    let texts = Some(reply.text)
                        .filter(|text| !text.is_empty())
                        .into_iter()
                        .chain(reply.calls.iter().map(|each| call(each).to_string()));
                    texts.map(|text| ("assistant", text, None)).collect()
                }
                Step::ToolResult { result, .. } => {
                    vec![("user", format!("output: {}", json!(result.text)), Some(result.tool))]
                }
                Step::Summary { text, .. } => {
                    summaries.push((messages.len(), text));
                    continue;
                }
                _ => continue,
            };
            for (role, content, tool) in lines {
                let mut line = json!({"seq": messages.len() + 1, "role": role, "tokens": tokens(&content), "content": content, "timestamp": time});
                tool.into_iter().for_each(|tool| line["tool_name"] = tool.into());
                messages.push(line);
            }
        }
        summaries.extend(task.ended_at.map(|_| (messages.len(), task.progress.summary.clone())));
        let summary = |(id, (end, text)): (u32, &(usize, String))| json!({"id": id, "start_seq": 1, "end_seq": end, "summary": text, "summary_tokens": tokens(text), "timestamp": time});
        let (progress, key, user) = (&task.progress, self.task_key(task), &task.starter.login);
        let actions = (1..).zip(&progress.plan).map(
            |(number, step)| json!({"task_id": format!("task_{number}"), "purpose": step.text, "status": step.state}),
        );
        let plan = json!({
            "goal_understanding": {"main_objective": progress.goal, "success_criteria": progress.criteria},
            "action_plan": {"actions": Value::from_iter(actions)},
            "selected_environment": {"name": progress.environment, "setup_commands": progress.setup},
        });
        let plan = json!({"type": "plan", "timestamp": time, "issue_id": task.request.at.number.to_string(), "task_uuid": id, "plan": plan});

        let write = |name: &str, lines: Vec<Value>| {
            fs::write(folder.join(name), lines.iter().map(|line| format!("{line}\n")).collect::<String>())
        };
        write(
            "metadata.json",
            vec![json!({"uuid": id, "task_key": key, "created_at": time, "config": {"model": model}, "user": user})],
        )?;
        write("summaries.jsonl", (1..).zip(&summaries).map(summary).collect())?;
        write("messages.jsonl", messages)?;
        write(&format!("planning/{id}.jsonl"), Vec::from_iter((!progress.plan.is_empty()).then_some(plan)))?;
        if task.status == Status::Paused {
            write(
                "task_state.json",
                vec![
                    json!({"task_key": key, "uuid": id, "user": user, "status": "paused", "context_path": folder.to_string_lossy()}),
                ],
            )?;
        }
        Ok(folder)
    }

    fn task_key(&self, Task { request, .. }: &Task) -> Value {
        let (at, product) = (&request.at, self.site(&request.forge).map(|site| site.config.product));
        let (owner, repo) = at.repo.split_once('/').unwrap_or_default();
        let forge = if product == Some(Product::Gitea) { "gitea" } else { "github" };
        match (product, at.is_pull) {
            (Some(Product::GitLab), false) => {
                json!({"type": "gitlab_issue", "project_id": at.repo, "issue_iid": at.number})
            }
            (Some(Product::GitLab), true) => {
                json!({"type": "gitlab_merge_request", "project_id": at.repo, "mr_iid": at.number})
            }
            (_, is_pull) => {
                json!({"type": format!("{forge}_{}", if is_pull { "pull_request" } else { "issue" }), "owner": owner, "repo": repo, "number": at.number})
            }
        }
    }
}

fn state_of(status: Status) -> &'static str {
    match status {
        Status::Queued | Status::Running | Status::Waiting => "running",
        Status::Paused => "paused",
        Status::Done | Status::Failed | Status::Stopped => "completed",
    }
}
