//! Other programs, and the folder that they work in.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use tempfile::TempDir;

/// Waits for its input to close, stops the servers that were registered, and removes the folder.
const JANITOR: &str = r#"
    while read -r data; do echo "$data" >> "$1/servers"; done
    while read -r data; do
        pid=$(head -n 1 "$data/postmaster.pid") && kill -QUIT "$pid" || continue
        while [ -e "$data/postmaster.pid" ] && kill -0 "$pid"; do sleep 0.1; done
    done < "$1/servers"
    rm -rf "$1"
"#;

/// Statics are never dropped and a killed process drops nothing, so another process cleans up.
static SCRATCH: LazyLock<(PathBuf, Child)> = LazyLock::new(|| {
    let root = readable_folder(&std::env::temp_dir()).keep();
    let janitor = Command::new("sh")
        .args(["-c", JANITOR, "janitor"])
        .arg(&root)
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        // Out of reach of the Ctrl-C that ends the tests.
        .process_group(0)
        .spawn()
        .expect("sh starts");
    (root, janitor)
});

/// An empty folder that a server can read, gone when dropped or when this process ends.
pub fn scratch_folder() -> TempDir {
    readable_folder(&SCRATCH.0)
}

/// Has the server that runs in `data` stopped when this process ends, however it ends.
pub(crate) fn stop_server_at_exit(data: &Path) {
    use std::io::Write;
    let mut janitor = SCRATCH.1.stdin.as_ref().unwrap();
    janitor.write_all(format!("{}\n", data.display()).as_bytes()).unwrap();
}

fn readable_folder(parent: &Path) -> TempDir {
    let folder = tempfile::Builder::new().prefix("inlay-").tempdir_in(parent).unwrap();
    fs::set_permissions(&folder, Permissions::from_mode(0o755)).unwrap();
    folder
}

/// Runs a command that must succeed, and returns what it printed.
#[track_caller]
pub fn output_of(command: &mut Command) -> String {
    let output = match command.output() {
        Ok(output) => output,
        Err(error) => panic!("cannot run {command:?}: {error}"),
    };
    let printed = String::from_utf8_lossy(&output.stdout);
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{command:?} failed:\n{printed}{complaint}");
    printed.trim_end().to_owned()
}
