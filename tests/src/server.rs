//! A PostgreSQL server of one's own, reachable only through a unix socket.

use std::fs::{self, File};
use std::io::Write;
use std::net::TcpListener;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{LazyLock, Mutex};
use std::time::{Duration, Instant};

use rustix::process::{Pid, Resource, Rlimit, Signal, geteuid, kill_process, setrlimit};
use tempfile::TempDir;

use crate::install::Installation;
use crate::process::stop_server_at_exit;
use crate::{Db, output_of, scratch_folder};

const PORT: u16 = 5432;
pub(crate) const SUPERUSER: &str = "postgres";
/// PostgreSQL refuses to run as root, so root runs it as `nobody`.
const NOBODY: u32 = 65534;
const PATIENCE: Duration = Duration::from_secs(120);

/// Stopped when dropped, or when the process ends. Every role is trusted, and `fsync` is off.
pub struct Server {
    installation: Installation,
    socket: TempDir,
    port: u16,
    data: PathBuf,
    postmaster: Mutex<Option<Child>>,
}

impl Server {
    /// The server that holds the databases of [`Db::new`]. Roles are shared: name them apart.
    pub fn shared() -> &'static Self {
        static SHARED: LazyLock<Server> = LazyLock::new(|| Server::new(&[]));
        &SHARED
    }

    /// A running server with these lines in its configuration, such as `wal_level = logical`.
    pub fn new(settings: &[&str]) -> Self {
        Self::create(Installation::of_checkout(), settings)
    }

    /// Like [`Server::new`], but it cannot install the extension.
    pub fn without_inlay(settings: &[&str]) -> Self {
        Self::create(Installation::without_inlay(), settings)
    }

    /// A running server of another PostgreSQL than that under test.
    pub fn of(pg_config: &Path) -> Self {
        Self::create(Installation::of(pg_config), &[])
    }

    /// A running server whose extension is the one that a package has put under `root`.
    pub fn with_extension_under(root: &Path) -> Self {
        Self::create(Installation::with_extension_under(root), &[])
    }

    fn create(installation: Installation, settings: &[&str]) -> Self {
        let socket = server_folder();
        let data = socket.path().join("data");
        initdb(&installation, &data, &[]);
        Self::launch(installation, socket, data, settings)
    }

    /// Like [`Server::new`], but its data stays in `data` for a later server to use.
    pub fn keeping_data(data: &Path, settings: &[&str]) -> Self {
        let installation = Installation::of_checkout();
        if !data.join("PG_VERSION").exists() {
            initdb(&installation, data, &[]);
        }
        Self::launch(installation, server_folder(), data.to_owned(), settings)
    }

    /// A running hot standby that streams from this server.
    pub fn standby(&self, settings: &[&str]) -> Self {
        let socket = server_folder();
        let data = socket.path().join("data");
        let mut backup = self.client("pg_basebackup");
        backup.args(["--write-recovery-conf", "--checkpoint=fast", "--no-sync", "-D"]).arg(&data);
        output_of(as_server_user(&mut backup));
        Self::launch(self.installation.clone(), socket, data, settings)
    }

    /// Stops this server, and gives a running one that `pg_upgrade` has made from its data.
    /// `pg_config` is that of PostgreSQL 18 or later.
    pub fn upgrade(&self, pg_config: &Path) -> Self {
        let (installation, socket) = (Installation::of(pg_config), server_folder());
        let data = socket.path().join("data");
        let settings = self.connect("postgres");
        let has_checksums = settings.lines("SHOW data_checksums", &[]) == ["on"];
        let checksums = if has_checksums { "--data-checksums" } else { "--no-data-checksums" };
        initdb(&installation, &data, &[checksums]);
        self.stop();
        stop_server_at_exit(&data);
        let mut upgrade = installation.command("pg_upgrade");
        as_server_user(&mut upgrade).current_dir(socket.path());
        upgrade.args(["--no-sync", "--username", SUPERUSER]);
        upgrade.arg("--old-bindir").arg(self.installation.program_folder());
        upgrade.arg("--new-bindir").arg(installation.program_folder());
        upgrade.arg("--old-datadir").arg(&self.data).arg("--new-datadir").arg(&data);
        let outcome = upgrade.output().unwrap();
        if !outcome.status.success() {
            let mut logs = Command::new("find");
            logs.arg(&data).args(["-name", "*.log", "-exec", "tail", "-n", "60", "{}", "+"]);
            panic!("{}\n{}", String::from_utf8_lossy(&outcome.stdout), output_of(&mut logs));
        }
        Self::launch(installation, socket, data, &[])
    }

    fn launch(
        installation: Installation,
        socket: TempDir,
        data: PathBuf,
        settings: &[&str],
    ) -> Self {
        stop_server_at_exit(&data);
        let server = Self { installation, socket, data, port: PORT, postmaster: Mutex::default() };
        server.configure(&["fsync = off", "listen_addresses = ''"]);
        server.configure(settings);
        server.start();
        server
    }

    /// Restarts the server to also listen on the loopback address, for TLS with a password only.
    /// Returns the port, and the certificate, which is for `localhost`.
    pub fn listen_with_tls(&mut self) -> (u16, PathBuf) {
        let mut openssl = Command::new("openssl");
        as_server_user(&mut openssl).current_dir(&self.data);
        let request = "req -x509 -nodes -subj /CN=localhost -out server.crt -keyout server.key";
        output_of(openssl.args(request.split(' ')));
        let access = "local all all trust\nhostssl all all 127.0.0.1/32 scram-sha-256\n";
        fs::write(self.data.join("pg_hba.conf"), access).unwrap();
        self.stop();
        self.port = TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port();
        self.configure(&["ssl = on", "listen_addresses = '127.0.0.1'"]);
        self.start();
        (self.port, self.data.join("server.crt"))
    }

    /// Adds lines to the configuration, for the next start.
    pub fn configure(&self, settings: &[&str]) {
        let mut file =
            File::options().append(true).open(self.data.join("postgresql.conf")).unwrap();
        writeln!(file, "{}", settings.join("\n")).unwrap();
    }

    /// Starts a stopped server, and waits until it takes connections.
    pub fn start(&self) {
        self.start_with_file_limit(None);
    }

    /// Starts a server that cannot grow a file past `bytes`, as if its disk were full.
    pub fn start_with_file_limit(&self, bytes: Option<u64>) {
        let log = File::options().create(true).append(true).open(self.log_path()).unwrap();
        let mut command = self.installation.command("postgres");
        command.arg("-D").arg(&self.data).arg("-k").arg(self.socket.path());
        command.args(["-p", &self.port.to_string()]);
        command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(log);
        if bytes.is_some() {
            let limit = Rlimit { current: bytes, maximum: bytes };
            // SAFETY: between the fork and the exec this makes one system call, and allocates nothing.
            unsafe { command.pre_exec(move || Ok(setrlimit(Resource::Fsize, limit)?)) };
        }
        let mut postmaster = self.postmaster.lock().unwrap();
        assert!(postmaster.is_none(), "the server is running already");
        let postmaster = postmaster.insert(as_server_user(&mut command).spawn().unwrap());
        wait_until("the server starts", || {
            assert!(postmaster.try_wait().unwrap().is_none(), "no start:\n{}", self.log());
            self.config("postgres", SUPERUSER).connect(postgres::NoTls).is_ok()
        });
    }

    /// Shuts down cleanly, ending every session.
    pub fn stop(&self) {
        self.end(Signal::INT);
    }

    pub fn restart(&self) {
        self.stop();
        self.start();
    }

    /// Kills every process of the server with SIGKILL. The next start runs crash recovery.
    pub fn kill(&self) {
        let postmaster = self.postmaster.lock().unwrap().as_ref().map(Pid::from_child).unwrap();
        // Stopped, it can neither fork nor reap, so its list of children holds still.
        kill_process(postmaster, Signal::STOP).unwrap();
        wait_until("the postmaster pauses", || status(postmaster).is_some_and(|s| s.0 == 'T'));
        let children: Vec<Pid> = fs::read_dir("/proc")
            .unwrap()
            .filter_map(|entry| Pid::from_raw(entry.ok()?.file_name().to_str()?.parse().ok()?))
            .filter(|&pid| status(pid).is_some_and(|(_, parent)| parent == postmaster))
            .collect();
        children.iter().for_each(|&child| kill_process(child, Signal::KILL).unwrap());
        wait_until("the backends die", || {
            children.iter().all(|&child| status(child).is_none_or(|(state, _)| state == 'Z'))
        });
        self.end(Signal::KILL);
        fs::remove_file(self.data.join("postmaster.pid")).unwrap();
    }

    fn end(&self, signal: Signal) {
        let postmaster = self.postmaster.lock().unwrap_or_else(|poison| poison.into_inner()).take();
        if let Some(mut postmaster) = postmaster
            && postmaster.try_wait().unwrap().is_none()
        {
            kill_process(Pid::from_child(&postmaster), signal).unwrap();
            postmaster.wait().unwrap();
        }
    }

    /// A connection to a new database that has the extension.
    pub fn new_db(&self) -> Db {
        let db = self.new_bare_db("");
        db.run("CREATE EXTENSION inlay");
        db
    }

    /// A connection to a new database without the extension. `clauses` end its `CREATE DATABASE`.
    pub fn new_bare_db(&self, clauses: &str) -> Db {
        static NEXT: AtomicU32 = AtomicU32::new(0);
        let name = format!("db{}", NEXT.fetch_add(1, Ordering::Relaxed));
        self.connect("postgres").run(&format!("CREATE DATABASE {name} {clauses}"));
        self.connect(&name)
    }

    /// A superuser's connection to an existing database.
    pub fn connect(&self, database: &str) -> Db {
        Db::open_postgres(self.config(database, SUPERUSER))
    }

    fn config(&self, database: &str, user: &str) -> postgres::Config {
        let mut config = postgres::Config::new();
        config.host_path(self.socket.path()).port(self.port).dbname(database).user(user);
        config
    }

    /// A libpq connection string, as `CREATE SUBSCRIPTION` takes.
    pub fn conninfo(&self, database: &str) -> String {
        format!("{} user={SUPERUSER} dbname={database}", self.socket_address())
    }

    pub(crate) fn socket_address(&self) -> String {
        format!("host={} port={}", self.socket.path().display(), self.port)
    }

    /// A client program, such as `psql` or `pg_dump`, aimed at this server as its superuser.
    pub fn client(&self, program: &str) -> Command {
        let mut command = self.installation.command(program);
        self.aim(&mut command);
        command
    }

    /// Aims any program that uses libpq at this server, as its superuser.
    pub fn aim<'a>(&self, command: &'a mut Command) -> &'a mut Command {
        without_postgres_variables(command)
            .env("PGHOST", self.socket.path())
            .env("PGPORT", self.port.to_string())
            .env("PGUSER", SUPERUSER)
    }

    /// All that the server has logged.
    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.log_path()).unwrap()).into_owned()
    }

    fn log_path(&self) -> PathBuf {
        self.socket.path().join("log")
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let throw_away = self.data.starts_with(&self.socket);
        self.end(if throw_away { Signal::QUIT } else { Signal::INT });
    }
}

