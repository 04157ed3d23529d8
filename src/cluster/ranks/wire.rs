//! What ranks say to each other, and how it travels without anyone blocking or spinning.

use crate::cluster::list::{Offer, Report};
use crate::cluster::parcel::{Key, encode};
use crate::cluster::queue::News;
use anyhow::{Result, ensure};
use mpi::request::{Request, StaticScope};
use mpi::topology::SimpleCommunicator;
use mpi::traits::{Communicator, Destination, Equivalence, Source};
use serde::{Deserialize, Serialize};
use std::collections::VecDeque;
use std::num::NonZeroU32;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

/// A rank that is silent for this long is lost. Launchers usually notice first, but not when a node freezes.
const SILENCE_LIMIT_S: u64 = 120;
/// Names another limit, in seconds.
const SILENCE_VARIABLE: &str = "SPECTUNER_SILENCE_S";
const HEARTBEATS_WITHIN_LIMIT: u32 = 24;
const SHORTEST_NAP: Duration = Duration::from_micros(40);
const LONGEST_NAP: Duration = Duration::from_millis(10);

#[derive(Serialize, Deserialize)]
pub enum Message {
    Loan(Loan),
    /// What has become of a task that was lent.
    About(u64, News),
    /// From rank 0: there is a list of jobs.
    Offer(Offer),
    Report(Report),
    /// From rank 0: lead this job of the list.
    Lead(usize),
    /// From rank 0: this rank has no job, and computes for you.
    LendTo(usize),
    Signalled,
    Heartbeat,
    /// The work is over: send no more of it.
    Quit,
    /// The answer to `Quit`, and so the last message.
    Quiet,
    /// From rank 0: every rank is quiet.
    Leave,
}

/// From the rank that leads a job to one that computes for it.
#[derive(Serialize, Deserialize)]
pub enum Loan {
    /// The next message is a part of a scene, to be kept under this key.
    Keep(Key),
    Forget(Key),
    Run {
        ticket: u64,
        scene: [Key; 2],
        kind: String,
        task: Vec<u8>,
    },
    Cancel(u64),
    Snapshot,
}

type Transfer = Option<Request<'static, [u8]>>;

fn is_complete(transfer: &mut Transfer) -> bool {
    *transfer = transfer.take().and_then(|request| request.test().err());
    transfer.is_none()
}

/// Messages under way. Those from one rank arrive in the order in which they were sent.
pub struct Wire<'a> {
    world: &'a SimpleCommunicator,
    sending: Vec<(Transfer, Arc<Vec<u8>>)>,
    receiving: VecDeque<(Transfer, usize, Vec<u8>)>,
    last_traffic: Instant,
    last_look: Instant,
    uptime: Duration,
    pub silence_limit: Duration,
}

impl<'a> Wire<'a> {
    pub fn new(world: &'a SimpleCommunicator) -> Self {
        let now = Instant::now();
        let (sending, receiving) = Default::default();
        let asked_s = std::env::var(SILENCE_VARIABLE).ok().and_then(|text| text.parse::<NonZeroU32>().ok());
        let silence_limit = Duration::from_secs(asked_s.map_or(SILENCE_LIMIT_S, |seconds| seconds.get().into()));
        Self { world, sending, receiving, last_traffic: now, last_look: now, uptime: Duration::ZERO, silence_limit }
    }

    /// A rank that is watched speaks at least this often.
    pub fn heartbeat(&self) -> Duration {
        self.silence_limit / HEARTBEATS_WITHIN_LIMIT
    }

    pub fn send(&mut self, rank: usize, message: &Message) -> Result<()> {
        self.send_bytes(rank, Arc::new(encode(message)?))
    }

    pub fn send_bytes(&mut self, rank: usize, bytes: Arc<Vec<u8>>) -> Result<()> {
        ensure!(
            i32::try_from(bytes.len()).is_ok(),
            "{} MB is over MPI's limit of 2 GB for one message; split the survey, or bin it",
            bytes.len() >> 20
        );
        // SAFETY: the buffer is stored with its request, and is freed only once that is complete (see `Drop`).
        let buffer: &'static [u8] = unsafe { &*std::ptr::from_ref(bytes.as_slice()) };
        let request = self.world.process_at_rank(rank as i32).immediate_send(StaticScope, buffer);
        self.sending.push((Some(request), bytes));
        self.last_traffic = Instant::now();
        Ok(())
    }

    /// The next whole message and its sender, if there is one.
    pub fn receive(&mut self) -> Option<(usize, Vec<u8>)> {
        // Open MPI's probe looks first and fetches afterwards, so it takes a second one to see a new message.
        let probe = || self.world.any_process().immediate_matched_probe();
        while let Some((message, status)) = probe().or_else(probe) {
            let mut bytes = vec![0; status.count(u8::equivalent_datatype()) as usize];
            // SAFETY: as in `send_bytes`, and nothing reads the buffer until then.
            let buffer: &'static mut [u8] = unsafe { &mut *std::ptr::from_mut(bytes.as_mut_slice()) };
            let request = message.immediate_matched_receive_into(StaticScope, buffer);
            self.receiving.push_back((Some(request), status.source_rank() as usize, bytes));
            self.last_traffic = Instant::now();
        }
        let complete = is_complete(&mut self.receiving.front_mut()?.0);
        complete.then(|| self.receiving.pop_front().map(|(_, rank, bytes)| (rank, bytes)))?
    }

    pub fn all_sent(&mut self) -> bool {
        self.sending.retain_mut(|(transfer, _)| !is_complete(transfer));
        self.sending.is_empty()
    }

    /// Sleeps until woken or until it is time to look again: MPI's own waiting would keep a core busy.
    ///
    /// The nap grows with the lull, so a message is late by only a small part of the time that it took to come.
    pub fn nap(&mut self, expecting: bool) {
        let under_way = !self.all_sent() || !self.receiving.is_empty();
        let lull = self.last_traffic.elapsed();
        let nap = match (under_way, expecting) {
            (true, _) => lull / 64,
            (false, true) => lull / 8,
            (false, false) => LONGEST_NAP,
        };
        thread::park_timeout(nap.clamp(SHORTEST_NAP, LONGEST_NAP));
        let now = Instant::now();
        self.uptime += (now - self.last_look).min(self.heartbeat());
        self.last_look = now;
    }

    /// A clock that stands still while the job is suspended, so that no rank is taken for lost afterwards.
    pub fn uptime(&self) -> Duration {
        self.uptime
    }
}

impl Drop for Wire<'_> {
    /// Transfers are left over only on the way to an abort, and MPI may use their buffers until then.
    fn drop(&mut self) {
        std::mem::forget((std::mem::take(&mut self.sending), std::mem::take(&mut self.receiving)));
    }
}
