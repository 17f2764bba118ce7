//! A file system of one file that never changes, whose bytes come from JavaScript.

use sqlite_wasm_rs::WasmOsCallback;
use sqlite_wasm_rs::vfs::{
    AccessMode, DeviceCharacteristics, FileKind, LockLevel, OpenAccess, OpenOptions, OpenRequest,
    OpenedFile, SQLiteIoMethods, SQLiteVfs, SyncOptions, VfsError, VfsErrorCode, VfsFile,
    VfsResult, VfsStore,
};

#[link(wasm_import_module = "env")]
unsafe extern "C" {
    /// Sizes and offsets are doubles, which JavaScript takes as they are.
    safe fn inlay_file_size() -> f64;
    /// Fills `length` bytes that lie within the file, and tells whether it could.
    fn inlay_read_file(into: *mut u8, length: usize, offset: f64) -> bool;
}

pub struct Remote;

fn read_only<T>() -> VfsResult<T> {
    Err(VfsError::new(VfsErrorCode::ReadOnly, "a snapshot cannot be written".into()))
}

impl VfsFile for Remote {
    fn read(&mut self, into: &mut [u8], offset: u64) -> VfsResult<usize> {
        let length = self.size()?.saturating_sub(offset).min(into.len() as u64) as usize;
        // SAFETY: `into` has room for `length` bytes.
        match unsafe { inlay_read_file(into.as_mut_ptr(), length, offset as f64) } {
            true => Ok(length),
            false => Err(VfsError::new(VfsErrorCode::IoRead, "a request failed".into())),
        }
    }

    fn size(&self) -> VfsResult<u64> {
        Ok(inlay_file_size() as u64)
    }

    /// SQLite then takes no locks, and looks for no journal.
    fn device_characteristics(&self) -> DeviceCharacteristics {
        DeviceCharacteristics::IMMUTABLE
    }

    fn write(&mut self, _: &[u8], _: u64) -> VfsResult<()> {
        read_only()
    }

    fn truncate(&mut self, _: u64) -> VfsResult<()> {
        read_only()
    }

    fn sync(&mut self, _: SyncOptions) -> VfsResult<()> {
        Ok(())
    }

    fn lock(&mut self, _: LockLevel) -> VfsResult<()> {
        Ok(())
    }

    fn unlock(&mut self, _: LockLevel) -> VfsResult<()> {
        Ok(())
    }

    fn check_reserved_lock(&self) -> VfsResult<bool> {
        Ok(false)
    }
}

impl VfsStore for Remote {
    type File = Self;
    type AppData = ();

    /// Temporary tables are in memory, so only the snapshot is ever opened.
    fn open_file((): &(), request: OpenRequest<'_>) -> VfsResult<OpenedFile<Self>> {
        let is_snapshot = request.filename.is_some_and(|name| name.path() == "snapshot");
        if is_snapshot && request.options.kind() == Some(FileKind::MainDb) {
            return Ok(OpenedFile { file: Self, access: OpenAccess::ReadOnly });
        }
        Err(VfsError::new(VfsErrorCode::CantOpen, "there is no such file".into()))
    }

    fn close_file((): &(), _: Option<&str>, _: Self, _: OpenOptions) -> VfsResult<()> {
        Ok(())
    }

    fn access((): &(), _: &str, _: AccessMode) -> VfsResult<bool> {
        Ok(false)
    }

    fn full_pathname((): &(), name: &str) -> VfsResult<String> {
        Ok(name.into())
    }

    fn delete_file((): &(), _: &str, _: bool) -> VfsResult<()> {
        read_only()
    }
}

impl SQLiteIoMethods for Remote {
    type Store = Self;
}

impl SQLiteVfs<Self> for Remote {
    type Os = WasmOsCallback;

    fn os((): &()) -> &WasmOsCallback {
        &WasmOsCallback
    }
}
