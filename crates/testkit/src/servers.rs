//! A real PostgreSQL and a real RabbitMQ that one test has to itself, and so can crash and start again.

use std::fs::{self, File};
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use lapin::options::{BasicGetOptions, ConfirmSelectOptions, QueueDeclareOptions, QueueDeleteOptions};
use lapin::{BasicProperties, Channel, Connection, ConnectionProperties};
use rustix::process::{Pid, Signal, geteuid, kill_process, kill_process_group};
use tempfile::TempDir;

use crate::{Banto, until};

const PASSWORD: &str = "made-up/db-passw0rd";
const NOBODY: u32 = 65534;

pub struct Postgres {
    process: Option<Child>,
    folder: TempDir,
    port: u16,
    /// Its certificate, which is for 127.0.0.1 and signs itself.
    pub certificate: PathBuf,
}

pub struct Rabbit {
    process: Option<Child>,
    /// Erlang's name server. Started by RabbitMQ, it would stay behind.
    epmd: Child,
    folder: TempDir,
    /// For AMQP, the name server and Erlang's own protocol.
    ports: [u16; 3],
}

impl Postgres {
    /// It asks for a password, and offers TLS.
    pub async fn start() -> Self {
        let (folder, pair) =
            (TempDir::new().unwrap(), rcgen::generate_simple_self_signed(["127.0.0.1".into()]).unwrap());
        let certificate = folder.path().join("cert.pem");
        for (name, text) in [
            ("password", PASSWORD.into()),
            ("cert.pem", pair.cert.pem()),
            ("key.pem", pair.signing_key.serialize_pem()),
        ] {
            let path = folder.path().join(name);
            fs::write(&path, text).unwrap();
            fs::set_permissions(&path, fs::Permissions::from_mode(0o600)).unwrap();
            give_away(&path);
        }
        give_away(folder.path());
        let mut server = Self { process: None, folder, port: free_port(), certificate };
        let options =
            ["--auth=scram-sha-256", "--username=banto", "--pwfile=password", "--no-sync", "--encoding=UTF8", "data"];
        assert!(server.command("initdb").args(options).status().unwrap().success());
        server.resume().await;
        server
    }

    pub fn url(&self) -> String {
        format!("postgresql://banto:{}@127.0.0.1:{}/postgres", PASSWORD.replace('/', "%2F"), self.port)
    }

    /// With no checkpoint, so that it recovers from its log.
    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process(Pid::from_child(&process), Signal::QUIT);
            process.wait().unwrap();
        }
    }

    pub async fn resume(&mut self) {
        let port = format!("port={}", self.port);
        let settings = [
            "listen_addresses=127.0.0.1",
            &port,
            "unix_socket_directories=",
            "ssl=on",
            "ssl_cert_file=../cert.pem",
            "ssl_key_file=../key.pem",
        ];
        let mut command = self.command("postgres");
        self.process = Some(
            command
                .args(["-D", "data"])
                .args(settings.into_iter().flat_map(|setting| ["-c", setting]))
                .spawn()
                .unwrap(),
        );
        until_logged(self.folder.path(), "ready to accept connections").await;
    }

    fn command(&self, program: &str) -> Command {
        let mut command = logging_command(postgres_program(program), self.folder.path());
        if geteuid().is_root() {
            command.uid(NOBODY).gid(NOBODY);
        }
        command
    }
}

impl Rabbit {
    pub const QUEUE: &str = "coding_agent_tasks";
    pub const DEAD: &str = "coding_agent_tasks.dead";

    pub async fn start() -> Self {
        let (folder, ports) = (TempDir::new().unwrap(), [(); 3].map(|()| free_port()));
        fs::write(folder.path().join("rabbitmq.conf"), "distribution.listener.interface = 127.0.0.1\n").unwrap();
        let mut epmd = logging_command(rabbit_programs().join("epmd"), folder.path());
        let epmd = epmd
            .env("PATH", "/usr/bin:/bin")
            .args(["-address", "127.0.0.1", "-port", &ports[1].to_string()])
            .spawn()
            .unwrap();
        let mut server = Self { process: None, epmd, folder, ports };
        server.resume().await;
        server
    }

