//! The shape of the workspace.

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

#[test]
fn crates_depend_only_on_lower_layers() {
    let layers: [&[&str]; 8] = [
        &["core"],
        &["net", "local"],
        &["hub"],
        &["store", "models", "sandbox"],
        &["agent", "tools", "memory", "clis", "accounts"],
        &["runtime"],
        &["chat", "schedule", "forge", "social", "broker"],
        &["web"],
    ];
    let layer_of = |name: &str| layers.iter().position(|layer| layer.contains(&name)).unwrap();
    for folder in std::fs::read_dir(format!("{ROOT}/crates")).unwrap().map(Result::unwrap) {
        let name = folder.file_name().into_string().unwrap();
        let manifest = std::fs::read_to_string(folder.path().join("Cargo.toml")).unwrap();
        let dependencies = manifest.lines().filter_map(|line| line.strip_prefix("banto-")?.split('.').next());
        for dependency in dependencies.filter(|_| name != "banto") {
            assert!(layer_of(dependency) < layer_of(&name), "{name} must not depend on {dependency}");
            assert!(name != "agent" || dependency == "core", "an engine knows no database and no wire");
        }
    }
}

#[test]
fn there_is_one_tls_and_http_stack() {
    let lock = std::fs::read_to_string(format!("{ROOT}/Cargo.lock")).unwrap();
    let copies = |name| lock.matches(&format!("name = \"{name}\"\n")).count();
    assert_eq!(["rustls", "ring", "hyper", "reqwest"].map(copies), [1; 4]);
    assert_eq!(["aws-lc-rs", "openssl", "native-tls"].map(copies), [0; 3]);
}
