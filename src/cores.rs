//! Loops that lend their pieces to idle cores, and a clock that says how much more cores could gain.
//!
//! The data decides what the pieces are, and their results come back in order. So the number of cores changes nothing.

use serde::{Deserialize, Serialize};
use std::cell::Cell;
use std::ops::{Add, Sub};
use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// What a loop is taken to add to a span, to wake other cores and hear back from them, and to hand out each piece.
const LOOP_S: f64 = 50e-6;
const PIECE_S: f64 = 2e-6;

static OCCUPIED: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    /// What this thread's clock is ahead of its own CPU time.
    static LEAD: Cell<Clock> = const { Cell::new(Clock { work_s: 0.0, span_s: 0.0 }) };
}

/// While it lives, loops count one core fewer as idle.
pub struct Occupied(());

impl Occupied {
    pub fn one() -> Self {
        OCCUPIED.fetch_add(1, Relaxed);
        Self(())
    }
}

impl Drop for Occupied {
    fn drop(&mut self) {
        OCCUPIED.fetch_sub(1, Relaxed);
    }
}

/// The results of `work` on each piece, in order. A piece should take some tens of microseconds at least.
pub fn map<T: Send, U: Send>(pieces: impl IntoIterator<Item = T>, work: impl Fn(T) -> U + Sync) -> Vec<U> {
    let pieces: Vec<T> = pieces.into_iter().collect();
    if pieces.len() < 2 {
        return pieces.into_iter().map(work).collect();
    }
    let start = Clock::now();
    let mut done: Vec<Option<(U, Clock)>> = pieces.iter().map(|_| None).collect();
    // Unlike a parallel iterator, this sets the caller to work at once, and wakes no more threads than there are idle cores.
    let helpers = rayon::current_num_threads().saturating_sub(OCCUPIED.load(Relaxed).max(1)).min(pieces.len() - 1);
    let waiting = Mutex::new(pieces.into_iter().zip(&mut done));
    let next = || waiting.lock().unwrap().next();
    let serve = || {
        let mut before = Clock::now();
        while let Some((piece, slot)) = next() {
            let (result, after) = (work(piece), Clock::now());
            *slot = Some((result, after - std::mem::replace(&mut before, after)));
        }
    };
    rayon::in_place_scope(|scope| {
        (0..helpers).for_each(|_| scope.spawn(|_| serve()));
        serve();
    });
    let (results, times): (Vec<U>, Vec<Clock>) = done.into_iter().flatten().unzip();
    let work_s = times.iter().map(|time| time.work_s).sum();
    let span_s = times.iter().map(|time| time.span_s).fold(0.0, f64::max) + LOOP_S + PIECE_S * times.len() as f64;
    LEAD.set(LEAD.get() + (start + Clock { work_s, span_s } - Clock::now()));
    results
}

/// The same for items so quick that a piece must have `batch` of them.
pub fn map_batched<T: Sync, U: Send>(items: &[T], batch: usize, work: impl Fn(&T) -> U + Sync) -> Vec<U> {
    map(items.chunks(batch), |items| items.iter().map(&work).collect::<Vec<U>>()).into_iter().flatten().collect()
}

/// The sum of [`map`]'s results. One piece alone costs no more than a call.
pub fn sum<T: Send>(pieces: impl ExactSizeIterator<Item = T>, work: impl Fn(T) -> f64 + Sync) -> f64 {
    if pieces.len() < 2 { pieces.map(work).sum() } else { map(pieces, work).iter().sum() }
}

/// Two pieces of different kinds.
pub fn join<A: Send, B: Send>(first: impl FnOnce() -> A + Send, second: impl FnOnce() -> B + Send) -> (A, B) {
    let (mut a, mut b) = (None, None);
    let both: [Box<dyn FnOnce() + Send>; 2] = [Box::new(|| a = Some(first())), Box::new(|| b = Some(second()))];
    map(both, |piece| piece());
    a.zip(b).expect("both have run")
}

/// CPU time, which other programs on the machine do not lengthen.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Clock {
    /// Of a thread, and of the pieces that it lent.
    pub work_s: f64,
    /// The same with only the longest piece of each loop: the time that it would take with cores to spare.
    pub span_s: f64,
}

impl Clock {
    /// Since this thread started.
    pub fn now() -> Self {
        // SAFETY: an all-zero time is valid, and the call only writes to it.
        let time = unsafe {
            let mut time: libc::timespec = std::mem::zeroed();
            libc::clock_gettime(libc::CLOCK_THREAD_CPUTIME_ID, &mut time);
            time
        };
        let own_s = time.tv_sec as f64 + 1e-9 * time.tv_nsec as f64;
        LEAD.get() + Self { work_s: own_s, span_s: own_s }
    }
}

impl Add for Clock {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self { work_s: self.work_s + other.work_s, span_s: self.span_s + other.span_s }
    }
}

impl Sub for Clock {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        Self { work_s: self.work_s - other.work_s, span_s: self.span_s - other.span_s }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn results_keep_their_order_in_nested_loops() {
        let rows = map(0..40, |row| map_batched(&(0..row).collect::<Vec<usize>>(), 3, |column| 100 * row + column));
        assert_eq!(rows, (0..40).map(|row| (100 * row..101 * row).collect()).collect::<Vec<Vec<usize>>>());
        assert_eq!(join(|| 1, || "two"), (1, "two"));
    }

    #[test]
    fn work_adds_up_the_pieces_and_a_span_takes_the_longest() {
        // The clock is moved by hand, so far that real time does not count.
        let spend = |s: f64| LEAD.set(LEAD.get() + Clock { work_s: s, span_s: s });
        let start = Clock::now();
        spend(100.0);
        join(|| spend(300.0), || map([200.0, 400.0], spend));
        let Clock { work_s, span_s } = Clock::now() - start;
        assert_eq!([work_s, span_s].map(|s| (s / 100.0).round()), [10.0, 5.0]);
    }
}
