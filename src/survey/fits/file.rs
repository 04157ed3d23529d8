//! The few calls of cfitsio that this program needs, made safe.
//!
//! Files are opened by their plain names. cfitsio's usual call, which the `fitsio` crate wraps, would read brackets in
//! a name as a filter and a prefix as a network address.

use super::header::Header;
use anyhow::{Result, bail, ensure};
use fitsio_sys as sys;
use std::ffi::{CStr, CString, c_char, c_int, c_long};
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::ptr::null_mut;
use std::sync::Mutex;

const MAX_AXES: usize = 9;
const MAX_CARDS: c_int = 200_000;
const MAX_HDUS: usize = 10_000;
const END_OF_FILE: c_int = 107;
const READ_ERROR: c_int = 108;
const UNKNOWN_RECORD: c_int = 252;
const TSTRING: c_int = 16;
const TFLOAT: c_int = 42;

pub struct Fits {
    handle: *mut sys::fitsfile,
    bytes: u64,
}

/// Runs one call, and turns its status into an error.
fn call(function: impl FnOnce(&mut c_int) -> c_int) -> Result<()> {
    static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
    // SAFETY: it reads a constant.
    let _turn = (unsafe { sys::fits_is_reentrant() } == 0).then(|| ONE_AT_A_TIME.lock());
    let mut status = 0;
    function(&mut status);
    if status <= 0 {
        return Ok(());
    }
    let mut words = [0; 81];
    // SAFETY: the text is 30 characters at most.
    unsafe {
        sys::ffgerr(status, words.as_mut_ptr());
        sys::ffcmsg();
    }
    bail!(Status(status, text_of(&words)))
}

#[derive(Debug)]
struct Status(c_int, String);

impl std::fmt::Display for Status {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(out, "cfitsio says \"{}\" (status {})", self.1, self.0)
    }
}

fn text_of(buffer: &[c_char]) -> String {
    let text = CStr::from_bytes_until_nul(bytemuck::cast_slice(buffer)).unwrap_or_default();
    text.to_string_lossy().trim_end().to_owned()
}

/// cfitsio's inclusive corners, from 1.
fn corners(region: &[Range<usize>]) -> [Vec<c_long>; 2] {
    [region.iter().map(|r| r.start as c_long + 1).collect(), region.iter().map(|r| r.end as c_long).collect()]
}

// SAFETY, for every call below: the handle is open until drop, and each buffer is as long as cfitsio's manual asks.
impl Fits {
    pub fn open(path: &Path) -> Result<Self> {
        let (name, bytes) = (CString::new(path.as_os_str().as_bytes())?, std::fs::metadata(path)?.len());
        let mut handle = null_mut();
        let opened = call(|status| unsafe { sys::ffdkopn(&mut handle, name.as_ptr(), 0, status) });
        opened.map_err(|fault| fault.context("its FITS header is damaged or cut short"))?;
        Ok(Self { handle, bytes })
    }

    /// Starts a file where there is none.
    pub fn create(path: &Path) -> Result<Self> {
        let (name, mut handle) = (CString::new(path.as_os_str().as_bytes())?, null_mut());
        call(|status| unsafe { sys::ffdkinit(&mut handle, name.as_ptr(), status) })?;
        Ok(Self { handle, bytes: 0 })
    }

    /// Moves to a header and data unit, from 0. Says whether it is an image, or none past the last.
    pub fn select(&mut self, hdu: usize) -> Result<Option<bool>> {
        ensure!(hdu < MAX_HDUS, "it has over {MAX_HDUS} extensions");
        let mut kind = 0;
        match call(|status| unsafe { sys::ffmahd(self.handle, hdu as c_int + 1, &mut kind, status) }) {
            Err(fault) if fault.downcast_ref().is_some_and(|Status(code, _)| *code == END_OF_FILE) => return Ok(None),
            moved => moved.map_err(|fault| fault.context(format!("extension {hdu} is damaged or cut short")))?,
        }
        let (mut header, mut start, mut end) = (0, 0, 0);
        call(|status| unsafe { sys::ffghadll(self.handle, &mut header, &mut start, &mut end, status) })?;
        ensure!(
            start <= end && end as u64 <= self.bytes,
            "its header promises {end} bytes and the file has {}: it is cut short, or the header is wrong",
            self.bytes
        );
        Ok(Some(kind == 0))
    }

    /// Whether [`Self::select`] failed because what follows the last unit is no FITS at all.
    pub(super) fn is_no_header(fault: &anyhow::Error) -> bool {
        fault.downcast_ref().is_some_and(|Status(code, _)| [READ_ERROR, UNKNOWN_RECORD].contains(code))
    }

    pub fn header(&mut self) -> Result<Header> {
        let mut count = 0;
        call(|status| unsafe { sys::ffghsp(self.handle, &mut count, &mut 0, status) })?;
        ensure!(count <= MAX_CARDS, "its header has over {MAX_CARDS} cards");
        let mut header = Header::default();
        for index in 1..=count {
            let mut card = [0; 81];
            call(|status| unsafe { sys::ffgrec(self.handle, index, card.as_mut_ptr(), status) })?;
            header.push_card(text_of(&card));
        }
        Ok(header)
    }

