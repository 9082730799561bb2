//! What a command can see. Every back end carries out this one plan.

use std::io;
use std::path::{Path, PathBuf};

use crate::SandboxConfig;
use crate::programs::passes_through;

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
pub(crate) fn plan(bounds: &Bounds, config: &SandboxConfig, system: bool) -> io::Result<Vec<Mount>> {
    bounds.reserved.iter().filter(|path| path.symlink_metadata().is_err()).try_for_each(std::fs::create_dir_all)?;
    let real = |paths: &[PathBuf], access| -> Vec<Mount> {
        paths.iter().filter_map(|path| Some(Mount { path: path.canonicalize().ok()?, access })).collect()
    };
    let mut mounts = vec![Mount { path: bounds.workspace.clone(), access: Access::Write }];
    mounts.extend(config.tenancy.iter().map(|tenancy| Mount { path: tenancy.home.clone(), access: Access::Write }));
    let mut hidden = real(&bounds.hidden, Access::Hide);
    mounts.extend(real(&[&bounds.read_only[..], &bounds.reserved].concat(), Access::Read));
    mounts.extend(real(&config.readable, Access::Read));
    if system {
        let home = std::env::home_dir().into_iter().flat_map(|home| TOOLCHAINS.iter().map(move |name| home.join(name)));
        let ca_file =
            config.network_environment.iter().filter(|(name, _)| name == "SSL_CERT_FILE").map(|(_, path)| path.into());
        // Under their own names, since /bin is often a link to /usr/bin and scripts need both.
        let paths = SYSTEM.iter().map(PathBuf::from).chain(home).chain(ca_file);
        // In the workspace, a command could have made one of them a link to something hidden.
        let paths = paths.filter(|path| path.exists() && !passes_through(path, &bounds.workspace));
        mounts.extend(paths.map(|path| Mount { path, access: Access::Read }));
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