    pub fn crash(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = kill_process_group(Pid::from_child(&process), Signal::KILL);
            process.wait().unwrap();
        }
    }

    pub async fn resume(&mut self) {
        let (bin, folder, [amqp, epmd, erlang]) =
            (rabbit_programs(), self.folder.path(), self.ports.map(|port| port.to_string()));
        let mut command = logging_command(bin.join("rabbitmq-server"), folder);
        command.env("PATH", format!("{}:/usr/bin:/bin", bin.display())).env("HOME", folder).env("LANG", "C.UTF-8");
        command.env("RABBITMQ_MNESIA_BASE", folder.join("data")).env("RABBITMQ_LOG_BASE", folder);
        command
            .env("RABBITMQ_CONFIG_FILE", folder.join("rabbitmq.conf"))
            .env("RABBITMQ_ENABLED_PLUGINS_FILE", folder.join("plugins"));
        command.envs([
            ("RABBITMQ_NODENAME", "test@localhost"),
            ("RABBITMQ_NODE_IP_ADDRESS", "127.0.0.1"),
            ("RABBITMQ_LOGS", "-"),
        ]);
        command.envs([
            ("RABBITMQ_NODE_PORT", &*amqp),
            ("RABBITMQ_DIST_PORT", &erlang),
            ("ERL_EPMD_PORT", &epmd),
            ("ERL_EPMD_ADDRESS", "127.0.0.1"),
        ]);
        self.process = Some(command.process_group(0).spawn().unwrap());
        until_logged(folder, "Server startup complete").await;
    }

    /// As coding_agent does, which declares the queue each time.
    pub async fn publish(&self, body: &str) {
        let (_connection, channel) = self.channel().await;
        let durable = QueueDeclareOptions { durable: true, ..QueueDeclareOptions::default() };
        channel.queue_declare(Self::QUEUE.into(), durable, Default::default()).await.unwrap();
        channel.confirm_select(ConfirmSelectOptions::default()).await.unwrap();
        let persistent = BasicProperties::default().with_delivery_mode(2);
        let sent =
            channel.basic_publish("".into(), Self::QUEUE.into(), Default::default(), body.as_bytes(), persistent);
        assert!(sent.await.unwrap().await.unwrap().is_ack());
    }

    /// How many messages no consumer holds, and how many consumers there are.
    pub async fn depth(&self, queue: &str) -> (u32, u32) {
        let (_connection, channel) = self.channel().await;
        let passive = QueueDeclareOptions { passive: true, ..QueueDeclareOptions::default() };
        let queue = channel.queue_declare(queue.into(), passive, Default::default()).await.unwrap();
        (queue.message_count(), queue.consumer_count())
    }

    /// Empties a queue. Each message comes with its headers.
    pub async fn take(&self, queue: &str) -> Vec<String> {
        let ((_connection, channel), mut all) = (self.channel().await, Vec::new());
        while let Some(message) = channel.basic_get(queue.into(), BasicGetOptions { no_ack: true }).await.unwrap() {
            let headers = message.properties.headers().iter().flat_map(|headers| headers.inner().values());
            let headers = String::from_iter(headers.filter_map(|value| Some(format!(" {}", value.as_long_string()?))));
            all.push(format!("{}{headers}", String::from_utf8_lossy(&message.data)));
        }
        all
    }

    pub async fn delete(&self, queue: &str) {
        let (_connection, channel) = self.channel().await;
        channel.queue_delete(queue.into(), QueueDeleteOptions::default()).await.unwrap();
    }

    async fn channel(&self) -> (Connection, Channel) {
        let url = format!("amqp://127.0.0.1:{}/%2f", self.ports[0]);
        let connection = Connection::connect(&url, ConnectionProperties::default()).await.unwrap();
        let channel = connection.create_channel().await.unwrap();
        (connection, channel)
    }
}

impl Banto {
    pub fn on_rabbit(self, rabbit: &Rabbit) -> Self {
        self.env("USE_RABBITMQ", "true")
            .env("RABBITMQ_HOST", "127.0.0.1")
            .env("RABBITMQ_PORT", &rabbit.ports[0].to_string())
    }
}

impl Drop for Postgres {
    fn drop(&mut self) {
        self.crash();
    }
}

impl Drop for Rabbit {
    fn drop(&mut self) {
        self.crash();
        let _ = self.epmd.kill().and_then(|()| self.epmd.wait());
    }
}

pub(crate) fn postgres_program(name: &str) -> PathBuf {
    programs("BANTO_TEST_POSTGRES_BIN").join(name)
}

fn rabbit_programs() -> PathBuf {
    programs("BANTO_TEST_RABBITMQ_BIN")
}

fn programs(variable: &str) -> PathBuf {
    std::env::var_os(variable)
        .unwrap_or_else(|| panic!("{variable} is not set; scripts/test and scripts/cluster do that"))
        .into()
}

/// PostgreSQL must not run as root.
fn give_away(path: &Path) {
    if geteuid().is_root() {
        chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

fn logging_command(program: PathBuf, folder: &Path) -> Command {
    let (mut command, _) = (Command::new(program), fs::remove_file(folder.join("log")));
    let log = File::create(folder.join("log")).unwrap();
    command.env_clear().current_dir(folder).stdin(Stdio::null()).stdout(log.try_clone().unwrap()).stderr(log);
    command
}

async fn until_logged(folder: &Path, text: &str) {
    let log = || fs::read_to_string(folder.join("log")).unwrap_or_default();
    let has_started = async || {
        assert!(!log().contains("BOOT FAILED") && !log().contains("database system is shut down"), "{}", log());
        tokio::time::sleep(std::time::Duration::from_millis(20)).await;
        log().contains(text)
    };
    until(&format!("the server logs {text:?}"), has_started).await;
}

/// Below the ports that the system hands out, so that nothing takes it while its server is down.
fn free_port() -> u16 {
    let mut ports = std::iter::repeat_with(|| fastrand::u16(10_000..20_000));
    ports.find(|port| std::net::TcpListener::bind(("127.0.0.1", *port)).is_ok()).unwrap()
}
