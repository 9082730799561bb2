//! What a command can see. Every back end carries out this one plan.

use std::io;
use std::path::{Path, PathBuf};

use crate::programs::passes_through;
use crate::{Job, SandboxConfig};

const SYSTEM: &[&str] = &[
    "/usr",
    "/bin",
    "/sbin",
    "/lib",
    "/lib32",
    "/lib64",
    "/opt",
    "/etc",
    "/nix/store",
    "/run/systemd/resolve/stub-resolv.conf",
];
/// These matter when banto runs as root.
const SYSTEM_SECRETS: &[&str] =
    &["/etc/shadow", "/etc/shadow-", "/etc/gshadow", "/etc/gshadow-", "/etc/ssh", "/etc/ssl/private"];
/// Below the user's home. The rest of it is not there at all.
const TOOLCHAINS: &[&str] = &[
    ".rustup",
    ".cargo/bin",
    ".cargo/registry",
    ".cargo/git",
    ".pyenv",
    ".rbenv",
    ".nvm",
    ".volta",
    ".asdf",
    ".sdkman",
    ".local/bin",
    ".local/lib",
    ".local/share/mise",
    ".local/share/uv/python",
    "go/pkg/mod",
    ".m2/repository",
];

/// All paths are absolute.
#[derive(Clone, Debug)]
pub struct Bounds {
    pub workspace: PathBuf,
    /// Not to be read, unless the workspace or a readable path lies inside.
    pub hidden: Vec<PathBuf>,
    /// To be read and not changed, if they exist. They may lie in the workspace or outside it.
    pub read_only: Vec<PathBuf>,
    /// Folders in the workspace that are made if they are missing, so that a command cannot make them.
    pub reserved: Vec<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Access {
    Write,
    Read,
    Hide,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Mount {
    pub path: PathBuf,
    pub access: Access,
}

/// Outer paths come first, so that each mount overrides those before it. A container brings its own `system`.
pub(crate) fn plan(job: &Job, config: &SandboxConfig, system: bool) -> io::Result<Vec<Mount>> {
    let bounds = job.bounds;
    bounds.reserved.iter().filter(|path| path.symlink_metadata().is_err()).try_for_each(std::fs::create_dir_all)?;
    let real = |paths: &[PathBuf], access| -> Vec<Mount> {
        paths.iter().filter_map(|path| Some(Mount { path: path.canonicalize().ok()?, access })).collect()
    };
    let mut mounts = vec![Mount { path: bounds.workspace.clone(), access: Access::Write }];
    mounts.extend(config.tenancy.iter().map(|tenancy| Mount { path: tenancy.home.clone(), access: Access::Write }));
    let mut hidden = real(&bounds.hidden, Access::Hide);
    mounts.extend(real(&[&bounds.read_only[..], &bounds.reserved].concat(), Access::Read));
    mounts.extend(real(&config.readable, Access::Read));
    // In the workspace, a command could have made one of them a link to something hidden.
    let as_named = |path: PathBuf| {
        (path.exists() && !passes_through(&path, &bounds.workspace)).then_some(Mount { path, access: Access::Read })
    };
    let ca_file = config.network_environment.iter().filter(|(name, _)| name == "SSL_CERT_FILE");
    // A tenancy has a copy of its own.
    let needs_ca = system || (job.network && config.tenancy.is_none());
    mounts.extend(ca_file.filter(|_| needs_ca).filter_map(|(_, path)| as_named(path.into())));
    if system {
        let home = std::env::home_dir().into_iter().flat_map(|home| TOOLCHAINS.iter().map(move |name| home.join(name)));
        // Under their own names, since /bin is often a link to /usr/bin and scripts need both.
        mounts.extend(SYSTEM.iter().map(PathBuf::from).chain(home).filter_map(as_named));
        hidden.extend(real(&SYSTEM_SECRETS.iter().map(PathBuf::from).collect::<Vec<_>>(), Access::Hide));
    }
    // What lies below no mount is not there anyway.
    hidden.retain(|secret| mounts.iter().any(|mount| secret.path.starts_with(&mount.path)));
    mounts.extend(hidden);

    // Renaming a folder would carry what is guarded in it out from under its guard. A mount point cannot be renamed.
    let is_below = |path: &&Path| path.starts_with(&bounds.workspace);
    let parents = mounts.iter().flat_map(|mount| mount.path.ancestors().skip(1).take_while(is_below));
    let is_guarded = |path: &&Path| {
        mounts.iter().any(|mount| {
            mount.access != Access::Write && path.starts_with(&mount.path) && is_below(&mount.path.as_path())
        })
    };
    let parents: Vec<_> = parents
        .filter(|path| !is_guarded(path))
        .map(|path| Mount { path: path.into(), access: Access::Write })
        .collect();
    mounts.extend(parents);

    // For one path, the strictest access wins.
    mounts.sort_by(|a, b| a.path.cmp(&b.path).then(b.access.cmp(&a.access)));
    mounts.dedup_by(|later, earlier| later.path == earlier.path);
    Ok(mounts)
}
