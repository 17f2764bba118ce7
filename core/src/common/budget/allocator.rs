//! The system's allocator, with a count of the bytes in use and a reserve for a refusal.
//!
//! Rust aborts when an allocation fails, which on PostgreSQL restarts every session. So when the
//! system refuses, this allocator frees its reserve and asks again. The work then goes on only as
//! far as the next [`check`](super::check), which fails unless the reserve can be had again.

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::hint::black_box;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Several times what work allocates between two checks. It is never touched, so it takes address
/// space and no physical memory.
const RESERVE_BYTES: usize = 4 << 20;
/// Smaller blocks are not worth remembering.
const LARGE_BYTES: usize = 64 << 10;
/// glibc maps a block of this size by itself, and does not retune its thresholds when it is freed.
const MAPPED_BYTES: usize = 33 << 20;
/// Linux refuses any one block that is larger than the machine's memory, even if it is never used.
const PIECE_BYTES: usize = 256 << 20;

thread_local! {
    static ALLOCATED: Cell<isize> = const { Cell::new(0) };
    /// The largest block since [`take_largest`].
    static LARGEST: Cell<usize> = const { Cell::new(0) };
    /// Whether a refusal is expected, and so must be passed on.
    static IS_ASKING: Cell<bool> = const { Cell::new(false) };
}

static RESERVE: Mutex<Reserve> = Mutex::new(Reserve { block: Vec::new(), users: 0 });
/// Spares most checks the lock.
static HAS_RESERVE: AtomicBool = AtomicBool::new(false);

/// What [`widen_reserve`] has added to [`RESERVE_BYTES`].
static EXTRA_BYTES: AtomicUsize = AtomicUsize::new(0);

struct Reserve {
    block: Vec<u8>,
    users: usize,
}

/// The global allocator of a host adapter. Without it, no budget is ever spent.
pub struct Allocator {
    /// Called when the system refuses even after the reserve is gone. Rust aborts if it returns.
    pub last_resort: fn(),
}

impl Allocator {
    /// Runs `allocate`, which replaces a block of `old` bytes by one of `new` bytes if it succeeds,
    /// and changes nothing if it fails.
    #[inline]
    fn counted(&self, old: usize, new: usize, allocate: impl Fn() -> *mut u8) -> *mut u8 {
        let mut block = allocate();
        if block.is_null() {
            block = self.retry(&allocate);
        }
        if !block.is_null() {
            count(new.cast_signed() - old.cast_signed());
            if new >= LARGE_BYTES && !IS_ASKING.get() {
                LARGEST.set(LARGEST.get().max(new));
            }
        }
        block
    }

    #[cold]
    fn retry(&self, allocate: &dyn Fn() -> *mut u8) -> *mut u8 {
        if IS_ASKING.get() {
            return std::ptr::null_mut();
        }
        reserve().release();
        let block = allocate();
        if block.is_null() {
            (self.last_resort)();
        }
        block
    }
}

// SAFETY: every call goes to `System` with the caller's own arguments, and nothing here unwinds.
unsafe impl GlobalAlloc for Allocator {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        self.counted(0, layout.size(), || unsafe { System.alloc(layout) })
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        // SAFETY: the caller's promise.
        self.counted(0, layout.size(), || unsafe { System.alloc_zeroed(layout) })
    }

    #[inline]
    unsafe fn realloc(&self, block: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        // SAFETY: the caller's promise. A refusal leaves the block as it was, so it can be repeated.
        self.counted(layout.size(), size, || unsafe { System.realloc(block, layout, size) })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        count(-layout.size().cast_signed());
        // SAFETY: the caller's promise.
        unsafe { System.dealloc(block, layout) }
    }
}

/// The bytes that this thread has allocated less those that it has freed. Only differences mean
/// anything, since one thread may free what another allocated.
#[inline]
pub(super) fn allocated() -> isize {
    ALLOCATED.get()
}

