//! Puts a haul into the home. An import that was cut off can be run again.

use std::collections::BTreeMap;

use banto_core::crypto::{sha256, short_sha256};
use banto_core::{Audience, Person, Picks, Redactor, Role, RunKind};
use banto_memory::{MAX_ENTRY_BYTES, Source};
use banto_schedule::Arrival;
use banto_store::{Adopted, Change, PastRun, Store};

use super::files::{add_file, add_settings, destination};
use super::haul::{FoundTask, Haul, Record};
use super::ledger::Ledger;
use super::users::add_users;
use crate::cli::Import;
use crate::config::Config;
use crate::engines::ModelChoice;
use crate::fault::Fault;
use crate::services::{self, Services};

const RECORDS_AT_ONCE: usize = 500;

/// Returns how many things were new. In a dry run, `config` is that of a scratch home, and no workspace is copied there.
pub async fn apply(haul: &mut Haul, config: &Config, store: &Store, import: &Import) -> Result<usize, Fault> {
    let ledger = &mut Ledger { store, program: import.program.name(), added: 0 };
    // With PostgreSQL, nothing else would show that the home is banto's and not the old program's.
    config.home.create()?;
    std::fs::create_dir_all(config.home.locks()).map_err(|error| config.home.unusable(&error))?;
    add_settings(haul, config, ledger).await?;
    let config = Config::load(&config.flags)?;
    let config = &Config { redactor: haul.redactor(&config.redactor), ..config };
    for (path, content) in haul.files.iter().filter(|(path, _)| !import.dry_run || !path.starts_with("workspace")) {
        add_file(path, &destination(config, path), content, ledger, &mut haul.report).await?;
    }

    let models = ModelChoice::none(config)?;
    let services = Services::new(config, store, &models.client, None);
    add_people(haul, ledger).await?;
    add_records(haul, &services, ledger).await?;
    if let Some((text, day)) = &haul.kept_notes {
        let source = Source::of(&Person::operator(), &Audience::Everyone, None, false);
        let adopt = async || Ok(Ok(services.memory.adopt_notes(text, &source, *day).await?));
        ledger.once(("core memory's notes", &sha256(text)), &mut haul.report, adopt).await?;
    }
    add_history(haul, config, &services, ledger).await?;
    add_engines(haul, ledger).await?;
    add_tasks(haul, config, &services, ledger).await?;
    add_jobs(haul, &services, ledger).await?;
    add_users(haul, &services::accounts(config, store, &models), ledger).await?;

    haul.report.skipped.extend(
        services::skills(config).scan().faults.into_iter().chain(services.jobs.list(false).await?.1).map(|fault| {
            format!(
                "{} It is copied, and works once it is mended.",
                fault.replace(&format!("{}/", config.home.0.display()), "")
            )
        }),
    );
    store.sync_files().await?;
    Ok(ledger.added)
}

async fn add_people(Haul { people, links, report, .. }: &mut Haul, ledger: &mut Ledger<'_>) -> Result<(), Fault> {
    let store = ledger.store;
    for (id, name) in people {
        ledger.once((&format!("person {id}"), ""), report, async || Ok(Ok(store.introduce(id, name).await?))).await?;
    }
    for (alias, primary, note) in links {
        let link = async || {
            let is_linked = store.accounts(alias).await?.first() == Some(primary);
            let fault = if is_linked { None } else { store.link(alias, primary, note.as_deref()).await? };
            Ok(fault.map_or(Ok(()), |fault| Err(format!("The link from {alias} to {primary}: {fault}."))))
        };
        ledger.once((&format!("link {alias} {primary}"), ""), report, link).await?;
    }
    Ok(())
}

/// They are shared with everyone, as they were. A profile is trusted only for its own person, whose words it came from.
async fn add_records(haul: &Haul, services: &Services, ledger: &mut Ledger<'_>) -> Result<(), Fault> {
    let (operator, mut lines_by_subject) = (Person::operator(), BTreeMap::<String, String>::new());
    for some in haul.records.chunks(RECORDS_AT_ONCE) {
        let mut change = Change::new(&operator.id, "import");
        for Record { about, kind, day, text } in some {
            // A profile or a day may have grown since an earlier import, and then only its new lines come over.
            let subject = about.as_ref().map_or_else(|| format!("diary {day}"), |about| format!("{kind:?} {about}"));
            let known = ledger.version(&subject).await?.unwrap_or_default();
            let new = String::from_iter(text.split_inclusive('\n').filter(|line| !known.contains(&mark(line))));
            if !new.trim().is_empty() {
                let person = about.clone().map_or(operator.clone(), |id| Person { id, role: Role::Guest });
                let source = Source::of(&person, &Audience::Everyone, None, false);
                change.add.extend(parts(&new).map(|part| services.memory.new_record(&source, *kind, *day, part)));
                lines_by_subject.entry(subject).or_insert(known).extend(new.lines().map(mark));
            }
        }
        if !change.add.is_empty() {
            services.memory.revise(&change).await?;
        }
    }
    for (subject, lines) in lines_by_subject {
        ledger.note(&subject, &lines).await?;
    }
    Ok(())
}

