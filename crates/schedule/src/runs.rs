//! The runs that the scheduler queues: a job's own, and the messages about it.

use banto_core::{
    Amount, ConversationId, Duty, Input, Lane, NOTHING_TO_SAY, NewRun, Notice, Person, PersonId, Place, Role, notice,
    unique_id,
};
use banto_store::{JobWrite, NewOccurrence, Start};

use crate::job::Job;
use crate::terms::{Budget, Destination, Source, Task};
use crate::when::for_people;
use crate::{Jobs, Result};

impl Jobs {
    pub(crate) fn occurrence(&self, job: &Job, due_at: i64, start: Start, times: i64) -> NewOccurrence {
        let run = matches!(start, Start::OnTime | Start::Late | Start::ByHand).then(|| self.run_of(job, due_at, start));
        NewOccurrence { job: job.name.clone(), owner: job.terms.owner.id.clone(), due_at, start, times, run }
    }

    /// The role that the settings or the console give an account now. `None` if they have no say in it.
    pub async fn role_now(&self, account: &PersonId) -> Result<Option<Role>> {
        if !account.is_console() {
            return Ok(self.surroundings.role_of(account));
        }
        Ok(Some(self.store.user_for(account).await?.map_or(Role::Guest, |user| user.role())))
    }

    /// Why the job may not run, if its owner has lost the role that it takes.
    pub(crate) async fn lacks_authority(&self, Job { terms, .. }: &Job) -> Result<Option<Notice>> {
        let (owner, role) = (&terms.owner.id, self.role_now(&terms.owner.id).await?);
        let is_enough =
            role.is_none_or(|role| role == Role::Admin || (role == Role::Member && terms.is_own_reminder()));
        Ok((!is_enough).then(|| {
            notice!(
                "Its owner, {owner}, no longer has the role that it needs.",
                "所有者 {owner} に必要な権限がなくなりました。"
            )
        }))
    }

    /// What a job with this `budget` may spend in a day.
    pub(crate) fn or_default(&self, budget: Budget) -> Budget {
        Budget { tokens: budget.tokens.or(self.config.daily_tokens), ..budget }
    }

    /// A line for the report channel. One with the same `key` is not posted twice.
    pub(crate) fn report(&self, key: Option<String>, line: &Notice) -> Option<JobWrite> {
        let to = Destination::Place(self.surroundings.report_place()?);
        Some(JobWrite::Queue(NewRun {
            source_id: key,
            ..self.message(&to, Person::system(), Duty::default(), line.text(self.lang))
        }))
    }

    /// The operator's jobs were asked for nowhere, and a job's own place may be what has gone wrong. Without a report
    /// channel, such news goes to the terminal too.
    pub(crate) fn tell_owner(&self, job: &Job, notice: &Notice, is_cut_off: bool) -> Vec<JobWrite> {
        let (terms, report_place) = (&job.terms, self.surroundings.report_place());
        let terminal = Destination::Place(Place::terminal(&ConversationId::terminal()));
        let mut places = match &terms.owner_at {
            Some(at) if is_cut_off && terms.to == terms.owner_at && report_place.is_none() => vec![at, &terminal],
            Some(at) => vec![at],
            None if report_place.is_some() => Vec::new(),
            None => terms.to.iter().chain([&terminal]).collect(),
        };
        places.dedup();
        let duty = Duty { job: job.name.clone(), pings: true, ..Duty::default() };
        let tell = |to| JobWrite::Queue(self.message(to, terms.owner.clone(), duty.clone(), notice.text(self.lang)));
        places.into_iter().map(tell).collect()
    }

    pub(crate) fn message(&self, to: &Destination, person: Person, duty: Duty, text: &str) -> NewRun {
        let (conversation, place) = match to {
            Destination::Place(place) => (ConversationId::new("schedule"), Some(place.clone())),
            Destination::Conversation(conversation) => (conversation.clone(), None),
        };
        NewRun::report(conversation, place, person, duty, self.redactor.redact(text))
    }

    fn run_of(&self, job: &Job, due_at: i64, start: Start) -> NewRun {
        let (Job { name, terms, .. }, zone) = (job, &job.terms.zone);
        let due = for_people(due_at, &terms.zone());
        let duty = Duty { job: name.clone(), ..Duty::default() };
        let (audience, untrusted) = (terms.audience.clone(), terms.untrusted);
        if let (Task::Reminder, Some(to)) = (terms.task, &terms.to) {
            let late = notice!(
                "\n(Late: this was due at {due}, {zone}.)",
                "\n（遅れての通知です。予定は {due}、{zone} でした。）"
            );
            let text = terms.posts.clone().unwrap_or_else(|| format!("⏰ {}", terms.text));
            let text = text + if start == Start::Late { late.text(self.lang) } else { "" };
            let message = self.message(
                to,
                terms.owner.clone(),
                Duty { pings: terms.is_own_reminder() && terms.posts.is_none(), ..duty },
                &text,
            );
            return NewRun { kind: terms.task.kind(), audience, untrusted, ..message };
        }

        let late = if start == Start::Late { ", and is running late" } else { "" };
        let reply = match terms.to {
            Some(_) => "Your reply is delivered as it is, so do not post it with a tool",
            None => "Your reply is only logged: people see only what you post with a tool",
        };
        let note = format!(
            "This is the scheduled job \"{name}\". It was due at {due} ({zone}){late}. Do it now: it is scheduled already, and nobody is here \
             to answer questions. {reply}. If there is nothing worth saying, reply with {NOTHING_TO_SAY} alone."
        );
        let maker = terms.made_by.iter().map(|maker| (&maker.name, maker.budget));
        let budgets = [(name, terms.budget)].into_iter().chain(maker).map(|(job, budget)| {
            let Budget { tokens, micros } = self.or_default(budget);
            let tokens = tokens.map_or(i64::MAX, |tokens| tokens as i64);
            (job.clone(), Amount { tokens, micros: micros.unwrap_or(i64::MAX) })
        });
        let tells = match &terms.to {
            Some(Destination::Conversation(conversation)) => Some(conversation.clone()),
            _ => None,
        };
        let duty = Duty { tools: terms.tools.clone(), budgets: budgets.collect(), note, tells, ..duty };
        // A history goes on only for the same readers. A name can be used again, and a file can name another channel.
        let conversation = match (terms.keeps_history, terms.source, terms.place()) {
            (true, Source::File, None) => format!("cron:{name}"),
            (true, Source::File, Some(place)) => format!("cron:{name}:{place}"),
            (true, ..) => format!("cron:{name}:{}", job.created_at),
            (false, ..) => format!("cron:{name}:{}", unique_id()),
        };
        let input = Input { duty: Some(Box::new(duty)), ..Input::text(&terms.text) };
        let person = Person { role: Role::System, ..terms.owner.clone() };
        NewRun {
            kind: terms.task.kind(),
            audience,
            untrusted,
            lane: Lane::Background,
            place: terms.place().cloned(),
            ..NewRun::message(ConversationId::new(conversation), person, input)
        }
    }
}