/// The size of the largest block that this thread has allocated since the last call.
#[inline]
pub(super) fn take_largest() -> usize {
    LARGEST.take()
}

#[inline]
pub(super) fn count(growth: isize) {
    ALLOCATED.with(|bytes| bytes.set(bytes.get().wrapping_add(growth)));
}

/// Whether the system would give this many more bytes now. It takes a few microseconds to ask.
pub(crate) fn can_spare(bytes: usize) -> bool {
    if bytes < MAPPED_BYTES {
        return ask_for(MAPPED_BYTES).or_else(|| ask_for(bytes)).map(give_back).is_some();
    }
    let pieces = bytes.div_ceil(PIECE_BYTES);
    (0..pieces).map(|_| ask_for(bytes / pieces)).collect::<Option<Vec<_>>>().is_some()
}

/// Frees a block that was only a question. If it were freed whole, glibc would take blocks of that
/// size from its heap from then on, and keep them. The heap could so take the last address space,
/// and the host could map nothing, as SQLite must when its log grows.
fn give_back(mut block: Vec<u8>) {
    block.shrink_to(1);
    black_box(block);
}

/// An empty vector with room for `bytes`, unless the system refuses.
fn ask_for(bytes: usize) -> Option<Vec<u8>> {
    let mut block = Vec::new();
    IS_ASKING.set(true);
    let outcome = block.try_reserve_exact(bytes);
    IS_ASKING.set(false);
    // The compiler may otherwise remove an allocation that nothing reads.
    outcome.ok().map(|()| black_box(block))
}

/// Whether the reserve is in hand, or could be had again.
#[inline]
pub(super) fn secure_reserve() -> bool {
    HAS_RESERVE.load(Ordering::Relaxed) || renew_reserve()
}

#[cold]
fn renew_reserve() -> bool {
    let mut reserve = reserve();
    if reserve.users > 0 && reserve.block.capacity() == 0 {
        let Some(block) = ask_for(RESERVE_BYTES + EXTRA_BYTES.load(Ordering::Relaxed)) else {
            return false;
        };
        count(-block.capacity().cast_signed());
        reserve.block = block;
        HAS_RESERVE.store(true, Ordering::Relaxed);
    }
    true
}

/// Makes the reserve hold at least `extra` bytes more than it starts with, from now on. Returns
/// false, and changes nothing, if the system refuses.
#[inline]
pub(super) fn widen_reserve(extra: usize) -> bool {
    extra <= EXTRA_BYTES.load(Ordering::Relaxed) || replace_reserve(extra + extra / 4)
}

#[cold]
fn replace_reserve(extra: usize) -> bool {
    let mut reserve = reserve();
    let extra = extra.max(EXTRA_BYTES.load(Ordering::Relaxed));
    let Some(block) = ask_for(RESERVE_BYTES + extra) else { return false };
    reserve.release();
    count(-block.capacity().cast_signed());
    reserve.block = block;
    EXTRA_BYTES.store(extra, Ordering::Relaxed);
    HAS_RESERVE.store(true, Ordering::Relaxed);
    true
}

/// No holder of this lock allocates, except through [`ask_for`], which never takes it.
fn reserve() -> MutexGuard<'static, Reserve> {
    RESERVE.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Reserve {
    fn release(&mut self) {
        HAS_RESERVE.store(false, Ordering::Relaxed);
        count(std::mem::take(&mut self.block).capacity().cast_signed());
    }
}

/// Keeps the reserve. SQLite may unload the library after the last connection, which frees no
/// static, so the last of these frees it.
pub(super) struct ReserveUser(());

impl Default for ReserveUser {
    fn default() -> Self {
        reserve().users += 1;
        Self(())
    }
}

impl Drop for ReserveUser {
    fn drop(&mut self) {
        let mut reserve = reserve();
        reserve.users -= 1;
        if reserve.users == 0 {
            reserve.release();
        }
    }
}
