//! The container images that come with banto. A project in several languages gets one that is put together from them,
//! which has a name such as `python+node`.

use crate::project::Tree;

pub(crate) struct Environment {
    pub name: &'static str,
    dockerfile: &'static str,
    /// Any of these at the top of a repository speaks for it.
    signs: &'static [&'static str],
    /// What another image copies from this one to have its language, and the instruction that follows.
    folders: &'static [&'static str],
    then: &'static str,
}

/// The first that fits is the base. Any but the first can be copied into another.
pub(crate) const ENVIRONMENTS: [Environment; 6] = [
    Environment {
        name: "rust",
        dockerfile: include_str!("../environments/rust.Dockerfile"),
        signs: &["Cargo.toml"],
        folders: &[],
        then: "",
    },
    Environment {
        name: "go",
        dockerfile: include_str!("../environments/go.Dockerfile"),
        signs: &["go.mod"],
        folders: &["/usr/local/go"],
        then: "ENV GOTOOLCHAIN=auto PATH=/usr/local/go/bin:$PATH",
    },
    Environment {
        name: "miniforge",
        dockerfile: include_str!("../environments/miniforge.Dockerfile"),
        signs: &CONDA_FILES,
        folders: &["/opt/conda"],
        then: "ENV PATH=/opt/conda/bin:$PATH",
    },
    Environment {
        name: "python",
        dockerfile: include_str!("../environments/python.Dockerfile"),
        signs: &["pyproject.toml", "setup.py", "requirements.txt"],
        folders: &["/usr/local"],
        then: "RUN ldconfig",
    },
    Environment {
        name: "node",
        dockerfile: include_str!("../environments/node.Dockerfile"),
        signs: &["package.json"],
        folders: &["/usr/local", "/opt"],
        then: "",
    },
    Environment {
        name: "ruby",
        dockerfile: include_str!("../environments/ruby.Dockerfile"),
        signs: &["Gemfile"],
        folders: &["/usr/local"],
        then: "RUN apt-get update && apt-get install --yes --no-install-recommends libyaml-0-2 && ldconfig",
    },
];
pub(crate) const CONDA_FILES: [&str; 3] = ["environment.yml", "environment.yaml", "condaenv.yaml"];

pub(crate) struct Build {
    pub image: String,
    pub dockerfile: String,
}

/// The names of those that a repository's files speak for.
pub(crate) fn wanted_by(tree: &Tree) -> Vec<&'static str> {
    let fits = |each: &&Environment| each.signs.iter().any(|name| tree.has(name));
    let mut names = Vec::from_iter(ENVIRONMENTS.iter().filter(fits).map(|each| each.name));
    // conda brings its own Python.
    if names.contains(&"miniforge") {
        names.retain(|name| *name != "python");
    }
    names
}

pub(crate) fn image_of(name: &str) -> String {
    format!("localhost/banto-task-{}", name.replace('+', "-"))
}

/// What has to be built, in order, for an image. Nothing, if it is not one of banto's.
pub(crate) fn builds_for(image: &str) -> Vec<Build> {
    let named = |name| ENVIRONMENTS.iter().find(|each| each.name == name);
    let parts = image.strip_prefix(&image_of("")).and_then(|names| names.split('-').map(named).collect());
    let parts: Vec<&Environment> = parts.unwrap_or_default();
    let own = |part: &&Environment| Build { image: image_of(part.name), dockerfile: part.dockerfile.into() };
    let mut builds = Vec::from_iter(parts.iter().map(own));
    if let [base, others @ ..] = &parts[..]
        && !others.is_empty()
    {
        let mut lines = vec![format!("FROM {}", image_of(base.name))];
        for Environment { name, folders, then, .. } in others {
            lines.extend(folders.iter().map(|folder| format!("COPY --from={} {folder} {folder}", image_of(name))));
            lines.push((*then).into());
        }
        builds.push(Build { image: image.into(), dockerfile: lines.join("\n") });
    }
    builds
}
