//! What has become of a job's tasks: shared by the method, the threads that compute, and the one that saves.

use super::checkpoint::Record;
use super::queue::{Listener, News, Slip};
use super::wire::Key;
use crate::cores::Clock;
use anyhow::{Error, Result, anyhow};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

pub struct Done {
    pub outcome: Arc<Vec<u8>>,
    pub rank: usize,
    pub time: Clock,
}

#[derive(Default)]
pub struct Accounts {
    /// Queued or running.
    pub open: HashMap<u64, (Key, Arc<Slip>)>,
    /// Finished, and not yet taken.
    pub done: HashMap<u64, Done>,
    /// Finished, and not yet in the checkpoint.
    pub unsaved: Vec<Record>,
    pub unsaved_bytes: usize,
    /// The latest state of each unfinished task that has one.
    pub snapshots: HashMap<Key, Arc<Vec<u8>>>,
    pub finished_count: u64,
    pub phase: String,
    /// Why the job cannot go on, until the method has been told.
    reason: Option<Error>,
    stopped: bool,
    awaited: Option<u64>,
    method_returned: bool,
}

impl Accounts {
    pub fn cancel(&mut self, ticket: u64) {
        self.done.remove(&ticket);
        if let Some((key, slip)) = self.open.remove(&ticket) {
            slip.cancelled.store(true, Relaxed);
            self.snapshots.remove(&key);
        }
    }

    pub fn check(&mut self) -> Result<()> {
        if self.stopped { Err(self.reason.take().unwrap_or_else(|| anyhow!("the job has stopped"))) } else { Ok(()) }
    }
}

#[derive(Default)]
pub struct Ledger {
    accounts: Mutex<Accounts>,
    arrived: Condvar,
    returned: Condvar,
}

impl Ledger {
    pub fn lock(&self) -> MutexGuard<'_, Accounts> {
        self.accounts.lock().unwrap()
    }

    pub fn wait_for(&self, ticket: u64) -> Result<Done> {
        let mut accounts = self.lock();
        accounts.awaited = Some(ticket);
        let mut accounts = self.arrived.wait_while(accounts, |a| !a.stopped && a.open.contains_key(&ticket)).unwrap();
        accounts.check()?;
        accounts.done.remove(&ticket).ok_or_else(|| anyhow!("ticket {ticket} was used twice"))
    }

    /// The method gets the first reason as an error when it next asks for an outcome.
    pub fn stop(&self, reason: Error) {
        let mut accounts = self.lock();
        if !std::mem::replace(&mut accounts.stopped, true) {
            accounts.reason = Some(reason);
        }
        self.arrived.notify_all();
    }

    /// Notes that the method has returned, and drops the tasks that it left.
    pub fn close(&self) {
        let mut accounts = self.lock();
        accounts.open.drain().for_each(|(_, (_, slip))| slip.cancelled.store(true, Relaxed));
        accounts.method_returned = true;
        self.returned.notify_all();
    }

    /// Sleeps, unless the ledger is closed; and says whether it is still open.
    pub fn stays_open_for(&self, time: Duration) -> bool {
        !self.returned.wait_timeout_while(self.lock(), time, |a| !a.method_returned).unwrap().0.method_returned
    }
}

impl Listener for Ledger {
    fn hear(&self, ticket: u64, news: News) {
        let mut accounts = self.lock();
        let Some(&(key, _)) = accounts.open.get(&ticket) else { return };
        match news {
            News::Snapshot(task) => _ = accounts.snapshots.insert(key, Arc::new(task)),
            News::Finished { outcome, rank, time } => {
                let outcome = Arc::new(outcome);
                accounts.open.remove(&ticket);
                accounts.snapshots.remove(&key);
                accounts.finished_count += 1;
                accounts.unsaved_bytes += outcome.len();
                accounts.unsaved.push((key, outcome.clone()));
                accounts.done.insert(ticket, Done { outcome, rank, time });
                if accounts.awaited == Some(ticket) {
                    drop(accounts);
                    self.arrived.notify_one();
                }
            }
            News::Failed(message) => {
                drop(accounts);
                self.stop(anyhow!(message));
            }
        }
    }
}
