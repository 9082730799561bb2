//! The Compose files, as Compose itself reads them. Their images are not built here.

use std::fs;
use std::process::Command;

use banto_testkit::{Banto, assert_has};
use serde_json::{Value, json};

const SECRETS: &str = "DATABASE_PASSWORD=made@up/1\nRABBITMQ_PASSWORD=made-up-2\nENCRYPTION_KEY=made-up-key-number-3\nBANTO_API_TOKEN=made-up-token-number-4\n";
const HOST: &str = "DOCKER_GID=998\nDATA_PATH=/srv/data\nWORKSPACE_PATH=/srv/work\n";

fn compose(files: &[&str], edit: impl Fn(String) -> String) -> Result<Value, String> {
    let folder = tempfile::tempdir().unwrap();
    for file in fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../deploy")).unwrap().map(Result::unwrap) {
        let _ = fs::copy(file.path(), folder.path().join(file.file_name()));
    }
    let example = fs::read_to_string(folder.path().join("env.example")).unwrap();
    fs::write(folder.path().join(".env"), edit(example.replace("\nUID=\nGID=\n", "\nUID=1000\nGID=1000\n"))).unwrap();
    let mut command = Command::new(std::env::var("BANTO_TEST_COMPOSE").unwrap());
    command.env_clear().env("HOME", folder.path()).current_dir(folder.path());
    let output = command
        .args(files.iter().flat_map(|file| ["--file", file]))
        .args(["config", "--format=json"])
        .output()
        .unwrap();
    serde_json::from_slice(&output.stdout).map_err(|_| String::from_utf8_lossy(&output.stderr).into())
}

/// The settings that banto reads from a service's environment.
async fn settings_of(service: &Value) -> String {
    let variables = service["environment"].as_object().unwrap().iter().filter(|(name, _)| *name != "DATA_DIR");
    let banto = Banto::on_sqlite(env!("CARGO_BIN_EXE_banto"));
    variables
        .fold(banto, |banto, (name, value)| banto.env(name, value.as_str().unwrap()))
        .run(&["config"])
        .await
        .ok()
        .into()
}

#[tokio::test]
#[ignore = "needs Docker Compose at BANTO_TEST_COMPOSE"]
async fn compose_files_are_valid_and_give_banto_settings_that_it_takes() {
    assert_has(&compose(&["compose.yaml"], |env| env.replace("UID=1000", "UID=")).unwrap_err(), &["id -u"]);
    let alone = &compose(&["compose.yaml", "compose.sandbox.yaml"], |env| env).unwrap()["services"]["banto"];
    assert_eq!((&alone["user"], &alone["ports"][0]["host_ip"]), (&json!("1000:1000"), &json!("127.0.0.1")));
    assert!(!settings_of(alone).await.contains("postgresql://"));
    let open = compose(&["compose.yaml"], |env| env + "BIND_ADDRESS=0.0.0.0\n").unwrap();
    assert_eq!(open["services"]["banto"]["ports"][0]["host_ip"], "0.0.0.0");
    let moved = compose(&["compose.yaml"], |env| env + "PORT=8080\n").unwrap();
    assert_has(&settings_of(&moved["services"]["banto"]).await, &["http://127.0.0.1:8080"]);
    let dev = compose(&["compose.yaml", "compose.dev.yaml"], |env| env).unwrap();
    assert_eq!(dev["services"]["banto"]["build"]["target"], "dev");

    let files = ["compose.yaml", "compose.docker.yaml", "compose.workspace.yaml"];
    let hosted = &compose(&files, |env| env + HOST).unwrap()["services"]["banto"];
    let mounts = |service: &Value| {
        let each =
            |mount: &Value| format!("{}:{}", mount["source"].as_str().unwrap(), mount["target"].as_str().unwrap());
        Vec::from_iter(service["volumes"].as_array().unwrap().iter().map(each)).join(" ")
    };
    let engine = ["/srv/data:/srv/data", "/var/run/docker.sock:/var/run/docker.sock"];
    assert_has(&mounts(hosted), &[engine[0], engine[1], "/srv/work:/srv/work", "/.gitconfig:/home/banto/.gitconfig"]);
    assert_eq!((&hosted["environment"]["DATA_DIR"], &hosted["group_add"]), (&json!("/srv/data"), &json!(["998"])));
    assert_has(&settings_of(hosted).await, &["/srv/work", "docker"]);
    let team = compose(&["compose.team.yaml", "compose.team.docker.yaml"], |env| env + SECRETS + HOST).unwrap();
    assert_has(&mounts(&team["services"]["consumer"]), &engine);

    assert_has(&compose(&["compose.team.yaml"], |env| env).unwrap_err(), &["make one up"]);
    let team = &compose(&["compose.team.yaml", "compose.team.sandbox.yaml"], |env| env + SECRETS).unwrap()["services"];
    assert_eq!(team["consumer"]["security_opt"], alone["security_opt"]);
    assert_eq!((&team["consumer"]["ports"], &team["banto"]["ports"]), (&Value::Null, &alone["ports"]));
    for (service, role) in [("banto", "producer"), ("consumer", "consumer")] {
        assert_eq!(
            (&team[service]["command"], &team[service]["user"]),
            (&json!(["serve", "--role", role]), &alone["user"])
        );
        assert_has(&settings_of(&team[service]).await, &["postgresql://banto@postgres:5432/banto", "rabbitmq"]);
    }
}
