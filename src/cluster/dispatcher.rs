//! The executor that a job's method sees.

use super::Cluster;
use super::checkpoint::Finished;
use super::ledger::Ledger;
use super::queue::{Slip, Work};
use super::trace::{Action, Recorder};
use super::wire::{Key, Order, Parcel, encode, key_of};
use crate::cores::Clock;
use crate::fit::{Background, Executor, Outcome, Scene, Task, Ticket};
use crate::model::Stage;
use anyhow::Result;
use std::cmp::Reverse;
use std::collections::HashMap;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::{Arc, Weak};

/// The parcels of the values that are still in use.
struct Parcels<T>(Vec<(Weak<T>, Arc<Parcel>)>);

impl<T> Parcels<T> {
    fn of(&mut self, value: &Arc<T>, wrap: fn(Arc<T>) -> Order, will_be_sent: bool) -> Result<Arc<Parcel>> {
        self.0.retain(|(known, _)| known.strong_count() > 0);
        if let Some((_, parcel)) = self.0.iter().find(|(known, _)| known.as_ptr() == Arc::as_ptr(value)) {
            return Ok(parcel.clone());
        }
        let parcel = Arc::new(Parcel::new(&wrap(value.clone()), will_be_sent)?);
        self.0.push((Arc::downgrade(value), parcel.clone()));
        Ok(parcel)
    }
}

pub struct Dispatcher<'a> {
    cluster: &'a Cluster,
    ledger: Arc<Ledger>,
    finished: Finished,
    /// The tickets whose outcomes are in the checkpoint.
    replayed: HashMap<Ticket, Key>,
    stages: Parcels<Stage>,
    backgrounds: Parcels<Background>,
    pub recorder: Recorder,
}

impl<'a> Dispatcher<'a> {
    pub fn new(cluster: &'a Cluster, ledger: Arc<Ledger>, finished: Finished, recorder: Recorder) -> Self {
        let (stages, backgrounds) = (Parcels(Vec::new()), Parcels(Vec::new()));
        Self { cluster, ledger, finished, replayed: HashMap::new(), stages, backgrounds, recorder }
    }

    fn queue(&mut self, scene: &Scene, tickets: &[Ticket], tasks: Vec<Task>) -> Result<()> {
        let will_be_sent = self.cluster.slots() > self.cluster.placement.threads[0];
        let parcels = [
            self.stages.of(&scene.stage, Order::Stage, will_be_sent)?,
            self.backgrounds.of(&scene.background, Order::Background, will_be_sent)?,
        ];
        let mut batch = Vec::with_capacity(tasks.len());
        for (&ticket, mut task) in tickets.iter().zip(tasks) {
            let key = key_of(&encode(&(parcels[0].key, parcels[1].key, &task))?);
            if self.finished.contains(key) {
                self.replayed.insert(ticket, key);
                continue;
            }
            let (slip, weight) = (Slip::new(ticket.0, self.ledger.clone()), task.weight(&scene.stage));
            let mut accounts = self.ledger.lock();
            if let Some(snapshot) = accounts.snapshots.get(&key) {
                task = postcard::from_bytes(snapshot)?;
            }
            accounts.open.insert(ticket.0, (key, slip.clone()));
            batch.push(Work { slip, scene: scene.clone(), task, weight, parcels: Some(parcels.clone()) });
        }
        batch.sort_by_key(|work| Reverse(work.weight));
        self.recorder.note(|| Action::Submit {
            tickets: batch.iter().map(|work| work.slip.ticket).collect(),
            scene: parcels.each_ref().map(|parcel| (parcel.key as u64, parcel.size_bytes)),
        });
        self.cluster.queue.push(batch);
        Ok(())
    }
}

impl Executor for Dispatcher<'_> {
    fn submit(&mut self, scene: &Scene, tasks: Vec<Task>) -> Vec<Ticket> {
        let first = self.cluster.tickets_issued.fetch_add(tasks.len() as u64, Relaxed);
        let tickets: Vec<Ticket> = (first..).take(tasks.len()).map(Ticket).collect();
        if !tasks.is_empty()
            && let Err(error) = self.queue(scene, &tickets, tasks)
        {
            self.ledger.stop(error);
        }
        tickets
    }

    fn take(&mut self, ticket: Ticket) -> Result<Outcome> {
        if let Some(key) = self.replayed.remove(&ticket) {
            self.ledger.lock().check()?;
            return Ok(postcard::from_bytes(&self.finished.outcome(key)?)?);
        }
        let done = self.ledger.wait_for(ticket.0)?;
        let Clock { work_s: task_s, span_s: task_span_s } = done.time;
        self.recorder.note(|| Action::Take { ticket: ticket.0, rank: done.rank, task_s, task_span_s });
        Ok(postcard::from_bytes(&done.outcome)?)
    }

    fn cancel(&mut self, ticket: Ticket) {
        self.replayed.remove(&ticket);
        self.ledger.lock().cancel(ticket.0);
        self.recorder.note(|| Action::Cancel { ticket: ticket.0 });
        self.cluster.queue.wake_mpi();
    }

    fn slots(&self) -> usize {
        self.cluster.slots()
    }

    fn announce(&mut self, phase: &str) {
        log::debug!("{phase}");
        self.recorder.note(|| Action::Announce { phase: phase.into() });
        self.ledger.lock().phase = phase.into();
    }
}