/// The version of a profile or a day is the marks of the lines that have come over.
fn mark(line: &str) -> String {
    short_sha256(line.trim(), 6) + " "
}

fn parts(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let part;
        (part, text) = text.split_at(text.floor_char_boundary(MAX_ENTRY_BYTES));
        (!part.is_empty()).then_some(part)
    })
}

async fn add_history(
    haul: &mut Haul,
    config: &Config,
    services: &Services,
    ledger: &mut Ledger<'_>,
) -> Result<(), Fault> {
    let (store, report, redactor) = (ledger.store, &mut haul.report, &config.redactor);
    for run in &mut haul.runs {
        hide_secrets(run, redactor);
        let Some(id) = store.add_past_run(run).await? else { continue };
        if run.new.kind == RunKind::chat() {
            services.memory.index_past_turn(&id).await?;
        }
        ledger.added += 1;
    }
    for deed in &haul.deeds {
        ledger.added += usize::from(store.add_past_deed(deed).await?);
    }
    for place in &haul.followed {
        ledger
            .once((&format!("thread {place}"), ""), report, async || {
                Ok(Ok(store.follow(place, store.now().await?).await?))
            })
            .await?;
    }
    for (name, value) in &haul.states {
        // Where banto has moved on from the last import's value, its own stands.
        let what = format!("state {name}");
        let (own, last) = (store.state(name).await?, ledger.version(&what).await?);
        if own.is_none() || own == last {
            ledger.once((&what, value), report, async || Ok(Ok(store.set_state(name, value).await?))).await?;
        }
    }
    Ok(())
}

async fn add_engines(Haul { engines, report, .. }: &mut Haul, ledger: &mut Ledger<'_>) -> Result<(), Fault> {
    let store = ledger.store;
    for (conversation, cli) in engines {
        let what = format!("engine of {conversation}");
        let last = ledger.version(&what).await?.filter(|last| !last.is_empty());
        let change = async || {
            let own = store.picks(conversation).await?;
            // An engine that was chosen here stands, and so does one that a model was chosen for.
            if own.backend != *cli && own.backend == last && own.model.is_none() {
                store.set_picks(conversation, &Picks { backend: cli.clone(), ..own }).await?;
            }
            Ok(Ok(()))
        };
        ledger.once((&what, cli.as_deref().unwrap_or_default()), report, change).await?;
    }
    Ok(())
}

async fn add_jobs(haul: &mut Haul, services: &Services, ledger: &mut Ledger<'_>) -> Result<(), Fault> {
    for job in &haul.jobs {
        let (what, version) = (format!("job {}", job.name), sha256(job.meaning().as_bytes()));
        let (switch, position) = (format!("switch of {what}"), job.is_enabled.to_string());
        let arrival = match (ledger.version(&what).await?, ledger.version(&switch).await?) {
            (None, _) => Arrival::First,
            (Some(last), _) if last == version => continue,
            (Some(_), last) => Arrival::Again { is_switched: last.is_some_and(|last| last != position) },
        };
        match services.jobs.adopt(job, arrival).await? {
            Ok(()) => {
                ledger.note(&switch, &position).await?;
                ledger.note(&what, &version).await?;
            }
            Err(why) => haul.report.skipped.push(format!("Job {}: {why}.", job.name)),
        }
    }
    Ok(())
}

async fn add_tasks(
    haul: &mut Haul,
    config: &Config,
    services: &Services,
    ledger: &mut Ledger<'_>,
) -> Result<(), Fault> {
    for FoundTask { mut task, sources, fingerprint } in std::mem::take(&mut haul.tasks) {
        let (name, at) = (task.uuid.clone(), task.at.to_string());
        let counts = String::from_iter(sources.iter().map(|(_, count)| format!(" {count}")));
        let (what, version) = (format!("task {name}"), fingerprint + &counts);
        // The new copy takes the earlier one's place, so it must not know less.
        let last = ledger.version(&what).await?.unwrap_or_default();
        let had = last.split(' ').skip(1).map(|count| count.parse().unwrap_or(0));
        let lost = sources.iter().zip(had).find(|((_, count), had)| count < had).map(|((source, _), _)| source);
        task.steps.iter_mut().for_each(|(_, step)| step.hide_secrets(&config.redactor));
        let add = async || {
            if let Some(source) = lost {
                return Ok(Err(format!(
                    "Task {name} stays as it came over earlier, since {source} has less of it now."
                )));
            }
            Ok(match services.tasks.adopt(task).await? {
                Adopted::Stored => Ok(()),
                Adopted::Busy => Err(format!("Task {name}: banto has one of its own at work on {at}.")),
                Adopted::TakenUp => Err(format!("What has changed in task {name}, since banto has taken up {at}.")),
            })
        };
        ledger.once((&what, &version), &mut haul.report, add).await?;
    }
    Ok(())
}

fn hide_secrets(run: &mut PastRun, redactor: &Redactor) {
    run.result.iter_mut().chain([&mut run.new.input.text]).for_each(|text| redactor.redact_in_place(text));
    run.steps.iter_mut().for_each(|(_, step)| step.hide_secrets(redactor));
}