    /// The image's length along each axis, the fastest first.
    pub fn shape(&mut self) -> Result<Vec<usize>> {
        let (mut axes, mut lengths) = (0, [0; MAX_AXES]);
        let (limit, into) = (MAX_AXES as c_int, lengths.as_mut_ptr());
        call(|status| unsafe { sys::ffgiprll(self.handle, limit, &mut 0, &mut axes, into, status) })?;
        ensure!(axes <= limit, "its image has {axes} axes, and the limit is {MAX_AXES}");
        let shape: Vec<usize> = lengths[..axes.max(0) as usize].iter().map(|&length| length as usize).collect();
        // Even a compressed image cannot hold more values than this.
        let count = shape.iter().try_fold(1u64, |count, &length| count.checked_mul(length as u64));
        ensure!(
            count.is_some_and(|count| count / 1000 <= self.bytes),
            "its header promises an image of {shape:?}, far more than the file's {} bytes",
            self.bytes
        );
        Ok(shape)
    }

    /// A box of the image, with a range for each axis. Values are scaled, and blanks are NaN.
    pub(super) fn read_box(&mut self, region: &[Range<usize>]) -> Result<Vec<f32>> {
        let shape = self.shape()?;
        let is_inside =
            shape.len() == region.len() && region.iter().zip(&shape).all(|(r, &n)| r.start < r.end && r.end <= n);
        ensure!(is_inside, "{region:?} is outside the image of {shape:?}");
        let mut values = vec![0f32; region.iter().map(Range::len).product()];
        let ([mut low, mut high], mut strides, mut blank) = (corners(region), vec![1; region.len()], f32::NAN);
        let (low, high, strides) = (low.as_mut_ptr(), high.as_mut_ptr(), strides.as_mut_ptr());
        let (blank, into) = ((&raw mut blank).cast(), values.as_mut_ptr().cast());
        call(|status| unsafe { sys::ffgsv(self.handle, TFLOAT, low, high, strides, blank, into, &mut 0, status) })?;
        Ok(values)
    }

    /// The number of values in a cell of a table, counted from 0; none for a cell of text.
    pub(super) fn cell_len(&mut self, column: usize, row: usize) -> Result<Option<usize>> {
        let (mut kind, mut count) = (0, 0);
        let number = column as c_int + 1;
        call(|status| unsafe { sys::ffgtclll(self.handle, number, &mut kind, &mut count, &mut 0, status) })?;
        // A negative type marks a column whose cells differ in length.
        if kind < 0 {
            call(|status| unsafe { sys::ffgdesll(self.handle, number, row as i64 + 1, &mut count, &mut 0, status) })?;
        }
        Ok((kind.abs() != TSTRING).then_some(count.max((kind > 0).into()) as usize))
    }

    /// Values of a column, from the start of a row on.
    pub(super) fn read_numbers(&mut self, column: usize, row: usize, count: usize) -> Result<Vec<f64>> {
        ensure!(count as u64 <= self.bytes, "its table promises more values than the file has bytes");
        let mut values = vec![0.0; count];
        let (column, row, count, into) = (column as c_int + 1, row as i64 + 1, count as i64, values.as_mut_ptr());
        call(|status| unsafe { sys::ffgcvd(self.handle, column, row, 1, count, f64::NAN, into, &mut 0, status) })?;
        Ok(values)
    }

    pub(super) fn read_text(&mut self, column: usize, row: usize) -> Result<String> {
        let (column, row, mut kind, mut count, mut width) = (column as c_int + 1, row as i64 + 1, 0, 0, 0);
        call(|status| unsafe { sys::ffgtclll(self.handle, column, &mut kind, &mut count, &mut width, status) })?;
        ensure!(kind == TSTRING && count.max(width) <= 1000, "column {column} does not hold short text");
        let (mut text, mut blank) = ([0; 1024], [0]);
        let (mut into, blank) = (text.as_mut_ptr(), blank.as_mut_ptr());
        call(|status| unsafe { sys::ffgcvs(self.handle, column, row, 1, 1, blank, &mut into, &mut 0, status) })?;
        Ok(text_of(&text))
    }

    /// Appends an image, of floats or of 32-bit integers.
    pub fn add_image(&mut self, shape: &[usize], is_integer: bool, header: &Header) -> Result<()> {
        let mut lengths: Vec<i64> = shape.iter().map(|&length| length as i64).collect();
        let (bits, axes) = (if is_integer { 32 } else { -32 }, shape.len() as c_int);
        call(|status| unsafe { sys::ffcrimll(self.handle, bits, axes, lengths.as_mut_ptr(), status) })?;
        self.bytes = u64::MAX;
        for card in header.cards() {
            let card = CString::new(card)?;
            call(|status| unsafe { sys::ffprec(self.handle, card.as_ptr(), status) })?;
        }
        Ok(())
    }

    /// Fills a box of the last image added.
    pub fn write_box(&mut self, region: &[Range<usize>], mut values: Vec<f32>) -> Result<()> {
        ensure!(region.len() == self.shape()?.len(), "the box and the image differ in their number of axes");
        ensure!(values.len() == region.iter().map(Range::len).product::<usize>(), "the values do not fill the box");
        let [mut low, mut high] = corners(region);
        // cfitsio swaps bytes in the caller's buffer while it writes.
        let from = values.as_mut_ptr().cast();
        call(|status| unsafe { sys::ffpss(self.handle, TFLOAT, low.as_mut_ptr(), high.as_mut_ptr(), from, status) })
    }

    /// Closes the file, with any error of the last writes.
    pub fn close(self) -> Result<()> {
        let handle = std::mem::ManuallyDrop::new(self).handle;
        call(|status| unsafe { sys::ffclos(handle, status) })
    }
}

impl Drop for Fits {
    fn drop(&mut self) {
        let _ = call(|status| unsafe { sys::ffclos(self.handle, status) });
    }
}
