//! The phases in which the model thinks. Its answers are read leniently, since it is banto's checks that judge the work.

use std::time::Duration;

use banto_core::text::{json_in, preview};
use banto_core::{Notice, notice, now_ms};
use serde_json::Value;

use super::stage::Said;
use super::{Next, Outcomes, Trouble, Work, prompts};
use crate::markup::harmless;
use crate::task::{Errand, Phase, PlanStep, StepState};
use crate::texts;

/// How long a question stays open, unless the model is to assume an answer.
const ANSWER_PATIENCE: Duration = Duration::from_hours(14 * 24);
const MAX_FINDINGS: usize = 20;
const FINDING_CHARS: usize = 500;

impl Work<'_> {
    pub(super) async fn gather(&mut self) -> Outcomes {
        let answer = match self.think(prompts::GATHER).await? {
            Ok(answer) => answer,
            Err(next) => return Ok(next),
        };
        let (planning, questions) = (&self.tasks.config.planning, texts_in(&answer["questions"]));
        let is_unsure = answer["confidence"].as_f64().is_none_or(|confidence| confidence < planning.asks_below);
        if is_unsure && !questions.is_empty() && self.task.progress.counts.questions < planning.max_questions {
            return Ok(Next::Go(
                self.asking(Vec::from_iter(questions.iter().map(|question| format!("- {question}"))).join("\n")),
            ));
        }
        if let Some(what) = answer["understanding"].as_str() {
            self.note(&notice!("Understood as: {what}", "依頼の理解: {what}"));
        }
        Ok(Next::Go(Phase::Plan))
    }

    /// Ends when a comment comes, which [`Work::heed`] sees to.
    pub(super) async fn ask(&mut self, question: &str, since: i64, then: Phase) -> Outcomes {
        let (config, key) =
            (&self.tasks.config, format!("question/{}/{}", self.task.id, self.task.progress.counts.questions));
        if self.task.progress.asked.as_ref() != Some(&key) {
            self.site.post_once(self.task.talks_at(), None, &key, &self.tasks.say(&texts::question(question))).await?;
            let url = self
                .task
                .pull
                .as_ref()
                .filter(|pull| pull.at == *self.task.talks_at())
                .map_or(&self.task.request.url, |pull| &pull.url)
                .clone();
            self.announce(&notice!("❓ Waiting for an answer in {url}", "❓ {url} で回答を待っています"));
            self.task.progress.asked = Some(key);
        }
        let until = since + config.planning.assumes_after.unwrap_or(ANSWER_PATIENCE).as_millis() as i64;
        if now_ms() < until {
            // Each poll wakes it sooner.
            return Ok(Next::Wait(until.min(now_ms() + 5 * config.poll_interval.as_millis() as i64)));
        }
        if config.planning.assumes_after.is_none() {
            return Err(Trouble::Fatal(notice!(
                "Nobody answered the question in two weeks.",
                "質問への回答が 2 週間ありませんでした。"
            )));
        }
        self.task.progress.news.push(prompts::UNANSWERED.into());
        Ok(Next::Go(then))
    }

    pub(super) async fn plan(&mut self) -> Outcomes {
        let (config, tree) = (&self.tasks.config, self.checkout.tree("HEAD").await?);
        let choices = config.workshop.environments.iter().filter(|_| self.tasks.backend().is_container());
        let choices = Vec::from_iter(choices.map(|(name, _)| name.as_str()));
        let ask = prompts::plan(
            config.planning.max_steps,
            &choices,
            &self.installer().commands(&tree),
            &self.checks().await?.commands,
        );
        let answer = match self.think(&ask).await? {
            Ok(answer) => answer,
            Err(next) => return Ok(next),
        };
        let (mut steps, progress) = (texts_in(&answer["steps"]), &mut self.task.progress);
        if steps.is_empty() && progress.counts.unread_plans == 0 {
            progress.counts.unread_plans += 1;
            progress.news.push(prompts::PLAN_AGAIN.into());
            return Ok(Next::Go(Phase::Plan));
        }
        steps.extend(steps.is_empty().then(|| prompts::WHOLE_REQUEST.into()));
        (progress.goal, progress.criteria) =
            (answer["goal"].as_str().unwrap_or_default().into(), texts_in(&answer["criteria"]));
        progress.setup = texts_in(&answer["setup"]);
        if progress.checks.is_empty() {
            progress.checks = texts_in(&answer["checks"]);
        }
        // An image for several languages already has the one that the model asks for.
        let is_in_use =
            |name: &str| progress.environment.iter().flat_map(|own| own.split('+')).any(|part| part == name);
        if let Some(name) = answer["environment"].as_str().filter(|name| choices.contains(name) && !is_in_use(name)) {
            (progress.environment, self.workshop) = (Some(name.into()), None);
        }
        self.replace_open_steps(steps)?;
        let count = self.task.progress.plan.len();
        self.announce(&notice!("📋 Made a plan. Steps: {count}.", "📋 計画を立てました。ステップ数: {count}。"));
        Ok(Next::Go(Phase::SetUp))
    }

    pub(super) async fn mend_set_up(&mut self, output: &str) -> Outcomes {
        match self.think(&prompts::mend_setup(output, &self.task.progress.setup)).await? {
            Ok(answer) => self.task.progress.setup = texts_in(&answer["setup"]),
            Err(next) => return Ok(next),
        }
        Ok(Next::Go(Phase::SetUp))
    }

    pub(super) async fn execute(&mut self) -> Outcomes {
        let plan = &self.task.progress.plan;
        let Some(index) = plan.iter().position(|step| step.state == StepState::Open) else {
            return Ok(Next::Go(if self.tasks.config.planning.max_verifications > 0 {
                Phase::Verify
            } else {
                Phase::Commit
            }));
        };
        let step = plan[index].text.clone();
        let reply = match self.stage(&prompts::execute(index + 1, plan.len(), &step)).await? {
            Said::Reply(reply) => reply,
            Said::Question(question) => return Ok(Next::Go(self.asking(question))),
            Said::GaveUp(why) => return Ok(Next::Go(Phase::Replan { why })),
        };
        self.snapshot(&step).await?;
        let number = index + 1;
        self.note(&notice!("Step {number}: {reply}", "ステップ {number}: {reply}"));
        let progress = &mut self.task.progress;
        (progress.plan[index].state, progress.summary) = (StepState::Done, reply);
        progress.counts.executed += 1;
        let is_time = |every: u64| {
            progress.is_steered || (progress.counts.executed.is_multiple_of(every) && number < progress.plan.len())
        };
        Ok(Next::Go(if self.tasks.config.planning.reflects_every.is_some_and(is_time) {
            Phase::Reflect
        } else {
            Phase::Execute
        }))
    }

    pub(super) async fn reflect(&mut self) -> Outcomes {
        if self.task.progress.counts.revisions >= self.tasks.config.planning.max_revisions {
            return Ok(Next::Go(Phase::Execute));
        }
        let left = Vec::from_iter(self.task.progress.plan.iter().filter(|step| step.state == StepState::Open));
        let answer = match self.think(&prompts::reflect(&left)).await? {
            Ok(answer) => answer,
            Err(next) => return Ok(next),
        };
        self.task.progress.is_steered = false;
        for finding in texts_in(&answer["findings"]) {
            self.keep_finding(&notice!("On reflection: {finding}", "振り返り: {finding}"));
        }
        if answer["on_track"] == false && answer["steps"].is_array() {
            self.task.progress.counts.revisions += 1;
            self.replace_open_steps(texts_in(&answer["steps"]))?;
            self.note(&notice!("Revised the plan.", "計画を見直しました。"));
        }
        Ok(Next::Go(Phase::Execute))
    }

    pub(super) async fn replan(&mut self, why: &str) -> Outcomes {
        let (planning, progress) = (&self.tasks.config.planning, &self.task.progress);
        let Some(index) = progress.plan.iter().position(|step| step.state == StepState::Open) else {
            return Ok(Next::Go(Phase::Execute));
        };
        let (step, number) = (progress.plan[index].text.clone(), index + 1);
        let answer = match progress.counts.retries + progress.counts.new_plans < planning.max_replans {
            true => self.stage(&prompts::replan(&step, why)).await?,
            false => Said::GaveUp(String::new()),
        };
        let answer = match answer {
            Said::Reply(reply) => json_in(&reply).unwrap_or_default(),
            Said::Question(question) => return Ok(Next::Go(self.asking(question))),
            Said::GaveUp(_) => Value::Null,
        };
        let failure = notice!("Step {number} failed: {why}", "ステップ {number} は失敗しました: {why}");
        self.note(&failure);
        let is_sure = answer["confidence"].as_f64().is_none_or(|confidence| confidence >= planning.replans_from);
        let (steps, progress) = (texts_in(&answer["steps"]), &mut self.task.progress);
        progress.plan[index].state = StepState::Failed;
        match answer["decision"].as_str().filter(|_| is_sure) {
            Some("retry") if progress.counts.retries < planning.max_retries => {
                progress.counts.retries += 1;
                progress.plan[index].state = StepState::Open;
            }
            Some("replan") if progress.counts.new_plans < planning.max_new_plans && !steps.is_empty() => {
                progress.counts.new_plans += 1;
                self.replace_open_steps(steps)?;
            }
            _ if planning.continues_on_error => {}
            _ => return Err(Trouble::Fatal(failure)),
        }
        Ok(Next::Go(Phase::Execute))
    }

    pub(super) async fn verify(&mut self) -> Outcomes {
        let answer = match self.think(&prompts::verify(&self.task.progress.goal, &self.task.progress.criteria)).await? {
            Ok(answer) => answer,
            Err(next) => return Ok(next),
        };
        let (mut steps, progress) = (texts_in(&answer["steps"]), &mut self.task.progress);
        progress.counts.verifications += 1;
        answer["summary"].as_str().into_iter().for_each(|summary| progress.summary = summary.into());
        if answer["passed"] != false && answer["passed"] != "false" {
            return Ok(Next::Go(Phase::Commit));
        }
        let left = steps.join("; ");
        let unfinished = notice!(
            "The model's own review found the work unfinished. {left}",
            "モデル自身の検証で、未完了と判定されました。{left}"
        );
        if progress.counts.verifications >= self.tasks.config.planning.max_verifications {
            return Err(Trouble::Fatal(unfinished));
        }
        self.keep_finding(&unfinished);
        steps.extend(steps.is_empty().then(|| prompts::WHOLE_REQUEST.into()));
        self.replace_open_steps(steps).map(|()| Next::Go(Phase::Execute))
    }

    pub(super) async fn run_errand(&mut self, errand: &Errand) -> Outcomes {
        let (progress, title) = (&self.task.progress, self.task.request.title.clone());
        let ran = progress.proof.iter().flat_map(|proof| proof.failed_setup.iter().chain(&proof.checks));
        let (ask, message) = match errand {
            Errand::Request => (prompts::REQUEST.into(), title.as_str()),
            Errand::Comments => (prompts::COMMENTS.into(), "Address comments"),
            Errand::Checks => (
                prompts::checks(&ran.filter(|ran| !ran.has_passed()).map(prompts::ran).collect::<String>()),
                "Fix failing checks",
            ),
            Errand::Tidy { ask } => (ask.clone(), "Tidy the change"),
            Errand::Ci { logs } => (prompts::ci(logs), "Fix CI"),
        };
        let reply = match self.stage(&ask).await? {
            Said::Reply(reply) => reply,
            Said::Question(question) => return Ok(Next::Go(self.asking(question))),
            Said::GaveUp(why) => return Err(Trouble::Fatal(gave_up(&why))),
        };
        self.snapshot(message).await?;
        self.note(&notice!("The model: {reply}", "モデル: {reply}"));
        match errand {
            Errand::Request => self.task.progress.summary = reply,
            Errand::Comments => self.task.progress.answer = reply,
            _ => {}
        }
        Ok(Next::Go(Phase::Commit))
    }

    pub(super) async fn snapshot(&self, message: &str) -> Outcomes<()> {
        Ok(self.checkout.snapshot(&self.message(message)).await?)
    }

    /// For a commit.
    pub(super) fn message(&self, text: &str) -> String {
        harmless(&preview(&self.tasks.parts.redactor.redact(text), 100))
    }

    /// A turn that is to end in JSON, which is null if it does not. The inner error is what to do in place of reading it.
    async fn think(&mut self, ask: &str) -> Outcomes<Result<Value, Next>> {
        match self.stage(ask).await? {
            Said::Reply(reply) => Ok(Ok(json_in(&reply).unwrap_or_default())),
            Said::Question(question) => Ok(Err(Next::Go(self.asking(question)))),
            Said::GaveUp(why) => Err(Trouble::Fatal(gave_up(&why))),
        }
    }

    fn keep_finding(&mut self, finding: &Notice) {
        self.note(finding);
        let findings = &mut self.task.progress.findings;
        findings.push(preview(&finding.english, FINDING_CHARS));
        findings.drain(..findings.len().saturating_sub(MAX_FINDINGS));
    }

    fn replace_open_steps(&mut self, steps: Vec<String>) -> Outcomes<()> {
        let (plan, most) = (&mut self.task.progress.plan, self.tasks.config.planning.max_steps);
        plan.retain(|step| step.state != StepState::Open);
        plan.extend(steps.into_iter().map(|text| PlanStep { text, state: StepState::Open }));
        match plan.len() {
            count if count > most => Err(Trouble::Fatal(notice!(
                "The plan has {count} steps, and {most} are allowed. Split the issue, or raise planning.max_subtasks.",
                "計画のステップ数 {count} が上限の {most} を超えています。Issue を分けるか、planning.max_subtasks を増やしてください。",
            ))),
            _ => Ok(()),
        }
    }
}

fn gave_up(why: &str) -> Notice {
    notice!("The model gave up: {why}", "モデルが作業を断念しました: {why}")
}

/// A list of texts, one text, or a list of objects whose longest text is the one that is meant.
pub(super) fn texts_in(value: &Value) -> Vec<String> {
    let texts = match value {
        Value::String(text) => vec![text.trim().to_owned()],
        Value::Array(items) => items.iter().flat_map(texts_in).collect(),
        Value::Object(fields) => {
            Vec::from_iter(fields.values().filter_map(Value::as_str).max_by_key(|text| text.len()).map(String::from))
        }
        _ => Vec::new(),
    };
    texts.into_iter().filter(|text| !text.is_empty()).collect()
}
