//! The executor that a job's method sees.

use super::checkpoint::Finished;
use super::parcel::{Key, Parcel, encode, key_of};
use super::queue::{Tracker, Work};
use super::task_table::TaskTable;
use super::trace::{Action, Recorder};
use super::{Cluster, kinds};
use crate::executor::{AnyTask, Executor, Shared};
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

/// The parcels of the values that are still in use.
#[derive(Default)]
struct Parcels(Vec<(Weak<dyn Shared>, Arc<Parcel>)>);

impl Parcels {
    fn of(&mut self, value: &Arc<dyn Shared>, will_be_sent: bool) -> Result<Arc<Parcel>> {
        self.0.retain(|(known, _)| known.strong_count() > 0);
        if let Some((_, parcel)) =
            self.0.iter().find(|(known, _)| std::ptr::addr_eq(known.as_ptr(), Arc::as_ptr(value)))
        {
            return Ok(parcel.clone());
        }
        let parcel = Arc::new(Parcel::new(&**value, will_be_sent)?);
        self.0.push((Arc::downgrade(value), parcel.clone()));
        Ok(parcel)
    }
}

pub struct Dispatcher<'a> {
    cluster: &'a Cluster,
    table: Arc<TaskTable>,
    finished: Finished,
    /// The tickets whose outputs are in the checkpoint.
    replayed: HashMap<u64, Key>,
    parcels: Parcels,
    pub recorder: Recorder,
}

impl<'a> Dispatcher<'a> {
    pub fn new(cluster: &'a Cluster, table: Arc<TaskTable>, finished: Finished, recorder: Recorder) -> Self {
        Self { cluster, table, finished, replayed: HashMap::new(), parcels: Parcels::default(), recorder }
    }

    /// The tasks are of one kind, and share their scene.
    fn enqueue(&mut self, tickets: &[u64], tasks: Vec<Box<dyn AnyTask>>) -> Result<()> {
        // Checked here too, so that a kind that is not listed fails on one rank as it would on many.
        let name = kinds::decoder(tasks[0].name())?.name;
        let [forward, background] = tasks[0].scene().map(|part| self.parcels.of(&part, self.cluster.has_other_ranks()));
        let parcels = [forward?, background?];
        let (mut batch, mut tasks_bytes) = (Vec::with_capacity(tasks.len()), 0);
        for (&ticket, mut task) in tickets.iter().zip(tasks) {
            let encoded = encode(&(parcels[0].key, parcels[1].key, name, task.encode()?))?;
            let key = key_of(&encoded);
            tasks_bytes += encoded.len();
            if self.finished.contains(key) {
                self.replayed.insert(ticket, key);
                continue;
            }
            let (tracker, weight) = (Tracker::new(ticket, self.table.clone()), task.weight());
            let mut states = self.table.lock();
            if let Some(snapshot) = states.snapshots.get(&key) {
                task.resume(snapshot)?;
            }
            states.open.insert(ticket, (key, tracker.clone()));
            batch.push(Work { tracker, task, weight, parcels: Some(parcels.clone()) });
        }
        batch.sort_by_key(|work| Reverse(work.weight));
        self.recorder.note(|| Action::Submit {
            tickets: batch.iter().map(|work| work.tracker.ticket).collect(),
            scene: parcels.each_ref().map(|parcel| (parcel.key as u64, parcel.size_bytes)),
            tasks_bytes,
        });
        self.cluster.queue.push(batch);
        Ok(())
    }
}

impl Executor for Dispatcher<'_> {
    fn queue(&mut self, tasks: Vec<Box<dyn AnyTask>>) -> Vec<u64> {
        let first = self.cluster.tickets_issued.fetch_add(tasks.len() as u64, Relaxed);
        let tickets: Vec<u64> = (first..).take(tasks.len()).collect();
        if !tasks.is_empty()
            && let Err(error) = self.enqueue(&tickets, tasks)
        {
            self.table.stop(error);
        }
        tickets
    }

    fn wait(&mut self, ticket: u64) -> Result<Arc<Vec<u8>>> {
        if let Some(key) = self.replayed.remove(&ticket) {
            self.table.lock().check()?;
            return Ok(Arc::new(self.finished.output(key)?));
        }
        let done = self.table.wait_for(ticket)?;
        self.recorder.note(|| Action::Take {
            ticket,
            rank: done.rank,
            task_s: done.cpu_s,
            output_bytes: done.output.len(),
        });
        Ok(done.output)
    }

    fn forget(&mut self, ticket: u64) {
        self.replayed.remove(&ticket);
        self.table.lock().cancel(ticket);
        self.recorder.note(|| Action::Cancel { ticket });
        self.cluster.queue.wake_mpi();
    }

    fn slots(&self) -> usize {
        self.cluster.slots()
    }

    fn announce(&mut self, phase: &str) {
        log::debug!("{phase}");
        self.recorder.note(|| Action::Announce { phase: phase.into() });
        self.table.lock().phase = phase.into();
    }
}