/// Polls until `done`, and fails the test if that takes minutes.
#[track_caller]
pub fn wait_until(what: &str, mut done: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !done() {
        assert!(Instant::now() < deadline, "gave up waiting until {what}");
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn initdb(installation: &Installation, data: &Path, options: &[&str]) {
    fs::create_dir_all(data).unwrap();
    give_to_server_user(data);
    let mut command = installation.command("initdb");
    command.args(options);
    command.args(["--no-sync", "--auth=trust", "--encoding=UTF8", "--locale=C.UTF-8"]);
    output_of(as_server_user(command.args(["-U", SUPERUSER, "-D"]).arg(data)));
}

/// Closed to other users, who could otherwise connect as the superuser.
pub(crate) fn server_folder() -> TempDir {
    let folder = scratch_folder();
    fs::set_permissions(&folder, std::os::unix::fs::PermissionsExt::from_mode(0o700)).unwrap();
    give_to_server_user(folder.path());
    folder
}

fn give_to_server_user(path: &Path) {
    if geteuid().is_root() {
        std::os::unix::fs::chown(path, Some(NOBODY), Some(NOBODY)).unwrap();
    }
}

pub(crate) fn as_server_user(command: &mut Command) -> &mut Command {
    if geteuid().is_root() {
        command.uid(NOBODY).gid(NOBODY).env("HOME", "/nonexistent");
    }
    command.current_dir("/")
}

/// The user's `PGHOSTADDR` or `PGSERVICE` would aim a client at a real server.
pub(crate) fn without_postgres_variables(command: &mut Command) -> &mut Command {
    let names = std::env::vars_os().map(|(name, _)| name);
    names
        .filter(|name| name.as_encoded_bytes().starts_with(b"PG"))
        .fold(command, Command::env_remove)
}

/// A process's state letter and parent.
fn status(pid: Pid) -> Option<(char, Pid)> {
    let stat = fs::read_to_string(format!("/proc/{}/stat", pid.as_raw_nonzero())).ok()?;
    let mut fields = stat.rsplit_once(')')?.1.split_whitespace();
    Some((fields.next()?.chars().next()?, Pid::from_raw(fields.next()?.parse().ok()?)?))
}
