//! One rank's waiting tasks, and the threads that run them.

use super::wire::Parcel;
use super::{STACK_BYTES, catching, placement};
use crate::cores::{Clock, Occupied};
use crate::executor::AnyTask;
use anyhow::Result;
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex};
use std::thread::{self, Thread};

/// What becomes of a task. Tasks and outcomes are encoded where they are computed, which spares rank 0 the work.
#[derive(Serialize, Deserialize)]
pub enum News {
    Finished {
        outcome: Vec<u8>,
        rank: usize,
        time: Clock,
    },
    /// The task as it stands, for a checkpoint. It goes on running.
    Snapshot(Vec<u8>),
    Failed(String),
}

pub trait Listener: Send + Sync {
    fn hear(&self, ticket: u64, news: News);
}

/// Follows a task wherever it runs.
pub struct Slip {
    pub ticket: u64,
    pub cancelled: AtomicBool,
    pub listener: Arc<dyn Listener>,
}

impl Slip {
    pub fn new(ticket: u64, listener: Arc<dyn Listener>) -> Arc<Self> {
        Arc::new(Self { ticket, cancelled: AtomicBool::new(false), listener })
    }

    pub fn tell(&self, news: News) {
        self.listener.hear(self.ticket, news);
    }
}

pub struct Work {
    pub slip: Arc<Slip>,
    pub task: Box<dyn AnyTask>,
    pub weight: u64,
    /// On rank 0: the forward model and the background, ready to send.
    pub parcels: Option<[Arc<Parcel>; 2]>,
}

/// What waits for a thread, after this rank's idle threads have had their share.
#[derive(Clone, Copy)]
pub struct Backlog {
    pub tasks: usize,
    pub weight: u128,
    pub next_weight: u64,
}

#[derive(Default)]
struct Waiting {
    work: VecDeque<Work>,
    weight: u128,
    closed: bool,
}

impl Waiting {
    fn pop(&mut self, index: usize) -> Option<Work> {
        self.work.remove(index).inspect(|work| self.weight -= u128::from(work.weight))
    }
}

pub struct Queue {
    waiting: Mutex<Waiting>,
    filled: Condvar,
    threads: usize,
    /// It rises only under the lock.
    busy: AtomicUsize,
    /// When this rises, every running task sends a snapshot.
    snapshots_asked: AtomicU64,
    mpi_thread: Thread,
}

impl Queue {
    /// Starts the threads. The calling thread is woken whenever there is something new to pass to other ranks.
    pub fn start(threads: usize, rank: usize) -> Result<Arc<Self>> {
        let queue = Arc::new(Self {
            waiting: Mutex::default(),
            filled: Condvar::new(),
            threads,
            busy: AtomicUsize::new(0),
            snapshots_asked: AtomicU64::new(0),
            mpi_thread: thread::current(),
        });
        for index in 0..threads {
            let queue = queue.clone();
            thread::Builder::new().stack_size(STACK_BYTES).spawn(move || {
                placement::pin_thread(index, threads);
                while let Some(work) = queue.next() {
                    let slip = work.slip.clone();
                    let result = catching(|| queue.run(work, rank));
                    queue.busy.fetch_sub(1, Relaxed);
                    match result {
                        Ok(Some(news)) => slip.tell(news),
                        Ok(None) => {}
                        Err(error) => slip.tell(News::Failed(format!("a task failed on rank {rank}: {error:#}"))),
                    }
                }
            })?;
        }
        Ok(queue)
    }

    pub fn push(&self, batch: Vec<Work>) {
        let mut waiting = self.waiting.lock().unwrap();
        waiting.weight += batch.iter().map(|work| u128::from(work.weight)).sum::<u128>();
        waiting.work.extend(batch);
        drop(waiting);
        self.wake_mpi();
        // Each thread wakes two more. If this one woke them all while it still holds a core, the system could put two on
        // one core.
        self.filled.notify_one();
    }

    /// Takes the next task for another rank, if it `suits`.
    pub fn lend(&self, suits: impl Fn(Backlog) -> bool) -> Option<Work> {
        let mut waiting = self.waiting.lock().unwrap();
        let idle = self.threads - self.busy.load(Relaxed);
        while waiting.work.get(idle)?.slip.cancelled.load(Relaxed) {
            waiting.pop(idle);
        }
        let next_weight = waiting.work[idle].weight;
        suits(Backlog { tasks: waiting.work.len() - idle, weight: waiting.weight, next_weight })
            .then(|| waiting.pop(idle))?
    }

    /// Whether a thread would have nothing to go on with.
    pub fn is_hungry(&self) -> bool {
        self.waiting.lock().unwrap().work.is_empty()
    }

    pub fn ask_for_snapshots(&self) {
        self.snapshots_asked.fetch_add(1, Relaxed);
        self.wake_mpi();
    }

    pub fn snapshots_asked(&self) -> u64 {
        self.snapshots_asked.load(Relaxed)
    }

    pub fn wake_mpi(&self) {
        self.mpi_thread.unpark();
    }

    pub fn close(&self) {
        *self.waiting.lock().unwrap() = Waiting { closed: true, ..Waiting::default() };
        self.filled.notify_all();
    }

    fn next(&self) -> Option<Work> {
        let waiting = self.waiting.lock().unwrap();
        let mut waiting = self.filled.wait_while(waiting, |w| w.work.is_empty() && !w.closed).unwrap();
        let work = waiting.pop(0)?;
        let idle = self.threads - 1 - self.busy.fetch_add(1, Relaxed);
        let wake = waiting.work.len().min(idle).min(2);
        drop(waiting);
        (0..wake).for_each(|_| self.filled.notify_one());
        Some(work)
    }

    fn run(&self, Work { slip, mut task, .. }: Work, rank: usize) -> Result<Option<News>> {
        let (_core, start, mut snapshots_sent) = (Occupied::one(), Clock::now(), self.snapshots_asked());
        while !slip.cancelled.load(Relaxed) {
            if let Some(outcome) = task.step()? {
                return Ok(Some(News::Finished { outcome, rank, time: Clock::now() - start }));
            }
            if snapshots_sent != self.snapshots_asked() {
                snapshots_sent = self.snapshots_asked();
                slip.tell(News::Snapshot(task.encode()?));
            }
        }
        Ok(None)
    }
}
