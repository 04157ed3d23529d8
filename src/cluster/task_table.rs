//! What has become of a job's tasks: shared by the method, the threads that compute, and the one that saves.

use super::checkpoint::Record;
use super::parcel::Key;
use super::queue::{Listener, News, Tracker};
use anyhow::{Error, Result, anyhow};
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Condvar, Mutex, MutexGuard};
use std::time::Duration;

pub struct Done {
    pub output: Arc<Vec<u8>>,
    pub rank: usize,
    pub cpu_s: f64,
}

#[derive(Default)]
pub struct TaskStates {
    /// Queued or running.
    pub open: HashMap<u64, (Key, Arc<Tracker>)>,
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

impl TaskStates {
    pub fn cancel(&mut self, ticket: u64) {
        self.done.remove(&ticket);
        if let Some((key, tracker)) = self.open.remove(&ticket) {
            tracker.cancelled.store(true, Relaxed);
            self.snapshots.remove(&key);
        }
    }

    pub fn check(&mut self) -> Result<()> {
        if self.stopped { Err(self.reason.take().unwrap_or_else(|| anyhow!("the job has stopped"))) } else { Ok(()) }
    }
}

#[derive(Default)]
pub struct TaskTable {
    states: Mutex<TaskStates>,
    arrived: Condvar,
    returned: Condvar,
}

impl TaskTable {
    pub fn lock(&self) -> MutexGuard<'_, TaskStates> {
        self.states.lock().unwrap()
    }

    pub fn wait_for(&self, ticket: u64) -> Result<Done> {
        let mut states = self.lock();
        states.awaited = Some(ticket);
        let mut states = self.arrived.wait_while(states, |s| !s.stopped && s.open.contains_key(&ticket)).unwrap();
        states.check()?;
        states.done.remove(&ticket).ok_or_else(|| anyhow!("ticket {ticket} was used twice"))
    }

    /// The method gets the first reason as an error when it next asks for an output.
    pub fn stop(&self, reason: Error) {
        let mut states = self.lock();
        if !std::mem::replace(&mut states.stopped, true) {
            states.reason = Some(reason);
        }
        self.arrived.notify_all();
    }

    /// Notes that the method has returned, and drops the tasks that it left.
    pub fn close(&self) {
        let mut states = self.lock();
        states.open.drain().for_each(|(_, (_, tracker))| tracker.cancelled.store(true, Relaxed));
        states.method_returned = true;
        self.returned.notify_all();
    }

    /// Sleeps, unless the table is closed; and says whether it is still open.
    pub fn stays_open_for(&self, time: Duration) -> bool {
        !self.returned.wait_timeout_while(self.lock(), time, |s| !s.method_returned).unwrap().0.method_returned
    }
}

impl Listener for TaskTable {
    fn hear(&self, ticket: u64, news: News) {
        let mut states = self.lock();
        let Some(&(key, _)) = states.open.get(&ticket) else { return };
        match news {
            News::Snapshot(task) => _ = states.snapshots.insert(key, Arc::new(task)),
            News::Finished { output, rank, cpu_s } => {
                let output = Arc::new(output);
                states.open.remove(&ticket);
                states.snapshots.remove(&key);
                states.finished_count += 1;
                states.unsaved_bytes += output.len();
                states.unsaved.push((key, output.clone()));
                states.done.insert(ticket, Done { output, rank, cpu_s });
                if states.awaited == Some(ticket) {
                    drop(states);
                    self.arrived.notify_one();
                }
            }
            News::Failed(message) => {
                drop(states);
                self.stop(anyhow!(message));
            }
        }
    }
}
