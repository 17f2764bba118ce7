//! Turns the triggers' events into queue entries.
//!
//! Only a failure of the disk, of memory or the like fails the user's write. After any other, the
//! stored index is not used until it is rebuilt.

use std::cell::RefCell;
use std::rc::Rc;

use inlay_core::{Error, Key, Result, Value};

use super::Event;
use crate::ffi::{self, Argument, Conflict};
use crate::index::{Handle, Source};

/// An inserted row of the virtual table, by the triggers' use of its columns.
pub struct Message<'a> {
    pub event: &'a Argument,
    pub value: &'a Argument,
    pub position: &'a Argument,
    pub key: &'a [Argument],
}

pub struct Recorder {
    handle: Rc<Handle>,
    announced: RefCell<Vec<Value<'static>>>,
}

impl Recorder {
    pub fn new(handle: Rc<Handle>) -> Self {
        Self { handle, announced: RefCell::default() }
    }

    /// Tells whether the message is a trigger's.
    pub fn receive(&self, message: &Message<'_>, conflict: Conflict) -> Result<bool> {
        let Value::Text(name) = message.event.get()? else { return Ok(false) };
        let Some(event) = Event::from_name(&name) else { return Ok(false) };
        match ffi::catch_panic(|| self.record(event, message, conflict)) {
            Ok(()) => Ok(true),
            Err(error) if ffi::is_fatal(&error) => Err(error),
            Err(error) => {
                self.handle.shared.raise_alarm(&self.handle.storage, &error).map(|()| true)
            }
        }
    }

    fn record(&self, event: Event, message: &Message<'_>, conflict: Conflict) -> Result<()> {
        if event == Event::Unique {
            let mut announced = self.announced.borrow_mut();
            if message.position.get()? == Value::Integer(0) {
                announced.clear();
            }
            announced.push(message.value.get()?.into_owned());
            return Ok(());
        }
        if event == Event::Queued {
            // An update queues up to twice what the pace of upkeep allows for.
            self.handle.count_written(2, 0);
            return Ok(());
        }
        let (attachment, _) = self.handle.current()?;
        if let Some(problem) = &attachment.problem {
            return Err(problem.clone());
        }
        let source = attachment.source()?;
        let key = || message.key.iter().map(Argument::get).collect::<Result<Vec<_>>>();
        match (event, message.value.get()?) {
            (Event::Written, Value::Integer(bytes)) => self.enqueue_written(source, key()?, bytes),
            (Event::Written | Event::Removed, _) => self.enqueue_removed(source, key()?),
            _ => {
                let replaces = conflict == Conflict::Replace || source.conflicts.always_replaces;
                let may_skip = conflict == Conflict::Fail
                    || attachment.may_skip_triggers
                    || (replaces && attachment.has_other_triggers);
                if !replaces && !may_skip {
                    return Ok(());
                }
                let old = if event == Event::Updating { Some(Key::new(&key()?)) } else { None };
                self.anticipate(source, old, replaces, may_skip)
            }
        }
    }

    /// Queues, before a write, the keys that no trigger after it may report.
    fn anticipate(
        &self,
        source: &Source,
        old: Option<Key>,
        replaces: bool,
        may_skip: bool,
    ) -> Result<()> {
        let values = self.announced.take();
        if replaces {
            let unknown =
                || Error::Detached("REPLACE met a unique index newer than the triggers".into());
            for key in source.conflicts.evicted(&values)?.ok_or_else(unknown)? {
                if Some(&key) != old.as_ref() {
                    self.handle.writes.has_queued_ahead.set(true);
                    self.enqueue_removed(source, key.parts()?)?;
                }
            }
        }
        if may_skip {
            self.handle.writes.has_queued_ahead.set(true);
            let coming = source.conflicts.coming(&values)?;
            if let Some(old) = old.filter(|old| !coming.contains(old)) {
                self.enqueue_removed(source, old.parts()?)?;
            }
            for key in coming {
                self.enqueue_written(source, key.parts()?, 0)?;
            }
        }
        Ok(())
    }

    fn enqueue_written(&self, source: &Source, key: Vec<Value<'_>>, bytes: i64) -> Result<()> {
        if let (true, &[Value::Integer(rowid)]) = (source.has_implicit_key(), &key[..]) {
            let follows = rowid > 1 && source.find_key(&[(rowid - 1).into()])?.is_some();
            if rowid != 1 && !follows {
                self.handle.storage.note_gaps()?;
            }
        }
        self.enqueue(key, bytes)
    }

    fn enqueue_removed(&self, source: &Source, key: Vec<Value<'_>>) -> Result<()> {
        if source.has_implicit_key() {
            self.handle.storage.note_gaps()?;
        }
        self.enqueue(key, 0)
    }

    fn enqueue(&self, key: Vec<Value<'_>>, bytes: i64) -> Result<()> {
        self.handle.storage.enqueue(key, bytes)?;
        self.handle.count_written(1, bytes);
        Ok(())
    }
}
