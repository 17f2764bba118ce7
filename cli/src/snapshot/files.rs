//! Steps on files that survive a crash, with errors that name the file.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read, Write};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

pub fn with_suffix(path: &Path, suffix: &str) -> PathBuf {
    let mut name = path.as_os_str().to_owned();
    name.push(suffix);
    name.into()
}

/// `None` for a file that does not exist.
pub fn unless_missing<T>(outcome: io::Result<T>, path: &Path) -> Result<Option<T>> {
    match outcome {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
        outcome => outcome.map(Some).with_context(|| path.display().to_string()),
    }
}

pub fn read(path: &Path) -> Result<Option<Vec<u8>>> {
    unless_missing(fs::read(path), path)
}

pub fn remove(path: &Path) -> Result<()> {
    unless_missing(fs::remove_file(path), path).map(drop)
}

/// Puts a finished file in place, atomically and durably.
pub fn rename(from: &Path, to: &Path) -> Result<()> {
    let steps = || {
        File::open(from)?.sync_all()?;
        fs::rename(from, to)?;
        File::open(to.parent().unwrap_or(to))?.sync_all()
    };
    steps().with_context(|| cannot_write(to))
}

/// Replaces a small file atomically, once `prepare` has seen the new one. The caller holds a lock.
pub fn replace(
    path: &Path,
    bytes: &[u8],
    prepare: impl FnOnce(&File) -> io::Result<()>,
) -> Result<()> {
    let new = with_suffix(path, ".new");
    remove(&new)?;
    let write = |mut file: File| file.write_all(bytes).and_then(|()| prepare(&file));
    File::create(&new).and_then(write).with_context(|| cannot_write(path))?;
    rename(&new, path)
}

/// A file to lock, in a folder that is created if it is missing.
pub fn lock_file(folder: &Path, name: &str) -> Result<File> {
    let open = || fs::create_dir_all(folder).and_then(|()| File::create(folder.join(name)));
    open().with_context(|| cannot_write(folder))
}

/// Lets those who read the file `like` read `new`, even if root has made it.
pub fn copy_access(like: &Path, new: &File) -> io::Result<()> {
    let like = fs::metadata(like)?;
    #[cfg(unix)]
    {
        use std::os::unix::fs::{MetadataExt, fchown};
        let is_public = like.mode() & 0o004 != 0;
        // Only root may give a file away, but its owner may choose among their groups.
        let owned = fchown(new, Some(like.uid()), Some(like.gid()));
        if !is_public {
            owned.or_else(|_| fchown(new, None, Some(like.gid())))?;
        }
    }
    new.set_permissions(like.permissions())
}

pub fn make_read_only(path: &Path) -> Result<()> {
    let mut permissions = fs::metadata(path)?.permissions();
    permissions.set_readonly(true);
    fs::set_permissions(path, permissions).with_context(|| cannot_write(path))
}

/// A file's size and SHA-256.
pub fn digest(path: &Path) -> Result<(u64, String)> {
    let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 20]);
    loop {
        match file.read(&mut buffer).with_context(|| path.display().to_string())? {
            0 => return Ok((file.metadata()?.len(), hex::encode(hasher.finalize()))),
            read => hasher.update(&buffer[..read]),
        }
    }
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}; check its permissions and the disk's free space", path.display())
}
