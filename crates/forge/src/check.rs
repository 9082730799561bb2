//! What `banto doctor` finds of the forges and the sandbox.

use banto_core::Finding;
use banto_sandbox::Backend;

use crate::Tasks;
use crate::config::{Product, Watched};
use crate::forges::Result;
use crate::site::Site;
use crate::workshop::Workshop;

impl Site {
    async fn check(&self) -> Result<Vec<Finding>> {
        let (config, me, bot) = (&self.config, self.me().await?, self.bot_name().await?);
        let (login, label, mut findings) = (&me.login, &config.labels.start.name, Vec::new());
        if login.is_empty() {
            return Ok(vec![Finding::Bad(format!(
                "{} does not say whose token it is. Check the address.",
                config.api_url
            ))]);
        } else if !me.is(bot) {
            findings.push(Finding::Doubt(format!(
                "the token is {login}'s, and the bot's name is {bot}. Unless that is meant, unset the name."
            )));
        }
        let can_push = async |name| -> Result<bool> {
            self.forge.repository(name).await?;
            Ok(me.id == 0 || self.forge.can_write(name, me).await?)
        };
        for Watched { name, .. } in &config.repositories {
            match can_push(name).await {
                Ok(true) => {}
                Ok(false) => findings
                    .push(Finding::Bad(format!("{login} cannot push to {name}. Give that account write access."))),
                Err(error) => findings.push(Finding::Bad(format!("{error}."))),
            }
        }
        for owner in &config.organisations {
            if self.forge.repositories(owner).await?.is_empty() {
                findings.push(Finding::Bad(format!(
                    "{login} sees no repository in {owner}. Check the name, and that account's access."
                )));
            }
        }
        let assigned = format!("takes what is labelled `{label}` and assigned to {bot}");
        findings.push(match (config.has_list(), config.product) {
            _ if !findings.is_empty() => return Ok(findings),
            (true, _) => Finding::Good(format!(
                "{login} watches for the label `{label}`; repositories: {}",
                self.repositories().await?.len()
            )),
            (false, Product::GitHub) => Finding::Good(assigned),
            (false, _) => Finding::Doubt(format!(
                "{assigned}. Anyone with an account there can add {bot} to a repository, so list yours."
            )),
        });
        Ok(findings)
    }
}

impl Tasks {
    /// For the doctor: each forge, and then what tasks need of this machine.
    pub async fn check(&self) -> Vec<(String, Finding)> {
        let mut findings = Vec::new();
        for site in &self.sites {
            let own = site.check().await.unwrap_or_else(|error| vec![Finding::Bad(format!("{error}."))]);
            findings.extend(own.into_iter().map(|finding| (site.config.name.clone(), finding)));
        }
        if !findings.is_empty() {
            findings.push(("tasks".into(), self.check_machine().await));
        }
        findings
    }

    async fn check_machine(&self) -> Finding {
        let (backend, folder) = (self.backend(), self.parts.folder.join("doctor"));
        if let Err(why) = banto_sandbox::find("git", &[]) {
            return Finding::Bad(format!("{why}. Install git 2.38 or later."));
        }
        let _ = std::fs::create_dir_all(folder.join("home"));
        let prepared = Workshop::new(self, &folder, None).prepare().await;
        let _ = std::fs::remove_dir_all(&folder);
        match (prepared, backend) {
            (Err(why), _) => Finding::Bad(self.say(&why)),
            (_, Backend::None) => {
                Finding::Doubt("with SANDBOX=none, a repository's commands can read banto's keys".into())
            }
            (_, backend) if backend.is_container() => Finding::Good(format!("commands run in {backend} containers")),
            _ => Finding::Good("commands run in the local sandbox, with no limit on CPU or memory".into()),
        }
    }
}
