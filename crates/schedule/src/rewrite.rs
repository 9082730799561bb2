//! Carries a request's change over to a job's file.

use banto_core::{Notice, notice};
use banto_store::files::replace_private;

use crate::asker::Asker;
use crate::job::Job;
use crate::manage::{FileChange, Plan};
use crate::request::Draft;
use crate::{Jobs, file};

impl Jobs {
    /// What the request does not mention stays as the file has it.
    pub(crate) fn rewrite(
        &self,
        job: Job,
        draft: &Draft,
        body: &str,
        asker: &Asker,
        now: i64,
        plan: &mut Plan,
    ) -> Result<Job, Notice> {
        if draft.is_reminder == Some(true) {
            let name = &job.name;
            return Err(notice!(
                "`{name}` has a CRON.md, so it cannot be a reminder. Choose another name.",
                "`{name}` は CRON.md のジョブのため、リマインダーにできません。別の名前にしてください。",
            ));
        }
        let text = self.edited_file(&job.name, &draft.fields, Some(body))?;
        let terms = self.parse_job_file(&text, &self.file_of(&job.name), None, now).map_err(Notice::plain)?;
        self.check_place(&terms, &job.terms, asker)?;
        plan.files.extend((terms.text != job.terms.text).then(|| (job.name.clone(), FileChange::Copy)));
        plan.files.push((job.name.clone(), FileChange::Write(text)));
        Ok(job.with_terms(terms, now))
    }

    pub(crate) fn edited_file(
        &self,
        name: &str,
        changes: &[(String, String)],
        body: Option<&str>,
    ) -> Result<String, Notice> {
        let path = self.file_of(name);
        let edited = file::read(&path).map_err(Notice::plain)?.and_then(|text| file::edited(&text, changes, body));
        let path = path.display();
        edited
            .ok_or_else(|| notice!("{path} is broken. Mend it first.", "{path} が壊れています。先に修正してください。"))
    }

    /// A file that is put aside never takes the place of an earlier one.
    pub(crate) fn write_files(&self, files: &[(String, FileChange)]) -> Result<(), Notice> {
        for (name, change) in files {
            let path = self.file_of(name);
            let aside = |ending: &str| {
                let numbered = (2..).map(|number: u32| format!("{ending}{number}"));
                let mut paths =
                    [ending.to_owned()].into_iter().chain(numbered).map(|ending| path.with_added_extension(ending));
                paths.find(|free| !free.exists()).unwrap_or_default()
            };
            let written = match change {
                FileChange::Write(text) => replace_private(&path, text),
                FileChange::Copy => std::fs::copy(&path, aside("replaced")).map(drop),
                FileChange::PutAside => std::fs::rename(&path, aside("removed")),
            };
            let path = path.display();
            written.map_err(|error| {
                notice!(
                    "{path} cannot be written: {error}. The change lasts only until banto next reads that file, so make it there too.",
                    "{path} に書き込めません: {error}。この変更は次にファイルを読むまでしか続かないため、ファイルも修正してください。",
                )
            })?;
        }
        Ok(())
    }
}
